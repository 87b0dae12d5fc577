#pragma once

#include <memory>
#include <utility>

#include "text/jinja/value.h"

namespace outrider::jinja {

// The variable `loop`.
class Loop final : public Object, public std::enable_shared_from_this<Loop> {
 public:
  explicit Loop(Value items) : items_(std::move(items)) {}

  void move_to(std::size_t index) { index_ = index; }

  std::string_view type_name() const override { return "a loop"; }
  Value attribute(std::string_view name) override;

 private:
  Value items_;  // a list
  std::size_t index_ = 0;
  Value last_change_;  // the arguments of the last call of changed()
};

}  // namespace outrider::jinja
