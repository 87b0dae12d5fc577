#include "request/request.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/json.h"
#include "grammar/constraint_compiler.h"
#include "request/job_settings.h"
#include "request/output_reader.h"
#include "text/field.h"

namespace outrider {
namespace {

constexpr int kDefaultCompletionTokens = 16;
constexpr std::size_t kMaxHeldTokens = std::size_t{1} << 24;  // by all the jobs of one request
constexpr std::size_t kMaxEchoedBytes = std::size_t{64} << 20;

struct Prompt {
  Field field;
  std::vector<Token> tokens;
  std::string echo;
};

// A request between the fields that are its route's own and those that all share.
struct Plan {
  JobSettings settings;
  ReplyOptions reply;
  std::vector<Prompt> prompts;
  std::optional<int> max_tokens;  // unset: the rest of the context
  std::optional<int> prompt_logprobs;
};

void refuse_unsupported(const Field& body) {
  if (body["use_beam_search"].boolean().value_or(false)) {
    body["use_beam_search"].refuse("beam search is not supported; sample with `n` instead");
  }
  if (const Field embeds = body["prompt_embeds"]) {
    embeds.refuse("embeddings are not supported; send text or token ids");
  }
  if (!body["suffix"].string().value_or("").empty()) {
    body["suffix"].refuse("not supported; write the model's fill-in markers into the prompt");
  }
}

std::optional<int> read_logprob_count(const ServedModel& model, const Field& field) {
  const auto count = field.integer(-1);
  if (!count) return std::nullopt;
  const int wanted = *count == -1 ? model.limits().vocabulary_size : *count;
  if (wanted > model.max_logprobs()) {
    field.expected(fmt::format("at most {} (--max-logprobs)", model.max_logprobs()));
  }
  return wanted;
}

Plan read_shared_fields(const ServedModel& model, const Field& body) {
  refuse_unsupported(body);
  const auto is_set = [](const Field& field) { return field.boolean().value_or(false); };
  const Field stream_options = body["stream_options"];
  Plan plan{.settings = read_job_settings(model, body),
            .prompt_logprobs = read_logprob_count(model, body["prompt_logprobs"])};
  ReplyOptions& reply = plan.reply;
  reply = {.stream = is_set(body["stream"]),
           .include_usage = is_set(stream_options["include_usage"]),
           .echo = is_set(body["echo"]),
           .token_ids = is_set(body["return_token_ids"]),
           .tokens_as_ids = is_set(body["return_tokens_as_token_ids"]),
           .token_origins = is_set(body["return_token_origins"])};
  reply.continuous_usage = is_set(stream_options["continuous_usage_stats"]) && reply.include_usage;
  if (stream_options && !reply.stream) stream_options.refuse("needs `stream` to be true");
  if (reply.stream && plan.prompt_logprobs > 0) {
    body["prompt_logprobs"].refuse("cannot be streamed; leave out `stream`");
  }
  if (reply.stream) plan.prompt_logprobs.reset();
  reply.prompt_logprobs = plan.prompt_logprobs.has_value();
  return plan;
}

std::vector<Prompt> read_prompts(const ServedModel& model, const Field& body, bool echo) {
  const Field field = body["prompt"].required();
  const bool add_special_tokens = body["add_special_tokens"].boolean().value_or(true);
  const bool is_batch =
      field.is_list() && !field.json()->empty() && !field.json()->front().is_number();
  std::vector<Prompt> prompts;
  for (const Field& item : is_batch ? field.items(kMaxChoices) : std::vector{field}) {
    Prompt& prompt = prompts.emplace_back(Prompt{item});
    if (item.is_string()) {
      const std::string text = *item.string();
      prompt.tokens = model.tokenizer_for(item.path()).encode(text, add_special_tokens);
      if (echo) prompt.echo = text;
    } else if (item.is_list()) {
      prompt.tokens = item.tokens(model.limits().vocabulary_size);
      const auto& tokenizer = model.codec().tokenizer;
      if (echo && tokenizer) prompt.echo = tokenizer->decode(prompt.tokens);
    } else {
      item.expected("text, a list of token ids, or a list of either");
    }
  }
  return prompts;
}

// The text of the last message, if it is the assistant's own.
std::string unfinished_answer(const Field& messages) {
  const Field last = messages.items().back();
  if (last["role"].string() != "assistant") return "";
  const Field content = last["content"];
  if (!content.is_list()) return content.string().value_or("");
  std::string text;
  for (const Field& part : content.items()) {
    text += (part.is_string() ? part : part["text"]).string().value_or("");
  }
  return text;
}

void fit_to_context(const ServedModel& model, const Field& body, Plan& plan) {
  const auto [vocabulary_size, context] = model.limits();
  const Field truncation = body["truncate_prompt_tokens"];
  std::optional<int> kept = truncation.integer(-1);
  if (kept == 0) truncation.expected("a count above 0, or -1 for as many as fit");
  if (kept == -1) kept = std::max(context - std::max(plan.max_tokens.value_or(1), 1), 1);

  for (auto& [field, tokens, echo] : plan.prompts) {
    if (kept && tokens.size() > *kept) {
      tokens.erase(tokens.begin(), tokens.end() - *kept);
      if (plan.reply.echo && !echo.empty()) echo = model.codec().tokenizer->decode(tokens);
    }
    if (tokens.empty()) field.refuse("the prompt is empty");
    // Clients recognise "maximum context length", and shorten their history.
    if (tokens.size() >= context) {
      field.refuse(fmt::format(
          "this model's maximum context length is {} tokens, and a prompt of {} tokens leaves no "
          "room for an answer; shorten it, set truncate_prompt_tokens, or raise --max-model-len",
          context, tokens.size()));
    }
    if (const Token last = *std::max_element(tokens.begin(), tokens.end());
        last >= vocabulary_size) {
      field.refuse(fmt::format("the tokenizer gives token {}, but the model's vocabulary has {}",
                               last, vocabulary_size));
    }
  }
}

// Each choice has its own copy of its prompt, so without a limit a small body could take gigabytes.
void check_copies(const Field& body, const Plan& plan) {
  std::size_t held = 0;
  std::size_t echoed = 0;
  for (const Prompt& prompt : plan.prompts) {
    held += prompt.tokens.size() * plan.settings.choices;
    echoed += prompt.echo.size() * plan.settings.choices;
  }
  if (echoed > kMaxEchoedBytes) {
    body["echo"].refuse(
        fmt::format("the choices repeat more than {} MiB of text; ask for fewer at once",
                    kMaxEchoedBytes >> 20));
  }
  if (held <= kMaxHeldTokens) return;
  body["n"].refuse(fmt::format(
      "the choices hold {} tokens of prompts, and the limit is {}; ask for fewer at once", held,
      kMaxHeldTokens));
}

std::uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

ConstraintFactory compile_constraint(const ServedModel& model, const Field& body,
                                     const JobSettings& settings, std::span<const Token> prompt) {
  const ConstraintRequest request{.answer = read_structured_output(*body.json()),
                                  .tools = settings.decoding.tools,
                                  .thinking_budget = settings.thinking_budget,
                                  .stop_tokens = settings.stop_tokens,
                                  .min_tokens = settings.min_tokens};
  if (!request.answer && !model.codec().tokenizer) return nullptr;
  return model.constraint_compiler_for(request.answer ? request.answer->field : "")
      .compile(request, settings.decoding.format, prompt);
}

std::unique_ptr<Constraint> make_constraint(const ServedModel& model,
                                            const std::shared_ptr<const DecodingOptions>& decoding,
                                            const ConstraintFactory& grammar,
                                            std::span<const Token> prompt) {
  std::unique_ptr<Constraint> constraint = grammar ? grammar() : nullptr;
  if (!decoding->stops.has_stops()) return constraint;
  return with_stop_strings(std::move(constraint), *model.codec().tokenizer, decoding, prompt);
}

Request build(const ServedModel& model, const Field& body, Plan plan) {
  const JobSettings& settings = plan.settings;
  if (plan.prompts.size() * settings.choices > kMaxChoices) {
    body["n"].refuse(fmt::format("{} prompts with {} choices each exceed the limit of {}",
                                 plan.prompts.size(), settings.choices, kMaxChoices));
  }
  if (plan.max_tokens && settings.min_tokens > *plan.max_tokens) {
    body["min_tokens"].expected(fmt::format("at most max_tokens, {}", *plan.max_tokens));
  }
  fit_to_context(model, body, plan);
  check_copies(body, plan);
  const int max_tokens = std::min(plan.max_tokens.value_or(INT_MAX),
                                  model.defaults().max_tokens_cap.value_or(INT_MAX));

  Request request{.reply = plan.reply, .choices_per_prompt = settings.choices};
  const auto decoding = std::make_shared<const DecodingOptions>(settings.decoding);
  // Only a chat's grammar depends on its prompt, and a chat has one.
  const ConstraintFactory grammar =
      compile_constraint(model, body, settings, plan.prompts.front().tokens);
  for (Prompt& prompt : plan.prompts) {
    const int room = model.limits().max_context - static_cast<int>(prompt.tokens.size());
    const std::uint64_t seed = settings.seed ? *settings.seed : random_seed();
    for (int i = 0; i < settings.choices; ++i) {
      Job job{.prompt = prompt.tokens,
              .sampling = settings.sampling,
              .max_tokens = std::min(max_tokens, room),
              .min_tokens = settings.min_tokens,
              .stop_tokens = settings.stop_tokens,
              .constraint = make_constraint(model, decoding, grammar, prompt.tokens),
              .logprobs = plan.reply.logprobs,
              .prompt_logprobs = plan.prompt_logprobs,
              .cache_salt = settings.cache_salt,
              .priority = settings.priority,
              .max_draft_depth = settings.max_draft_depth};
      job.sampling.seed = seed + i;
      request.choices.push_back(
          {std::move(job), OutputDecoder(model, decoding, prompt.tokens, prompt.echo)});
    }
    request.prompts.push_back(std::move(prompt.tokens));
  }
  return request;
}

}  // namespace

Request read_completion_request(const ServedModel& model, const Json& json) {
  const Field body(json);
  Plan plan = read_shared_fields(model, body);
  plan.max_tokens = body["max_tokens"].integer(0).value_or(kDefaultCompletionTokens);
  if (plan.max_tokens == 0 && !plan.reply.echo) {
    body["max_tokens"].expected("at least 1, or 0 with `echo`");
  }
  plan.reply.logprobs = read_logprob_count(model, body["logprobs"]);
  if (plan.reply.echo) plan.prompt_logprobs = std::max(plan.prompt_logprobs, plan.reply.logprobs);
  plan.prompts = read_prompts(model, body, plan.reply.echo);
  return build(model, body, std::move(plan));
}

Request read_chat_request(const ServedModel& model, const Json& json) {
  const Field body(json);
  Plan plan = read_shared_fields(model, body);
  plan.max_tokens = model.defaults().max_tokens;
  for (const std::string_view key : {"max_tokens", "max_completion_tokens"}) {
    if (const auto length = body[key].integer(1)) plan.max_tokens = length;
  }
  const int alternatives = read_logprob_count(model, body["top_logprobs"]).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) {
    plan.reply.logprobs = alternatives;
  } else if (alternatives > 0) {
    body["top_logprobs"].refuse("needs `logprobs` to be true");
  }

  DecodingOptions& decoding = plan.settings.decoding;
  decoding.format = model.output_format();
  decoding.tools = read_tool_use(json);
  decoding.include_reasoning = body["include_reasoning"].boolean().value_or(true);
  if (!decoding.include_reasoning && decoding.format.reasoning != ReasoningFormat::kNone) {
    plan.reply.logprobs.reset();  // these would spell the reasoning out
    plan.reply.token_ids = false;
  }

  const bool echo = std::exchange(plan.reply.echo, false);
  plan.prompts.push_back({body["messages"], read_chat_prompt(model, json).tokens});
  if (echo) plan.prompts.back().echo = unfinished_answer(body["messages"]);
  return build(model, body, std::move(plan));
}

Request read_request(const ServedModel& model, const Json& body) {
  return Field(body)["messages"] ? read_chat_request(model, body)
                                 : read_completion_request(model, body);
}

ChatPrompt read_chat_prompt(const ServedModel& model, const Json& json) {
  const Field body(json);
  if (const Field source = body["chat_template"]) {
    source.refuse("a request cannot bring its own template; start with --chat-template");
  }
  const Field messages = body["messages"].required();
  if (!messages.is_list() || messages.json()->empty()) messages.expected("a list of messages");
  const ChatOptions options{
      .tools = body["tools"].json(),
      .documents = body["documents"].json(),
      .template_kwargs = body["chat_template_kwargs"].json(),
      .reasoning_effort = body["reasoning_effort"].one_of(kReasoningEfforts),
      .add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true),
      .continue_final_message = body["continue_final_message"].boolean().value_or(false),
      .add_special_tokens = body["add_special_tokens"].boolean().value_or(false)};
  return model.chat_encoder_for("messages").encode(*messages.json(), options);
}

}  // namespace outrider
