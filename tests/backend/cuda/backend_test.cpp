#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "backend/cuda/host/options.h"
#include "backend/cuda/self_test/self_test.h"
#include "backend/fixtures/backends.h"
#include "backend/fixtures/table.h"

namespace outrider::testing {
namespace {

using DeviceMemory = BackendTest;
OUTRIDER_ON_EVERY_BACKEND(DeviceMemory);

// Enough calls between waits to fill several batches, at every alignment, and in both sizes of
// upload. The host's bytes change as soon as each call returns.
TEST_P(DeviceMemory, CopiesTakeEffectInOrder) {
  constexpr int kHalf = 1200 << 10;
  const auto backend = GetParam().make(Precision::kBFloat16, 2);
  const Buffer buffer = backend->allocate(2 * kHalf);
  std::vector<std::byte> expected(2 * kHalf);
  backend->zero(buffer.get(), expected.size());
  Random random(1);
  for (int call = 1; call <= 600; ++call) {
    const int unit = 1 << 2 * random.below(3);
    const int bytes = call % 250 == 0 ? kHalf - 4096 : random.below(3000);
    const int to = random.below(4096) / unit * unit + call % 2 * kHalf;
    const int from = random.below(4096) / unit * unit + (1 - call % 2) * kHalf;
    if (call % 7 == 0) {
      backend->zero(buffer.get() + to, bytes);
      std::fill_n(&expected[to], bytes, std::byte{0});
    } else if (call % 3 == 0) {
      backend->copy(buffer.get() + to, buffer.get() + from, bytes);
      std::copy_n(&expected[from], bytes, &expected[to]);
    } else {
      for (int i = 0; i < bytes; ++i) expected[to + i] = static_cast<std::byte>(call + i % 251);
      backend->upload(buffer.get() + to, &expected[to], bytes);
    }
    if (call % 200 != 0) continue;
    std::vector<std::byte> actual(expected.size());
    backend->download(actual.data(), buffer.get(), actual.size());
    ASSERT_TRUE(actual == expected) << "after call " << call;
  }
}

TEST_P(DeviceMemory, ABufferMayBeDroppedWhileWorkOnItIsQueued) {
  const auto backend = GetParam().make(Precision::kBFloat16, 2);
  std::vector<int> values(50);
  const Buffer results = backend->allocate(values.size() * sizeof(int));
  for (int i = 0; i < values.size(); ++i) {
    const Buffer passing = backend->allocate(i % 10 == 0 ? (i + 1) << 16 : sizeof i);
    backend->upload(passing.get(), &i, sizeof i);
    backend->copy(results.get() + i * sizeof i, passing.get(), sizeof i);
  }
  backend->download(values.data(), results.get(), values.size() * sizeof(int));
  for (int i = 0; i < values.size(); ++i) EXPECT_EQ(values[i], i);
}

// Each pinned buffer is used several times, and the last piece is partial.
TEST_P(DeviceMemory, LargeUploadsArriveWholeAndInOrder) {
  const auto backend = GetParam().make(Precision::kBFloat16, 2);
  std::vector<int> values((19 << 20) / sizeof(int) + 3);
  const std::size_t bytes = values.size() * sizeof(int);
  const Buffer buffer = backend->allocate(bytes);
  backend->zero(buffer.get(), 64);
  std::iota(values.data(), values.data() + values.size(), 1);
  const std::vector<int> expected = values;
  backend->upload(buffer.get(), values.data(), bytes);
  std::memset(values.data(), 0, bytes);
  backend->download(values.data(), buffer.get(), bytes);
  EXPECT_TRUE(values == expected);
}

// Not through make_cuda_backend(), whose second try would hide a fault.
TEST(SelfTest, PassesInBothPrecisions) {
  for (const Precision precision : {Precision::kBFloat16, Precision::kFloat32}) {
    cuda::CudaBackend backend(precision, cuda::options_from_environment(0));
    EXPECT_NO_THROW(cuda::run_self_test(backend));
  }
}

}  // namespace
}  // namespace outrider::testing
