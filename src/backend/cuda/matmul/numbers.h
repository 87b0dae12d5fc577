#pragma once

#include <cstdint>

#include "backend/cuda/kernel.h"
#include "base/dtype.h"

// Narrow floats, widened exactly. The bits move to a float's lowest exponents and a multiplication
// makes up for the other bias, which takes care of subnormal values too.
namespace outrider::cuda {

OUTRIDER_DEVICE float widen_f16(std::uint32_t code) {
  const std::uint32_t bits = (code & 0x8000) << 16 | (code & 0x7fff) << 13;
  const bool finite = (code & 0x7c00) != 0x7c00;
  return finite ? float_of_bits(bits) * 0x1p112F : float_of_bits(bits | 0x7f800000);
}

OUTRIDER_DEVICE bool is_e4m3_nan(std::uint32_t code) { return (code & 0x7f) == 0x7f; }

OUTRIDER_DEVICE float widen_e4m3(std::uint32_t code) {
  if (is_e4m3_nan(code)) return float_of_bits(0x7fc00000);
  return float_of_bits((code & 0x80) << 24 | (code & 0x7f) << 20) * 0x1p120F;
}

OUTRIDER_DEVICE float widen_e2m1(std::uint32_t code) {
  return float_of_bits((code & 8) << 28 | (code & 7) << 22) * 0x1p126F;
}

// For F32, BF16, F16 and E4M3.
constexpr int float_bytes(DType type) {
  return type == DType::kF32 ? 4 : type == DType::kF8E4M3 ? 1 : 2;
}

OUTRIDER_DEVICE float widen(std::uint32_t bits, DType type) {
  if (type == DType::kF32) return float_of_bits(bits);
  if (type == DType::kBF16) return low_bf16(bits);
  return type == DType::kF16 ? widen_f16(bits) : widen_e4m3(bits);
}

// Element `index` of an aligned array whose elements have 4, 8, 16 or 32 bits.
OUTRIDER_DEVICE std::uint32_t load_bits(const std::byte* array, int index, int bits) {
  if (bits == 32) return reinterpret_cast<const std::uint32_t*>(array)[index];
  if (bits == 16) return reinterpret_cast<const std::uint16_t*>(array)[index];
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(array);
  return bits == 8 ? bytes[index] : bytes[index / 2] >> index % 2 * 4 & 15;
}

// Returns the nearest BF16 values and leaves what they miss. Three such terms add up to any float.
OUTRIDER_DEVICE std::uint32_t take_bf16_term(float& low, float& high) {
  const std::uint32_t term = pack_bf16(low, high);
  low -= low_bf16(term);
  high -= high_bf16(term);
  return term;
}

}  // namespace outrider::cuda
