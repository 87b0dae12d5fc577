#pragma once

#include <algorithm>

#include "ops/collective.h"

namespace outrider {

// This process's place among the ranks that share a model.
struct Rank {
  int index = 0;
  int count = 1;
  Collective* collective = nullptr;  // once they have joined
};

// Which of the equal parts of a size a rank holds. A default one is the whole.
class Share {
 public:
  Share() = default;
  explicit Share(const Rank& rank) : index_(rank.index), parts_(rank.count), rank_(&rank) {}

  bool is_whole() const { return parts_ == 1; }
  int index() const { return index_; }
  int parts() const { return parts_; }
  Collective& collective() const { return *rank_->collective; }

  // Where the parts do not divide the size, the last overlaps the one before it.
  int of(int size) const { return (size + parts_ - 1) / parts_; }
  int first(int size) const { return first_of_part(index_, size); }
  int first_of_part(int part, int size) const { return std::min(part * of(size), size - of(size)); }

  // Of the key heads that this share's heads read. Neighbours hold the same one if they are few.
  Share of_groups(int groups) const {
    if (groups <= 0 || groups >= parts_) return *this;
    Share result = *this;
    result.index_ = index_ / (parts_ / groups);
    result.parts_ = groups;
    return result;
  }

 private:
  int index_ = 0;
  int parts_ = 1;
  const Rank* rank_ = nullptr;
};

// The part of a matrix that a rank holds.
struct Cut {
  Share rows;
  Share cols;  // the rank's product is then one term of a sum
};

}  // namespace outrider
