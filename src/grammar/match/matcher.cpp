#include "grammar/match/matcher.h"

#include <algorithm>
#include <utility>

#include "grammar/limits.h"
#include "grammar/match/token_rule.h"

namespace outrider::grammar {
namespace {

constexpr std::size_t kUsualMachineBytes = 4 << 20;
constexpr std::size_t kCostlySteps = 10'000;
constexpr std::size_t kMaxCostlyMasks = 32;

}  // namespace

Matcher::Matcher(std::shared_ptr<const Grammar> grammar, std::stop_token cancelled)
    : grammar_(std::move(grammar)), cancelled_(std::move(cancelled)) {}

State Matcher::state() {
  if (!machine_) restart();
  return states_.back();
}

bool Matcher::is_complete() {
  const State here = state();
  return machine_->accepts(here);
}

// Most states were made for tokens that were never drawn. Reading the output again drops them.
void Matcher::restart() {
  costly_masks_.clear();
  machine_.emplace(cancelled_);
  states_ = {machine_->start(grammar_->root)};
  for (const Token token : std::exchange(tokens_, {})) accept(token);
  restart_bytes_ = std::min(kUsualMachineBytes + 4 * machine_->bytes(),
                            kMaxMatcherBytes / 2 + machine_->bytes() / 2);
}

bool Matcher::accept(Token token) {
  const std::string_view spelling = grammar_->masks->trie().spelling(token);
  if (spelling.empty()) return false;
  const State here = state();
  const State whole = machine_->next_by(here, [&](Frame& frame) {
    const auto* rule = dynamic_cast<const TokenRule*>(frame.rule);
    TokenRule::move_past(frame);
    return rule && rule->takes(token);
  });
  const State next = machine_->unite(whole, machine_->next(here, spelling));
  if (next == kDead) return false;
  tokens_.push_back(token);
  states_.push_back(next);
  return true;
}

void Matcher::roll_back(std::size_t tokens) {
  tokens_.resize(tokens_.size() - tokens);
  states_.resize(states_.size() - tokens);
}

void Matcher::fill(Mask mask) {
  if (const auto known = costly_masks_.find(state()); known != costly_masks_.end()) {
    std::ranges::copy(known->second, mask.begin());
    return;
  }
  if (machine_->bytes() > restart_bytes_) restart();
  if (grammar_->masks->fill(*machine_, states_.back(), grammar_->number, mask) < kCostlySteps)
    return;
  if (costly_masks_.size() == kMaxCostlyMasks) costly_masks_.erase(std::prev(costly_masks_.end()));
  costly_masks_[states_.back()].assign(mask.begin(), mask.end());
}

std::string Matcher::forced_text(std::size_t max_bytes) {
  std::string text;
  for (State here = state(); text.size() < max_bytes && !machine_->accepts(here);) {
    std::optional<std::uint8_t> only;
    for (int i = 0; i < 256; ++i) {
      const auto byte = static_cast<std::uint8_t>(' ' + i);  // the likely ones first
      if (machine_->next(here, byte) == kDead) continue;
      if (only) return text;
      only = byte;
    }
    if (!only) break;
    here = machine_->next(here, *only);
    text += static_cast<char>(*only);
  }
  return text;
}

}  // namespace outrider::grammar
