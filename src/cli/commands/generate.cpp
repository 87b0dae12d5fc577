#include <unistd.h>

#include <deque>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/stopwatch.h"
#include "cli/checked_model.h"
#include "cli/commands/commands.h"
#include "cli/counted.h"
#include "cli/prompts/prompt_file.h"
#include "cli/prompts/request_body.h"
#include "cli/replies/reply_json.h"
#include "cli/replies/running_request.h"
#include "cli/replies/streamed_reply.h"
#include "cli/terminal.h"
#include "text/utf8.h"

namespace outrider {
namespace {

constexpr int kRawPromptTokens = 256;  // a model that continues text may never stop by itself

// Finished replies wait for earlier ones. This many per sequence keep the engine full meanwhile.
constexpr int kBacklogPerSequence = 8;

bool chats(const CommandLine& line, const ServedModel& model) {
  return !line.generate.raw && model.codec().chat != nullptr;
}

Request read_with_flags(const CommandLine& line, const ServedModel& model, Json body) {
  apply_request_flags(line.request, FlagPriority::kDefault, body);
  Request request = read_request(model, body);
  for (Choice& choice : request.choices) choice.job.trace = line.generate.trace;
  return request;
}

// Runs the requests of a file together and writes their replies in order, holding few at a time.
class FileRun {
 public:
  FileRun(const CommandLine& line, const ServedModel& model, Engine& engine, PromptFile& file)
      : line_(line), model_(model), engine_(engine), file_(file) {}

  ExitStatus run() {
    const Stopwatch stopwatch;
    for (admit(); !queue_.empty(); admit()) {
      if (!engine_.idle()) engine_.step();
      for (; !queue_.empty() && queue_.front().unfinished() == 0; queue_.pop_front()) {
        write(queue_.front());
      }
    }
    log::info("Answered {} with {} in {:.2f} s", counted(answered_, "request"),
              counted(tokens_, "token"), stopwatch.seconds());
    return failed_ ? ExitStatus::kBadInput : ExitStatus::kDone;
  }

 private:
  struct Entry {
    PromptFile::Record place;                 // without its text
    std::unique_ptr<RunningRequest> running;  // null if the line is at fault
    std::string fault;

    int unfinished() const { return running ? running->unfinished() : 0; }
  };

  // Waits for input only when there is nothing else to do, so that a program may write a request
  // to a pipe and wait for its reply.
  void admit() {
    const int limit = engine_.options().max_sequences;
    int unfinished = 0;
    for (const Entry& entry : queue_) unfinished += entry.unfinished();
    while (unfinished < limit && std::ssize(queue_) < limit * kBacklogPerSequence) {
      const auto record = queue_.empty() ? file_.next() : file_.next_if_ready();
      if (!record) return;
      Entry& entry = queue_.emplace_back(Entry{{{.number = record->number}, record->item}});
      try {
        entry.running = std::make_unique<RunningRequest>(
            engine_, read_with_flags(line_, model_, file_.body_of(*record, chats(line_, model_))));
      } catch (const Error& error) {
        entry.fault = error.what();
      }
      unfinished += entry.unfinished();
    }
  }

  void write(const Entry& entry) {
    const std::string fault = entry.running ? entry.running->fault() : entry.fault;
    if (!fault.empty()) {
      failed_ = true;
      log::error("{}", file_.at(entry.place, fault));
      const Json error = {{"error", {{"message", fault}, {"line", entry.place.number}}}};
      if (line_.json) out_.write(dump_json(error) + "\n");
      return;
    }
    if (line_.json) out_.write(dump_json(reply_json(*entry.running, line_.generate.trace)) + "\n");
    for (const Output& output : entry.running->outputs()) {
      if (!line_.json) out_.write(out_.harmless(output.text) + "\n\n");
      tokens_ += std::ssize(output.tokens);
    }
    ++answered_;
  }

  const CommandLine& line_;
  const ServedModel& model_;
  Engine& engine_;
  PromptFile& file_;
  const Terminal out_{stdout};
  std::deque<Entry> queue_;
  std::int64_t answered_ = 0;
  std::int64_t tokens_ = 0;
  bool failed_ = false;
};

ExitStatus answer_file(const CommandLine& line) {
  CheckedModel model(line);
  const ServedModel& served = model.require_sound();
  PromptFile file(line.input, PromptFile::PlainText::kIfNamed);
  model.load();
  return FileRun(line, served, *model.deployment().make_engine(), file).run();
}

// All of standard input, in any encoding that a prompt file may have.
std::string piped_prompt() {
  LineReader input("-");
  input.split_with([seen = std::size_t{0}](std::string_view text) mutable {
    seen += text.size();
    return seen > kMaxLineBytes ? text.size() : std::string_view::npos;  // a pipe may never end
  });
  const auto whole = input.next();
  if (whole && whole->too_long) {
    fail("{}: the prompt is longer than {}", input.name(), format_bytes(kMaxLineBytes));
  }
  return whole ? whole->text : "";
}

std::string prompt_of(const CommandLine& line) {
  const std::optional<std::string>& given = line.generate.prompt;
  if (given && given != "-") return *given;
  std::string prompt = given || isatty(STDIN_FILENO) == 0 ? piped_prompt() : "";
  if (prompt.empty()) {
    fail<UsageError>("nothing to answer: give a prompt after the model, or a file with --input");
  }
  return prompt;
}

Json body_for(const std::string& prompt, const CommandLine& line, const ServedModel& model) {
  if (!utf8::is_valid(prompt)) {
    log::warning("the prompt is not UTF-8, so some of its bytes are read as U+FFFD");
  }
  // A system message that the model cannot take must be refused, not dropped.
  const bool as_chat = chats(line, model) || line.request.system;
  Json body = body_for_turn(prompt, as_chat);
  if (!as_chat) body["max_tokens"] = line.request.max_tokens.value_or(kRawPromptTokens);
  return body;
}

ExitStatus answer_prompt(const CommandLine& line) {
  const std::string prompt = prompt_of(line);
  CheckedModel model(line);
  const ServedModel& served = model.require_sound();
  Request request = read_with_flags(line, served, body_for(prompt, line, served));
  model.load();
  const auto engine = model.deployment().make_engine();
  if (line.json) {
    RunningRequest running(*engine, std::move(request));
    running.finish();
    Terminal(stdout).write(dump_json(reply_json(running, line.generate.trace)) + "\n");
  } else {
    stream_reply(*engine, std::move(request), [] { return false; });
  }
  return ExitStatus::kDone;
}

}  // namespace

ExitStatus run_generate(const CommandLine& line) {
  return line.input.empty() ? answer_prompt(line) : answer_file(line);
}

}  // namespace outrider
