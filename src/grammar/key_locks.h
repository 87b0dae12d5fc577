#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>

#include "grammar/budget.h"

namespace outrider::grammar {

// Lets one thread at a time work on each key, so that the others can use its result.
class KeyLocks {
 public:
  class Lock {
   public:
    // Waits its turn, and throws Cancelled if `cancelled` is set first.
    Lock(KeyLocks& locks, const std::string& key, const std::stop_token& cancelled)
        : locks_(locks) {
      std::unique_lock guard(locks.mutex_);
      if (!locks.released_.wait(guard, cancelled, [&] { return !locks.held_.contains(key); }))
        throw Cancelled();
      key_ = locks.held_.insert(key).first;
    }
    Lock(const Lock&) = delete;

    ~Lock() {
      const std::lock_guard guard(locks_.mutex_);
      locks_.held_.erase(key_);
      locks_.released_.notify_all();
    }

   private:
    KeyLocks& locks_;
    std::set<std::string>::iterator key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable_any released_;
  std::set<std::string> held_;
};

}  // namespace outrider::grammar
