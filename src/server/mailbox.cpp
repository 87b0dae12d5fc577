#include "server/mailbox.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

namespace outrider {

void Mailbox::post(std::vector<ChoiceUpdate>& updates) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    for (ChoiceUpdate& update : updates) {
      unfinished_ -= update.update.summary.has_value();
      if (!failure_) updates_.push_back(std::move(update));
    }
    changed_.notify_one();
  } catch (const std::bad_alloc&) {
    fail(std::current_exception());
  }
  updates.clear();
}

void Mailbox::fail(std::exception_ptr failure) noexcept {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  changed_.notify_one();
}

std::vector<ChoiceUpdate> Mailbox::collect(const std::stop_token& stop, double seconds) {
  constexpr double kLongest = 3600;
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, std::chrono::duration<double>(std::min(seconds, kLongest)),
                    [&] { return !updates_.empty() || failure_; });
  if (failure_ && updates_.empty()) std::rethrow_exception(failure_);
  return std::exchange(updates_, {});
}

int Mailbox::unfinished() const {
  const std::lock_guard lock(mutex_);
  return unfinished_;
}

}  // namespace outrider
