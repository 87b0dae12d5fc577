#include "cli/flags/vllm_arguments.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/json.h"
#include "cli/flags/config_file.h"
#include "cli/flags/flag_names.h"
#include "cli/flags/foreign_flags.h"
#include "cli/flags/values.h"

namespace outrider {
namespace {

using Text = const std::string&;

// One use of a flag, taken apart: --name.key=value.
struct Use {
  std::string typed;              // up to the key or value
  std::optional<KnownFlag> flag;  // unset if it is unknown
  std::string key;
  std::vector<std::string> values;
};

// Whether an argument is written as a flag, rather than as a value such as -1 or a sentence.
bool looks_like_flag(std::string_view argument) {
  const std::string_view name = argument.substr(0, argument.find('='));
  const std::size_t dashes = name.find_first_not_of('-');
  return (dashes == 1 || dashes == 2) && std::isalpha(static_cast<unsigned char>(name[dashes])) &&
         name.find_first_of(" \t\n") == std::string_view::npos;
}

// `path` is a name and perhaps a key.
Use look_up(std::string path, const FlagNames& names) {
  Use use{.typed = path.substr(0, path.find('.'))};
  std::string name = use.typed;
  std::ranges::replace(name, '_', '-');
  path.replace(0, name.size(), unalias(name));
  const std::size_t dot = path.find('.');
  use.flag = names.find_or_complete(path.substr(0, dot));
  if (dot != std::string::npos) use.key = path.substr(dot + 1);
  return use;
}

// Takes a flag and its values from the front of `rest`.
Use take_flag(std::span<const std::string>& rest, const FlagNames& names) {
  const std::string_view argument = rest.front();
  rest = rest.subspan(1);
  const bool is_glued = argument.starts_with("-O") && argument.size() > 2;  // -O3
  const std::size_t end = is_glued ? 2 : std::min(argument.find('='), argument.size());
  Use use = look_up(std::string(argument.substr(0, end)), names);
  if (end < argument.size()) use.values.emplace_back(argument.substr(end + (argument[end] == '=')));

  const Takes takes = use.flag ? use.flag->takes : Takes::kNothing;
  while ((takes == Takes::kList || (takes != Takes::kNothing && use.values.empty())) &&
         !rest.empty() && rest.front() != "--" && !looks_like_flag(rest.front())) {
    use.values.push_back(rest.front());
    rest = rest.subspan(1);
  }
  return use;
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : spell_json(value);
}

// --x and --no-x are one setting.
std::string setting_of(const KnownFlag& flag) {
  return flag.name.substr(flag.name.starts_with("--no-") ? 5 : 2);
}

// A key of the config file and its value. Nothing if that asks for the default.
std::optional<Use> read_setting(Use use, const Json& value, const FlagNames& names) {
  if (!use.flag) return use;
  if (value.is_null() || (value.is_array() && value.empty())) {
    // A key that a template left empty must not leave the server open.
    return use.flag->name == "--api-key" ? std::optional(use) : std::nullopt;
  }
  const std::optional<bool> truth = parse_yaml_boolean(text_of(value));
  const Takes takes = use.flag->takes;
  if (takes == Takes::kNothing) {
    if (!truth) fail<UsageError>("expected true or false, found '{}'", text_of(value));
    if (!*truth) use.flag = names.find("--no-" + use.flag->name.substr(2));
    return use.flag ? std::optional(use) : std::nullopt;
  }
  if (takes == Takes::kList && value.is_array()) {
    for (const Json& item : value) use.values.push_back(item.is_null() ? "" : text_of(item));
  } else if (takes != Takes::kOptionalValue || !truth) {
    use.values = {text_of(value)};
  }
  return use;
}

// A dotted key's value is JSON, or a count such as 128K, or else a string.
Json value_of_key(Text text) {
  try {
    return parse_json(text, "the value");
  } catch (const Error&) {
    const auto count = parse_quantity(text);
    return count && !std::isdigit(static_cast<unsigned char>(text.back())) ? Json(*count)
                                                                           : Json(text);
  }
}

// The JSON object {"a": {"b": value}} for the key a.b.
std::string nest(Text key, Json value) {
  if (std::ranges::count(key, '.') >= kMaxJsonDepth) {
    fail<UsageError>("the key is nested more than {} deep", kMaxJsonDepth);
  }
  Json object;
  Json* leaf = &object;
  for (std::size_t start = 0; start <= key.size();) {
    const std::size_t end = std::min(key.find('.', start), key.size());
    leaf = &(*leaf)[key.substr(start, end - start)];
    start = end + 1;
  }
  *leaf = std::move(value);
  return spell_json(object);
}

class Translator {
 public:
  Translator(std::vector<KnownFlag> declared, Findings& verdicts)
      : names_(std::move(declared)), verdicts_(verdicts) {}

  Translation run(Text command, std::span<const std::string> rest) {
    std::vector<Use> uses;
    std::vector<std::string> others;
    while (!rest.empty() && rest.front() != "--") {
      if (looks_like_flag(rest.front())) {
        uses.push_back(take_flag(rest, names_));
      } else {
        others.push_back(rest.front());
        rest = rest.subspan(1);
      }
    }
    command_ = command;
    result_.arguments = {command};
    translate_config(uses);
    for (const Use& use : uses) translate(use);
    result_.arguments.insert(result_.arguments.end(), others.begin(), others.end());
    result_.arguments.insert(result_.arguments.end(), rest.begin(), rest.end());
    return std::move(result_);
  }

 private:
  static bool is_named(const Use& use, std::string_view name) {
    return use.flag && use.flag->name == name;
  }

  void translate_config(const std::vector<Use>& given) {
    for (const Use& use : given) {
      if (!is_named(use, "--config") || use.values.empty()) continue;
      try {
        if (!result_.config_file.empty()) fail("there is a file already; merge the two");
        result_.config_file = read_name(use.values.front());
        const Json settings = read_config_file(result_.config_file);
        for (const auto& [key, value] : settings.items()) translate_setting(key, value, given);
      } catch (const Error& error) {
        verdicts_.error("", use.typed, error.what(), "");
      }
    }
  }

  // A flag on the command line replaces the file's, but a dotted key only adds to it.
  void translate_setting(Text key, const Json& value, const std::vector<Use>& given) {
    const Use named = look_up(key.starts_with('-') ? key : "--" + key, names_);
    if (is_named(named, "--config")) fail("{}: one file cannot name another", result_.config_file);
    const auto replaces = [&](const Use& use) {
      return use.flag && use.key.empty() && setting_of(*use.flag) == setting_of(*named.flag);
    };
    if (named.flag && std::ranges::any_of(given, replaces)) return;
    result_.configured_flags.insert({named.typed, named.flag ? named.flag->name : named.typed});
    try {
      const std::optional<Use> use = read_setting(named, value, names_);
      if (!use) return;
      if (is_named(*use, "--model")) {
        result_.configured_model = use->values.front();
      } else {
        translate(*use);
      }
    } catch (const UsageError& error) {
      verdicts_.error("", named.typed, error.what(), "");
    }
  }

  void translate(const Use& use) {
    if (!use.flag) return report_unknown(use.typed);
    const KnownFlag& flag = *use.flag;
    if (use.values.empty() && (flag.takes == Takes::kValue || flag.takes == Takes::kList)) {
      verdicts_.error("", use.typed, "needs a value", "");
    } else if (flag.fate == Fate::kIgnored) {
      verdicts_.note("", use.typed, fmt::format("ignored: {}", flag.remark));
    } else if (flag.fate == Fate::kRefused) {
      refuse(use);
    } else if (flag.takes == Takes::kNothing && (use.values.empty() || flag.name == "--help")) {
      result_.arguments.push_back(flag.name);
    } else {
      for (Text value : use.values) pass_on(use, value);
    }
  }

  void report_unknown(Text typed) {
    const auto closest = names_.closest_to(typed);
    verdicts_.error("", typed, "unknown flag",
                    closest ? fmt::format("did you mean {}?", *closest)
                            : fmt::format("`outrider {} --help` lists the flags", command_));
    result_.has_unknown_flags = true;
  }

  void refuse(const Use& use) {
    const std::string value = use.values.size() == 1 ? use.values.front() : "";
    const std::vector<std::string> harmless = words_of(use.flag->harmless_values);
    const bool is_unset = use.values.size() == 1 && (value == "None" || value.empty());
    if (is_unset || std::ranges::count(harmless, value) > 0) return;
    verdicts_.error("", use.typed, harmless.empty() ? "not supported" : value + " is not supported",
                    std::string(use.flag->remark));
  }

  void pass_on(const Use& use, Text value) {
    Text name = use.flag->name;
    if (use.key.empty() && leaves_unset(name, value)) return;
    try {
      const std::string text = use.key.empty() ? value : object_for(name, use.key, value);
      if (!text.empty()) {
        result_.arguments.push_back(name + "=" + text);
      } else {
        result_.arguments.insert(result_.arguments.end(),
                                 {name, ""});  // CLI11 reads `--flag=` as `--flag`
      }
    } catch (const Error& error) {
      verdicts_.error("", use.typed, error.what(), "");
    }
  }

  // `--flag.key+ a,b` adds to a list.
  std::string object_for(Text name, Text key, Text value) {
    if (!key.ends_with('+')) return nest(key, value_of_key(value));
    std::vector<std::string>& list = lists_[name + "." + key];
    for (Text item : read_strings(value)) list.push_back(item);
    return nest(key.substr(0, key.size() - 1), list);
  }

  const FlagNames names_;
  Findings& verdicts_;
  std::string command_;
  std::map<std::string, std::vector<std::string>> lists_;
  Translation result_;
};

}  // namespace

Findings Translation::with_sources(const Findings& verdicts) const {
  Findings sourced;
  for (Finding finding : verdicts.all()) {
    if (configured_flags.contains(finding.subject.substr(0, finding.subject.find('.')))) {
      finding.file = config_file;
    }
    sourced.add(std::move(finding));
  }
  return sourced;
}

Translation translate_vllm_arguments(std::span<const std::string> arguments,
                                     std::vector<KnownFlag> declared, Findings& verdicts) {
  return Translator(std::move(declared), verdicts).run(arguments.front(), arguments.subspan(1));
}

}  // namespace outrider
