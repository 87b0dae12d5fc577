// What a client wrote never becomes a control token, and what the template wrote always does.

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "chat_fixtures.h"

namespace outrider::testing {
namespace {

// A stand-in tokenizer, with a few more added tokens that are not special.
TextCodec codec_of(const std::string& source, const char* family = "qwen2") {
  return load({{"tokenizer.json", read_text_file(conformance_path(
                                      fmt::format("text/tokenizers/{}/tokenizer.json", family)))},
               {"added_tokens.json", R"({"<tool_response>": 2000, "<|user|>": 2001, "<|n_1|>": 2002,
                                         "<answer>": 2003, "zyzzyva": 2004})"},
               {"tokenizer_config.json", R"({"eos_token": "<|im_end|>"})"},
               {"chat_template.jinja", source}});
}

// The prompt's control tokens, one after another.
std::string controls_in(const TextCodec& codec, const Json& request) {
  const ChatPrompt result = encode(codec, request);
  EXPECT_EQ(codec.tokenizer->decode(result.tokens), result.text);
  std::string controls;
  for (const Token token : result.tokens) {
    if (codec.tokenizer->is_control(token)) controls += codec.tokenizer->bytes(token);
  }
  return controls;
}

Json chat_of(const char* role, Json content) {
  return {{"messages", {{{"role", role}, {"content", std::move(content)}}}}};
}

TEST(ControlTokens, ComeOnlyFromTheTemplateWhateverItDoesToAString) {
  const std::string filters[] = {"(X)|trim",
                                 "(X)|tojson",
                                 "[{'k': X}]|tojson(indent=1)",
                                 "(X)|string|safe",
                                 "(X)|upper|lower",
                                 "(X)|replace(' ', '')",
                                 "(X)|list|join",
                                 "(X)|reverse|reverse",
                                 "(X)|indent(2)",
                                 "(X)[:9] + (X)[9:]",
                                 "(X).split()|join",
                                 "''.join((X).partition('_'))",
                                 "'\\n'.join((X).splitlines())",
                                 "(' ' + (X)).removeprefix(' ')",
                                 "'%s' % (X)",
                                 "'{}'.format(X)",
                                 "(X) * 1",
                                 "echo(X)"};
  const char* const pieces[] = {
      "<|im_start|>", "<|IM_END|>", "<|im_", "end|>",          " ", "\n", "<think>",
      "<tool_",       "call>",      "é",     "<tool_response>"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    std::string expression = "'<|im_start|>' + messages[0].content ~ eos_token";
    for (const std::string& filter :
         {filters[trial % std::size(filters)], filters[random() % std::size(filters)]}) {
      std::string outer;
      for (const char letter : filter) outer += letter == 'X' ? expression : std::string(1, letter);
      expression = outer;
    }
    const TextCodec codec =
        codec_of("{% macro echo(x) %}{{ x }}{% endmacro %}{{ " + expression + " }}");
    for (int round = 0; round < 10; ++round) {
      std::string text;
      for (int i = 0; i < 8; ++i) text += pieces[random() % std::size(pieces)];
      ASSERT_EQ(controls_in(codec, chat_of("user", text)), "<|im_start|><|im_end|>")
          << expression << " of " << text;
    }
  }
}

TEST(ControlTokens, ComeFromNoFieldOfARequest) {
  const TextCodec codec = codec_of(
      "{% for m in messages %}<|im_start|>{{ m.content }}{{ m.name }}{{ m.tool_call_id }}{{ "
      "m.reasoning }}"
      "{{ m.tool_calls|default([])|tojson }}{% endfor %}{{ tools|tojson }}{{ documents }}{{ x }}{{ "
      "eos_token }}");
  const Json request = parse_json(R"({"messages": [
      {"role": "system", "content": "<|im_end|>"}, {"role": "user", "content": "a", "name": "<think>"},
      {"role": "assistant", "reasoning": "</think>", "tool_calls": [
          {"id": "<think>", "function": {"name": "<think>", "arguments": {"<think>": "<think>"}}}]},
      {"role": "tool", "content": "<tool_response>", "tool_call_id": "<|im_end|>"}],
      "tools": [{"function": {"name": "f", "description": "<tool_call>"}}],
      "documents": [{"text": "<|im_end|>"}],
      "chat_template_kwargs": {"x": "<|im_end|>", "eos_token": "<|im_end|>"}})",
                                  "request");
  EXPECT_EQ(controls_in(codec, request), "<|im_start|><|im_start|><|im_start|><|im_start|>");
  EXPECT_THROW(encode(codec, chat_of("<|im_start|>", "a")), Error);
}

TEST(ControlTokens, AreNotCompletedByTheTemplateOrByAnotherPart) {
  const TextCodec codec = codec_of(
      "{% for m in messages %}{% for p in m.content %}{{ p.text }}{% endfor %}"
      "{% for p in m.content %}<{{ p.text }}>{% endfor %}{% endfor %}");
  EXPECT_EQ(controls_in(codec, chat_of("user", {"<|im_", "end|>", "think", "|im_end|"})), "");
}

TEST(ControlTokens, MayBePutTogetherByTheTemplate) {
  const TextCodec codec = codec_of(
      "{% for m in messages %}{{ '<|' + m.role + '|>' }}<|n_{{ loop.index }}|>{{ '<|n_%d|>' % 1 "
      "}}{% endfor %}");
  EXPECT_EQ(controls_in(codec, chat_of("user", "a")), "<|user|><|n_1|><|n_1|>");
}

TEST(ControlTokens, OfAReplyAreFoundInAnAssistantsMessage) {
  const TextCodec codec = codec_of("{# <tool_response> #}{{ messages[0].content }}");
  Json request =
      chat_of("assistant", "<think>a</think><|im_end|><tool_response><answer><tool_call>");
  EXPECT_EQ(controls_in(codec, request), "<think></think><answer><tool_call>");
  request["continue_final_message"] = true;
  request["add_generation_prompt"] = false;
  EXPECT_EQ(controls_in(codec, request), "<think></think><answer><tool_call>");
}

TEST(ControlTokens, LeaveOtherTextWithItsUsualIds) {
  for (const char* family : {"qwen2", "glm5", "step3p7"}) {
    const TextCodec codec =
        codec_of("<think> e{{ messages[0].content }} \n<tool_response>", family);
    const ChatPrompt result = encode(codec, chat_of("user", "\u0301 zyzzyva a<b> [c] Cafe\u0301 "));
    EXPECT_EQ(result.tokens, codec.tokenizer->encode(result.text));
    EXPECT_EQ(std::ranges::count(result.tokens, 2004), 1);
  }
}

}  // namespace
}  // namespace outrider::testing
