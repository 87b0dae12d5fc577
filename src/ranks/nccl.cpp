#include "ranks/nccl.h"

#include <cstdlib>

#include "base/error.h"
#include "ranks/socket.h"

namespace outrider::ranks {

void confine_nccl(const std::string& address, int nodes) {
  unsetenv("NCCL_COMM_ID");                         // it would move rank 0's listener
  setenv("NCCL_RAS_ENABLE", "0", /*overwrite=*/0);  // a monitor, which listens for good
  if (nodes > 1 && std::getenv("NCCL_SOCKET_IFNAME") != nullptr) return;
  const std::string name = address.starts_with("127.") ? "lo" : interface_of(address);
  if (name.empty())
    fail("no interface has the address {}; name one in NCCL_SOCKET_IFNAME", address);
  const bool is_ipv6 = address.find(':') != std::string::npos;
  setenv("NCCL_SOCKET_IFNAME", ("=" + name).c_str(), /*overwrite=*/1);
  setenv("NCCL_SOCKET_FAMILY", is_ipv6 ? "AF_INET6" : "AF_INET", /*overwrite=*/1);
}

}  // namespace outrider::ranks

#ifdef OUTRIDER_WITH_NCCL

#include <dlfcn.h>
#include <nccl.h>

#include "backend/cuda/cuda_backend.h"

namespace outrider::ranks {
namespace {

constexpr const char* kLibraryName = "libnccl.so.2";

// It stays open: NCCL's threads may outlive a communicator.
void* open_library() {
  void* library = dlopen(kLibraryName, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail("several GPUs need NCCL: {}; install libnccl2, or add its folder to LD_LIBRARY_PATH",
         dlerror());
  }
  return library;
}

template <class Function>
Function* find(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) fail("{} has no {}; install NCCL 2.13 or later", kLibraryName, name);
  return reinterpret_cast<Function*>(address);
}

#define OUTRIDER_NCCL_FUNCTION(name) \
  decltype(::name)* const name = find<decltype(::name)>(library, #name)

struct Nccl {
  void* const library = open_library();
  OUTRIDER_NCCL_FUNCTION(ncclAllGather);
  OUTRIDER_NCCL_FUNCTION(ncclCommAbort);
  OUTRIDER_NCCL_FUNCTION(ncclCommGetAsyncError);
  OUTRIDER_NCCL_FUNCTION(ncclCommInitRank);
  OUTRIDER_NCCL_FUNCTION(ncclGetErrorString);
  OUTRIDER_NCCL_FUNCTION(ncclGetLastError);
  OUTRIDER_NCCL_FUNCTION(ncclGetUniqueId);
  OUTRIDER_NCCL_FUNCTION(ncclGetVersion);

  std::string explain(ncclResult_t result) const {
    return fmt::format("NCCL: {}: {} (NCCL_DEBUG=INFO says more)", ncclGetErrorString(result),
                       ncclGetLastError(nullptr));
  }

  void check(ncclResult_t result) const {
    if (result != ncclSuccess) fail("{}", explain(result));
  }
};

class NcclCollective final : public DeviceCollective {
 public:
  NcclCollective(Backend& cuda, const NcclSeat& seat, FunctionRef<void(std::string&)> broadcast)
      : cuda_(cuda), rank_(seat.rank), size_(seat.ranks) {
    ncclUniqueId id{};
    if (rank_ == 0) nccl_.check(nccl_.ncclGetUniqueId(&id));
    std::string bytes(id.internal, sizeof id.internal);
    broadcast(bytes);
    bytes.copy(id.internal, sizeof id.internal);
    // NCCL takes the thread's current device, which is the back end's in here.
    on_cuda_stream(cuda, [&](cudaStream_t) {
      nccl_.check(nccl_.ncclCommInitRank(&communicator_, size_, id, rank_));
    });
  }
  NcclCollective(const NcclCollective&) = delete;
  NcclCollective& operator=(const NcclCollective&) = delete;
  // Not ncclCommDestroy, which waits for ranks that may have gone.
  ~NcclCollective() override { nccl_.ncclCommAbort(communicator_); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_gather(void* pieces, std::size_t piece_bytes) override {
    const char* own = static_cast<const char*>(pieces) + rank_ * piece_bytes;
    on_cuda_stream(cuda_, [&](cudaStream_t stream) {
      nccl_.check(nccl_.ncclAllGather(own, pieces, piece_bytes, ncclChar, communicator_, stream));
    });
  }

  std::string fault() const override {
    ncclResult_t result = ncclSuccess;
    nccl_.ncclCommGetAsyncError(communicator_, &result);
    return result == ncclSuccess ? "" : nccl_.explain(result);
  }

 private:
  const Nccl nccl_;
  Backend& cuda_;
  const int rank_;
  const int size_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::string nccl_version() {
  const Nccl nccl;
  int version = 0;
  nccl.check(nccl.ncclGetVersion(&version));
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::unique_ptr<DeviceCollective> make_nccl_collective(Backend& cuda, const NcclSeat& seat,
                                                       FunctionRef<void(std::string&)> broadcast) {
  return std::make_unique<NcclCollective>(cuda, seat, broadcast);
}

}  // namespace outrider::ranks

#else

namespace outrider::ranks {
namespace {

constexpr const char* kAbsent =
    "several GPUs need NCCL, and this build was made without nccl.h; install libnccl-dev and build "
    "again";

}  // namespace

std::string nccl_version() { fail(kAbsent); }

std::unique_ptr<DeviceCollective> make_nccl_collective(
    Backend& /*cuda*/, const NcclSeat& /*seat*/, FunctionRef<void(std::string&)> /*broadcast*/) {
  fail(kAbsent);
}

}  // namespace outrider::ranks

#endif
