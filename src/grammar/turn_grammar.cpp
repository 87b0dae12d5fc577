#include "grammar/turn_grammar.h"

#include <algorithm>

#include "base/error.h"
#include "grammar/call_rule.h"
#include "grammar/rules.h"
#include "grammar/spelling.h"
#include "parsers/json_text.h"

namespace outrider {
namespace {

using namespace rules;
using enum Mark;

// Reasoning is part of the grammar, as text that only its closing marker ends. So the answer's
// masks start at the right token wherever in a draft that falls, and roll back with it.
class TurnRule {
 public:
  TurnRule(const Turn& turn, const Tokenizer& tokenizer)
      : turn_(turn), tools_(turn.request.tools), markers_(tokenizer, turn.format) {
    ValueRules values(tokenizer);
    if (turn.request.answer && !tools_.demands_call())
      answer_ = values.answer(*turn.request.answer);
    if (turn.format.tools == ToolFormat::kNone) return;
    std::vector<Json> calls;
    for (std::size_t i = 0; i < tools_.tools.size(); ++i) {
      const Tool& tool = tools_.tools[i];
      if (tools_.choice == ToolChoice::kNamed && tool.name != tools_.name) continue;
      Json call = call_rule(tool, turn.format.tools, markers_, values,
                            fmt::format("tools[{}].function.parameters", i));
      calls.push_back(has_messages(turn.format) ? message(tool.name, std::move(call)) : call);
    }
    call_ = one_of(std::move(calls));
  }

  Json build() const { return has_messages(turn_.format) ? turn_of_messages() : turn_of_tags(); }

 private:
  std::string spelled(Mark mark) const { return spelling(*markers_.find(mark)); }

  Json text_before(std::initializer_list<Mark> marks) const {
    std::vector<std::string> excluded;
    for (const Mark mark : marks) {
      if (markers_.find(mark)) excluded.push_back(spelled(mark));
    }
    return text_without(excluded);
  }

  // Only calls are constrained, and the model need make none.
  bool text_is_free() const { return answer_.is_null() && !tools_.demands_call(); }

  Json calls(Json separator) const {
    if (!tools_.parallel || tools_.choice == ToolChoice::kNamed) return call_;
    return sequence({call_, any_number_of(sequence({std::move(separator), call_}))});
  }

  Json turn_of_tags() const {
    const ReasoningFormat reasoning = turn_.format.reasoning;
    const bool may_open = reasoning == ReasoningFormat::kMistral;
    if (turn_.first == Section::kContent && !may_open) return content(/*after_reasoning=*/false);

    const Marker* block = markers_.find(kBlockOpen);
    const bool call_ends_it = block && block->text == call_that_ends_reasoning(reasoning);
    std::vector<Json> endings{sequence({literal(spelled(kThinkClose)), content(!may_open)})};
    if (call_ends_it && !call_.is_null()) endings.push_back(from_first_call());
    if (text_is_free()) endings.push_back(literal(""));
    Json thought = sequence(
        {call_ends_it ? text_before({kThinkClose, kBlockOpen}) : text_before({kThinkClose}),
         one_of(std::move(endings))});
    if (turn_.first == Section::kReasoning) return thought;
    return one_of({sequence({literal(spelled(kThinkOpen)), std::move(thought)}), content(false)});
  }

  Json content(bool after_reasoning) const {
    if (call_.is_null()) return answer_;
    if (text_is_free() && turn_.format.tools == ToolFormat::kLlamaJson) {
      const Json prose = sequence({pattern(R"(\s*[^{\s])"), text_without({})});
      return one_of({from_first_call(), prose, literal("")});
    }
    if (text_is_free()) return sequence({text_between_calls(), maybe(from_first_call())});
    Json only_calls = from_first_call();
    if (after_reasoning) only_calls = sequence({pattern("\\n{0,2}"), std::move(only_calls)});
    return answer_.is_null() ? only_calls : one_of({answer_, std::move(only_calls)});
  }

  Json text_between_calls() const { return text_before({kBlockOpen, kCallOpen, kThinkOpen}); }

  Json from_first_call() const {
    const ToolFormat format = turn_.format.tools;
    if (format == ToolFormat::kLlamaJson) {
      const Marker* tag = markers_.find(kBlockOpen);
      const Json plain = calls(literal("; "));
      return tag->token ? sequence({maybe(literal(spelling(*tag))), plain}) : plain;
    }
    if (text_is_free()) return sequence({calls(text_between_calls()), text_between_calls()});
    return calls(format == ToolFormat::kMistral ? literal("") : maybe(literal("\n")));
  }

  Json message(std::string_view recipient, Json body) const {
    return sequence(
        {literal(fmt::format(" to={}{}", recipient, spelled(kMessageBody))), std::move(body)});
  }

  Json turn_of_messages() const {
    const Json next = literal(spelled(kMessageEnd) + spelled(kMessageStart) + "assistant");
    const Json body = text_before({kMessageEnd, kMessageStart, kMessageBody});
    const Json& answer = text_is_free() ? body : answer_;
    const Json only_calls = call_.is_null() ? call_ : calls(next);

    Json to_user = answer;
    if (text_is_free()) to_user = sequence({body, maybe(sequence({next, only_calls}))});
    if (turn_.first == Section::kContent) {
      return answer.is_null() ? sequence({next, only_calls}) : to_user;
    }

    std::vector<Json> endings;
    if (!call_.is_null()) endings.push_back(only_calls);
    if (!answer.is_null()) {
      endings.push_back(sequence(
          {maybe(literal(" to=user")), literal(spelled(kMessageBody)), std::move(to_user)}));
    }
    // Under a budget, a second round of reasoning could only be closed again, for ever.
    const Json thought = sequence({message("self", body), next});
    const bool thinks_once = turn_.request.thinking_budget.has_value();
    std::vector<Json> parts;
    if (turn_.first == Section::kReasoning) parts = {body, next};
    if (!thinks_once) parts.push_back(any_number_of(thought));
    if (thinks_once && turn_.first == Section::kHeader) parts.push_back(maybe(thought));
    parts.push_back(one_of(std::move(endings)));
    return sequence(std::move(parts));
  }

  const Turn& turn_;
  const ToolUse& tools_;
  Markers markers_;
  Json answer_;  // null if there is none to fit
  Json call_;    // null if no call may be made
};

}  // namespace

bool Turn::needs_grammar() const {
  if (request.answer || request.tools.demands_call()) return true;
  return format.tools != ToolFormat::kNone &&
         std::ranges::any_of(request.tools.tools, &Tool::strict);
}

std::string Turn::field() const {
  return request.answer && !request.tools.demands_call() ? request.answer->field : "tools";
}

std::string Turn::cache_key() const {
  const ToolUse& tools = request.tools;
  Json key{format.reasoning, format.tools, first,         request.thinking_budget.has_value(),
           tools.choice,     tools.name,   tools.parallel};
  if (request.answer) key.push_back(Json::array({request.answer->kind, request.answer->source}));
  for (const Tool& tool : tools.tools) {
    key.push_back(
        Json::array({tool.name, tool.strict, tool.parameters ? *tool.parameters : Json()}));
  }
  return spaced_json(key);
}

std::string Turn::structural_tag(const Tokenizer& tokenizer) const {
  return spaced_json({{"type", "structural_tag"}, {"format", TurnRule(*this, tokenizer).build()}});
}

}  // namespace outrider
