#pragma once

#include "base/json_fwd.h"
#include "cli/replies/running_request.h"

namespace outrider {

// A finished request's line of `generate --json`. It describes the first choice; if there are
// more, `choices` lists them all.
Json reply_json(const RunningRequest& finished, bool trace);

}  // namespace outrider
