#include "cli/flags/reading_flags.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/flags/argument_parser.h"
#include "cli/flags/values.h"

namespace outrider {
namespace {

using Text = const std::string&;

constexpr int kMaxBoundary = 4096;

std::string spelling(const std::vector<int>& taps) {
  return fmt::format("{}", fmt::join(taps, ","));
}
std::string spelling(bool value) { return value ? "true" : "false"; }
std::string spelling(double value) { return fmt::format("{:.15g}", value); }
std::string spelling(Causality value) {
  return value == Causality::kNone ? "none" : value == Causality::kAll ? "all" : "sliding";
}

}  // namespace

void declare_reading_flags(const FlagGroup& flags, Reading& overrides) {
  const auto either = [&](const char* flag, std::optional<bool>& value, const char* help) {
    flags.value(flag, "true|false", help, [&value](Text word) {
      value = read_choice<bool>(word, {{"true", true}, {"false", false}});
    });
  };
  flags.value("--drafter-taps", "N,N,...",
              "The target's states that the drafter reads: 0 is the embedding, n the output of "
              "the first n layers",
              [&](Text list) { overrides.taps = read_counts(list, 0, kMaxBoundary); });
  either("--drafter-final-norm", overrides.final_norm,
         "Whether a tap after the last layer follows the target's final norm");
  either("--drafter-norm-before-residual", overrides.norm_before_residual,
         "Whether EAGLE-3's first residual starts from the normed state");
  either("--drafter-norm-output", overrides.norm_output,
         "Whether EAGLE-3 or MTP hands the next draft its output after the norm");
  either("--drafter-sample-from-anchor", overrides.sample_from_anchor,
         "Whether a block's first draft is read from the row of the last known token");
  flags.value("--drafter-causal", "none|sliding|all",
              "Which layers of a block drafter hide the later rows of the block", [&](Text name) {
                overrides.causal = read_choice<Causality>(name, {{"none", Causality::kNone},
                                                                 {"sliding", Causality::kSliding},
                                                                 {"all", Causality::kAll}});
              });
  flags.value("--drafter-rope-theta", "BASE", "The drafter's rotary base",
              [&](Text base) { overrides.rope_theta = read_number(base, 2, 1e15); });
}

std::vector<SpelledSetting> spell(const Reading& reading) {
  std::vector<SpelledSetting> settings;
  for_each_setting([&](auto setting, std::string_view name) {
    if (!(reading.*setting)) return;
    std::string flag = fmt::format("--drafter-{}", name);
    std::ranges::replace(flag, '_', '-');
    settings.push_back({std::string(name), std::move(flag), spelling(*(reading.*setting))});
  });
  return settings;
}

void refuse_unused_overrides(const ReadingChoices& choices, Findings& findings) {
  std::vector<std::string> names;
  for (const SpelledSetting& setting : spell(choices.chosen())) names.push_back(setting.name);
  for (const SpelledSetting& setting : spell(choices.overrides())) {
    if (std::ranges::count(names, setting.name) > 0) continue;
    findings.error("", setting.flag,
                   names.empty() ? fmt::format("there is no drafter that has {}", setting.name)
                                 : fmt::format("this drafter has no {}, only {}", setting.name,
                                               fmt::join(names, ", ")),
                   "leave the flag out");
  }
}

}  // namespace outrider
