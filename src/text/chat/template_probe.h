#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/chat_template.h"
#include "text/tokenizer.h"

namespace outrider::chat {

// What becomes of one part of a request in a template.
enum class Fate : std::uint8_t { kShown, kDropped, kRefused };

struct TemplateTraits {
  ContentForms content;
  Fate system = Fate::kShown;
  Fate later_system = Fate::kShown;  // one that is not the first message
  Fate tools = Fate::kShown;
  bool tools_need_system = false;  // they are shown only beside a system message
  Fate documents = Fate::kShown;
  Fate calls = Fate::kShown;
  Fate later_calls = Fate::kShown;  // those after the first of a message
  Fate results = Fate::kShown;
  // For each reasoning effort that the template would pass over, the nearest that it knows.
  std::map<std::string_view, std::string_view> nearest_efforts;
};

// Learns what a template does by rendering small conversations with it.
class TemplateProbe {
 public:
  // Each conversation has the keyword arguments `variables`, and a tool if `with_tools`. The
  // template must outlive the probe.
  TemplateProbe(const ChatTemplate& subject, jinja::Dict variables, ContentStyle style,
                bool with_tools);

  const ChatTemplate& subject() const { return subject_; }
  const TemplateTraits& traits() const { return traits_; }

  // Whether the template names `role`, which is not a standard one, and shows such a message.
  bool knows_role(const std::string& role) const;

  // The control token that follows an assistant's answer.
  std::optional<Token> turn_end(const Tokenizer& tokenizer) const;

 private:
  Conversation conversation_of(std::vector<Message> messages) const;
  std::optional<PromptText> render(const Conversation& conversation, bool opens_turn = true) const;
  Fate fate_in(const Conversation& conversation) const;
  void learn_string_roles();
  void learn_fates();
  void learn_efforts();

  const ChatTemplate& subject_;
  jinja::Dict variables_;
  bool with_tools_;
  TemplateTraits traits_;
  std::optional<double> deadline_;  // in processor time, while the constructor runs
};

}  // namespace outrider::chat
