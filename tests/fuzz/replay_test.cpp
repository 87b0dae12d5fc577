#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "fuzz/targets.h"
#include "support/files.h"

namespace outrider::fuzzing {
namespace {

void replay(const std::string& name, void (*target)(std::string_view)) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(
           testing::conformance_path("../fuzz/regressions/" + name))) {
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(file), {});
    EXPECT_NO_THROW(target(input)) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(FuzzRegressions, Safetensors) { replay("safetensors", safetensors); }
TEST(FuzzRegressions, Pickle) { replay("pickle", pickle); }
TEST(FuzzRegressions, Config) { replay("config", config); }
TEST(FuzzRegressions, Tokenizer) { replay("tokenizer", tokenizer); }
TEST(FuzzRegressions, Jinja) { replay("jinja", jinja); }
TEST(FuzzRegressions, Output) { replay("output", output); }
TEST(FuzzRegressions, Grammar) { replay("grammar", grammar); }
TEST(FuzzRegressions, Request) { replay("request", request); }

}  // namespace
}  // namespace outrider::fuzzing
