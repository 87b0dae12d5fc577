#include "request/output_decoder.h"

#include <optional>
#include <utility>

#include "request/served_model.h"

namespace outrider {
namespace {

// Puts a reader's pieces into outputs.
class TextStream {
 public:
  TextStream(const Tokenizer& tokenizer, const DecodingOptions& options,
             std::span<const Token> prompt)
      : options_(options), reader_(tokenizer, options, prompt) {}

  void push(Token token, Output& output) { deliver(reader_.push(token), output); }

  // `stop_token` is the token that ended the output, if one did.
  void finish(std::optional<Token> stop_token, Output& output, Ending& ending) {
    const bool is_cut_off = ending.finish != Finish::kStop;
    deliver(reader_.finish(is_cut_off ? OutputEnd::kCutOff : OutputEnd::kByModel, stop_token),
            output);
    if (reader_.stop_string()) {
      ending.stop_reason = *reader_.stop_string();
      if (ending.finish == Finish::kLength) ending.finish = Finish::kStop;
    }
    if (ending.finish == Finish::kStop && calls_ > 0 && complete_calls_ == calls_ &&
        options_.tools.choice != ToolChoice::kNamed) {
      ending.finish = Finish::kToolCalls;
    }
    ending.reasoning_tokens = reader_.reasoning_tokens();
  }

 private:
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
        case OutputPiece::Kind::kCallEnd:
          ++complete_calls_;
          output.append(CallPart{.index = calls_ - 1, .complete = true});
          break;
        case OutputPiece::Kind::kMarker:
          break;
      }
    }
  }

  const DecodingOptions& options_;
  OutputReader reader_;
  int calls_ = 0;
  int complete_calls_ = 0;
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
