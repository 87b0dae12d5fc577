#include "checkpoint/findings.h"

#include <algorithm>

namespace outrider {

std::string_view name_of(Severity severity) {
  if (severity == Severity::kError) return "error";
  return severity == Severity::kWarning ? "warning" : "note";
}

void Findings::add(Finding finding) {
  constexpr std::size_t kMaxFindings = 1000;
  if (findings_.size() > kMaxFindings) {  // the last stands for the rest, and is as grave as any
    findings_.back().severity = std::min(findings_.back().severity, finding.severity);
    return;
  }
  if (std::ranges::find(findings_, finding) != findings_.end()) return;
  if (findings_.size() == kMaxFindings) {
    finding = {finding.severity, "", "findings",
               "there are more than the " + std::to_string(kMaxFindings) + " that are listed",
               "fix those, and check again"};
  }
  findings_.push_back(std::move(finding));
}

void Findings::error(std::string file, std::string subject, std::string message, std::string fix) {
  add({Severity::kError, std::move(file), std::move(subject), std::move(message), std::move(fix)});
}

void Findings::warning(std::string file, std::string subject, std::string message,
                       std::string fix) {
  add({Severity::kWarning, std::move(file), std::move(subject), std::move(message),
       std::move(fix)});
}

void Findings::note(std::string file, std::string subject, std::string message, std::string fix) {
  add({Severity::kNote, std::move(file), std::move(subject), std::move(message), std::move(fix)});
}

int Findings::error_count() const {
  return static_cast<int>(std::ranges::count(findings_, Severity::kError, &Finding::severity));
}

}  // namespace outrider
