#pragma once

#include "cli/bench/results.h"
#include "cli/bench/workload.h"
#include "engine/engine.h"

namespace outrider {

// Each starts with an empty prefix cache and suffix corpus.
DecodingRun time_decoding(Engine& engine, const Workload& workload, int concurrency);
RowCost time_prefill(Engine& engine, const ServedModel& model, int tokens, int repeats);

// A short request, so that no timing pays for the first touch of memory.
void warm_up(Engine& engine, const ServedModel& model);

}  // namespace outrider
