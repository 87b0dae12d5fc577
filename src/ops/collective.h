#pragma once

#include <cstddef>

namespace outrider {

// What joins the ranks that share one model. Every rank makes the same calls in the same order,
// from the thread that calls its back end.
//
// It only moves bytes. A library's all-reduce picks its order of addition by the size of the
// message, which would make a row's bits depend on the number of rows, so layers gather and add.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // `pieces` is size() pieces of `piece_bytes` in the back end's memory, of which this rank has
  // written number rank(). Fills in the others' pieces, in order with the back end's ops.
  // `piece_bytes` is a positive multiple of 4, and the same on every rank.
  virtual void all_gather(void* pieces, std::size_t piece_bytes) = 0;
};

}  // namespace outrider
