#include "server/metrics_text.h"

#include <fmt/core.h>

#include <span>
#include <vector>

#include "base/progress.h"
#include "text/utf8.h"

namespace outrider {
namespace {

std::string escaped_label(std::string_view value) {
  std::string escaped;
  for (const char c : utf8::repaired(value)) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

// The format wants all of a metric's samples together, though they come replica by replica.
class Exposition {
 public:
  explicit Exposition(std::string_view model_name) : model_name_(escaped_label(model_name)) {}

  // Every replica has the same metrics, in the same order.
  void begin_replica(int replica) {
    replica_ = replica;
    described_ = 0;
  }

  void gauge(std::string_view name, std::string_view help, double value) {
    describe(name, "gauge", help);
    sample(name, value);
  }

  void counter(std::string_view name, std::string_view help, std::uint64_t value) {
    describe(name, "counter", help);
    sample(name, static_cast<double>(value));
  }

  void counters_by_position(std::string_view name, std::string_view help,
                            std::span<const std::uint64_t> values) {
    describe(name, "counter", help);
    for (std::size_t i = 0; i < values.size(); ++i) {
      sample(name, static_cast<double>(values[i]), fmt::format(",position=\"{}\"", i));
    }
  }

  void counters_by_reason(std::string_view name, std::string_view help,
                          const std::map<std::string_view, std::uint64_t>& values) {
    describe(name, "counter", help);
    for (const auto& [reason, value] : values) {
      sample(name, static_cast<double>(value), fmt::format(",finished_reason=\"{}\"", reason));
    }
  }

  void histogram(const std::string& name, std::string_view help, const Histogram& histogram) {
    describe(name, "histogram", help);
    double count = 0;
    for (std::size_t i = 0; i < histogram.counts().size(); ++i) {
      count += static_cast<double>(histogram.counts()[i]);
      const bool bounded = i < histogram.bounds().size();
      sample(name + "_bucket", count,
             bounded ? fmt::format(",le=\"{:g}\"", histogram.bounds()[i]) : ",le=\"+Inf\"");
    }
    sample(name + "_count", count);
    sample(name + "_sum", histogram.sum());
  }

  std::string text() const {
    std::string all;
    for (const std::string& metric : metrics_) all += metric;
    return all;
  }

 private:
  void describe(std::string_view name, std::string_view type, std::string_view help) {
    ++described_;
    if (replica_ > 0) return;
    metrics_.push_back(fmt::format("# HELP vllm:{0} {1}\n# TYPE vllm:{0} {2}\n", name, help, type));
  }

  void sample(std::string_view name, double value, std::string_view more_labels = "") {
    metrics_[described_ - 1] += fmt::format("vllm:{}{{engine=\"{}\",model_name=\"{}\"{}}} {}\n",
                                            name, replica_, model_name_, more_labels, value);
  }

  std::string model_name_;
  std::vector<std::string> metrics_;  // the text of each
  int replica_ = 0;
  std::size_t described_ = 0;  // of this replica's
};

void expose_speculation(Exposition& out, const SpeculationTally& tally) {
  out.counter("spec_decode_num_drafts_total", "Rounds of speculation.", tally.rounds);
  out.counter("spec_decode_num_draft_tokens_total", "Tokens drafted.", tally.drafted);
  out.counter("spec_decode_num_verified_tokens_total", "Draft tokens verified.", tally.drafted);
  out.counter("spec_decode_num_accepted_tokens_total", "Draft tokens kept.", tally.accepted);
  out.counters_by_position("spec_decode_num_accepted_tokens_per_pos_total",
                           "Rounds that kept a token at this depth.", tally.accepted_at);
  out.counters_by_position("spec_decode_num_verified_tokens_per_pos_total",
                           "Rounds that verified a token at this depth.", tally.verified_at);
}

void expose_histograms(Exposition& out, const Totals& totals) {
  out.histogram("time_to_first_token_seconds", "From arrival to the first token.",
                totals.first_token_seconds);
  out.histogram("inter_token_latency_seconds", "Between a request's deliveries of tokens.",
                totals.inter_token_seconds);
  out.histogram("request_time_per_output_token_seconds", "A request's mean time per token.",
                totals.seconds_per_token);
  out.histogram("e2e_request_latency_seconds", "From arrival to the last token.",
                totals.request_seconds);
  out.histogram("request_queue_time_seconds", "Time spent waiting.", totals.queue_seconds);
  out.histogram("request_prefill_time_seconds", "Time spent on the prompt.",
                totals.prefill_seconds);
  out.histogram("request_decode_time_seconds", "From the first token to the last.",
                totals.decode_seconds);
  out.histogram("request_inference_time_seconds", "Prefill and decoding.",
                totals.inference_seconds);
  out.histogram("request_prompt_tokens", "Length of a prompt.", totals.prompt_lengths);
  out.histogram("request_generation_tokens", "Length of an output.", totals.output_lengths);
  out.histogram("request_max_num_generation_tokens", "Length of a prompt's longest choice.",
                totals.longest_choices);
  out.histogram("iteration_tokens_total", "Rows in one step of the engine.", totals.step_rows);
}

void expose(Exposition& out, const Totals& totals) {
  const EngineStatus& engine = totals.engine;
  out.gauge("num_requests_running", "Sequences being run.", engine.running);
  out.gauge("num_requests_waiting", "Sequences waiting to run.", engine.waiting);
  out.gauge("kv_cache_usage_perc", "Share of the cache in use, cached prefixes included, 0 to 1.",
            engine.cache_usage);
  out.gauge("kv_cache_running_usage_perc",
            "Share of the cache that running sequences hold, 0 to 1.", engine.running_usage);
  out.gauge("kv_cache_budget_bytes", "The most memory that the cache may take.",
            static_cast<double>(totals.cache_budget_bytes));
  out.counter("prompt_tokens_total", "Prompt tokens.", totals.prompt_tokens);
  out.counter("prompt_tokens_cached_total", "Prompt tokens read from the prefix cache.",
              totals.cached_tokens);
  out.counter("generation_tokens_total", "Tokens generated.", totals.generated_tokens);
  out.counter("prefix_cache_queries_total", "Tokens looked up.", engine.prefix_queries);
  out.counter("prefix_cache_hits_total", "Tokens found.", engine.prefix_hits);
  out.counter("num_preemptions_total", "Sequences set aside for memory.", engine.preemptions);
  out.counters_by_reason("request_success_total", "Sequences finished.", totals.finished);
  expose_speculation(out, totals.speculation);
  expose_histograms(out, totals);
}

}  // namespace

std::string prometheus_text(std::span<const Totals> replicas, std::string_view model_name) {
  Exposition out(model_name);
  for (int replica = 0; replica < std::ssize(replicas); ++replica) {
    out.begin_replica(replica);
    expose(out, replicas[replica]);
  }
  return out.text();
}

std::optional<std::string> activity_line(const Totals& before, const Totals& now, double seconds) {
  if (now.engine.steps == before.engine.steps && now.engine.running == 0) return std::nullopt;
  const SpeculationTally recent{.rounds = now.speculation.rounds - before.speculation.rounds,
                                .drafted = now.speculation.drafted - before.speculation.drafted,
                                .accepted = now.speculation.accepted - before.speculation.accepted};
  std::string line = fmt::format(
      "{:.1f} tokens/s generated, {:.1f} of prompts; {:.2f} tokens per round; {} running, {} "
      "waiting; cache {:.1f}% used of {}, {:.1f}% by those running",
      static_cast<double>(now.generated_tokens - before.generated_tokens) / seconds,
      static_cast<double>(now.prompt_tokens - before.prompt_tokens) / seconds,
      recent.tokens_per_round(), now.engine.running, now.engine.waiting,
      100 * now.engine.cache_usage, format_bytes(now.cache_budget_bytes),
      100 * now.engine.running_usage);
  if (const auto queries = now.engine.prefix_queries - before.engine.prefix_queries) {
    line += fmt::format(", {}% prefix hits",
                        100 * (now.engine.prefix_hits - before.engine.prefix_hits) / queries);
  }
  if (const auto preemptions = now.engine.preemptions - before.engine.preemptions) {
    line += fmt::format(", {} preempted", preemptions);
  }
  return line;
}

}  // namespace outrider
