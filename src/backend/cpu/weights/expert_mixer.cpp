#include "backend/cpu/weights/expert_mixer.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"

namespace outrider::cpu {
namespace {

constexpr std::size_t kWaveVisits = 512;  // bounds the working memory
constexpr int kValuesPerTask = 16384;

}  // namespace

void ExpertMixer::run(const Experts& experts, Matrix in, Indices chosen, Matrix weights,
                      Matrix out) {
  visits_.clear();
  for (int row = 0; row < in.rows; ++row) {
    for (int k = 0; k < chosen.cols; ++k) {
      const int expert = chosen.row(row)[k];
      OUTRIDER_ASSERT(expert >= 0 && expert < experts.gate.size());
      visits_.push_back({expert, row, weights.row(row)[k]});
    }
  }
  std::sort(visits_.begin(), visits_.end(), [](const Visit& a, const Visit& b) {
    return std::tie(a.expert, a.row) < std::tie(b.expert, b.row);
  });
  for (std::span<const Visit> rest = visits_; !rest.empty();) {
    // A wave ends between two experts, unless one fills it alone.
    std::size_t count = std::min(kWaveVisits, rest.size());
    if (count < rest.size() && rest[count].expert != rest[0].expert) {
      while (rest[count - 1].expert == rest[count].expert) --count;
    }
    run_wave(experts, rest.first(count), in, out);
    rest = rest.subspan(count);
  }
}

void ExpertMixer::run_wave(const Experts& experts, std::span<const Visit> visits, Matrix in,
                           Matrix out) {
  const int count = static_cast<int>(visits.size());
  const int inner = experts.gate[visits[0].expert]->rows();
  const int stride = in.cols + 2 * inner + out.cols;
  const Matrix rows{rows_.reserve<float>(std::size_t{1} * count * stride), count, stride, stride};
  const Matrix inputs = rows.columns(0, in.cols);
  const Matrix gates = rows.columns(in.cols, inner);
  const Matrix ups = rows.columns(in.cols + inner, inner);
  const Matrix results = rows.columns(in.cols + 2 * inner, out.cols);

  const int copies = std::max(1, kValuesPerTask / in.cols);
  pool_.for_each(divide_up(count, copies), [&](int task, int /*thread*/) {
    for (int i = task * copies; i < std::min(count, (task + 1) * copies); ++i) {
      std::copy_n(in.row(visits[i].row), in.cols, inputs.row(i));
    }
  });

  widening_.clear();
  narrowing_.clear();
  for (int first = 0, end = 0; first < count; first = end) {
    const int expert = visits[first].expert;
    while (end < count && visits[end].expert == expert) ++end;
    const auto own = [&](Matrix all) { return all.row_range(first, end - first); };
    widening_.push_back({own(inputs), experts.gate[expert], own(gates)});
    widening_.push_back({own(inputs), experts.up[expert], own(ups)});
    narrowing_.push_back({own(gates), experts.down[expert], own(results)});
  }
  backend_.linear(widening_);
  backend_.activate(gates, ups, experts.activation, gates);
  backend_.linear(narrowing_);

  // Tasks own columns, so that each row meets its experts in ascending order.
  const int width = round_up(std::max(kValuesPerTask / count, 256), 16);
  pool_.for_each(divide_up(out.cols, width), [&](int task, int /*thread*/) {
    const int end = std::min(out.cols, (task + 1) * width);
    for (int i = 0; i < count; ++i) {
      float* const to = out.row(visits[i].row);
      const float* const from = results.row(i);
      const float weight = visits[i].weight;
      for (int col = task * width; col < end; ++col) to[col] += weight * from[col];
    }
  });
}

}  // namespace outrider::cpu
