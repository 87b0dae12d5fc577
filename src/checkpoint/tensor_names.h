#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint.h"

// What trainers and quantisers add to a checkpoint's list of tensors.
namespace outrider {

// Whether the tensor follows from the config, or only serves kernels that round activations or the
// cache. It changes no weight, so nothing needs to read it.
bool is_inert_tensor(std::string_view name);

struct Renaming {
  std::string stored;
  std::string read_as;
};

// Takes out of the names what a trainer's wrappers put in, such as "_orig_mod." or a repeated
// "language_model.". Returns the first change, if there is any.
std::optional<Renaming> unwrap_names(TensorIndex& tensors);

}  // namespace outrider
