// What the SIMT wrappers do. On a GPU, this is what holds the emulator to the hardware.

#include <gtest/gtest.h>

#include "backend/cuda/host/options.h"
#include "backend/cuda/instruction_kernels.h"
#include "backend/fixtures/table.h"

namespace outrider::testing {
namespace {

Table tile_product(const Table& a, const Table& b) {
  cuda::Device device({});
  const auto staged = [&](const Table& table) {
    std::vector<std::uint16_t> bits;
    for (const float value : table.values) bits.push_back(float_to_bf16(value));
    return device.stage(std::span<const std::uint16_t>(bits));
  };
  Table c(16, 8);
  const Buffer out = device.allocate(sizeof(float) * c.values.size());
  launch_tile_product(device, staged(a), staged(b), reinterpret_cast<float*>(out.get()));
  device.download(c.values.data(), out.get(), sizeof(float) * c.values.size());
  return c;
}

TEST(Instructions, FragmentsHaveTheManualsLayout) {
  Random random(1);
  Table a(16, 16);
  Table b(16, 8);
  for (Table* table : {&a, &b}) {
    for (float& value : table->values) value = static_cast<float>(random.below(200) - 100);
  }
  Table expected(16, 8);
  for (int i = 0; i < 16 * 8 * 16; ++i) {
    expected.at(i / 128, i % 8) += a.at(i / 128, i / 8 % 16) * b.at(i / 8 % 16, i % 8);
  }
  EXPECT_TRUE(is_close(tile_product(a, b), expected, {}));
}

TEST(Instructions, ATensorCoreTruncatesAndKeepsNanToItsRow) {
  Table a(16, 16);
  a.at(0, 0) = 1;
  a.at(0, 1) = 0.75F * kEpsilon;
  a.at(1, 9) = kNan;
  const Table c = tile_product(a, Table(16, 8, 1));
  const float expected[] = {1, kNan, 0};
  for (int r = 0; r < 3; ++r)
    EXPECT_TRUE(is_close(c.row_range(r, 1), Table(1, 8, expected[r]), {}));
}

TEST(Instructions, LanesExchangeValuesAndRound) {
  cuda::Device device({});
  Exchanged all[64];
  const Buffer out = device.allocate(sizeof all);
  launch_exchange(device, reinterpret_cast<Exchanged*>(out.get()));
  device.download(all, out.get(), sizeof all);
  for (int self = 0; self < 64; ++self) {
    const int lane = self % 32;
    EXPECT_EQ(all[self].from_lane_5, self - lane + 5);
    EXPECT_EQ(all[self].from_xor_9, self ^ 9);
    EXPECT_EQ(all[self].from_3_below, lane < 3 ? self : self - 3);
    EXPECT_EQ(all[self].multiples_of_3, self < 32 ? 0x49249249 : 0x92492492);
  }
  EXPECT_EQ(all[0].permuted, 0x55007733);
  EXPECT_EQ(all[0].rounded_ties, 0xbf823f80);
  EXPECT_EQ(all[0].fused, 0x41603f91);  // the tiny addend breaks a tie
}

}  // namespace
}  // namespace outrider::testing
