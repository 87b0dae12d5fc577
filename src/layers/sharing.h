#pragma once

#include "base/function_ref.h"
#include "layers/linear.h"
#include "layers/pass.h"

// Where the ranks' shares of a model meet. Each result has the same bits on every rank, and with a
// whole share no collective runs. A function that writes a term or a part may call none of these.
namespace outrider {

// `write_term` makes this rank's term of the sum. Terms are added in the order of the ranks, to
// what every rank has in `out` if that accumulates.
void sum_over_ranks(Scratch& scratch, const Share& share, Destination out,
                    FunctionRef<void(Destination)> write_term);

// `write_part` makes this rank's share of the columns of `out`.
void join_over_ranks(Scratch& scratch, const Share& share, Matrix out,
                     FunctionRef<void(Matrix)> write_part);

// The rows for the pass's tokens, from a table of Binder::table().
void embed(const Pass& pass, MatrixHandle table, Matrix out);

}  // namespace outrider
