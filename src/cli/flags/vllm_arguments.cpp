#include "cli/flags/vllm_arguments.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <optional>

#include "base/error.h"
#include "base/json.h"

namespace outrider {
namespace {

struct Alias {
  std::string_view typed;
  std::string_view meant;
};

constexpr auto kAliases = std::to_array<Alias>({
    {"-tp", "--tensor-parallel-size"},
    {"-n", "--nnodes"},
    {"-r", "--node-rank"},
    {"-dp", "--data-parallel-size"},
    {"-pp", "--pipeline-parallel-size"},
    {"-ep", "--enable-expert-parallel"},
    {"-sc", "--speculative-config"},
    {"-cc", "--compilation-config"},
    {"-q", "--quantization"},
    {"--kv-cache-memory-bytes", "--kv-cache-memory"},
    {"--distributed-timeout-seconds", "--startup-timeout"},
    {"--spec-method", "--speculative-config.method"},
    {"--spec-model", "--speculative-config.model"},
    {"--spec-tokens", "--speculative-config.num_speculative_tokens"},
});

enum class Takes : std::uint8_t { kNothing, kValue, kEither };

struct ForeignFlag {
  std::string_view name;
  Takes takes;
  std::string_view remark;
};

constexpr std::string_view kOwnKernels = "outrider chooses its own kernels";
constexpr std::string_view kOwnScheduler = "outrider has one scheduler, which needs no tuning";
constexpr std::string_view kOwnCache = "the cache is laid out to suit the model";
constexpr std::string_view kOwnRanks = "outrider has one way to start ranks and to split a model";
constexpr std::string_view kOwnServer = "outrider has its own HTTP server";
constexpr std::string_view kTextOnly = "only the language model runs";

constexpr ForeignFlag kMultimodal{"--mm-", Takes::kEither, kTextOnly};

constexpr auto kIgnored = std::to_array<ForeignFlag>({
    {"--trust-remote-code", Takes::kNothing, "code in a checkpoint is never run"},
    {"--kv-cache-dtype", Takes::kValue,
     "the cache holds bfloat16, or float32 under --dtype float32"},
    {"--disable-custom-all-reduce", Takes::kNothing, kOwnRanks},
    {"--distributed-executor-backend", Takes::kValue, kOwnRanks},
    {"--attention-backend", Takes::kValue, kOwnKernels},
    {"--moe-backend", Takes::kValue, kOwnKernels},
    {"--enforce-eager", Takes::kNothing, kOwnKernels},
    {"--disable-cascade-attn", Takes::kNothing, kOwnKernels},
    {"--enable-flashinfer-autotune", Takes::kNothing, kOwnKernels},
    {"--compilation-config", Takes::kValue, kOwnKernels},
    {"--max-cudagraph-capture-size", Takes::kValue, kOwnKernels},
    {"--async-scheduling", Takes::kNothing, kOwnScheduler},
    {"--enable-chunked-prefill", Takes::kNothing, "long prompts are always read in chunks"},
    {"--block-size", Takes::kValue, kOwnCache},
    {"--mamba-cache-mode", Takes::kValue, kOwnCache},
    {"--swap-space", Takes::kValue, "a preempted sequence is computed again, never swapped"},
    {"--disable-hybrid-kv-cache-manager", Takes::kNothing, kOwnCache},
    {"--enable-mfu-metrics", Takes::kNothing, "`outrider bench` reports how busy the machine is"},
    {"--disable-log-requests", Takes::kNothing, "prompts are never logged"},
    {"--disable-log-stats", Takes::kNothing, "--log-interval 0 turns the statistics off"},
    {"--disable-uvicorn-access-log", Takes::kNothing, kOwnServer},
    {"--uvicorn-log-level", Takes::kValue, kOwnServer},
    {"--limit-mm-per-prompt", Takes::kValue, kTextOnly},
});

constexpr auto kRefused = std::to_array<ForeignFlag>({
    {"--kv-transfer-config", Takes::kValue, "remove it: one server does both prefill and decoding"},
    {"--enable-lora", Takes::kNothing, "merge the adapter into the checkpoint, and serve that"},
    {"--config", Takes::kValue, "give the file's settings as flags"},
    {"--speculative-model", Takes::kValue, "use --drafter NAME; vLLM has removed this flag too"},
    {"--num-speculative-tokens", Takes::kValue,
     "use --spec-tokens N; vLLM has removed this flag too"},
});

constexpr auto kRefusedAboveOne = std::to_array<ForeignFlag>({
    {"--pipeline-parallel-size", Takes::kValue, "remove it: layers are not split over processes"},
});

// One flag as typed, taken apart: --name.key=value.
struct Flag {
  std::string typed;  // up to the key or value
  std::string name;
  std::string key;
  std::optional<std::string> value;
};

Flag split_flag(std::string_view argument) {
  Flag flag;
  const std::size_t equals = argument.find('=');
  if (equals != std::string_view::npos) flag.value = argument.substr(equals + 1);
  std::string path(argument.substr(0, equals));
  flag.typed = path.substr(0, path.find('.'));

  std::string name = flag.typed;
  std::ranges::replace(name, '_', '-');
  const auto* alias = std::ranges::find(kAliases, name, &Alias::typed);
  path.replace(0, name.size(), alias == kAliases.end() ? name : std::string(alias->meant));

  const std::size_t dot = path.find('.');
  flag.name = path.substr(0, dot);
  if (dot != std::string::npos) flag.key = path.substr(dot + 1);
  return flag;
}

// The JSON object {"a": {"b": value}} for the key a.b. A value that is not JSON is a string.
std::string nest(const Flag& flag) {
  if (std::ranges::count(flag.key, '.') >= kMaxJsonDepth) {
    fail<UsageError>("the key is nested more than {} deep", kMaxJsonDepth);
  }
  Json object;
  Json* leaf = &object;
  for (std::size_t start = 0; start <= flag.key.size();) {
    const std::size_t end = std::min(flag.key.find('.', start), flag.key.size());
    leaf = &(*leaf)[flag.key.substr(start, end - start)];
    start = end + 1;
  }
  try {
    *leaf = parse_json(*flag.value, flag.typed);
  } catch (const Error&) {
    *leaf = *flag.value;
  }
  return dump_json(object);
}

const ForeignFlag* find_flag(std::span<const ForeignFlag> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &ForeignFlag::name);
  return found == table.end() ? nullptr : &*found;
}

std::optional<ForeignFlag> find_ignored(const std::string& name) {
  if (name.starts_with(kMultimodal.name)) return kMultimodal;
  if (const ForeignFlag* flag = find_flag(kIgnored, name)) return *flag;
  if (!name.starts_with("--no-")) return std::nullopt;

  const std::string positive = "--" + name.substr(5);
  if (positive.starts_with(kMultimodal.name)) return ForeignFlag{name, Takes::kNothing, kTextOnly};
  if (const ForeignFlag* flag = find_flag(kIgnored, positive)) {
    if (flag->takes == Takes::kNothing) return *flag;
  } else if (flag = find_flag(kRefused, positive); flag && flag->takes == Takes::kNothing) {
    return ForeignFlag{name, Takes::kNothing, "it is never on"};
  }
  return std::nullopt;
}

class Translator {
 public:
  Translator(std::span<const std::string> arguments, Findings& verdicts)
      : rest_(arguments), verdicts_(verdicts) {}

  std::vector<std::string> run() {
    while (!rest_.empty() && rest_.front() != "--") {
      const std::string& argument = next();
      if (!looks_like_flag(argument)) {
        result_.push_back(argument);
        continue;
      }
      const Flag flag = split_flag(argument);
      try {
        translate(flag);
      } catch (const UsageError& error) {
        verdicts_.error("", flag.typed, error.what(), "");
      }
    }
    result_.insert(result_.end(), rest_.begin(), rest_.end());
    return std::move(result_);
  }

 private:
  const std::string& next() {
    const std::string& argument = rest_.front();
    rest_ = rest_.subspan(1);
    return argument;
  }

  void read_value(Flag& flag, Takes takes) {
    if (takes == Takes::kNothing || flag.value) return;
    if (!rest_.empty() && rest_.front() != "--" && !looks_like_flag(rest_.front())) {
      flag.value = next();
    } else if (takes == Takes::kValue) {
      fail<UsageError>("needs a value");
    }
  }

  void translate(Flag flag) {
    if (const auto ignored = find_ignored(flag.name)) {
      read_value(flag, ignored->takes);
      verdicts_.note("", flag.typed, fmt::format("ignored: {}", ignored->remark));
    } else if (const ForeignFlag* refused = find_flag(kRefused, flag.name)) {
      read_value(flag, refused->takes);
      verdicts_.error("", flag.typed, "not supported", std::string(refused->remark));
    } else if (const ForeignFlag* size = find_flag(kRefusedAboveOne, flag.name)) {
      read_value(flag, size->takes);
      if (flag.value == "1") return;
      verdicts_.error("", flag.typed, fmt::format("only 1 is supported, found {}", *flag.value),
                      std::string(size->remark));
    } else if (flag.name == "--hf-token") {
      read_value(flag, Takes::kEither);  // alone, it asks for the saved login, as is the default
      if (flag.value && !flag.value->empty()) result_.push_back(flag.name + "=" + *flag.value);
    } else if (!flag.key.empty()) {
      read_value(flag, Takes::kValue);
      result_.push_back(flag.name + "=" + nest(flag));
    } else if (flag.value && flag.value->empty()) {
      result_.insert(result_.end(), {flag.name, ""});  // CLI11 reads `--flag=` as `--flag`
    } else {
      result_.push_back(flag.value ? flag.name + "=" + *flag.value : flag.name);
    }
  }

  std::span<const std::string> rest_;
  Findings& verdicts_;
  std::vector<std::string> result_;
};

}  // namespace

bool looks_like_flag(std::string_view argument) {
  const std::string_view name = argument.substr(0, argument.find('='));
  const std::size_t dashes = name.find_first_not_of('-');
  return (dashes == 1 || dashes == 2) && std::isalpha(static_cast<unsigned char>(name[dashes])) &&
         name.find_first_of(" \t\n") == std::string_view::npos;
}

std::vector<std::string> translate_vllm_arguments(std::span<const std::string> arguments,
                                                  Findings& verdicts) {
  return Translator(arguments, verdicts).run();
}

}  // namespace outrider
