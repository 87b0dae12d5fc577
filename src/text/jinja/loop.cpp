#include "text/jinja/loop.h"

#include <algorithm>

namespace outrider::jinja {

Value Loop::attribute(std::string_view name) {
  const List& items = items_.list();
  const std::size_t remaining = items.size() - index_;
  if (name == "index0") return index_;
  if (name == "index") return index_ + 1;
  if (name == "first") return index_ == 0;
  if (name == "last") return remaining == 1;
  if (name == "length") return items.size();
  if (name == "revindex") return remaining;
  if (name == "revindex0") return remaining - 1;
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name == "previtem" && index_ > 0) return items[index_ - 1];
  if (name == "nextitem" && remaining > 1) return items[index_ + 1];
  if (name == "cycle") {
    return make_function([index = index_](const Arguments& args) {
      return args.required(index % std::max<std::size_t>(args.positional.size(), 1), "values");
    });
  }
  if (name == "changed") {
    return make_function([self = shared_from_this()](const Arguments& args) {
      const Value current(args.positional);
      return Value(std::exchange(self->last_change_, current) != current);
    });
  }
  return {};
}

}  // namespace outrider::jinja
