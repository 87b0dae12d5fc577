#include "grammar/match/rules.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "grammar/limits.h"
#include "grammar/match/list_rule.h"
#include "grammar/match/machine.h"

namespace outrider::grammar {
namespace {

// A frame holds the length that was read, and how many cases it rules out at each end.
class CasesRule : public Rule {
 public:
  explicit CasesRule(std::vector<Rules::Case> cases) : cases_(std::move(cases)) {
    std::ranges::sort(cases_, {}, &Rules::Case::text);
  }

  void expand(const Frame& frame, Closure& closure) const override {
    for (const Rules::Case& one : left(frame)) {
      if (one.text.size() > frame.at[0]) return closure.wait();
      one.then ? closure.go({one.then}) : closure.finish();
    }
  }

  bool read(Frame& frame, std::uint8_t byte, Machine& /*machine*/) const override {
    const std::uint32_t length = frame.at[0];
    const auto byte_of = [&](const Rules::Case& one) {
      return one.text.size() > length ? static_cast<std::uint8_t>(one.text[length]) : -1;
    };
    const std::span<const Rules::Case> fitting =
        std::ranges::equal_range(left(frame), int{byte}, {}, byte_of);
    const auto before = static_cast<std::uint32_t>(fitting.data() - cases_.data());
    frame.at = {length + 1, before,
                static_cast<std::uint32_t>(cases_.size() - before - fitting.size())};
    return !fitting.empty();
  }

 private:
  std::span<const Rules::Case> left(const Frame& frame) const {
    return {cases_.begin() + frame.at[1], cases_.end() - frame.at[2]};
  }

  std::vector<Rules::Case> cases_;
};

class SequenceRule : public Rule {
 public:
  explicit SequenceRule(std::vector<const Rule*> parts) : parts_(std::move(parts)) {}

  void expand(const Frame& frame, Closure& closure) const override {
    const std::uint32_t index = frame.at[0];
    if (index + 1 == parts_.size()) return closure.go({parts_[index]});
    closure.call({parts_[index]}, {this, {index + 1}});
  }

 private:
  std::vector<const Rule*> parts_;
};

class ChoiceRule : public Rule {
 public:
  explicit ChoiceRule(std::vector<const Rule*> choices) : choices_(std::move(choices)) {}

  void expand(const Frame& /*frame*/, Closure& closure) const override {
    for (const Rule* choice : choices_) closure.go({choice});
  }

 private:
  std::vector<const Rule*> choices_;
};

// A frame holds the state of the inner rule, or kDead at the start.
class ShortestRule : public Rule {
 public:
  explicit ShortestRule(const Rule* inner) : inner_(inner) {}

  void expand(const Frame& frame, Closure& closure) const override {
    if (frame.at[0] == kDead) return closure.go({this, {closure.machine().start(inner_)}});
    closure.machine().accepts(frame.at[0]) ? closure.finish() : closure.wait();
  }

  bool read(Frame& frame, std::uint8_t byte, Machine& machine) const override {
    frame.at[0] = machine.next(frame.at[0], byte);
    return frame.at[0] != kDead;
  }

 private:
  const Rule* inner_;
};

}  // namespace

void ForwardRule::define(const Rule* rule) {
  OUTRIDER_ASSERT(rule);
  rule_ = rule;
}

void ForwardRule::expand(const Frame& /*frame*/, Closure& closure) const { closure.go({rule_}); }

const Rule* Rules::cases(std::vector<Case> all) {
  return all.empty() ? nullptr : make<CasesRule>(std::move(all));
}

const Rule* Rules::sequence(std::vector<const Rule*> parts) {
  if (std::ranges::count(parts, nullptr) > 0) return nullptr;
  if (parts.size() <= 1) return parts.empty() ? literal("") : parts[0];
  return make<SequenceRule>(std::move(parts));
}

const Rule* Rules::between(std::string_view before, const Rule* inside, std::string_view after) {
  if (!after.empty()) inside = sequence({inside, literal(after)});
  return inside && !before.empty() ? cases({{std::string(before), inside}}) : inside;
}

const Rule* Rules::one_of(std::vector<const Rule*> choices) {
  std::erase(choices, nullptr);
  if (choices.size() <= 1) return choices.empty() ? nullptr : choices[0];
  return make<ChoiceRule>(std::move(choices));
}

const Rule* Rules::repeat(const Rule* rule, std::uint32_t min, std::uint32_t max) {
  if (!rule) return min == 0 ? literal("") : nullptr;
  return make<ListRule>(List{.rest = {{rule}}, .min = min, .max = max});
}

const Rule* Rules::any_number_of(const Rule* rule) { return repeat(rule, 0, kUnbounded); }

const Rule* Rules::shortest(const Rule* rule) { return rule ? make<ShortestRule>(rule) : nullptr; }

}  // namespace outrider::grammar
