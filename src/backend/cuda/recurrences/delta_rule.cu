// The columns of a head's state are independent, so each stays in the registers of a few lanes for
// a whole step. The state is [value heads, value width, key width].
//
// A tree needs no snapshot for each row. A block holds the certain state, the latest one and the
// one before it, which serves a row's first child and its siblings. Other rows replay their paths.

#include <algorithm>

#include "backend/cuda/backend.h"
#include "backend/cuda/recurrences/path.h"
#include "backend/cuda/refusals.h"
#include "backend/cuda/rowwise/activations.h"

namespace outrider::cuda {
namespace {

constexpr int kLaneKeys = 16;
constexpr int kMostLanes = kWarpSize;

enum class Start : std::uint8_t { kLatest, kBeforeLatest, kCertain };

// One application of the rule.
struct Turn {
  int row;  // or -1 after the last
  Start start;
  bool answers;  // false in a replay
  float beta;
};

// A place in a sequence's list of turns.
class Cursor {
 public:
  OUTRIDER_DEVICE Cursor(const Paths& paths, int row) : paths_(paths), row_(row) {}

  OUTRIDER_DEVICE void advance(int turns) {
    const int certain = std::clamp(paths_.first_draft() - row_, 0, turns);
    row_ += certain;
    done_ += turns - certain;
    for (; row_ < paths_.end(); ++row_) {
      const int needed = turns_of_row();
      if (done_ < needed) break;
      done_ -= needed;
    }
  }

  OUTRIDER_DEVICE Turn turn() const {
    if (row_ >= paths_.end()) return {-1};
    Turn turn{row_, done_ == 0 ? start() : Start::kLatest, true};
    for (int left = turns_of_row() - done_; left > 1; --left) {
      turn.row = paths_.before(turn.row);
      turn.answers = false;
    }
    return turn;
  }

 private:
  OUTRIDER_DEVICE Start start() const {
    const int parent = paths_.before(row_);
    if (parent == row_ - 1) return Start::kLatest;
    return parent == paths_.before(row_ - 1) ? Start::kBeforeLatest : Start::kCertain;
  }

  OUTRIDER_DEVICE int turns_of_row() const {
    if (start() != Start::kCertain) return 1;
    int depth = 0;
    for (int row = row_; row >= paths_.first_draft(); row = paths_.before(row)) ++depth;
    return depth;
  }

  const Paths& paths_;
  int row_;
  int done_ = 0;  // of the row's turns
};

// A block has kTeams columns of one head of one sequence, with kLanes lanes for each. Each team
// prepares one turn in shared memory, and then all teams take those turns.
template <int kLanes>
struct DeltaSteps {
  static constexpr const char* kName = "delta_rule";
  static constexpr int kThreads = std::min(kLanes * kWarpSize, 256);
  static constexpr int kBlocksPerSm = kLanes < kMostLanes ? 2 : 1;
  static constexpr int kTeams = kThreads / kLanes;
  using Vector = float[kLaneKeys];  // element i is key channel lane + i * kLanes
  using Quad = Packet<float, 4>;
  using StagedVector = Quad[kLaneKeys / 4][kLanes];

  struct Prepared {
    StagedVector query;
    StagedVector key;
    StagedVector kept;
    float values[kTeams];
    Turn turn;
  };

  struct Memory {
    Prepared prepared[kTeams];
    StagedVector certain[kTeams];  // the state after the certain rows
  };

  StepView step;
  DeltaRule rule;
  Matrix qkv;
  Matrix decay;
  Matrix beta;
  Matrix out;

  OUTRIDER_DEVICE static int team() { return thread_index() / kLanes; }
  OUTRIDER_DEVICE static int lane() { return thread_index() % kLanes; }
  OUTRIDER_DEVICE static int head() { return block_y(); }
  OUTRIDER_DEVICE static int first_column() { return block_z() * kTeams; }

  OUTRIDER_DEVICE void run() const {
    const StepSequence sequence = step.sequences.data()[block_x()];
    const Paths paths(step, sequence);
    const bool real = first_column() + team() < rule.value_width;
    const int column = head() * rule.value_width + first_column() + (real ? team() : 0);
    float* saved =
        reinterpret_cast<float*>(sequence.recurrent + rule.state_offset) + column * rule.key_width;
    Vector state = {};
    if (real) load(state, saved);
    Vector before = {};
    StagedVector& certain = shared_as<Memory>()->certain[team()];
    put(certain, state, 1);

    Cursor cursor(paths, sequence.first_row);
    cursor.advance(team());
    Prepared* prepared = shared_as<Memory>()->prepared;
    for (bool more = true; more; cursor.advance(kTeams)) {
      prepare(prepared[team()], cursor.turn());
      sync_block();
      for (int i = 0; i < kTeams && more; ++i) {
        const Turn turn = prepared[i].turn;
        if (turn.row >= paths.first_draft()) {
          if (turn.start == Start::kBeforeLatest) assign(state, before);
          if (turn.start == Start::kCertain) fetch(state, certain);
          assign(before, state);
        }
        const float answer = take_turn(state, prepared[i]);
        if (turn.answers && real && lane() == 0) row_of(out, turn.row)[column] = answer;
        if (turn.row == paths.first_draft() - 1) put(certain, state, 1);
        more = turn.row < paths.end() - 1;
      }
      sync_block();
    }
    if (!real || sequence.certain_rows == 0) return;
    fetch(state, certain);
    saved += lane();
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) {
      if (has_channel(i)) saved[i * kLanes] = state[i];
    }
  }

  OUTRIDER_DEVICE static float take_turn(Vector& state, const Prepared& prepared) {
    Vector factors;
    fetch(factors, prepared.kept);
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) state[i] *= factors[i];
    fetch(factors, prepared.key);
    const float change = prepared.turn.beta * (prepared.values[team()] - dot(state, factors));
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) state[i] = fmaf(factors[i], change, state[i]);
    fetch(factors, prepared.query);
    return dot(state, factors);
  }

  // A warp's teams all take part in its shuffles, even those without a turn.
  OUTRIDER_DEVICE void prepare(Prepared& prepared, Turn turn) const {
    if (ballot(turn.row >= 0) == 0) return;
    const int row = std::max(turn.row, 0);
    const float* inputs = row_of(qkv, row);
    const int keys = rule.key_heads * rule.key_width;
    const int own_key = head() / (rule.value_heads / rule.key_heads) * rule.key_width;
    Vector query;
    Vector key;
    load(query, inputs + own_key);
    load(key, inputs + keys + own_key);
    const float* values = inputs + 2 * keys + head() * rule.value_width;
    for (int i = lane(); i < kTeams; i += kLanes) {
      prepared.values[i] = first_column() + i < rule.value_width ? values[first_column() + i] : 0;
    }
    turn.beta = sigmoid(row_of(beta, row)[head()]);
    if (lane() == 0) prepared.turn = turn;
    Vector kept;
    find_kept(kept, row_of(decay, row));
    put(prepared.kept, kept, 1);
    const auto width = static_cast<float>(rule.key_width);
    put(prepared.query, query, 1 / sqrtf((dot(query, query) + 1e-6F) * width));
    put(prepared.key, key, 1 / sqrtf(dot(key, key) + 1e-6F));
  }

  // The share of each key channel's state that outlasts the turn.
  OUTRIDER_DEVICE void find_kept(Vector& kept, const float* decays) const {
    const float rate = expf(rule.a_log[head()]);
    if (rule.decay_per_channel) {
      Vector bias;
      load(kept, decays + head() * rule.key_width);
      load(bias, rule.decay_bias + head() * rule.key_width);
#pragma unroll
      for (int i = 0; i < kLaneKeys; ++i) {
        kept[i] = expf(rule.lower_bound * sigmoid(rate * (kept[i] + bias[i])));
      }
    } else {
      const float x = decays[head()] + rule.decay_bias[head()];
      const float share = expf(-rate * (fmaxf(x, 0) + log1pf(expf(-fabsf(x)))));
#pragma unroll
      for (float& each : kept) each = share;
    }
  }

  OUTRIDER_DEVICE bool has_channel(int i) const { return i * kLanes < rule.key_width - lane(); }

  OUTRIDER_DEVICE void load(Vector& to, const float* from) const {
    from += lane();
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) to[i] = has_channel(i) ? from[i * kLanes] : 0;
  }

  OUTRIDER_DEVICE static void assign(Vector& to, const Vector& from) {
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) to[i] = from[i];
  }

  OUTRIDER_DEVICE static void put(StagedVector& to, const Vector& from, float factor) {
#pragma unroll
    for (int i = 0; i < kLaneKeys; i += 4) {
      to[i / 4][lane()] = {
          {from[i] * factor, from[i + 1] * factor, from[i + 2] * factor, from[i + 3] * factor}};
    }
  }

  OUTRIDER_DEVICE static void fetch(Vector& to, const StagedVector& from) {
#pragma unroll
    for (int i = 0; i < kLaneKeys; i += 4) {
      const Quad quad = from[i / 4][lane()];
#pragma unroll
      for (int j = 0; j < 4; ++j) to[i + j] = quad.at[j];
    }
  }

  // Over the team, in four chains for each lane.
  OUTRIDER_DEVICE static float dot(const Vector& a, const Vector& b) {
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) sums[i % 4] = fmaf(a[i], b[i], sums[i % 4]);
    float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
#pragma unroll
    for (int mask = 1; mask < kLanes; mask *= 2) sum += shuffle_xor(sum, mask);
    return sum;
  }
};

}  // namespace

void CudaBackend::delta_rule(const StepView& step, const DeltaRule& rule, Matrix qkv, Matrix decay,
                             Matrix beta, Matrix out) {
  const auto run = [&]<int kLanes>(const DeltaSteps<kLanes>& kernel) {
    using Kernel = DeltaSteps<kLanes>;
    launch(device_, kernel,
           {static_cast<int>(step.sequences.size()), rule.value_heads,
            divide_up(rule.value_width, Kernel::kTeams)},
           sizeof(typename Kernel::Memory));
  };
  if (rule.key_width <= 2 * kLaneKeys) return run(DeltaSteps<2>{step, rule, qkv, decay, beta, out});
  if (rule.key_width <= 8 * kLaneKeys) return run(DeltaSteps<8>{step, rule, qkv, decay, beta, out});
  if (rule.key_width > kMostLanes * kLaneKeys) {
    refuse_delta_rule(rule.key_width, kMostLanes * kLaneKeys);
  }
  run(DeltaSteps<kMostLanes>{step, rule, qkv, decay, beta, out});
}

}  // namespace outrider::cuda
