#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

namespace outrider {

// The memory that all requests hold together, outside the engine. Any thread may use it.
class RequestMemory {
 public:
  static constexpr std::string_view kRefusal =
      "other requests hold all of the server's memory for requests; try again shortly";

  // One holder's part. A small one is not counted, so that large requests never keep small ones
  // out; the limit on connections bounds their sum.
  class Claim {
   public:
    explicit Claim(RequestMemory& memory) : Claim(memory, std::make_shared<std::size_t>()) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { record(0); }

    // A further claim for the same client. Any thread may call it.
    Claim sibling() const { return {memory_, client_bytes_}; }

    // False, with nothing changed, if growing would pass the limit. A lone client may pass it.
    bool resize(std::size_t bytes) { return change(bytes, /*may_refuse=*/true); }
    // The same, but it throws Overloaded.
    void require(std::size_t bytes);
    // For memory that is already taken.
    void record(std::size_t bytes) { change(bytes, /*may_refuse=*/false); }

   private:
    Claim(RequestMemory& memory, std::shared_ptr<std::size_t> client_bytes)
        : memory_(memory), client_bytes_(std::move(client_bytes)) {}

    bool change(std::size_t bytes, bool may_refuse);

    RequestMemory& memory_;
    const std::shared_ptr<std::size_t> client_bytes_;  // of all siblings; under the memory's mutex
    std::size_t bytes_ = 0;
  };

  explicit RequestMemory(std::size_t limit) : limit_(limit) {}

 private:
  const std::size_t limit_;
  std::mutex mutex_;
  std::size_t claimed_ = 0;
};

}  // namespace outrider
