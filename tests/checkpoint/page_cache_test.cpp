#include "checkpoint/storage/page_cache.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "checkpoint/storage/file.h"
#include "support/files.h"

namespace outrider::testing {
namespace {

std::size_t cached_bytes(std::span<const std::byte> mapped) {
  std::vector<unsigned char> pages(mapped.size() / getpagesize());
  mincore(const_cast<std::byte*>(mapped.data()), mapped.size(), pages.data());
  return getpagesize() * std::ranges::count_if(pages, [](unsigned char page) { return page & 1; });
}

TEST(PageCache, DropsThePartThatWasReadAndNoOther) {
  constexpr std::size_t kThird = 4 << 20;
  const TemporaryFolder folder;
  const LocalFile file(folder.write("a name with spaces", std::string(3 * kThird, 'x')));
  fsync(file.descriptor());
  const MappedFile mapped(file);
  const auto third = [&](int index) { return mapped.bytes().subspan(index * kThird, kThird); };
  posix_fadvise(file.descriptor(), 0, kThird, POSIX_FADV_DONTNEED);
  if (cached_bytes(third(0)) > 0) GTEST_SKIP() << "this file system keeps its pages";

  PageCache().drop(third(2).subspan(100));
  EXPECT_EQ(cached_bytes(third(1)), kThird);
  EXPECT_EQ(cached_bytes(third(2)), 0);
}

}  // namespace
}  // namespace outrider::testing
