#include "backend/cuda/host/graph_cache.h"

#include <vector>

#include "base/log.h"

namespace outrider::cuda {

GraphCache::Form& GraphCache::find(std::uint64_t key) {
  if (const auto known = by_key_.find(key); known != by_key_.end()) {
    forms_.splice(forms_.begin(), forms_, known->second);
    return forms_.front();
  }
  if (forms_.size() == most_forms_) {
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

bool GraphCache::try_as_graph(const Batch& batch, int place) {
  constexpr std::size_t kShortestGraph = 4;  // launches; fewer start sooner one by one
  if (most_forms_ == 0 || batch.size() < kShortestGraph) return false;
  Form& form = find(batch.form_hash() + place);
  if (form.runs < kRunsBeforeRecording) {
    ++form.runs;
    return false;
  }
  try {
    replay(form, batch);
    return true;
  } catch (const NoRoom&) {
    clear();
    most_forms_ /= 2;  // so that recording in vain comes to an end
    log::warning(
        "the GPU has no room for another CUDA graph, so at most {} are kept from now on; a lower "
        "--gpu-memory-utilization leaves room",
        most_forms_);
    return false;
  } catch (const Error& error) {
    if (!batch.has_recordings()) throw;
    nests_recordings_ = false;
    log::warning("NCCL's calls run between CUDA graphs from now on, which costs only speed: {}",
                 error.what());
    return false;
  }
}

void GraphCache::run(const Batch& batch, int place) {
  if (try_as_graph(batch, place)) return;
  for (std::size_t i = 0; i < batch.size(); ++i) gpu_.launch(batch[i]);
}

void GraphCache::clear() {
  by_key_.clear();
  forms_.clear();
}

}  // namespace outrider::cuda
