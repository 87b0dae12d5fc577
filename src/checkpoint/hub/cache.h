#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/storage/file.h"

namespace outrider::hub {

// One repository's part of the cache that Hugging Face's tools share:
//
//   models--ORG--NAME/blobs/ETAG               contents; ETAG.incomplete while they arrive
//   models--ORG--NAME/snapshots/COMMIT/FILE    a relative link to its blob
//   models--ORG--NAME/refs/REVISION            a commit
//   models--ORG--NAME/.no_exist/COMMIT/FILE    marks a file that the commit lacks
//   models--ORG--NAME/trees/COMMIT.json        lists the commit's files; only read here
//   .locks/models--ORG--NAME/ETAG.lock         held by whoever writes that blob
//
// Every entry appears whole or not at all. Callers have checked that names are safe. Failures
// throw a Fault.
class Cache {
 public:
  Cache(std::string root, std::string_view repository);

  const std::string& root() const { return root_; }
  bool is_read_only() const;

  // The commit of a revision that has a snapshot here.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  std::string snapshot(const std::string& commit) const;
  void link(const std::string& commit, std::string_view file, const std::string& etag) const;

  // Whether a mark or a listing says that the commit has no such file.
  bool knows_absent(const std::string& commit, std::string_view file) const;
  void mark_absent(const std::string& commit, std::string_view file) const;

  std::string blob(const std::string& etag) const;
  std::string partial_blob(const std::string& etag) const;
  // Waits for any other writer of the blob, and keeps the next one out while the result lives.
  std::unique_ptr<Descriptor> lock(const std::string& etag, std::string_view file) const;
  // Makes the folder of blobs, and sees that its disk has room.
  void prepare_for(std::uint64_t bytes) const;

  // Explains an errno met while writing to the cache.
  [[noreturn]] void fail_to_write(int error) const;

 private:
  void make_parent(const std::string& path) const;

  std::string root_;
  std::string folder_;
  std::string locks_;
};

// The size of a regular file, following links.
std::optional<std::uint64_t> size_of_file(const std::string& path);

}  // namespace outrider::hub
