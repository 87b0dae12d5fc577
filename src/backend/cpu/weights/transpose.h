#pragma once

#include <cstddef>

#include "backend/cpu/weights/layout.h"
#include "ops/weight.h"

// Rearranges stored matrices into panels, without changing a value.
namespace outrider::cpu {

// The layout that keeps the codes at their stored width. Scales that change more often than every
// kBlockCols columns, which only NVFP4 has in published models, make it F32.
Layout exact_layout(const StoredMatrix& stored, int lanes);

// Writes every byte of one panel of that layout.
void transpose_panel(const StoredMatrix& stored, const Layout& layout, int panel, std::byte* out);

}  // namespace outrider::cpu
