#include "engine/sizing.h"

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"

namespace outrider {
namespace {

// The largest count from 0 to `most` that fits.
template <class Fits>
int largest(int most, Fits fits) {
  int low = 0;
  while (low < most) {
    const int middle = low + (most - low + 1) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      most = middle - 1;
    }
  }
  return low;
}

// What is left for state once weights and temporaries have their share.
std::uint64_t room_for_state(const MemoryClaims& memory, Findings& findings) {
  constexpr double kUsableShare = 0.92;
  const double usable = memory.share ? *memory.share * static_cast<double>(memory.machine.total)
                                     : kUsableShare * static_cast<double>(memory.machine.available);
  const auto bytes = static_cast<std::uint64_t>(usable);
  if (bytes > memory.weight_bytes) return bytes - memory.weight_bytes;
  findings.warning("", "memory",
                   fmt::format("the weights take {}, and this machine can spare {}",
                               format_bytes(memory.weight_bytes), format_bytes(bytes)),
                   "run it on a larger machine, or try --quantization int8 or int4");
  return 0;
}

// Cached prefixes fill whatever they are given, and a processor's memory is seldom ours alone. So
// unasked, state takes a quarter of the room, and no more than the weights do or 4 GiB.
std::uint64_t modest_budget(std::uint64_t room, std::uint64_t weight_bytes) {
  constexpr std::uint64_t kAlwaysModest = std::uint64_t{4} << 30;
  return std::min(room / 4, std::max(weight_bytes, kAlwaysModest));
}

}  // namespace

int chain_length(const SpeculationOptions& options, const Drafter* drafter) {
  constexpr int kDefaultLength = 3;
  const auto published = drafter ? drafter->needs().draft_tokens : std::nullopt;
  return std::min(options.draft_tokens.value_or(published.value_or(kDefaultLength)),
                  kMaxDraftDepth);
}

EngineOptions size_engine(EngineOptions options, const Target& target, const Drafter* drafter,
                          const MemoryClaims& memory, Findings& findings) {
  const int chain = chain_length(options.speculation, drafter);
  const auto bytes_for = [&](int tokens) {
    const int rows = options.max_step_rows + chain;
    const int extra = drafter ? drafter->round_slots(chain, chain) : 0;
    return target.layout().sequence_bytes(tokens, rows) +
           (drafter ? drafter->layout().sequence_bytes(tokens + extra, rows + extra) : 0);
  };
  const bool budget_given = options.state_bytes > 0;
  const std::uint64_t room = room_for_state(memory, findings);
  const int trained = target.parts().max_context;
  std::uint64_t most = budget_given ? options.state_bytes : room;
  const std::uint64_t unasked = memory.share ? room : modest_budget(room, memory.weight_bytes);
  if (!budget_given && options.max_context == 0) {
    constexpr int kContextWorthMore = 32768;  // than the modest budget, up to half the room
    most = std::max(unasked, std::min<std::uint64_t>(room / 2, bytes_for(kContextWorthMore)));
  }
  const int fitting = largest(std::max(trained, options.max_context),
                              [&](int tokens) { return bytes_for(tokens) <= most; });

  if (options.max_context > trained) {
    findings.add(
        {options.allow_untrained_context ? Severity::kWarning : Severity::kError, "",
         "--max-model-len",
         fmt::format("{} is more than the model's {} tokens", options.max_context, trained),
         options.allow_untrained_context
             ? "expect poor answers past them"
             : "lower it, raise max_position_embeddings with --hf-overrides, or set "
               "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1"});
  }
  const bool is_refused = options.max_context > trained && !options.allow_untrained_context;
  if (!is_refused && (options.max_context > fitting || (budget_given && fitting < 2))) {
    const int wanted = std::max(options.max_context, 2);
    findings.add({budget_given ? Severity::kError : Severity::kWarning, "",
                  budget_given ? "--kv-cache-memory" : "--max-model-len",
                  fmt::format("a sequence of {} tokens needs {} of state, and there is room for {}",
                              wanted, format_bytes(bytes_for(wanted)), format_bytes(most)),
                  "lower --max-model-len, or allow more memory"});
  } else if (options.max_context == 0 && fitting < trained && fitting >= 2) {
    findings.note("", "--max-model-len",
                  fmt::format("memory holds {} of the model's {} tokens{}", fitting, trained,
                              most < room && !budget_given ? " by default; set it for more" : ""));
    options.max_context = fitting;
  }
  if (options.max_context == 0) options.max_context = trained;
  if (!budget_given) {
    options.state_bytes = std::max<std::uint64_t>({unasked, bytes_for(options.max_context), 1});
  }

  // Nobody asked for the default number, so only a limit far below it is worth a word.
  constexpr std::size_t kPlenty = 32;
  const bool is_default = options.max_sequences == EngineOptions().max_sequences;
  const int short_request = std::min(256, options.max_context);
  const std::size_t count =
      options.state_bytes / std::max<std::size_t>(bytes_for(short_request), 1);
  if (count < (is_default ? kPlenty : options.max_sequences) && most > 0) {
    findings.warning(
        "", "--max-num-seqs",
        fmt::format("memory holds at most {} requests of {} tokens at once, not {}; the rest wait",
                    count, short_request, options.max_sequences),
        "allow more with --kv-cache-memory");
  }
  return options;
}

}  // namespace outrider
