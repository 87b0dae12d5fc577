// The ops that prepare and move cache entries.

#include <cfloat>

#include "backend/cuda/attention/pages.h"
#include "backend/cuda/backend.h"
#include "backend/cuda/rowwise/norm.h"

namespace outrider::cuda {
namespace {

// For kernels with a thread for each column: x is the row, and y a part of it.
template <class Kernel>
OUTRIDER_DEVICE int own_column() {
  return block_y() * Kernel::kThreads + thread_index();
}

template <class Kernel>
void launch_by_column(Device& device, const Kernel& kernel, int rows, int columns) {
  launch(device, kernel, {rows, divide_up(columns, Kernel::kThreads)});
}

OUTRIDER_DEVICE float read_entry(const CacheView& cache, int first_page, int slot, int column) {
  if (cache.shape.type == DType::kF32) return entry_at<float>(cache, first_page, slot, 0)[column];
  return low_bf16(entry_at<Bf16>(cache, first_page, slot, 0)[column]);
}

OUTRIDER_DEVICE void write_entry(const CacheView& cache, int first_page, int slot, int head,
                                 int column, float value) {
  if (cache.shape.type == DType::kF32) {
    entry_at<float>(cache, first_page, slot, head)[column] = value;
  } else {
    entry_at<Bf16>(cache, first_page, slot, head)[column] = to_bf16(value);
  }
}

OUTRIDER_DEVICE void turn_pair(const Rotary& rotary, int position, int pair, float* head) {
  float* const turned = head + rotary.first_column;
  float& first = turned[rotary.adjacent ? 2 * pair : pair];
  float& second = turned[rotary.adjacent ? 2 * pair + 1 : pair + rotary.pairs];
  const float a = first;
  const float b = second;
  float sine;
  float cosine;
  sincosf(static_cast<float>(position - rotary.first_position) * rotary.frequencies[pair], &sine,
          &cosine);
  first = rotary.amplitude * fmaf(a, cosine, -b * sine);
  second = rotary.amplitude * fmaf(b, cosine, a * sine);
}

struct Rotate {
  static constexpr const char* kName = "rotate";
  static constexpr int kThreads = 256;
  const StepRow* rows;
  Rotary rotary;
  Matrix x;

  OUTRIDER_DEVICE void run() const {
    const int column = own_column<Rotate>() / rotary.pairs * rotary.head_width;
    if (column >= x.cols) return;
    turn_pair(rotary, rows[block_x()].position, own_column<Rotate>() % rotary.pairs,
              row_of(x, block_x()) + column);
  }
};

// A block takes one head of one row. The keys' heads come first, then the queries'.
struct Store {
  static constexpr const char* kName = "store";
  static constexpr int kThreads = 128;
  StepView step;
  CacheView cache;
  Matrix keys;
  Matrix values;
  HeadPreparation preparation;

  OUTRIDER_DEVICE void run() const {
    const CacheShape& shape = cache.shape;
    const bool is_key = block_y() < shape.heads;
    const int index = is_key ? block_y() : block_y() - shape.heads;
    float* const head =
        row_of(is_key ? keys : preparation.queries, block_x()) + index * shape.key_width;
    const StepRow row = step.rows.data()[block_x()];
    prepare(head, is_key ? preparation.key_norm : preparation.query_norm, row.position);
    if (!is_key || row.position < shape.first_position) return;
    const int first_page = step.sequences.data()[row.sequence].first_page;
    for (int column = thread_index(); column < entry_width(shape); column += kThreads) {
      const float value =
          column < shape.key_width
              ? head[column]
              : row_of(values, block_x())[index * shape.value_width + column - shape.key_width];
      write_entry(cache, first_page, row.slot, index, column, value);
    }
  }

  OUTRIDER_DEVICE void prepare(float* head, const Norm& norm, int position) const {
    if (norm.width > 0 && warp_index() == 0) NormTeam<kWarpSize>::apply(head, norm, nullptr, head);
    sync_block();
    for (int pair = thread_index(); pair < preparation.rotary.pairs; pair += kThreads) {
      turn_pair(preparation.rotary, position, pair, head);
    }
    sync_block();
  }
};

// A thread moves the same two bytes of every entry, which keeps the moves in order.
struct MoveSlots {
  static constexpr const char* kName = "move_slots";
  static constexpr int kThreads = 256;
  static constexpr int kAtOnce = 8;  // moves whose reads are in flight together
  CacheShape halves;                 // with widths in units of two bytes
  std::size_t offset;
  const SlotMove* moves;
  int count;

  OUTRIDER_DEVICE void run() const {
    const int head = own_column<MoveSlots>() / entry_width(halves);
    const int column = own_column<MoveSlots>() % entry_width(halves);
    if (head >= halves.heads) return;
    for (int first = 0; first < count; first += kAtOnce) {
      std::uint16_t* to[kAtOnce] = {};
      std::uint16_t values[kAtOnce] = {};
      const std::uint16_t* from[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const SlotMove move = moves[std::min(first + i, count - 1)];
        from[i] = reinterpret_cast<const std::uint16_t*>(move.from_page + offset) +
                  entry_start(halves, move.from_slot, head) + column;
        to[i] = reinterpret_cast<std::uint16_t*>(move.to_page + offset) +
                entry_start(halves, move.to_slot, head) + column;
        values[i] = *from[i];
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
#pragma unroll
        for (int earlier = 0; earlier < i; ++earlier) {
          if (to[earlier] == from[i]) values[i] = values[earlier];
        }
        if (first + i < count) *to[i] = values[i];
      }
    }
  }
};

struct PoolKeys {
  static constexpr const char* kName = "pool_keys";
  static constexpr int kThreads = 128;
  StepView step;
  CacheView members;
  const float* bias;
  int pool;
  CacheView pooled;

  OUTRIDER_DEVICE void run() const {
    const int width = pooled.shape.key_width;
    const int column = own_column<PoolKeys>();
    const StepRow row = step.rows.data()[block_x()];
    const int length = row.position + 1 - members.shape.first_position;
    if (column >= width || length <= 0 || length % pool != 0) return;
    const int first_page = step.sequences.data()[row.sequence].first_page;
    float largest = -FLT_MAX;
    float total = 0;
    float sum = 0;
#pragma unroll 4
    for (int j = 0; j < pool; ++j) {
      const int slot = slot_of(step, row.linear, row.path, row.position + 1 - pool + j);
      const float logit =
          read_entry(members, first_page, slot, width + column) + bias[j * width + column];
      const float raised = fmaxf(largest, logit);
      const float kept = expf(largest - raised);
      const float share = expf(logit - raised);
      total = fmaf(total, kept, share);
      sum = fmaf(read_entry(members, first_page, slot, column), share, sum * kept);
      largest = raised;
    }
    write_entry(pooled, first_page, row.slot, 0, column, sum / total);
  }
};

}  // namespace

void CudaBackend::rotate(const StepView& step, const Rotary& rotary, Matrix x) {
  launch_by_column(device_, Rotate{step.rows.data(), rotary, x}, x.rows,
                   x.cols / rotary.head_width * rotary.pairs);
}

void CudaBackend::store(const StepView& step, const CacheView& cache, Matrix keys, Matrix values,
                        const HeadPreparation& preparation) {
  const int heads = cache.shape.heads + preparation.queries.cols / cache.shape.key_width;
  launch(device_, Store{step, cache, keys, values, preparation}, {keys.rows, heads});
}

void CudaBackend::move_slots(const CacheShape& shape, std::size_t offset,
                             std::span<const SlotMove> moves) {
  if (moves.empty()) return;
  const int halves = static_cast<int>(size_of(shape.type)) / 2 * entry_width(shape);
  const MoveSlots kernel{
      {DType::kU16, shape.heads, halves, 0}, offset, moves.data(), static_cast<int>(moves.size())};
  launch_by_column(device_, kernel, 1, shape.heads * halves);
}

void CudaBackend::pool_keys(const StepView& step, const CacheView& members, const float* bias,
                            int pool, const CacheView& pooled) {
  launch_by_column(device_, PoolKeys{step, members, bias, pool, pooled},
                   static_cast<int>(step.rows.size()), pooled.shape.key_width);
}

}  // namespace outrider::cuda
