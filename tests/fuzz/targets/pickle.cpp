#include "checkpoint/formats/torch_archive.h"
#include "checkpoint/zip_writer.h"
#include "fuzz/memory_file.h"
#include "fuzz/targets.h"

namespace outrider::fuzzing {

void pickle(std::string_view input) {
  // A pickle that grows or shrinks needs another archive around it.
  const std::string storage(256, '\0');
  const std::string archive =
      input.starts_with('\x80')
          ? testing::zip(
                {{"a/data.pkl", std::string(input)}, {"a/data/0", storage}, {"a/data/1", storage}})
          : std::string(input);
  const MemoryFile file(archive);
  allowing_errors([&] { assert_tensors_within(read_torch_archive(file), file); });
}

}  // namespace outrider::fuzzing
