#include "backend/cpu/weights/linear.h"

#include <algorithm>

#include "base/error.h"

namespace outrider::cpu {
namespace {

constexpr int kRowsAtOnce = 256;                    // enough to hide the reading of the weights
constexpr std::size_t kSmallInputBytes = 16 << 10;  // prepared sooner than it could be shared out

// Calls action(part, task within the part) for a task of a loop over parts that end at `ends`.
template <class Action>
void locate(const std::vector<int>& ends, int task, Action action) {
  const auto end = std::upper_bound(ends.begin(), ends.end(), task);
  action(end - ends.begin(), task - (end == ends.begin() ? 0 : end[-1]));
}

}  // namespace

void Linear::run(std::span<const Projection> projections) {
  for (int round = 0;; ++round) {
    parts_.clear();
    for (Projection projection : projections) {
      auto& [in, weight, out, bias, accumulate] = projection;
      OUTRIDER_ASSERT(in.rows == out.rows);
      const int rounds = divide_up(in.rows, kRowsAtOnce);
      if (round >= rounds) continue;
      OUTRIDER_ASSERT(in.cols == weight->cols() && out.cols == weight->rows());
      const int step = divide_up(in.rows, rounds);
      const int rows = std::min(step, in.rows - round * step);
      in = in.row_range(round * step, rows);
      out = out.row_range(round * step, rows);
      parts_.emplace_back(projection, workshop_.kernels, workshop_.pool.size());
    }
    if (parts_.empty()) return;
    prepare_inputs();
    multiply();
  }
}

void Linear::prepare_inputs() {
  const auto is_new = [&](std::size_t i) {
    return i == 0 || !parts_[i].has_same_input(parts_[i - 1]);
  };
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if (is_new(i)) bytes += round_up(parts_[i].input_bytes(), kCacheLine);
  }
  std::byte* next = inputs_.reserve<std::byte>(bytes + kInputSlackBytes);
  std::byte* input = nullptr;
  int pieces = 0;
  ends_.clear();
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if (is_new(i)) {
      input = std::exchange(next, next + round_up(parts_[i].input_bytes(), kCacheLine));
      pieces += parts_[i].input_pieces();
    }
    parts_[i].place_input(input);
    ends_.push_back(pieces);
  }
  const auto prepare = [&](int index, int /*thread*/) {
    locate(ends_, index, [&](int part, int piece) { parts_[part].prepare_input(piece); });
  };
  if (bytes > kSmallInputBytes) {
    workshop_.pool.for_each(pieces, prepare);
  } else {
    for (int piece = 0; piece < pieces; ++piece) prepare(piece, 0);
  }
}

void Linear::multiply() {
  int tasks = 0;
  ends_.clear();
  for (const Multiplication& part : parts_) ends_.push_back(tasks += part.tasks());
  workshop_.pool.for_each(tasks, [&](int index, int thread) {
    locate(ends_, index,
           [&](int part, int task) { parts_[part].run(task, workshop_.scratch[thread]); });
  });
}

}  // namespace outrider::cpu
