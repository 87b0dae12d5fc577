// Times the compiling of grammars and their masks, in processor time and with no model.
//
//     benchmarks/grammar/cases.py | grammar_benchmark FOLDER_OF_A_TOKENIZER
//
// Each line holds a "name", a request's "body", and an "output" that the grammar allows.

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <iostream>

#include "base/json.h"
#include "grammar/limits.h"
#include "grammar/match/matcher.h"
#include "grammar/spelling.h"
#include "grammar/turn_grammar.h"
#include "request/answer_format.h"
#include "request/tool_set.h"
#include "text/text_codec.h"

namespace outrider::grammar {
namespace {

double milliseconds() { return 1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

ToolUse required_tools(const Field& body) {
  if (!body["tools"]) return {};
  ToolSet tools;
  for (const Field& tool : body["tools"].items()) {
    tools.define(read_function_tool(tool, tool["parameters"]), tool);
  }
  tools.choose(ToolChoice::kRequired, body);
  return tools.use();
}

std::string measure(const Json& trial, const XgrammarReader& reader,
                    const std::shared_ptr<Grammar>& grammar) {
  const Json& body = trial.at("body");
  const ConstraintRequest request{read_answer_format(Field(body)), required_tools(Field(body))};
  const OutputFormat format{.tools = request.tools.wire_format(ToolFormat::kHermes)};
  const double start = milliseconds();
  Builder strict(grammar->rules, {kMaxCompileSteps, {}});
  Builder lenient(grammar->rules, {kMaxCompileSteps, {}});
  try {
    grammar->root = Turn{request, format, Section::kContent}.rule(reader, strict, lenient);
  } catch (const Error& error) {
    return fmt::format("{:.1f} | {}", milliseconds() - start, error.what());
  }
  const double compiling = milliseconds() - start;

  Matcher matcher(grammar, {});
  std::vector<std::uint32_t> mask((reader.tokenizer().vocabulary_size() + 31) / 32);
  const std::vector<Token> output =
      reader.tokenizer().encode(trial.at("output").get<std::string>());
  double total = 0;
  double slowest = 0;
  for (const Token token : output) {
    const double before = milliseconds();
    matcher.fill(mask);
    if (!matcher.accept(token)) return "the grammar does not allow the output";
    const double spent = milliseconds() - before;
    total += spent;
    slowest = std::max(slowest, spent);
  }
  return fmt::format("{:.1f} | {:.2f} | {:.1f}", compiling,
                     total / static_cast<double>(output.size()), slowest);
}

}  // namespace
}  // namespace outrider::grammar

int main(int count, char** arguments) {
  using namespace outrider;
  const std::filesystem::path folder = count == 2 ? arguments[1] : "";
  const auto tokenizer = load_tokenizer([&](std::string_view name) {
    return exists(folder / name) ? std::optional<std::string>(folder / name) : std::nullopt;
  });
  if (!tokenizer) {
    std::cerr << "usage: grammar_benchmark FOLDER_OF_A_TOKENIZER < CASES\n";
    return 2;
  }
  const grammar::XgrammarReader reader(*tokenizer, tokenizer->vocabulary_size());
  const auto masks =
      std::make_shared<grammar::Masks>(spellings(*tokenizer, tokenizer->vocabulary_size()));
  std::cout
      << "| Grammar | Compiling, ms | Mean mask, ms | Slowest mask, ms |\n|---|--:|--:|--:|\n";
  std::uint64_t number = 0;
  for (std::string line; std::getline(std::cin, line);) {
    const Json trial = parse_json(line, "standard input");
    const auto grammar =
        std::make_shared<grammar::Grammar>(grammar::Grammar{.masks = masks, .number = ++number});
    std::cout << "| " << trial.at("name").get<std::string>() << " | "
              << grammar::measure(trial, reader, grammar) << " |" << std::endl;
  }
}
