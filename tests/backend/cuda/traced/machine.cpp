#include "backend/cuda/traced/machine.h"

#include <fmt/format.h>

#include <ostream>
#include <utility>

namespace outrider::traced {

void Blocks::add(const void* start, std::size_t bytes) {
  sizes_[static_cast<const std::byte*>(start)] = bytes;
  total_bytes_ += bytes;
}

std::size_t Blocks::remove(const void* start) {
  const auto block = sizes_.extract(static_cast<const std::byte*>(start));
  if (block.empty()) return 0;
  total_bytes_ -= block.mapped();
  return block.mapped();
}

bool Blocks::holds(const void* start, std::size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(start);
  const auto next = sizes_.upper_bound(first);
  if (next == sizes_.begin()) return false;
  const auto [block, size] = *std::prev(next);
  return first + bytes <= block + size;
}

Machine& machine() {
  static Machine instance;  // kernels register themselves before main()
  return instance;
}

cudaError_t refuse(std::string reason) {
  machine().last_refusal = std::move(reason);
  return cudaErrorInvalidValue;
}

Trace take_trace() { return std::exchange(machine().trace, {}); }

std::ostream& operator<<(std::ostream& out, const Trace& trace) {
  out << fmt::format(
      "{} kernels, {} collectives, {} graph launches, {} lone launches, {} patches, {} waits\n",
      trace.kernels, trace.collectives, trace.graph_launches, trace.lone_launches, trace.patches,
      trace.waits);
  for (const auto& [name, count] : trace.kernels_by_name) {
    out << fmt::format("{:6} {}\n", count, name);
  }
  return out;
}

}  // namespace outrider::traced
