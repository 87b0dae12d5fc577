#pragma once

#include <cstdint>

#include "base/progress.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/client.h"

namespace outrider::hub {

// How much of the file the cache does not hold yet.
std::uint64_t bytes_to_download(const Cache& cache, const RemoteFile& file);

// Makes sure that the cache has the file's blob, resuming an earlier attempt. A blob gets its name
// only once its size and hash are right. The caller holds its lock. Throws a Fault.
void download_blob(Client& client, const Cache& cache, const RemoteFile& file, Progress& progress);

}  // namespace outrider::hub
