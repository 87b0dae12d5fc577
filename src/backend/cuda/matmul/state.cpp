#include "backend/cuda/matmul/state.h"

#include <utility>

#include "base/error.h"

namespace outrider::cuda {

MatmulState::MatmulState(Device& device, bool predicts)
    : device_(device),
      counters_(device.allocate(2 * kCounters * sizeof(int))),
      predicts_(predicts) {
  device.zero(counters_.get(), 2 * kCounters * sizeof(int));
}

const ExpertTable& MatmulState::table_of(std::span<const Weight* const> experts) {
  if (const auto found = tables_.find(experts); found != tables_.end()) return found->second;
  ExpertTable table{device_.allocate(experts.size() * sizeof(PackedView)), {}};
  std::vector<PackedView> views;
  for (const Weight* expert : experts) {
    OUTRIDER_ASSERT(expert->rows() == experts[0]->rows() && expert->cols() == experts[0]->cols());
    views.push_back(view_of(*expert));
    table.encodings.set(static_cast<std::size_t>(views.back().encoding));
  }
  device_.upload(table.memory.get(), views.data(), views.size() * sizeof(PackedView));
  return tables_.emplace(std::vector(experts.begin(), experts.end()), std::move(table))
      .first->second;
}

std::span<const std::byte> MatmulState::note_read(const Weight* weight) {
  if (!predicts_) return {};
  Codes codes;
  if (weight != nullptr) {
    const auto& packed = static_cast<const PackedWeight&>(*weight);
    codes = {packed.memory(), packed.view().code_bytes()};
  }
  successors_[std::exchange(last_read_, weight)] = std::move(codes);
  const Codes& next = successors_[weight];
  const Buffer memory = next.memory.lock();
  return {memory.get(), memory ? next.bytes : 0};
}

void MatmulState::forget_weights() {
  tables_.clear();
  successors_.clear();
  last_read_ = nullptr;
}

}  // namespace outrider::cuda
