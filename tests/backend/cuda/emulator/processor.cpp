#include "backend/cuda/emulator/processor.h"

#include <fmt/core.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

namespace outrider::emulator {

constinit Running running;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
constinit thread_local bool is_in_kernel = false;  // NOLINT(*-avoid-non-const-global-variables)
constinit const Meeting kBlockBarrier{"sync_block", nullptr};

namespace {

constexpr int kMostThreads = 1024;
constexpr std::size_t kStackBytes = 256 << 10;  // with a guard at the bottom
constexpr std::size_t kGuardBytes = 64 << 10;
constexpr std::size_t kParameterOffset = 0;
constexpr std::size_t kSharedOffset = 64 << 10;
constexpr std::size_t kStacksOffset = 512 << 10;

class Processor {
 public:
  Processor() {
    running.on_chip = reserve_region(kStacksOffset + kMostThreads * kStackBytes);
    poison(running.on_chip.start, kStacksOffset);
  }

  void run(const cuda::Launch& launch, bool backwards);
  Thread* after_last_lane();

 private:
  void add_threads(int count);
  void run_block();
  Thread* link_lanes(Thread* lanes) const;
  [[noreturn]] static void thread_main();

  std::array<Thread, kMostThreads> threads_{};
  int thread_count_ = 0;
  Thread host_{};
  bool backwards_ = false;
  std::vector<Thread*> warps_;  // in running order, the first lane of each that has not ended
  std::size_t warp_ = 0;
};

Processor& processor() {
  static Processor& instance = *new Processor;  // NOLINT: it must outlast every back end
  return instance;
}

void switch_from(Thread* from) {
  Thread* to = from->next_lane != nullptr ? from->next_lane : processor().after_last_lane();
  if (to == from) return;
  running.thread = to;
  outrider_switch_fiber(&from->fiber, to->fiber);
}

// A fiber serves the thread of its index in every block of every launch.
void Processor::thread_main() {
  for (Thread* const self = running.thread;; switch_from(self)) {
    const auto entry = std::bit_cast<void (*)(const void*)>(running.launch->kernel->handle);
    entry(running.on_chip.start + kParameterOffset);
    if (!self->has_waited) fault("the thread ended without wait_for_earlier_kernels()");
    self->meeting = nullptr;
  }
}

void Processor::add_threads(int count) {
  for (; thread_count_ < count; ++thread_count_) {
    std::byte* stack = running.on_chip.start + kStacksOffset + thread_count_ * kStackBytes;
    mprotect(stack, kGuardBytes, PROT_NONE);
    // Staggered, or the tops of all stacks would compete for the same lines of the cache.
    const std::size_t stagger = thread_count_ % kLanes * 1088;
    threads_[thread_count_].fiber = make_fiber(stack + kStackBytes - stagger, thread_main);
    threads_[thread_count_].index = thread_count_;
  }
}

// Chains the lanes that have not ended, and returns the first.
Thread* Processor::link_lanes(Thread* lanes) const {
  Thread* first = nullptr;
  for (int i = 0; i < kLanes; ++i) {
    Thread& lane = lanes[backwards_ ? i : kLanes - 1 - i];
    if (lane.meeting == nullptr) continue;
    lane.next_lane = first;
    first = &lane;
  }
  return first;
}

// Every lane of the current warp has stopped. Returns who runs next.
Thread* Processor::after_last_lane() {
  Thread* const lanes = &threads_[warps_[warp_]->index / kLanes * kLanes];
  const Meeting* meeting = nullptr;
  bool some_ended = false;
  for (const Thread& lane : std::span(lanes, kLanes)) {
    if (lane.meeting == nullptr) {
      some_ended = true;
    } else if (meeting == nullptr) {
      meeting = lane.meeting;
    } else if (meeting != lane.meeting) {
      fault(fmt::format("deadlock: lanes of one warp wait at {} and at {}", meeting->name,
                        lane.meeting->name));
    }
  }

  if (meeting == nullptr) {
    warps_.erase(warps_.begin() + warp_);
    if (warps_.empty()) return &host_;
  } else {
    if (some_ended) warps_[warp_] = link_lanes(lanes);
    if (meeting->perform != nullptr) {
      if (some_ended) fault(fmt::format("some lanes ended before {}", meeting->name));
      meeting->perform(lanes);
    }
    if (meeting == &kBlockBarrier) ++warp_;
  }
  if (warp_ == warps_.size()) warp_ = 0;  // every warp is at the barrier
  return warps_[warp_];
}

void Processor::run_block() {
  std::memset(running.shared.start, 0xff, running.shared.bytes);
  const int count = running.launch->kernel->threads;
  for (Thread& thread : std::span(threads_.data(), count)) {
    thread.meeting = &kBlockBarrier;
    thread.has_waited = false;
    thread.copies.clear();
    thread.groups = 0;
  }
  for (int first = 0; first < count; first += kLanes) {
    warps_.push_back(link_lanes(&threads_[first]));
  }
  if (backwards_) std::ranges::reverse(warps_);
  warp_ = 0;
  running.thread = warps_[0];
  is_in_kernel = true;
  outrider_switch_fiber(&host_.fiber, running.thread->fiber);
  is_in_kernel = false;
  running.thread = nullptr;
}

void Processor::run(const cuda::Launch& launch, bool backwards) {
  backwards_ = backwards;
  add_threads(launch.kernel->threads);
  std::byte* parameters = running.on_chip.start + kParameterOffset;
  running.launch = &launch;
  running.shared = {running.on_chip.start + kSharedOffset, launch.shared_bytes};
  unpoison(parameters, cuda::kMaxParameterBytes);
  unpoison(running.shared.start, running.shared.bytes);
  std::memcpy(parameters, launch.parameters, launch.kernel->parameter_bytes);

  const auto [x, y, z] = launch.grid;
  const std::int64_t blocks = std::int64_t{x} * y * z;
  for (std::int64_t i = 0; i < blocks; ++i) {
    const std::int64_t block = backwards ? blocks - 1 - i : i;
    running.block = {static_cast<int>(block % x), static_cast<int>(block / x % y),
                     static_cast<int>(block / x / y)};
    run_block();
  }
  poison(running.shared.start, running.shared.bytes + 8);
  running.launch = nullptr;
}

void say_where() {
  if (running.thread == nullptr) return;
  fmt::print(stderr, "in the kernel {}, block ({}, {}, {}), thread {}\n",
             running.launch->kernel->name, running.block.x, running.block.y, running.block.z,
             running.thread->index);
}

}  // namespace

void run_launch(const cuda::Launch& launch, const Region& global, bool backwards) {
  running.global = global;
  __sanitizer_set_death_callback(say_where);
  processor().run(launch, backwards);
}

void meet(const Meeting& meeting) {
  running.thread->meeting = &meeting;
  switch_from(running.thread);
}

void fault(std::string_view what) {
  fmt::print(stderr, "emulated GPU: {}\n", what);
  say_where();
  __sanitizer_print_stack_trace();
  std::abort();
}

}  // namespace outrider::emulator
