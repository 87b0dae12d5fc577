// The stand-in for libnccl.so.2. The other ranks are imagined, so a collective is only a launch.

#include <nccl.h>

#include "backend/cuda/traced/machine.h"

using namespace outrider::traced;

struct ncclComm {
  int rank;
  int ranks;
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "traced"; }
const char* ncclGetLastError(ncclComm_t /*communicator*/) { return machine().last_refusal.c_str(); }
ncclResult_t ncclGetUniqueId(ncclUniqueId* /*id*/) { return ncclSuccess; }

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId /*id*/, int rank) {
  *communicator = new ncclComm{rank, ranks};
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* result) {
  *result = ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* own, void* all, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (type != ncclChar || own != static_cast<char*>(all) + communicator->rank * count ||
      !machine().device_memory.holds(all, communicator->ranks * count)) {
    refuse("expected bytes, in place, within an allocation");
    return ncclInvalidArgument;
  }
  return launch_collective(stream) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
