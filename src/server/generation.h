#pragma once

#include "server/http.h"
#include "server/replicas.h"
#include "server/reply.h"
#include "server/request_memory.h"

namespace outrider {

// Runs the reply's jobs and answers the client, whole or as a stream, with `headers` added. If the
// client goes, the jobs are aborted. `claim` follows what the jobs and the reply hold. Throws only
// while nothing has been sent.
void generate(Replicas& engine, Reply& reply, ReplyWriter& writer, RequestMemory::Claim& claim,
              Exchange& exchange, HttpHeaders headers);

}  // namespace outrider
