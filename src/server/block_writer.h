#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/reply.h"

namespace outrider {

// A run of reasoning, a run of text, or one tool call.
struct Block {
  enum class Kind : std::uint8_t { kReasoning, kText, kCall };
  Kind kind;
  std::string call_id;
  std::string name;
  std::string text;     // a call's arguments
  bool is_cut = false;  // it ended before the model had finished it
};

// For protocols whose reply is one choice, told as a series of blocks. White space that only
// separates calls makes no block.
class BlockWriter : public ReplyWriter {
 public:
  std::string whole() final;
  std::string advance(int choice, const Output& added) final;

 protected:
  explicit BlockWriter(const Reply& reply) : reply_(reply) {}

  // The events for the last of blocks(), which already holds `text`.
  virtual std::string begin_block() = 0;
  virtual std::string extend_block(const std::string& text) = 0;
  virtual std::string end_block() = 0;

  // The finished reply. It is asked for at most once.
  virtual Json conclude() = 0;

  const std::vector<Block>& blocks() const { return blocks_; }
  const Ending& ending() const { return *reply_.outputs[0].ending; }

  const Reply& reply_;

 private:
  bool is_in(Block::Kind kind) const { return !blocks_.empty() && blocks_.back().kind == kind; }
  void add_call_part(const CallPart& part, std::string& events);
  void begin(Block block, std::string& events);
  void extend(Block::Kind kind, const std::string& text, std::string& events);

  std::vector<Block> blocks_;
  std::string held_space_;
};

}  // namespace outrider
