#include "cli/flags/command_line.h"

#include <filesystem>

#include "base/error.h"
#include "cli/flags/argument_parser.h"
#include "cli/flags/compare_flags.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/log_flags.h"
#include "cli/flags/server_flags.h"
#include "cli/flags/values.h"
#include "cli/flags/version.h"
#include "cli/flags/vllm_arguments.h"
#include "cli/flags/vllm_equivalents.h"

namespace outrider {
namespace {

using Text = const std::string&;

constexpr int kMaxBenchPrompts = 1 << 16;

void declare_json(const FlagGroup& flags, CommandLine& line) {
  flags.toggle("--json", "Write the result as JSON", line.json);
}

void declare_input(const FlagGroup& flags, CommandLine& line) {
  flags.value("--input", "FILE",
              "Prompts: OpenAI requests as JSON lines, turns, ShareGPT, a JSON array or plain "
              "text; - is standard input",
              [&](Text path) { line.input = read_name(path); });
}

void declare_report(const FlagGroup& flags, CommandLine& line) {
  flags.value("--report", "FILE.html", "Also write one self-contained page, with plots",
              [&](Text path) { line.report = read_name(path); });
}

void declare_request(const FlagGroup& flags, RequestFlags& request) {
  flags.value("--temperature", "T", "0 is greedy",
              [&](Text t) { request.temperature = read_number(t, 0, 2); });
  flags.value("--top-p", "P", "Sample among the likeliest tokens that add up to P",
              [&](Text p) { request.top_p = read_number(p, 1e-6, 1); });
  flags.value("--top-k", "N", "Sample among the N likeliest tokens",
              [&](Text n) { request.top_k = read_count(n, 0); });
  flags.value("--seed", "N", "One seed gives one answer, whatever the drafter",
              [&](Text n) { request.seed = read_integer(n); });
  flags.value("--max-tokens", "N", "The longest answer",
              [&](Text n) { request.max_tokens = read_count(n); });
  flags.value("--system", "TEXT", "A system message",
              [&](Text text) { request.system = read_text(text); });
}

void declare_generate(const FlagGroup& flags, CommandLine& line) {
  flags.positional("PROMPT", "One turn of a chat. By default it is read from standard input",
                   [&](Text prompt) { line.generate.prompt = read_text(prompt); });
  declare_input(flags, line);
  declare_json(flags, line);
  flags.toggle("--trace", "With --json: list every round's draft", line.generate.trace);
  flags.toggle("--chat", "With --input: a `prompt` of text is a turn of a chat too",
               line.generate.chat);
  flags.toggle("--raw", "Continue prompts as they are, with no chat template", line.generate.raw);
  declare_request(flags.under("Sampling (with --input, for requests that do not say)"),
                  line.request);
}

void declare_probe(const FlagGroup& flags, CommandLine& line) {
  flags.toggle("--probe",
               "Load the pair, measure acceptance, and look for a better reading of the drafter's "
               "config",
               line.probe);
  declare_input(flags, line);
  flags.value("--max-tokens", "N", "The longest answer (48)",
              [&](Text n) { line.request.max_tokens = read_count(n); });
}

BenchParts read_parts(Text list) {
  BenchParts parts{false, false, false, false, false};
  const std::vector<std::string> names = read_strings(list);
  if (names.empty()) fail<UsageError>("the list is empty");
  for (const std::string& name : names) {
    *read_choice<bool*>(name, {{"plain", &parts.plain},
                               {"speculative", &parts.speculative},
                               {"prefill", &parts.prefill},
                               {"rows", &parts.rows},
                               {"bandwidth", &parts.bandwidth}}) = true;
  }
  return parts;
}

void declare_bench(const FlagGroup& flags, CommandLine& line) {
  BenchFlags& bench = line.bench;
  line.deployment.engine.prefix_caching = false;  // it would grow with the number of prompts
  declare_input(flags, line);
  declare_json(flags, line);
  declare_report(flags, line);
  flags.value("--parts", "NAME,...",
              "What to measure: plain, speculative, prefill, rows and bandwidth (all of them)",
              [&](Text list) { bench.parts = read_parts(list); });
  flags.value("--concurrency", "N", "Requests in flight (1)",
              [&](Text n) { bench.concurrency = read_count(n, 1, kMaxBenchPrompts); });
  flags.value("--num-prompts", "N", "How many prompts to run (all, and at least the concurrency)",
              [&](Text n) { bench.prompt_count = read_count(n, 1, kMaxBenchPrompts); });
  flags.value("--prompt-tokens", "N", "Use prompts of N random tokens, as without a tokenizer",
              [&](Text n) { bench.prompt_tokens = read_count(n); });
  flags.value("--prefill-tokens", "N", "The length of the prompt that prefill is timed on (128)",
              [&](Text n) { bench.prefill_tokens = read_count(n); });
  flags.value("--rows", "N,N,...", "The numbers of rows to time (1 to 64)",
              [&](Text list) { bench.rows = read_counts(list, 1, 4096); });
  flags.value("--context", "N", "The tokens that come before those rows (128)",
              [&](Text n) { bench.context = read_count(n); });
  flags.value("--repeats", "N", "Timings of prefill and rows to take the median of (3)",
              [&](Text n) { bench.repeats = read_count(n, 1, 1000); });
  declare_request(flags.under("Sampling (these override --input)"), line.request);
}

void declare_compare(const FlagGroup& flags, CommandLine& line) {
  declare_input(flags, line);
  declare_json(flags, line);
  declare_report(flags, line);
  flags.value("--num-prompts", "N", "Use only the first N prompts",
              [&](Text n) { line.compare.prompt_count = read_count(n); });
  declare_other_model(flags, line);
  declare_request(flags.under("Sampling (these override --input)"), line.request);
}

struct CommandEntry {
  Command command;
  const char* name;
  const char* summary;
  const char* examples;
  void (*declare)(const FlagGroup&, CommandLine&);
};

constexpr CommandEntry kCommands[] = {
    {Command::kGenerate, "generate", "Answer one prompt, or a file of requests",
     "  outrider generate HuggingFaceTB/SmolLM2-1.7B-Instruct 'Why is the sky blue?' \\\n"
     "      --drafter HuggingFaceTB/SmolLM2-135M-Instruct\n"
     "  outrider generate ./model --input requests.jsonl --json > replies.jsonl",
     declare_generate},
    {Command::kChat, "chat", "Hold a conversation in the terminal",
     "  outrider chat HuggingFaceTB/SmolLM2-1.7B-Instruct --system 'Be brief.'",
     [](const FlagGroup& flags, CommandLine& line) {
       declare_request(flags.under("Sampling"), line.request);
     }},
    {Command::kServe, "serve", "Run the OpenAI-compatible server, with vLLM's flags",
     "  outrider serve HuggingFaceTB/SmolLM2-1.7B-Instruct \\\n"
     "      --drafter HuggingFaceTB/SmolLM2-135M-Instruct --port 8000\n"
     "  outrider serve Qwen/Qwen3.5-4B --speculative-config '{\"method\": \"mtp\"}'",
     [](const FlagGroup& flags, CommandLine& line) { declare_server_flags(flags, line); }},
    {Command::kCheck, "check", "Say whether a model, a drafter and the flags fit together",
     "  outrider check HuggingFaceTB/SmolLM2-1.7B-Instruct \\\n"
     "      --drafter HuggingFaceTB/SmolLM2-135M-Instruct\n"
     "  outrider check ./model --drafter ./drafter --probe\n"
     "  outrider check ./model --drafter mtp --max-model-len 32K --json",
     [](const FlagGroup& flags, CommandLine& line) {
       declare_json(flags, line);
       declare_probe(flags.under("Probing"), line);
       declare_server_flags(flags, line);
     }},
    {Command::kBench, "bench", "Measure plain against speculative speed, or rank several drafters",
     "  outrider bench HuggingFaceTB/SmolLM2-1.7B-Instruct \\\n"
     "      --drafter HuggingFaceTB/SmolLM2-135M-Instruct\n"
     "  outrider bench ./model --drafter ./eagle3 --drafter ./dflash --input prompts.jsonl\n"
     "  outrider bench Qwen/Qwen3-4B --load-format dummy --parts rows,bandwidth --context 4K",
     declare_bench},
    {Command::kCompare, "compare",
     "Measure how far two builds differ, and what that does to a drafter",
     "  outrider compare ./model-fp8 ./model-nvfp4 --drafter ./eagle --input prompts.jsonl\n"
     "  outrider compare HuggingFaceTB/SmolLM2-1.7B-Instruct --quantization int4 --report "
     "int4.html",
     declare_compare},
};

void report_conflicts(CommandLine& line) {
  const auto forbid = [&](bool conflict, const char* flag, const char* message, const char* fix) {
    if (conflict) line.verdicts.error("", flag, message, fix);
  };
  const bool has_input = !line.input.empty();
  forbid(has_input && line.generate.prompt, "--input", "there is a prompt as well",
         "give one of the two");
  forbid(has_input && line.bench.prompt_tokens, "--prompt-tokens",
         "the prompts come from --input already", "give one of the two");
  std::error_code absent;
  forbid(std::filesystem::equivalent(line.report, line.input == "-" ? "/dev/stdin" : line.input,
                                     absent),
         "--report", "would overwrite --input", "give it another name");
  forbid(!line.bench.contenders.empty() && !line.bench.parts.speculative, "--parts",
         "ranking drafters needs the speculative part", "add it, or leave --parts out");
  forbid(line.command == Command::kCheck && !line.probe && (has_input || line.request.max_tokens),
         has_input ? "--input" : "--max-tokens", "only a probe runs prompts", "add --probe");
  forbid(line.generate.trace && !line.json, "--trace", "is written only as JSON", "add --json");
  forbid(line.generate.raw && line.generate.chat, "--chat", "contradicts --raw",
         "keep one of the two");
  forbid(line.generate.raw && line.request.system, "--system", "a raw prompt has no messages",
         "remove --raw or --system");
}

}  // namespace

CommandLine parse_command_line(std::span<const std::string> arguments) {
  CommandLine line;
  EngineFlags engine_flags(line);
  LogFlags log_flags(line);
  VllmEquivalents equivalents(line);
  ArgumentParser parser("Fast language models, with speculation that never changes the output.",
                        "`outrider COMMAND --help` lists a command's flags.\n"
                        "Exit status: 0 done, 1 the files or requests are at fault, 2 the command "
                        "line is.",
                        describe_version, line.verdicts);
  bool has_command = false;
  for (const CommandEntry& entry : kCommands) {
    const FlagGroup flags = parser.add_command(entry.name, entry.summary, entry.examples);
    if (arguments.empty() || arguments.front() != entry.name) continue;
    has_command = true;
    line.command = entry.command;
    flags.positional("MODEL", "A folder or a Hugging Face name",
                     [&](Text name) { line.deployment.model.name = name; });
    entry.declare(flags, line);
    flags.value("--config", "FILE.yaml", "More flags, as vLLM's YAML. The command line wins",
                [](Text) {});  // translate_vllm_arguments reads it
    log_flags.declare(flags);
    equivalents.declare(flags);
    engine_flags.declare(flags);
  }

  const Translation translation =
      has_command ? translate_vllm_arguments(arguments, parser.declared(), line.verdicts)
                  : Translation{.arguments = {arguments.begin(), arguments.end()}};
  const auto parsed = translation.has_unknown_flags ? ArgumentParser::Result()
                                                    : parser.parse(translation.arguments);
  line.help = parsed.help;
  if (parsed.complete) {
    log_flags.finish();
    equivalents.finish();
    engine_flags.finish(translation.configured_model);
    if (line.command == Command::kCompare) settle_other_model(line);
    settle_server_flags(line);
    report_conflicts(line);
  }
  line.verdicts = translation.with_sources(line.verdicts);
  return line;
}

}  // namespace outrider
