#include "base/dtype.h"

#include <gtest/gtest.h>

#include <cmath>

namespace outrider {
namespace {

TEST(DType, EveryE4M3CodeFollowsTheFormula) {
  for (int code = 0; code < 256; ++code) {
    const int e = (code >> 3) & 15;
    const int m = code & 7;
    const double magnitude = e == 0 ? std::ldexp(m, -9) : std::ldexp(1 + m / 8.0, e - 7);
    if (e == 15 && m == 7) {
      EXPECT_TRUE(std::isnan(e4m3_to_float(code)));
    } else {
      EXPECT_EQ(e4m3_to_float(code), code < 128 ? magnitude : -magnitude) << code;
    }
  }
}

TEST(DType, HalfPrecisionEdges) {
  EXPECT_EQ(f16_to_float(0x0001), 0x1p-24F);
  EXPECT_EQ(f16_to_float(0xfbff), -65504);
  EXPECT_TRUE(std::isinf(f16_to_float(0x7c00)));
}

TEST(DType, Bf16TiesRoundToEven) {
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_TRUE(std::isnan(bf16_to_float(float_to_bf16(NAN))));
}

}  // namespace
}  // namespace outrider
