// What the files beside a tokenizer.json, or in its place, mean.

#include <gmock/gmock.h>

#include "chat_fixtures.h"
#include "support/errors.h"

namespace outrider::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(TokenizerConfig, AddsTokensAndOverridesTheirFlags) {
  const auto tokenizer =
      load_with_tokenizer({{"tokenizer_config.json", R"({"added_tokens_decoder": {
      "2000": {"content": "<think>"}, "7": {"content": "<|im_end|>", "special": true, "rstrip": true}},
      "additional_special_tokens": ["<think>", "<new>"], "extra_special_tokens": {"x_token": "<x>"}})"},
                           {"added_tokens.json", "not read"}})
          .tokenizer;
  const Token end = *load_with_tokenizer({}).tokenizer->find("<|im_end|>");
  EXPECT_THAT(tokenizer->encode("<think><|im_end|>\n<new><x>"), ElementsAre(2000, end, 2001, 2002));
  EXPECT_EQ(tokenizer->decode({{2000, 2001}}, /*skip_special_tokens=*/true), "<think>");
}

TEST(TokenizerConfig, FallsBackOnTheOlderFiles) {
  const auto tokenizer =
      load_with_tokenizer({{"added_tokens.json", R"({"<a>": 2001, "<b>": 2000})"},
                           {"special_tokens_map.json", R"({"pad_token": {"content": "<b>"}})"}})
          .tokenizer;
  EXPECT_THAT(tokenizer->encode("<a><b>"), ElementsAre(2001, 2000));
  EXPECT_EQ(tokenizer->decode({{2001, 2000}}, /*skip_special_tokens=*/true), "<a>");
}

TEST(TokenizerConfig, SplitsSpecialTokensInRawTextOnly) {
  const TextCodec codec =
      load_with_tokenizer({{"tokenizer_config.json",
                            R"({"split_special_tokens": true, "chat_template": "<|im_end|>"})"}});
  const Token end = *codec.tokenizer->find("<|im_end|>");
  EXPECT_THAT(codec.tokenizer->encode("<|im_end|>"), Not(Contains(end)));
  EXPECT_THAT(encode(codec, parse_json(kHello, "request")).tokens, ElementsAre(end));
}

TEST(TokenizerConfig, KeepsMergesFromSpellingAControlToken) {
  const Token the = *load_with_tokenizer({}).tokenizer->find("th");
  const auto tokenizer =
      load_with_tokenizer({{"tokenizer_config.json", R"({"eos_token": "th"})"}}).tokenizer;
  EXPECT_THAT(tokenizer->encode("th"), ElementsAre(the));
  EXPECT_THAT(tokenizer->encode_prompt(PromptText("th")), Not(Contains(the)));
}

TEST(TokenizerConfig, NamesTheKeyAtFault) {
  const char* const cases[][2] = {
      {R"({"added_tokens_decoder": []})",
       "tokenizer_config.json: added_tokens_decoder: expected an object"},
      {R"({"added_tokens_decoder": {"x": {"content": "a"}}})", R"(expected a token id, found "x")"},
      {R"({"added_tokens_decoder": {"99999999": {"content": "<a>"}}})", "outside the range"},
      {R"({"added_tokens_decoder": {"100": {"content": "<a>"}}})",
       "has the id 100, which is not free"},
      {R"({"additional_special_tokens": [3]})",
       "tokenizer_config.json: additional_special_tokens: "},
      {R"({"split_special_tokens": "yes"})", "tokenizer_config.json: split_special_tokens: "}};
  for (const auto& item : cases) {
    EXPECT_THAT(error_of([&] { load_with_tokenizer({{"tokenizer_config.json", item[0]}}); }),
                HasSubstr(item[1]));
  }
}

Files vocabulary_files(const Json& tokenizer, Json config) {
  std::string merges = "#version: 0.2\r\n";
  for (const Json& merge : tokenizer["model"]["merges"]) {
    merges += merge.is_string() ? merge.get<std::string>()
                                : merge[0].get<std::string>() + " " + merge[1].get<std::string>();
    merges += "\r\n";
  }
  for (const Json& token : tokenizer["added_tokens"]) {
    config["added_tokens_decoder"][dump_json(token["id"])] = token;
  }
  return {{"vocab.json", dump_json(tokenizer["model"]["vocab"])},
          {"merges.txt", merges},
          {"tokenizer_config.json", dump_json(config)}};
}

TEST(VocabularyFiles, GiveTheIdsOfTheTokenizerJson) {
  const Json strings = read_json(conformance_path("text/tokenizers.json"))["strings"];
  for (const auto& [family, name] :
       {std::pair{"qwen2", "Qwen2TokenizerFast"}, std::pair{"qwen3_5", "Qwen3_5Tokenizer"}}) {
    const std::string folder = conformance_path(std::string("text/tokenizers/") + family);
    const auto expected = load_tokenizer(files_in(folder));
    const auto found =
        load(vocabulary_files(read_json(folder + "/tokenizer.json"), {{"tokenizer_class", name}}))
            .tokenizer;
    for (const std::string text : strings)
      EXPECT_EQ(found->encode(text), expected->encode(text)) << text;
  }
}

TEST(VocabularyFiles, FollowTheConfigOrSayWhyNot) {
  const Json tokenizer = parse_json(tokenizer_text(), "tokenizer.json");
  EXPECT_EQ(load(vocabulary_files(tokenizer, {{"tokenizer_class", "Other"}})).tokenizer, nullptr);
  Files files = vocabulary_files(tokenizer, {{"tokenizer_class", "GPT2Tokenizer"},
                                             {"bos_token", "<|im_start|>"},
                                             {"add_bos_token", true}});
  const TextCodec codec = load(files);
  EXPECT_THAT(codec.tokenizer->encode("th", true),
              ElementsAre(*codec.bos, *codec.tokenizer->find("th")));
  files["merges.txt"] = "a b\nabc\n";
  EXPECT_THAT(error_of([&] { load(files); }), HasSubstr("merges.txt: line 2: expected two tokens"));
  files["vocab.json"] = R"({"a": "1"})";
  EXPECT_THAT(error_of([&] { load(files); }), HasSubstr(R"(vocab.json: expected an id for "a")"));
}

}  // namespace
}  // namespace outrider::testing
