#pragma once

#include "base/dtype.h"

// Errors for sizes that no kernel has room for. They are apart because nvcc cannot check a format.
namespace outrider::cuda {

[[noreturn]] void refuse_attention(int key_width, int value_width, DType type);
[[noreturn]] void refuse_indexer(int heads, int width, int pools);
[[noreturn]] void refuse_delta_rule(int key_width, int limit);

}  // namespace outrider::cuda
