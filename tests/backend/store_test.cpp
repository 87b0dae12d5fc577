// The norms and the rotation that `store` applies on the way to the cache.

#include "backend/fixtures/backends.h"
#include "backend/fixtures/stage.h"
#include "backend/reference/reference_backend.h"

namespace outrider::testing {
namespace {

constexpr int kRows = 5;
constexpr int kKeyHeads = 2;
constexpr int kHeads = 5;  // those of the keys, then those of the queries

struct HeadShape {
  int normed;  // leading columns
  Rotary rotary;
};

constexpr HeadShape kShapes[] = {{128, {nullptr, 64, 128}},
                                 {0, {nullptr, 13, 48, 1, false, 1.2F, 2}},
                                 {37, {nullptr, 0, 48}},
                                 {256, {nullptr, 32, 320, 256, true}}};

// Stores the rows from position `first` on. Returns the prepared heads and, after them, the keys
// that the cache holds, which a window of one position reads back.
Table prepare(std::unique_ptr<Backend> backend, const HeadShape& heads, const Table& inputs,
              int first, bool fused) {
  const int width = heads.rotary.head_width;
  const CacheShape shape{DType::kF32, kKeyHeads, width, 0};
  Stage stage(std::move(backend), {.page_bytes = shape.page_bytes()});
  const StepView step = stage.step({{0, first, inputs.rows}});
  const Matrix all = stage.blank(inputs.rows, inputs.cols + kKeyHeads * width);
  stage->assign(all.columns(0, inputs.cols), stage.put(inputs));
  const Matrix keys = all.columns(0, kKeyHeads * width);
  const Matrix queries = all.columns(keys.cols, inputs.cols - keys.cols);

  const Matrix constants = stage.put(Random(3).table(3, width));
  const Norm key_norm{heads.normed, 1e-5F, constants.row(0)};
  const Norm query_norm{heads.normed, 0.1F, constants.row(1)};
  Rotary rotary = heads.rotary;
  rotary.frequencies = constants.row(2);
  if (fused) {
    stage->store(step, stage.cache(shape), keys, {}, {key_norm, rotary, queries, query_norm});
  } else {
    for (int head = 0; head < kHeads && heads.normed > 0; ++head) {
      const Matrix normed = all.columns(head * width, heads.normed);
      stage->norm({normed, head < kKeyHeads ? key_norm : query_norm, normed});
    }
    if (rotary.pairs > 0) stage->rotate(step, rotary, all.columns(0, inputs.cols));
    stage->store(step, stage.cache(shape), keys, {}, {});
  }
  stage->attend(step, stage.cache(shape),
                {.heads = kKeyHeads, .scale = 0x1p-8F, .window = 1, .latent_width = width}, keys,
                all.columns(inputs.cols, keys.cols));
  return stage.get(all);
}

class Store : public BackendTest {};
OUTRIDER_ON_EVERY_BACKEND(Store);

TEST_P(Store, PreparesHeadsAsSeparateOpsDoInAnyBatch) {
  constexpr int kFirst = 14;  // the rows cross the end of a page
  const auto tested = [&] { return GetParam().make(Precision::kFloat32, 3); };
  for (const HeadShape& heads : kShapes) {
    SCOPED_TRACE(heads.normed);
    const Table inputs = Random(1).table(kRows, kHeads * heads.rotary.head_width);
    const Table together = prepare(tested(), heads, inputs, kFirst, true);
    // The roundings of a norm, then those of a rotation of values below 2.
    EXPECT_TRUE(is_close(
        together, prepare(make_reference_backend(Precision::kFloat32), heads, inputs, kFirst, true),
        {26 * kEpsilon}));
    EXPECT_TRUE(has_same_bits(together, prepare(tested(), heads, inputs, kFirst, false)));
    for (const int r : {0, kRows - 1}) {
      EXPECT_TRUE(
          has_same_bits(together.row_range(r, 1),
                        prepare(tested(), heads, inputs.row_range(r, 1), kFirst + r, true)));
    }
  }
}

}  // namespace
}  // namespace outrider::testing
