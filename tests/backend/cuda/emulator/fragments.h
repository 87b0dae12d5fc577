#pragma once

// Where the values that a lane holds lie in their matrices, as the PTX manual has it. Values are
// numbered through the lane's registers, the low half of a word first.
namespace outrider::emulator {

struct Place {
  int row;
  int column;

  bool operator==(const Place&) const = default;
};

// "Matrix Fragments for mma.m16n8k16 with floating point type": C [16, 8] += A [16, 16] B [16, 8].
constexpr Place place_in_a(int lane, int value) {
  return {lane / 4 + value / 2 % 2 * 8, lane % 4 * 2 + value % 2 + value / 4 * 8};
}
constexpr Place place_in_b(int lane, int value) {
  return {lane % 4 * 2 + value % 2 + value / 2 * 8, lane / 4};
}
constexpr Place place_in_c(int lane, int value) {
  return {lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2};
}

// "Warp-level matrix load instruction: ldmatrix", of four matrices. Lane r names row r of [32, 8].
constexpr Place place_in_rows(int lane, int value, bool transposed) {
  const int first_row = value / 2 * 8;
  const int along = lane % 4 * 2 + value % 2;
  return transposed ? Place{first_row + along, lane / 4} : Place{first_row + lane / 4, along};
}

}  // namespace outrider::emulator
