#include "checkpoint/storage/repository.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace outrider {
namespace {

namespace fs = std::filesystem;

class Folder final : public Repository {
 public:
  explicit Folder(std::string path) : path_(std::move(path)) {}

  std::string display_name(std::string_view file) const override { return path_of(file); }

  std::string remedy(std::string_view file) const override {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path_of(file), not_a_link);
    if (not_a_link || is_regular_file(path_of(file))) return "download or copy the file again";
    return fmt::format("it is a link to {}, which is not there; copy or mount the real file",
                       target.string());
  }

  bool has(std::string_view file) override { return is_regular_file(path_of(file)); }
  std::vector<std::string> list() override { return list_folder(path_, 1); }

  std::unique_ptr<FileReader> open(std::string_view file) override {
    return std::make_unique<LocalFile>(path_of(file));
  }

  std::string fetch_small(std::string_view file) override { return path_of(file); }

  std::vector<std::string> fetch_weights(const std::vector<std::string>& files) override {
    std::vector<std::string> paths;
    for (const std::string& file : files) paths.push_back(path_of(file));
    return paths;
  }

 private:
  std::string path_of(std::string_view file) const { return join_path(path_, file); }

  std::string path_;
};

}  // namespace

std::unique_ptr<Repository> open_folder(std::string path) {
  return std::make_unique<Folder>(std::move(path));
}

std::vector<std::string> list_folder(const std::string& folder, int depth) {
  constexpr std::size_t kMaxNames = 10'000;
  std::vector<std::string> names;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::end(entry) && names.size() < kMaxNames; entry.increment(error)) {
    if (entry.depth() >= depth) entry.disable_recursion_pending();
    if (is_regular_file(entry->path().string())) {
      names.push_back(entry->path().lexically_relative(folder).string());
    }
  }
  std::ranges::sort(names);
  return names;
}

bool is_safe_relative_path(std::string_view name) {
  constexpr std::size_t kMaxLength = 1024;
  const auto is_forbidden = [](unsigned char c) { return c < 0x20 || c == 0x7f || c == '\\'; };
  if (name.size() > kMaxLength || std::ranges::any_of(name, is_forbidden)) return false;
  const std::string fenced = fmt::format("/{}/", name);
  return fenced.find("//") == std::string::npos && fenced.find("/./") == std::string::npos &&
         fenced.find("/../") == std::string::npos;
}

std::string join_path(std::string_view folder, std::string_view name) {
  const bool needs_slash = !folder.empty() && !name.empty() && !folder.ends_with('/');
  return fmt::format("{}{}{}", folder, needs_slash ? "/" : "", name);
}

}  // namespace outrider
