#include "checkpoint/config_audit.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/json.h"
#include "checkpoint/config_keys.h"
#include "checkpoint/config_overrides.h"
#include "checkpoint/storage/fault.h"

namespace outrider {
namespace {

// Every key of these objects steers the computation.
bool steers_throughout(std::string_view key) {
  return key.starts_with("rope_") || key == "yarn" || key == "llama_4_scaling" ||
         key == "per_layer_config";
}

// "Qwen3MoeForCausalLM" and "qwen3_moe" both start with "qwen3moe".
std::string squashed(std::string_view name) {
  std::string letters;
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

class ConfigAudit {
 public:
  ConfigAudit(const Checkpoint& checkpoint, const ReadValues& read, std::string_view family,
              Findings& findings)
      : file_(checkpoint.config_file()),
        overridden_(overridden_keys(checkpoint.source())),
        read_(read),
        family_(family),
        findings_(findings) {
    collect_read(checkpoint.config());
    for (const Finding& finding : findings.all()) {
      if (finding.severity == Severity::kError && finding.file == file_) {
        faulted_.insert(finding.subject);
      }
    }
  }

  void visit(const Json& object, const std::string& path, bool steers) {
    for (const auto& [key, value] : object.items()) {
      const std::string subject = path + excerpt(key);
      const bool is_read = read_.contains(&value);
      if (value.is_null() || faulted_.contains(subject) || (is_read && !value.is_object()))
        continue;
      const KeyEffect effect = effect_of_unread_key(family_, key, value);
      if (effect == KeyEffect::kInert && !is_read) warn_if_overridden(key, value, subject);
      if (effect == KeyEffect::kInert || effect == KeyEffect::kNone) continue;
      if (key == "auto_map") {
        judge_custom_code(value, subject);
      } else if (!is_read) {
        if (!repeats_a_read_key(key, value)) {
          report(key, value, subject, steers || effect == KeyEffect::kChanges);
        }
      } else if (!steers_throughout(key) || !has_fault_below(subject + '.')) {
        visit(value, subject + '.', steers || steers_throughout(key));
      }
    }
  }

 private:
  void collect_read(const Json& object) {
    for (const auto& [key, value] : object.items()) {
      if (!read_.contains(&value)) continue;
      read_by_key_.emplace(key, &value);
      if (value.is_object()) collect_read(value);
    }
  }

  // Exports copy keys of text_config to the top, and rope_parameters into rope_scaling.
  bool repeats_a_read_key(const std::string& key, const Json& value) const {
    const auto [first, last] = read_by_key_.equal_range(key);
    return std::any_of(first, last, [&](const auto& entry) { return *entry.second == value; });
  }

  // The keys that go with a refused kind of scaling would only repeat its fault.
  bool has_fault_below(const std::string& path) const {
    const auto next = faulted_.lower_bound(path);
    return next != faulted_.end() && next->starts_with(path);
  }

  void warn_if_overridden(const std::string& key, const Json& value, const std::string& subject) {
    if (!overridden_.contains(key) || repeats_a_read_key(key, value)) return;
    findings_.warning(file_, subject, "--hf-overrides sets it, but it changes nothing here",
                      "leave it out; the context is max_position_embeddings, the precision is "
                      "--dtype, and sampling is --override-generation-config");
  }

  void report(const std::string& key, const Json& value, const std::string& subject, bool matters) {
    if (overridden_.contains(key)) {
      findings_.error(file_, subject, "--hf-overrides sets it, but this model reads no such key",
                      "correct its spelling, or leave it out");
    } else if (matters) {
      findings_.error(
          file_, subject,
          fmt::format("{} is not supported here, and ignoring it could give wrong results",
                      quote_value(value)),
          "if the model was trained without it, remove the key or set it to null");
    } else {
      findings_.warning(file_, subject, "this key is unknown, and is ignored",
                        "if it is misspelt, correct it; if the model's own code needs it, this "
                        "checkpoint is a variant that is not supported");
    }
  }

  // auto_map names Python classes that lie beside the weights, which are never run here.
  void judge_custom_code(const Json& classes, const std::string& subject) {
    if (family_ == kDrafterFamily || !classes.is_object()) return;  // no reply depends on a drafter
    constexpr const char* kGenerating = "AutoModelForCausalLM";
    for (const auto& [role, entry] : classes.items()) {
      const bool generates = role == kGenerating || !classes.contains(kGenerating);
      if (!generates || !role.starts_with("AutoModel") || !entry.is_string()) continue;
      const std::string_view name = entry.get_ref<const std::string&>();
      const bool is_namesake =
          squashed(name.substr(name.rfind('.') + 1)).starts_with(squashed(family_.substr(0, 5)));
      if (is_namesake && family_ == "step3p7") continue;  // its publisher ships the code
      findings_.add(
          {is_namesake ? Severity::kWarning : Severity::kError, file_, subject,
           fmt::format("the model comes with its own code, {}, which is never run and may compute "
                       "something else than {} does",
                       quote_value(entry), family_),
           R"(if it computes the same, give --hf-overrides '{"auto_map": null}')"});
      return;
    }
  }

  const std::string file_;
  const std::set<std::string> overridden_;
  const ReadValues& read_;
  const std::string_view family_;
  Findings& findings_;
  std::multimap<std::string, const Json*> read_by_key_;
  std::set<std::string> faulted_;  // subjects
};

}  // namespace

void audit_config(const Checkpoint& checkpoint, const ReadValues& read, std::string_view family,
                  Findings& findings) {
  ConfigAudit(checkpoint, read, family, findings).visit(checkpoint.config(), "", false);
}

}  // namespace outrider
