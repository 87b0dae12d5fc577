#include "server/block_writer.h"

#include <utility>

#include "base/json.h"
#include "parsers/blanks.h"

namespace outrider {

Json BlockWriter::whole() {
  advance(0, reply_.outputs[0]);
  return summary();
}

std::string BlockWriter::advance(int /*choice*/, const Output& added) {
  std::string events;
  auto call = added.calls.begin();
  if (call != added.calls.end() && call->id.empty()) {
    extend(Block::Kind::kCall, call++->arguments, events);
  }
  extend(Block::Kind::kReasoning, added.reasoning, events);

  held_space_ += added.text;
  if (is_in(Block::Kind::kText) || !is_blank(held_space_) ||
      (added.ending && reply_.outputs[0].calls.empty())) {
    extend(Block::Kind::kText, std::exchange(held_space_, {}), events);
  }
  for (; call != added.calls.end(); ++call) {
    begin({Block::Kind::kCall, call->id, call->name}, events);
    extend(Block::Kind::kCall, call->arguments, events);
  }
  if (added.ending) {
    if (blocks_.empty()) begin({Block::Kind::kText}, events);
    events += end_block();
  }
  return events;
}

void BlockWriter::begin(Block block, std::string& events) {
  if (!blocks_.empty()) events += end_block();
  blocks_.push_back(std::move(block));
  events += begin_block();
}

void BlockWriter::extend(Block::Kind kind, const std::string& text, std::string& events) {
  if (text.empty()) return;
  if (!is_in(kind)) begin({kind}, events);
  blocks_.back().text += text;
  events += extend_block(text);
}

}  // namespace outrider
