#include "backend/cuda/matmul/state.h"

#include "base/error.h"

namespace outrider::cuda {

MatmulState::MatmulState(Device& device)
    : device_(device), counters_(device.allocate(kCounters * sizeof(int))) {
  device.zero(counters_.get(), kCounters * sizeof(int));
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

}  // namespace outrider::cuda
