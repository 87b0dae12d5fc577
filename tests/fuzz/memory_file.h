#pragma once

#include <string_view>

#include "base/error.h"
#include "checkpoint/formats/tensor_list.h"
#include "checkpoint/storage/file.h"

namespace outrider::fuzzing {

class MemoryFile final : public FileReader {
 public:
  explicit MemoryFile(std::string_view bytes) : bytes_(bytes) {}
  std::uint64_t size() const override { return bytes_.size(); }

 private:
  std::string read_within(std::uint64_t offset, std::uint64_t count) const override {
    OUTRIDER_ASSERT(offset <= size() && count <= size() - offset);
    return std::string(bytes_.substr(offset, count));
  }

  std::string_view bytes_;
};

// The loader reads the tensors of a file that has no error without checking them again.
inline void assert_tensors_within(const TensorList& list, const FileReader& file) {
  for (const Finding& finding : list.findings) {
    if (finding.severity == Severity::kError) return;
  }
  for (const auto& [name, tensor] : list.tensors) {
    OUTRIDER_ASSERT(tensor.bytes == dense_bytes(tensor.type, tensor.shape));
    OUTRIDER_ASSERT(tensor.offset <= file.size() && tensor.bytes <= file.size() - tensor.offset);
  }
}

}  // namespace outrider::fuzzing
