#include <algorithm>
#include <vector>

#include "backend/cuda/backend.h"
#include "backend/cuda/matmul/pack_kernels.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

constexpr std::size_t kChunkBytes = 16 << 20;
constexpr std::size_t kMaxChunkBands = 128;

Encoding encoding_of(WeightFormat format) {
  constexpr Encoding kInOrder[] = {Encoding::kF32, Encoding::kF16,   Encoding::kBF16,
                                   Encoding::kFp8, Encoding::kNvfp4, Encoding::kInt4};
  return kInOrder[static_cast<int>(format)];
}

int scale_row(const StoredMatrix& stored, int row) {
  return stored.selection.stored_row(row) / stored.block_rows;
}

bool bands_share_scales(const StoredMatrix& stored) {
  for (int row = 0; stored.scales != nullptr && row < stored.rows; ++row) {
    if (scale_row(stored, row) != scale_row(stored, row - row % kBandRows)) return false;
  }
  return true;
}

bool scales_cover(const StoredMatrix& stored, int cols) {
  return stored.scales == nullptr || stored.block_cols >= stored.cols ||
         stored.block_cols % cols == 0;
}

// How a matrix is to be packed.
struct Form {
  Packing packing;
  Encoding encoding;
  DType scale_type = DType::kF32;
  int scale_cols = 0;  // that one scale covers; 0 if there are none
  bool shared_scales = false;

  ScaleLayout scale_layout() const {
    if (scale_cols == 0) return {};
    const int pair = 2 * float_bytes(scale_type) * divide_up(kStepCols, scale_cols);
    const int step = shared_scales ? pair : pair * kStripRows / 2;
    const bool by_step = scale_cols < kUnitCols;
    return {static_cast<std::uint16_t>(std::max(16, by_step ? kUnitSteps * step : step)),
            static_cast<std::uint16_t>(by_step ? step : 0),
            static_cast<std::uint16_t>(shared_scales ? 0 : pair)};
  }
};

constexpr Form kWidened{Packing::kWiden, Encoding::kF32};

Form choose_form(const StoredMatrix& stored, Quantization quantization) {
  const Encoding rounded = quantization == Quantization::kInt8 ? Encoding::kInt8 : Encoding::kInt4;
  if (quantization != Quantization::kNone && code_bits(rounded) < bits_of(stored.format)) {
    return {Packing::kRound, rounded, DType::kBF16, kStepCols};
  }
  const Encoding encoding = encoding_of(stored.format);
  if (code_bits(encoding) >= 16) return {Packing::kCopy, encoding};
  if (encoding == Encoding::kNvfp4) {
    OUTRIDER_ASSERT(stored.scale_type == DType::kF8E4M3 && stored.block_cols == kNvfp4BlockCols);
    return {Packing::kCopy, encoding, DType::kF8E4M3, kNvfp4BlockCols};
  }
  if (!scales_cover(stored, kStepCols)) return kWidened;
  const bool as_stored = stored.scales != nullptr && is_plain_float(stored.scale_type);
  return {Packing::kCopy, encoding, as_stored ? stored.scale_type : DType::kBF16,
          scales_cover(stored, kUnitCols) ? kUnitCols : kStepCols, bands_share_scales(stored)};
}

// Sends a matrix to the device in chunks of rows, which kernels rearrange.
class Packer {
 public:
  Packer(Device& device, const StoredMatrix& stored, const Form& form)
      : device_(device), stored_(stored), form_(form) {}

  // Null if an E4M3 NaN turned up.
  std::unique_ptr<Weight> run() {
    PackedView view = layout();
    Buffer memory = device_.allocate(view.bytes());
    view.codes = memory.get();
    view.scales = view.codes + view.code_bytes();
    if (form_.scale_cols > 0) device_.zero(view.scales, view.scale_bytes());

    Scratch scratch(device_);
    int* const found_nan = scratch.take<int>(1);
    device_.zero(found_nan, sizeof(int));
    const std::size_t bands = divide_up(kChunkBytes / kBandRows, row_bytes());
    const int chunk_rows = kBandRows * static_cast<int>(std::min(bands, kMaxChunkBands));
    for (int first = 0; first < stored_.rows; first += chunk_rows) {
      PackedView chunk = view;
      chunk.rows = std::min(chunk_rows, stored_.rows - first);
      chunk.codes += first / kStripRows * view.strip_code_bytes();
      chunk.scales += first / kStripRows * view.strip_scale_bytes();
      pack_chunk(first, chunk, found_nan);
    }
    int nan = 0;
    device_.download(&nan, found_nan, sizeof nan);
    return nan != 0 ? nullptr : std::make_unique<PackedWeight>(view, std::move(memory));
  }

 private:
  std::size_t row_bytes() const {
    return static_cast<std::size_t>(stored_.cols) * bits_of(stored_.format) / 8;
  }

  PackedView layout() const {
    const int multiple = form_.scale_cols > 0 ? kUnitCols : 2 * kStepCols;
    return {.rows = stored_.rows,
            .cols = stored_.cols,
            .padded_cols = divide_up(stored_.cols, multiple) * multiple,
            .outer_scale = form_.packing == Packing::kCopy ? stored_.outer_scale : 1,
            .scale_layout = form_.scale_layout(),
            .scale_type = form_.scale_type,
            .encoding = form_.encoding};
  }

  void pack_chunk(int first, const PackedView& chunk, int* found_nan) {
    Scratch scratch(device_);
    StoredRows rows{.row_bytes = row_bytes(),
                    .block_cols = stored_.block_cols,
                    .outer_scale = stored_.outer_scale,
                    .encoding = encoding_of(stored_.format),
                    .scale_type = stored_.scale_type};
    rows.codes = upload_rows(scratch, chunk.rows, rows.row_bytes,
                             [&](int row) { return stored_.row_codes(first + row); });
    if (stored_.scales != nullptr) {
      const std::size_t size = size_of(stored_.scale_type);
      rows.row_scale_bytes = size * divide_up(stored_.cols, stored_.block_cols);
      rows.scales = upload_rows(scratch, chunk.rows, rows.row_scale_bytes, [&](int row) {
        return stored_.scales + size * stored_.scale_stride * scale_row(stored_, first + row);
      });
    }
    const PackingJob job{rows, chunk, form_.packing, found_nan};
    if (form_.scale_cols > 0) {
      const int scales = chunk.rows * divide_up(chunk.cols, form_.scale_cols);
      launch(device_, PackScales{job, form_.scale_cols}, {divide_up(scales, PackScales::kThreads)});
    }
    launch(device_, PackCodes{job}, {divide_up(chunk.strips() * chunk.steps(), PackCodes::kWarps)});
  }

  // Rows that are adjacent in the file need no gathering.
  const std::byte* upload_rows(Scratch& scratch, int count, std::size_t bytes,
                               FunctionRef<const std::byte*(int)> row_at) {
    const std::byte* from = row_at(0);
    int adjacent = 1;
    while (adjacent < count && row_at(adjacent) == row_at(adjacent - 1) + bytes) ++adjacent;
    if (adjacent < count) {
      gathered_.clear();
      gathered_.reserve(count * bytes);
      for (int row = 0; row < count; ++row) {
        gathered_.insert(gathered_.end(), row_at(row), row_at(row) + bytes);
      }
      from = gathered_.data();
    }
    std::byte* const to = scratch.take<std::byte>(count * bytes);
    device_.upload(to, from, count * bytes);
    return to;
  }

  Device& device_;
  const StoredMatrix& stored_;
  Form form_;
  std::vector<std::byte> gathered_;
};

}  // namespace

std::unique_ptr<Weight> CudaBackend::pack(const StoredMatrix& stored, Quantization quantization) {
  OUTRIDER_ASSERT(stored.rows > 0 && stored.cols > 0);
  matmul_.forget_weights();
  auto weight = Packer(device_, stored, choose_form(stored, quantization)).run();
  return weight ? std::move(weight) : Packer(device_, stored, kWidened).run();
}

}  // namespace outrider::cuda
