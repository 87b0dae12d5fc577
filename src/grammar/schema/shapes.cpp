#include "grammar/schema/shapes.h"

#include <algorithm>
#include <type_traits>
#include <utility>

namespace outrider::grammar {
namespace {

constexpr int kProbeDepth = 3;

// A probe came to a shape that cannot be worked out yet.
struct NotKnownYet {};

template <class Value>
class Raised {
 public:
  explicit Raised(Value& value) : value_(value), before_(std::exchange(value, value + 1)) {}
  ~Raised() { value_ = before_; }

 private:
  Value& value_;
  Value before_;
};

template <class Set>
constexpr bool kIsContainer = std::is_same_v<Set, ArraySet> || std::is_same_v<Set, ObjectSet>;

template <class Set>
void check_count(const std::vector<Set>& sets) {
  if (!kIsContainer<Set> || sets.size() <= kMaxAlternatives) return;
  fail("too complex: a value has more than {} alternatives", kMaxAlternatives);
}

template <class Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

template <class Set>
void add_other_sizes(const Set& set, std::vector<Set>& sets) {
  if (set.min > 0) sets.push_back({.max = set.min - 1});
  if (set.max != kUnbounded) sets.push_back({.min = set.max + 1});
}

bool holds(const Values& values, const std::string& word) {
  return std::ranges::binary_search(values.words, word) ||
         std::ranges::any_of(values.texts, [&](const TextSet& set) { return set.contains(word); });
}

void sort_words(std::vector<std::string>& words) {
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
}

std::map<std::string_view, const Property*> by_name(const ObjectSet& object) {
  std::map<std::string_view, const Property*> properties;
  for (const Property& property : object.properties) properties.emplace(property.name, &property);
  return properties;
}

}  // namespace

Shapes::Shapes(Budget& budget) : budget_(budget) {
  define(Values::everything);
  define([] { return Values(); });
  nodes_[kAnyValue].negation = kNoValue;
  nodes_[kNoValue].negation = kAnyValue;
}

Shape Shapes::define(std::function<Values()> work_out) {
  budget_.spend(32);
  const auto shape = static_cast<Shape>(nodes_.size());
  nodes_.push_back({std::move(work_out), {shape}});
  return shape;
}

Shape Shapes::both(Shape a, Shape b) {
  if (a == b || b == kAnyValue || a == kNoValue) return a;
  if (a == kAnyValue || b == kNoValue) return b;
  std::vector<Shape> factors;
  std::ranges::set_union(nodes_[a].factors, nodes_[b].factors, std::back_inserter(factors));
  budget_.spend(8 + 3 * factors.size());
  for (const Shape factor : factors) {
    const std::optional<Shape> negation = nodes_[factor].negation;
    if (negation && std::ranges::binary_search(factors, *negation)) return kNoValue;
  }
  if (const auto known = intersections_.find(factors); known != intersections_.end()) {
    return known->second;
  }
  const Shape shape = define([this, factors] {
    Values result = Values::everything();
    for (const Shape factor : factors) {
      if (!nodes_[factor].is_negation) result = intersect(result, values(factor));
    }
    for (const Shape factor : factors) {
      if (nodes_[factor].is_negation) result = subtract(result, values(*nodes_[factor].negation));
    }
    return result;
  });
  nodes_[shape].factors = factors;
  return intersections_[factors] = shape;
}

Shape Shapes::negated(Shape shape) {
  if (nodes_[shape].negation) return *nodes_[shape].negation;
  const Shape negation =
      define([this, shape] { return subtract(Values::everything(), values(shape)); });
  nodes_[negation].negation = shape;
  nodes_[negation].is_negation = true;
  nodes_[shape].negation = negation;
  return negation;
}

const Values& Shapes::values(Shape shape) {
  Node& node = nodes_[shape];
  if (node.values) return *node.values;
  if (probes_ > 0 && (node.is_in_hand || depth_ >= kMaxSchemaDepth / 2)) throw NotKnownYet();
  if (node.is_in_hand) fail("it refers to itself, with no array or object between");
  if (depth_ >= kMaxSchemaDepth) fail("references nest more than {} deep", kMaxSchemaDepth);
  const Raised depth(depth_);
  const Raised in_hand(node.is_in_hand);
  node.values = node.work_out();
  spend_on(*node.values);
  return *node.values;
}

void Shapes::spend_on(const Values& values) {
  std::size_t steps = 16 + 32 * values.numbers.size() + 8 * values.texts.size();
  for (const std::string& word : values.words) steps += 8 + word.size() / 4;
  for (const ArraySet& array : values.arrays) steps += 12 + array.prefix.size();
  for (const ObjectSet& object : values.objects) {
    steps += 16 + 6 * object.others.size();
    for (const Property& property : object.properties) steps += 10 + property.name.size() / 4;
  }
  budget_.spend(steps);
}

void Shapes::add(Values& sum, const Values& more) {
  spend_on(more);
  sum.null |= more.null;
  for (const bool value : {false, true}) sum.booleans[value] |= more.booleans[value];
  append(sum.numbers, more.numbers);
  append(sum.texts, more.texts);
  append(sum.arrays, more.arrays);
  append(sum.objects, more.objects);
  for (const std::string& word : more.words) {
    const auto place = std::ranges::lower_bound(sum.words, word);
    budget_.spend((sum.words.end() - place) / 8);
    if (place == sum.words.end() || *place != word) sum.words.insert(place, word);
  }
  check_count(sum.arrays);
  check_count(sum.objects);
}

Values Shapes::intersect(const Values& a, const Values& b) {
  Values result{.null = a.null && b.null,
                .booleans = {a.booleans[0] && b.booleans[0], a.booleans[1] && b.booleans[1]},
                .numbers = intersect(a.numbers, b.numbers),
                .texts = intersect(a.texts, b.texts),
                .arrays = intersect(a.arrays, b.arrays),
                .objects = intersect(a.objects, b.objects)};
  for (const auto& [ours, theirs] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const std::string& word : ours->words) {
      budget_.spend((8 + word.size() / 2) * (1 + theirs->texts.size()));
      if (holds(*theirs, word)) result.words.push_back(word);
    }
  }
  sort_words(result.words);
  drop_empty(result);
  return result;
}

template <class Set>
std::vector<Set> Shapes::intersect(const std::vector<Set>& a, const std::vector<Set>& b) {
  std::vector<Set> sets;
  for (const Set& ours : a) {
    for (const Set& theirs : b) {
      if (std::optional<Set> shared = intersect(ours, theirs)) sets.push_back(std::move(*shared));
      check_count(sets);
    }
  }
  return sets;
}

std::optional<NumberSet> Shapes::intersect(const NumberSet& a, const NumberSet& b) {
  budget_.spend(1);
  if (a.low.value > b.high.value || b.low.value > a.high.value) return std::nullopt;
  const NumberSet shared = a & b;
  budget_.spend(32 + 512 * shared.avoided_steps.size());
  return shared.is_empty() ? std::nullopt : std::optional(shared);
}

std::optional<TextSet> Shapes::intersect(const TextSet& a, const TextSet& b) {
  const TextSet shared{grammar::intersect(a.dfa, b.dfa, budget_), std::max(a.min, b.min),
                       std::min(a.max, b.max)};
  budget_.spend(8);
  return shared != a && shared.is_empty(budget_) ? std::nullopt : std::optional(shared);
}

std::optional<ArraySet> Shapes::intersect(const ArraySet& a, const ArraySet& b) {
  ArraySet shared{.rest = both(a.rest, b.rest),
                  .min = std::max(a.min, b.min),
                  .max = std::min(a.max, b.max),
                  .is_unique = a.is_unique || b.is_unique,
                  .evaluated = std::max(a.evaluated, b.evaluated),
                  .is_inexact = a.is_inexact || b.is_inexact};
  const std::size_t length = std::max(a.prefix.size(), b.prefix.size());
  budget_.spend(12 + length);
  for (std::size_t i = 0; i < length; ++i) shared.prefix.push_back(both(a.item(i), b.item(i)));
  for (std::uint32_t i = 0; i <= length; ++i) {
    if (shared.item(i) == kNoValue) shared.max = std::min(shared.max, i);
  }
  return shared.min > shared.max ? std::nullopt : std::optional(std::move(shared));
}

Property Shapes::other_property(const ObjectSet& object, const std::string& name) {
  Property property{name};
  for (const KeyRule& rule : object.others) {
    budget_.spend(1 + name.size() / 2);
    if (rule.keys->matches(name)) property.value = both(property.value, rule.value);
  }
  return property;
}

std::optional<ObjectSet> Shapes::intersect(const ObjectSet& a, const ObjectSet& b) {
  ObjectSet shared{.others = a.others,
                   .min = std::max(a.min, b.min),
                   .max = std::min(a.max, b.max),
                   .lists_keys = a.lists_keys || b.lists_keys,
                   .is_inexact = a.is_inexact || b.is_inexact,
                   .needs_other_key = a.needs_other_key || b.needs_other_key};
  append(shared.others, b.others);
  budget_.spend(16 + 6 * shared.others.size());
  const auto in_a = by_name(a);
  const auto in_b = by_name(b);
  std::map<std::string_view, bool> is_taken;
  for (const bool listed : {true, false}) {
    for (const ObjectSet* side : {&a, &b}) {
      for (const Property& ours : side->properties) {
        if (ours.is_listed != listed || std::exchange(is_taken[ours.name], true)) continue;
        budget_.spend(16 + ours.name.size() / 4);
        const auto& across = side == &a ? in_b : in_a;
        const auto found = across.find(ours.name);
        const Property theirs =
            found != across.end() ? *found->second : other_property(side == &a ? b : a, ours.name);
        shared.properties.push_back({ours.name, both(ours.value, theirs.value),
                                     ours.is_required || theirs.is_required, listed});
        const Property& added = shared.properties.back();
        if (added.is_required && added.value == kNoValue) return std::nullopt;
      }
    }
  }
  const std::uint32_t required = std::ranges::count_if(shared.properties, &Property::is_required);
  return std::max(shared.min, required) > shared.max ? std::nullopt
                                                     : std::optional(std::move(shared));
}

Values Shapes::subtract(Values a, const Values& b) {
  budget_.spend(4 + a.words.size());
  a.null &= !b.null;
  for (const bool value : {false, true}) a.booleans[value] &= !b.booleans[value];
  std::erase_if(a.words, [&](const std::string& word) {
    budget_.spend(b.texts.size() * (1 + word.size() / 2));
    return holds(b, word);
  });
  if (!a.texts.empty() && !b.words.empty()) {
    const DfaPtr words = Dfa::of_words(b.words);
    budget_.spend(16 * words->size());
    subtract(a.texts, {{words}});
  }
  subtract(a.numbers, b.numbers);
  subtract(a.texts, b.texts);
  subtract(a.arrays, b.arrays);
  subtract(a.objects, b.objects);
  a.implied = Values::Type::kAny;
  return a;
}

template <class Set>
void Shapes::subtract(std::vector<Set>& a, const std::vector<Set>& b) {
  const auto is_void = [&](const std::optional<Set>& set) {
    if constexpr (kIsContainer<Set>) {
      // The shallow probe first: it finds a tag that tells a union's branches apart.
      if (set) return is_surely_empty(*set, 0) || is_surely_empty(*set, kProbeDepth);
    }
    return !set;
  };
  for (const Set& theirs : b) {
    for (Set& ours : std::exchange(a, {})) {
      if (is_void(intersect(ours, theirs))) {
        a.push_back(std::move(ours));
        continue;
      }
      for (const Set& escape : escapes(ours, theirs)) {
        if (std::optional<Set> rest = intersect(ours, escape); !is_void(rest)) a.push_back(*rest);
      }
      check_count(a);
    }
  }
}

std::vector<NumberSet> Shapes::escapes(const NumberSet& /*a*/, const NumberSet& b) {
  return b.complement();
}

std::vector<TextSet> Shapes::escapes(const TextSet& /*a*/, const TextSet& b) {
  std::vector<TextSet> ways;
  if (TextSet rest{grammar::subtract(Dfa::everything(), b.dfa, budget_)}; !rest.dfa->is_empty()) {
    ways.push_back(rest);
  }
  add_other_sizes(b, ways);
  return ways;
}

std::vector<ArraySet> Shapes::escapes(const ArraySet& a, const ArraySet& b) {
  constexpr std::uint32_t kMaxTriedItems = 8;
  if (b.is_inexact) return {{.is_inexact = true}};
  std::vector<ArraySet> ways;
  add_other_sizes(b, ways);
  const std::uint32_t longest = std::min(a.max, b.max);
  const auto break_item = [&](std::uint32_t index) {
    budget_.spend(index);
    ArraySet way{.prefix = std::vector(index, kAnyValue), .min = index + 1};
    way.prefix.push_back(negated(b.item(index)));
    ways.push_back(std::move(way));
  };
  auto length = static_cast<std::uint32_t>(std::max(a.prefix.size(), b.prefix.size()));
  if (longest <= kMaxTriedItems) length = longest;
  for (std::uint32_t i = 0; i < std::min(length, longest); ++i) break_item(i);
  if (length < longest && !is_surely_within(a.rest, b.rest)) {
    const bool any_breaks_it = is_surely_empty(both(a.rest, b.rest), kProbeDepth);
    ways.push_back({.min = length + 1, .is_inexact = !any_breaks_it});
  }
  if (b.is_unique && !a.is_unique && longest >= 2) ways.push_back({.min = 2, .is_inexact = true});
  return ways;
}

std::vector<ObjectSet> Shapes::escapes(const ObjectSet& a, const ObjectSet& b) {
  if (b.is_inexact || b.needs_other_key) return {{.is_inexact = true}};
  std::vector<ObjectSet> ways;
  add_other_sizes(b, ways);
  std::vector<Property> demands = b.properties;
  const auto in_b = by_name(b);
  for (const Property& ours : a.properties) {
    if (!in_b.contains(ours.name)) demands.push_back(other_property(b, ours.name));
  }
  for (const Property& demand : demands) {
    if (demand.is_required) ways.push_back({.properties = {{demand.name, kNoValue}}});
    if (demand.value == kAnyValue) continue;
    ways.push_back({.properties = {{demand.name, negated(demand.value), true}}});
  }
  const auto is_kept = [&](const KeyRule& theirs) {
    return theirs.value == kAnyValue || std::ranges::any_of(a.others, [&](const KeyRule& ours) {
             return grammar::subtract(theirs.keys, ours.keys, budget_)->is_empty() &&
                    is_surely_within(ours.value, theirs.value);
           });
  };
  if (!std::ranges::all_of(b.others, is_kept)) ways.push_back({.needs_other_key = true});
  return ways;
}

void Shapes::drop_empty(Values& values) {
  const auto is_void = [&](const auto& set) { return is_surely_empty(set, 0); };
  if (values.arrays.size() > 1) std::erase_if(values.arrays, is_void);
  if (values.objects.size() > 1) std::erase_if(values.objects, is_void);
}

bool Shapes::is_surely_within(Shape a, Shape b) {
  return a == b || is_surely_empty(both(a, negated(b)), kProbeDepth);
}

bool Shapes::is_surely_empty(Shape shape, int depth) {
  budget_.spend(2);
  const Raised probe(probes_);
  try {
    const Values& found = values(shape);
    const auto is_void = [&](const auto& set) {
      return depth > 0 && is_surely_empty(set, depth - 1);
    };
    return !found.has_scalars() && std::ranges::all_of(found.arrays, is_void) &&
           std::ranges::all_of(found.objects, is_void);
  } catch (const NotKnownYet&) {
    budget_.spend(500);
    return false;
  }
}

bool Shapes::is_surely_empty(const ArraySet& array, int depth) {
  for (std::size_t i = 0; i < array.min && i <= array.prefix.size(); ++i) {
    if (is_surely_empty(array.item(i), depth)) return true;
  }
  return false;
}

bool Shapes::is_surely_empty(const ObjectSet& object, int depth) {
  for (const bool is_tag : {true, false}) {
    for (const Property& property : object.properties) {
      if (!property.is_required || tags_.contains(property.name) != is_tag) continue;
      if (!is_surely_empty(property.value, depth)) continue;
      if (depth == 0) tags_.insert(property.name);
      return true;
    }
  }
  return false;
}

}  // namespace outrider::grammar
