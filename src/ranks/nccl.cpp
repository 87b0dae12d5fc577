#include "ranks/nccl.h"

#include <cstdlib>

#include "base/error.h"
#include "ranks/socket.h"

namespace outrider::ranks {

void confine_nccl(const std::string& address, int nodes) {
  unsetenv("NCCL_COMM_ID");                         // it would move rank 0's listener
  unsetenv("NCCL_GRAPH_MIXING_SUPPORT");            // some calls are captured and others are not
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

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "backend/cuda/cuda_backend.h"
#include "base/log.h"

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
  OUTRIDER_NCCL_FUNCTION(ncclGroupEnd);
  OUTRIDER_NCCL_FUNCTION(ncclGroupStart);
  OUTRIDER_NCCL_FUNCTION(ncclRecv);
  OUTRIDER_NCCL_FUNCTION(ncclSend);

  int version() const {
    int code = 0;
    check(ncclGetVersion(&code));
    return code;
  }

  std::string explain(ncclResult_t result) const {
    return fmt::format("NCCL: {}: {} (NCCL_DEBUG=INFO says more)", ncclGetErrorString(result),
                       ncclGetLastError(nullptr));
  }

  void check(ncclResult_t result) const {
    if (result != ncclSuccess) fail("{}", explain(result));
  }
};

std::string spell_version(int code) {
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

// Earlier kernels ask for more shared memory than sm_120 has.
void require_support(int version) {
  if (version >= NCCL_VERSION(2, 26, 0)) return;
  for (const GpuInfo& gpu : find_gpus().gpus) {
    if (gpu.capability < 120) continue;
    fail("{} needs NCCL 2.26 or later, and {} is {}; install a newer one", gpu.name, kLibraryName,
         spell_version(version));
  }
}

// NCCL requires that all ranks capture a call or none does, and that all then launch what they
// captured together. Whole batches cannot be captured so, since each rank cuts and drops its graphs
// as its own memory allows. Instead each size of all-gather in own_memory() is captured alone, as
// decided by the calls so far, and a rank is free to nest that recording in any graph.
class NcclCollective final : public DeviceCollective {
 public:
  NcclCollective(Backend& cuda, const NcclSeat& seat, FunctionRef<void(std::string&)> broadcast)
      : cuda_(cuda), rank_(seat.rank), size_(seat.ranks) {
    require_support(nccl_.version());
    // Between machines a captured call waits for a function on the host, which may cost more than
    // the launch that it saves.
    if (seat.nodes == 1) memory_ = cuda.allocate(kSmallBytes);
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
  ~NcclCollective() override {
    recordings_.clear();                 // NCCL would wait for their graphs to end
    nccl_.ncclCommAbort(communicator_);  // ncclCommDestroy waits for ranks that may have gone
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_gather(void* pieces, std::size_t piece_bytes) override {
    const cuda::Recording* recording =
        pieces == memory_.get() ? recording_of(piece_bytes) : nullptr;
    if (recording != nullptr) return replay_on_cuda_stream(cuda_, *recording);
    on_cuda_stream(cuda_, [&](cudaStream_t stream) { gather(pieces, piece_bytes, stream); });
  }

  void all_to_all(const void* sent, void* received, std::size_t piece_bytes) override {
    on_cuda_stream(cuda_, [&](cudaStream_t stream) {
      nccl_.check(nccl_.ncclGroupStart());
      for (int peer = 0; peer < size_; ++peer) {
        const std::size_t at = peer * piece_bytes;
        nccl_.check(nccl_.ncclSend(static_cast<const char*>(sent) + at, piece_bytes, ncclChar, peer,
                                   communicator_, stream));
        nccl_.check(nccl_.ncclRecv(static_cast<char*>(received) + at, piece_bytes, ncclChar, peer,
                                   communicator_, stream));
      }
      nccl_.check(nccl_.ncclGroupEnd());
    });
  }

  std::span<std::byte> own_memory() override { return {memory_.get(), memory_ ? kSmallBytes : 0}; }

  void send_queued() override { send_cuda_replays(cuda_); }

  std::string fault() const override {
    ncclResult_t result = ncclSuccess;
    nccl_.ncclCommGetAsyncError(communicator_, &result);
    return result == ncclSuccess ? "" : nccl_.explain(result);
  }

 private:
  static constexpr std::size_t kMostRecordings = 1024;

  void gather(void* pieces, std::size_t piece_bytes, cudaStream_t stream) const {
    const char* own = static_cast<const char*>(pieces) + rank_ * piece_bytes;
    nccl_.check(nccl_.ncclAllGather(own, pieces, piece_bytes, ncclChar, communicator_, stream));
  }

  // Null on every rank or on none. The first call of a size opens its paths, and the next records.
  const cuda::Recording* recording_of(std::size_t piece_bytes) {
    const auto known = recordings_.find(piece_bytes);
    if (known == recordings_.end()) {
      if (recordings_.size() < kMostRecordings) recordings_.emplace(piece_bytes, nullptr);
      return nullptr;
    }
    if (!known->second && records_) {
      known->second = try_to_record(piece_bytes);
      records_ = holds_on_every_rank(known->second != nullptr);
      if (!records_) known->second.reset();
    }
    return known->second.get();
  }

  std::shared_ptr<const cuda::Recording> try_to_record(std::size_t piece_bytes) {
    try {
      return record_on_cuda_stream(
          cuda_, [&](cudaStream_t stream) { gather(memory_.get(), piece_bytes, stream); });
    } catch (const Error& error) {
      log::warning("NCCL's calls stay outside CUDA graphs, which costs only speed: {}",
                   error.what());
      return nullptr;
    }
  }

  bool holds_on_every_rank(bool holds_here) {
    std::vector<std::int32_t> objections(size_, holds_here ? 0 : 1);
    const std::size_t bytes = size_ * sizeof objections[0];
    cuda_.upload(votes_.get(), objections.data(), bytes);
    on_cuda_stream(
        cuda_, [&](cudaStream_t stream) { gather(votes_.get(), sizeof objections[0], stream); });
    cuda_.download(objections.data(), votes_.get(), bytes);
    return holds_here && std::ranges::count(objections, 0) == size_;
  }

  const Nccl nccl_;
  Backend& cuda_;
  const int rank_;
  const int size_;
  ncclComm_t communicator_ = nullptr;
  Buffer memory_;
  Buffer votes_ = cuda_.allocate(size_ * sizeof(std::int32_t));
  std::map<std::size_t, std::shared_ptr<const cuda::Recording>> recordings_;  // by size of piece
  bool records_ = true;
};

}  // namespace

std::string nccl_version() { return spell_version(Nccl().version()); }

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
