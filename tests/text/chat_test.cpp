#include <gtest/gtest.h>

#include <regex>
#include <set>

#include "chat_fixtures.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/chat/chat_template.h"

namespace outrider::testing {
namespace {

using ::testing::IsSubstring;

// A config that makes a control token of every tag in the template, so that one which the template
// wrote and the prompt lost would show in the ids.
std::string config_with_all_tags(const std::string& source, Json config) {
  const std::regex tag(R"(<[|/\w]+>|\[[/A-Z_]+\])");
  for (std::sregex_iterator found(source.begin(), source.end(), tag), end; found != end; ++found) {
    config["additional_special_tokens"].push_back(found->str());
  }
  return dump_json(config);
}

// Where the reference leaves out or refuses tools or calls, or gives a high effort for a low one.
const std::set<std::string> kBetterThanTheReference = {
    "templates/smollm2.jinja: tools",
    "templates/smollm2.jinja: dotted-tool-name",
    "templates/smollm2.jinja: tool-result",
    "templates/smollm2.jinja: argument-values",
    "templates/smollm2.jinja: results-out-of-order",
    "templates/llama3_1.jinja: results-out-of-order",
    "templates/glm5_3.jinja: effort-none",
    "templates/muse_glimmer.jinja: effort-none",
    "templates/muse_glimmer.jinja: effort-low",
    "templates/muse_glimmer_v2.jinja: effort-none",
    "templates/muse_glimmer_v2.jinja: effort-low"};

TEST(ChatConformance, EveryRendererMatchesTheReference) {
  const auto folder = reference_path("conformance/text");
  if (!folder) GTEST_SKIP() << kNoReferenceData;
  const Json file = read_json(*folder + "/templates.json");
  std::tm time{.tm_isdst = -1};
  strptime(file["now"].get<std::string>().c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  const std::time_t now = std::mktime(&time);
  for (const auto& [name, renderer] : file["renderers"].items()) {
    const std::string source = read_text_file(*folder + "/" + name);
    const bool is_tekken = name.ends_with("tekken.json");
    const TextCodec codec =
        is_tekken
            ? load({{"tekken.json", source}})
            : load_with_tokenizer({{"chat_template.jinja", source},
                                   {"tokenizer_config.json",
                                    config_with_all_tags(source, renderer["special_tokens"])}});
    if (!is_tekken) {
      EXPECT_EQ(chat::ChatTemplate(source, name).content_format == chat::ContentFormat::kParts,
                renderer["content_format"] == "openai")
          << name;
    }
    for (const auto& item : renderer["expected"].items()) {
      SCOPED_TRACE(name + ": " + item.key());
      const Json& expected = item.value();
      const bool is_better = kBetterThanTheReference.contains(name + ": " + item.key());
      ChatPrompt result;
      EXPECT_EQ(error_of([&] { result = encode(codec, file["requests"][item.key()], now); }),
                is_better ? "no error" : expected.value("error", "no error"));
      EXPECT_EQ(result.text == expected.value("prompt", ""), !is_better) << result.text;
      EXPECT_EQ(result.tokens, expected.value("ids", codec.tokenizer->encode(result.text)));
    }
  }
}

TEST(TextCodec, HasOnlyWhatTheFilesGive) {
  EXPECT_EQ(load({}).tokenizer, nullptr);
  const TextCodec bare = load_with_tokenizer({});
  EXPECT_NE(bare.tokenizer, nullptr);
  EXPECT_EQ(bare.chat, nullptr);
  EXPECT_EQ(bare.eos, std::nullopt);
}

TEST(TextCodec, TakesTheTemplateFromTheFirstPlaceThatHasOne) {
  Files files = {
      {"tokenizer_config.json",
       "\xef\xbb\xbf{\"chat_template\": \"config\",\r\n\"model_max_length\": Infinity}\r\n"}};
  EXPECT_EQ(prompt(load_with_tokenizer(files)), "config");
  files["chat_template.json"] = R"({"chat_template": "json"})";
  EXPECT_EQ(prompt(load_with_tokenizer(files)), "json");
  files["chat_template.jinja"] = "\xef\xbb\xbf{% if true %}\r\njinja\r\n{% endif %}\r\n";
  EXPECT_EQ(prompt(load_with_tokenizer(files)), "jinja\n");
  files["additional_chat_templates/tool_use.jinja"] = "{{ tools[0].function.name }}";
  EXPECT_EQ(prompt(load_with_tokenizer(files), kHelloWithTool), "f");
  EXPECT_EQ(prompt(load_with_tokenizer(files, {.chat_template = "{{ 'literal' }}"})), "literal");
  const TemporaryFolder folder;
  EXPECT_EQ(prompt(load_with_tokenizer(files, {.chat_template = folder.write("mine", "file")})),
            "file");
  EXPECT_THROW(load_with_tokenizer(files, {.chat_template = "absent.jinja"}), UsageError);
}

TEST(TextCodec, ChoosesFromANamedListOfTemplates) {
  const TextCodec codec = load_with_tokenizer({{"tokenizer_config.json", R"({"chat_template": [
      {"name": "rag", "template": "{{"}, {"name": "tool_use", "template": "{{ tools[0].function.name }}"},
      {"name": "default", "template": "plain"}]})"}});
  EXPECT_EQ(prompt(codec), "plain");
  EXPECT_EQ(prompt(codec, kHelloWithTool), "f");
}

TEST(TextCodec, ReadsNamedTokensInEitherForm) {
  const TextCodec codec = load_with_tokenizer(
      {{"special_tokens_map.json",
        R"({"bos_token": "<|im_start|>", "eos_token": "<|endoftext|>"})"},
       {"tokenizer_config.json", R"({"eos_token": {"content": "<|im_end|>"}, "pad_token": null})"},
       {"chat_template.jinja", "{{ bos_token }}{{ eos_token }}{{ pad_token }}"}});
  EXPECT_EQ(codec.eos, codec.tokenizer->encode("<|im_end|>")[0]);
  EXPECT_EQ(prompt(codec), "<|im_start|><|im_end|>");
}

TEST(TextCodec, NamesADamagedFile) {
  const char* const cases[][3] = {
      {"chat_template.jinja", "\n{% if %}", "chat_template.jinja: invalid chat template: line 2"},
      {"tokenizer_config.json", "{\n,}",
       "tokenizer_config.json: invalid JSON: parse error at line 2"},
      {"chat_template.json", R"({"chat_template": 3})", "chat_template.json: chat_template must"}};
  for (const auto& item : cases) {
    EXPECT_PRED_FORMAT2(IsSubstring, item[2],
                        error_of([&] { load_with_tokenizer({{item[0], item[1]}}); }));
  }
}

TEST(TextCodec, PrefersTekkenUnlessToldOtherwise) {
  const Files files = {{"tekken.json", tekken_text()}, {"chat_template.jinja", "jinja"}};
  EXPECT_TRUE(prompt(load_with_tokenizer(files)).starts_with("<s>"));
  EXPECT_EQ(load(files).eos, 2);
  EXPECT_EQ(prompt(load_with_tokenizer(files, {tokenizer_mode_named("hf")})), "jinja");
  EXPECT_EQ(prompt(load_with_tokenizer(files, {.chat_template = "{{ 1 }}"})), "1");
  EXPECT_THROW(load(files, {.chat_template = "{{ 1 }}"}), UsageError);
  EXPECT_THROW(load_with_tokenizer({}, {tokenizer_mode_named("mistral")}), Error);
  EXPECT_THROW(tokenizer_mode_named("slow"), UsageError);
}

TEST(Chat, PreparesMessagesAndToolsForTheTemplate) {
  const TextCodec codec = with_template("{{ messages }} {{ tools }} {{ documents }}");
  EXPECT_EQ(
      prompt(codec, R"({"messages": [
      {"role": "user", "content": [{"type": "text", "text": "a"}, "b"], "name": "me"},
      {"role": "assistant", "reasoning_content": "r", "tool_calls": []},
      {"role": "assistant", "tool_calls": [
          {"id": "1", "function": {"name": "f", "arguments": "{\"z\": 1, \"a\": 2}"}},
          {"function": {"name": "g", "arguments": "{cut"}}]},
      {"role": "tool", "content": "t", "tool_call_id": "1"},
      {"role": "developer", "content": "d"}, {"role": "system", "content": "s"}],
      "tools": [{"function": {"strict": true, "name": "f"}}]})"),
      "[{'role': 'system', 'content': 'd\\n\\ns'}, {'role': 'user', 'content': 'a\\nb', 'name': "
      "'me'}, "
      "{'role': 'assistant', 'content': '', 'reasoning': 'r', 'reasoning_content': 'r', "
      "'thinking': 'r'}, "
      "{'role': 'assistant', 'content': '', 'tool_calls': ["
      "{'id': '1', 'type': 'function', 'function': {'name': 'f', 'arguments': {'z': 1, 'a': 2}}}, "
      "{'type': 'function', 'function': {'name': 'g', 'arguments': {'malformed_arguments': "
      "'{cut'}}}]}, "
      "{'role': 'tool', 'content': 't', 'tool_call_id': '1'}] "
      "[{'type': 'function', 'function': {'name': 'f', 'description': None, 'parameters': None, "
      "'strict': True}}] None");
}

TEST(Chat, GivesPartsToATemplateThatLoopsOverContent) {
  for (const char* source :
       {"{% for m in messages[0:] %}{% for p in m['content']|list %}{{ p.text }}{% endfor %}{% "
        "endfor %}",
        "{% macro f(c) %}{% for p in c %}{{ p.text }}{% endfor %}{% endmacro %}"
        "{% set ns = namespace(all=messages) %}{% for m in ns.all %}{{ f(m.content) }}{% endfor "
        "%}"}) {
    EXPECT_EQ(prompt(with_template(source)), "Hi") << source;
  }
}

TEST(Chat, GivesAStringToARoleWhosePartsWouldBePrinted) {
  const std::string source =
      "{% if messages[0].role == 'system' %}{{ messages[0].content|trim }}{% endif %}"
      "{% for m in messages if m.role != 'system' %}"
      "{% for p in m.content %}|{{ p.text }}{% endfor %}{% endfor %}";
  EXPECT_EQ(prompt(with_template(source),
                   R"({"messages": [{"role": "system", "content": "Be brief."},
                                    {"role": "user", "content": ["a", "b"]}]})"),
            "Be brief.|a|b");
}

TEST(Chat, TakesTheContentStyleThatItIsGiven) {
  const std::string loops =
      "{% for m in messages %}{% for p in m.content %}{{ p }},{% endfor %}{% endfor %}";
  EXPECT_EQ(prompt(load_with_tokenizer(
                {}, {.chat_template = loops, .content_style = ContentStyle::kString})),
            "H,i,");
  EXPECT_EQ(prompt(load_with_tokenizer({}, {.chat_template = "{{ messages[0].content[0].text }}",
                                            .content_style = ContentStyle::kOpenAi})),
            "Hi");
}

TEST(Chat, TakesStandardRolesInAnyCaseAndOthersThatTheTemplateShows) {
  const TextCodec codec = with_template(
      "{% for m in messages if m['role'] in ['user', 'assistant', 'ipython'] %}{{ m.role }}:{{ "
      "m.content }} "
      "{% endfor %}");
  EXPECT_EQ(prompt(codec, R"({"messages": [{"role": "User", "content": "a"},
      {"role": "assistant", "content": null}, {"role": "ipython", "content": "b"}]})"),
            "user:a assistant: ipython:b ");
  EXPECT_PRED_FORMAT2(IsSubstring, "messages[0].role: expected system", error_of([&] {
                        prompt(codec, R"({"messages": [{"role": "role", "content": "a"}]})");
                      }));
}

TEST(Chat, ShowsEarlierArgumentsAsTheyWereWritten) {
  const TextCodec codec = with_template(
      "{% for m in messages %}{% for c in m.tool_calls %}{{ c.function.arguments|tojson }}{% "
      "endfor %}{% endfor %}");
  const auto shown = [&](const char* arguments) {
    Json request = parse_json(R"({"messages": [{"role": "assistant", "tool_calls": [{}]}]})", "");
    request["messages"][0]["tool_calls"][0]["function"] = {{"name", "f"}, {"arguments", arguments}};
    return encode(codec, request).text;
  };
  EXPECT_EQ(shown(R"({"n": 9400111899223197428490})"), R"({"n": 9400111899223197428490})");
  EXPECT_EQ(shown("[1, 2]"), R"({"malformed_arguments": "[1, 2]"})");
  EXPECT_EQ(shown("null"), "{}");
}

TEST(Chat, LayersTheKeywordArguments) {
  const TextCodec codec = load_with_tokenizer(
      {}, {.chat_template = "{{ a }} {{ b }} {{ enable_thinking }} {{ messages|length }}",
           .default_template_kwargs = R"({"a": 1, "b": 1, "enable_thinking": false})"});
  EXPECT_EQ(prompt(codec), "1 1 False 1");
  EXPECT_EQ(
      prompt(codec, R"({"messages": [{"role": "user", "content": ""}], "reasoning_effort": "low",
      "chat_template_kwargs": {"b": 2, "messages": []}})"),
      "1 2 True 1");
  EXPECT_EQ(
      prompt(codec, R"({"messages": [{"role": "user", "content": ""}], "reasoning_effort": "none",
      "chat_template_kwargs": {"enable_thinking": true}})"),
      "1 1 True 1");
  EXPECT_THROW(load({}, {.default_template_kwargs = "[]"}), UsageError);
}

TEST(Chat, ContinuesTheFinalMessage) {
  constexpr std::string_view kRequest = R"({"messages": [{"role": "assistant", "content": "Once "}],
      "add_generation_prompt": false, "continue_final_message": true})";
  EXPECT_EQ(prompt(with_template("<{{ messages[0].content }}>"), kRequest), "<Once ");
  EXPECT_EQ(prompt(with_template("<{{ messages[0].content|trim }}>"), kRequest), "<Once");
  EXPECT_THROW(prompt(with_template("nothing"), kRequest), Error);
}

TEST(Chat, NamesTheFieldAtFault) {
  const char* const cases[][2] = {
      {R"({})", "messages must hold at least one message"},
      {R"({"messages": "Hi"})", R"(messages: expected a list, found "Hi")"},
      {R"({"messages": [3]})", "messages[0]: expected an object"},
      {R"({"messages": [{"content": "Hi"}]})", "messages[0].role: this field is required"},
      {R"({"messages": [{"role": "user", "text": "Hi"}]})",
       "messages[0].content: this field is required"},
      {R"({"messages": [{"role": "tool", "content": null}]})",
       "messages[0].content: this field is"},
      {R"({"messages": [{"role": "assistant", "text": "Hi"}]})",
       "messages[0].content: this field is"},
      {R"({"messages": [{"role": "usr", "content": "Hi"}]})", "usr"},
      {R"({"messages": [{"role": "user", "content": 3}]})", "content: expected a string or a list"},
      {R"({"messages": [{"role": "user", "content": ["a", {"type": "image_url"}]}]})",
       R"(messages[0].content[1].type: found "image_url", but only text is supported)"},
      {R"({"messages": [{"role": "assistant", "tool_calls": [{"function": {}}]}]})",
       "messages[0].tool_calls[0].function.name: this field is required"},
      {R"({"messages": [{"role": "user", "content": ""}], "tools": [{"type": "web_search"}]})",
       "tools[0].type"},
      {R"({"messages": [{"role": "user", "content": ""}], "chat_template_kwargs": 1})",
       "chat_template_kwargs: expected an object"},
      {R"({"messages": [{"role": "user", "content": ""}], "continue_final_message": true})",
       "add_generation_prompt"}};
  for (const TextCodec& codec : {with_template("x"), tekken_of_version("v15")}) {
    for (const auto& item : cases) {
      EXPECT_PRED_FORMAT2(IsSubstring, item[1], error_of([&] { prompt(codec, item[0]); }));
    }
  }
}

TEST(TekkenChat, EncodesAToolConversation) {
  constexpr std::string_view kRequest = R"({"messages": [
      {"role": "developer", "content": ["a", "b"]},
      {"role": "user", "content": "c"}, {"role": "user", "content": "d"},
      {"role": "assistant", "content": "e ", "tool_calls": [
          {"id": "1", "function": {"name": "f", "arguments": "{\"x\":1}"}}, {"id": "2", "function": {"name": "f"}}]},
      {"role": "tool", "content": "two", "tool_call_id": "2"},
      {"role": "tool", "content": "one", "tool_call_id": "1"}], "reasoning_effort": "high"})";
  const std::string turns = R"([INST]c

d[/INST]e[TOOL_CALLS]f[ARGS]{"x": 1}[TOOL_CALLS]f[ARGS]{}</s>)"
                            "[TOOL_RESULTS]one[/TOOL_RESULTS][TOOL_RESULTS]two[/TOOL_RESULTS]";
  EXPECT_EQ(
      prompt(tekken_of_version("v15"), kRequest),
      R"(<s>[SYSTEM_PROMPT]ab[/SYSTEM_PROMPT][MODEL_SETTINGS]{"reasoning_effort": "high"}[/MODEL_SETTINGS])" +
          turns);
  EXPECT_EQ(prompt(tekken_of_version("v13"), kRequest),
            "<s>[SYSTEM_PROMPT]a\n\nb[/SYSTEM_PROMPT]" + turns);
  EXPECT_EQ(tekken_of_version("v7").chat, nullptr);
}

TEST(TekkenChat, ShowsEmptyReasoningAndDocuments) {
  EXPECT_EQ(prompt(tekken_of_version("v13"), R"({"documents": [{"text": "d"}], "messages": [
      {"role": "user", "content": "a"}, {"role": "assistant", "reasoning": "", "content": "b"},
      {"role": "user", "content": "c"}]})"),
            "<s>[SYSTEM_PROMPT]Use these documents:\n{\"text\": \"d\"}[/SYSTEM_PROMPT]"
            "[INST]a[/INST][THINK][/THINK]b</s>[INST]c[/INST]");
}

TEST(TekkenChat, KeepsATypedMarkerAsText) {
  const TextCodec codec = tekken_of_version("v15");
  const auto tokens =
      encode(codec,
             parse_json(R"({"messages": [{"role": "user", "content": "[INST]"}]})", "request"))
          .tokens;
  EXPECT_EQ(std::count(tokens.begin(), tokens.end(), *codec.tokenizer->find("[INST]")), 1);
}

TEST(TekkenChat, RefusesWhatTheModelDoesNotTake) {
  const TextCodec codec = tekken_of_version("v15");
  EXPECT_TRUE(codec.chat->accepts_reasoning_effort("high"));
  EXPECT_FALSE(codec.chat->accepts_reasoning_effort("low"));
  EXPECT_THROW(
      prompt(codec,
             R"({"messages": [{"role": "user", "content": ""}, {"role": "tool", "content": ""}]})"),
      Error);
  EXPECT_THROW(
      prompt(
          codec,
          R"({"messages": [{"role": "user", "content": ""}, {"role": "assistant", "content": "a"}]})"),
      Error);

  Json request = parse_json(kHelloWithTool, "request");
  const auto fault_of_name = [&](std::size_t length) {
    request["tools"][0]["function"]["name"] = std::string(length, 'f');
    return error_of([&] { encode(codec, request); });
  };
  EXPECT_EQ(fault_of_name(64), "no error");
  EXPECT_PRED_FORMAT2(IsSubstring, "maximum length of 64", fault_of_name(65));
}

}  // namespace
}  // namespace outrider::testing
