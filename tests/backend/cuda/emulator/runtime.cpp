// The runtime over the emulator. Work on a stream is put off for as long as CUDA would allow.

#include "backend/cuda/host/runtime.h"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <set>

#include "backend/cuda/emulator/emulator.h"
#include "backend/cuda/emulator/processor.h"
#include "backend/cuda/simt.h"
#include "base/error.h"
#include "ops/noise.h"

namespace outrider {
namespace {

using emulator::fault;

constexpr std::size_t kNodeBytes = 10 << 10;  // of a graph; the estimate of NVIDIA's CUDASTF

struct Machine {
  std::mutex mutex;  // all GPUs share one processor and one memory
  emulator::DeviceMemory memory;
  std::size_t graph_bytes = 0;
  std::map<const std::byte*, std::size_t> pinned;  // sizes, by address
  bool is_lost = false;  // as after an illegal access: no stream works until the process ends
  emulator::Counts counts;

  bool has_pinned(const void* memory, std::size_t bytes) const {
    const auto* first = static_cast<const std::byte*>(memory);
    const auto after = pinned.upper_bound(first);
    return after != pinned.begin() &&
           first + bytes <= std::prev(after)->first + std::prev(after)->second;
  }
};

class Locked {
 public:
  Machine* operator->() const { return &machine(); }

 private:
  static Machine& machine() {
    static Machine& instance = *new Machine;  // NOLINT: it must outlast every back end
    return instance;
  }

  std::lock_guard<std::mutex> lock_{machine().mutex};
};

std::string text_setting(const char* name) {
  const char* value = std::getenv(fmt::format("OUTRIDER_EMULATED_{}", name).c_str());
  return value == nullptr ? "" : value;
}

int setting(const char* name, int otherwise) {
  const std::string value = text_setting(name);
  return value.empty() ? otherwise : std::stoi(value);
}

GpuInfo describe() {
  return {"emulated GPU",
          setting("CAPABILITY", 120),
          setting("SMS", 4),
          static_cast<std::uint64_t>(setting("SHARED_KIB", cuda::kMaxSharedBytes >> 10)) << 10,
          static_cast<std::uint64_t>(setting("MEBIBYTES", 8192)) << 20,
          setting("UNIFIED", 0) != 0};
}

// A launch that owns its parameters.
class Recorded {
 public:
  explicit Recorded(const cuda::Launch& launch)
      : launch_(launch),
        parameters_(static_cast<const char*>(launch.parameters), launch.kernel->parameter_bytes) {}

  cuda::Launch get() const {
    cuda::Launch launch = launch_;
    launch.parameters = parameters_.data();
    return launch;
  }

 private:
  cuda::Launch launch_;
  std::string parameters_;
};

}  // namespace
}  // namespace outrider

struct CUstream_st {
  void add(const outrider::cuda::Launch& launch);
  void run_until(std::uint64_t place);
  std::uint64_t end() const { return done + work.size(); }

  std::deque<std::function<void(outrider::emulator::DeviceMemory&)>> work;
  std::uint64_t done = 0;  // items of work
  std::set<const outrider::cuda::KernelInfo*> prepared;
  std::size_t shared_bytes = outrider::describe().shared_bytes;
  int backwards = outrider::setting("BACKWARDS", -1);
  std::string broken = outrider::text_setting("FAULT");
  std::uint64_t launches = 0;
};

void CUstream_st::add(const outrider::cuda::Launch& launch) {
  using namespace outrider;
  const auto [x, y, z] = launch.grid;
  const std::size_t most_shared = prepared.contains(launch.kernel) ? shared_bytes : 48 << 10;
  if (x < 1 || y < 1 || z < 1 || y > cuda::kMaxGridYZ || z > cuda::kMaxGridYZ ||
      launch.shared_bytes > most_shared) {
    fault(fmt::format("an invalid launch of the kernel {}", launch.kernel->name));
  }
  if (launch.overlaps && broken == "overlap") Locked()->is_lost = true;
  if (launch.kernel->name == broken) return;
  const bool reverse = backwards < 0 ? scramble(++launches) % 2 == 1 : backwards == 1;
  work.emplace_back([recorded = Recorded(launch), reverse](emulator::DeviceMemory& memory) {
    emulator::run_launch(recorded.get(), memory.region(), reverse);
  });
}

void CUstream_st::run_until(std::uint64_t place) {
  const outrider::Locked machine;
  if (machine->is_lost) outrider::fail("CUDA failed to run its kernels: an illegal access");
  machine->memory.set_open(true);
  for (; done < place; ++done, work.pop_front()) work.front()(machine->memory);
  machine->memory.set_open(false);
}

namespace outrider {

emulator::Counts emulator::counts() {
  const Locked machine;
  machine->counts.live_bytes = static_cast<std::int64_t>(machine->memory.used_bytes());
  return machine->counts;
}

void emulator::enqueue(CUstream_st* stream, std::function<void()> work) {
  stream->work.emplace_back([work = std::move(work)](DeviceMemory&) { work(); });
}

std::map<const void*, std::string>& emulator::all_kernels() {
  static std::map<const void*, std::string> kernels;
  return kernels;
}

const void* emulator::enrol(void (*entry)(const void*), const char* signature) {
  return all_kernels().emplace(reinterpret_cast<const void*>(entry), signature).first->first;
}

GpuList find_gpus() {
  const int count = setting("GPUS", 1);
  return {std::vector(count, describe()), count == 0 ? "the NVIDIA driver shows no GPU" : ""};
}

namespace cuda {

struct Gpu::State : CUstream_st {
  void copy(void* to, const void* from, std::size_t bytes, bool to_device) {
    ++Locked()->counts.copies;
    work.emplace_back([=](emulator::DeviceMemory& memory) {
      if (!memory.holds(to_device ? to : from, bytes) ||
          memory.region().holds(to_device ? from : to)) {
        fault("a copy outside an allocation, or in the wrong direction");
      }
      std::memcpy(to, from, bytes);
    });
  }
};

struct Recording::State {
  CUstream_st captured;

  // A graph and a lone launch both come here.
  static void add(CUstream_st& stream, const Launch& launch) {
    if (launch.recording == nullptr) return stream.add(launch);
    const auto& work = launch.recording->state_->captured.work;
    stream.work.insert(stream.work.end(), work.begin(), work.end());
  }
};

Recording::Recording(Gpu& /*gpu*/, FunctionRef<void(CUstream_st*)> operation)
    : state_(std::make_unique<State>()) {
  operation(&state_->captured);
}

Recording::~Recording() = default;

Gpu::Gpu(int ordinal) : info_(describe()), state_(std::make_unique<State>()) {
  if (ordinal >= setting("GPUS", 1)) fail("CUDA failed to find GPU {}", ordinal);
}

Gpu::~Gpu() = default;

CUstream_st* Gpu::stream() { return state_.get(); }

std::size_t Gpu::free_bytes() {
  const Locked machine;
  const std::size_t used = machine->memory.used_bytes() + machine->graph_bytes;
  return info_.memory_bytes - std::min(info_.memory_bytes, used);
}

std::byte* Gpu::try_allocate(std::size_t bytes) {
  if (bytes > free_bytes()) return nullptr;
  const Locked machine;
  ++machine->counts.allocations;
  return machine->memory.allocate(bytes);
}

void Gpu::free(std::byte* memory) noexcept { Locked()->memory.free(memory); }

std::byte* Gpu::allocate_pinned(std::size_t bytes) {
  auto* memory = new std::byte[bytes];
  Locked()->pinned[memory] = bytes;
  return memory;
}

void Gpu::free_pinned(std::byte* memory) noexcept {
  Locked()->pinned.erase(memory);
  delete[] memory;
}

void Gpu::copy_to_device(void* to, const void* from_pinned, std::size_t bytes) {
  if (!Locked()->has_pinned(from_pinned, bytes)) fault("a copy from memory that is not pinned");
  state_->copy(to, from_pinned, bytes, true);
}

void Gpu::copy_to_host(void* to_host, const void* from, std::size_t bytes) {
  state_->copy(to_host, from, bytes, false);
}

bool Gpu::prepare(const KernelInfo& kernel) {
  state_->prepared.insert(&kernel);
  return info_.capability >= 90;
}

void Gpu::launch(const Launch& launch) {
  ++Locked()->counts.launches;
  Recording::State::add(*state_, launch);
}

void Gpu::pause(std::chrono::microseconds /*duration*/) {}  // work is put off anyway

void Gpu::synchronize() {
  ++Locked()->counts.synchronisations;
  state_->run_until(state_->end());
}

struct Event::State {
  using Clock = std::chrono::steady_clock;

  std::uint64_t place = 0;
  std::shared_ptr<std::optional<Clock::time_point>> passed_at;
};

Event::Event(Gpu& gpu) : gpu_(gpu), state_(std::make_unique<State>()) {}

Event::~Event() = default;

void Event::record() {
  state_->passed_at = std::make_shared<std::optional<State::Clock::time_point>>();
  gpu_.stream()->work.emplace_back(
      [time = state_->passed_at](emulator::DeviceMemory&) { *time = State::Clock::now(); });
  state_->place = gpu_.stream()->end();
}

void Event::wait() { gpu_.stream()->run_until(state_->place); }

double Event::seconds_since(const Event& earlier) const {
  const auto time_of = [](const State& state) {
    if (!state.passed_at || !*state.passed_at) fault("the time of an event that is still to come");
    return **state.passed_at;
  };
  return std::chrono::duration<double>(time_of(*state_) - time_of(*earlier.state_)).count();
}

struct Graph::State {
  std::vector<Recorded> nodes;
};

Graph::Graph(Gpu& gpu, std::span<const Launch> launches)
    : gpu_(gpu), state_(std::make_unique<State>()) {
  if (launches.size() * kNodeBytes > gpu.free_bytes()) fail<NoRoom>("CUDA failed to make a graph");
  for (const Launch& launch : launches) state_->nodes.emplace_back(launch);
  const Locked machine;
  machine->graph_bytes += launches.size() * kNodeBytes;
  ++machine->counts.graphs;
  ++machine->counts.live_graphs;
}

Graph::~Graph() {
  const Locked machine;
  machine->graph_bytes -= state_->nodes.size() * kNodeBytes;
  --machine->counts.live_graphs;
}

void Graph::patch(std::size_t index, const Launch& launch) {
  ++Locked()->counts.patches;
  if (state_->nodes.at(index).get().kernel != launch.kernel) fault("a patch to another kernel");
  state_->nodes[index] = Recorded(launch);
}

void Graph::replay() {
  ++Locked()->counts.replays;
  if (gpu_.stream()->broken == "graphs") return;
  for (const Recorded& node : state_->nodes) Recording::State::add(*gpu_.stream(), node.get());
}

}  // namespace cuda
}  // namespace outrider
