#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace outrider {

// How grammars, stop strings and thinking budgets act on a job, before anything is committed.
// The engine's thread calls it.
class Constraint {
 public:
  enum class Status : std::uint8_t {
    kReady,
    kBusy,   // with the output so far; the job sits out, and no other function is called
    kEnded,  // by the last token, which advance() could not tell in time
  };

  virtual ~Constraint() = default;

  // Asked before the first token and after each, until it is not kBusy. An Error fails the job.
  virtual Status status() { return Status::kReady; }

  // The tokens that may follow the output so far and then `drafts`, each of which this function
  // allowed in its turn. Bit t % 32 of word t / 32, over the model's whole vocabulary; empty allows
  // all. Valid until the next call. After drafts it may allow too few, to save time.
  virtual std::span<const std::uint32_t> allowed(std::span<const Token> drafts) = 0;

  // Tokens that spell the text that must come next, if any must. They are drafted for free.
  virtual std::vector<Token> forced() = 0;

  // Takes the next output token, and says whether the output ends with it. It never sees one of
  // the job's stop tokens.
  virtual bool advance(Token token) = 0;
};

}  // namespace outrider
