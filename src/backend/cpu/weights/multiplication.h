#pragma once

#include <cstddef>

#include "backend/cpu/weights/packed_weight.h"
#include "backend/cpu/weights/workshop.h"
#include "ops/arguments.h"

namespace outrider::cpu {

// One projection of a bounded number of rows, cut into tasks. How it is cut never changes a bit.
//
// The rows are shared evenly among tiles. A band is a few panels from distant parts of the matrix,
// and the next band is the panels that follow them, so a thread reads several unbroken streams.
// With several tiles, a band is taken a slice of columns at a time, which stays in L1 for them all
// while they take turns to prefetch the next.
class Multiplication {
 public:
  Multiplication(const Projection& projection, const MatmulKernels& kernels, int threads);

  // The input is first converted to the form that the kernels read, in pieces.
  bool has_same_input(const Multiplication& other) const;
  std::size_t input_bytes() const { return projection_.in.rows * row_bytes_; }
  void place_input(std::byte* input) { input_ = input; }
  int input_pieces() const;
  void prepare_input(int piece) const;

  int tasks() const { return divide_up(bands_, task_bands_); }
  void run(int task, Scratch& scratch) const;

 private:
  struct Slice {
    int band;
    int first_unit;
  };

  int first_row(int tile) const { return tile * projection_.in.rows / tiles_; }
  int panel_of(int band, int stream) const { return stream * bands_ + band; }
  const std::byte* start_of(Slice slice, int stream) const;
  void multiply(Slice slice, Slice next, float* sums, float* decoded) const;
  void finish(int band, int tile, const float* sums) const;

  Projection projection_;
  const PackedWeight* weight_;
  const FloatKernels* floats_;
  const Product* product_;
  bool decodes_;  // the product is F32's, on slices that are decoded first
  int tiles_;
  int streams_;  // panels in a band
  int bands_;
  int task_bands_;
  int slice_units_;
  int tile_sums_;               // floats
  std::size_t unit_row_bytes_;  // of prepared input
  std::size_t row_bytes_;
  std::byte* input_ = nullptr;  // [tiles, blocks, the tile's rows, block_bytes]
};

}  // namespace outrider::cpu
