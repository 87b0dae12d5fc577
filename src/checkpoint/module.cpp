#include "checkpoint/module.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace outrider {
namespace {

constexpr int kNvfp4Block = 16;
constexpr std::string_view kUseSupportedFormat =
    "use a BF16, FP8, NVFP4 or symmetric INT4 (compressed-tensors) export of this model";

struct Unsupported {
  const char* companion;
  const char* scheme;
};
constexpr std::array<Unsupported, 6> kUnsupported{{
    {"qweight", "GPTQ or AWQ"},
    {"weight_zero_point", "asymmetric quantisation"},
    {"weight_g_idx", "activation ordering"},
    {"pre_quant_scale", "ModelOpt's AWQ"},
    {"svdquant_lora_a", "SVDQuant"},
    {"svdquant_lora_b", "SVDQuant"},
}};

int ceil_div(int a, int b) { return (a + b - 1) / b; }

std::int64_t elements(const TensorInfo& tensor) { return tensor.bytes / size_of(tensor.type); }

// ModelOpt's shape for block scales: [rows, 1, cols, 1].
Shape with_unit_axes(Shape shape) {
  shape.insert(shape.end() - 1, 1);
  shape.push_back(1);
  return shape;
}

class ModuleFinder {
 public:
  ModuleFinder(const ModuleRequest& request, Fp8Block block, TensorAudit& audit)
      : request_(request),
        block_(block),
        audit_(audit),
        bare_(audit.find(request.name) != nullptr ||
              (request.bare && !audit.stores_under(request.name + ".weight"))),
        module_{request.rows, request.cols, request.stack} {
    const TensorIndex& tensors = audit.checkpoint().tensors();
    for (auto it = tensors.lower_bound(request.name);
         it != tensors.end() && it->first.starts_with(request.name); ++it) {
      nearby_.push_back(it->first);
    }
  }

  StoredModule find() {
    if (!find_format()) {
      // Its companions would only repeat the fault.
      module_.codes = nullptr;
      audit_.claim_under(request_.name + (bare_ ? "_" : "."));
    }
    return module_;
  }

 private:
  // A bare stack's companions join with an underscore: experts.down_proj_scale_inv.
  std::string name_of_part(std::string_view part) const {
    if (!bare_) return (request_.name + '.').append(part);
    if (part.starts_with("weight")) return request_.name + std::string(part.substr(6));
    return fmt::format("{}_{}", request_.name, part);
  }

  bool stores(std::string_view part) const {
    return std::ranges::count(nearby_, name_of_part(part)) > 0;
  }

  Shape stacked(std::int64_t rows, std::int64_t cols) const {
    return request_.stack > 0 ? Shape{request_.stack, rows, cols} : Shape{rows, cols};
  }

  bool refuse(std::string_view part, std::string message) {
    audit_.fault(name_of_part(part), std::move(message), std::string(kUseSupportedFormat));
    return false;
  }

  bool find_format() {
    const bool packed = stores("weight_packed");
    const std::string_view part = packed ? "weight_packed" : "weight";
    module_.codes = audit_.claim(name_of_part(part));
    if (module_.codes != nullptr && is_plain_float(module_.codes->type)) return plain(part);
    for (const auto& [companion, scheme] : kUnsupported) {
      if (stores(companion)) return refuse(companion, fmt::format("{} is not supported", scheme));
    }
    if (module_.codes == nullptr) {
      const bool was_packed = stores("weight_global_scale") || stores("weight_shape");
      audit_.missing(name_of_part(was_packed ? "weight_packed" : "weight"),
                     "a matrix " + format_shape(stacked(request_.rows, request_.cols)));
      return false;
    }
    const DType type = module_.codes->type;
    if (type == DType::kF8E4M3) return fp8(part);
    if (type == DType::kU8) return nvfp4(part, packed ? "weight_global_scale" : "weight_scale_2");
    if (type == DType::kI32 && packed) return int4(part);
    return refuse(part, fmt::format("{} weights are not supported", name_of(type)));
  }

  bool codes_fit(std::string_view part, int codes_per_element) {
    const std::string reason = codes_per_element == 1
                                   ? request_.reason
                                   : fmt::format("for {} columns of 4 bits", request_.cols);
    return audit_.has_shape(name_of_part(part), *module_.codes,
                            stacked(request_.rows, ceil_div(request_.cols, codes_per_element)),
                            reason);
  }

  const TensorInfo* require(std::string_view part, std::string_view what) {
    const TensorInfo* tensor = audit_.claim(name_of_part(part));
    if (tensor == nullptr) audit_.missing(name_of_part(part), what);
    return tensor;
  }

  bool is_float_scale(std::string_view part, const TensorInfo& tensor) {
    return is_plain_float(tensor.type) ||
           refuse(part, fmt::format("{} scales (MXFP4 or MXFP8) are not supported",
                                    name_of(tensor.type)));
  }

  bool is_one_per_matrix(const TensorInfo& tensor) const {
    return elements(tensor) == 1 || (request_.stack > 0 && elements(tensor) == request_.stack &&
                                     tensor.shape.front() == request_.stack);
  }

  bool plain(std::string_view part) {
    const DType type = module_.codes->type;
    module_.format = type == DType::kBF16  ? WeightFormat::kBF16
                     : type == DType::kF16 ? WeightFormat::kF16
                                           : WeightFormat::kF32;
    return codes_fit(part, 1);
  }

  bool fp8(std::string_view codes_part) {
    module_.format = WeightFormat::kFp8;
    if (!codes_fit(codes_part, 1)) return false;
    constexpr std::array kSpellings{"weight_scale_inv", "weight_scale", "qscale_weight"};
    const auto spelling = std::ranges::find_if(kSpellings, [&](auto part) { return stores(part); });
    const char* part = spelling == kSpellings.end() ? expected_fp8_scale() : *spelling;
    const TensorInfo* scales = require(
        part, "the scale of an FP8 matrix (weight_scale_inv, weight_scale or qscale_weight)");
    if (scales == nullptr) return false;
    const int rows = request_.rows;
    const Shape per_block =
        stacked(ceil_div(rows, block_.rows), ceil_div(request_.cols, block_.cols));
    const bool has_blocks =
        scales->shape == per_block || scales->shape == with_unit_axes(per_block);
    const bool has_powers_of_two = has_blocks && scales->type == DType::kF8E8M0;
    if (!has_powers_of_two && !is_float_scale(part, *scales)) return false;
    if (!has_powers_of_two && is_one_per_matrix(*scales)) {
      module_.outer_scales = scales;
      return true;
    }
    module_.scales = scales;
    if (has_blocks) return scales_cover(block_.rows, block_.cols);
    Shape per_row = stacked(rows, 1);
    per_row.pop_back();
    if (scales->shape == per_row) return scales_cover(1, request_.cols);
    if (const std::int64_t groups = scales->shape.back();
        groups > 0 && request_.cols % groups == 0 && scales->shape == stacked(rows, groups)) {
      return scales_cover(1, static_cast<int>(request_.cols / groups));
    }
    if (request_.stack > 0 && rows % 2 == 0 && scales->shape == stacked(2, 1)) {
      return scales_cover(rows / 2, request_.cols);  // a fused gate and up
    }
    return audit_.has_shape(
        name_of_part(part), *scales, per_block,
        fmt::format("for blocks of {} by {} (or one scale, or one per row or group)", block_.rows,
                    block_.cols));
  }

  bool scales_cover(int rows, int cols) {
    module_.block_rows = rows;
    module_.block_cols = cols;
    return true;
  }

  // The spelling that the checkpoint's other matrices use, so that a finding names the right one.
  const char* expected_fp8_scale() const {
    for (const auto& [name, tensor] : audit_.checkpoint().tensors()) {
      if (name.ends_with(".qscale_weight")) return "qscale_weight";
      if (name.ends_with("_scale_inv")) break;
      if (name.ends_with(".weight_scale")) return "weight_scale";
    }
    return "weight_scale_inv";
  }

  bool nvfp4(std::string_view codes_part, std::string_view outer_part) {
    module_.format = WeightFormat::kNvfp4;
    module_.block_cols = kNvfp4Block;
    module_.outer_divides = outer_part == "weight_global_scale";
    if (!codes_fit(codes_part, 2)) return false;
    if (request_.cols % kNvfp4Block != 0) {
      return refuse(codes_part, "NVFP4 needs a multiple of 16 columns");
    }
    module_.scales = require("weight_scale", "the block scales of an NVFP4 matrix");
    if (module_.scales != nullptr && module_.scales->type != DType::kF8E4M3) {
      return refuse(
          "weight_scale",
          fmt::format("expected NVFP4's F8_E4M3 scales, found {} (MXFP4 is not supported)",
                      name_of(module_.scales->type)));
    }
    module_.outer_scales = require(outer_part, "the outer scale of an NVFP4 matrix");
    return module_.scales != nullptr && module_.outer_scales != nullptr &&
           audit_.has_shape(name_of_part("weight_scale"), *module_.scales,
                            stacked(request_.rows, request_.cols / kNvfp4Block)) &&
           is_float_scale(outer_part, *module_.outer_scales) &&
           (is_one_per_matrix(*module_.outer_scales) ||
            audit_.has_shape(name_of_part(outer_part), *module_.outer_scales,
                             {std::max(request_.stack, 1)}));
  }

  bool int4(std::string_view codes_part) {
    module_.format = WeightFormat::kInt4;
    const auto is_packed_from = [&](int bits) {
      return module_.codes->shape == stacked(request_.rows, ceil_div(request_.cols * bits, 32));
    };
    for (const int bits : {8, 2, 3, 5, 6, 7, 1}) {
      if (is_packed_from(bits) && !is_packed_from(4)) {
        return refuse(codes_part, fmt::format("{}-bit integer weights are not supported", bits));
      }
    }
    if (!codes_fit(codes_part, 8)) return false;
    if (request_.cols % 8 != 0) return refuse(codes_part, "INT4 needs a multiple of 8 columns");
    if (const TensorInfo* shape = audit_.claim(name_of_part("weight_shape"));
        shape != nullptr && request_.stack == 0) {
      audit_.has_shape(name_of_part("weight_shape"), *shape, {2});
    }
    module_.scales = require("weight_scale", "the group scales of an INT4 matrix");
    if (module_.scales == nullptr || !is_float_scale("weight_scale", *module_.scales)) return false;
    if (elements(*module_.scales) == std::max(request_.stack, 1)) {
      return scales_cover(request_.rows, request_.cols);
    }
    const Shape& found = module_.scales->shape;
    const std::int64_t groups = found.empty() ? 1 : std::max<std::int64_t>(found.back(), 1);
    if (request_.cols % groups != 0) {
      return refuse("weight_scale",
                    fmt::format("{} groups do not divide {} columns", groups, request_.cols));
    }
    module_.block_cols = static_cast<int>(request_.cols / groups);
    return audit_.has_shape(name_of_part("weight_scale"), *module_.scales,
                            stacked(request_.rows, groups));
  }

  const ModuleRequest& request_;
  Fp8Block block_;
  TensorAudit& audit_;
  bool bare_;
  StoredModule module_;
  std::vector<std::string_view> nearby_;  // start with its name; the index may be 100,000 long
};

}  // namespace

Fp8Block read_quantization_config(const Config& root) {
  const Config config = root.section("quantization_config")
                            .over(root.section("text_config").section("quantization_config"))
                            .over(root.section("compression_config"))
                            .over(root.section("quantization"));
  config.refuse_if(!config.section("transform_config").empty(), "transform_config");
  const Config sparsity = config.section("sparsity_config");
  config.refuse_if(!sparsity.empty() && sparsity.text("format") != "dense", "sparsity_config");
  // These keep float weights, which they round or rotate as they run.
  const std::string method = config.is_text("quant_method") ? *config.text("quant_method") : "";
  config.refuse_if(method == "bitnet" || method == "fp_quant", "quant_method");
  Config holder = config;
  std::string_view key = "weight_block_size";
  const Config groups = config.section("config_groups");
  for (const std::string& group : groups.keys()) {
    if (holder.has(key) || groups.is_list(group)) continue;
    holder = groups.section(group).section("weights");
    key = "block_structure";
  }
  const std::vector<int> size = holder.integers(key);
  if (size.empty()) return {};
  if (size.size() == 2 && std::min(size[0], size[1]) > 0 &&
      std::max(size[0], size[1]) <= kMaxSize) {
    return {size[0], size[1]};
  }
  holder.error(key, "expected two positive sizes", "restore the published value");
  return {};
}

StoredModule find_module(const ModuleRequest& request, Fp8Block block, TensorAudit& audit) {
  return ModuleFinder(request, block, audit).find();
}

StoredMatrix read_module(const StoredModule& module, int index, const Checkpoint& checkpoint) {
  const auto start_of = [&](const TensorInfo& tensor) {
    return checkpoint.bytes_of(tensor).data() + tensor.bytes / std::max(module.stack, 1) * index;
  };
  StoredMatrix matrix{module.format, module.rows, module.cols, start_of(*module.codes)};
  if (module.scales != nullptr) {
    matrix.scales = start_of(*module.scales);
    matrix.scale_type = module.scales->type;
    matrix.block_rows = module.block_rows;
    matrix.block_cols = module.block_cols;
    matrix.scale_stride = ceil_div(module.cols, module.block_cols);
    // Back ends take INT4 with a scale for each row, so every row is given the one that there is.
    if (module.format == WeightFormat::kInt4 && module.block_rows > 1) {
      matrix.block_rows = 1;
      matrix.scale_stride = 0;
    }
  }
  if (const TensorInfo* outer = module.outer_scales) {
    const float value = read_float(checkpoint.bytes_of(*outer).data(), outer->type,
                                   elements(*outer) == 1 ? 0 : index);
    matrix.outer_scale = module.outer_divides ? 1 / value : value;
  }
  return matrix;
}

}  // namespace outrider
