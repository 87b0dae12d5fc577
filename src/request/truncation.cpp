#include "request/truncation.h"

#include <algorithm>
#include <span>

#include "base/json.h"

namespace outrider {
namespace {

// How many tokens at each end of `tokens` are those that the tokenizer adds to any text.
std::pair<std::size_t, std::size_t> frame_of(const Tokenizer& tokenizer,
                                             const std::vector<Token>& tokens) {
  const std::vector<Token> frame = tokenizer.encode("", /*add_special_tokens=*/true);
  const std::size_t before = std::ranges::mismatch(frame, tokens).in1 - frame.begin();
  const std::size_t after = frame.size() - before;
  const bool ends_so = after <= tokens.size() && std::ranges::equal(std::span(frame).last(after),
                                                                    std::span(tokens).last(after));
  return {before, ends_so ? after : 0};
}

}  // namespace

PromptCut PromptCut::read(const Field& body, std::size_t fitting) {
  constexpr std::string_view kSides[] = {"left", "right"};
  PromptCut cut{.keeps_start = body["truncation_side"].one_of(kSides) == "right"};
  const Field field = body["truncate_prompt_tokens"];
  if (const auto count = field.integer(-1)) {
    if (count == 0) field.expected("a count above 0, or -1 for as many as fit");
    cut.kept = count == -1 ? fitting : *count;
  }
  return cut;
}

bool PromptCut::apply(std::vector<Token>& tokens, const Tokenizer* framer) const {
  if (!kept || tokens.size() <= *kept) return false;
  auto [before, after] =
      framer != nullptr ? frame_of(*framer, tokens) : std::pair<std::size_t, std::size_t>();
  if (before + after > *kept) before = after = 0;
  const std::size_t start = keeps_start ? *kept - after : before;
  const auto first = tokens.begin() + static_cast<std::ptrdiff_t>(start);
  tokens.erase(first, first + static_cast<std::ptrdiff_t>(tokens.size() - *kept));
  return true;
}

Json without_old_turns(const Json& messages, FunctionRef<bool(const Json&)> fits) {
  const auto all = std::span(messages.get_ref<const Json::array_t&>());
  const auto is_from = [&](std::size_t i, std::string_view role) { return all[i]["role"] == role; };
  const std::size_t first = is_from(0, "system") ? 1 : 0;
  std::vector<std::size_t> starts;
  for (std::size_t i = first; i < all.size(); ++i) {
    if (!is_from(i, "tool")) starts.push_back(i);
  }
  if (starts.empty()) return messages;

  const auto kept_from = [&](std::size_t start) {
    Json::array_t kept(all.begin(), all.first(first).end());
    std::size_t request = start;
    while (request > first && !is_from(request, "user")) --request;
    if (request != start && is_from(request, "user")) kept.push_back(all[request]);
    kept.insert(kept.end(), all.subspan(start).begin(), all.end());
    return Json(std::move(kept));
  };
  return kept_from(*std::partition_point(starts.begin(), starts.end() - 1, [&](std::size_t start) {
    return !fits(kept_from(start));
  }));
}

}  // namespace outrider
