#include "text/text_codec.h"

#include "base/error.h"
#include "text/bpe/hugging_face.h"
#include "text/bpe/tekken.h"
#include "text/utf8.h"

namespace outrider {
namespace {

std::optional<std::string> find_tekken(const FileFetcher& fetch, TokenizerMode mode) {
  if (mode == TokenizerMode::kHuggingFace) return std::nullopt;
  auto path = fetch("tekken.json");
  if (!path && mode == TokenizerMode::kMistral) {
    fail("--tokenizer-mode mistral needs a tekken.json, and the model has none; drop the flag");
  }
  return path;
}

}  // namespace

TokenizerMode tokenizer_mode_named(std::string_view name) {
  if (name == "auto") return TokenizerMode::kAuto;
  if (name == "hf" || name == "glm5_next") return TokenizerMode::kHuggingFace;
  if (name == "mistral") return TokenizerMode::kMistral;
  fail<UsageError>("--tokenizer-mode is \"{}\"; expected auto, hf, glm5_next or mistral",
                   utf8::excerpt(name));
}

std::shared_ptr<const Tokenizer> load_tokenizer(const FileFetcher& fetch, TokenizerMode mode) {
  if (const auto path = find_tekken(fetch, mode)) return bpe::load_tekken(*path).tokenizer;
  if (const auto path = fetch("tokenizer.json")) return bpe::load_hugging_face(*path);
  return nullptr;
}

}  // namespace outrider
