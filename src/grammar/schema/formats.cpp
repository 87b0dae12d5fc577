#include "grammar/schema/formats.h"

#include <optional>
#include <string>

// Where common validators take less than a format's RFC, so do these: no year 0, no leap second,
// no quoted name in an address.

namespace outrider::grammar {
namespace {

constexpr std::uint32_t kMaxHostnameLength = 253;
constexpr std::uint32_t kMaxEmailLength = 254;

std::string date() {
  constexpr const char* kFourth = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(
      "(?!0000)([0-9]{{4}}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|"
      "(0[13578]|1[02])-31)|([0-9]{{2}}{0}|{0}00)-02-29)",
      kFourth);
}

std::string time() {
  return fmt::format(R"({0}:[0-5][0-9](\.[0-9]+)?(Z|[+-]{0}))", "([01][0-9]|2[0-3]):[0-5][0-9]");
}

std::string duration() {
  return fmt::format(R"(P({0}W|(?!$)({0}Y)?({0}M)?({0}D)?(T(?!$)({0}H)?({0}M)?({0}(\.{0})?S)?)?))",
                     "[0-9]+");
}

std::string ipv4() {
  return fmt::format(R"({0}(\.{0}){{3}})", "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])");
}

// RFC 3986, section 3.2.2.
std::string ipv6() {
  constexpr const char* kGroup = "[0-9A-Fa-f]{1,4}";
  const std::string last_two = fmt::format("({0}:{0}|{1})", kGroup, ipv4());
  std::string forms = fmt::format("({}:){{6}}{}", kGroup, last_two);
  for (int before = 0; before <= 7; ++before) {
    forms += before == 0 ? "|::" : fmt::format("|(({0}:){{0,{1}}}{0})?::", kGroup, before - 1);
    if (before <= 5) forms += fmt::format("({}:){{{}}}{}", kGroup, 5 - before, last_two);
    if (before == 6) forms += kGroup;
  }
  return '(' + forms + ')';
}

// RFC 3986. An IRI may also hold the characters `more`.
std::string uri(bool may_be_relative, std::string_view more) {
  const auto character = [&](std::string_view extra) {
    return fmt::format("([-A-Za-z0-9._~!$&'()*+,;={}{}]|%[0-9A-Fa-f]{{2}})", more, extra);
  };
  const std::string authority =
      fmt::format(R"(//({}*@)?(\[{}\]|{}*)(:[0-9]*)?)", character(":"), ipv6(), character(""));
  const std::string scheme = "[A-Za-z][-A-Za-z0-9+.]*:";
  return fmt::format(R"(({0})({1}(/{2}*)?|(?!//){2}*)(\?{3}*)?(#{3}*)?)",
                     may_be_relative ? scheme + "|(?![^/?#]*:)" : scheme, authority,
                     character(":@/"), character(":@/?"));
}

std::string uuid(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9A-Fa-f]", version,
                     variant);
}

std::optional<std::string> pattern_of(std::string_view format) {
  constexpr const char* kLabel = "[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?";
  constexpr const char* kAtom = "[-A-Za-z0-9!#$%&'*+/=?^_`{|}~]+";
  constexpr const char* kPointer = "(/([^~/]|~[01])*)*";
  constexpr const char* kInternational =
      R"(\u00A0-\uD7FF\uF900-\uFDCF\uFDF0-\uFFEF\u{10000}-\u{1FFFD})";
  if (format == "date") return date();
  if (format == "time") return time();
  if (format == "date-time") return date() + 'T' + time();
  if (format == "duration") return duration();
  if (format == "email") return fmt::format(R"({0}(\.{0})*@{1}(\.{1})+)", kAtom, kLabel);
  if (format == "hostname") return fmt::format(R"({0}(\.{0})*)", kLabel);
  if (format == "ipv4") return ipv4();
  if (format == "ipv6") return ipv6();
  if (format == "uri" || format == "uri-reference") return uri(format != "uri", "");
  if (format == "iri" || format == "iri-reference") return uri(format != "iri", kInternational);
  if (format == "uri-template")
    return R"(([^\x00-\x20"'%<>\\^`{|}\x7F]|%[0-9A-Fa-f]{2}|)"
           R"(\{[+#./;?&]?\w+(\.\w+)*(:[1-9][0-9]{0,3}|\*)?)"
           R"((,\w+(\.\w+)*(:[1-9][0-9]{0,3}|\*)?)*\})*)";
  if (format == "json-pointer") return kPointer;
  if (format == "relative-json-pointer") return fmt::format("(0|[1-9][0-9]*)(#|{})", kPointer);
  if (format == "uuid") return uuid("[0-9A-Fa-f]", "[0-9A-Fa-f]");
  // The rest are pydantic's.
  if (format == "ipvanyaddress") return ipv4() + '|' + ipv6();
  if (format.size() == 5 && format.starts_with("uuid") && format[4] >= '1' && format[4] <= '8') {
    return uuid(format.substr(4), "[89ABab]");
  }
  return std::nullopt;
}

}  // namespace

TextSet strings_of_format(std::string_view format, Patterns& patterns) {
  const std::optional<std::string> pattern = pattern_of(format);
  if (!pattern) return {};
  return {.dfa = patterns.whole(*pattern),
          .max = format == "hostname" ? kMaxHostnameLength
                 : format == "email"  ? kMaxEmailLength
                                      : kUnbounded};
}

}  // namespace outrider::grammar
