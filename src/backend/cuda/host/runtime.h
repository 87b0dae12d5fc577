#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/device.h"
#include "base/error.h"

// All that is used of the CUDA runtime, with find_gpus(). runtime/ forwards each call to it, and
// the tests' emulator implements them too. Failures are Errors.
namespace outrider::cuda {

// CUDA had no memory for something of its own. The call did nothing, and the GPU is still sound.
class NoRoom : public Error {
 public:
  using Error::Error;
};

struct Launch {
  const KernelInfo* kernel;
  Grid grid;
  std::size_t shared_bytes;
  bool overlaps;                         // it may start before the launch before it has ended
  const void* parameters;                // copied by the call that is given them
  const Recording* recording = nullptr;  // if set, it runs, and the kernel is only a name
};

// A GPU and one stream on it. Any one thread at a time may call it.
class Gpu {
 public:
  explicit Gpu(int ordinal);
  ~Gpu();

  const GpuInfo& info() const { return info_; }
  CUstream_st* stream();
  std::size_t free_bytes();

  // Nothing on the stream may still use memory that is freed.
  std::byte* try_allocate(std::size_t bytes);  // null if there is no room
  void free(std::byte* memory) noexcept;
  std::byte* allocate_pinned(std::size_t bytes);
  void free_pinned(std::byte* memory) noexcept;

  // The host's bytes may be touched at any time until the stream is known to have passed the copy.
  void copy_to_device(void* to, const void* from_pinned, std::size_t bytes);
  void copy_to_host(void* to_host, const void* from, std::size_t bytes);

  // Once, before a kernel's first launch. Returns whether its code is fit to overlap.
  bool prepare(const KernelInfo& kernel);
  void launch(const Launch& launch);
  void pause(std::chrono::microseconds duration);  // of the stream, not of the caller
  void synchronize();

 private:
  struct State;
  GpuInfo info_;
  std::unique_ptr<State> state_;
};

// A place in a GPU's stream.
class Event {
 public:
  explicit Event(Gpu& gpu);
  ~Event();

  void record();  // moves it to the end of what has been sent
  void wait();    // until the stream has passed it; not at all if it was never recorded
  double seconds_since(const Event& earlier) const;  // once the stream has passed both

 private:
  struct State;
  Gpu& gpu_;
  std::unique_ptr<State> state_;
};

// Work that another library put on the stream, captured instead of run. It is launched like a
// kernel, alone or in a Graph, but has no parameters and overlaps nothing.
class Recording {
 public:
  Recording(Gpu& gpu, FunctionRef<void(CUstream_st*)> operation);
  ~Recording();

 private:
  friend Gpu;
  friend class Graph;
  struct State;
  std::unique_ptr<State> state_;
};

// A chain of launches, recorded once. Replays under way are not affected by a patch or by its end.
// It takes some of the GPU's memory, so any call may throw NoRoom.
class Graph {
 public:
  Graph(Gpu& gpu, std::span<const Launch> launches);
  ~Graph();

  void patch(std::size_t index, const Launch& launch);  // with the same kernel
  void replay();

 private:
  struct State;
  Gpu& gpu_;
  std::unique_ptr<State> state_;
};

}  // namespace outrider::cuda
