#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/formats/safetensors.h"
#include "checkpoint/storage/repository.h"

namespace outrider {

// The names that a layout gives to a single weight file, best first. With ".index.json" added,
// each names the index of its shards.
std::span<const std::string_view> weight_file_names(Layout layout);
bool has_weight_files(Repository& repository, Layout layout);

// A checkpoint's weight files: which they are, what their headers list, and their mappings.
class WeightFiles {
 public:
  // Knows no tensor until read_headers(). The repository must outlive it.
  WeightFiles(Repository& repository, Layout layout);

  void read_headers(Findings& findings);
  void map();
  void require_unchanged() const;

  const std::string& entry_file() const { return entry_file_; }  // the index or the only file
  const std::string& file_of(const TensorInfo& tensor) const { return files_[tensor.file].name; }
  const TensorIndex& tensors() const { return tensors_; }
  bool is_lost(std::string_view tensor) const;
  std::span<const std::byte> bytes_of(const TensorInfo& tensor) const;

 private:
  struct File {
    std::string name;
    std::uint64_t size = 0;
    bool is_listed = false;  // every tensor in it is in tensors_
    std::unique_ptr<MappedFile> mapping;
  };

  void choose_files();
  void read_index();
  [[noreturn]] void explain_absence() const;
  TensorList read_header(File& file) const;
  void merge(int file, TensorList list, Findings& findings);
  void unwrap(Findings& findings);
  void note_stale_entries(Findings& findings) const;

  Repository& repository_;
  Layout layout_;
  std::string entry_file_;
  ShardIndex index_;  // empty for a single file
  std::vector<File> files_;
  TensorIndex tensors_;
  bool is_all_lost_ = false;  // or it is unknown which are
  bool is_sound_ = false;
};

}  // namespace outrider
