#include "backend/cuda/backend.h"
#include "backend/cuda/matmul/read_weight.h"
#include "backend/cuda/rowwise/elementwise.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

struct Embed {
  static constexpr const char* kName = "embed";
  PackedView table;
  const Token* tokens;

  OUTRIDER_DEVICE float at(int row, int col) const { return weight_at(table, tokens[row], col); }
};

}  // namespace

void CudaBackend::embed(const Weight& table, std::span<const Token> tokens, Matrix out) {
  OUTRIDER_ASSERT(out.rows == std::ssize(tokens) && out.cols == table.cols());
  fill(device_, out, Embed{view_of(table), tokens.data()});
}

}  // namespace outrider::cuda
