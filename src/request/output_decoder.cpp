#include "request/output_decoder.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "parsers/output_parser.h"
#include "request/served_model.h"
#include "text/detokenizer.h"

namespace outrider {
namespace {

// Tokens to text, past the stop strings, and through the parser.
class TextStream {
 public:
  TextStream(const Tokenizer& tokenizer, const DecodingOptions& options,
             std::span<const Token> prompt)
      : tokenizer_(tokenizer),
        options_(options),
        detokenizer_(tokenizer, options.skip_special_tokens),
        scanner_(options.stops),
        parser_(tokenizer, options.format, options.tools, prompt, options.skip_special_tokens) {}

  void push(Token token, Output& output) {
    std::string text = detokenizer_.push(token);
    const auto match = scanner_.scan(text);
    const std::size_t visible = text.size();
    // The parser sees special tokens even where stop strings do not.
    if (options_.skip_special_tokens && tokenizer_.is_special(token))
      text = tokenizer_.bytes(token);
    held_.push_back({token, std::move(text), visible});
    held_bytes_ += visible;
    if (match) {
      cut(match->overshoot + (options_.include_stop ? 0 : match->stop.size()));
      stop_string_ = match->stop;
    }
    release(options_.include_stop ? 0 : scanner_.undecided(), output);
  }

  // `stop_token` is the token that ended the output, if one did.
  void finish(std::optional<Token> stop_token, Output& output, Ending& ending) {
    release(0, output);
    const bool shows_stop = stop_token && options_.include_stop;
    if (!shows_stop && !stop_string_) deliver(parser_.feed(detokenizer_.flush()), output);
    deliver(parser_.finish(), output);
    if (shows_stop) {
      output.text += detokenizer_.push(*stop_token);
      output.text += detokenizer_.flush();
    }
    if (stop_string_) ending.stop_reason = *stop_string_;
    if (ending.finish == Finish::kStop && calls_ > 0 &&
        options_.tools.choice != ToolChoice::kNamed) {
      ending.finish = Finish::kToolCalls;
    }
    ending.reasoning_tokens = parser_.reasoning_tokens();
  }

 private:
  struct Held {
    Token token;
    std::string text;
    std::size_t visible;  // its length as the stop strings see it
  };

  // Drops the last `bytes` of held text. The tokens stay, since they were generated.
  void cut(std::size_t bytes) {
    held_bytes_ -= bytes;
    for (auto held = held_.rbegin(); bytes > 0; ++held) {
      const std::size_t dropped = std::min(bytes, held->visible);
      held->visible -= dropped;
      held->text.resize(held->visible);
      bytes -= dropped;
    }
  }

  // Parses every held token that lies wholly before the last `undecided` bytes.
  void release(std::size_t undecided, Output& output) {
    while (!held_.empty() && held_bytes_ - held_.front().visible >= undecided) {
      deliver(parser_.feed(held_.front().token, held_.front().text), output);
      held_bytes_ -= held_.front().visible;
      held_.pop_front();
    }
  }

  void deliver(std::vector<OutputPiece> pieces, Output& output) {
    for (OutputPiece& piece : pieces) {
      switch (piece.kind) {
        case OutputPiece::Kind::kReasoning:
          if (options_.include_reasoning) output.reasoning += piece.text;
          break;
        case OutputPiece::Kind::kContent:
          output.text += piece.text;
          break;
        case OutputPiece::Kind::kCallName:
          output.append(CallPart{.index = calls_++,
                                 .id = make_tool_call_id(options_.format.tools),
                                 .name = std::move(piece.text)});
          break;
        case OutputPiece::Kind::kCallArguments:
          output.append(CallPart{.index = calls_ - 1, .arguments = std::move(piece.text)});
          break;
      }
    }
  }

  const Tokenizer& tokenizer_;
  const DecodingOptions& options_;
  Detokenizer detokenizer_;
  StopScanner scanner_;
  OutputParser parser_;
  std::deque<Held> held_;
  std::size_t held_bytes_ = 0;  // visible ones
  std::optional<std::string> stop_string_;
  int calls_ = 0;
};

Finish finish_of(FinishReason reason) {
  if (reason == FinishReason::kLength) return Finish::kLength;
  return reason == FinishReason::kError ? Finish::kError : Finish::kStop;
}

}  // namespace

struct OutputDecoder::State {
  std::shared_ptr<const DecodingOptions> options;
  std::optional<Token> eos;
  std::string echo;
  std::optional<TextStream> text;
};

OutputDecoder::OutputDecoder(const ServedModel& model,
                             std::shared_ptr<const DecodingOptions> options,
                             std::span<const Token> prompt, std::string echo)
    : state_(std::make_unique<State>()) {
  state_->options = std::move(options);
  state_->eos = model.codec().eos;
  state_->echo = std::move(echo);
  if (const auto& tokenizer = model.codec().tokenizer) {
    state_->text.emplace(*tokenizer, *state_->options, prompt);
  }
}

OutputDecoder::OutputDecoder(OutputDecoder&&) noexcept = default;
OutputDecoder& OutputDecoder::operator=(OutputDecoder&&) noexcept = default;
OutputDecoder::~OutputDecoder() = default;

Output OutputDecoder::take(JobUpdate update) {
  Output output{.text = std::exchange(state_->echo, {}),
                .tokens = std::move(update.tokens),
                .prompt_logprobs = std::move(update.prompt_logprobs)};
  if (update.round) output.rounds.push_back(std::move(*update.round));

  std::span<const OutputToken> written = output.tokens;
  std::optional<Token> stop_token;
  if (update.summary && update.summary->reason == FinishReason::kStopToken) {
    stop_token = written.back().token;
    written = written.first(written.size() - 1);
  }
  std::optional<TextStream>& text = state_->text;
  if (text) {
    for (const OutputToken& token : written) text->push(token.token, output);
  }
  if (update.summary) {
    Ending ending{.finish = finish_of(update.summary->reason),
                  .summary = std::move(*update.summary)};
    if (stop_token && stop_token != state_->eos) ending.stop_reason = *stop_token;
    if (text) text->finish(stop_token, output, ending);
    output.ending = std::move(ending);
  }
  return output;
}

}  // namespace outrider
