#pragma once

#include <cstddef>

namespace outrider::jinja {

// The processor time and the memory of one rendering. While it lives, it is charged with all that
// its thread does to values, so no filter can escape it. Outside a rendering nothing is charged.
class Budget {
 public:
  // Memory that counts while this lives, which is no longer than the budget does.
  class Charge {
   public:
    Charge() : budget_(current()) {}
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge();

    // Throws an Error if the memory or the time is spent.
    void set(std::size_t bytes);

   private:
    Budget* budget_;
    std::size_t bytes_ = 0;
  };

  explicit Budget(double seconds);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // Throws an Error if the time is spent. It takes nanoseconds.
  static void check_time();

 private:
  static Budget*& current();

  const double seconds_;
  const double processor_deadline_;
  double wall_deadline_;  // before it, the processor's slower clock need not be read
  std::size_t bytes_ = 0;
};

}  // namespace outrider::jinja
