#include "backend/cpu/weights/lookup.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "backend/cpu/weights/packed_weight.h"
#include "base/error.h"

namespace outrider::cpu {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

struct Scored {
  float score;
  int column;
};

// In no particular order. NaN and minus infinity are never among them.
std::vector<Scored> best_of(const float* scores, int cols, std::size_t count) {
  const auto is_better = [](const Scored& a, const Scored& b) {
    return a.score > b.score || (a.score == b.score && a.column < b.column);
  };
  std::vector<Scored> heap;  // with the worst on top
  float bar = kMinusInfinity;
  for (int column = 0; column < cols; ++column) {
    if (!(scores[column] > bar)) continue;
    heap.push_back({scores[column], column});
    std::push_heap(heap.begin(), heap.end(), is_better);
    if (heap.size() > count) {
      bar = heap.front().score;
      std::pop_heap(heap.begin(), heap.end(), is_better);
      heap.pop_back();
    }
  }
  return heap;
}

}  // namespace

void embed(Workshop& workshop, const Weight& table, std::span<const Token> tokens, Matrix out) {
  OUTRIDER_ASSERT(out.rows == tokens.size() && out.cols == table.cols());
  workshop.pool.for_each(out.rows, [&](int row, int thread) {
    PackedWeight::of(table).read_row(*workshop.kernels.floats, tokens[row],
                                     workshop.scratch[thread], out.row(row));
  });
}

void rescore_best(Workshop& workshop, Matrix scores, int count, const Weight& codebook,
                  Matrix queries) {
  OUTRIDER_ASSERT(queries.cols == codebook.cols());
  workshop.pool.for_each(scores.rows, [&](int row, int thread) {
    float* const values = scores.row(row);
    const std::vector<Scored> best = best_of(values, scores.cols, count);
    std::fill_n(values, scores.cols, kMinusInfinity);
    std::vector<float> code(codebook.cols());
    for (const auto& [score, column] : best) {
      PackedWeight::of(codebook).read_row(*workshop.kernels.floats, column,
                                          workshop.scratch[thread], code.data());
      values[column] = score + std::inner_product(code.begin(), code.end(), queries.row(row), 0.0F);
    }
  });
}

}  // namespace outrider::cpu
