#pragma once

#include <cstddef>
#include <mutex>
#include <string_view>

namespace outrider {

// Memory that requests share, outside the engine. Any thread may use it.
class RequestMemory {
 public:
  static constexpr std::string_view kRefusal =
      "the server's memory for requests is full; try again shortly";

  // One request's part. A small one is not counted, so that large requests never keep small ones
  // out; the limit on connections bounds their sum.
  class Claim {
   public:
    explicit Claim(RequestMemory& memory) : memory_(memory) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { record(0); }

    // False, with nothing changed, if growing would pass the limit.
    bool resize(std::size_t bytes) { return change(bytes, /*may_refuse=*/true); }
    // For memory that is yet to be taken, which the system must have too. Throws an Error if
    // `bytes` can never fit, else Overloaded.
    void require(std::size_t bytes);
    // For memory that is already taken.
    void record(std::size_t bytes) { change(bytes, /*may_refuse=*/false); }

   private:
    bool change(std::size_t bytes, bool may_refuse);

    RequestMemory& memory_;
    std::size_t bytes_ = 0;
  };

  // Claims stay within `limit` together. One that is alone may pass it, but never `ceiling`.
  RequestMemory(std::size_t limit, std::size_t ceiling);

 private:
  std::size_t claimed();

  const std::size_t limit_;
  const std::size_t ceiling_;
  std::mutex mutex_;
  std::size_t claimed_ = 0;
};

// Whether the system would now give `bytes` and some to spare, under `ulimit` and the like. It is
// better to ask than to run out, since a JSON tree needs memory even to be freed.
bool system_can_spare(std::size_t bytes);

}  // namespace outrider
