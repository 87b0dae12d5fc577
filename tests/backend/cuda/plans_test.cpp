// How prefill is spread over GPUs, at published shapes. These tests count blocks, and run none.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "backend/cuda/attention/plan.h"
#include "backend/cuda/matmul/plan.h"
#include "backend/cuda/matmul/state.h"
#include "backend/fixtures/table.h"

namespace outrider::cuda {
namespace {

// The RTX PRO 6000, the H100 and the DGX Spark.
constexpr DeviceFacts kGpus[] = {{188, 99 << 10, 120}, {132, 227 << 10, 90}, {48, 99 << 10, 121}};

std::vector<Product> products_of(int rows, int cols, const std::vector<int>& outputs) {
  std::vector<Product> products;
  for (const int count : outputs) {
    const PackedView weight{.rows = count, .cols = cols, .encoding = Encoding::kBF16};
    const int each = slice_cols(weight);
    products.push_back({.weight = weight,
                        .out = {nullptr, rows, count, count},
                        .slice_cols = each,
                        .slices = static_cast<std::int8_t>((cols + each - 1) / each)});
  }
  return products;
}

int row_tiles(const Product& product, TileSize size) {
  return (product.out.rows + tile_rows(size) - 1) / tile_rows(size);
}

// Multiplications that are needed, and those that the waves have room for.
struct Fill {
  double needed = 0;
  double room = 0;

  // Each block goes to the multiprocessor that is free first, and a launch ends with its last.
  void add(const std::vector<Product>& products, const std::vector<ProductLaunch>& plan,
           int multiprocessors) {
    for (const Product& product : products) {
      needed += 1.0 * product.out.rows * product.out.cols * product.weight.cols;
    }
    for (const ProductLaunch& launch : plan) {
      std::vector<double> busy(multiprocessors);
      for_each_part(launch, products, [&](const Product& product, int, int tiles) {
        const bool splits = launch.splits(product);
        const int blocks = tiles * row_tiles(product, launch.size) * (splits ? product.slices : 1);
        const int cols = splits ? product.slice_cols : product.weight.cols;
        for (int block = 0; block < blocks; ++block) {
          *std::ranges::min_element(busy) += 1.0 * kTileOutputs * tile_rows(launch.size) * cols;
        }
      });
      room += multiprocessors * std::ranges::max(busy);
    }
  }

  double share() const { return needed / room; }
};

// What the plans are held against: one launch of large tiles, split if they are few.
std::vector<ProductLaunch> one_launch(const std::vector<Product>& products, int multiprocessors) {
  int tiles = 0;
  for (const Product& product : products) tiles += output_tiles(product.out.cols);
  const int blocks = tiles * row_tiles(products.front(), TileSize::kLarge);
  return {{TileSize::kLarge, 0, tiles, blocks < multiprocessors}};
}

struct DenseLayer {
  const char* name;
  int hidden;
  int inner;
  std::vector<int> attention_inputs;  // the queries first

  std::vector<std::vector<Product>> calls(int rows) const {
    return {products_of(rows, hidden, attention_inputs),
            products_of(rows, attention_inputs.front(), {hidden}),
            products_of(rows, hidden, {inner, inner}), products_of(rows, inner, {hidden})};
  }
};

TEST(MatmulPlans, FillTheWavesOfPublishedLayers) {
  for (const DenseLayer& layer : {DenseLayer{"Qwen3-4B", 2560, 9728, {4096, 1024, 1024}},
                                  {"Qwen3-8B", 4096, 12288, {4096, 1024, 1024}},
                                  {"Muse Glimmer", 6656, 19968, {4096, 256, 256, 4096}}}) {
    for (const int rows : {512, 2048}) {
      for (const DeviceFacts& gpu : kGpus) {
        const int count = gpu.multiprocessors;
        Fill planned;
        Fill plain;
        for (const std::vector<Product>& call : layer.calls(rows)) {
          planned.add(call, plan_products(call, TileSize::kHuge, count), count);
          plain.add(call, one_launch(call, count), count);
        }
        const std::string line = fmt::format(
            "{}, {} rows, {} multiprocessors: {:.1f}% full; {:.1f}% with one launch of large tiles",
            layer.name, rows, count, 100 * planned.share(), 100 * plain.share());
        fmt::print("{}\n", line);
        EXPECT_GE(planned.share(), 0.88) << line;
        EXPECT_GE(planned.share(), plain.share()) << line;
      }
    }
  }
}

// 208 large tiles would make two waves on 188 multiprocessors, the second almost empty.
TEST(MatmulPlans, LeaveWhatExceedsAWaveToSmallerBlocks) {
  const std::vector<Product> down = products_of(512, 19968, {6656});
  const std::vector<ProductLaunch> plan = plan_products(down, TileSize::kHuge, 188);
  ASSERT_EQ(plan.size(), 2);
  EXPECT_EQ(plan[0].end_tile * row_tiles(down[0], plan[0].size), 188);
  Fill planned;
  Fill plain;
  planned.add(down, plan, 188);
  plain.add(down, one_launch(down, 188), 188);
  EXPECT_GT(planned.share(), 0.88);
  EXPECT_LT(plain.share(), 0.56);
}

TEST(MatmulPlans, GiveLongPromptsTheHugeTile) {
  for (const DeviceFacts& gpu : kGpus) {
    const std::vector<Product> call = products_of(2048, 4096, {12288, 12288});
    EXPECT_EQ(plan_products(call, TileSize::kHuge, gpu.multiprocessors)[0].size, TileSize::kHuge);
  }
}

// Those of matmul_test.cpp, on the emulator's GPUs of one multiprocessor and of four.
TEST(MatmulPlans, TheShapesWhoseBitsAreComparedReachEveryKindOfLaunch) {
  EXPECT_EQ(plan_products(products_of(120, 576, {72}), TileSize::kHuge, 1)[0].size,
            TileSize::kLarge);
  EXPECT_EQ(plan_products(products_of(470, 576, {72}), TileSize::kHuge, 1)[0].size,
            TileSize::kHuge);
  for (const TileSize size : {TileSize::kLarge, TileSize::kHuge}) {
    const auto split =
        plan_products(products_of(tile_rows(size) - 5, 2048, {72}), TileSize::kHuge, 4);
    EXPECT_TRUE(split[0].size == size && split[0].spreads_slices);
  }
  const auto plan = plan_products(products_of(200, 576, {8, 520}), TileSize::kHuge, 4);
  ASSERT_EQ(plan.size(), 2);
  EXPECT_EQ(plan[0].size, TileSize::kHuge);
  EXPECT_EQ(plan[1].first_tile, 4);
  const auto narrow = plan_products(products_of(67, 1024, {260}), TileSize::kMedium, 4);
  ASSERT_EQ(narrow.size(), 2);
  EXPECT_TRUE(narrow[1].spreads_slices);
}

TEST(MatmulPlans, TakeEveryTileOnceWithinTheWorkspace) {
  testing::Random random(3);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<int> outputs(1 + random.below(4));
    for (int& count : outputs) count = 1 + random.below(8 << random.below(13));
    const int rows = 1 + random.below(8 << random.below(11));
    const std::vector<Product> products = products_of(rows, 1 + random.below(30000), outputs);
    const TileSize largest = rows <= 64 || trial % 2 == 0 ? TileSize::kMedium : TileSize::kHuge;
    std::vector<int> taken(products.size());
    for (const ProductLaunch& launch : plan_products(products, largest, 1 + random.below(200))) {
      std::size_t counters = 0;
      std::size_t bytes = 0;
      for_each_part(launch, products, [&](const Product& product, int skipped, int tiles) {
        int& done = taken[&product - products.data()];
        EXPECT_EQ(skipped, done);
        done += tiles;
        const int split = launch.splits(product) ? tiles * row_tiles(product, launch.size) : 0;
        counters += split;
        bytes += split * partial_values(product, launch.size) * sizeof(float);
      });
      EXPECT_LE(launch.size, largest);
      EXPECT_LE(counters, MatmulState::kCounters);
      EXPECT_LE(bytes, Scratch::kWorkspaceBytes / 4);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(taken[i], output_tiles(outputs[i]));
  }
}

struct Heads {
  CacheShape cache;
  Attention attention;

  AttentionPlan plan(const DeviceFacts& gpu, int rows, int sequences) const {
    const std::vector<StepRow> step_rows(rows);
    const std::vector<StepSequence> step_sequences(sequences);
    return {gpu, {step_rows, step_sequences}, cache, attention};
  }
};

// Qwen3-8B, Muse Glimmer, Qwen3.5-35B-A3B and Mistral Small 4.
const Heads kPublishedHeads[] = {{{DType::kBF16, 8, 128, 128}, {.heads = 32}},
                                 {{DType::kBF16, 2, 128, 128}, {.heads = 32}},
                                 {{DType::kBF16, 2, 256, 256}, {.heads = 16}},
                                 {{DType::kBF16, 1, 320, 0}, {.heads = 32, .latent_width = 256}}};

TEST(AttentionPlans, ADecodingSequenceKeepsItsBlocksBesideAPrompt) {
  for (const Heads& heads : kPublishedHeads) {
    for (const DeviceFacts& gpu : kGpus) {
      const AttentionPlan mixed = heads.plan(gpu, 512, 2);
      ASSERT_TRUE(mixed.has_prompts());
      const AttentionLaunch splits = mixed.splits(0, mixed.split_rows());
      for (const int rows : {1, 17, 64}) {
        const StepSequence decoding{0, rows, 1};
        const StepSequence prompt{rows, 512 - rows, 512 - rows};
        EXPECT_TRUE(splits.serves(decoding) && mixed.finish(splits).serves(decoding));
        EXPECT_FALSE(mixed.whole().serves(decoding));
        EXPECT_TRUE(mixed.whole().serves(prompt));
        EXPECT_FALSE(splits.serves(prompt));
      }
      EXPECT_EQ(splits.grid.z, heads.plan(gpu, 1, 1).splits(0, 1).grid.z);
      EXPECT_GE(splits.grid.y * splits.grid.z, 128);
    }
  }
}

TEST(AttentionPlans, StepsOfOneKindTakeNoFurtherLaunch) {
  for (const Heads& heads : kPublishedHeads) {
    for (const DeviceFacts& gpu : kGpus) {
      EXPECT_EQ(heads.plan(gpu, 512, 1).split_rows(), 0);
      const AttentionPlan rounds = heads.plan(gpu, 16 * 17, 16);
      EXPECT_FALSE(rounds.has_prompts());
      EXPECT_EQ(rounds.split_rows(), 16 * 17);
    }
  }
}

}  // namespace
}  // namespace outrider::cuda
