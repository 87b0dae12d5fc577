#pragma once

#include <string>
#include <string_view>

#include "checkpoint/binder.h"

// What a drafter's tensors say of its config. A wrong key is one finding, however many tensors it
// describes, and reading goes on by the tensors.
namespace outrider {

struct Witness {
  std::string name;
  int size;  // kUnknownSize if it is not stored
};

// `name` is a tensor, or a module whose weight is meant. Packed columns count as unpacked.
Witness stored_extent(const Binder& binder, std::string_view name, int axis);

// One key of a config, and its value.
struct Claim {
  Config config;
  std::string_view key;
  int value;
};

// Whether the key has an error already, so that what follows from it needs none.
bool is_faulted(const Config& config, std::string_view key);

// Returns the claimed value, unless both witnesses have one size that is not value * unit.
int confirm_size(const Claim& claim, const Witness& first, const Witness& second, int unit = 1);

// Whether the optional part under `name` is to be bound: `key` declares it, and it is stored.
bool confirm_part(const Config& config, std::string_view key, bool declared, const Binder& binder,
                  std::string_view name);

}  // namespace outrider
