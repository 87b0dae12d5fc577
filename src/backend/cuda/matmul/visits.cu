#include "backend/cuda/matmul/visits.h"

#include <algorithm>

#include "backend/cuda/kernel.h"
#include "backend/cuda/matmul/arrival.h"
#include "backend/cuda/matmul/inputs.h"
#include "backend/cuda/rowwise/activations.h"

namespace outrider::cuda {
namespace {

// A row has two blocks: one chooses its experts, and one rounds it. The last block to have chosen
// sorts the visits of all rows.
struct PlanVisits : VisitPlanning {
  static constexpr const char* kName = "plan_visits";
  static constexpr int kThreads = 256;

  OUTRIDER_DEVICE void run() const {
    if (block_y() == 1) return prepare_products();
    choose();
    if (choice.shared && thread_index() == kThreads - 1) add_shared_expert();
    if (is_last_to_arrive(arrivals, grid_x())) sort();
  }

  OUTRIDER_DEVICE void prepare_products() const {
    const float* const row = row_of(in, block_x());
    const int padded_cols = static_cast<int>(rounded.row_bytes / 2);
    for (int col = 2 * thread_index(); col < padded_cols; col += 2 * kThreads) {
      write_pair(rounded, block_x(), col, terms, col < in.cols ? row[col] : 0,
                 col + 1 < in.cols ? row[col + 1] : 0);
    }
    const int counters = static_cast<int>(cleared.size());
    for (int i = block_x() * kThreads + thread_index(); i < counters; i += grid_x() * kThreads) {
      cleared.data()[i] = 0;
    }
  }

  // Every warp works the softmax's terms out for itself.
  OUTRIDER_DEVICE void score(float* shares, float* keys) const {
    const Matrix& logits = choice.logits;
    const Routing& routing = choice.routing;
    const float* const row = row_of(logits, block_x());
    if (warp_index() * kWarpSize >= logits.cols) return;
    float largest = -INFINITY;
    float sum = 0;
    if (!routing.sigmoid) {
      for (int e = lane_index(); e < logits.cols; e += kWarpSize) largest = fmaxf(largest, row[e]);
      largest = warp_max(largest);
      for (int e = lane_index(); e < logits.cols; e += kWarpSize) sum += expf(row[e] - largest);
      sum = warp_sum(sum);
    }
    for (int e = thread_index(); e < logits.cols; e += kThreads) {
      const float share = routing.sigmoid ? sigmoid(row[e]) : expf(row[e] - largest) / sum;
      shares[e] = share;
      keys[e] = fmaxf(routing.bias != nullptr ? share + routing.bias[e] : share, -INFINITY);
    }
  }

  // An expert's rank is the number of those that beat it, which takes no rounds of selection and no
  // barrier for each.
  OUTRIDER_DEVICE void choose() const {
    const Matrix& logits = choice.logits;
    const Routing& routing = choice.routing;
    float* const shares = shared_as<float>();
    float* const keys = shares + logits.cols;  // never NaN
    int* const best = reinterpret_cast<int*>(keys + logits.cols);
    score(shares, keys);
    sync_block();
    for (int e = thread_index(); e < logits.cols; e += kThreads) {
      const float key = keys[e];
      int rank = 0;
#pragma unroll 8
      for (int other = 0; other < logits.cols; ++other) {
        rank += other < e ? keys[other] >= key : keys[other] > key;
      }
      if (rank < choice.count) best[rank] = e;
    }
    sync_block();
    for (int k = thread_index(); k < choice.count; k += kThreads) {
      int place = 0;
      float sum = 1e-20F;
      for (int other = 0; other < choice.count; ++other) {
        place += best[other] < best[k];
        sum += shares[best[other]];
      }
      row_of(visits.experts, block_x())[place] = best[k];
      row_of(visits.weights, block_x())[place] =
          routing.scale * shares[best[k]] / (routing.normalize ? sum : 1);
    }
  }

  OUTRIDER_DEVICE void add_shared_expert() const {
    const Matrix& logits = choice.shared_logits;
    row_of(visits.experts, block_x())[choice.count] = choice.logits.cols;
    row_of(visits.weights, block_x())[choice.count] =
        logits.data != nullptr ? sigmoid(*row_of(logits, block_x())) : 1;
  }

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
  OUTRIDER_DEVICE void lay_out(int* counts, int experts) const {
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

  // The order among an expert's visits is left to chance, since no row's bits depend on its place
  // in a tile.
  OUTRIDER_DEVICE void sort() const {
    int* const counts = shared_as<int>() + 1;  // other threads may still read the first
    const int experts = choice.logits.cols + (choice.shared ? 1 : 0);
    const int per_row = choice.per_row();
    const int total = in.rows * per_row;
    const auto count_of = [&](int visit) {
      return counts + row_of(visits.experts, visit / per_row)[visit % per_row];
    };
    for (int expert = thread_index(); expert < experts; expert += kThreads) counts[expert] = 0;
    sync_block();
    for (int visit = thread_index(); visit < total; visit += kThreads) {
      atomic_add(count_of(visit), 1);
    }
    sync_block();
    if (warp_index() == 0) lay_out(counts, experts);
    sync_block();
    for (int visit = thread_index(); visit < total; visit += kThreads) {
      const int place = atomic_add(count_of(visit), 1);
      row_of(visits.places, visit / per_row)[visit % per_row] = place;
      visits.rows[place] = visit / per_row;
    }
  }
};

}  // namespace

void plan_visits(Device& device, const VisitPlanning& planning) {
  const ExpertChoice& choice = planning.choice;
  // What choose() takes, which is never less than sort() does.
  const std::size_t bytes = 2 * sizeof(float) * choice.logits.cols + sizeof(int) * choice.count;
  launch(device, PlanVisits{planning}, {planning.in.rows, 2}, bytes);
}

}  // namespace outrider::cuda
