#pragma once

#include <span>
#include <string>
#include <vector>

#include "parsers/output_parser.h"

namespace outrider {

struct ToolCall {
  std::string name;
  std::string arguments;  // JSON text; unfinished if the output ended inside it

  bool operator==(const ToolCall&) const = default;
};

// A parser's pieces put together.
struct ParsedOutput {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;

  void append(std::span<const OutputPiece> pieces) {
    using enum OutputPiece::Kind;
    for (const OutputPiece& piece : pieces) {
      if (piece.kind == kReasoning) reasoning += piece.text;
      if (piece.kind == kContent) content += piece.text;
      if (piece.kind == kCallName) calls.push_back({piece.text});
      if (piece.kind == kCallArguments) calls.back().arguments += piece.text;
    }
  }

  bool operator==(const ParsedOutput&) const = default;
};

}  // namespace outrider
