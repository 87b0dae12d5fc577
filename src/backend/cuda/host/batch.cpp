#include "backend/cuda/host/batch.h"

#include <algorithm>
#include <cstring>

#include "ops/noise.h"

namespace outrider::cuda {

void Batch::add(const Launch& launch) {
  constexpr std::size_t kAlignment = 16;
  const std::size_t offset = (parameters_.size() + kAlignment - 1) / kAlignment * kAlignment;
  parameters_.resize(offset + launch.kernel->parameter_bytes);
  std::copy_n(static_cast<const std::byte*>(launch.parameters), launch.kernel->parameter_bytes,
              parameters_.data() + offset);
  entries_.push_back(
      {launch.kernel, launch.grid, launch.shared_bytes, launch.overlaps, launch.recording, offset});
  has_recordings_ |= launch.recording != nullptr;

  const auto [x, y, z] = launch.grid;
  for (const std::uint64_t word :
       {std::uint64_t{reinterpret_cast<std::uintptr_t>(launch.kernel)},
        std::uint64_t{reinterpret_cast<std::uintptr_t>(launch.recording)},
        std::uint64_t{launch.shared_bytes},
        static_cast<std::uint64_t>(x) << 32 | static_cast<std::uint64_t>(y) << 16 | z}) {
    form_hash_ = scramble(form_hash_ + word);
  }
}

void Batch::clear() {
  entries_.clear();
  parameters_.clear();
  form_hash_ = 0;
  has_recordings_ = false;
}

Launch Batch::operator[](std::size_t index) const {
  const Entry& entry = entries_[index];
  return {entry.kernel,
          entry.grid,
          entry.shared_bytes,
          entry.overlaps,
          parameters_.data() + entry.offset,
          entry.recording};
}

bool Batch::has_parameters_of(const Batch& same_form, std::size_t index) const {
  const Entry& entry = entries_[index];
  return entry.recording != nullptr ||
         std::memcmp(&parameters_[entry.offset], &same_form.parameters_[entry.offset],
                     entry.kernel->parameter_bytes) == 0;
}

}  // namespace outrider::cuda
