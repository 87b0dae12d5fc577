#include "checkpoint/shard_rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace outrider {
namespace {

constexpr int kNarrowestBlock = 32;  // that kernels run without widening the weights
constexpr int kWordOfNibbles = 8;

bool divides(int ranks, const Extent& extent) {
  return extent.size % ranks == 0 || (extent.groups && ranks % extent.size == 0);
}

bool has_blocks(const StoredModule& module) {
  return module.format == WeightFormat::kNvfp4 ||
         (module.scales != nullptr && module.block_cols < module.cols);
}

// The columns that are stored together, so that a range cannot begin among them.
int column_unit(const StoredModule& module) {
  if (module.codes == nullptr) return 1;
  return std::lcm(has_blocks(module) ? module.block_cols : 1,
                  bits_of(module.format) == 4 ? kWordOfNibbles : 1);
}

bool divides_blocks(int ranks, const StoredModule& module) {
  if (ranks == 1) return true;  // though the last block may be partial
  return module.cols % (std::int64_t{ranks} * column_unit(module)) == 0;
}

// A block can be cut into narrower ones that repeat its scale, which changes no weight.
bool can_cut_blocks(int ranks, const StoredModule& module) {
  return has_blocks(module) && block_cols_of_part(module, ranks) % kNarrowestBlock == 0;
}

}  // namespace

int block_cols_of_part(const StoredModule& module, int parts) {
  const int cols = module.cols / parts;
  if (parts == 1) return module.block_cols;
  return has_blocks(module) ? std::gcd(module.block_cols, cols) : cols;
}

Share ShardRule::divide(std::span<const Extent> sizes, std::span<const SummedModule> matrices) {
  const int ranks = rank_.count;
  for (const Extent& extent : sizes) {
    const bool known = std::ranges::any_of(sizes_, [&](const Extent& other) {
      return other.size == extent.size && other.key == extent.key;
    });
    if (!known && extent.size != kUnknownSize) sizes_.push_back(extent);
  }
  if (!std::ranges::all_of(sizes, [&](const Extent& extent) { return divides(ranks, extent); })) {
    return {};
  }
  bool whole = false;
  for (const SummedModule& matrix : matrices) {
    if (divides_blocks(ranks, matrix.module)) continue;
    note_blocks(matrix);
    whole |= !can_cut_blocks(ranks, matrix.module);
  }
  return whole ? Share() : share();
}

void ShardRule::note_blocks(const SummedModule& matrix) {
  std::string kind = matrix.name;
  std::erase_if(kind, [](char c) { return c >= '0' && c <= '9'; });
  kind += fmt::format(" {} {}", matrix.module.cols, column_unit(matrix.module));
  auto blocks = std::ranges::find(undivided_blocks_, kind, &Blocks::kind);
  if (blocks == undivided_blocks_.end()) blocks = undivided_blocks_.insert(blocks, {matrix, kind});
  ++blocks->count;
}

bool ShardRule::refuses_a_size() const {
  return std::ranges::any_of(sizes_, [&](const Extent& extent) {
    return extent.severity == Severity::kError && !divides(rank_.count, extent);
  });
}

std::string ShardRule::working_ranks(const StoredModule* blocks) const {
  constexpr int kMostListed = 64;
  std::vector<int> counts;
  for (int ranks = 1; ranks <= kMostListed; ++ranks) {
    if (std::ranges::all_of(sizes_, [&](const Extent& extent) { return divides(ranks, extent); }) &&
        (blocks == nullptr || divides_blocks(ranks, *blocks))) {
      counts.push_back(ranks);
    }
  }
  if (counts.size() == 1) return "--tensor-parallel-size 1";
  return fmt::format("--tensor-parallel-size {} or {}",
                     fmt::join(counts.begin(), counts.end() - 1, ", "), counts.back());
}

void ShardRule::report(const Checkpoint& checkpoint, Severity gravest, Findings& findings) const {
  const int ranks = rank_.count;
  for (const Extent& extent : sizes_) {
    if (divides(ranks, extent)) continue;
    const Severity severity = std::max(extent.severity, gravest);
    std::string message =
        fmt::format("{} ranks cannot share {} {} evenly", ranks, extent.size, extent.unit);
    if (severity != Severity::kError) message += ", so every rank holds those layers whole";
    findings.add(
        {severity, checkpoint.config_file(), extent.key, std::move(message),
         fmt::format(
             "{} {}",
             severity == Severity::kNote ? "none is needed; the drafter's own sizes allow" : "use",
             working_ranks(nullptr))});
  }
  for (const auto& [first, kind, count] : undivided_blocks_) {
    const StoredModule& module = first.module;
    std::string message = fmt::format(
        "{} ranks would take {} of its {} columns each, which cuts its {} blocks of {}", ranks,
        module.cols / ranks, module.cols, name_of(module.format), column_unit(module));
    message += can_cut_blocks(ranks, module)
                   ? fmt::format(", so each scale is repeated for blocks of {}",
                                 block_cols_of_part(module, ranks))
                   : ", so the layer is replicated: every rank holds it whole";
    if (count > 1) message += fmt::format("; likewise {} more", count - 1);
    findings.note(checkpoint.file_of(*module.codes), first.name, std::move(message),
                  "to divide whole blocks, use " + working_ranks(&module));
  }
}

}  // namespace outrider
