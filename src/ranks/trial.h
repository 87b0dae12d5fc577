#pragma once

#include "ops/backend.h"
#include "ops/collective.h"

// Trials of the ways by which ranks will exchange data. Every rank calls them together, and they
// return whether all of it arrived intact.
namespace outrider::ranks {

// NCCL opens its data paths at their first use, so only that shows whether they work.
bool passes_first_exchanges(Collective& collective, Backend& backend);

// All-gathers in the collective's own memory, repeated until they run inside a graph.
bool passes_repeated_gathers(Collective& collective, Backend& backend);

}  // namespace outrider::ranks
