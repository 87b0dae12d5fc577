#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "parsers/markers.h"
#include "parsers/output_parser.h"

// Output flows from the marker scanner through a reasoning stage and a call stage to the writer.
// A stage acts on the bytes and markers that it gets, never on how they were grouped.

namespace outrider {

// Collects the pieces, and holds back blanks that may turn out to be framing.
class PieceWriter {
 public:
  PieceWriter(bool trims_reasoning, bool expects_calls, bool first_call_only)
      : trims_reasoning_(trims_reasoning),
        expects_calls_(expects_calls),
        first_call_only_(first_call_only) {}

  void reasoning(std::string_view text);
  void content(std::string_view text);
  // A marker that means nothing where it stands is content, except for a second end of reasoning.
  void stray(Mark mark, std::string_view literal);
  void open_call(std::string_view name);
  void arguments(std::string_view json);
  void close_call();
  void note_marker(std::string_view spelling);
  void finish();

  std::vector<OutputPiece> take() { return std::exchange(pieces_, {}); }

 private:
  void add(OutputPiece::Kind kind, std::string_view text);
  void add_without_last_blanks(OutputPiece::Kind kind, std::string_view text, std::string& held);

  bool trims_reasoning_;
  bool expects_calls_;
  bool first_call_only_;
  std::vector<OutputPiece> pieces_;
  std::string reasoning_blanks_;
  std::string content_blanks_;
  bool has_content_ = false;
  int calls_ = 0;
};

class Stage {
 public:
  virtual ~Stage() = default;

  virtual void text(std::string_view text) = 0;

  // `literal` stands for the marker where it means nothing; it is empty for a skipped token.
  virtual void marker(Mark mark, std::string_view literal) = 0;

  // Ends the output, or one message of it. `fragment` is last text that began a marker.
  virtual void finish(std::string_view fragment, OutputEnd end) = 0;
};

class ReasoningStage : public Stage {
 public:
  virtual bool in_reasoning() const = 0;
};

// Every reference passed below must outlive the stage.

// `calls` gets whatever is not reasoning.
std::unique_ptr<ReasoningStage> make_think_stage(ReasoningFormat format, const Markers& markers,
                                                 Section first, Stage& calls, PieceWriter& out);
// `calls` gets the messages addressed to tools.
std::unique_ptr<ReasoningStage> make_message_stage(bool keeps_reasoning_apart, Section first,
                                                   Stage& calls, PieceWriter& out);

std::unique_ptr<Stage> make_xml_call_stage(ToolFormat format, const ToolUse& tools,
                                           PieceWriter& out);
std::unique_ptr<Stage> make_glm_call_stage(const ToolUse& tools, PieceWriter& out);
std::unique_ptr<Stage> make_hermes_call_stage(PieceWriter& out);
std::unique_ptr<Stage> make_llama_call_stage(bool call_is_demanded, PieceWriter& out);
std::unique_ptr<Stage> make_mistral_call_stage(PieceWriter& out);

}  // namespace outrider
