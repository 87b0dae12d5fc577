#include "cli/prompts/prompt_file.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/prompts/request_body.h"
#include "text/utf8.h"

namespace outrider {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr const char* kTurnLists[] = {"turns", "conversations", "conversation"};
constexpr std::initializer_list<const char*> kContents = {"value", "content", "text"};
constexpr const char* kQuestions[] = {"instruction", "question", "problem", "text"};

std::string_view after_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpace), text.size()));
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// "[INST] Hello" is text, and a list on the first of some JSON lines is a bad line.
bool starts_an_array(std::string_view text) {
  if (!text.starts_with('[')) return false;
  const std::string_view rest = after_space(text.substr(1));
  const std::string_view line = text.substr(0, text.find('\n'));
  const bool closes = line.ends_with(']') || line.ends_with("]\r");
  if (closes && after_space(text.substr(line.size())).starts_with('{')) return false;
  return rest.empty() || std::string_view("{[]\"").find(rest.front()) != std::string_view::npos;
}

bool starts_an_indented_object(std::string_view text) {
  return (text.starts_with("{\n") || text.starts_with("{\r\n")) &&
         after_space(text.substr(1)).starts_with('"');
}

// Then a first line that is not JSON is a bad line, not the start of plain text.
bool has_json_line(std::string_view text) { return text.find("\n{\"") != std::string_view::npos; }

const Json* find_any(const Json& object, std::span<const char* const> keys) {
  for (const char* key : keys) {
    if (object.contains(key) && !object[key].is_null()) return &object[key];
  }
  return nullptr;
}

std::string string_in(const Json& object, std::initializer_list<const char*> keys) {
  const Json* value = find_any(object, keys);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

// A turn that names nobody is the user's, as in Arena-Hard.
std::string speaker_of(const Json& turn) {
  const std::string speaker = lower_case(string_in(turn, {"from", "role"}));
  return speaker.empty() || speaker == "human" ? "user" : speaker;
}

std::string text_of(const Json& turn) {
  if (turn.is_string()) return turn;
  const Json* content = find_any(turn, kContents);
  if (content == nullptr && string_in(turn, {"from", "role"}).empty()) {
    fail("expected each turn to be text, or to have `from` and `value`");
  }
  if (content == nullptr || !content->is_array()) return string_in(turn, kContents);
  std::string text;
  for (const Json& part : *content) text += string_in(part, {"text"});
  return text;
}

struct Opening {
  std::string system;
  std::string user;
};

// Later turns reply to answers that this model never gave.
Opening opening_of(const Json& turns) {
  if (turns.is_string()) return {.user = turns};
  if (!turns.is_array()) fail("expected a list of turns, found a JSON {}", turns.type_name());
  Opening opening;
  for (const Json& turn : turns) {
    const std::string speaker = speaker_of(turn);
    if (speaker == "system") opening.system = text_of(turn);
    if (speaker != "user") continue;
    opening.user = text_of(turn);
    break;
  }
  if (opening.user.empty()) fail<EmptyConversation>("the user says nothing in this conversation");
  return opening;
}

Opening opening_of_row(const Json& row) {
  Opening opening;
  if (const Json* turns = find_any(row, kTurnLists)) {
    opening = opening_of(*turns);
  } else if (const Json* question = find_any(row, kQuestions); question && question->is_string()) {
    opening.user = *question;
    const std::string input = row.contains("instruction") ? string_in(row, {"input", "context"})
                                                          : string_in(row, {"context"});
    if (!input.empty()) opening.user += "\n\n" + input;
  } else {
    fail("expected `prompt`, `messages`, `turns` or `conversations`");
  }
  if (opening.system.empty()) opening.system = string_in(row, {"system"});
  return opening;
}

bool is_chat(const Json& object, const char* key) {
  const auto list = object.find(key);
  return list != object.end() && list->is_array() && !list->empty() &&
         list->front().contains("role");
}

Json body_of_object(Json object, bool chats) {
  if (object.contains("body") && object["body"].is_object()) {  // OpenAI's batch files
    object = Json(std::move(object["body"]));
  }
  if (is_chat(object, "prompt") && !object.contains("messages")) {  // as TRL's data sets have it
    object["messages"] = Json(std::move(object["prompt"]));
    object.erase("prompt");
  }
  if (object.contains("prompt") || object.contains("messages")) return object;
  // ShareGPT's column of this name is not a request's list of tools.
  if (object.contains("tools") && object["tools"].is_string()) object.erase("tools");
  const Opening opening = opening_of_row(object);
  object.update(body_for_turn(opening.user, chats));
  if (!opening.system.empty()) {
    apply_request_flags({.system = opening.system}, FlagPriority::kDefault, object);
  }
  return object;
}

}  // namespace

std::size_t PromptFile::ValueSplitter::find_end(std::string_view text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      in_string = c != '\n' && (escaped || c != '"');  // a lost quote spoils only its line
      escaped = in_string && !escaped && c == '\\';
    } else if (c == '"') {
      in_string = true;
    } else if (depth == 0 && c == (in_array ? ']' : '[')) {
      in_array = !in_array;
      had_array = true;
      return i;
    } else if (depth == 0 && c == (in_array ? ',' : '\n')) {
      return i;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && depth > 0) {
      --depth;
    }
  }
  return std::string_view::npos;
}

PromptFile::PromptFile(const std::string& path, PlainText plain_text)
    : lines_(path), plain_text_(plain_text) {
  if (path != "-") choose_format();  // standard input may have nothing to say yet
}

void PromptFile::choose_format() {
  const std::string_view head = after_space(lines_.head());
  const bool is_parquet = head.starts_with("PAR1\x15");
  if (is_parquet || head.substr(0, head.find('\n')).find('\0') != std::string_view::npos) {
    fail("{}: expected text or JSON, found binary data; unpack it, or export it as JSON lines",
         name());
  }
  const std::string path = lower_case(name());
  const bool named_json = path.ends_with(".json") || path.ends_with(".jsonl");
  const bool is_text = path.ends_with(".txt")
                           ? !head.starts_with("{\"")
                           : plain_text_ == PlainText::kAnywhere && !named_json &&
                                 !head.starts_with('{') && !has_json_line(head);
  if (starts_an_array(head) || starts_an_indented_object(head)) {
    format_ = Format::kJsonValues;
    lines_.split_with([this](std::string_view text) { return splitter_.find_end(text); });
  } else {
    format_ = is_text ? Format::kText : Format::kJsonLines;
  }
  if (format_ == Format::kText && (path.ends_with(".csv") || path.ends_with(".tsv"))) {
    log::warning(
        "{}: each whole line is read as a prompt, the header too; to keep the columns apart, "
        "export it as JSON lines",
        name());
  }
}

std::optional<PromptFile::Record> PromptFile::read(bool wait) {
  if (format_ == Format::kUnknown) choose_format();
  auto line = wait ? lines_.next() : lines_.next_if_ready();
  if (line) return Record{std::move(*line), splitter_.had_array ? ++items_ : 0};
  if (wait && splitter_.in_array) {
    fail("{}: the array is never closed; the file may have been cut short", name());
  }
  return std::nullopt;
}

Json PromptFile::body_of(const Record& record, bool chats) const {
  if (record.too_long) fail("the line is longer than {}", format_bytes(kMaxLineBytes));
  if (format_ == Format::kText) {
    if (!utf8::is_valid(record.text)) fail("the text is not UTF-8; save the file as UTF-8");
    return body_for_turn(record.text, chats);
  }
  Json value = parse_json(record.text, "the request");
  if (value.is_string() && (record.item > 0 || plain_text_ == PlainText::kAnywhere)) {
    return body_for_turn(value.get<std::string>(), chats);
  }
  if (!value.is_object()) {
    fail("expected an object with `prompt` or `messages`, found a JSON {}", value.type_name());
  }
  return body_of_object(std::move(value), chats);
}

std::string PromptFile::at(const Record& record, std::string_view message) const {
  return fmt::format("{}, line {}{}: {}", name(), record.number,
                     record.item > 0 ? fmt::format(", item {}", record.item) : "", message);
}

}  // namespace outrider
