#include "checkpoint/tensor_audit.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/config.h"
#include "checkpoint/tensor_names.h"

namespace outrider {
namespace {

std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

}  // namespace

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

const TensorInfo* TensorAudit::find(std::string_view name) const {
  const auto found = checkpoint_.tensors().find(name);
  return found == checkpoint_.tensors().end() ? nullptr : &found->second;
}

bool TensorAudit::stores_under(std::string_view prefix) const {
  const auto next = checkpoint_.tensors().lower_bound(prefix);
  return next != checkpoint_.tensors().end() && next->first.starts_with(prefix);
}

const TensorInfo* TensorAudit::claim(std::string_view name) {
  const TensorInfo* tensor = find(name);
  if (tensor != nullptr) claimed_.insert(tensor);
  return tensor;
}

void TensorAudit::claim_under(std::string_view prefix) {
  const TensorIndex& tensors = checkpoint_.tensors();
  for (auto it = tensors.lower_bound(prefix); it != tensors.end(); ++it) {
    if (!it->first.starts_with(prefix)) break;
    claimed_.insert(&it->second);
  }
}

void TensorAudit::fault(const std::string& name, std::string message, std::string fix) {
  const auto [kind, is_new] =
      fault_by_kind_.try_emplace(without_digits(name) + '\n' + message, faults_.size());
  if (!is_new) {
    Fault& known = faults_[kind->second];
    if (known.first.subject != name) known.others.push_back(name);
    return;
  }
  const TensorInfo* tensor = find(name);
  faults_.push_back(
      {{Severity::kError, tensor ? checkpoint_.file_of(*tensor) : checkpoint_.index_file(), name,
        std::move(message), std::move(fix)}});
}

void TensorAudit::missing(const std::string& name, std::string_view expected) {
  if (checkpoint_.is_lost(name)) return;
  fault(name, fmt::format("expected {}, but it is missing", expected),
        "download the checkpoint again, or correct a config that does not describe these files");
}

bool TensorAudit::has_shape(const std::string& name, const TensorInfo& tensor,
                            const Shape& expected, std::string_view reason) {
  if (std::ranges::count(expected, kUnknownSize) > 0) return false;
  if (tensor.shape == expected) return true;
  fault(name,
        fmt::format("expected {}{}{}, found {}", format_shape(expected), reason.empty() ? "" : " ",
                    reason, format_shape(tensor.shape)),
        "use the config that was published with these weights");
  return false;
}

void TensorAudit::fault_unclaimed(std::string_view prefix) {
  const TensorIndex& tensors = checkpoint_.tensors();
  for (auto it = tensors.lower_bound(prefix); it != tensors.end(); ++it) {
    if (!it->first.starts_with(prefix)) break;
    if (!claimed_.insert(&it->second).second || is_inert_tensor(it->first)) continue;
    fault(it->first, "the model that the config describes has no place for this tensor",
          "use the config that was published with these weights; if this is it, the checkpoint "
          "is a variant that is not supported");
  }
}

void TensorAudit::flush(Findings& findings) {
  constexpr std::size_t kMaxNamed = 4;
  for (auto& [finding, others] : faults_) {
    if (!others.empty()) {
      const std::size_t named = std::min(others.size(), kMaxNamed);
      finding.message +=
          fmt::format("; likewise {}", fmt::join(others.begin(), others.begin() + named, ", "));
      if (named < others.size())
        finding.message += fmt::format(" and {} more", others.size() - named);
    }
    findings.add(std::move(finding));
  }
  faults_.clear();
  fault_by_kind_.clear();
}

}  // namespace outrider
