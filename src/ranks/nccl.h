#pragma once

#include <memory>
#include <string>

#include "base/function_ref.h"
#include "ops/backend.h"
#include "ops/collective.h"

// NCCL, between GPUs. The library is opened only by nccl_version() and make_nccl_collective(), so
// one GPU needs none. They throw an Error if it cannot be, or if this build was made without its
// header.
namespace outrider::ranks {

// A collective whose calls only queue work, and which can therefore fail later.
class DeviceCollective : public Collective {
 public:
  virtual std::string fault() const = 0;  // empty while all is well; any thread may ask

  // Due before the host waits for another rank, which may itself be waiting for a queued call.
  virtual void send_queued() = 0;
};

std::string nccl_version();

// Sets NCCL's variables, above all those that tell it where to listen: on the interface of
// `address`, this machine's on the link. Only across several machines can a user's
// NCCL_SOCKET_IFNAME name another.
void confine_nccl(const std::string& address, int nodes);

struct NcclSeat {
  int rank;
  int ranks;
  int nodes = 1;
};

// Every rank calls this together. `broadcast` replaces the others' bytes by rank 0's.
// `cuda` must outlive the result.
std::unique_ptr<DeviceCollective> make_nccl_collective(Backend& cuda, const NcclSeat& seat,
                                                       FunctionRef<void(std::string&)> broadcast);

}  // namespace outrider::ranks
