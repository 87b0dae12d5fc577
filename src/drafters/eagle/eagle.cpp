// EAGLE, and EAGLE-2, which is the same weights with a tree.
#include "drafters/eagle/layers.h"
#include "drafters/files/dialect.h"
#include "drafters/files/readings.h"
#include "drafters/tables.h"

namespace outrider {
namespace {

class Eagle final : public ChainedDrafter {
 public:
  Eagle(ChainParts parts, DraftTables tables, Linear fc)
      : ChainedDrafter(std::move(parts)), tables_(std::move(tables)), fc_(fc) {}

 private:
  Matrix layer_input(const Pass& pass, Matrix states) const override {
    const Matrix joined = pass.take(2 * states.cols);
    tables_.embed(pass, joined.columns(0, states.cols));
    pass.backend().assign(joined.columns(states.cols, states.cols), states);
    return fc_.apply(pass.scratch(), joined);
  }

  Drafted draft(const Pass& pass, Matrix states, RowKind /*kind*/) const override {
    const Matrix output = run_layers(pass, states);
    return {tables_.logits(pass.scratch(), output), output};
  }

  DraftTables tables_;
  Linear fc_;
};

}  // namespace

// Its config is a plain Llama's, but for `bias` or `qkv_bias` in some.
bool is_eagle(const Binder& binder) {
  const Config root = binder.config();
  if (!binder.is_dummy()) {
    return binder.stores("layers.0.self_attn") && !binder.stores("layers.0.input_layernorm") &&
           (binder.stores("fc") || !binder.stores("norm"));
  }
  return architecture_of(root).find("Eagle") != std::string::npos ||
         (root.integer("num_hidden_layers") == 1 && (root.has("bias") || root.has("qkv_bias")));
}

std::unique_ptr<Drafter> build_eagle(const Pairing& pairing) {
  const Binder& binder = pairing.binder;
  const Config root = binder.config();
  StackSettings stack = read_stack(root, binder, {});
  stack.attention.qkv_bias |= root.flag("qkv_bias").value_or(false);
  choose_rotary_base(pairing, *stack.attention.rope);

  const int last = pairing.target.depth();
  require_final_tap(pairing, "EAGLE");
  const Fit fit = fit_target(pairing,
                             {.width = {root, "hidden_size", stack.width},
                              .vocabulary = {root, "vocab_size", root.size("vocab_size")},
                              .taps = {root, "", {last}}},
                             "fc");
  DraftTables tables(pairing, root, stack.width, fit, {.embedding = true});
  const Linear fc(binder, "fc", stack.width, 2 * stack.width,
                  root.flag("bias").value_or(true) || binder.stores("fc.bias"));

  ChainParts parts{.needs = {.method = "eagle",
                             .dialect = "yuhuili",
                             .kind = "EAGLE",
                             .taps = {choose_final_tap(pairing, true)},
                             .borrowed = tables.borrowed()},
                   .layout = StateLayout(pairing.target.layout().cache_type()),
                   .state_width = stack.width};
  bind_eagle_layers(binder, stack, {std::make_unique<NormedResidual>(RmsNorm())}, parts);
  return std::make_unique<Eagle>(std::move(parts), std::move(tables), fc);
}

}  // namespace outrider
