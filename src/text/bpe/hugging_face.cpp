#include "text/bpe/hugging_face.h"

#include <utility>

#include "text/bpe/added_tokens.h"
#include "text/bpe/byte_alphabet.h"
#include "text/bpe/merger.h"
#include "text/bpe/nfc.h"
#include "text/bpe/pattern.h"
#include "text/bpe/tokenizer_file.h"
#include "text/utf8.h"

namespace outrider::bpe {
namespace {

constexpr std::size_t kMaxPatterns = 64;
constexpr std::size_t kMaxFrameTokens = 64;  // on one side of a text

// What a ByteLevel pre-tokenizer means by use_regex.
constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// The stages of encoding, in order.
struct Pipeline {
  AddedTokens raw_markers;
  bool normalizes = false;  // to NFC
  AddedTokens normalized_markers;
  std::vector<Pattern> patterns;
  bool ignore_merges = false;  // a piece that is a token is taken whole
  ByteTokens byte_tokens;
  MergeTable merges{0};
};

class HuggingFaceTokenizer final : public Tokenizer {
 public:
  HuggingFaceTokenizer(Vocabulary vocabulary, Frame frame, Pipeline pipeline)
      : Tokenizer(std::move(vocabulary), std::move(frame)), pipeline_(std::move(pipeline)) {}

  std::string spelling(Token token) const override {
    return is_added(token) ? std::string(bytes(token)) : spell_bytes(bytes(token));
  }

 private:
  void append_tokens(std::string_view text, std::vector<Token>& tokens) const override {
    Merger merger;
    const auto encode_plain = [&](std::string_view plain) { split(plain, 0, merger, tokens); };
    const auto encode_stretch = [&](std::string_view stretch) {
      const std::string normal = pipeline_.normalizes ? to_nfc(stretch) : std::string(stretch);
      pipeline_.normalized_markers.cut(normal, encode_plain, tokens);
    };
    pipeline_.raw_markers.cut(text, encode_stretch, tokens);
  }

  void split(std::string_view text, std::size_t stage, Merger& merger,
             std::vector<Token>& tokens) const {
    if (stage == pipeline_.patterns.size()) return merge(text, merger, tokens);
    pipeline_.patterns[stage].split(
        text, [&](std::string_view piece) { split(piece, stage + 1, merger, tokens); });
  }

  void merge(std::string_view piece, Merger& merger, std::vector<Token>& tokens) const {
    if (pipeline_.ignore_merges) {
      if (const auto whole = vocabulary().find_ordinary(piece)) return tokens.push_back(*whole);
    }
    const auto rule = [this](Token left, Token right, std::string_view /*joined*/) {
      return pipeline_.merges.find(left, right);
    };
    merger.append_tokens(piece, pipeline_.byte_tokens, rule, tokens);
  }

  Pipeline pipeline_;
};

[[noreturn]] void refuse(std::string_view what) {
  fail("{} is not supported; only byte-level BPE tokenizers are", utf8::excerpt(what));
}

std::string type_of(const Json& component) { return component.at("type").get<std::string>(); }

// The components of a stage, which is null, one component, or a Sequence listed under `list_key`.
std::vector<Json> components_of(const Json& stage, const char* list_key) {
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {stage};
  std::vector<Json> components;
  for (const Json& item : stage.at(list_key)) {
    for (Json& component : components_of(item, list_key))
      components.push_back(std::move(component));
  }
  return components;
}

// Returns ignore_merges.
bool read_model_settings(const Json& model) {
  if (const std::string type = model.value("type", "BPE"); type != "BPE") refuse(type);
  for (const char* key :
       {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json value = model.value(key, Json());
    if (!value.is_null() && value != false && value != 0 && value != "") refuse(key);
  }
  return model.value("ignore_merges", false);
}

bool read_normalizer(const Json& stage) {
  const std::vector<Json> components = components_of(stage, "normalizers");
  for (const Json& component : components) {
    if (type_of(component) != "NFC") refuse(type_of(component));
  }
  return !components.empty();
}

Pattern read_split(const Json& split) {
  const auto behavior = split.at("behavior").get<std::string>();
  const bool matches_only = behavior == "Removed" && split.value("invert", false);
  if (behavior != "Isolated" && !matches_only) refuse("Split with behavior " + behavior);
  if (!split.at("pattern").contains("Regex")) refuse("Split without a Regex");
  return Pattern(split["pattern"]["Regex"].get<std::string>(),
                 matches_only ? Pattern::Gaps::kDrop : Pattern::Gaps::kKeep);
}

std::vector<Pattern> read_pre_tokenizer(const Json& stage) {
  const std::vector<Json> components = components_of(stage, "pretokenizers");
  if (components.size() > kMaxPatterns) fail("more than {} components", kMaxPatterns);
  std::vector<Pattern> patterns;
  for (const Json& component : components) {
    const std::string type = type_of(component);
    if (type == "Split") {
      patterns.push_back(read_split(component));
    } else if (type == "Digits") {
      patterns.emplace_back(component.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "ByteLevel" && &component == &components.back()) {
      if (component.value("add_prefix_space", false)) refuse("add_prefix_space");
      if (component.value("use_regex", true)) patterns.emplace_back(kGpt2Pattern);
      return patterns;
    } else {
      refuse(type == "ByteLevel" ? "ByteLevel before another component" : type);
    }
  }
  refuse("a pre-tokenizer without ByteLevel");
}

void check_decoder(const Json& stage) {
  for (const Json& component : components_of(stage, "decoders")) {
    if (type_of(component) != "ByteLevel") refuse(type_of(component));
  }
}

Tokenizer::Frame read_post_processor(const Json& stage) {
  Tokenizer::Frame frame;
  for (const Json& component : components_of(stage, "processors")) {
    if (type_of(component) == "ByteLevel") continue;
    if (type_of(component) != "TemplateProcessing") refuse(type_of(component));
    std::vector<Token>* side = &frame.before;
    for (const Json& item : component.at("single")) {
      if (item.contains("Sequence")) {
        side = &frame.after;
        continue;
      }
      const auto name = item.at("SpecialToken").at("id").get<std::string>();
      for (const Json& id : component.at("special_tokens").at(name).at("ids")) {
        if (side->size() == kMaxFrameTokens) fail("adds more than {} tokens", kMaxFrameTokens);
        side->push_back(read_token(id));
      }
    }
  }
  return frame;
}

Vocabulary read_vocabulary(const TokenizerFile& file) {
  if (file.ids.empty() || file.ids.size() != file.tokens.size()) {
    fail("expected an object from each token to its id");
  }
  Vocabulary vocabulary;
  for (std::size_t i = 0; i < file.ids.size(); ++i) {
    // Only markers are spelt outside the byte alphabet.
    const std::optional<std::string> bytes = bytes_spelt(file.tokens[i]);
    vocabulary.define(checked_token(file.ids[i]), bytes ? *bytes : file.tokens[i],
                      bytes ? TokenKind::kOrdinary : TokenKind::kAdded);
  }
  return vocabulary;
}

MergeTable read_merges(const StringList& halves, const Vocabulary& vocabulary) {
  if (halves.size() % 2 != 0) fail(R"(expected each merge as "a b" or ["a", "b"])");
  const auto count = static_cast<std::int32_t>(halves.size() / 2);
  MergeTable merges(count);
  for (std::int32_t rank = 0; rank < count; ++rank) {
    const std::string_view first = halves[2 * rank];
    const std::string_view second = halves[2 * rank + 1];
    const auto left_bytes = bytes_spelt(first);
    const auto right_bytes = bytes_spelt(second);
    if (!left_bytes || !right_bytes) continue;  // no text can give this pair
    const auto left = vocabulary.find_ordinary(*left_bytes);
    const auto right = vocabulary.find_ordinary(*right_bytes);
    const auto result = vocabulary.find_ordinary(*left_bytes + *right_bytes);
    if (!left || !right || !result) {
      fail(R"(merge {} ("{}" with "{}") needs a token that is not in the vocabulary)", rank,
           utf8::excerpt(first), utf8::excerpt(second));
    }
    merges.insert(*left, *right, {rank, *result});
  }
  return merges;
}

void read_added_tokens(const Json& list, Vocabulary& vocabulary, Pipeline& pipeline) {
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (const Json& entry : list) {
    AddedToken token{entry.at("content").get<std::string>(), read_token(entry.at("id")),
                     entry.value("lstrip", false), entry.value("rstrip", false)};
    if (token.content.empty()) continue;
    if (entry.value("single_word", false)) refuse("single_word");
    const bool special = entry.value("special", false);
    vocabulary.define(token.id, token.content, special ? TokenKind::kSpecial : TokenKind::kAdded);
    const bool after_normalizing = entry.value("normalized", !special);
    if (after_normalizing && pipeline.normalizes) token.content = to_nfc(token.content);
    (after_normalizing ? normalized : raw).push_back(std::move(token));
  }
  pipeline.raw_markers = AddedTokens(std::move(raw));
  pipeline.normalized_markers = AddedTokens(std::move(normalized));
}

}  // namespace

std::shared_ptr<const Tokenizer> load_hugging_face(const std::string& path) {
  const TokenizerFile file = TokenizerFile::read(path);
  const auto read = [&](const char* name, auto reader) {
    return file.within(name, [&] { return reader(file.section(name)); });
  };
  if (!file.section("model").is_object()) fail("{}: not a tokenizer: it has no \"model\"", path);
  Pipeline pipeline;
  pipeline.ignore_merges = read("model", read_model_settings);
  pipeline.normalizes = read("normalizer", read_normalizer);
  pipeline.patterns = read("pre_tokenizer", read_pre_tokenizer);
  read("decoder", check_decoder);
  Tokenizer::Frame frame = read("post_processor", read_post_processor);
  Vocabulary vocabulary = file.within("model.vocab", [&] { return read_vocabulary(file); });
  pipeline.byte_tokens = byte_tokens_of(vocabulary);
  pipeline.merges =
      file.within("model.merges", [&] { return read_merges(file.merge_halves, vocabulary); });
  read("added_tokens", [&](const Json& list) { read_added_tokens(list, vocabulary, pipeline); });
  return std::make_shared<HuggingFaceTokenizer>(std::move(vocabulary), std::move(frame),
                                                std::move(pipeline));
}

}  // namespace outrider::bpe
