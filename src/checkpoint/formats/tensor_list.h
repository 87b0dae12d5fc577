#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/storage/fault.h"

namespace outrider {

constexpr std::size_t kMaxTensorRank = 16;

// What one weight file's header says. TensorInfo::file, each finding's file, and any subject or
// fix that the format cannot know are left for the caller to fill.
struct TensorList {
  std::vector<std::pair<std::string, TensorInfo>> tensors;
  std::vector<Finding> findings;
  bool is_whole = true;  // false if the file may hold tensors that are not listed

  // Records a tensor that cannot be used. After a few, throws a Fault about the file as a whole.
  void reject(std::string_view tensor, const Fault& fault);
};

// The size of a dense tensor. Throws a Fault if the shape is negative or absurd.
std::uint64_t dense_bytes(DType type, const Shape& shape);

}  // namespace outrider
