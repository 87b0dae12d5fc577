#pragma once

namespace outrider {

// How many threads can run at full speed: the physical cores in this process's affinity mask,
// within its control groups' quota.
int usable_cores();

}  // namespace outrider
