#include "server/request_log.h"

#include <gtest/gtest.h>

namespace outrider {
namespace {

TEST(RequestLog, AReasonEndsWhereItBeginsToQuote) {
  EXPECT_EQ(without_quotations(R"(n: expected an integer, found "my " secret)"),
            "n: expected an integer, found [...]");
  EXPECT_EQ(without_quotations("invalid JSON; last read: 'my secret'"),
            "invalid JSON; last read: [...]");
  EXPECT_EQ(without_quotations("NaN, after `my secret`"), "NaN, after [...]");
  EXPECT_EQ(without_quotations("after `secret"), "after [...]");
  EXPECT_EQ(without_quotations("the model's name is `a/b-1.5`"), "the model's name is `a/b-1.5`");
}

TEST(RequestLog, EveryFormOfErrorGivesItsReason) {
  EXPECT_EQ(reason_of({.body = R"({"error": {"message": "why"}})"}), "why");
  EXPECT_EQ(reason_of({.body = R"({"error": "why"})"}), "why");
  EXPECT_EQ(reason_of({}), "no reason was given");
}

}  // namespace
}  // namespace outrider
