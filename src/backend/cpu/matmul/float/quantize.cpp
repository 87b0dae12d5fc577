#include <initializer_list>

#include "backend/cpu/matmul/float/formats.h"

OUTRIDER_SET_BEGIN
namespace {

// Zero where the quotient would be too large to use.
OUTRIDER_INLINE Floats inverse_of(Floats value) {
  return abs(value) > 1e-30F ? 1 / value : Floats{};
}

// The transform spreads a large input over its whole block, where it no longer coarsens the step
// of the others. That more than halves the error, even with twice as many columns to a scale.
void quantize_int8(Floats (&values)[kQuantizedUnitCols], std::byte* unit) {
  hadamard_across(values);
  Floats largest{};
  for (const Floats& value : values) largest = max(largest, abs(value));
  const Floats step = largest / 127;
  const Floats inverse = inverse_of(step);
  // The input is transformed too, and the two transforms multiply a product by their length.
  store(unit, step / kQuantizedUnitCols);
  for (int col = 0; col < kQuantizedUnitCols; col += 4) {
    Words codes{};
    OUTRIDER_UNROLL
    for (int i = 0; i < 4; ++i) {
      codes |= ((as<Words>(round_to_ints(values[col + i] * inverse)) + 128) & 255) << (8 * i);
    }
    store(unit + (1 + col / 4) * kVectorBytes, codes);
  }
}

OUTRIDER_INLINE Floats nearest_int4(Floats value) {
  constexpr float kShifter = 0x1.8p23F;
  return (min(max(value, splat(-8)), splat(7)) + kShifter) - kShifter;
}

// Tries several codes for the value of largest magnitude, fits a step to each by least squares,
// and keeps the step that leaves the least error.
Floats best_int4_step(const Floats* values) {
  Floats low{};
  Floats high{};
  for (int i = 0; i < kBlockCols; ++i) {
    low = min(low, values[i]);
    high = max(high, values[i]);
  }
  const Floats inverse = inverse_of(high > -low ? high : low);
  Floats best_step{};
  Floats best_fit{};
  for (const float extreme_code : {-7.0F, -7.5F, -8.0F, -8.5F, -9.0F}) {
    Floats cross{};
    Floats squares{};
    for (int i = 0; i < kBlockCols; ++i) {
      const Floats code = nearest_int4(values[i] * (inverse * extreme_code));
      cross = mul_add(code, values[i], cross);
      squares = mul_add(code, code, squares);
    }
    const Floats step = cross / max(squares, splat(1));
    // A NaN among the values makes the step NaN, and so is not hidden.
    best_step = step * cross <= best_fit ? best_step : step;
    best_fit = max(best_fit, step * cross);
  }
  return best_step;
}

void quantize_int4(const Floats (&values)[kQuantizedUnitCols], std::byte* unit) {
  Words steps{};
  for (int first = 0; first < kQuantizedUnitCols; first += kBlockCols) {
    const Words step = round_to_bf16(best_int4_step(values + first));
    steps |= step << (first / kBlockCols * 16);
    const Floats inverse = inverse_of(from_bf16_pair(step, 0));
    for (int col = first; col < first + kBlockCols; col += 8) {
      Words codes{};
      OUTRIDER_UNROLL
      for (int i = 0; i < 8; ++i) {
        const Ints code = round_to_ints(nearest_int4(values[col + i] * inverse)) + 8;
        codes |= as<Words>(code) << (i % 4 * 8 + i / 4 * 4);
      }
      store(unit + (1 + col / 8) * kVectorBytes, codes);
    }
  }
  store(unit, steps);
}

}  // namespace

void quantize(const Layout& layout, const float* values, const float* factors, std::byte* units) {
  for (int unit = 0; unit < layout.units; ++unit, units += layout.unit_bytes()) {
    Floats columns[kQuantizedUnitCols];
    for (int i = 0, col = unit * kQuantizedUnitCols; i < kQuantizedUnitCols; ++i, ++col) {
      columns[i] = load(values + col * kLanes) * factors[col];
    }
    if (layout.encoding == Encoding::kInt8) {
      quantize_int8(columns, units);
    } else {
      quantize_int4(columns, units);
    }
  }
}

void weigh_columns(const float* values, int cols, float* energy) {
  Floats squares{};
  for (int col = 0; col < cols; ++col) {
    const Floats value = load(values + col * kLanes);
    squares = mul_add(value, value, squares);
  }
  const Floats inverse = inverse_of(squares);
  for (int col = 0; col < cols; ++col) {
    const Floats value = load(values + col * kLanes);
    energy[col] = sum_of(value * value * inverse);
  }
}

OUTRIDER_SET_END
