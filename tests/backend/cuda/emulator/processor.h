#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "backend/cuda/emulator/address_space.h"
#include "backend/cuda/emulator/fiber.h"
#include "backend/cuda/host/runtime.h"

// Runs a launch one block at a time, with a fiber for each thread. A thread runs until it meets its
// warp, and a warp until it meets the block, so they drift as far apart as the hardware allows: a
// missing barrier shows in one of the two orders.
namespace outrider::emulator {

constexpr int kLanes = 32;

struct Thread;

// What the lanes of a warp meet for. `perform` is called once, when all have arrived.
struct Meeting {
  const char* name;
  void (*perform)(Thread* lanes);  // null for a barrier, which ended lanes need not reach
};

extern const Meeting kBlockBarrier;

struct PendingCopy {
  void* to;
  std::array<std::byte, 16> bytes;
  int group;
};

struct Thread {
  Fiber fiber;
  Thread* next_lane;       // in running order; null for the last that has not ended
  const Meeting* meeting;  // null once it has ended
  int index;
  bool has_waited;  // for earlier kernels

  // Its operands and results at a meeting.
  int source_lane;
  std::uint64_t given;
  std::uint64_t received;
  const std::uint32_t* a;
  const std::uint32_t* b;
  void* result;
  std::array<std::uint32_t, 4> row;

  std::vector<PendingCopy> copies;  // oldest first
  int groups;
};

// The launch that is running. `thread` is null outside kernels.
struct Running {
  Thread* thread = nullptr;
  const cuda::Launch* launch = nullptr;
  cuda::Grid block;
  Region global;
  Region shared;
  Region on_chip;  // shared memory, the parameters and the threads' stacks
};

// Kernels reach the emulator through free functions, as they do a GPU's registers.
extern Running running;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
// Whether the caller is that launch. Another replica may be running host code meanwhile.
extern constinit thread_local bool is_in_kernel;  // NOLINT(*-avoid-non-const-global-variables)

void run_launch(const cuda::Launch& launch, const Region& global, bool backwards);

// Called by a thread. Returns when the meeting has taken place.
void meet(const Meeting& meeting);

// Says what went wrong, in which kernel and thread, and aborts.
[[noreturn]] void fault(std::string_view what);

}  // namespace outrider::emulator
