#pragma once

#include <memory>

#include "checkpoint/checkpoint.h"
#include "checkpoint/storage/repository.h"

namespace outrider {

// The folder or the hub repository that the user named; a folder wins. Throws a Fault.
std::unique_ptr<Repository> locate(const CheckpointSource& source);

}  // namespace outrider
