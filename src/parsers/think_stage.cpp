#include "parsers/stage.h"

namespace outrider {
namespace {

// Reasoning between two tags: <think> and </think>, or Mistral's [THINK] and [/THINK].
class ThinkStage : public ReasoningStage {
 public:
  ThinkStage(ReasoningFormat format, const Markers& markers, Section first, Stage& calls,
             PieceWriter& out)
      : format_(format), thinking_(first == Section::kReasoning), calls_(calls), out_(out) {
    const Marker* block = markers.find(Mark::kBlockOpen);
    call_ends_reasoning_ = block && block->text == call_that_ends_reasoning(format);
  }

  void text(std::string_view text) override {
    if (thinking_) return out_.reasoning(text);
    calls_.text(text);
  }

  void marker(Mark mark, std::string_view literal) override {
    if (!thinking_) return marker_in_content(mark, literal);
    if (mark == Mark::kThinkClose) {
      thinking_ = false;
    } else if (mark == Mark::kBlockOpen && call_ends_reasoning_) {
      thinking_ = false;
      calls_.marker(mark, literal);
    } else if (mark != Mark::kThinkOpen) {
      out_.reasoning(literal);
    }
  }

  void finish(std::string_view fragment) override {
    if (thinking_) out_.reasoning(std::exchange(fragment, {}));
    calls_.finish(fragment);
  }

  bool in_reasoning() const override { return thinking_; }

 private:
  void marker_in_content(Mark mark, std::string_view literal) {
    if (mark == Mark::kThinkOpen && format_ == ReasoningFormat::kMistral) {
      thinking_ = true;
    } else if (mark == Mark::kThinkClose && format_ == ReasoningFormat::kDeepSeekR1) {
      calls_.text(literal);
    } else {
      calls_.marker(mark, literal);
    }
  }

  ReasoningFormat format_;
  bool call_ends_reasoning_;
  bool thinking_;
  Stage& calls_;
  PieceWriter& out_;
};

}  // namespace

std::unique_ptr<ReasoningStage> make_think_stage(ReasoningFormat format, const Markers& markers,
                                                 Section first, Stage& calls, PieceWriter& out) {
  return std::make_unique<ThinkStage>(format, markers, first, calls, out);
}

}  // namespace outrider
