#include <gtest/gtest.h>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/hub_repository.h"

// Downloads are tested end to end, in tests/e2e/test_hub.py.

namespace outrider::hub {
namespace {

TEST(HubNames, AnOriginIsASchemeAHostAndAPort) {
  EXPECT_EQ(origin_of("https://hub.example:443/a/b?signature=1"), "https://hub.example");
  EXPECT_EQ(origin_of("http://hub.example:443"), "http://hub.example:443");
  EXPECT_EQ(origin_of("https://hub.example@store.example/"), "https://store.example");
  EXPECT_EQ(origin_of("ftp://hub.example/"), "");
  EXPECT_EQ(origin_of("hub.example"), "");
}

TEST(HubNames, AFileNameStaysOneInAnAddress) {
  EXPECT_EQ(url_escape("a b/c?d#é%.json", "/"), "a%20b/c%3Fd%23%C3%A9%25.json");
}

TEST(HubNames, ARepositoryIsAPublisherAndAModel) {
  EXPECT_TRUE(is_repository_name("z-lab/Qwen3.5-4B_DFlash"));
  for (const char* name : {"model", "./model", "../a", "/a", "a/", "a/b/c", "a--b/c", "a/b?c"}) {
    EXPECT_FALSE(is_repository_name(name)) << name;
  }
}

}  // namespace
}  // namespace outrider::hub
