#pragma once

namespace outrider::emulator {

struct alignas(32) Tile {
  float a[16][16];  // BF16 values, as are b's
  float b[16][8];
  float c[16][8];
};

// c += a b. The manual leaves the rounding open, so this follows what was measured on the A100, the
// least exact of the GPUs (Fasi, Higham, Mikaitis and Pranesh, 2021): eight exact products and the
// sum so far are cut to 24 bits below the largest exponent among them, added, and truncated.
void multiply_and_add(Tile& tile);

}  // namespace outrider::emulator
