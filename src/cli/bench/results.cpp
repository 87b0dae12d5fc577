#include "cli/bench/results.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/quantities.h"

namespace outrider {
namespace {

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

double decode_speed(const DecodingRun& run) {
  return ratio(run.decoded_tokens, run.decode_seconds);
}
double throughput(const DecodingRun& run) { return ratio(run.tokens, run.seconds); }

Json run_json(const DecodingRun& run) {
  Json json = {{"requests", run.requests},
               {"prompt_tokens", run.prompt_tokens},
               {"tokens", run.tokens},
               {"seconds", run.seconds},
               {"tokens_per_second", decode_speed(run)},
               {"throughput", throughput(run)}};
  if (const RankTraffic& traffic = run.traffic; traffic.control_messages > 0) {
    json["traffic_per_step"] = {
        {"collectives", ratio(traffic.collectives, run.decoding_steps)},
        {"collective_bytes", ratio(traffic.collective_bytes, run.decoding_steps)},
        {"control_messages", ratio(traffic.control_messages, run.decoding_steps)},
        {"control_bytes", ratio(traffic.control_bytes, run.decoding_steps)}};
  }
  return json;
}

Json round_json(const StepTimes& times) {
  const EngineTimes& seconds = times.seconds;
  return {{"rows", ratio(times.rows, times.steps)},
          {"seconds", ratio(seconds.total, times.steps)},
          {"drafter_seconds", ratio(seconds.drafter, times.steps)},
          {"target_seconds", ratio(seconds.target, times.steps)},
          {"other_seconds", ratio(seconds.total - seconds.target - seconds.drafter, times.steps)}};
}

Json speculative_json(const DecodingRun& run) {
  const SpeculationTally& tally = run.tally;
  Json json = run_json(run);
  json.update({{"rounds", tally.rounds},
               {"drafted", tally.drafted},
               {"accepted", tally.accepted},
               {"tokens_per_round", 1 + ratio(tally.accepted, tally.rounds)},
               {"tokens_per_step", ratio(run.decoded_tokens, run.decoded_tokens - tally.accepted)},
               {"acceptance_by_position", acceptance_by_depth(tally)}});
  if (run.drafted_steps.steps > 0) json["round"] = round_json(run.drafted_steps);
  return json;
}

Json ranking_json(const BenchResults& results) {
  Json ranking = Json::array();
  for (const RankedDrafter& drafter : results.ranking) {
    Json& json = ranking.emplace_back(Json{{"drafter", drafter.name}});
    if (!drafter.error.empty()) {
      json["error"] = drafter.error;
      continue;
    }
    json["method"] = drafter.method;
    json["flags"] = drafter.flags;
    json.update(speculative_json(drafter.run));
    if (!results.plain) continue;
    json["speedup"] = results.speedup_of(drafter.run);
    json["identical"] = *drafter.run.answers == *results.plain->answers;
  }
  return ranking;
}

Json rows_json(const BenchResults& results) {
  Json costs = Json::array();
  for (const RowCost& cost : results.row_costs) {
    costs.push_back({{"rows", cost.rows},
                     {"seconds", cost.seconds},
                     {"plain_steps", ratio(cost.seconds, results.row_costs.front().seconds)}});
  }
  return {{"context", results.context}, {"costs", std::move(costs)}};
}

// Whole plain decoding is the better witness; a single row's pass stands in for it.
Json bandwidth_json(const BenchResults& results) {
  Json json = {{"read_bytes_per_second", *results.read_bandwidth},
               {"bytes_per_token", results.bytes_read_per_token}};
  const double limit = ratio(*results.read_bandwidth, results.bytes_read_per_token);
  if (results.plain && results.concurrency == 1) {
    json["share"] = ratio(decode_speed(*results.plain), limit);
  } else if (!results.row_costs.empty()) {
    json["share"] = ratio(1 / results.row_costs.front().seconds, limit);
  }
  return json;
}

class TextReport {
 public:
  explicit TextReport(const Json& figures) : figures_(figures) {}

  std::string write() {
    const std::string drafter = figures_["drafter"];
    line("Model", "{}{}", log::printable(figures_["model"].get<std::string>()),
         drafter.empty() ? "" : ", drafted by " + drafter);
    line("Back end", "{}", figures_["backend"].get<std::string>());
    write_decoding();
    write_rounds();
    text_ += '\n';
    write_costs();
    line("Peak memory", "{}, {:.2f} times the weights", format_bytes(figures_["peak_memory_bytes"]),
         ratio(figures_["peak_memory_bytes"], figures_["weight_bytes"]));
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(std::string_view label, fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format("{:<16}{}\n", label, fmt::format(format, std::forward<Args>(args)...));
  }

  static double at(const Json& object, const char* key) { return object.at(key); }

  void write_decoding() {
    bool first = true;
    for (const auto& [key, label] : {std::pair{"plain", "Plain"}, {"speculative", "Speculative"}}) {
      if (!figures_.contains(key)) continue;
      const Json& run = figures_[key];
      if (std::exchange(first, false)) {
        line("Prompts", "{} ({}), {} at a time, for {}\n", run["requests"].get<std::int64_t>(),
             log::printable(figures_["prompts"].get<std::string>()),
             figures_["concurrency"].get<int>(), counted(run["tokens"], "token"));
      }
      line(label, "{:.1f} tokens/s for each request; {:.1f} in all, with prefill",
           at(run, "tokens_per_second"), at(run, "throughput"));
    }
    if (!figures_.contains("speedup")) return;
    line("Speed-up", "{:.2f} times", at(figures_, "speedup"));
    line("Outputs", "{}", figures_["identical"].get<bool>() ? "identical" : "DIFFERENT");
  }

  void write_rounds() {
    if (!figures_.contains("speculative")) return;
    const Json& run = figures_["speculative"];
    if (run["rounds"] == 0) return line("Drafts", "none was made");
    line("Drafts", "{:.2f} tokens per round, in {}; {:.2f} per step, with undrafted ones",
         at(run, "tokens_per_round"), counted(run["rounds"], "round"), at(run, "tokens_per_step"));

    constexpr std::size_t kShown = 12;
    std::string positions;
    std::string shares;
    const Json& acceptance = run["acceptance_by_position"];
    for (std::size_t i = 0; i < std::min(acceptance.size(), kShown); ++i) {
      positions += fmt::format("{:>6}", i + 1);
      shares += fmt::format("{:>5.0f}%", 100 * acceptance[i].get<double>());
    }
    line("  position", "{}", positions);
    line("  accepted", "{}", shares);

    if (!run.contains("round")) return;
    const Json& round = run["round"];
    const auto percent = [&](const char* key) {
      return 100 * at(round, key) / at(round, "seconds");
    };
    line("One round",
         "{:.1f} ms for {:.1f} rows: drafter {:.1f}%, target {:.1f}%, the rest {:.1f}%",
         1e3 * at(round, "seconds"), at(round, "rows"), percent("drafter_seconds"),
         percent("target_seconds"), percent("other_seconds"));
  }

  void write_costs() {
    if (figures_.contains("prefill")) {
      line("Prefill", "{:.1f} tokens/s, on {}", at(figures_["prefill"], "tokens_per_second"),
           counted(figures_["prefill"]["tokens"], "token"));
    }
    if (figures_.contains("rows")) {
      const Json& costs = figures_["rows"]["costs"];
      line("One row", "{:.2f} ms, after {}", 1e3 * at(costs.front(), "seconds"),
           counted(figures_["rows"]["context"], "token"));
      std::string rows;
      std::string steps;
      for (const Json& cost : costs) {
        rows += fmt::format("{:>6}", cost["rows"].get<int>());
        steps += fmt::format(" {:>5.2f}", at(cost, "plain_steps"));
      }
      line("  rows", "{}", rows);
      line("  cost", "{}", steps);
    }
    if (figures_.contains("bandwidth")) {
      const Json& bandwidth = figures_["bandwidth"];
      line("Read bandwidth", "{:.1f} GB/s{}", at(bandwidth, "read_bytes_per_second") / 1e9,
           bandwidth.contains("share") ? fmt::format(", of which plain decoding reaches {:.0f}%",
                                                     100 * at(bandwidth, "share"))
                                       : "");
    }
  }

  const Json& figures_;
  std::string text_;
};

}  // namespace

// With several in flight, one request's decoding time holds the others' prefill too.
double BenchResults::speed_of(const DecodingRun& run) const {
  return concurrency == 1 ? decode_speed(run) : throughput(run);
}

double BenchResults::speedup_of(const DecodingRun& run) const {
  return ratio(speed_of(run), speed_of(*plain));
}

bool BenchResults::outputs_differ() const {
  if (!plain || !speculative) return false;
  return *plain->answers != *speculative->answers ||
         std::ranges::any_of(ranking, [&](const RankedDrafter& drafter) {
           return drafter.error.empty() && *drafter.run.answers != *plain->answers;
         });
}

std::vector<double> acceptance_by_depth(const SpeculationTally& tally) {
  std::vector<double> shares;
  for (const std::uint64_t kept : tally.accepted_at) shares.push_back(ratio(kept, tally.rounds));
  return shares;
}

Json bench_json(const BenchResults& results) {
  Json json = {{"model", results.model},
               {"drafter", results.drafter},
               {"backend", results.backend},
               {"prompts", results.prompt_source},
               {"concurrency", results.concurrency},
               {"weight_bytes", results.weight_bytes},
               {"peak_memory_bytes", results.peak_memory_bytes}};
  if (results.plain) json["plain"] = run_json(*results.plain);
  if (results.speculative) json["speculative"] = speculative_json(*results.speculative);
  if (results.plain && results.speculative) {
    json["speedup"] = results.speedup_of(*results.speculative);
    json["identical"] = !results.outputs_differ();
  }
  if (!results.ranking.empty()) {
    json["ranking"] = ranking_json(results);
    json["best_flags"] = results.ranking.front().flags;
  }
  if (const auto& prefill = results.prefill) {
    json["prefill"] = {{"tokens", prefill->rows},
                       {"seconds", prefill->seconds},
                       {"tokens_per_second", ratio(prefill->rows, prefill->seconds)}};
  }
  if (!results.row_costs.empty()) json["rows"] = rows_json(results);
  if (results.read_bandwidth) json["bandwidth"] = bandwidth_json(results);
  return json;
}

void write_bench_json(const BenchResults& results, const Terminal& out) {
  const auto write_unclosed = [&](const Json& object) {
    const std::string text = dump_json(object);
    out.write(std::string_view(text).substr(0, text.size() - 1));
  };
  const Json figures = bench_json(results);
  const std::pair<const char*, const std::optional<DecodingRun>&> runs[] = {
      {"plain", results.plain}, {"speculative", results.speculative}};
  Json rest = figures;
  for (const auto& [key, run] : runs) rest.erase(key);
  write_unclosed(rest);
  for (const auto& [key, run] : runs) {
    if (!run) continue;
    out.write(fmt::format(",\"{}\":", key));
    write_unclosed(figures[key]);
    out.write(",\"token_ids\":");
    run->answers->write_json(out);
    out.write("}");
  }
  out.write("}\n");
}

std::string bench_text(const Json& figures) { return TextReport(figures).write(); }

}  // namespace outrider
