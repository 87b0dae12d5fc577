// The op suite's matrices are unaligned, which only the small tile takes. These reach the others.

#include <algorithm>
#include <cmath>
#include <deque>

#include "backend/weights/samples.h"

namespace outrider::testing {
namespace {

// One recipe for each encoding, and for each type and layout of scales.
std::vector<Recipe> kernel_recipes() {
  std::vector<Recipe> recipes = all_recipes();
  std::erase_if(recipes, [](const Recipe& recipe) {
    constexpr const char* kNames[] = {"f32",   "f16",         "bf16",         "fp8 by 128",
                                      "nvfp4", "int4 by 128", "bf16 to int8", "int4 by 32, f16"};
    return std::ranges::find(kNames, recipe.name) == std::end(kNames);
  });
  return recipes;
}

const Recipe kBf16{"bf16", WeightFormat::kBF16};

// Rows that start at multiples of 16 bytes, with NaN between them that must stay.
class Aligned {
 public:
  Aligned(Device& device, const Table& table)
      : device_(device), padded_(table.rows, table.cols + kGap, kNan) {
    for (int r = 0; r < table.rows; ++r) {
      std::copy_n(&table.values[r * table.cols], table.cols, &padded_.at(r, 0));
    }
    matrix_ = {device.put(padded_.values).data(), table.rows, table.cols, padded_.cols};
  }

  Matrix matrix() const { return matrix_; }

  Table get() {
    device_->download(padded_.values.data(), matrix_.data, padded_.values.size() * sizeof(float));
    Table table(matrix_.rows, matrix_.cols);
    for (int r = 0; r < table.rows; ++r) {
      std::copy_n(&padded_.at(r, 0), table.cols, &table.at(r, 0));
      for (int i = 0; i < kGap; ++i) EXPECT_TRUE(std::isnan(padded_.at(r, table.cols + i)));
    }
    return table;
  }

 private:
  static constexpr int kGap = 4;
  Device& device_;
  Table padded_;
  Matrix matrix_;
};

// out += in Wᵀ + bias, on any range of the rows.
struct Problem {
  Problem(const Recipe& recipe, int rows, int outputs, int cols, Random& random)
      : sample(recipe, outputs, cols, random),
        in(random.table(rows, cols)),
        before(random.table(rows, outputs)),
        bias(random.table(1, outputs)) {}

  Table aligned(Device& device, const Weight& weight, int first, int rows) const {
    Aligned out(device, before.row_range(first, rows));
    const Projection projection{Aligned(device, in.row_range(first, rows)).matrix(), &weight,
                                out.matrix(), device.put(bias).data, true};
    device->linear({&projection, 1});
    return out.get();
  }

  Table unaligned(Device& device, const Weight& weight) const {
    const Projection projection{device.put(in), &weight, device.put(before), device.put(bias).data,
                                true};
    device->linear({&projection, 1});
    return device.get(projection.out);
  }

  Sample sample;
  Table in;
  Table before;
  Table bias;
};

class Tiles : public BackendTest {
 protected:
  // An emulated GPU with one multiprocessor keeps a tile's slices in one block, and a large one
  // gives each its own.
  void expect_same_bits(const Problem& problem, Precision precision,
                        std::initializer_list<int> row_counts) {
    Device small(GetParam().make(precision, 1));
    Device large(GetParam().make(precision, 6));
    const Table expected = problem.unaligned(small, *problem.sample.pack(small));
    for (Device* device : {&small, &large}) {
      const auto weight = problem.sample.pack(*device);
      for (const int rows : row_counts) {
        const int first = problem.in.rows - rows;
        EXPECT_TRUE(has_same_bits(problem.aligned(*device, *weight, first, rows),
                                  expected.row_range(first, rows)))
            << rows << " rows on a " << (device == &small ? "small" : "large") << " GPU";
      }
    }
  }

  Random random_{8};
};
OUTRIDER_ON_EVERY_BACKEND(Tiles);

TEST_P(Tiles, EveryEncodingGivesTheSameBitsInEveryTile) {
  for (const Recipe& recipe : kernel_recipes()) {
    SCOPED_TRACE(recipe.name);
    expect_same_bits({recipe, 67, 36, 592, random_}, Precision::kBFloat16, {3, 33, 67});
  }
}

// Three slices, the last one short, and two tiles in each direction.
TEST_P(Tiles, Bf16GivesTheSameBitsHoweverItIsCut) {
  expect_same_bits({kBf16, 131, 140, 1088, random_}, Precision::kBFloat16, {1, 9, 16, 17, 64, 131});
}

// On one multiprocessor, these rows take a large tile, and two huge ones of which one is not full.
TEST_P(Tiles, TallTilesGiveTheBitsOfSmallOnes) {
  expect_same_bits({kBf16, 470, 72, 576, random_}, Precision::kBFloat16, {120, 470});
  expect_same_bits({kBf16, 200, 8, 576, random_}, Precision::kFloat32, {200});
}

// Four slices fill four multiprocessors, with a large tile and with a huge one.
TEST_P(Tiles, TallTilesGiveTheSameBitsWithABlockForEachSlice) {
  Device device(GetParam().make(Precision::kBFloat16, 2));
  const Problem problem(kBf16, 251, 72, 2048, random_);
  const auto weight = problem.sample.pack(device);
  const Table expected = problem.unaligned(device, *weight);
  for (const int rows : {123, 251}) {
    EXPECT_TRUE(
        has_same_bits(problem.aligned(device, *weight, 0, rows), expected.row_range(0, rows)))
        << rows;
  }
}

// On four multiprocessors, a second launch starts in the middle of the last weight.
TEST_P(Tiles, ACutBetweenTwoLaunchesChangesNoBit) {
  Device device(GetParam().make(Precision::kBFloat16, 2));
  const Problem first(kBf16, 200, 8, 576, random_);
  const Problem second(kBf16, 200, 520, 576, random_);
  const std::unique_ptr<Weight> weights[] = {first.sample.pack(device), second.sample.pack(device)};
  Aligned outs[] = {{device, first.before}, {device, second.before}};
  const Projection projections[] = {
      {device.put(first.in), weights[0].get(), outs[0].matrix(), device.put(first.bias).data, true},
      {device.put(second.in), weights[1].get(), outs[1].matrix(), device.put(second.bias).data,
       true}};
  device->linear(projections);
  EXPECT_TRUE(has_same_bits(outs[0].get(), first.unaligned(device, *weights[0])));
  EXPECT_TRUE(has_same_bits(outs[1].get(), second.unaligned(device, *weights[1])));

  // This one has scales, and its second launch gives each slice a block.
  const Problem narrow({"fp8", WeightFormat::kFp8, 128, 128}, 67, 260, 1024, random_);
  const auto weight = narrow.sample.pack(device);
  EXPECT_TRUE(
      has_same_bits(narrow.aligned(device, *weight, 0, 67), narrow.unaligned(device, *weight)));
}

TEST_P(Tiles, ThreeTermsGiveTheSameBitsHoweverTheyAreCut) {
  expect_same_bits({kBf16, 70, 20, 576, random_}, Precision::kFloat32, {1, 20, 70});
}

// The neighbour fills the emulated GPU, so that K is no longer split among blocks.
TEST_P(Tiles, NeighboursInALaunchChangeNoBit) {
  Device device(GetParam().make(Precision::kBFloat16, 2));
  const Problem problem(kBf16, 2, 8, 576, random_);
  const auto weight = problem.sample.pack(device);
  const auto tall = Sample(kBf16, 512, 576, random_).pack(device);
  const Matrix in = Aligned(device, problem.in).matrix();
  const Projection projections[] = {
      {in, weight.get(), device.put(problem.before), device.put(problem.bias).data, true},
      {in, tall.get(), device.blank(2, 512)}};
  device->linear(projections);
  EXPECT_TRUE(has_same_bits(device.get(projections[0].out), problem.unaligned(device, *weight)));
}

// As the heads of latent attention: more than one launch holds, each with its own input.
TEST_P(Tiles, ALongListOfInputsGivesWhatEachDoesAlone) {
  constexpr int kHeads = 35;
  Device device(GetParam().make(Precision::kBFloat16, 2));
  const auto weight = Sample(kBf16, 4, 20, random_).pack(device);
  const Table inputs = random_.table(1, kHeads * 20);
  const Matrix in = device.put(inputs);
  const Matrix out = device.blank(1, kHeads * 4);
  std::vector<Projection> projections;
  for (int h = 0; h < kHeads; ++h) {
    projections.push_back({in.columns(20 * h, 20), weight.get(), out.columns(4 * h, 4)});
  }
  device->linear(projections);
  Table as_rows(kHeads, 20);
  as_rows.values = inputs.values;
  Table expected(1, kHeads * 4);
  expected.values = multiply(device, *weight, as_rows).values;
  EXPECT_TRUE(has_same_bits(device.get(out), expected));
}

// The op suite's experts mix encodings, and so never get a large tile.
TEST_P(Tiles, ExpertsGiveTheSameBitsInEveryTile) {
  constexpr int kExperts = 3;
  constexpr int kRows = 140;
  Device device(GetParam().make(Precision::kBFloat16, 2));
  std::deque<std::unique_ptr<Weight>> owners;
  std::vector<const Weight*> lists[3];
  for (int i = 0; i < 3 * kExperts; ++i) {
    const bool down = i % 3 == 2;
    owners.push_back(Sample(kBf16, down ? 24 : 12, down ? 12 : 24, random_).pack(device));
    lists[i % 3].push_back(owners.back().get());
  }
  const Matrix in = device.put(random_.table(kRows, 24));
  const Matrix logits = device.put(random_.table(kRows, kExperts - 1));
  const auto mix = [&](int rows) {
    const int first = kRows - rows;
    const Matrix out = device.put(Table(rows, 24));
    device->experts({lists[0], lists[1], lists[2]},
                    {.logits = logits.row_range(first, rows), .count = 1, .shared = true},
                    in.row_range(first, rows), out, /*accumulate=*/false);
    return device.get(out);
  };
  const Table together = mix(kRows);
  for (const int rows : {12, 70}) {
    EXPECT_TRUE(has_same_bits(mix(rows), together.row_range(kRows - rows, rows))) << rows;
  }
}

// Each weight's successor is prefetched, as long as it exists. The emulator checks the addresses.
TEST_P(Tiles, AWeightOutlivesTheOneThatFollowedIt) {
  Device device(GetParam().make(Precision::kBFloat16, 2));
  const Problem problem(kBf16, 1, 8, 576, random_);
  const auto weight = problem.sample.pack(device);
  auto follower = Sample(kBf16, 33, 576, random_).pack(device);
  const Table expected = problem.unaligned(device, *weight);
  multiply(device, *follower, problem.in);
  EXPECT_TRUE(has_same_bits(problem.unaligned(device, *weight), expected));
  multiply(device, *follower, problem.in);
  follower.reset();
  EXPECT_TRUE(has_same_bits(problem.unaligned(device, *weight), expected));
}

TEST_P(Tiles, PacksATallMatrixInChunks) {
  Device device(GetParam().make(Precision::kBFloat16, 2));
  const Sample sample({"fp8", WeightFormat::kFp8, 128, 128}, 4100, 3, random_);
  EXPECT_TRUE(is_close(read_back(device, *sample.pack(device)), sample.values(), {}));
}

// Subnormal codes and scales are too small for a random product to notice.
TEST_P(Tiles, WidensEveryFiniteCodeAndBlockScale) {
  Device device(GetParam().make(Precision::kBFloat16, 2));
  Sample fp8({"fp8", WeightFormat::kFp8}, 16, 16, random_);
  Sample nvfp4({"nvfp4", WeightFormat::kNvfp4, 1, 16, DType::kF8E4M3}, 256, 16, random_);
  for (int code = 0; code < 256; ++code) {
    fp8.codes()[code] = nvfp4.scales()[code] = std::byte(code % 128 == 127 ? 0 : code);
    for (int i = 0; i < 8; ++i) nvfp4.codes()[8 * code + i] = std::byte(0x10 + 0x22 * i);
  }
  Table identity(16, 16);
  for (int i = 0; i < 16; ++i) identity.at(i, i) = 1;
  for (const Sample* sample : {&fp8, &nvfp4}) {
    const Table values = sample->values();
    Table expected(16, values.rows);
    for (int i = 0; i < values.rows * 16; ++i) expected.at(i % 16, i / 16) = values.values[i];
    EXPECT_TRUE(is_close(multiply(device, *sample->pack(device), identity), expected, {}));
  }
}

}  // namespace
}  // namespace outrider::testing
