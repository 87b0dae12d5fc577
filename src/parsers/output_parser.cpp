#include "parsers/output_parser.h"

#include <random>

#include "parsers/stage.h"
#include "text/tokenizer.h"

namespace outrider {
namespace {

class ContentStage : public Stage {
 public:
  explicit ContentStage(PieceWriter& out) : out_(out) {}

  void text(std::string_view text) override { out_.content(text); }
  void marker(Mark mark, std::string_view literal) override { out_.stray(mark, literal); }
  void finish(std::string_view fragment, OutputEnd /*end*/) override { out_.content(fragment); }

 private:
  PieceWriter& out_;
};

std::unique_ptr<Stage> make_call_stage(ToolFormat format, const ToolUse& tools, PieceWriter& out) {
  switch (format) {
    case ToolFormat::kHermes:
      return make_hermes_call_stage(out);
    case ToolFormat::kQwenXml:
    case ToolFormat::kMuse:
      return make_xml_call_stage(format, tools, out);
    case ToolFormat::kGlm:
      return make_glm_call_stage(tools, out);
    case ToolFormat::kLlamaJson:
      return make_llama_call_stage(tools.demands_call(), out);
    case ToolFormat::kMistral:
      return make_mistral_call_stage(out);
    case ToolFormat::kNone:
      break;
  }
  return std::make_unique<ContentStage>(out);
}

bool trims_reasoning(ReasoningFormat format) {
  return format == ReasoningFormat::kStep || format == ReasoningFormat::kGlm ||
         format == ReasoningFormat::kMistral;
}

}  // namespace

// Finds the markers in the output, and runs the stages on them and on the text between.
struct OutputParser::Stages {
  Stages(const Tokenizer& tokenizer, OutputFormat format, const ToolUse& tools,
         std::span<const Token> prompt, bool skip_special_tokens)
      : tokenizer(tokenizer),
        skip_special_tokens(skip_special_tokens),
        markers(tokenizer, format),
        out(trims_reasoning(format.reasoning), format.tools != ToolFormat::kNone, !tools.parallel),
        calls(make_call_stage(format.tools, tools, out)) {
    const Section first = first_section(tokenizer, format, prompt);
    reasoning =
        has_messages(format)
            ? make_message_stage(format.reasoning != ReasoningFormat::kNone, first, *calls, out)
            : make_think_stage(format.reasoning, markers, first, *calls, out);
  }

  void scan(std::string_view more) {
    const std::string whole = std::exchange(held, {}).append(more);
    std::string_view text = whole;
    std::size_t plain = 0;
    while (plain < text.size()) {
      const std::string_view rest = text.substr(plain);
      const Marker* marker = text_marker_at(rest);
      if (!marker) {
        ++plain;
      } else if (rest.size() < marker->text.size()) {
        held = rest;
        break;
      } else {
        reasoning->text(text.substr(0, std::exchange(plain, 0)));
        take_marker(*marker, marker->text);
        text = rest.substr(marker->text.size());
      }
    }
    reasoning->text(text.substr(0, plain));
  }

  void take_marker(const Marker& marker, std::string_view literal) {
    reasoning->marker(marker.mark, literal);
    out.note_marker(marker.text);
  }

  // A marker without a token of its own that `text` starts with, or is the start of.
  const Marker* text_marker_at(std::string_view text) const {
    for (const Marker& marker : markers.all()) {
      if (!marker.token && (text.starts_with(marker.text) || marker.text.starts_with(text))) {
        return &marker;
      }
    }
    return nullptr;
  }

  const Tokenizer& tokenizer;
  bool skip_special_tokens;
  Markers markers;
  PieceWriter out;
  std::unique_ptr<Stage> calls;
  std::unique_ptr<ReasoningStage> reasoning;
  std::string held;  // the start of a marker
  int reasoning_tokens = 0;
};

OutputParser::OutputParser(const Tokenizer& tokenizer, OutputFormat format, const ToolUse& tools,
                           std::span<const Token> prompt, bool skip_special_tokens)
    : stages_(std::make_unique<Stages>(
          tokenizer, OutputFormat{format.reasoning, tools.wire_format(format.tools)}, tools, prompt,
          skip_special_tokens)) {}

OutputParser::~OutputParser() = default;

std::vector<OutputPiece> OutputParser::feed(Token token, std::string_view text) {
  Stages& stages = *stages_;
  const bool was_reasoning = stages.reasoning->in_reasoning();
  const Marker* marker = stages.markers.find(token);
  const bool skipped = stages.skip_special_tokens && stages.tokenizer.is_special(token);
  const std::string_view own = stages.tokenizer.bytes(token);

  // Before a token's own text may come the replacement of a character that it cut short.
  const bool stands_apart = (marker || skipped) && text.ends_with(own);
  stages.scan(text.substr(0, text.size() - (stands_apart ? own.size() : 0)));
  if (marker && stands_apart) {
    stages.reasoning->text(std::exchange(stages.held, {}));
    stages.take_marker(*marker, skipped ? "" : own);
  }

  const bool opens_reasoning = marker && marker->mark == Mark::kThinkOpen;
  stages.reasoning_tokens += was_reasoning && stages.reasoning->in_reasoning() && !opens_reasoning;
  return stages.out.take();
}

std::vector<OutputPiece> OutputParser::feed(std::string_view text) {
  stages_->scan(text);
  return stages_->out.take();
}

std::vector<OutputPiece> OutputParser::finish(OutputEnd end) {
  stages_->reasoning->finish(std::exchange(stages_->held, {}), end);
  stages_->out.finish();
  return stages_->out.take();
}

int OutputParser::reasoning_tokens() const { return stages_->reasoning_tokens; }

std::string make_tool_call_id(ToolFormat format) {
  const bool is_mistral = format == ToolFormat::kMistral;
  const std::string_view alphabet =
      is_mistral ? "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                 : "0123456789abcdef";
  std::random_device random;
  std::string id = is_mistral ? "" : "chatcmpl-tool-";
  for (int i = 0; i < (is_mistral ? 9 : 16); ++i) id += alphabet[random() % alphabet.size()];
  return id;
}

}  // namespace outrider
