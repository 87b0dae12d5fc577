#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace outrider::testing {

// A path below tests/conformance/.
std::string conformance_path(std::string_view relative);

// A path below the folder that OUTRIDER_REFERENCE_DATA names, which holds publishers' own files.
// Without it, tests skip with kNoReferenceData.
std::optional<std::string> reference_path(std::string_view relative);
constexpr std::string_view kNoReferenceData = "OUTRIDER_REFERENCE_DATA is not set";

// An empty folder, removed with its contents at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

  // Creates the file and its parents, and returns its path.
  std::string write(std::string_view relative, std::string_view contents) const;

 private:
  std::string path_;
};

}  // namespace outrider::testing
