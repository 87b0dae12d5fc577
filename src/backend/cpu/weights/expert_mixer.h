#pragma once

#include <span>
#include <vector>

#include "backend/cpu/weights/linear.h"
#include "ops/backend.h"

namespace outrider::cpu {

// Backend::experts, after the routing. Rows are sorted by expert, so that each expert is read once,
// and all of a step's experts share their parallel loops.
class ExpertMixer {
 public:
  // `backend` supplies linear and activate.
  ExpertMixer(Backend& backend, ThreadPool& pool) : backend_(backend), pool_(pool) {}

  void run(const Experts& experts, Matrix in, Indices chosen, Matrix weights, Matrix out);

 private:
  struct Visit {
    int expert;
    int row;
    float weight;
  };

  void run_wave(const Experts& experts, std::span<const Visit> visits, Matrix in, Matrix out);

  Backend& backend_;
  ThreadPool& pool_;
  std::vector<Visit> visits_;
  std::vector<Projection> widening_;
  std::vector<Projection> narrowing_;
  Scratch rows_;
};

}  // namespace outrider::cpu
