#pragma once

#include <span>

#include "backend/cuda/matmul/product.h"
#include "ops/arguments.h"

namespace outrider::cuda {

// A visit is one row's use of one expert. Visits are sorted by expert on the device and multiplied
// in tiles, so the host never learns the routing.
struct Visits {
  // [rows, visits of a row], by ascending expert.
  Indices experts;
  Matrix weights;
  Indices places;  // in sorted order

  int* rows;          // of each visit, in sorted order
  ExpertTile* tiles;  // enough for any routing
  int tile_count;
  int tile_rows;
};

// All that comes before the experts' products, which takes one launch.
struct VisitPlanning {
  ExpertChoice choice;
  Visits visits;
  Matrix in;
  Input rounded;  // receives `in`
  int terms;
  int* arrivals;           // a counter, which is zero before and after
  std::span<int> cleared;  // counters for the launches that follow
};

void plan_visits(Device& device, const VisitPlanning& planning);

}  // namespace outrider::cuda
