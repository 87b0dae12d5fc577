#include "layers/sharing.h"

#include <algorithm>
#include <vector>

namespace outrider {
namespace {

// A matrix from each rank. It lives in the scratch scope that it was made in.
class Pieces {
 public:
  Pieces(Scratch& scratch, const Share& share, int rows, int cols)
      : share_(share), rows_(rows), all_(scratch.take(share.parts() * rows, cols)) {}

  Matrix of(int rank) const { return all_.row_range(rank * rows_, rows_); }
  Matrix own() const { return of(share_.index()); }

  void exchange() const {
    if (rows_ > 0) share_.collective().all_gather(all_.data, sizeof(float) * rows_ * all_.cols);
  }

 private:
  Share share_;
  int rows_;
  Matrix all_;
};

}  // namespace

void sum_over_ranks(Scratch& scratch, const Share& share, Destination out,
                    FunctionRef<void(Destination)> write_term) {
  if (share.is_whole()) return write_term(out);
  const Scratch::Scope scope(scratch);
  const Pieces terms(scratch, share, out.matrix.rows, out.matrix.cols);
  write_term({terms.own()});
  terms.exchange();
  for (int rank = 0; rank < share.parts(); ++rank) {
    if (rank == 0 && !out.accumulate) {
      scratch.backend().assign(out.matrix, terms.of(rank));
    } else {
      scratch.backend().add(out.matrix, terms.of(rank), 1);
    }
  }
}

void join_over_ranks(Scratch& scratch, const Share& share, Matrix out,
                     FunctionRef<void(Matrix)> write_part) {
  if (share.is_whole()) return write_part(out);
  const Scratch::Scope scope(scratch);
  const int cols = share.of(out.cols);
  const Pieces parts(scratch, share, out.rows, cols);
  write_part(parts.own());
  parts.exchange();
  for (int rank = 0; rank < share.parts(); ++rank) {
    scratch.backend().assign(out.columns(share.first_of_part(rank, out.cols), cols),
                             parts.of(rank));
  }
}

// Every rank looks up the nearest row that it has, and each token's holder is then believed.
void embed(const Pass& pass, MatrixHandle table, Matrix out) {
  const Share& share = table.cut().rows;
  if (share.is_whole()) return pass.backend().embed(table.weight(), pass.tokens(), out);
  Scratch& scratch = pass.scratch();
  const Scratch::Scope scope(scratch);
  const Pieces found(scratch, share, out.rows, out.cols);
  const int first = share.first(table.whole_rows());
  std::vector<Token> own_rows;
  std::vector<const float*> sources;
  for (int r = 0; r < out.rows; ++r) {
    const Token token = pass.step().tokens()[r];
    own_rows.push_back(std::clamp(token - first, 0, table.rows() - 1));
    sources.push_back(found.of(token / table.rows()).row(r));
  }
  pass.backend().embed(table.weight(), scratch.stage(own_rows), found.own());
  found.exchange();
  scratch.gather(sources, out);
}

}  // namespace outrider
