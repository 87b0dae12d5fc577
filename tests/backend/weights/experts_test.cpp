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

enum class Shared : std::uint8_t { kNone, kPlain, kGated };

struct Variant {
  Shared shared = Shared::kGated;
  bool accumulate = true;
  int inner = kInner;
};

// A layer of experts in a mix of formats, and rows to route to them. Expert 0 gets every row.
class Layer {
 public:
  Layer(int rows, Random& random, const Variant& variant = {})
      : variant_(variant),
        in_(random.table(rows, kWidth)),
        before_(variant.accumulate ? random.table(rows, kWidth) : Table(rows, kWidth, kNan)),
        logits_(random.table(rows, kExperts)) {
    const std::vector<Recipe> recipes = exact_recipes();
    for (int i = 0; i < 3 * kExperts; ++i) {
      const bool down = i >= 2 * kExperts;
      samples_.emplace_back(recipes[i % recipes.size()], down ? kWidth : variant.inner,
                            down ? variant.inner : kWidth, random);
    }
    for (int r = 0; r < rows; ++r) logits_.at(r, 0) = 1.5F;
  }

  Table run(Device& device, int first, int rows) const {
    std::vector<std::unique_ptr<Weight>> owners;
    std::vector<const Weight*> all;
    for (const Sample& sample : samples_)
      all.push_back(owners.emplace_back(sample.pack(device)).get());
    const auto kind = [&](int index) { return std::span(all).subspan(index * kExperts, kExperts); };
    const Matrix logits = device.put(logits_).row_range(first, rows);
    ExpertChoice choice{.logits = logits, .count = kChosen};
    if (variant_.shared != Shared::kNone) {
      choice = {.logits = logits.columns(0, kExperts - 1), .count = kChosen, .shared = true};
    }
    if (variant_.shared == Shared::kGated) choice.shared_logits = logits.columns(kExperts - 1, 1);
    const Matrix out = device.put(before_.row_range(first, rows));
    device->experts({kind(0), kind(1), kind(2), {.limit = 7}}, choice,
                    device.put(in_.row_range(first, rows)), out, variant_.accumulate);
    return device.get(out);
  }

 private:
  Variant variant_;
  Table in_;
  Table before_;
  Table logits_;
  std::deque<Sample> samples_;  // gates, ups, downs
};

// Each row's weight for every expert, which is 0 unless it is chosen. Expert e gives exactly 1 in
// column e and 0 elsewhere, since in float32 silu(32) is 32.
Table routed_weights(Device& device, const Table& logits, const Routing& routing, int count) {
  const int experts = logits.cols;
  std::vector<std::unique_ptr<Weight>> owners;
  const auto pack = [&](int rows, int cols, int index, float value) {
    std::vector<float> values(experts);
    values[index] = value;
    const auto* const codes = reinterpret_cast<const std::byte*>(values.data());
    const StoredMatrix stored{.rows = rows, .cols = cols, .codes = codes};
    return owners.emplace_back(device->pack(stored, Quantization::kNone)).get();
  };
  const std::vector<const Weight*> gates(experts, pack(1, experts, 0, 32));
  const std::vector<const Weight*> ups(experts, pack(1, experts, 0, 1.0F / 32));
  std::vector<const Weight*> downs(experts);
  for (int e = 0; e < experts; ++e) downs[e] = pack(experts, 1, e, 1);
  const Matrix out = device.put(Table(logits.rows, experts));
  device->experts({gates, ups, downs}, {device.put(logits), count, routing},
                  device.put(Table(logits.rows, experts, 1)), out, /*accumulate=*/false);
  return device.get(out);
}

class Mixture : public BackendTest {
 protected:
  Random random_{3};
  Device reference_{make_reference_backend(Precision::kFloat32)};
};
OUTRIDER_ON_EVERY_BACKEND(Mixture);

TEST_P(Mixture, MatchesTheReference) {
  Device device(GetParam().make(Precision::kFloat32, 3));
  for (const Variant& variant : {Variant{Shared::kNone, true},
                                 {Shared::kPlain, false},
                                 {Shared::kGated, true},
                                 {Shared::kGated, false, 160}}) {
    const Layer layer(23, random_, variant);
    const Table expected = layer.run(reference_, 0, 23);
    float largest = 0;
    for (const float value : expected.values) largest = std::max(largest, std::abs(value));
    // Two float32 sums in a row.
    const float terms = static_cast<float>(kWidth + variant.inner);
    EXPECT_TRUE(is_close(layer.run(device, 0, 23), expected, {terms * kEpsilon * largest}));
  }
}

TEST_P(Mixture, RoutesAsTheReferenceDoes) {
  constexpr float kLargest = 4;  // subtracting a logit rounds at twice this size
  Device device(GetParam().make(Precision::kBFloat16, 3));
  for (const auto& [experts, count] : {std::pair{1, 1}, {5, 2}, {6, 6}, {128, 4}, {288, 8}}) {
    const Table bias = random_.table(1, experts, 0.1F);
    for (int kind = 0; kind < 4; ++kind) {
      const Table logits = random_.table(experts > 100 ? 3 : 11, experts, kLargest);
      const auto route = [&](Device& on) {
        const bool sigmoid = kind >= 2;
        const Routing routing{sigmoid, kind % 2 == 0, 2.5F, sigmoid ? on.put(bias).data : nullptr};
        return routed_weights(on, logits, routing, count);
      };
      EXPECT_TRUE(is_close(route(device), route(reference_), {0, 2 * kLargest * kEpsilon}))
          << experts << " experts, kind " << kind;
    }
  }
}

TEST_P(Mixture, RoutingTiesAndNanChooseTheFirstExperts) {
  Device device(GetParam().make(Precision::kBFloat16, 3));
  const Table tied = routed_weights(device, Table(1, 40, 0.5F), {}, 3);
  for (int e = 0; e < 40; ++e) EXPECT_EQ(tied.at(0, e) > 0, e < 3) << e;
  const Table bias(1, 40, kNan);  // which spoils the order, and not the weights
  const Table spoilt =
      routed_weights(device, random_.table(1, 40), {.bias = device.put(bias).data}, 3);
  for (int e = 0; e < 40; ++e) EXPECT_EQ(spoilt.at(0, e) > 0, e < 3) << e;
  EXPECT_TRUE(std::isnan(routed_weights(device, Table(1, 40, kNan), {}, 3).at(0, 0)));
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
