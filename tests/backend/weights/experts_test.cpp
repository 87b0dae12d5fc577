#include <algorithm>
#include <cmath>
#include <deque>

#include "backend/reference/reference_backend.h"
#include "backend/weights/samples.h"

namespace outrider::testing {
namespace {

constexpr int kExperts = 6;
constexpr int kChosen = 2;
constexpr int kWidth = 48;
constexpr int kInner = 32;

// A layer of experts in a mix of formats, and rows routed to them. Expert 0 gets every row.
class Layer {
 public:
  Layer(int rows, Random& random)
      : in_(random.table(rows, kWidth)),
        before_(random.table(rows, kWidth)),
        weights_(random.table(rows, kChosen)) {
    const std::vector<Recipe> recipes = exact_recipes();
    for (int i = 0; i < 3 * kExperts; ++i) {
      const bool down = i >= 2 * kExperts;
      samples_.emplace_back(recipes[i % recipes.size()], down ? kWidth : kInner,
                            down ? kInner : kWidth, random);
    }
    for (int r = 0; r < rows; ++r)
      chosen_.insert(chosen_.end(), {0, 1 + random.below(kExperts - 1)});
  }

  Table run(Device& device, int first, int rows) const {
    std::vector<std::unique_ptr<Weight>> owners;
    std::vector<const Weight*> all;
    for (const Sample& sample : samples_)
      all.push_back(owners.emplace_back(sample.pack(device)).get());
    const auto kind = [&](int index) { return std::span(all).subspan(index * kExperts, kExperts); };
    const Indices chosen{device.put(chosen_).data(), in_.rows, kChosen, kChosen};
    const Matrix out = device.put(before_.row_range(first, rows));
    device->experts({kind(0), kind(1), kind(2), {.limit = 7}},
                    device.put(in_.row_range(first, rows)), chosen.row_range(first, rows),
                    device.put(weights_.row_range(first, rows)), out);
    return device.get(out);
  }

 private:
  Table in_;
  Table before_;
  Table weights_;
  std::vector<std::int32_t> chosen_;
  std::deque<Sample> samples_;  // gates, ups, downs
};

class Mixture : public BackendTest {
 protected:
  Random random_{3};
  Device reference_{make_reference_backend(Precision::kFloat32)};
};
OUTRIDER_ON_EVERY_BACKEND(Mixture);

TEST_P(Mixture, MatchesTheReference) {
  Device device(GetParam().make(Precision::kFloat32, 3));
  const Layer layer(23, random_);
  const Table expected = layer.run(reference_, 0, 23);
  float largest = 0;
  for (const float value : expected.values) largest = std::max(largest, std::abs(value));
  // Two float32 sums in a row, of kWidth and kInner terms.
  EXPECT_TRUE(
      is_close(layer.run(device, 0, 23), expected, {(kWidth + kInner) * kEpsilon * largest}));
}

// So many rows take several waves, and one expert spans two.
TEST_P(Mixture, GivesARowTheSameBitsInAnyBatch) {
  Device device(GetParam().make(Precision::kBFloat16, 3));
  Device alone(GetParam().make(Precision::kBFloat16, 1));
  const Layer layer(600, random_);
  const Table together = layer.run(device, 0, 600);
  for (const auto& [first, rows] : {std::pair{0, 0}, {0, 1}, {599, 1}, {505, 16}}) {
    EXPECT_TRUE(has_same_bits(layer.run(alone, first, rows), together.row_range(first, rows)));
  }
}

TEST_P(Mixture, RescoresTheBestFromACodebook) {
  Device device(GetParam().make(Precision::kFloat32, 2));
  const Sample codebook({"bf16", WeightFormat::kBF16}, 201, 40, random_);
  const Table queries = random_.table(3, 40);
  Table scores = random_.table(3, 201);
  for (float& score : scores.values) score = std::round(score * 8);  // with many ties
  scores.at(1, 5) = kNan;
  std::fill_n(&scores.at(2, 3), 198, -kInfinity);
  const auto rescore = [&](Device& on) {
    const Matrix matrix = on.put(scores);
    on->rescore_best(matrix, 16, *codebook.pack(on), on.put(queries));
    return on.get(matrix);
  };
  EXPECT_TRUE(is_close(rescore(device), rescore(reference_), {40 * 3 * kEpsilon}));
}

}  // namespace
}  // namespace outrider::testing
