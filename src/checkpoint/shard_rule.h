#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/module.h"
#include "checkpoint/share.h"

namespace outrider {

// A size of a layer that the ranks are to divide.
struct Extent {
  int size;
  std::string key;        // of the config
  std::string_view unit;  // a plural, for findings; a literal
  bool groups = false;    // key heads, of which there may be fewer than ranks
  // Of a target's, if they cannot. Short of an error, every rank then holds the whole layer.
  Severity severity = Severity::kError;
};

// A matrix whose columns they are to divide.
struct SummedModule {
  std::string name;
  StoredModule module;
};

// Decides which layers of a model the ranks divide, and remembers why they hold others whole.
// Every rank comes to the same decisions, and to shares of the same size.
class ShardRule {
 public:
  ShardRule() = default;
  ShardRule(int rank, int ranks) : rank_{rank, ranks} {}

  void connect(Collective* collective) { rank_.collective = collective; }
  // Shares must not outlive the rule, nor see it move.
  Share share() const { return Share(rank_); }
  // That share, or the whole if a size or a quantisation block is in the way.
  Share divide(std::span<const Extent> sizes, std::span<const SummedModule> matrices);

  bool refuses_a_size() const;
  // No finding about a size is graver than `gravest`.
  void report(const Checkpoint& checkpoint, Severity gravest, Findings& findings) const;

 private:
  // The same matrix of many layers or experts.
  struct Blocks {
    SummedModule first;
    std::string kind;
    int count = 0;
  };

  void note_blocks(const SummedModule& matrix);
  // Those that divide every size, and the blocks too if there are any.
  std::string working_ranks(const StoredModule* blocks) const;

  Rank rank_;
  std::vector<Extent> sizes_;
  std::vector<Blocks> undivided_blocks_;
};

// The columns that share a scale in each of `parts` equal ranges of a module's columns.
int block_cols_of_part(const StoredModule& module, int parts);

}  // namespace outrider
