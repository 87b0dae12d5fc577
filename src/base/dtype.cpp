#include "base/dtype.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace outrider {
namespace {

struct Description {
  std::string_view name;
  std::size_t size;
};

// In the order of DType.
constexpr std::array<Description, 16> kDescriptions{{
    {"BOOL", 1},
    {"U8", 1},
    {"I8", 1},
    {"U16", 2},
    {"I16", 2},
    {"U32", 4},
    {"I32", 4},
    {"U64", 8},
    {"I64", 8},
    {"F8_E4M3", 1},
    {"F8_E5M2", 1},
    {"F8_E8M0", 1},
    {"F16", 2},
    {"BF16", 2},
    {"F32", 4},
    {"F64", 8},
}};

template <class T>
T load(const std::byte* data, std::size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace

std::size_t size_of(DType type) { return kDescriptions[static_cast<std::size_t>(type)].size; }

std::string_view name_of(DType type) { return kDescriptions[static_cast<std::size_t>(type)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < kDescriptions.size(); ++i) {
    if (kDescriptions[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

float f16_to_float(std::uint16_t bits) {
  const std::uint32_t exponent = (bits >> 10) & 0x1f;
  const std::uint32_t mantissa = bits & 0x3ff;
  const std::uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + 112;
  const float magnitude = exponent == 0
                              ? static_cast<float>(mantissa) * 0x1p-24F
                              : std::bit_cast<float>(wide_exponent << 23 | mantissa << 13);
  return bits & 0x8000 ? -magnitude : magnitude;
}

float e4m3_to_float(std::uint8_t code) {
  if ((code & 0x7f) == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  const std::uint32_t exponent = (code >> 3) & 0xf;
  const std::uint32_t mantissa = code & 7;
  const float magnitude = exponent == 0
                              ? static_cast<float>(mantissa) * 0x1p-9F
                              : std::bit_cast<float>((exponent + 120) << 23 | mantissa << 20);
  return code & 0x80 ? -magnitude : magnitude;
}

float e2m1_to_float(std::uint8_t code) {
  constexpr std::array<float, 8> kMagnitudes{0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  return code & 8 ? -kMagnitudes[code & 7] : kMagnitudes[code & 7];
}

float read_float(const std::byte* data, DType type, std::size_t index) {
  if (type == DType::kBF16) return bf16_to_float(load<std::uint16_t>(data, index));
  if (type == DType::kF16) return f16_to_float(load<std::uint16_t>(data, index));
  if (type == DType::kF8E4M3) return e4m3_to_float(load<std::uint8_t>(data, index));
  OUTRIDER_ASSERT(type == DType::kF32);
  return load<float>(data, index);
}

}  // namespace outrider
