// The stand-in's kernels and graphs. It refuses what CUDA would, and counts the rest.

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "backend/cuda/traced/machine.h"
#include "backend/cuda/traced/work.h"

namespace outrider::traced {
namespace {

// The type that an entry point runs, such as Elementwise<Add>.
std::string name_of(const char* symbol) {
  const std::unique_ptr<char, decltype(&std::free)> signature(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), &std::free);
  std::string name = signature ? signature.get() : symbol;
  for (const std::string_view scope : {"outrider::", "cuda::", "(anonymous namespace)::"}) {
    for (auto at = name.find(scope); at != std::string::npos; at = name.find(scope)) {
      name.erase(at, scope.size());
    }
  }
  const std::size_t first = name.rfind(">(") + 2;
  return name.substr(first, name.size() - 1 - first);
}

Kernel* find_kernel(const void* handle) {
  const auto known = machine().kernels.find(handle);
  return known == machine().kernels.end() ? nullptr : &known->second;
}

cudaError_t check_launch(const Kernel* kernel, dim3 grid, dim3 block, std::size_t shared_bytes) {
  if (kernel == nullptr) return refuse("the kernel is not registered");
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x >= 1U << 31 || grid.y > 65535 ||
      grid.z > 65535 || block.x * block.y * block.z > 1024) {
    return refuse("the grid or the block is out of range");
  }
  if (shared_bytes > kernel->most_shared_bytes) return refuse("it has too much shared memory");
  return cudaSuccess;
}

cudaError_t check_launch(const cudaKernelNodeParams& node) {
  return check_launch(find_kernel(node.func), node.gridDim, node.blockDim, node.sharedMemBytes);
}

void count(const Kernel& kernel) {
  ++machine().trace.kernels;
  ++machine().trace.kernels_by_name[kernel.name];
}

}  // namespace

cudaError_t launch_collective(cudaStream_t stream, std::shared_ptr<const void> held) {
  if (CUgraph_st* graph = stream->capture) {
    if (machine().settings.fault == Fault::kCapture) return refuse("the planted fault of captures");
    const CUgraphNode_st* last = graph->nodes.empty() ? nullptr : &graph->nodes.back();
    graph->nodes.push_back({.graph = graph, .collectives = {std::move(held)}, .earlier = last});
    return cudaSuccess;
  }
  ++machine().trace.collectives;
  ++machine().trace.lone_launches;
  return cudaSuccess;
}

}  // namespace outrider::traced

using namespace outrider::traced;

// What the host code that nvcc writes calls. The last three serve <<<...>>>, which nothing uses.
extern "C" {
void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}
void __cudaRegisterFunction(void** /*binary*/, const char* handle, char* symbol, const char*, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  machine().kernels[handle].name = name_of(symbol);
}
void __cudaGetKernel() { std::abort(); }
void __cudaLaunchKernel() { std::abort(); }
void __cudaPopCallConfiguration() { std::abort(); }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* handle) {
  if (find_kernel(handle) == nullptr) return refuse("the kernel is not registered");
  attributes->ptxVersion = 90;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* handle, cudaFuncAttribute attribute, int value) {
  Kernel* kernel = find_kernel(handle);
  if (kernel == nullptr) return refuse("the kernel is not registered");
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value > kSharedBytes) return refuse("no block has that much shared memory");
  kernel->most_shared_bytes = value;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* handle,
                                void** /*arguments*/) {
  const Kernel* kernel = find_kernel(handle);
  const cudaError_t status =
      check_launch(kernel, config->gridDim, config->blockDim, config->dynamicSmemBytes);
  if (status != cudaSuccess) return status;
  count(*kernel);
  ++machine().trace.lone_launches;
  return cudaSuccess;
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  *graph = new CUgraph_st;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* earlier, std::size_t count,
                                   const cudaKernelNodeParams* launch) {
  if (const cudaError_t status = check_launch(*launch); status != cudaSuccess) return status;
  *node = &graph->nodes.emplace_back(
      CUgraphNode_st{graph, find_kernel(launch->func), {}, count > 0 ? earlier[0] : nullptr});
  return cudaSuccess;
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* earlier, std::size_t count,
                                       cudaGraph_t child) {
  if (machine().settings.fault == Fault::kNesting) return refuse("the planted fault of nesting");
  *node = &graph->nodes.emplace_back(
      CUgraphNode_st{.graph = graph, .earlier = count > 0 ? earlier[0] : nullptr});
  for (const CUgraphNode_st& inner : child->nodes) {
    std::ranges::copy(inner.collectives, std::back_inserter((*node)->collectives));
  }
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture != nullptr) return refuse("the stream is being captured");
  return cudaGraphCreate(&stream->capture, 0);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return *graph != nullptr ? cudaSuccess : refuse("the stream is not being captured");
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, const cudaGraphEdgeData* edges,
                                     std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    if (from[i]->graph != graph || to[i]->graph != graph) return refuse("a node of another graph");
    const cudaGraphEdgeData edge = edges != nullptr ? edges[i] : cudaGraphEdgeData{};
    const bool overlaps = edge.type == cudaGraphDependencyTypeProgrammatic;
    if (overlaps != (edge.from_port == cudaGraphKernelNodePortProgrammatic) || edge.to_port != 0) {
      return refuse("the edge's ports do not suit its type");
    }
    if (overlaps && (from[i]->kernel == nullptr || to[i]->kernel == nullptr)) {
      return refuse("only kernels can overlap");
    }
    to[i]->earlier = from[i];
  }
  return cudaSuccess;
}

// CUDA would take any order, but ours must keep that of the stream.
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  const CUgraphNode_st* last = nullptr;
  for (const CUgraphNode_st& node : graph->nodes) {
    if (node.earlier != last) return refuse("the graph is not a chain");
    last = &node;
  }
  *executable = new CUgraphExec_st{graph, *graph};
  ++machine().trace.graphs_built;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* launch) {
  if (node->graph != executable->source) return refuse("a node of another graph");
  if (node->kernel != find_kernel(launch->func)) return refuse("a node of another kernel");
  ++machine().trace.patches;
  return check_launch(*launch);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t /*stream*/) {
  for (const CUgraphNode_st& node : executable->copy.nodes) {
    if (node.kernel != nullptr) count(*node.kernel);
    machine().trace.collectives += static_cast<int>(node.collectives.size());
  }
  ++machine().trace.graph_launches;
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
