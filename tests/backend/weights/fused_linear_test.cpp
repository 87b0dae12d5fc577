// The ops that follow a product with something more.

#include <algorithm>
#include <functional>

#include "backend/reference/reference_backend.h"
#include "backend/weights/samples.h"

namespace outrider::testing {
namespace {

class FusedLinear : public BackendTest {
 protected:
  // Runs one op, or the separate ones that it stands for, on the given rows.
  using Op = std::function<Table(Device& device, int first, int rows, bool fused)>;

  // The op must have the bits of the separate ones in any batch, and match the reference.
  void check(const Op& op) {
    constexpr int kRows = 17;
    for (Device* device : {&rounded_, &unrounded_}) {
      const Table separate = op(*device, 0, kRows, false);
      for (const int rows : {0, 1, 2, 9, kRows}) {
        EXPECT_TRUE(has_same_bits(op(*device, kRows - rows, rows, true),
                                  separate.row_range(kRows - rows, rows)))
            << rows << " rows";
      }
    }
    EXPECT_TRUE(is_close(op(unrounded_, 0, 2, true), op(reference_, 0, 2, true), {1e-4, 1e-4}));
  }

  Sample sample(const std::string& recipe_name, int outputs, int cols) {
    const std::vector<Recipe> recipes = exact_recipes();
    return {*std::ranges::find(recipes, recipe_name, &Recipe::name), outputs, cols, random_};
  }

  Random random_{4};
  Device rounded_{GetParam().make(Precision::kBFloat16, 3)};
  Device unrounded_{GetParam().make(Precision::kFloat32, 2)};
  Device reference_{make_reference_backend(Precision::kFloat32)};
};
OUTRIDER_ON_EVERY_BACKEND(FusedLinear);

// Several tiles of outputs, whose sums are split, with the gate in the same format or another.
TEST_P(FusedLinear, Activates) {
  constexpr int kOutputs = 133;
  constexpr int kCols = 640;
  const Table inputs = random_.table(17, kCols, 0.1F);
  const Table bias = random_.table(1, kOutputs);
  const Sample ups = sample("bf16", kOutputs, kCols);
  for (const char* format : {"bf16", "fp8 by 128"}) {
    const Sample gates = sample(format, kOutputs, kCols);
    check([&](Device& device, int first, int rows, bool fused) {
      const auto gate_weight = gates.pack(device);
      const auto up_weight = ups.pack(device);
      const Matrix in = device.put(inputs.row_range(first, rows));
      const Projection gate{in, gate_weight.get(), device.blank(rows, kOutputs),
                            device.put(bias).data};
      const Projection up{in, up_weight.get(), device.blank(rows, kOutputs)};
      const Activation activation{.limit = 1};
      if (fused) {
        device->linear_then_activate(gate, up, activation);
      } else {
        device->Backend::linear_then_activate(gate, up, activation);
      }
      return device.get(gate.out);
    });
  }
}

// The result goes straight into the stream, or is normed on the way.
TEST_P(FusedLinear, Norms) {
  struct Size {
    int width, cols;
    bool has_addend;
  };
  for (const Size size :
       {Size{37, 640, true}, {130, 640, false}, {600, 64, true}, {4200, 8, false}}) {
    const int width = size.width;
    SCOPED_TRACE(width);
    const Sample weights = sample("bf16", width, size.cols);
    const Table inputs = random_.table(17, size.cols, 0.1F);
    const Table streams = random_.table(17, 2 * width);
    const Table scales = random_.table(1, width);
    check([&](Device& device, int first, int rows, bool fused) {
      const auto weight = weights.pack(device);
      const Matrix both = device.put(streams.row_range(first, rows));
      const Norm norm{width, 1e-5F, device.put(scales).data};
      const Matrix addend = size.has_addend ? device.blank(rows, width) : Matrix();
      const Normalization next{both.columns(0, width), norm, both.columns(width, width), addend,
                               norm};
      const Projection projection{.in = device.put(inputs.row_range(first, rows)),
                                  .weight = weight.get(),
                                  .out = size.has_addend ? addend : next.in,
                                  .accumulate = !size.has_addend};
      if (fused) {
        device->linear_then_norm(projection, next);
      } else {
        device->Backend::linear_then_norm(projection, next);
      }
      return device.get(both);
    });
  }
}

}  // namespace
}  // namespace outrider::testing
