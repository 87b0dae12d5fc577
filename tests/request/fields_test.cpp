#include <gmock/gmock.h>

#include <random>

#include "base/json.h"
#include "request/field_rules.h"
#include "request/tool_name.h"
#include "request/truncation.h"

namespace outrider {
namespace {

using ::testing::ElementsAre;

Json random_value(std::mt19937& random, int depth) {
  if (depth == 0 || random() % 4 == 0) return 1;
  Json value = random() % 2 == 0 ? Json::object() : Json::array();
  for (const char* key : {"a", "b", "c"}) {
    (value.is_object() ? value[key] : value.emplace_back()) = random_value(random, depth - 1);
  }
  return value;
}

// Reads some of `field`, and lists the members that it leaves.
void read_some(const Field& field, std::mt19937& random, std::vector<std::string>& left) {
  if (field.is_list()) {
    for (const Field& item : field.items()) read_some(item, random, left);
  } else if (field.is_object() && random() % 4 != 0) {
    field.hand_on({"absent"});
    for (const char* key : {"a", "b", "c"}) {
      if (random() % 3 == 0) {
        left.push_back(field.path() + "." + key);
      } else {
        read_some(field[key], random, left);
      }
    }
  }
}

TEST(FieldLedger, KnowsExactlyWhatWasLeftInTheObjectsThatWereOpened) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const Json body{{"top", random_value(random, 4)}};
    const FieldLedger ledger(body);
    std::vector<std::string> left;
    read_some(ledger.body()["top"], random, left);
    std::vector<std::string> unread;
    ledger.for_each_unread(
        [&](const Field& field, const std::string&) { unread.push_back(field.path()); });
    ASSERT_EQ(unread, left) << body;
  }
}

TEST(FieldRules, CountingTokensMindsOnlyWhatShapesThePrompt) {
  const Json sampled{{"mirostat", 2}, {"colour", "red"}};
  EXPECT_THAT(audit_fields(FieldLedger(sampled), Outcome::kPrompt), ElementsAre("colour"));
  EXPECT_THROW(audit_fields(FieldLedger(sampled), Outcome::kReply), FieldError);
  const Json filled{{"suffix", "a"}};
  EXPECT_THROW(audit_fields(FieldLedger(filled), Outcome::kPrompt), FieldError);
}

TEST(CustomTool, ItsTextSurvivesArgumentsOfAnyShape) {
  EXPECT_EQ(custom_input(custom_arguments("a\n\"é\"")), "a\n\"é\"");
  EXPECT_EQ(custom_input(R"({"patch": "a"})"), "a");
  EXPECT_EQ(custom_input(R"({"input": "cut o)"), "cut o");
  EXPECT_EQ(custom_input(R"({"a": 1, "b": 2})"), R"({"a": 1, "b": 2})");
}

// Each letter is a message: system, user, assistant or tool.
std::string kept_of(std::string_view roles, std::size_t most) {
  const std::map<char, const char*> names{
      {'s', "system"}, {'u', "user"}, {'a', "assistant"}, {'t', "tool"}};
  Json messages;
  for (const char role : roles) messages.push_back({{"role", names.at(role)}});
  std::string kept;
  for (const Json& message :
       without_old_turns(messages, [&](const Json& list) { return list.size() <= most; })) {
    kept += message["role"].get<std::string>()[0];
  }
  return kept;
}

TEST(Truncation, KeepsTheInstructionsTheRequestAndWholeCalls) {
  EXPECT_EQ(kept_of("suauau", 4), "suau");
  EXPECT_EQ(kept_of("suattatatt", 7), "suatatt");
  EXPECT_EQ(kept_of("suattatatt", 1), "suatt");
  EXPECT_EQ(kept_of("uau", 2), "u");
  EXPECT_EQ(kept_of("s", 0), "s");
}

}  // namespace
}  // namespace outrider
