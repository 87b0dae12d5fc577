#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/token.h"
#include "engine/constraint.h"
#include "grammar/off_thread.h"
#include "parsers/format.h"
#include "parsers/tools.h"

namespace outrider {

class Tokenizer;

// The shape that an answer must have.
struct StructuredOutput {
  enum class Kind : std::uint8_t { kJsonSchema, kRegex, kGrammar, kStructuralTag };
  Kind kind;
  std::string source;  // JSON text, a pattern or EBNF
  std::string field;   // of the request, for errors
};

struct ConstraintRequest {
  std::optional<StructuredOutput> answer;
  ToolUse tools;
  std::optional<int> thinking_budget;  // in tokens
  // The job's. A grammar allows a stop token only where it is complete. If nothing can follow
  // there and no stop token may be drawn, Constraint::advance ends the output instead.
  std::vector<Token> stop_tokens;
  int min_tokens = 0;
  std::string cache_salt;     // only requests with the same one share a compilation
  std::stop_token cancelled;  // once it is set, compile() throws an Error
};

// Makes a fresh Constraint for each sequence of a request. Null if nothing is constrained.
using ConstraintFactory = std::function<std::unique_ptr<Constraint>()>;

// Compiles the grammars of one model, and keeps the recent ones. Any thread may call it.
class ConstraintCompiler {
 public:
  // `vocab_size` is the model's, which may exceed the tokenizer's. Cheap: the vocabulary is
  // indexed on first use.
  ConstraintCompiler(std::shared_ptr<const Tokenizer> tokenizer, int vocab_size,
                     MaskLimits limits = {});
  ~ConstraintCompiler();

  // Works on the caller's thread, for a second or two at the limits. `format` is the model's for a
  // chat, and empty for a plain completion. A schema that is bad, unsupported or past the limits
  // is an Error that names its field.
  ConstraintFactory compile(const ConstraintRequest& request, OutputFormat format,
                            std::span<const Token> prompt) const;

  // Later constraints wait for the masks of drafts, so what is drafted does not depend on timing.
  // It is for measuring: one slow grammar then holds up the whole engine.
  void wait_for_every_mask() const { is_patient_ = true; }

 private:
  class Cache;
  std::unique_ptr<Cache> cache_;
  ConstraintThreads threads_;
  mutable std::atomic<bool> is_patient_ = false;
};

}  // namespace outrider
