#include "grammar/constraint_compiler.h"

#include <mutex>

#include "base/error.h"
#include "grammar/recently_used.h"
#include "grammar/turn_constraint.h"
#include "grammar/turn_grammar.h"

namespace outrider {

class ConstraintCompiler::Cache {
 public:
  Cache(std::shared_ptr<const Tokenizer> tokenizer, int vocab_size)
      : tokenizer(std::move(tokenizer)), vocab_size(vocab_size) {}

  // No lock is held while compiling, so a slow grammar delays only those who wait for it.
  CompiledGrammar grammar_of(const Turn& turn) {
    std::string key = turn.cache_key();
    if (std::optional<CompiledGrammar> known = recent_.find(key)) return *known;
    const std::string tag = turn.structural_tag(*tokenizer);
    std::call_once(indexed_, [&] { vocabulary_.emplace(*tokenizer, vocab_size); });
    CompiledGrammar grammar = vocabulary_->compile(tag, turn.field());
    recent_.remember(std::move(key), grammar, grammar.bytes);
    return grammar;
  }

  const std::shared_ptr<const Tokenizer> tokenizer;
  const int vocab_size;

 private:
  static constexpr std::size_t kMaxEntries = 256;
  static constexpr std::size_t kMaxBytes = 256 << 20;

  std::once_flag indexed_;
  std::optional<GrammarVocabulary> vocabulary_;
  RecentlyUsed<CompiledGrammar> recent_{kMaxEntries, kMaxBytes};
};

ConstraintCompiler::ConstraintCompiler(std::shared_ptr<const Tokenizer> tokenizer, int vocab_size,
                                       MaskLimits limits)
    : cache_(std::make_unique<Cache>(std::move(tokenizer), vocab_size)), threads_(limits) {}

ConstraintCompiler::~ConstraintCompiler() = default;

ConstraintFactory ConstraintCompiler::compile(const ConstraintRequest& request, OutputFormat format,
                                              std::span<const Token> prompt) const {
  const Tokenizer& tokenizer = *cache_->tokenizer;
  if (request.thinking_budget.value_or(0) < 0) {
    fail("thinking_token_budget: expected 0 or more, found {}", *request.thinking_budget);
  }
  format.tools = request.tools.wire_format(format.tools);
  const Turn turn{request, format, first_section(tokenizer, format, prompt)};
  const bool has_budget = request.thinking_budget && format.reasoning != ReasoningFormat::kNone;
  if (!has_budget && !turn.needs_grammar()) return nullptr;

  const auto limits = std::make_shared<TurnLimits>(
      TurnLimits{.tokenizer = cache_->tokenizer,
                 .vocab_size = cache_->vocab_size,
                 .stop_tokens = request.stop_tokens,
                 .min_tokens = request.min_tokens,
                 .starts_in_reasoning = turn.first == Section::kReasoning});
  if (has_budget) limits->budget.emplace(tokenizer, format, *request.thinking_budget);
  if (!turn.needs_grammar()) return [limits] { return make_turn_constraint(limits); };
  threads_.require_room();
  limits->grammar = cache_->grammar_of(turn);
  return [limits, threads = is_patient_ ? threads_.patient() : threads_] {
    return threads.off_thread(make_turn_constraint(limits), limits->vocab_size);
  };
}

}  // namespace outrider
