// In place of fixtures/backends.cpp: the first GPU. Without one, the program reports a skip.

#include "backend/fixtures/backends.h"

#include <cstdlib>
#include <iostream>

#include "backend/cuda/cuda_backend.h"

namespace outrider::testing {

std::vector<BackendMaker> backends_under_test() {
  if (const GpuList list = find_gpus(); list.gpus.empty()) {
    std::cerr << "Skipped: " << list.why_none << '\n';
    std::exit(77);
  }
  return {{.name = "cuda",
           .make =
               [](Precision precision, int /*threads*/) {
                 return make_cuda_backend({.precision = precision, .self_test = false});
               },
           .rounds_attention = true}};
}

std::vector<BackendMaker> matmuls_under_test() { return backends_under_test(); }

}  // namespace outrider::testing
