#include "base/json.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "support/errors.h"

namespace outrider {
namespace {

using testing::error_of;
using ::testing::HasSubstr;

TEST(Json, HalfASurrogatePairIsReplaced) {
  EXPECT_EQ(parse_json(R"(["a\ud83c.", "\uDF89", "\ud83c\ud83c\udf89", "\\ud83c", "\ud83c"])", "f"),
            Json({"a\ufffd.", "\ufffd", "\ufffd🎉", "\\ud83c", "\ufffd"}));
  EXPECT_THAT(error_of([] { parse_json(R"("\ud8)", "f"); }), HasSubstr("invalid JSON"));
}

TEST(Json, NanIsNeitherNullNorANumber) {
  const Json value = parse_json(R"({"a": null, "b": NaN, "b": NaN, "c": null})", "f");
  EXPECT_TRUE(value["a"].is_null() && value["c"].is_null());
  EXPECT_TRUE(is_nan(value["b"]));
  EXPECT_FALSE(value["b"].is_null() || value["b"].is_number() || number_of(value["b"]));
  EXPECT_EQ(dump_json(value), R"({"a":null,"b":NaN,"c":null})");
}

TEST(Json, InfinityIsANumberThatMessagesSpellOut) {
  const Json value = parse_json("[0.0, Infinity, -Infinity]", "f");
  EXPECT_EQ(number_of(value[1]), INFINITY);
  EXPECT_EQ(spell_json(value), "[0.0,Infinity,-Infinity]");
  EXPECT_TRUE(Json::accept(dump_json(value)));
}

TEST(Json, LongIntegersAreRoundedUnlessAskedFor) {
  constexpr std::string_view kText =
      "[18446744073709551615,18446744073709551616,-9223372036854775808,-9223372036854775809]";
  EXPECT_EQ(parse_json(kText, "f")[1], 0x1p64);
  const Json exact = parse_exact_json(kText, "f");
  EXPECT_TRUE(exact[0].is_number() && exact[2].is_number());
  EXPECT_EQ(long_integer(exact[3]), "-9223372036854775809");
  EXPECT_EQ(number_of(exact[1]), 0x1p64);
  EXPECT_EQ(dump_json(exact), kText);
}

TEST(Json, WordsThatOnlyResembleOddNumbersAreRefused) {
  for (const char* text : {"-NaN", "NaNa", "+Infinity", "{NaN: 1}", "[NaN NaN]", "-",
                           "018446744073709551616", "18446744073709551616x"}) {
    EXPECT_THAT(error_of([&] { parse_exact_json(text, "f"); }), HasSubstr("invalid JSON")) << text;
  }
}

std::string random_text(std::mt19937& random, int depth) {
  const std::string leaves[] = {"null", "NaN",     "Infinity",         "-Infinity",          "true",
                                "-7",   "1.5e+30", R"("null \" NaN")", std::string(400, '9')};
  const unsigned kind = depth == 0 ? 0 : random() % 3;
  if (kind == 0) return leaves[random() % std::size(leaves)];
  std::string items;
  for (unsigned i = random() % 5; i > 0; --i) {
    if (kind == 2) items += "\"" + std::to_string(i) + "\":";
    items += random_text(random, depth - 1) + (i > 1 ? "," : "");
  }
  return kind == 1 ? "[" + items + "]" : "{" + items + "}";
}

TEST(Json, WhatIsReadExactlyIsSpeltAsItWas) {
  std::mt19937 random(1);
  for (int i = 0; i < 1000; ++i) {
    const std::string text = random_text(random, 4);
    EXPECT_EQ(spell_json(parse_exact_json(text, "f")), text);
  }
}

}  // namespace
}  // namespace outrider
