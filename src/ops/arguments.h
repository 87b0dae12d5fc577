#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/matrix.h"
#include "ops/weight.h"

// The settings of the ops in backend.h. Pointers to floats are in the back end's memory.
namespace outrider {

// out = in Wᵀ + bias, or out += that. `out` overlaps no input of the same call.
struct Projection {
  Matrix in;
  const Weight* weight;
  Matrix out;
  const float* bias = nullptr;
  bool accumulate = false;
};

// For each run of `width` columns: x / sqrt(mean(x²) + epsilon) * weight + bias.
struct Norm {
  int width;
  float epsilon;
  const float* weight = nullptr;  // [width], or 1
  const float* bias = nullptr;    // [width], or 0
  bool centered = false;          // subtracts the mean first
};

// out = norm(in), and `out` may be `in`. If there is an addend, in += addend_norm(addend) comes
// first; the two norms are then of one width, and the addend may be overwritten.
struct Normalization {
  Matrix in;
  Norm norm;
  Matrix out;
  Matrix addend;
  Norm addend_norm{};
};

// In each head, turns pair j by the float32 product (position - first_position) * frequencies[j]:
// (a, b) becomes amplitude * (a cos - b sin, b cos + a sin).
struct Rotary {
  const float* frequencies;
  int pairs;
  int head_width;
  int first_column = 0;   // within the head
  bool adjacent = false;  // pair j is (2j, 2j + 1), not (j, j + pairs)
  float amplitude = 1;
  int first_position = 0;
};

// What happens in place to each head of the keys, and of the queries if there are any, before the
// keys are stored: a norm of its leading columns, then a rotation. A query is as wide as a key.
// A norm of no width, or a rotation of no pairs, is left out.
struct HeadPreparation {
  Norm key_norm{};
  Rotary rotary{};
  Matrix queries;
  Norm query_norm{};
};

// softmax(scale * q·K) V for each query head. Head h reads cache head h / (heads / cache heads).
// A row sees its own history, unless `sees_block` or `selection` says otherwise.
struct Attention {
  int heads;
  float scale;
  int window = 0;  // if set, a row at position q sees position p only if |q - p| < window
  // Rows also see the later rows of their sequence, which must be a chain with slot == position.
  bool sees_block = false;
  // If set, the cache holds keys only, and a value is this many leading columns of its key.
  int latent_width = 0;
  // Scores are also multiplied by 1 + boost * ln(1 + floor(p / boost_period)), where p is the
  // query's position less the cache's first.
  float boost = 0;
  int boost_period = 1;
  // If set, row r sees exactly the selection[r][0] ascending positions from selection[r][1] on.
  Indices selection;
};

// silu(gate) * up. With a limit, up is clamped to ±limit and the gate from above.
struct Activation {
  float limit = 0;
  bool clamp_after_silu = false;
};

enum class Gate : std::uint8_t { kIdentity, kSigmoid, kSilu };

// s is the softmax or the sigmoid of the router's logits. The experts with the largest s + bias are
// chosen, and weigh scale * s, divided by (the chosen s's sum + 1e-20) if `normalize`.
struct Routing {
  bool sigmoid = false;
  bool normalize = true;
  float scale = 1;
  const float* bias = nullptr;  // [experts]
};

// What decides each row's experts. A shared expert is not among the logits: it serves every row,
// and weighs the sigmoid of its own logit, or 1 if it has none.
struct ExpertChoice {
  Matrix logits;  // [rows, routed experts]
  int count;      // of routed experts for each row
  Routing routing;
  bool shared = false;
  Matrix shared_logits;  // [rows, 1]

  constexpr int per_row() const { return shared ? count + 1 : count; }
};

// One matrix of each kind per expert, in any mix of formats. A shared expert comes last. The lists
// are the host's.
struct Experts {
  std::span<const Weight* const> gate;
  std::span<const Weight* const> up;
  std::span<const Weight* const> down;
  Activation activation;
};

// out[p, c] = silu(sum over t of weights[c, t] * in[p - taps + 1 + t, c]), along each row's path.
// The state is the last taps - 1 inputs: (taps - 1) * channels floats, all zero at the start.
struct Convolution {
  const float* weights;  // [channels, taps]
  int taps;
  std::size_t state_offset;  // bytes into the sequence's recurrent state; a multiple of 64
};

// The gated delta rule. A row of input is q [key_heads, key_width], k alike, then
// v [value_heads, value_width]. Value head h uses key head h / (value_heads / key_heads):
//   q = q / sqrt(sum(q²) + 1e-6) / sqrt(key_width);  k = k / sqrt(sum(k²) + 1e-6)
//   S[i, :] *= exp(g[i]);  S += k ⊗ sigmoid(beta[h]) * (v - Sᵀk);  out = Sᵀq
// The state is S: value_heads * key_width * value_width floats, all zero at the start.
struct DeltaRule {
  int key_heads;
  int value_heads;
  int key_width;
  int value_width;
  const float* a_log;       // [value_heads]
  const float* decay_bias;  // one per column of the decay input
  // False: g = -exp(a_log[h]) * softplus(decay[h] + bias[h]), the same for every i.
  // True: g[i] = lower_bound * sigmoid(exp(a_log[h]) * (decay[h, i] + bias[h, i])).
  bool decay_per_channel = false;
  float lower_bound = 0;
  std::size_t state_offset = 0;
};

// Hyper-connections over N streams. A row of mixing weights is pre [N], post [N], then C [N, N]:
//   pre = sigmoid(scale[0] * m + base) + epsilon;  post = 2 * sigmoid(scale[1] * m + base)
//   C = the softmax of each row of (scale[2] * m + base), plus epsilon. Then columns are divided
//   by (their sum + epsilon), and iterations - 1 times more rows and then columns likewise.
struct StreamMixing {
  int streams;
  int iterations;
  float epsilon;
  const float* scale;  // [3]
  const float* base;   // [2N + N²]
};

// One side of DFlash2's convolution over the rows of a sequence, j counting from its first:
//   out[j, c] = sum over t <= j of (base[t, c] + dynamic[j][t, c / group]) * in[j - t, c]
struct BlockConvolution {
  const float* base;  // [taps, channels]
  int taps;
  int group;
};

struct RowCopy {
  const float* from;
  float* to;
};

}  // namespace outrider
