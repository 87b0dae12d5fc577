#include <algorithm>
#include <initializer_list>

#include "backend/cuda/backend.h"
#include "backend/cuda/matmul/inputs.h"
#include "backend/cuda/matmul/product.h"
#include "backend/cuda/matmul/visits.h"
#include "backend/cuda/rowwise/elementwise.h"
#include "base/error.h"

// Four launches, if the experts share an encoding: the plan, gate and up with their activation,
// down, and the sum.
namespace outrider::cuda {
namespace {

constexpr std::size_t kMaxWaveBytes = Scratch::kWorkspaceBytes / 4 * 3;

struct SumVisits {
  static constexpr const char* kName = "sum_visits";
  Matrix before;  // or none
  Matrix results;
  Matrix weights;
  Indices places;

  OUTRIDER_DEVICE float at(int row, int col) const {
    float sum = before.data != nullptr ? row_of(before, row)[col] : 0;
#pragma unroll 4
    for (int k = 0; k < weights.cols; ++k) {
      sum = fmaf(row_of(weights, row)[k], row_of(results, row_of(places, row)[k])[col], sum);
    }
    return sum;
  }
};

template <class T>
View<T> take_view(Scratch& scratch, int rows, int cols) {
  return {scratch.take<T>(static_cast<std::size_t>(rows) * cols), rows, cols, cols};
}

ExpertChoice row_range(ExpertChoice choice, int first, int rows) {
  choice.logits = choice.logits.row_range(first, rows);
  choice.shared_logits = choice.shared_logits.row_range(first, rows);
  return choice;
}

class Mixer {
 public:
  Mixer(Device& device, MatmulState& state, const Experts& experts, int terms)
      : device_(device),
        counters_(state.counters()),
        gates_(state.table_of(experts.gate)),
        ups_(state.table_of(experts.up)),
        downs_(state.table_of(experts.down)),
        activation_(experts.activation),
        experts_(static_cast<int>(experts.gate.size())),
        inner_(experts.gate[0]->rows()),
        terms_(terms) {}

  // The workspace that one row takes.
  std::size_t row_bytes(int width, int visits) const {
    const std::size_t visit = sizeof(float) * (1 + std::max(2 * inner_, width)) +
                              terms_ * input_row_bytes(inner_) +
                              sizeof(int) * (3 + output_tiles(inner_)) + sizeof(ExpertTile);
    return terms_ * input_row_bytes(width) + visits * visit;
  }

  void mix(const ExpertChoice& choice, Matrix in, Matrix out, bool accumulate) {
    Scratch scratch(device_);
    const int count = in.rows * choice.per_row();
    const TileSize size =
        inner_ % 4 == 0 && out.cols % 4 == 0 ? tile_size(count) : TileSize::kSmall;
    const int rows = tile_rows(size);
    const int used = std::min(count, experts_);
    const int tiles = used + (count - used) / rows;
    const Visits visits{.experts = take_view<std::int32_t>(scratch, in.rows, choice.per_row()),
                        .weights = take_view<float>(scratch, in.rows, choice.per_row()),
                        .places = take_view<std::int32_t>(scratch, in.rows, choice.per_row()),
                        .rows = scratch.take<int>(count),
                        .tiles = scratch.take<ExpertTile>(tiles),
                        .tile_count = tiles,
                        .tile_rows = rows};
    const std::size_t pairs = static_cast<std::size_t>(tiles) * output_tiles(inner_);
    const std::span arrivals(scratch.take<int>(pairs), pairs);
    const Input rounded = take_input(scratch, in.rows, in.cols, terms_);
    const Input hidden = take_input(scratch, count, inner_, terms_);
    float* const floats =
        scratch.take<float>(static_cast<std::size_t>(count) * std::max(2 * inner_, out.cols));
    const Matrix gate{floats, count, inner_, 2 * inner_};
    const Matrix up = gate.columns(inner_, inner_);
    const Matrix results{floats, count, out.cols, out.cols};

    plan_visits(device_, {choice, visits, in, rounded, terms_, counters_, arrivals});
    multiply({{gates_, gate}, {ups_, up}}, rounded, visits.rows, visits, size,
             {arrivals.data(), gate, up, hidden, activation_});
    multiply({{downs_, results}}, hidden, nullptr, visits, size, {});
    fill(device_, out,
         SumVisits{accumulate ? out : Matrix{}, results, visits.weights, visits.places});
  }

 private:
  struct Part {
    const ExpertTable& table;
    Matrix out;
  };

  // One that holds most experts' visits, though routing is uneven.
  TileSize tile_size(int visits) const {
    TileSize size = TileSize::kSmall;
    if (2 * visits > experts_ * tile_rows(TileSize::kSmall)) size = TileSize::kMedium;
    if (visits > experts_ * tile_rows(TileSize::kMedium)) size = TileSize::kLarge;
    const auto encodings = gates_.encodings | ups_.encodings | downs_.encodings;
    for (int index = 0; index < kEncodings; ++index) {
      if (encodings[index]) size = std::min(size, largest_tile(static_cast<Encoding>(index)));
    }
    return size;
  }

  // K is never split: the chosen experts make enough blocks between them.
  void multiply(std::initializer_list<Part> parts, const Input& in, const int* input_rows,
                const Visits& visits, TileSize size, const Gating& gating) {
    for (int index = 0; index < kEncodings; ++index) {
      if (std::ranges::none_of(parts,
                               [&](const Part& part) { return part.table.encodings[index]; })) {
        continue;
      }
      ProductBatch batch{visits.tiles, input_rows, visits.tile_count,
                         static_cast<std::int16_t>(terms_)};
      batch.gating = gating;
      for (const auto& [table, out] : parts) {
        batch.add({.experts = table.views(),
                   .in = in,
                   .out = out,
                   .slice_cols = static_cast<int>(in.row_bytes / 2)});
      }
      launch_products(device_, {static_cast<Encoding>(index), size}, batch);
    }
  }

  Device& device_;
  int* counters_;
  const ExpertTable& gates_;
  const ExpertTable& ups_;
  const ExpertTable& downs_;
  Activation activation_;
  int experts_;
  int inner_;
  int terms_;
};

}  // namespace

void CudaBackend::experts(const Experts& experts, const ExpertChoice& choice, Matrix in, Matrix out,
                          bool accumulate) {
  OUTRIDER_ASSERT(choice.count > 0 && choice.count <= choice.logits.cols && in.cols == out.cols);
  OUTRIDER_ASSERT(experts.gate.size() == choice.logits.cols + (choice.shared ? 1 : 0));
  matmul_.note_read(nullptr);
  Mixer mixer(device_, matmul_, experts, input_terms(precision_));
  // Every wave reads the experts again, so they are few and equal.
  const std::size_t bytes = in.rows * mixer.row_bytes(in.cols, choice.per_row());
  const int waves = static_cast<int>(divide_up(bytes, kMaxWaveBytes));
  for (int wave = 0, first = 0; first < in.rows; ++wave) {
    const int rows = divide_up(in.rows - first, waves - wave);
    mixer.mix(row_range(choice, first, rows), in.row_range(first, rows), out.row_range(first, rows),
              accumulate);
    first += rows;
  }
}

}  // namespace outrider::cuda
