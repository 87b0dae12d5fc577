#pragma once

#include <optional>
#include <utility>

#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"
#include "text/jinja/nesting.h"
#include "text/jinja/syntax.h"

namespace outrider::jinja {

// Recursive descent over Jinja's expressions, and the cursor that statements share.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& take();
  // A word is a name or a symbol.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void refuse(std::string_view expected) const;

  // Counts one level of brackets or blocks.
  Nesting nest() { return {nesting_, kMaxSyntaxNesting}; }

  template <class... Children>
  Node make(Node::Kind kind, Children... children) const {
    Node node{.kind = kind, .line = line()};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  static void adopt(Node& parent, Node child);
  Node literal(Value value) const;
  static Node named(std::string name, Node node);

  // Several separated by commas make a tuple. `item` parses each.
  Node parse_tuple(Node (ExpressionParser::*item)() = &ExpressionParser::parse_expression);
  Node parse_filter(Node subject);  // after the bar
  Node parse_expression();
  Node parse_or();  // an expression without `if`
  Node parse_postfix();

  // Of the lexeme read last, or looked at if none was.
  int line() const { return lexemes_[position_ - (position_ > 0)].line; }

 private:
  Node parse_and();
  Node parse_not();
  Node parse_comparison();
  Node parse_binary(std::size_t level);
  Node parse_signed();
  Node parse_filtered();
  Node parse_test(Node subject);
  Node parse_subscript(Node subject);
  Node parse_primary();
  Node parse_number();
  Node parse_items(Node::Kind kind, std::string_view closer);
  Node with_arguments(Node call);
  // Takes one of the operators from `first` to `last`, if one is next.
  std::optional<Operator> accept_operator(Operator first, Operator last);

  std::vector<Lexeme> lexemes_;
  std::size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace outrider::jinja
