#include "fuzz/targets.h"
#include "support/files.h"
#include "text/detokenizer.h"
#include "text/text_codec.h"
#include "text/utf8.h"

namespace outrider::fuzzing {
namespace {

void exercise(const Tokenizer& tokenizer) {
  std::vector<Token> tokens = tokenizer.encode(
      "<|im_start|>It's 12345  o'clock,\r\n\tCafe\u0301 世界 😀\xff <think> aaaa</s> ", true);
  for (const Token token : tokens) {
    OUTRIDER_ASSERT(token >= 0 && token < kMaxVocabularySize);
    OUTRIDER_ASSERT(utf8::is_valid(tokenizer.spelling(token)));
  }
  tokens.insert(tokens.end(), {0, tokenizer.vocabulary_size() - 1, tokenizer.vocabulary_size()});
  Detokenizer detokenizer(tokenizer, false);
  std::string streamed;
  for (const Token token : tokens) streamed += detokenizer.push(token);
  streamed += detokenizer.flush();
  OUTRIDER_ASSERT(utf8::is_valid(streamed) && streamed == tokenizer.decode(tokens));
}

}  // namespace

void tokenizer(std::string_view input) {
  static const testing::TemporaryFolder folder;
  const bool is_tekken = input.find("token_bytes") != std::string_view::npos;
  const std::string_view name = is_tekken ? "tekken.json" : "tokenizer.json";
  const std::string path = folder.write(name, input);
  allowing_errors([&] {
    const TextCodec codec = load_text_codec([&](std::string_view wanted) {
      return wanted == name ? std::optional(path) : std::nullopt;
    });
    exercise(*codec.tokenizer);
    if (codec.chat) codec.chat->accepts_reasoning_effort("high");
  });
}

}  // namespace outrider::fuzzing
