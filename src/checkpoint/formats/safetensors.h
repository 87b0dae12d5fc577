#pragma once

#include <string>
#include <vector>

#include "checkpoint/formats/tensor_list.h"
#include "checkpoint/storage/file.h"

namespace outrider {

// Reads the header alone. Throws a Fault if there is none to read.
TensorList read_safetensors(const FileReader& file);

// The weight_map of an index such as model.safetensors.index.json.
struct ShardIndex {
  struct Entry {
    std::string tensor;
    int shard;
  };
  std::vector<std::string> shards;  // as spelt there, so not to be trusted
  std::vector<Entry> entries;       // sorted by tensor

  // The place in `shards` of the tensor's file, or -1.
  int shard_of(std::string_view tensor) const;
};

// Throws an Error that starts with `origin` for invalid JSON, and a Fault for anything else.
ShardIndex parse_shard_index(const std::string& text, const std::string& origin);

}  // namespace outrider
