#include <algorithm>
#include <unordered_set>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace outrider::jinja {
namespace {

// Follows a filter's `attribute` argument, such as "function.name" or 0, if there is one.
Value follow(Value item, const Value& path) {
  if (path.is_absent()) return item;
  if (!path.is_string()) return subscript(item, path);
  for (const std::string_view part : split(path.string(), ".")) {
    const bool is_index = !part.empty() && strip(part, Ends::kStart, "0123456789").empty();
    item = subscript(item, is_index ? apply_filter("int", part, {}) : part);
  }
  return item;
}

List attributes_of(const Value& items, const Value& path) {
  List result = items.iterated().list();
  for (Value& item : result) item = follow(item, path);
  return result;
}

// Each item, after the key by which it is compared.
Dict keyed(const Value& items, const Value& case_sensitive, const Value& path) {
  Dict result;
  const Value all = items.iterated();
  for (const Value& item : all.list()) {
    const Value key = follow(item, path);
    result.emplace_back(key.is_string() && !case_sensitive.truthy() ? lower(key.text()) : key,
                        item);
  }
  return result;
}

List sorted(const Dict& entries, bool descending) {
  List items;
  for (const auto& entry : sorted_by_key(entries, descending)) items.push_back(entry.second);
  return items;
}

// The arguments from `first` on, for the filter or test that an earlier one names.
Arguments arguments_from(const Arguments& args, std::size_t first) {
  return {List(args.positional.begin() + std::min(first, args.positional.size()),
               args.positional.end()),
          args.keywords};
}

Value list(const Value& self, const Arguments& /*args*/) { return self.iterated().list(); }
Value first(const Value& self, const Arguments& /*args*/) { return subscript(self.iterated(), 0); }
Value last(const Value& self, const Arguments& /*args*/) { return subscript(self.iterated(), -1); }

Value items(const Value& self, const Arguments& /*args*/) {
  return self.is_undefined() ? List() : items_of(self);
}

Value reverse(const Value& self, const Arguments& /*args*/) {
  return slice(self.is_string() ? self : self.iterated(), nullptr, nullptr, -1);
}

Value join(const Value& self, const Arguments& args) {
  return joined(attributes_of(self, args.get(1, "attribute")), to_text(args.get(0, "d")));
}

Value sum(const Value& self, const Arguments& args) {
  Value total = args.get(1, "start", 0);
  for (const Value& item : attributes_of(self, args.get(0, "attribute"))) {
    total = operate(Operator::kAdd, total, item);
  }
  return total;
}

Value sort(const Value& self, const Arguments& args) {
  return sorted(keyed(self, args.get(1, "case_sensitive"), args.get(2, "attribute")),
                args.get(0, "reverse").truthy());
}

Value dictsort(const Value& self, const Arguments& args) {
  const int column = args.get(1, "by") == "value" ? 1 : 0;
  return sorted(keyed(items_of(self), args.get(0, "case_sensitive"), column),
                args.get(2, "reverse").truthy());
}

template <bool kGreatest>
Value extreme(const Value& self, const Arguments& args) {
  return subscript(
      sorted(keyed(self, args.get(0, "case_sensitive"), args.get(1, "attribute")), kGreatest), 0);
}

Value unique(const Value& self, const Arguments& args) {
  std::unordered_set<std::string> seen;
  List result;
  for (const auto& [key, item] :
       keyed(self, args.get(0, "case_sensitive"), args.get(1, "attribute"))) {
    if (seen.insert(to_repr(key)).second) result.push_back(item);
  }
  return result;
}

Value map(const Value& self, const Arguments& args) {
  if (!self.truthy()) return List();
  if (args.positional.empty()) {
    List result = attributes_of(self, args.required(0, "attribute"));
    std::replace(result.begin(), result.end(), Value(), args.get(1, "default"));
    return result;
  }
  const Arguments rest = arguments_from(args, 1);
  List result = self.iterated().list();
  std::size_t bytes = 0;
  for (Value& item : result) {
    item = apply_filter(args.positional[0].string(), item, rest);
    check_text_size(bytes += item.deep_bytes());
  }
  return result;
}

// select, reject, selectattr and rejectattr.
template <bool kKeep, bool kByAttribute>
Value select(const Value& self, const Arguments& args) {
  if (!self.truthy()) return List();
  const Value path = kByAttribute ? args.required(0, "attribute") : Value();
  const Value test = args.get(kByAttribute, "test");
  const Arguments rest = arguments_from(args, kByAttribute + 1);
  List result = self.iterated().list();
  std::erase_if(result, [&](const Value& item) {
    const Value subject = follow(item, path);
    return kKeep !=
           (test.is_undefined() ? subject.truthy() : apply_test(test.string(), subject, rest));
  });
  return result;
}

constexpr Builtin kFilters[] = {
    {"list", list},
    {"items", items},
    {"join", join},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"sum", sum},
    {"sort", sort},
    {"dictsort", dictsort},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"unique", unique},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
};

}  // namespace

std::span<const Builtin> sequence_filters() { return kFilters; }

}  // namespace outrider::jinja
