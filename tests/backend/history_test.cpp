// The ops that read a sequence's past: attention, its indexer and the recurrences.

#include <fmt/core.h>

#include <cmath>

#include "backend/fixtures/layer_checks.h"
#include "backend/reference/reference_backend.h"

namespace outrider::testing {
namespace {

using HistoryOps = BackendTest;
OUTRIDER_ON_EVERY_BACKEND(HistoryOps);

constexpr DType kCacheTypes[] = {DType::kF32, DType::kBF16};

// With inputs within ±1, it spreads scores over a few nats at any width.
float sharp_scale(int width) { return 6 / std::sqrt(static_cast<float>(width)); }

// A row of input is keys, values and queries.
Layer attention_layer(const CacheShape& shape, Attention attention, int context) {
  attention.scale = sharp_scale(shape.key_width);
  const int keys = shape.heads * shape.key_width;
  const int values = shape.heads * shape.value_width;
  const int queries = attention.heads * shape.key_width;
  Layer layer;
  layer.name = fmt::format("{} heads over {} of {}+{} in {}, window {}, context {}",
                           attention.heads, shape.heads, shape.key_width, shape.value_width,
                           name_of(shape.type), attention.window, context);
  layer.precision = shape.type == DType::kBF16 ? Precision::kBFloat16 : Precision::kFloat32;
  layer.input_width = keys + values + queries;
  layer.state = {.page_bytes = shape.page_bytes(), .window = attention.window};
  layer.context = context;
  // A score is off by a rounding of the sum of its terms' sizes, which moves values within ±1 by as
  // much. The weighted sum's own roundings add up like a random walk.
  layer.tolerance.absolute = kEpsilon * (attention.scale * shape.key_width + std::sqrt(context));
  layer.remember = [=](Stage& stage, const StepView& step, Matrix in) {
    stage->store(step, stage.cache(shape), in.columns(0, keys), in.columns(keys, values));
  };
  layer.run = [=, store = layer.remember](Stage& stage, const StepView& step, Matrix in) {
    store(stage, step, in);
    const Matrix out =
        stage.blank(in.rows, attention.heads * (shape.value_width + attention.latent_width));
    stage->attend(step, stage.cache(shape), attention, in.columns(keys + values, queries), out);
    return stage.get(out);
  };
  return layer;
}

Layer random_attention_layer(Random& random, DType type) {
  CacheShape shape{type, 1 + random.below(3), 1 + random.below(70), 1 + random.below(70),
                   random.below(3)};
  if (random.below(3) == 0) shape.key_width = shape.value_width = 32;
  Attention attention{.heads = shape.heads * (1 + random.below(7))};
  if (random.below(4) == 0) {
    shape.value_width = 0;
    attention.latent_width = 1 + random.below(shape.key_width);
    attention.boost = 0.1F;
    attention.boost_period = 1 + random.below(100);
  }
  if (random.below(3) == 0) attention.window = 1 + random.below(random.below(2) == 0 ? 8 : 300);
  // Rows often straddle a multiple of 256, where blocks and segments end.
  return attention_layer(shape, attention, std::max(0, 256 * random.below(4) - random.below(40)));
}

TEST_P(HistoryOps, AttentionMatchesTheReferenceAtOddShapes) {
  Random random(1);
  for (int i = 0; i < 30; ++i) {
    expect_matches_reference(GetParam(), random_attention_layer(random, kCacheTypes[i % 2]));
  }
}

TEST_P(HistoryOps, AttentionMatchesTheReferenceAtPublishedShapes) {
  for (const DType type : kCacheTypes) {
    const Attention mistral{.heads = 32, .latent_width = 256, .boost = 0.1F, .boost_period = 64};
    for (const Layer& layer : {
             attention_layer({type, 3, 64, 64}, {.heads = 9}, 600),     // SmolLM2-135M
             attention_layer({type, 32, 64, 64}, {.heads = 32}, 70),    // SmolLM2-1.7B
             attention_layer({type, 4, 256, 256}, {.heads = 16}, 70),   // Qwen3.5
             attention_layer({type, 2, 128, 128}, {.heads = 32}, 270),  // Muse
             attention_layer({type, 8, 128, 128}, {.heads = 96, .window = 70}, 130),  // Step
             attention_layer({type, 1, 320, 0}, mistral, 270),
             attention_layer({type, 1, 512, 0}, {.heads = 64, .latent_width = 512}, 70),  // GLM
         }) {
      expect_matches_reference(GetParam(), layer);
    }
  }
}

TEST_P(HistoryOps, AttentionIsRowInvariant) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    expect_row_invariant(GetParam(), random_attention_layer(random, kCacheTypes[seed % 2]), seed);
  }
}

TEST_P(HistoryOps, AttentionHoldsWhereSegmentsLengthen) {
  const Layer layer = attention_layer({DType::kBF16, 1, 32, 32}, {.heads = 2}, 8700);
  expect_matches_reference(GetParam(), layer);
  expect_row_invariant(GetParam(), layer, 1);
}

TEST_P(HistoryOps, ALongPromptAttendsAlikeInAnyChunks) {
  const Layer layer = attention_layer({DType::kBF16, 2, 32, 32}, {.heads = 6, .window = 290}, 600);
  const Table inputs = Random(1).table(layer.context, layer.input_width);
  const auto in_chunks_of = [&](int rows, std::unique_ptr<Backend> backend) {
    Stage stage(std::move(backend), layer.state);
    Table answers;
    for (int done = 0; done < inputs.rows; done += rows) {
      answers.append(
          layer.run(stage, stage.step({{0, done, rows}}), stage.put(inputs.row_range(done, rows))));
    }
    return answers;
  };
  const Table whole = in_chunks_of(600, GetParam().make(layer.precision, 3));
  EXPECT_TRUE(
      is_close(whole, in_chunks_of(600, make_reference_backend(layer.precision)), layer.tolerance));
  for (const int rows : {1, 25, 200}) {
    EXPECT_TRUE(has_same_bits(in_chunks_of(rows, GetParam().make(layer.precision, 2)), whole));
  }
}

TEST_P(HistoryOps, RowsOfABlockSeeEachOther) {
  for (const int window : {0, 5, 100}) {
    const Layer layer = attention_layer({DType::kBF16, 2, 24, 24},
                                        {.heads = 4, .window = window, .sees_block = true}, 250);
    const auto run = [&](std::unique_ptr<Backend> backend) {
      Stage stage(std::move(backend), layer.state);
      Random random(window);
      layer.remember(stage, stage.step({{0, 0, 250}}),
                     stage.put(random.table(250, layer.input_width)));
      const StepView step = stage.step({{0, 250, 16}, {1, 0, 0, {-1, 0, 1, 2}}});
      return layer.run(stage, step, stage.put(random.table(20, layer.input_width)));
    };
    EXPECT_TRUE(is_close(run(GetParam().make(layer.precision, 2)),
                         run(make_reference_backend(layer.precision)), layer.tolerance));
  }
}

TEST_P(HistoryOps, ADraftFullOfNanSpoilsOnlyItsDescendants) {
  const Layer layer = attention_layer({DType::kBF16, 1, 32, 32}, {.heads = 2}, 0);
  Table inputs = Random(1).table(9, layer.input_width);
  const auto run = [&] {
    Stage stage(GetParam().make(layer.precision, 1), layer.state);
    return layer.run(stage, stage.step({{0, 0, 5, {-1, 0, -1, 2}}}), stage.put(inputs));
  };
  const Table clean = run();
  std::fill_n(&inputs.at(5, 0), inputs.cols, kNan);
  const Table spoilt = run();
  EXPECT_TRUE(has_same_bits(spoilt.row_range(0, 5), clean.row_range(0, 5)));
  EXPECT_TRUE(std::isnan(spoilt.at(6, 0)));
  EXPECT_TRUE(has_same_bits(spoilt.row_range(7, 2), clean.row_range(7, 2)));
}

TEST_P(HistoryOps, MovingSlotsCommitsABranch) {
  for (const DType type : kCacheTypes) {
    const CacheShape shape{type, 3, 10, 6};
    const Layer layer = attention_layer(shape, {.heads = 3}, 0);
    const Table inputs = Random(1).table(19, layer.input_width);
    Stage stage(GetParam().make(layer.precision, 2), layer.state);
    const StepView tree = stage.step({{0, 0, 14, {-1, -1, 1, 1, 3}}});
    const Table expected = layer.run(stage, tree, stage.put(inputs)).row_range(18, 1);
    const std::vector<SlotMove> moves{{stage.page(0, 15), stage.page(0, 14), 15, 14},
                                      {stage.page(0, 17), stage.page(0, 15), 1, 15}};
    stage->move_slots(shape, Stage::kOffset, stage.put(moves));
    const StepView last = stage.step({{0, 16, 1}});
    EXPECT_TRUE(
        has_same_bits(layer.run(stage, last, stage.put(inputs.row_range(18, 1))), expected));
  }
}

struct Indexer {
  int heads;
  int width;
  int pool;
  int count;
  int first_position;
};

// A row of input is a key and its logits, queries, and head weights. Its answer is its selection,
// beside attention over the selected members.
Layer sparse_layer(DType type, Indexer indexer, int context) {
  const int width = indexer.width;
  const CacheShape members{type, 1, 2 * width, 0, indexer.first_position};
  const CacheShape pooled{type, 1, width, 0, indexer.first_position};
  const Table bias = Random(2).table(indexer.pool, width);
  Layer layer = attention_layer(members, {.heads = 1, .latent_width = width}, context);
  layer.input_width = (2 + indexer.heads) * width + indexer.heads;
  layer.state.page_bytes += pooled.page_bytes();
  layer.remember = [=](Stage& stage, const StepView& step, Matrix in) {
    stage->store(step, stage.cache(members), in.columns(0, 2 * width), {});
    stage->pool_keys(step, stage.cache(members), stage.put(bias.values).data(), indexer.pool,
                     stage.cache(pooled, members.page_bytes()));
  };
  layer.run = [=, store = layer.remember](Stage& stage, const StepView& step, Matrix in) {
    store(stage, step, in);
    const Matrix queries = in.columns(2 * width, indexer.heads * width);
    const Indices selection = stage.blank_indices(in.rows, (indexer.count + 1) * indexer.pool);
    stage->select_keys(step, stage.cache(pooled, members.page_bytes()), indexer.pool, indexer.count,
                       queries, in.columns(in.cols - indexer.heads, indexer.heads), selection);
    const Matrix out = stage.blank(in.rows, width + selection.cols);
    stage->attend(step, stage.cache(members),
                  {.heads = 1,
                   .scale = sharp_scale(2 * width),
                   .latent_width = width,
                   .selection = selection},
                  queries.columns(0, 2 * width), out.columns(0, width));
    stage->assign(out.columns(width, selection.cols), stage.put(stage.get(selection)));
    return stage.get(out);
  };
  return layer;
}

TEST_P(HistoryOps, SparseAttentionMatchesTheReferenceAndIsRowInvariant) {
  int seed = 0;
  for (const DType type : kCacheTypes) {
    for (const Layer& layer :
         {sparse_layer(type, {3, 5, 4, 2, 0}, 6), sparse_layer(type, {2, 3, 4, 0, 0}, 6),
          sparse_layer(type, {2, 17, 3, 5, 1}, 70),
          sparse_layer(type, {32, 128, 4, 80, 0}, 1100)}) {
      expect_matches_reference(GetParam(), layer);
      expect_row_invariant(GetParam(), layer, ++seed);
    }
  }
}

TEST_P(HistoryOps, TiedPoolsGoToTheEarliest) {
  const Layer layer = sparse_layer(DType::kF32, {2, 1, 2, 2, 0}, 0);
  Stage stage(GetParam().make(layer.precision, 1), layer.state);
  const Table answers =
      layer.run(stage, stage.step({{0, 0, 21}}), stage.put(Table(21, layer.input_width)));
  EXPECT_EQ(answers.row_range(20, 1).values, (std::vector<float>{0, 5, 0, 1, 2, 3, 20}));
}

Layer convolution_layer(int channels, int taps, bool in_place) {
  const Table weights = Random(3).table(channels, taps);
  Layer layer;
  layer.name = fmt::format("{} taps over {} channels", taps, channels);
  layer.input_width = channels;
  layer.state.recurrent_bytes = (taps - 1) * channels * sizeof(float);
  layer.context = 2;
  layer.tolerance = {kEpsilon * taps, 4 * kEpsilon};
  layer.run = [=](Stage& stage, const StepView& step, Matrix in) {
    const Matrix out = in_place ? in : stage.blank(in.rows, channels);
    stage->convolve(step, {stage.put(weights.values).data(), taps, Stage::kOffset}, in, out);
    return stage.get(out);
  };
  return layer;
}

// A row of input is q, k and v, then decays, then betas.
Layer delta_layer(DeltaRule shape) {
  const int values = shape.value_heads * shape.value_width;
  const int qkv = 2 * shape.key_heads * shape.key_width + values;
  const int decays = shape.value_heads * (shape.decay_per_channel ? shape.key_width : 1);
  const Table a_log = Random(4).table(1, shape.value_heads, 2);
  const Table bias = Random(5).table(1, decays, 4);
  Layer layer;
  layer.name = fmt::format("delta rule of {} by {}", shape.key_width, shape.value_width);
  layer.input_width = qkv + decays + shape.value_heads;
  layer.state.recurrent_bytes = values * shape.key_width * sizeof(float);
  layer.context = 5;
  // The state stays within about ±1 and the query's length is key_width^-½. Each of the ten steps
  // adds a few roundings, and shrinks the earlier ones.
  layer.tolerance.absolute = 10 * kEpsilon / std::sqrt(shape.key_width);
  layer.run = [=](Stage& stage, const StepView& step, Matrix in) {
    DeltaRule rule = shape;
    rule.a_log = stage.put(a_log.values).data();
    rule.decay_bias = stage.put(bias.values).data();
    rule.state_offset = Stage::kOffset;
    const Matrix out = stage.blank(in.rows, values);
    stage->delta_rule(step, rule, in.columns(0, qkv), in.columns(qkv, decays),
                      in.columns(qkv + decays, rule.value_heads), out);
    return stage.get(out);
  };
  return layer;
}

TEST_P(HistoryOps, RecurrencesMatchTheReferenceAndAreRowInvariant) {
  for (const Layer& layer :
       {convolution_layer(5, 1, false), convolution_layer(37, 2, true),
        convolution_layer(300, 4, true), convolution_layer(21, 6, false), delta_layer({2, 4, 5, 3}),
        delta_layer({1, 3, 19, 87}), delta_layer({3, 3, 9, 20, nullptr, nullptr, true, -5})}) {
    expect_matches_reference(GetParam(), layer);
    for (int seed = 0; seed < 6; ++seed) expect_row_invariant(GetParam(), layer, seed);
  }
}

TEST_P(HistoryOps, RecurrencesHoldAtPublishedWidths) {
  for (const Layer& layer : {convolution_layer(8192, 4, false), delta_layer({2, 6, 128, 128}),
                             delta_layer({4, 4, 128, 128, nullptr, nullptr, true, -5})}) {
    expect_matches_reference(GetParam(), layer);
    expect_row_invariant(GetParam(), layer, 1);
  }
}

}  // namespace
}  // namespace outrider::testing
