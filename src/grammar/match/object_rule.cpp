#include "grammar/match/object_rule.h"

#include <algorithm>
#include <string>
#include <utility>

namespace outrider::grammar {
namespace {

constexpr int kBytesPerIndex = 3;

// Of a frame.
enum Word : std::uint8_t {
  kCount,
  kPast,  // in listed order, how many members are behind; else a text of the indices written
  kIsSeparated,
};

class ObjectRule : public Rule {
 public:
  ObjectRule(std::vector<Member> members, Order order, const List& others, const Rule* separator)
      : members_(std::move(members)),
        order_(order),
        min_(others.min),
        max_(others.max),
        spare_keys_(others.rest.empty() ? 0 : others.distinct),
        separator_(separator),
        others_(others) {}

  void expand(const Frame& frame, Closure& closure) const override {
    const std::uint32_t count = frame.at[kCount];
    const std::vector<std::uint32_t> open = open_members(frame, closure.machine());
    const std::size_t required = std::ranges::count_if(
        open, [&](std::uint32_t index) { return members_[index].is_required; });
    if (!frame.at[kIsSeparated] && required == 0 && count + spare_keys_ >= min_) {
      closure.go(others_.after(count));
    }
    std::size_t later = open.size();
    for (const std::uint32_t index : open) {
      const Member& member = members_[index];
      later = order_ == Order::kListed ? later - 1 : open.size() - 1;
      if (count + required + !member.is_required <= max_ &&
          count + 1 + later + spare_keys_ >= min_) {
        if (count > 0 && !frame.at[kIsSeparated]) {
          return closure.call({separator_}, {this, {count, frame.at[kPast], true}});
        }
        closure.call({member.rule}, after(frame, index, closure.machine()));
      }
      if (member.is_required && order_ == Order::kListed) return;
    }
  }

 private:
  std::vector<std::uint32_t> open_members(const Frame& frame, const Machine& machine) const {
    std::vector<bool> is_written(members_.size());
    const std::string indices = order_ == Order::kAny ? machine.text(frame.at[kPast]) : "";
    for (std::size_t at = 0; at < indices.size(); at += kBytesPerIndex) {
      std::uint32_t index = 0;
      for (int i = 0; i < kBytesPerIndex; ++i)
        index |= static_cast<std::uint8_t>(indices[at + i]) << 8 * i;
      is_written[index] = true;
    }
    std::vector<std::uint32_t> open;
    for (std::uint32_t index = order_ == Order::kAny ? 0 : frame.at[kPast]; index < members_.size();
         ++index) {
      if (!is_written[index]) open.push_back(index);
    }
    return open;
  }

  Frame after(const Frame& frame, std::uint32_t index, Machine& machine) const {
    std::uint32_t count = frame.at[kCount] + 1;
    if (max_ == kUnbounded) count = std::min(count, std::max(min_, 1U));
    if (order_ == Order::kListed) return {this, {count, index + 1}};
    TextId indices = frame.at[kPast];
    for (int i = 0; i < kBytesPerIndex; ++i) indices = machine.append(indices, index >> 8 * i);
    return {this, {count, indices}};
  }

  std::vector<Member> members_;
  Order order_;
  std::uint32_t min_;
  std::uint32_t max_;
  std::size_t spare_keys_;
  const Rule* separator_;
  ListRule others_;
};

}  // namespace

const Rule* object_rule(std::vector<Member> members, Order order, List others, Rules& rules) {
  std::erase_if(members, [](const Member& member) { return !member.rule && !member.is_required; });
  std::erase_if(others.rest, [](const List::Item& item) { return !item.head || !item.tail; });
  if (std::ranges::count(members, nullptr, &Member::rule) > 0) return nullptr;
  if (members.size() + (others.rest.empty() ? 0 : others.distinct) < others.min) return nullptr;
  return rules.make<ObjectRule>(std::move(members), order, others, rules.literal(others.separator));
}

}  // namespace outrider::grammar
