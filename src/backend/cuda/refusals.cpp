#include "backend/cuda/refusals.h"

#include "base/error.h"

namespace outrider::cuda {

void refuse_attention(int key_width, int value_width, DType type) {
  fail("attention heads with keys of {} and values of {} in {} are too wide for this GPU",
       key_width, value_width, name_of(type));
}

void refuse_indexer(int heads, int width, int pools) {
  fail("an indexer with {} heads of {} that keeps {} pools is too large for this GPU", heads, width,
       pools);
}

void refuse_delta_rule(int key_width, int limit) {
  fail("linear attention with keys of {} is wider than the {} that GPUs allow", key_width, limit);
}

}  // namespace outrider::cuda
