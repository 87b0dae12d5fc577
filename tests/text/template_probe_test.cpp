// What is done for a template that would leave something out.

#include <gmock/gmock.h>

#include "chat_fixtures.h"
#include "support/errors.h"

namespace outrider::testing {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kAgent = R"({"tools": [{"function": {"name": "f", "description": "d"}}],
    "messages": [{"role": "user", "content": "a"},
      {"role": "assistant", "content": "b", "tool_calls": [
          {"id": "1", "function": {"name": "f", "arguments": "{\"x\": 1}"}}]},
      {"role": "tool", "content": "c", "tool_call_id": "1"}, {"role": "tool", "content": "e"}]})";

const std::string kToolsText =
    "You can call these functions:\n{\"name\": \"f\", \"description\": \"d\"}\n"
    "To call one, reply with only:\n{\"name\": \"NAME\", \"parameters\": {\"KEY\": \"VALUE\"}}\n"
    "Once you have the result, or if you need none, answer in plain text.";
const std::string kCallText = "(assistant b\n{\"name\": \"f\", \"parameters\": {\"x\": 1}})";

std::string showing(std::string_view condition, std::string_view before = "") {
  return fmt::format(
      "{}{{% for m in messages if {} %}}({{{{ m.role }}}} {{{{ m.content }}}}){{% endfor %}}",
      before, condition);
}

TEST(Fallbacks, ShowToolsAndCallsInTheMessages) {
  EXPECT_EQ(prompt(with_template(showing("true")), kAgent),
            "(system " + kToolsText + ")(user a)" + kCallText + "(tool c)(tool e)");
}

TEST(Fallbacks, UseTheUsersTurnForRolesThatAreDroppedOrRefused) {
  for (const char* condition : {"m.role in ['user', 'assistant']",
                                "m.role in ['user', 'assistant'] or raise_exception('No')"}) {
    EXPECT_EQ(prompt(with_template(showing(condition)), kAgent),
              "(user " + kToolsText + "\n\na)" + kCallText +
                  "(user Result of f:\nc\n\nResult of the call:\ne)");
  }
}

TEST(Fallbacks, SeparateCallsForATemplateThatTakesOneAtATime) {
  constexpr std::string_view kRequest = R"({"messages": [{"role": "user", "content": "a"},
      {"role": "assistant", "content": "b", "tool_calls": [
          {"id": "1", "function": {"name": "f", "arguments": {"x": 1}}},
          {"id": "2", "function": {"name": "f", "arguments": {"x": 2}}}]},
      {"role": "tool", "content": "stray"}, {"role": "tool", "content": "two", "tool_call_id": "2"},
      {"role": "tool", "content": "one", "tool_call_id": "1"}]})";
  for (const std::string check : {"", "{{ raise_exception('One!') if m.tool_calls[1:] }}"}) {
    const TextCodec codec =
        with_template("{% for m in messages %}({{ m.content }}{% if m.tool_calls %}" + check +
                      "{{ m.tool_calls[0].function.arguments }}{% endif %}){% endfor %}");
    EXPECT_EQ(prompt(codec, kRequest), "(a)(b{'x': 1})(one)({'x': 2})(two)(stray)");
  }
}

TEST(Fallbacks, KeepSystemMessagesAndDocuments) {
  constexpr std::string_view kRequest = R"({"documents": [{"text": "d"}], "messages": [
      {"role": "user", "content": "a"}, {"role": "system", "content": "s"}]})";
  EXPECT_EQ(prompt(with_template(showing("m.role != 'system' or m == messages[0]")), kRequest),
            "(system s\n\nUse these documents:\n{\"text\": \"d\"})(user a)");
  EXPECT_EQ(prompt(with_template(showing("m.role != 'system'", "{{ documents }}")), kRequest),
            "[{'text': 'd'}](user s\n\na)");
}

TEST(Fallbacks, PreferTheTemplatesOwnPlaceForTools) {
  const char* tools =
      "{% if messages[0].role == 'system' %}{{ tools[0].function.name }}{% endif %}";
  EXPECT_EQ(prompt(with_template(showing("true", tools)), kHelloWithTool), "f(system )(user Hi)");
}

TEST(Fallbacks, EndInARefusalIfToolsAreStillLeftOut) {
  EXPECT_THAT(error_of([] { prompt(with_template("nothing"), kHelloWithTool); }),
              HasSubstr("tools: the chat template leaves them out"));
}

TEST(TurnEnd, IsTheControlTokenThatFollowsAnAnswer) {
  const auto end_of = [](const std::string& turn) {
    const TextCodec codec = with_template("{% for m in messages %}" + turn + "{% endfor %}");
    return std::string(codec.tokenizer->bytes(codec.chat->turn_end().value_or(-1)));
  };
  EXPECT_EQ(end_of("<|im_start|>{{ m.content }} <|im_end|>\n"), "<|im_end|>");
  EXPECT_EQ(end_of("<|im_start|>{{ m.content }}"), "<|im_start|>");
  EXPECT_EQ(end_of("{{ m.content }}{{ '<|endoftext|>' if loop.last else '<|im_end|>' }}"),
            "<|endoftext|>");
  EXPECT_EQ(end_of("{{ m.reasoning }}<|im_end|>{{ m.content }}<|im_end|><|endoftext|>"),
            "<|endoftext|>");
  EXPECT_EQ(end_of("{{ m.content }}\nEnd<|im_end|>"), "");
}

// What the template prints for each effort, from "none" to "max".
std::string efforts_under(const std::string& source) {
  const TextCodec codec = with_template(source);
  Json request = parse_json(kHello, "request");
  std::string printed;
  for (const std::string_view effort : kReasoningEfforts) {
    request["reasoning_effort"] = effort;
    printed += encode(codec, request).text + " ";
  }
  return printed;
}

TEST(Efforts, MoveToTheNearestThatTheTemplateKnows) {
  EXPECT_EQ(
      efforts_under("{{ reasoning_effort if reasoning_effort in ['low', 'high'] else 'max' }}"),
      "low low low high high max max ");
  EXPECT_EQ(efforts_under("{{ 'brief' if reasoning_effort == 'low' else 'usual' }}"),
            "brief brief brief usual usual usual usual ");
  EXPECT_EQ(efforts_under("{{ 'long' if reasoning_effort == 'high' else 'usual' }}"),
            "usual usual usual usual long long long ");
  EXPECT_EQ(
      efforts_under(
          "{{ 'off' if not enable_thinking else 'lo' if reasoning_effort == 'low' else 'max' }}"),
      "off lo lo lo max max max ");
  EXPECT_EQ(efforts_under("{{ reasoning_effort }}"), "none minimal low medium high xhigh max ");
}

}  // namespace
}  // namespace outrider::testing
