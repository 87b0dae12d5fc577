#include "cli/flags/flag_names.h"

#include <algorithm>
#include <numeric>

#include "cli/flags/foreign_flags.h"

namespace outrider {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i <= to.size(); ++i) {
      const std::size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replace, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

FlagNames::FlagNames(std::vector<KnownFlag> declared) : flags_(std::move(declared)) {
  for (KnownFlag& flag : foreign_flags()) {
    if (std::ranges::count(flags_, flag.name, &KnownFlag::name) == 0)
      flags_.push_back(std::move(flag));
  }
}

std::optional<KnownFlag> FlagNames::find(std::string_view name) const {
  const auto found = std::ranges::find(flags_, name, &KnownFlag::name);
  return found == flags_.end() ? as_multimodal_flag(name) : *found;
}

std::optional<KnownFlag> FlagNames::find_or_complete(std::string_view name) const {
  if (auto flag = find(name); flag || !name.starts_with("--")) return flag;
  const auto fits = [&](const KnownFlag& flag) { return flag.name.starts_with(name); };
  if (std::ranges::count_if(flags_, fits) != 1) return std::nullopt;
  return *std::ranges::find_if(flags_, fits);
}

std::optional<std::string> FlagNames::closest_to(std::string_view unknown) const {
  std::optional<std::string> closest;
  std::size_t least = unknown.size() / 4 + 1;
  for (const KnownFlag& flag : flags_) {
    if (unknown.size() >= flag.name.size() + least) continue;
    if (const std::size_t distance = edit_distance(unknown, flag.name); distance < least) {
      least = distance;
      closest = flag.name;
    }
  }
  return closest;
}

}  // namespace outrider
