#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/storage/file.h"

namespace outrider {

// The files of one model, in a folder or on a hub, by their relative names. Any thread may call
// it. Failures throw a Fault.
class Repository {
 public:
  virtual ~Repository() = default;

  // The file as the user would name it; for "", the repository itself.
  virtual std::string display_name(std::string_view file) const = 0;
  // What to do about the file if it is missing or damaged.
  virtual std::string remedy(std::string_view file) const = 0;

  virtual bool has(std::string_view file) = 0;
  // As many of the names as can be learnt. For explaining a fault, never for choosing files.
  virtual std::vector<std::string> list() = 0;

  // Reads parts of a file without fetching the whole.
  virtual std::unique_ptr<FileReader> open(std::string_view file) = 0;
  // Local paths, after any download.
  virtual std::string fetch_small(std::string_view file) = 0;
  virtual std::vector<std::string> fetch_weights(const std::vector<std::string>& files) = 0;
};

std::unique_ptr<Repository> open_folder(std::string path);

// The names of the files at most `depth` folders below `folder`, relative to it and sorted.
std::vector<std::string> list_folder(const std::string& folder, int depth);

// Whether joining `name` to a folder or a URL is sure to stay inside it.
bool is_safe_relative_path(std::string_view name);

// Joins with one slash. Either side may be empty.
std::string join_path(std::string_view folder, std::string_view name);

}  // namespace outrider
