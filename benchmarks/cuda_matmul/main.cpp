// Times the CUDA back end's matmul beside cuBLASLt, on random weights of published shapes.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/cuda_backend.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "checkpoint/dummy_weights.h"
#include "cublas_product.h"
#include "ops/noise.h"

namespace outrider {
namespace {

constexpr std::size_t kRotatedBytes = std::size_t{512} << 20;  // to outsize any L2 cache
constexpr double kSecondsPerRun = 0.01;
constexpr int kRuns = 6;  // the first few record the graphs
constexpr int kRowCounts[] = {1, 8, 16, 32, 64, 256, 2048};
constexpr int kMostRows = 2048;
constexpr int kMostHeadRows = 64;
constexpr double kLargestDifference = 1e-3;  // of the largest output; only the sums' order differs
constexpr int kNoGpu = 77;                   // as for a skipped test

// One call of Backend::linear: matrices that share an input. cuBLASLt gets them as one.
struct Call {
  std::string_view name;
  int cols;
  std::vector<int> rows;

  int outputs() const { return std::accumulate(rows.begin(), rows.end(), 0); }
};

struct Model {
  std::string_view name;
  std::vector<Call> calls;
};

Model dense(std::string_view name, int width, int queries, int keys, int inner, int vocabulary) {
  return {name,
          {{"qkv", width, {queries, keys, keys}},
           {"o", queries, {width}},
           {"gate-up", width, {inner, inner}},
           {"down", inner, {width}},
           {"head", width, {vocabulary}}}};
}

Model latent(std::string_view name, int query_rank, int entry, int queries) {
  return {name,
          {{"latents", 4096, {query_rank, entry}},
           {"q-up", query_rank, {queries}},
           {"o", queries, {4096}},
           {"gate-up", 4096, {2048, 2048}},
           {"down", 2048, {4096}}}};
}

std::vector<Model> all_models() {
  return {dense("qwen3-8b", 4096, 4096, 1024, 12288, 151936),
          dense("qwen3-4b", 2560, 4096, 1024, 9728, 151936),
          dense("muse-glimmer", 6656, 4096, 256, 19968, 202048),
          dense("step-3.7", 4096, 8192, 1024, 11264, 128896),
          latent("mistral-small-4", 1024, 320, 4096),
          latent("glm-5.3", 1536, 512, 16384)};
}

constexpr WeightFormat kFormats[] = {WeightFormat::kBF16, WeightFormat::kFp8, WeightFormat::kNvfp4,
                                     WeightFormat::kInt4};

// The same numbers as float32 for us and as BF16 for cuBLASLt, and room for each one's result.
struct Operands {
  Operands(Backend& backend, const Call& call, int rows) {
    std::vector<std::uint16_t> narrow(static_cast<std::size_t>(rows) * call.cols);
    std::vector<float> wide(narrow.size());
    for (std::size_t i = 0; i < wide.size(); ++i) {
      narrow[i] = float_to_bf16(static_cast<float>(static_cast<int>(scramble(i + 1))) * 0x1p-31F);
      wide[i] = bf16_to_float(narrow[i]);
    }
    floats = backend.allocate(wide.size() * sizeof(float));
    backend.upload(floats.get(), wide.data(), wide.size() * sizeof(float));
    bf16s = backend.allocate(narrow.size() * 2);
    backend.upload(bf16s.get(), narrow.data(), narrow.size() * 2);
    ours = backend.allocate(sizeof(float) * rows * call.outputs());
    theirs = backend.allocate(sizeof(float) * rows * call.outputs());
  }

  Buffer floats;
  Buffer bf16s;
  Buffer ours;
  Buffer theirs;
};

float* as_floats(const Buffer& buffer) { return reinterpret_cast<float*>(buffer.get()); }

// Enough copies of a call's weights that none is in the cache when its turn comes again.
class Rotation {
 public:
  Rotation(Backend& backend, const Call& call, WeightFormat format, const Operands& operands)
      : backend_(backend), call_(call), operands_(operands) {
    DummyWeights dummies;
    std::vector<StoredMatrix> stored;
    for (const int rows : call.rows) stored.push_back(dummies.next(format, rows, call.cols));
    while (total_bytes_ < kRotatedBytes) {
      for (const StoredMatrix& matrix : stored) {
        total_bytes_ += weights_.emplace_back(backend.pack(matrix, Quantization::kNone))->bytes();
      }
    }
    if (format == WeightFormat::kBF16) upload_plain(stored);
  }

  int copies() const { return static_cast<int>(weights_.size() / call_.rows.size()); }
  double bytes_per_call() const { return static_cast<double>(total_bytes_) / copies(); }

  // Whole turns that take about kSecondsPerRun.
  int calls_per_run(int rows) {
    run(rows, copies());
    return copies() * static_cast<int>(std::ceil(kSecondsPerRun / run(rows, copies())));
  }

  double our_seconds(int rows, int calls) {
    double best = std::numeric_limits<double>::infinity();
    for (int i = 0; i < kRuns; ++i) best = std::min(best, run(rows, calls) / calls);
    return best;
  }

  // Call after our_seconds(), whose result it checks. For BF16 only.
  double their_seconds(int rows, int calls) {
    CublasProduct::Problem problem{
        rows, call_.outputs(), call_.cols, operands_.bf16s.get(), {}, as_floats(operands_.theirs)};
    for (const Buffer& copy : plain_) problem.weights.push_back(copy.get());
    const double seconds = CublasProduct(backend_, problem).best_seconds(calls);
    compare_row(rows - 1);
    return seconds;
  }

 private:
  void upload_plain(const std::vector<StoredMatrix>& stored) {
    const std::size_t row_bytes = std::size_t{2} * call_.cols;
    std::vector<std::byte> bytes;
    bytes.reserve(row_bytes * call_.outputs());
    for (const StoredMatrix& matrix : stored) {
      for (int row = 0; row < matrix.rows; ++row) {
        bytes.insert(bytes.end(), matrix.row_codes(row), matrix.row_codes(row) + row_bytes);
      }
    }
    for (int copy = 0; copy < copies(); ++copy) {
      plain_.push_back(backend_.allocate(bytes.size()));
      backend_.upload(plain_.back().get(), bytes.data(), bytes.size());
    }
  }

  double run(int rows, int calls) {
    const Matrix in{as_floats(operands_.floats), rows, call_.cols, call_.cols};
    const Matrix out{as_floats(operands_.ours), rows, call_.outputs(), call_.outputs()};
    std::vector<Projection> projections;
    int first = 0;
    for (const auto& weight : weights_) {
      projections.push_back({in, weight.get(), out.columns(first, weight->rows())});
      first = (first + weight->rows()) % out.cols;
    }
    const std::size_t count = call_.rows.size();
    const Stopwatch stopwatch;
    for (int call = 0; call < calls; ++call) {
      backend_.linear(std::span(projections).subspan(call % copies() * count, count));
    }
    float value = 0;
    backend_.download(&value, out.data, sizeof value);
    return stopwatch.seconds();
  }

  void compare_row(int row) const {
    const auto read = [&](const Buffer& buffer) {
      std::vector<float> values(call_.outputs());
      backend_.download(values.data(), as_floats(buffer) + row * values.size(),
                        values.size() * sizeof(float));
      return values;
    };
    const std::vector<float> ours = read(operands_.ours);
    const std::vector<float> theirs = read(operands_.theirs);
    const double allowed = kLargestDifference * std::ranges::max(theirs);
    for (std::size_t i = 0; i < ours.size(); ++i) {
      if (std::abs(ours[i] - theirs[i]) <= allowed) continue;
      fail("{}: output {} of row {} is {}, and cuBLASLt's is {}", call_.name, i, row, ours[i],
           theirs[i]);
    }
  }

  Backend& backend_;
  const Call& call_;
  const Operands& operands_;
  std::vector<std::unique_ptr<Weight>> weights_;  // copy by copy
  std::vector<Buffer> plain_;
  std::size_t total_bytes_ = 0;
};

struct Selection {
  std::vector<Model> models;
  std::vector<WeightFormat> formats;
  std::vector<int> rows;
  bool json = false;
};

// Of models, formats and row counts, any kind that is not named is taken whole.
Selection select(std::vector<std::string> words) {
  const auto named = [&](const auto& choices, auto name_of_choice) {
    std::vector<std::ranges::range_value_t<decltype(choices)>> chosen;
    for (const auto& choice : choices) {
      if (std::erase(words, name_of_choice(choice)) > 0) chosen.push_back(choice);
    }
    if (chosen.empty()) chosen.assign(std::begin(choices), std::end(choices));
    return chosen;
  };
  const Selection selection{named(all_models(), [](const Model& model) { return model.name; }),
                            named(kFormats, [](WeightFormat format) { return name_of(format); }),
                            named(kRowCounts, [](int rows) { return std::to_string(rows); }),
                            std::erase(words, "--json") > 0};
  if (words.empty()) return selection;
  std::string choices;
  for (const Model& model : all_models()) choices += fmt::format(" {}", model.name);
  for (const WeightFormat format : kFormats) choices += fmt::format(" {}", name_of(format));
  for (const int rows : kRowCounts) choices += fmt::format(" {}", rows);
  fail("'{}' is not known; name any of{}, and --json", words.front(), choices);
}

void measure(Backend& backend, const Selection& selection, const Model& model, const Call& call) {
  const int most_rows = call.name == "head" ? kMostHeadRows : kMostRows;
  const Operands operands(backend, call, most_rows);
  for (const WeightFormat format : selection.formats) {
    Rotation rotation(backend, call, format, operands);
    for (const int rows : selection.rows) {
      if (rows > most_rows) continue;
      const int calls = rotation.calls_per_run(rows);
      const double ours = rotation.our_seconds(rows, calls);
      const double gigabytes = rotation.bytes_per_call() / ours / 1e9;
      const double teraflops = 2.0 * rows * call.outputs() * call.cols / ours / 1e12;
      const double theirs = format == WeightFormat::kBF16 ? rotation.their_seconds(rows, calls) : 0;
      if (selection.json) {
        fmt::print(R"({{"model": "{}", "call": "{}", "format": "{}", "rows": {}, "us": {:.2f}, )"
                   R"("gb_per_s": {:.0f}, "tflops": {:.1f}, "cublaslt_us": {}}})"
                   "\n",
                   model.name, call.name, name_of(format), rows, ours * 1e6, gigabytes, teraflops,
                   theirs > 0 ? fmt::format("{:.2f}", theirs * 1e6) : "null");
      } else {
        fmt::print("{:16}{:9}{:7}{:5}{:10.1f}{:7.0f}{:8.1f}{}\n", model.name, call.name,
                   name_of(format), rows, ours * 1e6, gigabytes, teraflops,
                   theirs > 0 ? fmt::format("{:13.1f}{:7.2f}", theirs * 1e6, theirs / ours) : "");
      }
      std::fflush(stdout);
    }
  }
}

int run(const Selection& selection) {
  const GpuList found = find_gpus();
  if (found.gpus.empty()) {
    fmt::print(stderr, "There is no GPU here, so nothing was measured: {}\n", found.why_none);
    return kNoGpu;
  }
  const auto backend = make_cuda_backend({});
  fmt::print(stderr, "{}, cuBLASLt {}\n", backend->description(), cublasLtGetVersion());
  if (!selection.json) {
    fmt::print("{:16}{:9}{:7}{:>5}{:>10}{:>7}{:>8}{:>13}{:>7}\n", "model", "call", "format", "rows",
               "us", "GB/s", "TFLOPS", "cuBLASLt us", "speed");
  }
  for (const Model& model : selection.models) {
    for (const Call& call : model.calls) measure(*backend, selection, model, call);
  }
  return 0;
}

}  // namespace
}  // namespace outrider

int main(int argc, char** argv) {
  try {
    return outrider::run(outrider::select({argv + 1, argv + argc}));
  } catch (const outrider::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
