#include "cli/flags/values.h"

#include <charconv>

#include "base/error.h"
#include "base/json.h"
#include "cli/quantities.h"

namespace outrider {
namespace {

template <class Number>
bool read_whole_text(std::string_view text, Number& number) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

}  // namespace

std::int64_t read_quantity(std::string_view text, std::int64_t least, std::int64_t most) {
  const auto value = parse_quantity(text);
  if (!value || *value < least || *value > most) {
    fail<UsageError>("expected a whole number from {} to {}, found '{}'", least, most, text);
  }
  return *value;
}

int read_count(std::string_view text, int least, int most) {
  return static_cast<int>(read_quantity(text, least, most));
}

std::vector<int> read_counts(std::string_view text, int least, int most) {
  std::vector<int> counts;
  for (const std::string& item : read_strings(text)) {
    counts.push_back(read_count(item, least, most));
  }
  return counts;
}

std::int64_t read_integer(std::string_view text) {
  std::int64_t value = 0;
  if (!read_whole_text(text, value)) fail<UsageError>("expected an integer, found '{}'", text);
  return value;
}

double read_number(std::string_view text, double least, double most) {
  double value = 0;
  if (!read_whole_text(text, value) || !(value >= least && value <= most)) {
    fail<UsageError>("expected a number from {} to {}, found '{}'", least, most, text);
  }
  return value;
}

std::vector<std::string> read_strings(std::string_view text) {
  std::vector<std::string> items;
  if (text.starts_with('[')) {
    for (const Json& item : parse_json(text, "the value")) {
      items.push_back(item.is_string() ? item.get<std::string>() : dump_json(item));
    }
    return items;
  }
  for (std::size_t start = 0; start <= text.size();) {
    start = std::min(text.find_first_not_of(' ', start), text.size());
    const std::size_t end = std::min(text.find(',', start), text.size());
    items.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return items;
}

void merge_json_object(std::string& object, std::string_view text) {
  const Json more = parse_json(text, "the value");
  if (!more.is_object()) fail<UsageError>("expected a JSON object, found '{}'", text);
  Json merged = object.empty() ? Json::object() : parse_json(object, "the value");
  merged.update(more, /*merge_objects=*/true);
  object = dump_json(merged);
}

void fail_on_choice(std::string_view text, const std::vector<std::string_view>& names) {
  std::string list;
  for (const std::string_view& name : names) {
    list += list.empty() ? "" : &name == &names.back() ? " or " : ", ";
    list += name;
  }
  fail<UsageError>("expected {}, found '{}'", list, text);
}

}  // namespace outrider
