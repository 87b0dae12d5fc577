// The stand-in for libnccl.so.2. The other ranks are imagined, so a collective is only a launch.

#include <nccl.h>

#include <cstdio>
#include <cstdlib>

#include "backend/cuda/traced/machine.h"

using namespace outrider::traced;

struct ncclComm {
  int rank;
  int ranks;
  std::shared_ptr<const int> in_graphs = std::make_shared<const int>();
};

namespace {

ncclResult_t launch(ncclComm_t communicator, cudaStream_t stream) {
  const cudaError_t status = launch_collective(stream, communicator->in_graphs);
  return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t check_bytes(const void* memory, size_t count, ncclDataType_t type) {
  if (type == ncclChar && machine().device_memory.holds(memory, count)) return ncclSuccess;
  refuse("expected bytes within an allocation");
  return ncclInvalidArgument;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "traced"; }
const char* ncclGetLastError(ncclComm_t /*communicator*/) { return machine().last_refusal.c_str(); }
ncclResult_t ncclGetUniqueId(ncclUniqueId* /*id*/) { return ncclSuccess; }

ncclResult_t ncclGetVersion(int* version) {
  *version = machine().settings.nccl_version;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId /*id*/, int rank) {
  *communicator = new ncclComm{rank, ranks};
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator->in_graphs.use_count() > 1) {
    std::fputs("NCCL would wait for ever, for a graph that holds one of its calls\n", stderr);
    std::abort();
  }
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* result) {
  *result = ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* own, void* all, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (own != static_cast<char*>(all) + communicator->rank * count) {
    refuse("expected an all-gather in place");
    return ncclInvalidArgument;
  }
  const ncclResult_t result = check_bytes(all, communicator->ranks * count, type);
  return result == ncclSuccess ? launch(communicator, stream) : result;
}

// An all-to-all is one launch, which is counted at the message that a rank sends itself.
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclSuccess; }

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  const ncclResult_t result = check_bytes(from, count, type);
  return result == ncclSuccess && peer == communicator->rank ? launch(communicator, stream)
                                                             : result;
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int /*peer*/,
                      ncclComm_t /*communicator*/, cudaStream_t /*stream*/) {
  return check_bytes(to, count, type);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
