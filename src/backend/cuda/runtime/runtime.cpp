#include "backend/cuda/host/runtime.h"

#include <cuda_runtime_api.h>

#include <cstdint>
#include <thread>
#include <vector>

#include "base/error.h"

namespace outrider {
namespace {

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a later call would report it again
  const std::string message = fmt::format("CUDA failed to {}: {} ({})", doing,
                                          cudaGetErrorString(status), cudaGetErrorName(status));
  if (status == cudaErrorMemoryAllocation) throw cuda::NoRoom(message);
  throw Error(message);
}

void check_kernel(cudaError_t status, const cuda::KernelInfo& kernel) {
  if (status != cudaSuccess) check(status, fmt::format("start the kernel {}", kernel.name));
}

GpuInfo describe(int ordinal) {
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, ordinal), fmt::format("find GPU {}", ordinal));
  return {gpu.name,
          10 * gpu.major + gpu.minor,
          gpu.multiProcessorCount,
          gpu.sharedMemPerBlockOptin,
          gpu.totalGlobalMem,
          gpu.integrated != 0};
}

dim3 extent(int x, int y = 1, int z = 1) {
  return {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
}

// The result points into `launch`. CUDA only reads what it takes without const.
cudaKernelNodeParams node_of(const cuda::Launch& launch) {
  cudaKernelNodeParams node{};
  node.func = const_cast<void*>(launch.kernel->handle);
  node.gridDim = extent(launch.grid.x, launch.grid.y, launch.grid.z);
  node.blockDim = extent(launch.kernel->threads);
  node.sharedMemBytes = static_cast<unsigned>(launch.shared_bytes);
  node.kernelParams = const_cast<void**>(&launch.parameters);
  return node;
}

// A graph, and the form of it that can be launched.
struct OwnedGraph {
  OwnedGraph() = default;
  OwnedGraph(const OwnedGraph&) = delete;
  ~OwnedGraph() {
    if (executable != nullptr) cudaGraphExecDestroy(executable);
    if (graph != nullptr) cudaGraphDestroy(graph);
  }

  void instantiate() { check(cudaGraphInstantiate(&executable, graph, 0), "instantiate a graph"); }
  void launch(cudaStream_t stream) const {
    check(cudaGraphLaunch(executable, stream), "run a graph");
  }

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
};

}  // namespace

GpuList find_gpus() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return {.why_none = "no NVIDIA driver is installed"};
  }
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return {
        .why_none = fmt::format("the NVIDIA driver is for CUDA {}, and this build needs CUDA {}",
                                driver / 1000, CUDART_VERSION / 1000),
        .is_fault = true};
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) return {.why_none = "the NVIDIA driver shows no GPU"};
  try {
    check(status, "start");
    GpuList list;
    for (int ordinal = 0; ordinal < count; ++ordinal) list.gpus.push_back(describe(ordinal));
    return list;
  } catch (const Error& error) {
    return {.why_none = error.what(), .is_fault = true};
  }
}

namespace cuda {

struct Gpu::State {
  int ordinal;
  cudaStream_t stream = nullptr;
};

struct Recording::State : OwnedGraph {};

Gpu::Gpu(int ordinal) : info_(describe(ordinal)), state_(std::make_unique<State>(State{ordinal})) {
  check(cudaSetDevice(ordinal), fmt::format("open GPU {}", ordinal));
  check(cudaStreamCreateWithFlags(&state_->stream, cudaStreamNonBlocking), "make a stream");
}

Gpu::~Gpu() { cudaStreamDestroy(state_->stream); }

// CUDA's current device belongs to the thread, so every call that depends on it comes through here.
CUstream_st* Gpu::stream() {
  check(cudaSetDevice(state_->ordinal), "select the GPU");
  return state_->stream;
}

std::size_t Gpu::free_bytes() {
  stream();
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure its memory");
  return free;
}

std::byte* Gpu::try_allocate(std::size_t bytes) {
  stream();
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate memory");
  return static_cast<std::byte*>(memory);
}

void Gpu::free(std::byte* memory) noexcept {
  cudaSetDevice(state_->ordinal);
  cudaFree(memory);
}

std::byte* Gpu::allocate_pinned(std::size_t bytes) {
  stream();
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pin host memory");
  return static_cast<std::byte*>(memory);
}

void Gpu::free_pinned(std::byte* memory) noexcept {
  cudaSetDevice(state_->ordinal);
  cudaFreeHost(memory);
}

void Gpu::copy_to_device(void* to, const void* from_pinned, std::size_t bytes) {
  check(cudaMemcpyAsync(to, from_pinned, bytes, cudaMemcpyHostToDevice, stream()),
        "copy to the GPU");
}

void Gpu::copy_to_host(void* to_host, const void* from, std::size_t bytes) {
  check(cudaMemcpyAsync(to_host, from, bytes, cudaMemcpyDeviceToHost, stream()),
        "copy from the GPU");
}

bool Gpu::prepare(const KernelInfo& kernel) {
  stream();
  cudaFuncAttributes attributes{};
  check_kernel(cudaFuncGetAttributes(&attributes, kernel.handle), kernel);
  check_kernel(
      cudaFuncSetAttribute(kernel.handle, cudaFuncAttributeMaxDynamicSharedMemorySize,
                           static_cast<int>(info_.shared_bytes - attributes.sharedSizeBytes)),
      kernel);
  // Kernels can share a multiprocessor only if they split its cache the same way.
  check_kernel(cudaFuncSetAttribute(kernel.handle, cudaFuncAttributePreferredSharedMemoryCarveout,
                                    cudaSharedmemCarveoutMaxShared),
               kernel);
  return attributes.ptxVersion >= 90;  // older code lacks the wait, whatever GPU it runs on
}

void Gpu::launch(const Launch& launch) {
  if (launch.recording != nullptr) return launch.recording->state_->launch(stream());
  const cudaKernelNodeParams node = node_of(launch);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = node.gridDim;
  config.blockDim = node.blockDim;
  config.dynamicSmemBytes = launch.shared_bytes;
  config.stream = stream();
  config.attrs = &overlap;
  config.numAttrs = launch.overlaps ? 1 : 0;
  check_kernel(cudaLaunchKernelExC(&config, node.func, node.kernelParams), *launch.kernel);
}

// The duration travels as the callback's pointer, so nothing has to outlast this call.
void Gpu::pause(std::chrono::microseconds duration) {
  const cudaHostFn_t sleep = [](void* count) {
    std::this_thread::sleep_for(std::chrono::microseconds(reinterpret_cast<std::intptr_t>(count)));
  };
  void* count = reinterpret_cast<void*>(duration.count());  // NOLINT(performance-no-int-to-ptr)
  check(cudaLaunchHostFunc(stream(), sleep, count), "pause its stream");
}

void Gpu::synchronize() { check(cudaStreamSynchronize(stream()), "run its kernels"); }

struct Event::State {
  cudaEvent_t event = nullptr;
};

Event::Event(Gpu& gpu) : gpu_(gpu), state_(std::make_unique<State>()) {
  gpu_.stream();
  check(cudaEventCreateWithFlags(&state_->event, cudaEventDefault), "make an event");
}

Event::~Event() { cudaEventDestroy(state_->event); }

void Event::record() { check(cudaEventRecord(state_->event, gpu_.stream()), "record an event"); }

void Event::wait() { check(cudaEventSynchronize(state_->event), "run its kernels"); }

double Event::seconds_since(const Event& earlier) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, earlier.state_->event, state_->event), "read a time");
  return milliseconds / 1e3;
}

Recording::Recording(Gpu& gpu, FunctionRef<void(CUstream_st*)> operation)
    : state_(std::make_unique<State>()) {
  CUstream_st* const stream = gpu.stream();
  // The library's own threads may go on calling CUDA meanwhile.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a capture");
  try {
    operation(stream);
  } catch (...) {
    cudaStreamEndCapture(stream, &state_->graph);  // or the stream would run nothing more
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream, &state_->graph), "end a capture");
  state_->instantiate();
}

Recording::~Recording() = default;

struct Graph::State : OwnedGraph {
  std::vector<cudaGraphNode_t> nodes;  // which patches name
};

Graph::Graph(Gpu& gpu, std::span<const Launch> launches)
    : gpu_(gpu), state_(std::make_unique<State>()) {
  gpu_.stream();
  check(cudaGraphCreate(&state_->graph, 0), "make a graph");
  std::vector<cudaGraphNode_t>& nodes = state_->nodes;
  nodes.resize(launches.size());
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (const Recording* recording = launches[i].recording) {
      check(cudaGraphAddChildGraphNode(&nodes[i], state_->graph, nullptr, 0,
                                       recording->state_->graph),
            "nest a graph");
    } else {
      const cudaKernelNodeParams node = node_of(launches[i]);
      check_kernel(cudaGraphAddKernelNode(&nodes[i], state_->graph, nullptr, 0, &node),
                   *launches[i].kernel);
    }
    if (i == 0) continue;
    cudaGraphEdgeData edge{};
    if (launches[i].overlaps) {
      edge.from_port = cudaGraphKernelNodePortProgrammatic;
      edge.type = cudaGraphDependencyTypeProgrammatic;
    }
    check(cudaGraphAddDependencies(state_->graph, &nodes[i - 1], &nodes[i], &edge, 1),
          "link a graph");
  }
  state_->instantiate();
}

Graph::~Graph() = default;

void Graph::patch(std::size_t index, const Launch& launch) {
  gpu_.stream();
  const cudaKernelNodeParams node = node_of(launch);
  check_kernel(cudaGraphExecKernelNodeSetParams(state_->executable, state_->nodes[index], &node),
               *launch.kernel);
}

void Graph::replay() { state_->launch(gpu_.stream()); }

}  // namespace cuda
}  // namespace outrider
