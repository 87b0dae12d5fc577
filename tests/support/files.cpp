#include "support/files.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.h"

namespace outrider::testing {

std::string conformance_path(std::string_view relative) {
  return fmt::format("{}/conformance/{}", OUTRIDER_TESTS_FOLDER, relative);
}

std::optional<std::string> reference_path(std::string_view relative) {
  const char* root = std::getenv("OUTRIDER_REFERENCE_DATA");
  if (root == nullptr || *root == '\0') return std::nullopt;
  return fmt::format("{}/{}", root, relative);
}

TemporaryFolder::TemporaryFolder()
    : path_((std::filesystem::temp_directory_path() / "outrider-XXXXXX").string()) {
  OUTRIDER_ASSERT(mkdtemp(path_.data()) != nullptr);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view relative, std::string_view contents) const {
  const std::filesystem::path file = std::filesystem::path(path_) / relative;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file.string();
}

}  // namespace outrider::testing
