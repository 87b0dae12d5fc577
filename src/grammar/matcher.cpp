#include "grammar/matcher.h"

#include <grammar_functor.h>
#include <grammar_impl.h>
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <variant>
#include <vector>

#include "base/error.h"
#include "grammar/limits.h"
#include "grammar/spelling.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace xgrammar {

void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  constexpr std::string_view kCheckEnd = " is false: ";
  const std::size_t check = message.find(kCheckEnd);
  throw LogFatalError({}, 0,
                      check == message.npos ? message : message.substr(check + kCheckEnd.size()));
}

// Its warnings quote requests, which stay out of the log.
void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/,
                    const std::string& /*message*/) {}

}  // namespace xgrammar

namespace outrider {
namespace {

constexpr std::int64_t kRuleCacheBytes = 192 << 20;
constexpr std::size_t kMaxMessageBytes = 400;

template <class Action>
auto blaming(std::string_view field, Action action) {
  std::string reason;
  try {
    return action();
  } catch (const xgrammar::LogFatalError& error) {
    reason = error.std::runtime_error::what();  // without a time and a source line
  } catch (const std::exception& error) {
    reason = error.what();
  }
  fail("{}: {}", field, utf8::repaired(reason.substr(0, kMaxMessageBytes)));
}

// Compiling costs a walk over the vocabulary for each state, and a long one where most letters fit.
void check_cost(const xgrammar::Grammar& grammar) {
  for (int id = 0; id < grammar->NumRules(); ++id) {
    // Their masks depend on which masks were asked for before, so drafts would change the output.
    if (grammar->GetRule(id).max_tokens >= 0 || grammar->GetRule(id).max_chars >= 0) {
      fail("max_tokens and max_chars inside a grammar are not supported");
    }
  }
  for (int id = 0; id < grammar->NumGrammarExprs(); ++id) {
    const auto part = grammar->GetGrammarExpr(id);
    if (part.type == decltype(part.type)::kByteString && part.size() > kMaxLiteralBytes) {
      fail("a fixed text is longer than {} bytes", kMaxLiteralBytes);
    }
  }
  const xgrammar::Grammar optimized = xgrammar::GrammarOptimizer::Apply(grammar);
  const xgrammar::CompactFSM& machine = optimized->complete_fsm;
  int open_states = 0;
  for (int state = 0; state < machine.NumStates(); ++state) {
    int letters = 0;
    for (const xgrammar::FSMEdge& edge : machine.GetEdges(state)) {
      if (!edge.IsCharRange()) continue;
      letters += std::max(0, std::min<int>(edge.max, 'z') - std::max<int>(edge.min, 'a') + 1);
    }
    open_states += letters > 13;
  }
  if (machine.NumStates() > kMaxGrammarStates || open_states > kMaxOpenGrammarStates) {
    fail("too complex: it has {} states, {} of them open to most text; the limits are {} and {}",
         machine.NumStates(), open_states, kMaxGrammarStates, kMaxOpenGrammarStates);
  }
}

xgrammar::TokenizerInfo describe(const Tokenizer& tokenizer, int vocab_size) {
  std::vector<std::string> spellings;
  for (Token token = 0; token < std::min(vocab_size, tokenizer.vocabulary_size()); ++token) {
    spellings.push_back(spelling(tokenizer, token));
  }
  return {spellings, xgrammar::VocabType::RAW, vocab_size, std::vector<Token>()};
}

// Mends faults in the EBNF that xgrammar prints for a schema.
std::string mended(std::string_view printed) {
  constexpr std::string_view kCountedCharacter = R"([^\"\\\r\n])";
  constexpr std::string_view kNoMaxLength = R"(, -1} "\"")";
  std::string ebnf;
  while (!printed.empty()) {
    std::size_t length = printed[0] == '\\' ? 2 : 1;
    if (printed.starts_with("\\x")) {
      ebnf += "\\u00";  // \xHH would be read back with any hex digits after it
    } else if (printed.starts_with(kCountedCharacter)) {
      length = kCountedCharacter.size();
      ebnf += R"([^\"\\\u0000-\u001f])";  // JSON allows no control character
    } else if (printed.starts_with(kNoMaxLength)) {
      // Counted characters have no escapes, so only those that minLength asks for are counted.
      length = kNoMaxLength.size();
      ebnf += fmt::format(", {}}} basic_string_sub", ebnf.substr(ebnf.rfind('{') + 1));
    } else {
      ebnf += printed.substr(0, length);
    }
    printed.remove_prefix(std::min(length, printed.size()));
  }
  return ebnf;
}

}  // namespace

std::string ebnf_of_json_schema(const std::string& schema, std::string_view field) {
  return blaming(field, [&] {
    return mended(xgrammar::Grammar::FromJSONSchema(schema, /*any_whitespace=*/false).ToString());
  });
}

void check_regex_syntax(const std::string& pattern, std::string_view field) {
  blaming(field, [&] { xgrammar::Grammar::FromRegex(pattern); });
}

struct GrammarVocabulary::Index {
  explicit Index(const xgrammar::TokenizerInfo& tokens)
      : tokens(tokens), compiler(tokens, /*max_threads=*/1, true, kRuleCacheBytes) {}

  xgrammar::TokenizerInfo tokens;
  xgrammar::GrammarCompiler compiler;
};

GrammarVocabulary::GrammarVocabulary(const Tokenizer& tokenizer, int vocab_size)
    : index_(std::make_unique<Index>(describe(tokenizer, vocab_size))),
      well_formed_(std::make_shared<Utf8Masks>(tokenizer, vocab_size)) {}

GrammarVocabulary::~GrammarVocabulary() = default;

CompiledGrammar GrammarVocabulary::compile(const std::string& structural_tag,
                                           std::string_view field) const {
  return blaming(field, [&] {
    const auto parsed = xgrammar::Grammar::FromStructuralTag(structural_tag, index_->tokens);
    if (const auto* fault = std::get_if<xgrammar::StructuralTagError>(&parsed)) {
      std::visit([](const auto& error) { fail("{}", error.what()); }, *fault);
    }
    check_cost(std::get<xgrammar::Grammar>(parsed));
    const auto masks = std::make_shared<const xgrammar::CompiledGrammar>(
        index_->compiler.CompileStructuralTag(structural_tag));
    return CompiledGrammar{masks, well_formed_, masks->MemorySizeBytes()};
  });
}

Matcher::Matcher(const CompiledGrammar& grammar)
    : matcher_(std::make_unique<xgrammar::GrammarMatcher>(*grammar.masks)) {}

Matcher::~Matcher() = default;

bool Matcher::accept(Token token) { return matcher_->AcceptToken(token); }
void Matcher::roll_back(int tokens) { matcher_->Rollback(tokens); }
bool Matcher::is_complete() const { return matcher_->IsCompleted(); }

void Matcher::fill(std::span<std::uint32_t> mask) {
  auto words = static_cast<std::int64_t>(mask.size());
  DLTensor tensor{.data = mask.data(),
                  .device = {kDLCPU, 0},
                  .ndim = 1,
                  .dtype = {kDLInt, 32, 1},
                  .shape = &words};
  matcher_->FillNextTokenBitmask(&tensor);
}

// xgrammar's own search has no bound, and a short grammar can force endless text.
std::string Matcher::forced_text(std::size_t max_bytes) {
  const auto only_byte = [&]() -> std::optional<char> {
    std::optional<char> found;
    for (int i = 0; i < 256; ++i) {
      const auto byte = static_cast<char>(' ' + i);  // the likely ones first
      if (!matcher_->AcceptString({byte})) continue;
      matcher_->Rollback();
      if (found) return std::nullopt;
      found = byte;
    }
    return found;
  };
  std::string text;
  while (text.size() < max_bytes && !is_complete()) {
    const std::optional<char> byte = only_byte();
    if (!byte) break;
    matcher_->AcceptString({*byte});
    text += *byte;
  }
  roll_back(static_cast<int>(text.size()));
  return text;
}

}  // namespace outrider
