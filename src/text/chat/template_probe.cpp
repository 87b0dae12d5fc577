#include "text/chat/template_probe.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "text/jinja/strings.h"

namespace outrider::chat {
namespace {

using jinja::Dict;

// Of processor time, for learning all the traits or for one later question. Published templates
// take a few milliseconds. What is not learnt in time counts as refused.
constexpr double kMaxProbeSeconds = 0.2;

constexpr const char* kSought = "sought7q";  // stands in the part whose fate is asked
constexpr const char* kThought = "thought7q";
constexpr const char* kCallId = "call00001";
constexpr const char* kSecondCallId = "call00002";
constexpr const char* kToolName = "look_up";

Message said(std::string role, std::string text = "Hello") {
  return {.role = std::move(role), .parts = {PromptText(std::move(text))}};
}

Tool tool_named(std::string name) {
  const Dict properties{{"word", Dict{{"type", "string"}, {"description", "A word"}}}};
  return {std::move(name), "Looks a word up",
          Dict{{"type", "object"}, {"properties", properties}, {"required", jinja::List{"word"}}}};
}

std::vector<Message> call_and_result(const char* argument, const char* result) {
  Message answer = said("tool", result);
  answer.tool_call_id = kCallId;
  return {said("user"),
          {.role = "assistant", .tool_calls = {{kCallId, kToolName, Dict{{"word", argument}}}}},
          std::move(answer)};
}

// A short conversation in which a message of `role` holds kSought.
std::vector<Message> chat_with(const std::string& role) {
  if (role == "user") return {said(role, kSought)};
  if (role == "system" || role == "developer") return {said(role, kSought), said("user")};
  return {said("user"), said(role, kSought), said("user")};
}

// Of the control tokens that follow kSought, the first special one, else the first. One that also
// stands between the reasoning and the answer only ends a part of the turn.
std::optional<Token> control_after_answer(const PromptText& prompt, const Tokenizer& tokenizer) {
  constexpr std::size_t kMaxReadBytes = 1024;
  const std::string_view text = prompt.str();
  const std::size_t answer = text.rfind(kSought);
  if (answer == text.npos) return std::nullopt;
  const auto tokens_of = [&](std::string_view piece) {
    return tokenizer.encode_prompt(prompt.part(piece.substr(0, kMaxReadBytes)));
  };
  const std::size_t thought = std::min(text.find(kThought), answer);
  const std::vector<Token> inner = tokens_of(text.substr(thought, answer - thought));
  std::optional<Token> first;
  for (const Token token : tokens_of(text.substr(answer + std::string_view(kSought).size()))) {
    if (!tokenizer.is_control(token)) {
      if (!jinja::strip(tokenizer.decode({&token, 1})).empty()) break;
    } else if (std::ranges::count(inner, token) == 0) {
      if (tokenizer.is_special(token)) return token;
      first = first.value_or(token);
    }
  }
  return first;
}

constexpr int kEffortCount = std::size(kReasoningEfforts);
using EffortSet = std::array<bool, kEffortCount>;

// The effort that a template takes when it does not know the one asked: the highest that it names
// without telling it apart, else a middling one.
std::optional<int> default_effort(const ChatTemplate& subject, const EffortSet& told_apart) {
  constexpr int kLow = 2;
  for (int rank = kEffortCount - 1; rank >= kLow; --rank) {
    if (!told_apart[rank] && subject.quotes(kReasoningEfforts[rank])) return rank;
  }
  for (const int rank : {kLow + 1, kLow + 2, kLow}) {
    if (!told_apart[rank]) return rank;
  }
  return std::nullopt;
}

// Of two that are as near, the higher. `known` is not empty.
int nearest_in(const EffortSet& known, int rank) {
  for (int distance = 0;; ++distance) {
    for (const int other : {rank + distance, rank - distance}) {
      if (other >= 0 && other < kEffortCount && known[other]) return other;
    }
  }
}

}  // namespace

TemplateProbe::TemplateProbe(const ChatTemplate& subject, Dict variables, ContentStyle style,
                             bool with_tools)
    : subject_(subject), variables_(std::move(variables)), with_tools_(with_tools) {
  deadline_ = seconds_on(CLOCK_THREAD_CPUTIME_ID) + kMaxProbeSeconds;
  if (style == ContentStyle::kOpenAi) traits_.content.format = ContentFormat::kParts;
  if (style == ContentStyle::kAuto && subject.content_format == ContentFormat::kParts) {
    traits_.content.format = ContentFormat::kParts;
    learn_string_roles();
  }
  learn_fates();
  learn_efforts();
  deadline_.reset();
}

Conversation TemplateProbe::conversation_of(std::vector<Message> messages) const {
  Conversation conversation{
      .messages = std::move(messages), .documents = nullptr, .kwargs = variables_};
  if (with_tools_) conversation.tools = {tool_named(kToolName)};
  return conversation;
}

std::optional<PromptText> TemplateProbe::render(const Conversation& conversation,
                                                bool opens_turn) const {
  const double seconds =
      deadline_ ? *deadline_ - seconds_on(CLOCK_THREAD_CPUTIME_ID) : kMaxProbeSeconds;
  if (seconds <= 0) return std::nullopt;
  try {
    return subject_.render(
        conversation,
        {.content = traits_.content, .add_generation_prompt = opens_turn, .max_seconds = seconds});
  } catch (const Error&) {
    return std::nullopt;
  }
}

Fate TemplateProbe::fate_in(const Conversation& conversation) const {
  const auto text = render(conversation);
  if (!text) return Fate::kRefused;
  return text->str().find(kSought) == std::string::npos ? Fate::kDropped : Fate::kShown;
}

// A template may loop over the parts of one role's content, and print another's as it is.
void TemplateProbe::learn_string_roles() {
  std::vector<std::string>& roles = traits_.content.string_roles;
  for (const char* role : {"user", "system", "developer", "assistant"}) {
    const Conversation conversation = conversation_of(chat_with(role));
    const auto text = render(conversation);
    const auto shows = [&](std::string_view part) {
      return text && text->str().find(part) != part.npos;
    };
    if (shows(kSought) && !shows(fmt::format("'text': '{}", kSought))) continue;
    roles.emplace_back(role);
    if (fate_in(conversation) != Fate::kShown) roles.pop_back();
  }
}

void TemplateProbe::learn_fates() {
  traits_.system = fate_in(conversation_of(chat_with("system")));
  traits_.later_system = fate_in(
      conversation_of({said("user"), said("assistant"), said("system", kSought), said("user")}));
  traits_.calls = fate_in(conversation_of(call_and_result(kSought, "Found")));
  std::vector<Message> parallel = call_and_result("cat", "Found");
  parallel[1].tool_calls.push_back({kSecondCallId, kToolName, Dict{{"word", kSought}}});
  parallel.emplace_back(said("tool")).tool_call_id = kSecondCallId;
  traits_.later_calls = fate_in(conversation_of(std::move(parallel)));
  traits_.results = fate_in(conversation_of(call_and_result("cat", kSought)));

  Conversation grounded = conversation_of({said("user")});
  grounded.documents =
      jinja::List{Dict{{"title", kSought}, {"text", kSought}, {"content", kSought}}};
  traits_.documents = fate_in(grounded);

  if (!with_tools_) return;
  Conversation equipped = conversation_of({said("user")});
  equipped.tools = {tool_named(kSought)};
  traits_.tools = fate_in(equipped);
  equipped.messages.insert(equipped.messages.begin(), said("system"));
  traits_.tools_need_system = traits_.tools == Fate::kDropped && fate_in(equipped) == Fate::kShown;
  if (traits_.tools_need_system) traits_.tools = Fate::kShown;
}

// An effort is told apart if its prompt is not that of a word which no template knows.
void TemplateProbe::learn_efforts() {
  const auto prompt_at = [&](std::string_view effort, bool thinks) -> std::optional<std::string> {
    Conversation conversation = conversation_of({said("user")});
    assign(conversation.kwargs, "reasoning_effort", effort);
    assign(conversation.kwargs, "enable_thinking", thinks);
    const auto text = render(conversation);
    return text ? std::optional(text->str()) : std::nullopt;
  };
  const std::array unknown{prompt_at(kSought, false), prompt_at(kSought, true)};
  if (!unknown[1]) return;  // the template refuses what it does not know
  EffortSet known{};
  for (int rank = 0; rank < kEffortCount; ++rank) {
    const auto text = prompt_at(kReasoningEfforts[rank], rank > 0);
    known[rank] = text && text != unknown[rank > 0];
  }
  if (std::ranges::count(known, true) == 0) return;
  if (const auto rank = default_effort(subject_, known)) known[*rank] = true;
  for (int rank = 0; rank < kEffortCount; ++rank) {
    if (known[rank]) continue;
    traits_.nearest_efforts[kReasoningEfforts[rank]] = kReasoningEfforts[nearest_in(known, rank)];
  }
}

bool TemplateProbe::knows_role(const std::string& role) const {
  const bool is_word = role.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == role.npos;
  return is_word && !role.empty() && subject_.quotes(role) &&
         fate_in(conversation_of(chat_with(role))) != Fate::kDropped;
}

std::optional<Token> TemplateProbe::turn_end(const Tokenizer& tokenizer) const {
  // Some templates end a turn only by starting the next.
  for (const bool is_last : {true, false}) {
    std::vector<Message> messages = chat_with("assistant");
    messages[1].reasoning = kThought;
    if (is_last) messages.pop_back();
    const auto text = render(conversation_of(std::move(messages)), /*opens_turn=*/false);
    if (const auto token = text ? control_after_answer(*text, tokenizer) : std::nullopt)
      return token;
  }
  return std::nullopt;
}

}  // namespace outrider::chat
