#pragma once

namespace outrider {

// Bytes per second that `threads` threads (0: every usable core) can read from memory: the best of
// several streaming patterns over a buffer far larger than the caches. Takes about a second.
double measure_read_bandwidth(int threads);

}  // namespace outrider
