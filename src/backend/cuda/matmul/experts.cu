#include <algorithm>
#include <initializer_list>

#include "backend/cuda/backend.h"
#include "backend/cuda/matmul/inputs.h"
#include "backend/cuda/matmul/product.h"
#include "backend/cuda/rowwise/activations.h"
#include "backend/cuda/rowwise/elementwise.h"
#include "base/error.h"

// A visit is one row's use of one expert. Visits are sorted by expert on the device and multiplied
// in tiles, so the host never learns the routing. Five launches, if the experts share an encoding.
namespace outrider::cuda {
namespace {

constexpr std::size_t kMaxWaveBytes = Scratch::kWorkspaceBytes / 4 * 3;

struct Visits {
  int* rows;          // of each visit, in sorted order
  int* places;        // in that order, of visit k of row r: [r * chosen.cols + k]
  ExpertTile* tiles;  // enough for any routing
  int tile_count;
  int tile_rows;
};

// Block 0 sorts the visits, and the others round the input. The order among an expert's visits is
// left to chance, since no row's bits depend on its place in a tile.
struct SortVisits {
  static constexpr const char* kName = "sort_visits";
  static constexpr int kThreads = kInputThreads;
  Indices chosen;
  Visits visits;
  Matrix in;
  Input rounded;
  int experts;
  int terms;

  OUTRIDER_DEVICE static int sum_of_lower_lanes(int value) {
    int sum = value;
#pragma unroll
    for (int lanes = 1; lanes < kWarpSize; lanes *= 2) {
      const int lower = shuffle_up(sum, lanes);
      if (lane_index() >= lanes) sum += lower;
    }
    return sum - value;
  }

  // One warp turns each expert's count into the place of its first visit, and lists the tiles.
  OUTRIDER_DEVICE void lay_out(int* counts) const {
    const int share = divide_up(experts, kWarpSize);
    const int first = lane_index() * share;
    const int end = std::min(first + share, experts);
    int place = 0;
    int tile = 0;
    for (int expert = first; expert < end; ++expert) {
      place += counts[expert];
      tile += divide_up(counts[expert], visits.tile_rows);
    }
    place = sum_of_lower_lanes(place);
    tile = sum_of_lower_lanes(tile);
    for (int expert = first; expert < end; ++expert) {
      const int count = counts[expert];
      for (int done = 0; done < count; done += visits.tile_rows) {
        visits.tiles[tile++] = {expert, place + done, std::min(count - done, visits.tile_rows)};
      }
      counts[expert] = place;
      place += count;
    }
    const int used = shuffle(tile, kWarpSize - 1);
    for (int i = used + lane_index(); i < visits.tile_count; i += kWarpSize) visits.tiles[i] = {};
  }

  OUTRIDER_DEVICE void run() const {
    if (block_x() > 0) return write_input(rounded, in, terms, block_x() - 1);
    int* const counts = shared_as<int>();
    const int total = chosen.rows * chosen.cols;
    const auto count_of = [&](int visit) {
      return counts + row_of(chosen, visit / chosen.cols)[visit % chosen.cols];
    };
    for (int expert = thread_index(); expert < experts; expert += kThreads) counts[expert] = 0;
    sync_block();
    for (int visit = thread_index(); visit < total; visit += kThreads)
      atomic_add(count_of(visit), 1);
    sync_block();
    if (warp_index() == 0) lay_out(counts);
    sync_block();
    for (int visit = thread_index(); visit < total; visit += kThreads) {
      const int place = atomic_add(count_of(visit), 1);
      visits.places[visit] = place;
      visits.rows[place] = visit / chosen.cols;
    }
  }
};

struct ActivateVisits {
  static constexpr const char* kName = "activate_visits";
  static constexpr int kThreads = kInputThreads;
  Matrix gate;
  Matrix up;
  Input hidden;
  Activation activation;
  int terms;

  OUTRIDER_DEVICE void run() const {
    write_input(hidden, gate.cols, terms, block_x(), [&](int row, int col) {
      return activated(row_of(gate, row)[col], row_of(up, row)[col], activation);
    });
  }
};

struct SumVisits {
  static constexpr const char* kName = "sum_visits";
  Matrix before;
  Matrix results;
  Matrix weights;
  const int* places;

  OUTRIDER_DEVICE float at(int row, int col) const {
    float sum = row_of(before, row)[col];
#pragma unroll 4
    for (int k = 0; k < weights.cols; ++k) {
      sum =
          fmaf(row_of(weights, row)[k], row_of(results, places[row * weights.cols + k])[col], sum);
    }
    return sum;
  }
};

class Mixer {
 public:
  Mixer(Device& device, MatmulState& state, const Experts& experts, int terms)
      : device_(device),
        gates_(state.table_of(experts.gate)),
        ups_(state.table_of(experts.up)),
        downs_(state.table_of(experts.down)),
        activation_(experts.activation),
        experts_(static_cast<int>(experts.gate.size())),
        inner_(experts.gate[0]->rows()),
        terms_(terms) {}

  // The workspace that one row takes.
  std::size_t row_bytes(int width, int chosen) const {
    const std::size_t visit = sizeof(float) * std::max(2 * inner_, width) +
                              terms_ * input_row_bytes(inner_) + 2 * sizeof(int) +
                              sizeof(ExpertTile);
    return terms_ * input_row_bytes(width) + chosen * visit;
  }

  void mix(Matrix in, Indices chosen, Matrix weights, Matrix out) {
    Scratch scratch(device_);
    const int count = chosen.rows * chosen.cols;
    const TileSize size =
        inner_ % 4 == 0 && out.cols % 4 == 0 ? tile_size(count) : TileSize::kSmall;
    const int rows = tile_rows(size);
    const int used = std::min(count, experts_);
    const int tiles = used + (count - used) / rows;
    const Visits visits{scratch.take<int>(count), scratch.take<int>(count),
                        scratch.take<ExpertTile>(tiles), tiles, rows};
    const Input rounded = take_input(scratch, in.rows, in.cols, terms_);
    const Input hidden = take_input(scratch, count, inner_, terms_);
    float* const floats =
        scratch.take<float>(static_cast<std::size_t>(count) * std::max(2 * inner_, out.cols));
    const Matrix gate{floats, count, inner_, 2 * inner_};
    const Matrix up = gate.columns(inner_, inner_);
    const Matrix results{floats, count, out.cols, out.cols};

    launch(device_, SortVisits{chosen, visits, in, rounded, experts_, terms_},
           {1 + input_blocks(rounded)}, experts_ * sizeof(int));
    multiply({{gates_, gate}, {ups_, up}}, rounded, visits.rows, visits, size);
    launch(device_, ActivateVisits{gate, up, hidden, activation_, terms_}, {input_blocks(hidden)});
    multiply({{downs_, results}}, hidden, nullptr, visits, size);
    fill(device_, out, SumVisits{out, results, weights, visits.places});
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
                const Visits& visits, TileSize size) {
    for (int index = 0; index < kEncodings; ++index) {
      if (std::ranges::none_of(parts,
                               [&](const Part& part) { return part.table.encodings[index]; })) {
        continue;
      }
      ProductBatch batch{visits.tiles, input_rows, visits.tile_count,
                         static_cast<std::int16_t>(terms_)};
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
  const ExpertTable& gates_;
  const ExpertTable& ups_;
  const ExpertTable& downs_;
  Activation activation_;
  int experts_;
  int inner_;
  int terms_;
};

}  // namespace

void CudaBackend::experts(const Experts& experts, Matrix in, Indices chosen, Matrix weights,
                          Matrix out) {
  OUTRIDER_ASSERT(!experts.gate.empty() && chosen.cols > 0 && in.cols == out.cols);
  matmul_.note_read(nullptr);
  Mixer mixer(device_, matmul_, experts, input_terms(precision_));
  // Every wave reads the experts again, so they are few and equal.
  const std::size_t bytes = in.rows * mixer.row_bytes(in.cols, chosen.cols);
  const int waves = static_cast<int>(divide_up(bytes, kMaxWaveBytes));
  for (int wave = 0, first = 0; first < in.rows; ++wave) {
    const int rows = divide_up(in.rows - first, waves - wave);
    mixer.mix(in.row_range(first, rows), chosen.row_range(first, rows),
              weights.row_range(first, rows), out.row_range(first, rows));
    first += rows;
  }
}

}  // namespace outrider::cuda
