#pragma once

#include <array>

#include "backend/cuda/matmul/tile_sums.h"

namespace outrider::cuda {

// Where a block's sums go. It is kept in shared memory, after the stages: in registers, it and all
// that the compiler derives from it ahead of time would crowd the sums out.
struct Destination {
  Matrix out;         // the tile's part
  const float* bias;  // likewise
  float* partials;    // likewise
  int* arrivals;
  float factor;
  int slice;  // the block's first
  int slices;
  int arrived;
  bool accumulate;
};
static_assert(sizeof(Destination) <= kDestinationBytes);

// Takes a thread's sums to the output, in the order that Product lays down.
template <class T>
class TileOutput {
 public:
  // A barrier must come between this and the constructor.
  OUTRIDER_DEVICE static void prepare(const Product& product, const Assignment& work,
                                      int* counters) {
    if (thread_index() != 0) return;
    const Matrix& out = product.out;
    const int first = work.first_strip * kStripRows;
    const bool split = product.partials != nullptr;
    destination() = {
        .out = {row_of(out, work.first_row) + first, work.rows, out.cols - first, out.stride},
        .bias = product.bias != nullptr ? product.bias + first : nullptr,
        .partials = split ? product.partials + work.tile * product.slices * kValues : nullptr,
        .arrivals = split ? counters + product.first_counter + work.tile : nullptr,
        .factor = work.weight.outer_scale * sum_factor(T::kEncoding),
        .slice = work.slice,
        .slices = product.slices,
        .accumulate = product.accumulate};
  }

  OUTRIDER_DEVICE TileOutput() : to_(destination()), thread_(thread_index()) {
    asm volatile("" : "+r"(thread_));  // keeps what follows from it out of the main loop too
    const unsigned thread = thread_;
    const int warp = static_cast<int>(thread / kWarpSize);
    const int lane = static_cast<int>(thread % kWarpSize);
    warp_rows_ = to_.out.rows - T::warp_row(warp);
    first_row_ = T::warp_row(warp) + lane % 4 * 2;
    first_col_ = first_row_of_lane(T::warp_strip(warp), lane);
  }

  // Ends a slice. Between the slices of one block, the output itself holds the running total.
  OUTRIDER_DEVICE void add(Sums<T>& sums, bool first_slice) const {
    const bool split = to_.partials != nullptr;
    if (split) {
      for_each_partial<T::kWarpGroups>(sums, 0, to_.slice, [](float(&own)[4], Partial& kept) {
        kept = {{own[0], own[1], own[2], own[3]}};
      });
      if (!arrives_last()) return;
      sums = {};
    }
    const Biases biases = load_biases(first_slice);
#pragma unroll
    for (int group = 0; group < T::kWarpGroups; group += kGroupsAtOnce) {
      merge(sums, group, biases, !first_slice || to_.accumulate);
      if (split) add_partials(sums, group);
      store(sums, group);
    }
  }

 private:
  static constexpr int kValues = kTileOutputs * T::kRows;
  static constexpr int kLaneOutputs = 2 * T::kWarpStrips;
  static constexpr int kRun = T::kSize == TileSize::kSmall ? 1 : 4;  // outputs in one access
  // All their loads are in flight together, as far as registers allow.
  static constexpr int kGroupsAtOnce = T::kSize == TileSize::kMedium ? 8 : 2;
  using Biases = std::array<float, kLaneOutputs>;
  using Run = Packet<float, kRun>;
  using Partial = Packet<float, 4>;

  OUTRIDER_DEVICE static Destination& destination() {
    return *shared_as<Destination>(T::kStages * T::kStageBytes);
  }

  // Of the lane's output `index`, from its first.
  static constexpr int column(int index) { return index / 4 * kBandRows + index % 4; }

  template <int kGroups, class Visit>
  OUTRIDER_DEVICE void for_each_partial(Sums<T>& sums, int first_group, int slice,
                                        Visit visit) const {
    Partial* const partials = reinterpret_cast<Partial*>(to_.partials + slice * kValues) + thread_;
    const int rows = first_col_ < to_.out.cols ? warp_rows_ : 0;
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      const int group = first_group + i;
#pragma unroll
      for (int strip = 0; strip < T::kWarpStrips; ++strip) {
        if (group * kGroupRows >= rows) continue;
        visit(sums.at[strip][group], partials[(group * T::kWarpStrips + strip) * T::kThreads]);
      }
    }
  }

  // Whether every other block of this tile has left its partial sums.
  OUTRIDER_DEVICE static bool arrives_last() {
    Destination& to = destination();
    sync_block();
    if (thread_index() == 0) {
      to.arrived = arrive(to.arrivals);
      if (to.arrived == to.slices) *to.arrivals = 0;
    }
    sync_block();
    return to.arrived == to.slices;
  }

  OUTRIDER_DEVICE void add_partials(Sums<T>& sums, int first_group) const {
    [[maybe_unused]] constexpr int kInFlight = T::kSize == TileSize::kSmall ? 4 : 1;
#pragma unroll kInFlight
    for (int slice = 0; slice < to_.slices; ++slice) {
      for_each_partial<kGroupsAtOnce>(sums, first_group, slice,
                                      [&](float(&own)[4], const Partial kept) {
#pragma unroll
                                        for (int i = 0; i < 4; ++i)
                                          own[i] = fmaf(kept.at[i], to_.factor, own[i]);
                                      });
    }
  }

  // Visits each run of outputs: its index in the lane, its place, whether it exists, and a function
  // that gives each of its sums.
  template <class Visit>
  OUTRIDER_DEVICE void for_each_output(Sums<T>& sums, int first_group, Visit visit) const {
    const Matrix& out = to_.out;
    const int rows = out.rows - first_row_;
    const int cols = out.cols - first_col_;
    float* const corner = row_of(out, first_row_) + first_col_;
#pragma unroll
    for (int i = 0; i < 2 * kGroupsAtOnce; ++i) {
      const int group = first_group + i / 2;
      const int row = group * kGroupRows + i % 2;
#pragma unroll
      for (int j = 0; j < kLaneOutputs; j += kRun) {
        const int col = column(j);
        visit(
            j, reinterpret_cast<Run*>(corner + row * out.stride + col), row < rows && col < cols,
            [&](int k) -> float& { return sums.at[(j + k) / 2][group][(j + k) % 2 * 2 + i % 2]; });
      }
    }
  }

  OUTRIDER_DEVICE Biases load_biases(bool first_slice) const {
    const int cols = first_slice && to_.bias != nullptr ? to_.out.cols - first_col_ : 0;
    const float nothing = first_slice ? 0.0F : -0.0F;  // minus zero keeps even a zero's sign
    Biases biases;
#pragma unroll
    for (int j = 0; j < kLaneOutputs; ++j) {
      biases[j] = column(j) < cols ? to_.bias[first_col_ + column(j)] : nothing;
    }
    return biases;
  }

  // sums = fma(sums, factor, what came before).
  OUTRIDER_DEVICE void merge(Sums<T>& sums, int first_group, const Biases& biases,
                             bool reads) const {
    for_each_output(sums, first_group, [&](int j, const Run* place, bool exists, auto sum) {
      Run before{};
      if (reads && exists) before = *place;
#pragma unroll
      for (int k = 0; k < kRun; ++k)
        sum(k) = fmaf(sum(k), to_.factor, before.at[k] + biases[j + k]);
    });
  }

  OUTRIDER_DEVICE void store(Sums<T>& sums, int first_group) const {
    for_each_output(sums, first_group, [](int, Run* place, bool exists, auto sum) {
      Run values;
#pragma unroll
      for (int k = 0; k < kRun; ++k) values.at[k] = sum(k);
      if (exists) *place = values;
    });
  }

  Destination to_;
  int thread_;
  int warp_rows_;
  int first_row_;  // the lane's, within the tile
  int first_col_;
};

}  // namespace outrider::cuda
