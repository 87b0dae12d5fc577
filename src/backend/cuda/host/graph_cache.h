#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

#include "backend/cuda/host/batch.h"

namespace outrider::cuda {

// Runs batches, as graphs once their form has come up often enough to repay recording one.
// Graphs lie outside the budget of memory, so they give way when the GPU runs out.
class GraphCache {
 public:
  static constexpr int kRunsBeforeRecording = 2;
  static constexpr std::size_t kMostForms = 1024;

  GraphCache(Gpu& gpu, bool enabled) : gpu_(gpu), most_forms_(enabled ? kMostForms : 0) {}

  // `place` tells apart batches of one form that recur with their own parameters, such as two runs
  // of layers in a step.
  void run(const Batch& batch, int place);

  void clear();

  // False once CUDA has refused a graph that holds a recording.
  bool nests_recordings() const { return nests_recordings_; }

 private:
  struct Form {
    std::uint64_t key;
    int runs = 0;
    std::unique_ptr<Graph> graph;
    Batch recorded;  // what the graph holds now
  };

  Form& find(std::uint64_t key);
  void replay(Form& form, const Batch& batch);
  bool try_as_graph(const Batch& batch, int place);

  Gpu& gpu_;
  std::size_t most_forms_;
  bool nests_recordings_ = true;
  std::list<Form> forms_;  // the latest first
  std::unordered_map<std::uint64_t, std::list<Form>::iterator> by_key_;
};

}  // namespace outrider::cuda
