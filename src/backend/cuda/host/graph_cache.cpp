#include "backend/cuda/host/graph_cache.h"

#include <vector>

namespace outrider::cuda {

GraphCache::Form& GraphCache::find(std::uint64_t key) {
  if (const auto known = by_key_.find(key); known != by_key_.end()) {
    forms_.splice(forms_.begin(), forms_, known->second);
    return forms_.front();
  }
  if (forms_.size() == kMostForms) {
    by_key_.erase(forms_.back().key);
    forms_.pop_back();
  }
  forms_.push_front({key});
  by_key_[key] = forms_.begin();
  return forms_.front();
}

void GraphCache::replay(Form& form, const Batch& batch) {
  // Held here meanwhile, so that a failure leaves no graph that is half patched.
  std::unique_ptr<Graph> graph = std::move(form.graph);
  if (graph && batch.has_form_of(form.recorded)) {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (!batch.has_parameters_of(form.recorded, i)) graph->patch(i, batch[i]);
    }
  } else {
    std::vector<Launch> launches;
    for (std::size_t i = 0; i < batch.size(); ++i) launches.push_back(batch[i]);
    graph = std::make_unique<Graph>(gpu_, launches);
  }
  graph->replay();
  form.recorded = batch;
  form.graph = std::move(graph);
}

void GraphCache::run(const Batch& batch, int place) {
  constexpr std::size_t kShortestGraph = 4;  // launches; fewer start sooner one by one
  if (enabled_ && batch.size() >= kShortestGraph) {
    Form& form = find(batch.form_hash() + place);
    if (form.runs == kRunsBeforeRecording) return replay(form, batch);
    ++form.runs;
  }
  for (std::size_t i = 0; i < batch.size(); ++i) gpu_.launch(batch[i]);
}

}  // namespace outrider::cuda
