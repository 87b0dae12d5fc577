// Cases that the drawn schemas of tests/e2e/test_structured_output.py do not reach.

#include <gmock/gmock.h>

#include "base/json.h"
#include "grammar/walker.h"
#include "support/errors.h"

namespace outrider::testing {
namespace {

using ::testing::HasSubstr;
using Kind = StructuredOutput::Kind;
using Texts = std::initializer_list<std::string_view>;

class Shapes : public ::testing::Test {
 protected:
  void expect(const ConstraintRequest& request, OutputFormat format, Texts good, Texts bad) {
    walker_.compile(request, format);
    for (const std::string_view text : good) EXPECT_TRUE(walker_.accepts(text)) << text;
    for (const std::string_view text : bad) EXPECT_FALSE(walker_.accepts(text)) << text;
    for (int walk = 0; walk < 10; ++walk) EXPECT_NO_THROW(walker_.sample(random_, 200));
  }

  void expect(Kind kind, const std::string& source, Texts good, Texts bad) {
    SCOPED_TRACE(source);
    expect({.answer = {{kind, source, "answer"}}}, {}, good, bad);
  }

  void schema(const std::string& source, Texts good, Texts bad) {
    expect(Kind::kJsonSchema, source, good, bad);
  }
  void regex(const std::string& source, Texts good, Texts bad) {
    expect(Kind::kRegex, source, good, bad);
  }
  void grammar(const std::string& source, Texts good, Texts bad) {
    expect(Kind::kGrammar, source, good, bad);
  }

  std::string refusal(const std::string& source) {
    return error_of([&] { walker_.compile({.answer = {{Kind::kJsonSchema, source, "answer"}}}); });
  }

  static ConstraintRequest calling(std::string_view parameters, bool strict) {
    const Tool tool{"f", std::make_shared<Json>(parse_exact_json(parameters, "test")), strict,
                    "tool"};
    return {.tools = {{tool}, ToolChoice::kRequired}};
  }

  Walker walker_;
  std::mt19937 random_{3};
};

TEST_F(Shapes, NumbersHaveExactBoundsAndAnyDigits) {
  schema(R"({"type": "number", "minimum": -90, "maximum": 90})",
         {"-33.8688197", "90.000", "1e-07", "8.5E+1", "-0.0"},
         {"90.0000001", "9895e-3", "1e2", "01", "1.", "-"});
  schema(R"({"type": "number", "minimum": 1e-8, "maximum": 1e-7})", {"5e-8", "0.00000005"},
         {"0", "2e-7", ""});
  schema(R"({"type": "number", "minimum": 0.1234567, "maximum": 0.1234568})", {"0.12345675"},
         {"0.123457"});
  schema(R"({"type": "number", "minimum": 0, "exclusiveMinimum": true})", {"1e-300", "1e308"},
         {"0", "1e-400", "2e308"});
  schema(R"({"type": "integer", "minimum": 0, "maximum": 18446744073709551615})",
         {"18446744073709551615"}, {"18446744073709551616", "-0"});
  schema(R"({"type": "integer", "exclusiveMaximum": 100000000000000000000001})",
         {"100000000000000000000000"}, {"100000000000000000000001"});
  schema(R"({"type": "number", "multipleOf": 0.1, "allOf": [{"multipleOf": 0.15}]})",
         {"0.3", "-0.90", "3"}, {"0.15", "0.2", "3e50"});
}

TEST_F(Shapes, StringsCountCharactersHoweverTheyAreSpelled) {
  schema(R"({"type": "string", "minLength": 2, "maxLength": 2})",
         {R"("\"\n")", R"("\ud83d\uDE00é")", R"("\/\u0000")"},
         {R"("\ud83d\ude00")", R"("\ud83da")", R"("\ude00a")", "\"a\n\"", R"("\x41a")"});
  schema(R"({"type": "string", "pattern": "^C:\\\\[a-z]{3}$"})", {R"("C:\\abc")"}, {R"("C:\nbc")"});
  schema(R"({"type": "string", "pattern": "^(ab)+$", "minLength": 3, "maxLength": 5})",
         {R"("abab")"}, {R"("ab")", R"("ababab")"});
  schema(R"({"type": "string", "format": "email"})", {R"("a.b+c@d-e.org")"},
         {R"("a@b")", R"("a..b@c.d")"});
  schema(R"({"type": "string", "format": "path"})", {R"("any thing")"}, {"1"});
}

TEST_F(Shapes, PatternsTakeTheSyntaxThatGeneratorsWrite) {
  regex(R"((?!\.)(?!.*\.\.)[\w.]*\w@[a-z]+\.[a-z]{2,})", {"a.b@c.de"}, {".a@c.de", "a..b@c.de"});
  regex(R"((?![-+.]*$)[-+]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$))", {"-123.45"},
        {".", "1234", "1.234"});
  regex(R"((?=.{1,253}\.?$)[a-z](?:[a-z-]{0,61}[a-z])?(?:\.[a-z](?:[a-z-]{0,61}[a-z])?)*)",
        {"a-b.c"}, {"a-.c"});
  regex(R"(\p{Lu}\p{Letter}+\p{Script=Han}\P{L})", {"Éa漢1"}, {"éa漢1", "Éaa1"});
  regex(R"((?i)a(?-i:b)[^c](?<n>\u{1F600}|\ud83d\ude01|\x41)x{,2}{)",
        {"Abd😀{", "abd😁xX{", "abda{"}, {"aBd😀{", "abC😀{"});
  regex(R"((\w+\s?){1,3})", {"a b c "}, {"a b c d", "é"});
  regex(R"((?!a\b)..)", {"ab"}, {"a-", "aé"});
  regex(R"(\W[\s\S])", {"-\uFEFF"}, {"éa"});
  schema(R"({"type": "string", "pattern": "a.{40}"})", {}, {R"("a")"});
}

TEST_F(Shapes, PatternsSearch) {
  schema(R"({"type": "string", "pattern": "^https://"})", {R"("https://a.org/b")"},
         {R"(" https://")"});
  schema(R"({"type": "string", "pattern": "[^]]b[^]c"})", {R"("xab]cx")"}, {R"("]b]c")"});
  schema(R"({"type": "string", "format": "time", "pattern": "^12"})", {R"("12:00:00Z")"},
         {R"("12")"});
  schema(R"({"type": "string", "format": "time", "pattern": "^12:00$"})", {R"("12:00")"}, {});
}

TEST_F(Shapes, KeywordsBesideOthersHold) {
  schema(R"({"type": "string", "anyOf": [{"format": "date"}, {"maxLength": 0}]})",
         {R"("")", R"("2024-01-31")"}, {"true", R"("a")"});
  schema(R"({"anyOf": [{"type": "integer"}, {"type": "null"}], "maximum": 5})", {"5", "null"},
         {"6"});
  schema(R"({"type": "integer", "enum": [1, 50, "a"], "maximum": 5})", {"1"}, {"50", R"("a")"});
  schema(R"({"type": "string", "format": "uri", "minLength": 1, "maxLength": 12})",
         {R"("https://a.bc")"}, {R"("https://a.bcd")", R"("a b")"});
  schema(
      R"({"type": "object", "patternProperties": {"^a+$": {"type": "boolean"}}, "required": ["aa"]})",
      {R"({"aa": true})"}, {"{}", R"({"aa": 1})"});
}

TEST_F(Shapes, ConditionsOnOneTagDoNotMultiply) {
  Json source{{"properties", {{"tag", true}, {"value", true}}}, {"required", {"tag", "value"}}};
  for (int tag = 0; tag < 40; ++tag) {
    source["allOf"].push_back({{"if", {{"properties", {{"tag", {{"const", tag}}}}}}},
                               {"then", {{"properties", {{"value", {{"const", -tag}}}}}}}});
  }
  schema(dump_json(source), {R"({"tag": 7, "value": -7})", R"({"tag": 40, "value": 1})"},
         {R"({"tag": 7, "value": 1})"});
}

TEST_F(Shapes, OldDraftsAndOpenApiAreRead) {
  schema(R"({"type": "string", "enum": ["a"], "nullable": true})", {"null", R"("a")"}, {R"("b")"});
  schema(R"({"items": [{"type": "integer"}], "additionalItems": {"type": "null"}})", {"[1, null]"},
         {"[1, 1]", "1"});
  schema(R"({"$id": "s", "allOf": [{"$ref": "#n"}, {"$ref": "s#/definitions/b"}],
             "definitions": {"a": {"$anchor": "n", "type": "integer"}, "b": {"maximum": 1}}})",
         {"1"}, {"2", "0.5"});
  schema(R"({"properties": {"a": {}, "b": {}}, "dependencies": {"a": ["b"]}})", {R"({"b": 1})"},
         {R"({"a": 1})"});
}

TEST_F(Shapes, ObjectsGetOnlyDescribedKeysInOrderAndEachOnce) {
  schema(R"({"properties": {"a": {}, "b": {}}})", {R"({"a": 1, "b": 2})"},
         {R"({"b": 2, "a": 1})", R"({"c": 1})", "1"});
  schema(R"({"properties": {"a": {"type": "null"}}, "additionalProperties": true})",
         {R"({"a": null, "ab": 1})"}, {R"({"\u0061": 1})", R"({"b": 1, "\u0062": 1})"});
  schema(R"({"type": "object", "properties": {}})", {R"({"a": 1})"}, {});
}

TEST_F(Shapes, UniqueItemsCompareValues) {
  schema(R"({"type": "array", "uniqueItems": true})",
         {R"([1, true, "1", [1], {"a": 1}, {"a": 1, "b": 2}, 10])"},
         {R"([{"a": 1, "b": 2}, {"b": 2.0, "a": 1}])", "[0, -0.0]", "[100, 1e2]"});
}

TEST_F(Shapes, OneOfKeepsOutWhatFitsTwoBranches) {
  schema(
      R"({"oneOf": [{"type": "array", "items": {"type": "string"}}, {"type": "array", "items": {"type": "null"}}]})",
      {"[null]", R"([""])"}, {"[]"});
  schema(R"({"oneOf": [{"type": "integer"}, {"type": "number", "maximum": 2}]})", {"3", "1.5"},
         {"1", "1.0", "2.5"});
}

TEST_F(Shapes, RefusalsSayWhereAndWhy) {
  EXPECT_EQ(
      refusal(
          R"({"type": "object", "required": ["v"], "properties": {"v": {"type": "integer", "minimum": 1.2, "maximum": 1.8}}})"),
      "answer: properties/v: no value fits this schema");
  EXPECT_EQ(refusal(R"({"$ref": "#/$defs/A", "$defs": {"A": {"anyOf": [{"pattern": "(a)\\1"}]}}})"),
            "answer: $defs/A/anyOf/0/pattern: a backreference cannot be enforced");
  EXPECT_THAT(refusal(R"({"type": "array", "minItems": 1, "items": {"$ref": "#"}})"),
              HasSubstr("no value"));
  EXPECT_THAT(refusal(R"({"items": {"type": "boolean"}, "minItems": 3, "uniqueItems": true})"),
              HasSubstr("uniqueItems"));
  EXPECT_THAT(refusal(R"({"not": {"items": {"minimum": 0}}})"), HasSubstr("oneOf, not or if"));
  EXPECT_THAT(refusal(R"({"minimum": NaN})"), HasSubstr("minimum: expected a number, found NaN"));
}

TEST_F(Shapes, AToolThatIsNotStrictLosesOnlyWhatCannotBeEnforced) {
  const OutputFormat plain{.tools = ToolFormat::kLlamaJson};
  expect(
      calling(R"({"properties": {"a": {"pattern": "(?<=a)b", "maxLength": 1, "required": true}}})",
              false),
      plain, {R"({"name": "f", "parameters": {"a": "x"}})"},
      {R"({"name": "f", "parameters": {"a": "xy"}})"});
  for (const char* hopeless : {R"({"required": ["a"], "properties": {"a": false}})",
                               R"({"$ref": "#"})", R"({"type": "string"})"}) {
    expect(calling(hopeless, false), plain, {R"({"name": "f", "parameters": {"b": 1}})"}, {});
  }
}

TEST_F(Shapes, BareValuesAreThoseThatComeBackUnchanged) {
  const OutputFormat glm{.tools = ToolFormat::kGlm};
  const auto call = [](const std::string& value) {
    return "<tool_call>f<arg_key>a</arg_key><arg_value>" + value + "</arg_value></tool_call>";
  };
  expect(
      calling(
          R"({"properties": {"a": {"type": ["string", "integer"], "minimum": 5, "maxLength": 20}}})",
          true),
      glm, {call("7"), call("1 < \"2\"")}, {call("3"), call(" +3"), call("</arg_value>")});
  const char* closer = R"({"properties": {"a": {"enum": ["a</arg_value>b"]}}})";
  EXPECT_THAT(error_of([&] { walker_.compile(calling(closer, true), glm); }),
              HasSubstr("tool: 'a</arg_value>b' cannot be written"));
  expect(calling(closer, false), glm, {call("a")}, {});
}

TEST_F(Shapes, GrammarsMayBeLeftRecursiveOrAmbiguous) {
  grammar(R"(root ::= root "+" root | "<" root ">" | [0-9]+ | "x" dead)"
          "\ndead ::= \"y\" dead",
          {"1+<2+34>+5"}, {"1+", "x"});
  grammar("root ::= a \"x\" | \"\"\na ::= root root | [^x]*", {"", "éxxx"}, {"é"});
  grammar("start: word \"b\" /[x-z]{2}/i\nword[lazy]: /a+/\n%ignore \" \"", {"a b xY"}, {"aabxy"});
  grammar(R"(start: %regex {"substring_chars": "abc"})", {"", "bc"}, {"ac"});
  grammar("root ::= Token(97) ExcludeToken(97, 98)", {"ac"}, {"ab", "acc"});
  grammar(R"(start: %json {"items": {"type": "integer"}, "uniqueItems": true} "!")", {"[1, 2]!"},
          {"[1, 1]!"});
}

TEST_F(Shapes, TagsHoldSchemasWithTheirOptions) {
  expect(Kind::kStructuralTag,
         R"({"format": {"type": "json_schema", "any_order": true, "excludes": ["no"],
             "json_schema": {"properties": {"a": {}, "b": {}}, "required": ["a"]}}})",
         {R"({"b": 1, "a": "n"})"}, {R"({"b": 1})", R"({"a": "a no"})", R"({"a": 1, "a": 1})"});
}

}  // namespace
}  // namespace outrider::testing
