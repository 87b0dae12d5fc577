#include "checkpoint/formats/safetensors.h"

#include "fuzz/memory_file.h"
#include "fuzz/targets.h"

namespace outrider::fuzzing {
namespace {

void read_file(std::string_view bytes) {
  const MemoryFile file(bytes);
  allowing_errors([&] { assert_tensors_within(read_safetensors(file), file); });
}

// A header that grows or shrinks needs another length before it.
std::string with_length(std::string_view text) {
  const std::uint64_t length = text.rfind('}') + 1;
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(text);
}

}  // namespace

void safetensors(std::string_view input) {
  if (!input.starts_with('{')) return read_file(input);
  read_file(with_length(input));
  allowing_errors([&] {
    const ShardIndex index = parse_shard_index(std::string(input), "index");
    for (const ShardIndex::Entry& entry : index.entries) {
      const int shard = index.shard_of(entry.tensor);
      OUTRIDER_ASSERT(shard >= 0 && shard < index.shards.size());
    }
  });
}

}  // namespace outrider::fuzzing
