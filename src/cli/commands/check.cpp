#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/checked_model.h"
#include "cli/commands/commands.h"
#include "cli/model_sizes.h"
#include "cli/probe/probe.h"
#include "cli/quantities.h"
#include "cli/terminal.h"
#include "engine/sizing.h"

namespace outrider {
namespace {

// The model's findings, and those of --probe.
struct Outcome {
  Findings findings;
  std::optional<ProbeReport> probe;
};

Json sizes_json(const ModelReport& report) {
  return {{"weight_bytes", report.weight_bytes},
          {"bytes_by_format", report.bytes_by_format},
          {"cache_bytes_per_token", report.cache_bytes_per_token},
          {"state_bytes_per_sequence", report.state_bytes_per_sequence}};
}

Json target_json(const std::optional<TargetReport>& target, const Deployment& deployment) {
  if (!target) return nullptr;
  Json json = {{"family", target->family},
               {"layers", target->layers},
               {"vocabulary_size", target->vocabulary_size},
               {"max_model_len", deployment.engine_options().max_context},
               {"bytes_read_per_token", target->bytes_read_per_token}};
  json.update(sizes_json(*target));
  return json;
}

// A lookup that was named as the drafter has no files, so the deployment does not report it.
std::optional<DrafterReport> named_drafter(const CommandLine& line, const ModelSizes& sizes) {
  const DrafterRequest& request = line.deployment.drafter;
  if (request.kind != DrafterRequest::Kind::kNone || request.method.empty()) {
    return sizes.drafter;
  }
  const SpeculationOptions& options = line.deployment.engine.speculation;
  DrafterReport report;
  report.kind = report.method = request.method;
  report.draft_tokens = options.policy == DraftPolicy::kChain ? chain_length(options, nullptr)
                                                              : options.draft_tokens.value_or(0);
  return report;
}

Json drafter_json(const std::optional<DrafterReport>& drafter) {
  if (!drafter) return nullptr;
  Json json = {
      {"method", drafter->method},
      {"kind", drafter->kind},
      {"dialect", drafter->dialect},
      {"taps", drafter->taps},
      {"borrowed", drafter->borrowed},
      {"num_speculative_tokens", drafter->draft_tokens > 0 ? Json(drafter->draft_tokens) : Json()}};
  json.update(sizes_json(*drafter));
  return json;
}

Json rank_json(const std::optional<ModelReport>& rank, const Deployment& deployment) {
  if (!rank) return nullptr;
  Json json = sizes_json(*rank);
  const std::uint64_t target_bytes = deployment.target_report()->weight_bytes;
  json["target_weight_bytes"] = target_bytes;
  json["drafter_weight_bytes"] = rank->weight_bytes - target_bytes;
  return json;
}

Json report_json(const CommandLine& line, const CheckedModel& model, const Outcome& outcome) {
  const ModelSizes sizes = measure_model(line.deployment, model.deployment());
  Json findings = Json::array();
  for (const Finding& finding : outcome.findings.all()) {
    findings.push_back({{"severity", name_of(finding.severity)},
                        {"file", finding.file},
                        {"subject", finding.subject},
                        {"message", finding.message},
                        {"fix", finding.fix}});
  }
  Json json = {{"ok", outcome.findings.error_count() == 0},
               {"findings", std::move(findings)},
               {"target", target_json(sizes.target, model.deployment())},
               {"drafter", drafter_json(named_drafter(line, sizes))},
               {"tensor_parallel_size", line.deployment.ranks},
               {"per_rank", rank_json(sizes.per_rank, model.deployment())}};
  if (line.probe) json["probe"] = outcome.probe ? probe_json(*outcome.probe) : Json();
  return json;
}

class TextReport {
 public:
  TextReport(const CommandLine& line, const CheckedModel& model, const Outcome& outcome,
             const Terminal& terminal)
      : line_(line),
        model_(model),
        outcome_(outcome),
        terminal_(terminal),
        sizes_(measure_model(line.deployment, model.deployment())) {}

  std::string write() {
    if (sizes_.target) {
      write_target(*sizes_.target);
      write_speculation();
    }
    if (sizes_.per_rank && line_.deployment.ranks > 1) {
      heading("Per rank", "each of " + counted(line_.deployment.ranks, "rank"));
      write_sizes(*sizes_.per_rank);
      text_ += '\n';
    }
    if (const auto& probe = outcome_.probe) {
      heading("Probe", probe_summary(*probe));
      text_ += probe_table(*probe) + "\n";
    }
    for (const Severity severity : {Severity::kNote, Severity::kWarning, Severity::kError}) {
      for (const Finding& finding : outcome_.findings.all()) {
        if (finding.severity == severity) write_finding(finding);
      }
    }
    write_verdict();
    return std::move(text_);
  }

 private:
  void heading(std::string_view title, std::string_view name) {
    text_ += terminal_.styled(Style::kBold, fmt::format("{:<12}{}", title, log::printable(name)));
    text_ += '\n';
  }

  void row(std::string_view label, std::string_view value) {
    if (!value.empty()) text_ += fmt::format("  {:<10}{}\n", label, log::printable(value));
  }

  void write_sizes(const ModelReport& report) {
    std::vector<std::string> formats;
    for (const auto& [format, bytes] : report.bytes_by_format) {
      formats.push_back(report.bytes_by_format.size() == 1 ? format
                                                           : format + " " + format_bytes(bytes));
    }
    if (!formats.empty()) {
      row("weights",
          fmt::format("{} ({})", format_bytes(report.weight_bytes), fmt::join(formats, ", ")));
    }
    std::vector<std::string> state;
    if (report.cache_bytes_per_token > 0) {
      state.push_back(format_bytes(report.cache_bytes_per_token) + " per token of context");
    }
    if (report.state_bytes_per_sequence > 0) {
      state.push_back(format_bytes(report.state_bytes_per_sequence) + " per sequence");
    }
    row("cache", fmt::format("{}", fmt::join(state, ", and ")));
  }

  void write_target(const TargetReport& target) {
    heading("Target", line_.deployment.model.name);
    row("family", fmt::format("{}, {}", target.family, counted(target.layers, "layer")));
    write_sizes(target);
    if (const int context = model_.deployment().engine_options().max_context) {
      row("context", counted(context, "token"));
    }
    if (const ServedModel* served = model_.served(); served != nullptr && served->codec().chat) {
      const OutputFormat format = served->output_format();
      row("parsers", fmt::format("reasoning: {}; tool calls: {}", name_of(format.reasoning),
                                 name_of(format.tools)));
    }
    text_ += '\n';
  }

  void write_speculation() {
    const DrafterRequest& request = line_.deployment.drafter;
    const SpeculationOptions& speculation = model_.deployment().engine_options().speculation;
    const bool has_files = request.kind == DrafterRequest::Kind::kFiles;
    const auto drafter = named_drafter(line_, sizes_);
    if (!drafter && (has_files || request.kind == DrafterRequest::Kind::kMtp)) return;

    heading("Drafter", has_files ? request.source.name : drafter ? drafter->method : "none");
    if (drafter) {
      if (!drafter->dialect.empty()) {
        row("kind", fmt::format("{} ({})", drafter->kind, drafter->dialect));
      } else if (has_files) {
        row("kind", drafter->kind);
      }
      row("taps", fmt::format("{}", fmt::join(drafter->taps, ", ")));
      row("borrows", fmt::format("{}", fmt::join(drafter->borrowed, ", ")));
      write_sizes(*drafter);
      if (speculation.policy == DraftPolicy::kChain) {
        row("drafts", "a chain of " + counted(drafter->draft_tokens, "token"));
      } else if (speculation.draft_tokens) {
        row("drafts", "a tree, up to " + counted(drafter->draft_tokens, "token") + " deep");
      } else {
        row("drafts", "a tree, sized as it runs");
      }
    }
    if (speculation.suffix) row("lookup", "suffix matches, in this request and earlier ones");
    text_ += '\n';
  }

  void write_finding(const Finding& finding) {
    const Style style = finding.severity == Severity::kError     ? Style::kRed
                        : finding.severity == Severity::kWarning ? Style::kYellow
                                                                 : Style::kFaint;
    std::string place = finding.file;
    if (!finding.file.ends_with(finding.subject)) {
      place = finding.subject + (finding.file.empty() ? "" : " in " + finding.file);
    }
    text_ += terminal_.styled(style, fmt::format("{}: ", name_of(finding.severity)));
    text_ += terminal_.styled(Style::kBold, log::printable(place));
    text_ += fmt::format("\n  {}\n", log::printable(finding.message));
    if (!finding.fix.empty()) text_ += fmt::format("  Fix: {}\n", log::printable(finding.fix));
    text_ += '\n';
  }

  void write_verdict() {
    const int errors = outcome_.findings.error_count();
    const auto warnings =
        std::ranges::count(outcome_.findings.all(), Severity::kWarning, &Finding::severity);
    std::string verdict = errors > 0 ? "Will not run: " + counted(errors, "error") : "Ready to run";
    if (warnings > 0) verdict += (errors > 0 ? " and " : ", with ") + counted(warnings, "warning");
    text_ += terminal_.styled(errors > 0 ? Style::kRed : Style::kGreen, verdict + ".") + "\n";
  }

  const CommandLine& line_;
  const CheckedModel& model_;
  const Outcome& outcome_;
  const Terminal& terminal_;
  ModelSizes sizes_;
  std::string text_;
};

}  // namespace

ExitStatus run_check(const CommandLine& line) {
  CheckedModel model(line);
  Outcome outcome{model.findings()};
  if (line.probe) outcome.probe = probe_drafter(line, model, outcome.findings);
  const Terminal terminal(stdout);
  terminal.write(line.json ? dump_json(report_json(line, model, outcome)) + "\n"
                           : TextReport(line, model, outcome, terminal).write());
  return outcome.findings.error_count() == 0 ? ExitStatus::kDone : ExitStatus::kBadInput;
}

}  // namespace outrider
