#include "checkpoint/formats/tensor_list.h"

#include <algorithm>

namespace outrider {

void TensorList::reject(std::string_view tensor, const Fault& fault) {
  constexpr std::size_t kMaxNamed = 8;
  if (findings.size() == kMaxNamed) {
    throw Fault(fmt::format("more than {} of its tensors are unusable; the first, {}, {}",
                            kMaxNamed, findings[0].subject, findings[0].message),
                findings[0].fix);
  }
  findings.push_back({Severity::kError, "", excerpt(tensor), fault.problem(), fault.fix()});
  is_whole = false;
}

std::uint64_t dense_bytes(DType type, const Shape& shape) {
  constexpr std::int64_t kMaxBytes = std::int64_t{1} << 48;
  if (shape.size() > kMaxTensorRank) fail<Fault>("has more than {} dimensions", kMaxTensorRank);
  // Zeros are left out of the product, so that none can hide an absurd extent beside it.
  auto bytes = static_cast<std::int64_t>(size_of(type));
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > kMaxBytes / bytes) fail<Fault>("has an impossible shape");
    bytes *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

}  // namespace outrider
