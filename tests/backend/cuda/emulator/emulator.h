#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

struct CUstream_st;

// The emulated GPUs take their settings from the environment, whenever one is opened:
//   OUTRIDER_EMULATED_GPUS        how many there are (1)
//   OUTRIDER_EMULATED_SMS         multiprocessors in each (4)
//   OUTRIDER_EMULATED_CAPABILITY  (120)
//   OUTRIDER_EMULATED_SHARED_KIB  of shared memory for one block (99)
//   OUTRIDER_EMULATED_MEBIBYTES   of memory (8192)
//   OUTRIDER_EMULATED_UNIFIED     1 if that memory is the host's (0)
//   OUTRIDER_EMULATED_BACKWARDS   1 or 0 fixes the order of blocks and threads, which else varies
//   OUTRIDER_EMULATED_FAULT       the name of a kernel that is to do nothing; `graphs`, whose
//                                 replays do nothing; or `overlap`, which loses the GPU for good
namespace outrider::emulator {

// Calls of the runtime, since the process began.
struct Counts {
  std::int64_t allocations = 0;
  std::int64_t copies = 0;
  std::int64_t launches = 0;  // outside graphs
  std::int64_t graphs = 0;
  std::int64_t patches = 0;
  std::int64_t replays = 0;
  std::int64_t synchronisations = 0;
  std::int64_t live_graphs = 0;
  std::int64_t live_bytes = 0;
};

Counts counts();

// Puts work on a stream, as another library would. It may touch the device's memory.
void enqueue(CUstream_st* stream, std::function<void()> work);

// Every kernel in the program, by its handle: text that holds the name of its type.
std::map<const void*, std::string>& all_kernels();

}  // namespace outrider::emulator
