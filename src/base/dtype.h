#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace outrider {

// Every element type that a checkpoint may name, so that unusable ones can be refused by name.
enum class DType : std::uint8_t {
  kBool,
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kU64,
  kI64,
  kF8E4M3,
  kF8E5M2,
  kF8E8M0,
  kF16,
  kBF16,
  kF32,
  kF64,
};

std::size_t size_of(DType type);

// Names are spelt as in safetensors: "BF16", "F8_E4M3".
std::string_view name_of(DType type);
std::optional<DType> dtype_named(std::string_view name);

constexpr bool is_plain_float(DType type) {
  return type == DType::kBF16 || type == DType::kF16 || type == DType::kF32;
}

inline float bf16_to_float(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

// Rounds to the nearest value, ties to even.
inline std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return static_cast<std::uint16_t>((bits >> 16) | 0x40);
  return static_cast<std::uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

float f16_to_float(std::uint16_t bits);
float e4m3_to_float(std::uint8_t code);
float e2m1_to_float(std::uint8_t code);  // the low four bits

// Element `index` of an array of BF16, F16, F32 or F8_E4M3, which need not be aligned.
float read_float(const std::byte* data, DType type, std::size_t index);

}  // namespace outrider
