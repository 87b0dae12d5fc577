#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/cuda/host/runtime.h"

namespace outrider::cuda {

// Launches in order, with copies of their parameters.
class Batch {
 public:
  void add(const Launch& launch);
  void clear();

  std::size_t size() const { return entries_.size(); }
  Launch operator[](std::size_t index) const;  // valid until the batch changes
  bool ends_with_kernel() const {
    return !entries_.empty() && entries_.back().recording == nullptr;
  }
  bool has_recordings() const { return has_recordings_; }

  // A batch's form is all but its parameters. Batches of one form can share a graph.
  std::uint64_t form_hash() const { return form_hash_; }
  bool has_form_of(const Batch& other) const { return entries_ == other.entries_; }
  bool has_parameters_of(const Batch& same_form, std::size_t index) const;

 private:
  struct Entry {
    const KernelInfo* kernel;
    Grid grid;
    std::size_t shared_bytes;
    bool overlaps;
    const Recording* recording;
    std::size_t offset;  // of its parameters

    bool operator==(const Entry&) const = default;
  };

  std::vector<Entry> entries_;
  std::vector<std::byte> parameters_;
  std::uint64_t form_hash_ = 0;
  bool has_recordings_ = false;
};

}  // namespace outrider::cuda
