#pragma once

#include <string>
#include <string_view>

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "checkpoint/tensor_audit.h"
#include "ops/weight.h"

namespace outrider {

// A matrix [rows, cols], or a stack of them, that a model expects under one name.
struct ModuleRequest {
  std::string name;
  int rows;
  int cols;
  int stack = 0;       // 0: a single matrix
  bool bare = false;   // the tensor's name does not end in .weight
  std::string reason;  // continues "expected [rows, cols]" in a finding
};

// The tensors that store a module. `codes` is null if they are at fault, or dummies.
struct StoredModule {
  int rows = 0;
  int cols = 0;
  int stack = 0;
  WeightFormat format = WeightFormat::kBF16;
  const TensorInfo* codes = nullptr;
  const TensorInfo* scales = nullptr;
  int block_rows = 1;
  int block_cols = 1;
  const TensorInfo* outer_scales = nullptr;  // one for each matrix, or one for all
  bool outer_divides = false;
};

struct Fp8Block {
  int rows = 128;
  int cols = 128;
};

// Reads the one thing that tensors cannot tell, and refuses transforms that they would not show.
Fp8Block read_quantization_config(const Config& root);

// Tells the module's format from its own tensors, never from the config's lists, and claims them.
StoredModule find_module(const ModuleRequest& request, Fp8Block block, TensorAudit& audit);

// Matrix `index` of a module of a mapped checkpoint.
StoredMatrix read_module(const StoredModule& module, int index, const Checkpoint& checkpoint);

}  // namespace outrider
