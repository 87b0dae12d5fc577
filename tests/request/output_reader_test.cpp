#include "request/output_reader.h"

#include <gtest/gtest.h>

#include "base/json.h"
#include "parsers/byte_tokenizer.h"
#include "parsers/parsed_output.h"

namespace outrider {
namespace {

struct Stopped {
  ParsedOutput output;
  std::string unread;  // what the engine would not have generated
};

Stopped read_until(const std::string& stop, const std::string& text) {
  const testing::ByteTokenizer tokenizer({"<think>", "</think>", "<tool_call>", "</tool_call>"});
  const auto options = std::make_shared<const DecodingOptions>(
      DecodingOptions{.stops = StopScanner({stop}, 0),
                      .format = {ReasoningFormat::kQwen3, ToolFormat::kQwenXml},
                      .tools = {.tools = {{.name = "f"}}, .choice = ToolChoice::kAuto}});
  const auto constraint = with_stop_strings(nullptr, tokenizer, options, {});
  OutputReader reader(tokenizer, *options, {});
  Stopped result{.unread = text};
  for (const Token token : tokenizer.encode(text)) {
    result.output.append(reader.push(token));
    result.unread.erase(0, tokenizer.bytes(token).size());
    if (constraint->advance(token)) break;
  }
  result.output.append(reader.finish(OutputEnd::kByModel, std::nullopt));
  return result;
}

constexpr const char* kCall =
    "<tool_call>\n<function=f>\n<parameter=a>\nQ:\n\nb\n</parameter>\n</function>\n</tool_call>";

TEST(StopStrings, ApplyToTheAnswerAndNotToReasoning) {
  const Stopped found = read_until("Q:", "<think>Q: sum?</think>Four.Q: next");
  EXPECT_EQ(found.output, (ParsedOutput{"Q: sum?", "Four."}));
  EXPECT_EQ(found.unread, " next");
  EXPECT_EQ(read_until("ab", "<think>a</think>b").output, (ParsedOutput{"a", "b"}));
}

TEST(StopStrings, PassOverTheBlanksBetweenReasoningAndAnswer) {
  EXPECT_EQ(read_until("\n", "<think>a</think>\n\nFour.\nMore").output.content, "\n\nFour.");
  EXPECT_EQ(read_until("\n", "\nFour.").output.content, "");
  EXPECT_EQ(read_until("\n", "Four.\n").output.content, "Four.");
}

TEST(StopStrings, LeaveCallsWhole) {
  for (const char* stop : {"Q:", "\n\n"}) {
    EXPECT_EQ(read_until(stop, std::string("Look Q\n\n") + kCall).output,
              (ParsedOutput{"", "Look Q", {{"f", R"({"a": "Q:\n\nb"})"}}}));
  }
}

TEST(StopStrings, StopAtAMarkerThatTheySpell) {
  const Stopped thought = read_until("</think>", "<think>a</think>b");
  EXPECT_EQ(thought.output, (ParsedOutput{"a"}));
  EXPECT_EQ(thought.unread, "b");
  const Stopped called = read_until("\n</tool_call>", std::string(kCall) + kCall);
  EXPECT_EQ(called.output.calls.size(), 1);
  EXPECT_EQ(called.unread, kCall);
}

}  // namespace
}  // namespace outrider
