#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <memory>
#include <vector>

#include "backend/cuda/traced/machine.h"

// What CUDA's handles point to in the stand-in.

struct CUgraphNode_st {
  const CUgraph_st* graph = nullptr;
  const outrider::traced::Kernel* kernel = nullptr;      // null for a collective, or a nested graph
  std::vector<std::shared_ptr<const void>> collectives;  // each holds on to its communicator
  const CUgraphNode_st* earlier = nullptr;               // the node that it depends on
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  const CUgraph_st* source;
  CUgraph_st copy;
};

struct CUstream_st {
  CUgraph_st* capture = nullptr;
};
