#include <algorithm>
#include <span>
#include <vector>

#include "backend/cuda/backend.h"
#include "backend/cuda/matmul/inputs.h"
#include "backend/cuda/matmul/plan.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

constexpr std::size_t kMaxInputBytes = Scratch::kWorkspaceBytes / 4;
// About what memory delivers in the three microseconds of a small kernel.
constexpr std::size_t kUpcomingBytesPerSm = 64 << 10;

struct RoundInputs {
  static constexpr const char* kName = "round_inputs";
  static constexpr int kThreads = kInputThreads;
  int terms;
  int count;
  Matrix from[ProductBatch::kCapacity];
  Input to[ProductBatch::kCapacity];

  OUTRIDER_DEVICE void run() const {
    write_input(to[block_y()], from[block_y()], terms, block_x());
  }
};

// A block norms rows one after another, so a kernel of its own is quicker for any more.
constexpr int kMaxNormedRows = 2;

// What follows the products in their launch, if they have only one.
struct Sequel {
  Gating gating;
  Norming norming;
};

// Projections with the same number of rows, few enough for one launch of each kernel.
class Wave {
 public:
  Wave(Device& device, int* counters, int rows, int terms, const Sequel& sequel = {})
      : device_(device),
        scratch_(device),
        counters_(counters),
        rows_(rows),
        inputs_{terms},
        sequel_(sequel) {}

  void run(std::span<const Projection> projections, int first_row,
           std::span<const std::byte> upcoming) {
    const bool float_input = std::ranges::all_of(
        projections, [&](const Projection& projection) { return can_read_floats(projection); });
    std::vector<Product> products;
    products.reserve(projections.size());
    for (const Projection& projection : projections) {
      const PackedView& weight = view_of(*projection.weight);
      const Matrix in = projection.in.row_range(first_row, rows_);
      const Matrix out = projection.out.row_range(first_row, rows_);
      const int cols = slice_cols(weight);
      products.push_back({.weight = weight,
                          .in = float_input ? as_floats(in) : rounded(in),
                          .out = out,
                          .bias = projection.bias,
                          .slice_cols = cols,
                          .slices = static_cast<std::int8_t>(divide_up(weight.cols, cols)),
                          .accumulate = projection.accumulate});
    }
    launch(device_, inputs_, {input_blocks_, inputs_.count});
    while (!products.empty()) {
      const ProductKernel kernel = kernel_for(products.front(), float_input);
      const auto others = std::ranges::partition(products, [&](const Product& product) {
        return kernel_for(product, float_input) == kernel;
      });
      multiply(kernel, {products.begin(), others.begin()},
               others.empty() ? upcoming : upcoming.first(0));
      products.erase(products.begin(), others.begin());
    }
  }

 private:
  // Decoding is short of launches, not of cache bandwidth, so there the matmul rounds its input.
  bool can_read_floats(const Projection& projection) const {
    const PackedView& weight = view_of(*projection.weight);
    return inputs_.terms == 1 && rows_ <= tile_rows(TileSize::kSmall) &&
           weight.encoding == Encoding::kBF16 && weight.cols == weight.padded_cols &&
           has_aligned_rows(projection.in) && projection.in.stride < (1 << 24);
  }

  static Input as_floats(const Matrix& in) {
    return {reinterpret_cast<std::byte*>(in.data),
            static_cast<std::uint32_t>(in.stride * sizeof(float))};
  }

  Input rounded(const Matrix& in) {
    if (inputs_.count > 0) {
      const Matrix& last = inputs_.from[inputs_.count - 1];
      if (last.data == in.data && last.cols == in.cols && last.stride == in.stride) {
        return inputs_.to[inputs_.count - 1];
      }
    }
    const Input input = take_input(scratch_, rows_, in.cols, inputs_.terms);
    input_blocks_ = std::max(input_blocks_, input_blocks(input));
    inputs_.from[inputs_.count] = in;
    return inputs_.to[inputs_.count++] = input;
  }

  // With the largest tile that the plan may choose.
  ProductKernel kernel_for(const Product& product, bool float_input) const {
    const Encoding encoding = product.weight.encoding;
    if (rows_ <= tile_rows(TileSize::kSmall) || !has_aligned_rows(product.out)) {
      return {encoding, TileSize::kSmall, float_input};
    }
    const bool few = rows_ <= tile_rows(TileSize::kMedium);
    return {encoding, few ? TileSize::kMedium : largest_tile(encoding)};
  }

  void multiply(const ProductKernel& largest, std::span<const Product> products,
                std::span<const std::byte> upcoming) {
    for (const ProductLaunch& planned :
         plan_products(products, largest.size, device_.facts().multiprocessors)) {
      ProductBatch batch{.row_tiles = divide_up(rows_, tile_rows(planned.size)),
                         .terms = static_cast<std::int16_t>(inputs_.terms),
                         .counters = counters_};
      Scratch scratch(device_);
      int counters = 0;
      for_each_part(planned, products, [&](Product product, int skipped_tiles, int output_tiles) {
        if (planned.splits(product)) {
          const int tiles = batch.row_tiles * output_tiles;
          product.partials = scratch.take<float>(tiles * partial_values(product, planned.size));
          product.first_counter = static_cast<std::int16_t>(counters);
          counters += tiles;
        }
        batch.skipped_tiles += skipped_tiles;
        batch.add(product, output_tiles);
      });
      add_sequel(batch);
      share_out(upcoming, batch);
      launch_products(device_, {largest.encoding, planned.size, largest.float_input}, batch);
    }
  }

  void add_sequel(ProductBatch& batch) const {
    batch.norming = sequel_.norming;
    if (sequel_.gating.arrivals == nullptr) return;
    OUTRIDER_ASSERT(batch.count == 2);
    batch.gating = sequel_.gating;
    batch.gating.blocks = batch.products[0].blocks_per_tile() + batch.products[1].blocks_per_tile();
  }

  // Only where all blocks run at once and so end together, or the early ones would ask in vain.
  void share_out(std::span<const std::byte> upcoming, ProductBatch& batch) const {
    const std::size_t multiprocessors = device_.facts().multiprocessors;
    if (rows_ > tile_rows(TileSize::kMedium) || batch.blocks > 2 * multiprocessors) return;
    const std::size_t bytes = std::min(upcoming.size(), multiprocessors * kUpcomingBytesPerSm);
    constexpr int kUnit = ProductBatch::kShareUnit;
    batch.upcoming = upcoming.data();
    batch.upcoming_share = static_cast<int>(bytes / batch.blocks / kUnit * kUnit);
  }

  Device& device_;
  Scratch scratch_;
  int* counters_;
  int rows_;
  RoundInputs inputs_;
  Sequel sequel_;
  int input_blocks_ = 0;
};

// As many whole tiles as leave the rounded inputs within their share of the workspace.
int rows_per_wave(std::span<const Projection> projections, int terms) {
  std::size_t row_bytes = 0;
  for (const Projection& projection : projections) {
    row_bytes += terms * input_row_bytes(projection.in.cols);
  }
  constexpr int kRows = tile_rows(TileSize::kHuge);
  return kRows * std::max(1, static_cast<int>(kMaxInputBytes / row_bytes / kRows));
}

void assert_sizes(std::span<const Projection> projections) {
  for (const auto& [in, weight, out, bias, accumulate] : projections) {
    OUTRIDER_ASSERT(in.rows == out.rows && in.cols == weight->cols() && out.cols == weight->rows());
  }
}

// For projections of one encoding, whose rows fit a small tile.
void run_with_sequel(Device& device, MatmulState& state, Precision precision,
                     std::span<const Projection> projections, const Sequel& sequel) {
  assert_sizes(projections);
  const Projection& first = projections.front();
  if (first.in.rows == 0) return;
  Wave(device, state.counters(), first.in.rows, input_terms(precision), sequel)
      .run(projections, 0, state.note_read(first.weight));
}

}  // namespace

void CudaBackend::linear_then_activate(const Projection& gate, const Projection& up,
                                       const Activation& activation) {
  if (gate.in.rows > tile_rows(TileSize::kSmall) ||
      view_of(*gate.weight).encoding != view_of(*up.weight).encoding ||
      output_tiles(gate.out.cols) > MatmulState::kCounters) {
    return Backend::linear_then_activate(gate, up, activation);
  }
  const Projection both[] = {gate, up};
  run_with_sequel(device_, matmul_, precision_, both,
                  {.gating = {matmul_.sequel_counters(), gate.out, up.out, {}, activation}});
}

void CudaBackend::linear_then_norm(const Projection& projection,
                                   const Normalization& normalization) {
  if (projection.in.rows > kMaxNormedRows || normalization.norm.width != projection.out.cols) {
    return Backend::linear_then_norm(projection, normalization);
  }
  run_with_sequel(device_, matmul_, precision_, {&projection, 1},
                  {.norming = {matmul_.sequel_counters(), normalization}});
}

void CudaBackend::linear(std::span<const Projection> projections) {
  assert_sizes(projections);
  const int terms = input_terms(precision_);
  while (!projections.empty()) {
    const int rows = projections.front().in.rows;
    const std::size_t most = std::min<std::size_t>(projections.size(), +ProductBatch::kCapacity);
    std::size_t count = 1;
    while (count < most && projections[count].in.rows == rows) ++count;
    const int at_once = rows_per_wave(projections.first(count), terms);
    const auto upcoming = matmul_.note_read(projections.front().weight);
    for (int first = 0; first < rows; first += at_once) {
      Wave(device_, matmul_.counters(), std::min(at_once, rows - first), terms)
          .run(projections.first(count), first, upcoming);
    }
    projections = projections.subspan(count);
  }
}

}  // namespace outrider::cuda
