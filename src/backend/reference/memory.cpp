#include <algorithm>
#include <new>

#include "backend/reference/backend.h"
#include "backend/reference/formulas.h"

namespace outrider::reference {

Buffer ReferenceBackend::allocate(std::size_t bytes) {
  static constexpr std::align_val_t kAlignment{64};
  return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
          [](std::byte* memory) { ::operator delete(memory, kAlignment); }};
}

void ReferenceBackend::upload(void* to, const void* from_host, std::size_t bytes) {
  copy(to, from_host, bytes);
}

void ReferenceBackend::download(void* to_host, const void* from, std::size_t bytes) {
  copy(to_host, from, bytes);
}

void ReferenceBackend::copy(void* to, const void* from, std::size_t bytes) {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

void ReferenceBackend::zero(void* to, std::size_t bytes) {
  std::fill_n(static_cast<std::byte*>(to), bytes, std::byte{0});
}

void ReferenceBackend::assign(Matrix to, Matrix from) {
  for (int r = 0; r < to.rows; ++r) std::copy_n(from.row(r), to.cols, to.row(r));
}

void ReferenceBackend::copy_rows(std::span<const RowCopy> copies, int width) {
  for (const RowCopy& row : copies) std::copy_n(row.from, width, row.to);
}

void ReferenceBackend::spread(Matrix in, const Token* columns, Matrix out) {
  for (int r = 0; r < in.rows; ++r) {
    std::fill_n(out.row(r), out.cols, kMinusInfinity);
    for (int i = 0; i < in.cols; ++i) out.row(r)[columns[i]] = in.row(r)[i];
  }
}

}  // namespace outrider::reference
