// The ops that take each row by itself.

#include <cmath>
#include <functional>

#include "backend/fixtures/backends.h"
#include "backend/fixtures/stage.h"
#include "backend/reference/reference_backend.h"

namespace outrider::testing {
namespace {

constexpr int kRows = 11;
constexpr int kWidths[] = {1, 7, 16, 37, 576, 4096};

// Runs an op on some of the rows, from `first` on, whose inputs are `in`.
using Op = std::function<Table(Stage& stage, Matrix in, int first)>;

class RowOps : public BackendTest {
 protected:
  // The op must match the reference, give each row the same bits alone, and accept no rows.
  void check(const Table& inputs, Tolerance tolerance, const Op& op) {
    SCOPED_TRACE(std::to_string(inputs.cols) + " columns");
    const Table together = op(tested_, tested_.put(inputs), 0);
    EXPECT_TRUE(is_close(together, op(reference_, reference_.put(inputs), 0), tolerance));
    Table alone = op(tested_, tested_.put(inputs.row_range(0, 0)), 0);
    for (int r = 0; r < inputs.rows; ++r)
      alone.append(op(tested_, tested_.put(inputs.row_range(r, 1)), r));
    EXPECT_TRUE(has_same_bits(alone, together));
  }

  Random random_{1};
  Stage tested_{GetParam().make(Precision::kBFloat16, 3)};
  Stage reference_{make_reference_backend(Precision::kBFloat16)};
};
OUTRIDER_ON_EVERY_BACKEND(RowOps);

TEST_P(RowOps, Norm) {
  for (const int width : kWidths) {
    const Table weight = random_.table(1, width);
    const Table bias = random_.table(1, width);
    // Normed values stay below 3, and their factor carries the roundings of a long sum.
    const Tolerance tolerance{3 * kEpsilon * (4 + std::sqrt(width) / 8)};
    check(random_.table(kRows, 3 * width, 20), tolerance, [&](Stage& stage, Matrix in, int) {
      stage->norm({in, {width, 1e-5F}, in});
      return stage.get(in);
    });
    check(random_.table(kRows, width), tolerance, [&](Stage& stage, Matrix in, int) {
      const Matrix out = stage.blank(in.rows, width);
      stage->norm({in, {width, 0.1F, stage.put(weight).data, stage.put(bias).data, true}, out});
      return stage.get(out);
    });
  }
}

TEST_P(RowOps, NormWithAnAddendHasTheBitsOfSeparateOps) {
  for (const int width : kWidths) {
    const Table weight = random_.table(1, width);
    const auto run = [&](Stage& stage, Matrix in, bool fused) {
      const Matrix stream = in.columns(0, width);
      const Matrix addend = in.columns(width, width);
      const Norm after{width, 1e-5F, stage.put(weight).data};
      const Norm before{width, 1};
      const Matrix out = stage.blank(in.rows, 2 * width);
      if (fused) {
        stage->norm({stream, before, out.columns(0, width), addend, after});
      } else {
        stage->norm({addend, after, addend});
        stage->add(stream, addend, 1);
        stage->norm({stream, before, out.columns(0, width)});
      }
      stage->assign(out.columns(width, width), stream);
      return stage.get(out);
    };
    const Table inputs = random_.table(kRows, 2 * width);
    // The errors of two norms.
    check(inputs, {6 * kEpsilon * (4 + std::sqrt(width) / 8)},
          [&](Stage& stage, Matrix in, int) { return run(stage, in, true); });
    EXPECT_TRUE(has_same_bits(run(tested_, tested_.put(inputs), true),
                              run(tested_, tested_.put(inputs), false)));
  }
}

// exp is within two roundings, and a quotient and a product add one each. Under 1e-30 is zero.
constexpr Tolerance kGateTolerance{1e-30, 4 * kEpsilon};

TEST_P(RowOps, Activate) {
  for (const int width : kWidths) {
    for (const Activation activation : {Activation{}, {7, false}, {7, true}}) {
      check(random_.table(kRows, 2 * width, width == 37 ? 200 : 12), kGateTolerance,
            [&](Stage& stage, Matrix in, int) {
              const Matrix gate = in.columns(0, width);
              stage->activate(gate, in.columns(width, width), activation, gate);
              return stage.get(in);
            });
    }
  }
}

TEST_P(RowOps, Multiply) {
  for (const int gates : {1, 19, 96}) {
    for (const int covered : {1, 5, 128}) {
      for (const Gate f : {Gate::kIdentity, Gate::kSigmoid, Gate::kSilu}) {
        check(random_.table(kRows, gates * (1 + covered), 12), kGateTolerance,
              [&](Stage& stage, Matrix in, int) {
                stage->multiply(in.columns(gates, gates * covered), in.columns(0, gates), f);
                return stage.get(in);
              });
      }
    }
  }
}

TEST_P(RowOps, AddAndScale) {
  for (const int width : {1, 7, 37, 20001}) {
    check(random_.table(kRows, 2 * width), {kEpsilon}, [&](Stage& stage, Matrix in, int) {
      stage->add(in.columns(width, width), in.columns(0, width), -0.3F);
      return stage.get(in);
    });
    for (const float cap : {0.F, 20.F}) {
      check(random_.table(kRows, width, 400), {2 * kEpsilon * cap, kEpsilon},
            [&](Stage& stage, Matrix in, int) {
              stage->scale(in, 0.2F, cap);
              return stage.get(in);
            });
    }
  }
}

TEST_P(RowOps, ATailRoundsAsTheBodyDoes) {
  for (int i = 0; i < 50; ++i) {
    const Matrix x = tested_.put(Table(1, 19, random_.within(5)));
    tested_->activate(x, x, {}, x);
    tested_->multiply(x, x, Gate::kSigmoid);
    tested_->add(x, x, 0.3F);
    tested_->scale(x, 0.7F, 3);
    tested_->norm({x, {19, 1}, x});
    const Table result = tested_.get(x);
    EXPECT_TRUE(has_same_bits(result, Table(1, 19, result.at(0, 0))));
  }
}

TEST_P(RowOps, Rotate) {
  for (const Rotary shape : {Rotary{nullptr, 1, 2},
                             {nullptr, 3, 11, 4, true, 1.2F, 1},
                             {nullptr, 13, 27, 1, false, 1.2F, 2},
                             {nullptr, 32, 64},
                             {nullptr, 32, 256},
                             {nullptr, 32, 320, 256, true}}) {
    std::vector<float> frequencies;
    for (int j = 0; j < shape.pairs; ++j)
      frequencies.push_back(std::pow(1e4, -1.0 * j / shape.pairs));
    for (const int position : {0, 4090, 1'048'000}) {
      check(random_.table(kRows, 3 * shape.head_width), {4 * kEpsilon},
            [&](Stage& stage, Matrix in, int first) {
              std::vector<StepRow> rows;
              for (int r = 0; r < in.rows; ++r) rows.push_back({.position = position + first + r});
              Rotary rotary = shape;
              rotary.frequencies = stage.put(frequencies).data();
              stage->rotate({.rows = stage.put(rows)}, rotary, in);
              return stage.get(in);
            });
    }
  }
}

TEST_P(RowOps, Streams) {
  for (const int n : {1, 3, 4}) {
    const int weights = (2 + n) * n;
    const Table scale = random_.table(1, 3, 2);
    const Table base = random_.table(1, weights);
    // Logits reach 3. Balancing contracts errors, so they do not grow with the iterations.
    check(random_.table(kRows, weights), {0, 16 * kEpsilon}, [&](Stage& stage, Matrix in, int) {
      stage->weigh_streams({n, n == 3 ? 2 : 20, 1e-3F, stage.put(scale).data, stage.put(base).data},
                           in);
      return stage.get(in);
    });
    for (const int width : {5, 4096}) {
      check(random_.table(kRows, weights + (n + 2) * width), {kEpsilon * (n + 1)},
            [&](Stage& stage, Matrix in, int) {
              const Matrix streams = in.columns(weights + 2 * width, n * width);
              stage->read_streams(streams, in.columns(0, weights), in.columns(weights, width));
              stage->write_streams(streams, in.columns(0, weights),
                                   in.columns(weights + width, width));
              return stage.get(in);
            });
    }
  }
}

TEST_P(RowOps, BlockConvolutionStaysWithinItsSequence) {
  for (const auto& [channels, taps, group] : {std::tuple{15, 3, 5}, {4096, 2, 16}}) {
    const Table base = random_.table(taps, channels);
    const Table dynamic = random_.table(kRows, taps * channels / group);
    const Table inputs = random_.table(kRows, channels);
    std::vector<Table> results;
    for (Stage* stage : {&tested_, &reference_}) {
      const Matrix out = stage->blank(kRows, channels);
      (*stage)->convolve_block(stage->step({{0, 9, 6}, {1, 0, 1}, {2, 3, 4}}),
                               {stage->put(base.values).data(), taps, group}, stage->put(dynamic),
                               stage->put(inputs), out);
      results.push_back(stage->get(out));
    }
    EXPECT_TRUE(is_close(results[0], results[1], {2 * kEpsilon * taps}));
  }
}

TEST_P(RowOps, Copies) {
  check(random_.table(kRows, 3), {}, [&](Stage& stage, Matrix in, int) {
    const Matrix out = stage.blank(in.rows, 15);
    stage->spread(in, stage.put(std::vector<Token>{7, 0, 4}).data(), out.columns(0, 9));
    stage->assign(out.columns(9, 3), in);
    std::vector<RowCopy> copies;
    for (int r = 0; r < in.rows; ++r) copies.push_back({in.row(r), out.row(r) + 12});
    stage->copy_rows(stage.put(copies), 3);
    return stage.get(out);
  });
}

}  // namespace
}  // namespace outrider::testing
