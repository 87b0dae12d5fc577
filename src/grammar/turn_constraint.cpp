#include "grammar/turn_constraint.h"

#include <algorithm>
#include <functional>

#include "grammar/spelling.h"
#include "text/tokenizer.h"

namespace outrider {
namespace {

constexpr std::size_t kMaxForcedBytes = 96;

// Stays at the end of the last draft path that it was asked about, so that the next question costs
// only the tokens in which its path differs.
class TurnConstraint : public Constraint {
 public:
  TurnConstraint(std::shared_ptr<const TurnLimits> limits, std::stop_token ended)
      : limits_(std::move(limits)),
        places_{ThinkingBudget::State::at(limits_->first)},
        mask_((limits_->vocab_size + 31) / 32) {
    if (limits_->grammar) matcher_.emplace(limits_->grammar, std::move(ended));
  }

  std::span<const std::uint32_t> allowed(std::span<const Token> drafts) override {
    // Nothing is drawn past the end of the output, so any mask will do there.
    if (!follow(drafts)) return {};
    if (const std::span<const Token> closer = owed(); !closer.empty()) {
      std::ranges::fill(mask_, 0);
      set(closer.front(), true);
      return mask_;
    }
    if (!matcher_) return {};
    matcher_->fill(mask_);
    if (ends_without_stop_token()) return {};
    apply_stop_tokens();
    return mask_;
  }

  std::vector<Token> forced() override {
    follow({});
    if (const std::span<const Token> closer = owed(); !closer.empty()) {
      return {closer.begin(), closer.end()};
    }
    if (!matcher_) return {};
    const std::string text = matcher_->forced_text(kMaxForcedBytes);
    if (text.empty()) return {};
    for (const Token token : tokens_of_spelled(*limits_->tokenizer, text)) {
      if (is_stop(token) || !owed().empty() || !push(token)) break;
    }
    return path_;
  }

  bool advance(Token token) override {
    if (path_.empty() || path_.front() != token) {
      if (!follow({&token, 1})) return true;
    }
    path_.erase(path_.begin());
    places_.erase(places_.begin());
    ++length_;
    if (!matcher_ || may_stop(length_)) return false;
    follow({});
    if (!matcher_->is_complete()) return false;
    matcher_->fill(mask_);
    return ends_without_stop_token();
  }

 private:
  // Whether the grammar takes all of `drafts`.
  bool follow(std::span<const Token> drafts) {
    const std::size_t shared = std::ranges::mismatch(path_, drafts).in1 - path_.begin();
    if (matcher_ && shared < path_.size()) {
      matcher_->roll_back(path_.size() - shared);
    }
    path_.resize(shared);
    places_.resize(shared + 1);
    return std::ranges::all_of(drafts.subspan(shared), [&](Token token) { return push(token); });
  }

  bool push(Token token) {
    if (matcher_ && !matcher_->accept(token)) return false;
    path_.push_back(token);
    places_.push_back(limits_->budget ? limits_->budget->after(places_.back(), token)
                                      : places_.back());
    return true;
  }

  std::span<const Token> owed() const {
    return limits_->budget ? limits_->budget->owed(places_.back()) : std::span<const Token>();
  }

  void apply_stop_tokens() {
    const bool is_complete = matcher_->is_complete();
    for (const Token token : limits_->stop_tokens) set(token, is_complete);
    // The only way on may be through a token that the request chose to stop at.
    if (allows_nothing()) matcher_->fill(mask_);
  }

  bool may_stop(std::size_t length) const {
    return !limits_->stop_tokens.empty() && length >= limits_->min_tokens;
  }

  bool ends_without_stop_token() {
    return !may_stop(length_ + path_.size()) && matcher_->is_complete() && allows_nothing();
  }

  bool is_stop(Token token) const { return std::ranges::count(limits_->stop_tokens, token) > 0; }
  bool allows_nothing() const { return std::ranges::none_of(mask_, std::identity()); }

  void set(Token token, bool allow) {
    if (token < 0 || token >= limits_->vocab_size) return;
    const std::uint32_t bit = 1U << (token % 32);
    mask_[token / 32] = allow ? mask_[token / 32] | bit : mask_[token / 32] & ~bit;
  }

  std::shared_ptr<const TurnLimits> limits_;
  std::optional<grammar::Matcher> matcher_;    // at the end of path_
  std::vector<Token> path_;                    // drafts after the output so far
  std::vector<ThinkingBudget::State> places_;  // after each prefix of path_, the empty one first
  std::vector<std::uint32_t> mask_;
  std::size_t length_ = 0;  // of the output
};

}  // namespace

std::unique_ptr<Constraint> make_turn_constraint(std::shared_ptr<const TurnLimits> limits,
                                                 std::stop_token ended) {
  return std::make_unique<TurnConstraint>(std::move(limits), std::move(ended));
}

}  // namespace outrider
