// Answers lines of JSON, for tests that judge structured output with Python's libraries.
//
// In:  {"schema": TEXT or "regex": TEXT, "parser": NAME, "samples": COUNT, "texts": [TEXT...]}
// Out: {"samples": [TEXT...], "accepted": [BOOL...]}, {"refusal": TEXT} or {"fault": TEXT}
//
// With a tool parser, the schema is a strict tool's, and each sample is what that parser reads back
// as the arguments of a call.

#include <iostream>

#include "base/json.h"
#include "grammar/walker.h"
#include "parsers/output_parser.h"
#include "parsers/parsed_output.h"

namespace outrider::testing {
namespace {

constexpr std::size_t kMaxTokens = 600;

std::string arguments_of(const std::string& call, const Tokenizer& tokenizer, OutputFormat format,
                         const ToolUse& tools) {
  OutputParser parser(tokenizer, format, tools, {});
  ParsedOutput parsed;
  parsed.append(parser.feed(call));
  parsed.append(parser.finish());
  if (parsed.calls.size() != 1) throw std::logic_error("not one call: " + call);
  return parsed.calls[0].arguments;
}

Json answer(const Json& question, Walker& walker, std::mt19937& random) {
  using enum StructuredOutput::Kind;
  const bool is_regex = question.contains("regex");
  const std::string source = question.at(is_regex ? "regex" : "schema");
  const OutputFormat format{.tools = tool_format_named(question.value("parser", "none"))};
  ConstraintRequest request;
  if (format.tools == ToolFormat::kNone) {
    request.answer = {is_regex ? kRegex : kJsonSchema, source, "answer"};
  } else {
    const Tool tool{"f", std::make_shared<Json>(parse_exact_json(source, "tool")), true, "tool"};
    request.tools = {{tool}, ToolChoice::kNamed, tool.name};
  }
  walker.compile(request, format);

  Json reply{{"samples", Json::array()}, {"accepted", Json::array()}};
  for (int i = 0; i < question.at("samples"); ++i) {
    const std::optional<std::string> text = walker.sample(random, kMaxTokens);
    if (!text) continue;
    reply["samples"].push_back(
        request.answer ? *text : arguments_of(*text, walker.tokenizer, format, request.tools));
  }
  for (const std::string text : question.at("texts"))
    reply["accepted"].push_back(walker.accepts(text));
  static_cast<void>(reply.dump());  // throws on ill-formed UTF-8
  return reply;
}

}  // namespace
}  // namespace outrider::testing

int main() {
  using namespace outrider;
  testing::Walker walker;
  for (std::string line; std::getline(std::cin, line);) {
    std::mt19937 random(line.size());
    Json reply;
    try {
      reply = testing::answer(Json::parse(line), walker, random);
    } catch (const Error& error) {
      reply = {{"refusal", error.what()}};
    } catch (const std::exception& error) {
      reply = {{"fault", error.what()}};
    }
    std::cout << dump_json(reply) << std::endl;
  }
}
