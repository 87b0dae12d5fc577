#include "backend/cuda/emulator/tensor_core.h"

#include <bit>
#include <cstdint>

namespace outrider::emulator {
namespace {

using Floats = float __attribute__((vector_size(32), may_alias));
using Integers = std::int32_t __attribute__((vector_size(32)));

constexpr int kTerms = 8;
constexpr std::int32_t kExponent = 0x7f800000;
constexpr std::int32_t kMagnitude = 0x7fffffff;

}  // namespace

#if defined(__x86_64__)
[[gnu::target_clones("avx2", "default")]]
#endif
static void add_products(Tile& tile, int first) {
  const Floats* b = reinterpret_cast<const Floats*>(tile.b) + first;
  for (int row = 0; row < 16; ++row) {
    const float* a = tile.a[row] + first;
    Floats& c = *reinterpret_cast<Floats*>(tile.c[row]);

    // A product is not normalised: its exponent is the sum of its factors'.
    Floats plain = c;
    Integers largest = (Integers)c & kExponent;
    for (int k = 0; k < kTerms; ++k) {
      plain += a[k] * b[k];
      const auto power = std::bit_cast<float>(std::bit_cast<std::int32_t>(a[k]) & kExponent);
      const auto exponent = (Integers)(power * (Floats)((Integers)b[k] & kExponent));
      largest = exponent > largest ? exponent : largest;
    }
    // Near the ends of the range, and for infinities and NaN, the plain sum stands.
    const Integers is_number = plain == plain;  // NOLINT(misc-redundant-expression)
    const Integers ordinary = (largest > 27 << 23) & (largest < 250 << 23) & is_number;
    const Floats unit = ordinary ? (Floats)(largest - (24 << 23)) : Floats{} + 1;
    const Floats per_unit = 1 / unit;

    Integers sum = __builtin_convertvector(c * per_unit, Integers);
    for (int k = 0; k < kTerms; ++k) {
      sum += __builtin_convertvector(a[k] * b[k] * per_unit, Integers);
    }
    const Floats nearest = __builtin_convertvector(sum, Floats);
    const Integers size =
        __builtin_convertvector((Floats)((Integers)nearest & kMagnitude), Integers);
    const Integers rounded_up = size > (sum < 0 ? -sum : sum);  // -1 where true
    c = ordinary ? (Floats)((Integers)nearest + rounded_up) * unit : plain;
  }
}

void multiply_and_add(Tile& tile) {
  add_products(tile, 0);
  add_products(tile, kTerms);
}

}  // namespace outrider::emulator
