#include "request/stop_strings.h"

#include <algorithm>
#include <utility>

namespace outrider {
namespace {

class StopStringConstraint final : public Constraint {
 public:
  StopStringConstraint(std::unique_ptr<Constraint> inner, Detokenizer detokenizer,
                       StopScanner scanner)
      : inner_(std::move(inner)),
        detokenizer_(std::move(detokenizer)),
        scanner_(std::move(scanner)) {}

  Status status() override { return inner_ ? inner_->status() : Status::kReady; }

  std::span<const std::uint32_t> allowed(std::span<const Token> drafts) override {
    return inner_ ? inner_->allowed(drafts) : std::span<const std::uint32_t>();
  }

  std::vector<Token> forced() override { return inner_ ? inner_->forced() : std::vector<Token>(); }

  bool advance(Token token) override {
    return scanner_.scan(detokenizer_.push(token)) || (inner_ && inner_->advance(token));
  }

 private:
  std::unique_ptr<Constraint> inner_;
  Detokenizer detokenizer_;
  StopScanner scanner_;
};

}  // namespace

StopScanner::Pattern::Pattern(std::string stop) : text(std::move(stop)), border(text.size() + 1) {
  for (std::size_t length = 2; length <= text.size(); ++length) {
    border[length] = next(border[length - 1], text[length - 1]);
  }
}

std::size_t StopScanner::Pattern::next(std::size_t state, char byte) const {
  while (state > 0 && (state == text.size() || text[state] != byte)) state = border[state];
  return state + (text[state] == byte);
}

StopScanner::StopScanner(const std::vector<std::string>& stops, int min_tokens)
    : patterns_(std::make_shared<const std::vector<Pattern>>(stops.begin(), stops.end())),
      matched_(stops.size()),
      exempt_tokens_(min_tokens) {}

std::optional<StopScanner::Match> StopScanner::scan(std::string_view text) {
  const bool exempt = exempt_tokens_ > 0;
  exempt_tokens_ -= exempt;
  for (std::size_t i = 0; i < text.size(); ++i) {
    for (std::size_t index = 0; index < matched_.size(); ++index) {
      const Pattern& pattern = (*patterns_)[index];
      matched_[index] = pattern.next(matched_[index], text[i]);
      if (matched_[index] == pattern.text.size() && !exempt) {
        return Match{pattern.text, text.size() - i - 1};
      }
    }
  }
  return std::nullopt;
}

std::size_t StopScanner::undecided() const {
  return matched_.empty() ? 0 : std::ranges::max(matched_);
}

std::unique_ptr<Constraint> with_stop_strings(std::unique_ptr<Constraint> inner,
                                              Detokenizer detokenizer, StopScanner scanner) {
  return std::make_unique<StopStringConstraint>(std::move(inner), std::move(detokenizer),
                                                std::move(scanner));
}

}  // namespace outrider
