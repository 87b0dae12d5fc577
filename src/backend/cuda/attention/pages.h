#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/kernel.h"
#include "ops/step_view.h"

// A layer's part of a page is [heads, slots, key then value], so that one head's entries stream.
namespace outrider::cuda {

using Bf16 = std::uint16_t;

OUTRIDER_HOST_DEVICE int entry_width(const CacheShape& shape) {
  return shape.key_width + shape.value_width;
}

// Elements from the start of the layer's part of a page.
OUTRIDER_DEVICE int entry_start(const CacheShape& shape, int slot, int head) {
  return (head * kPageTokens + (slot & (kPageTokens - 1))) * entry_width(shape);
}

// `Element` is Bf16 or float, as the cache's type says.
template <class Element>
OUTRIDER_DEVICE Element* entry_at(const CacheView& cache, int first_page, int slot, int head) {
  std::byte* page = cache.pages[first_page + slot / kPageTokens] + cache.offset;
  return reinterpret_cast<Element*>(page) + entry_start(cache.shape, slot, head);
}

OUTRIDER_DEVICE int slot_of(const StepView& step, int linear, int path, int position) {
  return position < linear ? position : step.paths.data()[path + position - linear];
}

}  // namespace outrider::cuda
