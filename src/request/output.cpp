#include "request/output.h"

#include <iterator>

namespace outrider {
namespace {

template <class T>
void extend(std::vector<T>& list, std::vector<T> more) {
  list.insert(list.end(), std::move_iterator(more.begin()), std::move_iterator(more.end()));
}

}  // namespace

std::string_view name_of(Finish finish) {
  constexpr std::string_view kNames[] = {"stop", "length", "tool_calls", "error"};
  return kNames[static_cast<int>(finish)];
}

void Output::append(Output more) {
  text += more.text;
  reasoning += more.reasoning;
  for (CallPart& part : more.calls) append(std::move(part));
  extend(tokens, std::move(more.tokens));
  extend(prompt_logprobs, std::move(more.prompt_logprobs));
  extend(rounds, std::move(more.rounds));
  ending = std::move(more.ending);
}

void Output::append(CallPart part) {
  if (!calls.empty() && calls.back().index == part.index) {
    calls.back().arguments += part.arguments;
    calls.back().complete = part.complete;
  } else {
    calls.push_back(std::move(part));
  }
}

}  // namespace outrider
