// Attention with a running softmax. What fixes a row's bits:
//   - blocks and segments are cut at absolute positions, and a position always takes the same lane;
//   - a score is one chain over the key's channels, and an output one chain over rising positions.
// So the rows of a tile may share a product wherever they see the same entries, and finish alone
// where they do not. An entry that a row does not see never enters its sums, even times zero.

#include <algorithm>
#include <cmath>

#include "backend/cpu/ops/running_softmax.h"
#include "backend/cpu/ops/vector_backend.h"
#include "backend/cpu/ops/vector_math.h"

OUTRIDER_SET_BEGIN
namespace {

constexpr int kBandQueries = 12;  // rows are taken in bands of at least this many queries

struct Call {
  const StepView& step;
  const CacheView& cache;
  const Attention& attention;
  std::span<const Sight> sights;
  Matrix queries;
  Matrix out;
  int group;  // query heads to a cache head
  SoftmaxLayout layout;

  // A tile's queries are its rows' in turn, each with the heads of its group.
  int queries_of(const AttentionTile& tile) const { return tile.rows.size() * group; }

  void finish(const AttentionTile& tile, Matrix states) const {
    for (int r = tile.rows.begin, q = 0; r < tile.rows.end; ++r) {
      for (int h = tile.head * group; h < (tile.head + 1) * group; ++h, ++q) {
        layout.finish(states.row(q), cache.shape.type, out.row(r) + h * layout.width());
      }
    }
  }
};

class TileKernel {
 public:
  TileKernel(const Call& call, const AttentionTile& tile, Workspace& workspace)
      : call_(call),
        tile_(tile),
        entries_(call.cache, call.step.sequences[call.step.rows[tile.rows.begin].sequence],
                 tile.head),
        trunk_(workspace.trunk),
        branch_(workspace.branch),
        band_rows_(divide_up(kBandQueries, call.group)),
        scores_(workspace.scores.reserve<float>((band_rows_ + 1) * call.group * kBlock)),
        branch_scores_(scores_ + band_rows_ * call.group * kBlock) {
    trunk_.configure(call.cache.shape, call.attention.latent_width);
    branch_.configure(call.cache.shape, call.attention.latent_width);
    scale_queries(workspace.inputs);
  }

  // Starts `states` afresh and takes in `positions`, which lie in one segment.
  void run(Range positions, Matrix states) {
    call_.layout.clear(states);
    states_ = states;
    for (base_ = positions.begin / kBlock * kBlock; base_ < positions.end; base_ += kBlock) {
      load_trunk();
      for (int r = tile_.rows.begin; r < tile_.rows.end; r += band_rows_) {
        run_band(tile_.rows.within({r, r + band_rows_}));
      }
      trunk_.finish_fetching();
    }
  }

 private:
  void scale_queries(Scratch& scratch) {
    const Attention& attention = call_.attention;
    const int width = call_.cache.shape.key_width;
    const int padded = round_up(width, kStrip);
    const int count = call_.queries_of(tile_);
    queries_ = {scratch.reserve<float>(count * padded), count, padded, padded};
    float* to = queries_.data;
    for (int r = tile_.rows.begin; r < tile_.rows.end; ++r) {
      float factor = attention.scale;
      if (attention.boost != 0) {
        const int position = call_.step.rows[r].position - call_.cache.shape.first_position;
        const int periods = std::max(position, 0) / attention.boost_period;
        factor *= 1 + attention.boost * std::log(1.F + periods);
      }
      const float* from = call_.queries.row(r) + tile_.head * call_.group * width;
      for (int h = 0; h < call_.group; ++h, from += width, to += padded) {
        for (int c = 0; c < padded; c += kLanes) {
          store(to + c, c < width ? factor * load_up_to(from + c, width - c) : Floats{});
        }
      }
    }
  }

  // The columns of the current block that hold some of `positions`.
  Range columns_of(Range positions) const { return positions.shifted(-base_).within({0, kBlock}); }

  // The part of a per-query matrix that belongs to some of the tile's rows.
  Matrix part(Matrix per_query, Range rows) const {
    return per_query.row_range((rows.begin - tile_.rows.begin) * call_.group,
                               rows.size() * call_.group);
  }

  void list_trunk(Range positions, const std::byte** to) const {
    const Indices& selection = call_.attention.selection;
    if (selection.data == nullptr) return entries_.list(positions, to);
    const int r = tile_.rows.begin;
    for (int i = positions.begin; i < positions.end; ++i) {
      *to++ = entries_.at(call_.step.slot_of(call_.step.rows[r], selection.row(r)[1 + i]));
    }
  }

  // Starts fetching the trunk of the block at `base`.
  void expect(int base) {
    const Range positions = tile_.trunk.within({base, base + kBlock});
    list_trunk(positions, trunk_.upcoming());
    trunk_.expect(positions.size(), queries_.rows);
    expected_ = base;
  }

  void load_trunk() {
    const Range columns = columns_of(tile_.trunk);
    if (columns.empty()) return;
    if (expected_ != base_) {
      expect(base_);
      trunk_.finish_fetching();
    }
    std::copy_n(trunk_.upcoming(), columns.size(), trunk_.entries() + columns.begin);
    expect(base_ + kBlock);
    trunk_.adopt(columns);
    trunk_.transpose_keys(columns);
  }

  // Gathers what a row sees of its own branch in `columns`, from the branch block's column 0 on.
  Range load_branch(int r, Range columns) {
    const Range gathered{0, columns.size()};
    for (int i = 0; i < gathered.end; ++i) {
      const int slot = call_.step.slot_of(call_.step.rows[r], base_ + columns.begin + i);
      branch_.entries()[i] = entries_.at(slot);
    }
    branch_.adopt(gathered);
    return gathered;
  }

  void run_band(Range rows) {
    Range any;
    Range all{0, kBlock};
    for (int r = rows.begin; r < rows.end; ++r) {
      const Range columns = columns_of(call_.sights[r].trunk());
      any = any.around(columns);
      all = all.within(columns);
    }
    if (all.empty()) all = {0, 0};
    const auto scores_of = [&](int r) { return scores_ + (r - rows.begin) * call_.group * kBlock; };

    trunk_.score(part(queries_, rows), any, scores_);
    for (int r = rows.begin; r < rows.end; ++r) start_row(r, scores_of(r), all.begin);
    trunk_.accumulate(scores_, all, part(states_, rows));
    for (int r = rows.begin; r < rows.end; ++r) end_row(r, scores_of(r), all.end);
  }

  // Completes a row's scores, weighs them, and adds the values before column `shared_begin`.
  void start_row(int r, float* scores, int shared_begin) {
    const Sight& sight = call_.sights[r];
    const Range seen = columns_of(sight.seen);
    if (seen.empty()) return;
    if (const Range own = columns_of(sight.branch()); !own.empty()) {
      const Range gathered = load_branch(r, own);
      branch_.transpose_keys(gathered);
      branch_.score(part(queries_, {r, r + 1}), gathered, branch_scores_);
      for (int h = 0; h < call_.group; ++h) {
        std::copy_n(branch_scores_ + h * kBlock, own.size(), scores + h * kBlock + own.begin);
      }
    }
    const Matrix states = part(states_, {r, r + 1});
    for (int h = 0; h < call_.group; ++h)
      call_.layout.weigh(states.row(h), scores + h * kBlock, seen);
    trunk_.accumulate(scores, seen.within({0, shared_begin}), states);
  }

  // Adds a row's values from column `shared_end` on.
  void end_row(int r, const float* weights, int shared_end) {
    const Sight& sight = call_.sights[r];
    const Matrix states = part(states_, {r, r + 1});
    trunk_.accumulate(weights, columns_of(sight.trunk()).within({shared_end, kBlock}), states);
    if (const Range own = columns_of(sight.branch()); !own.empty()) {
      branch_.accumulate(weights + own.begin, load_branch(r, own), states);
    }
  }

  const Call& call_;
  const AttentionTile tile_;
  const HeadEntries entries_;
  EntryBlock& trunk_;
  EntryBlock& branch_;
  const int band_rows_;
  float* const scores_;         // [a band's queries, kBlock]
  float* const branch_scores_;  // [a row's queries, kBlock]
  Matrix queries_;
  Matrix states_;
  int base_ = 0;       // the position of the current block's column 0
  int expected_ = -1;  // the block whose entries are upcoming
};

void run_task(const Call& call, const AttentionPlan::Task& task, float* partials,
              Workspace& workspace) {
  const SoftmaxLayout& layout = call.layout;
  const int queries = call.queries_of(task.tile);
  TileKernel kernel(call, task.tile, workspace);
  if (task.first_partial >= 0) {
    kernel.run(task.positions,
               layout.states(partials + task.first_partial * layout.floats(), queries));
    return;
  }
  auto* memory = workspace.states.reserve<float>(2 * queries * layout.floats());
  const Matrix states = layout.states(memory, queries);
  const Matrix later = layout.states(states.row(queries), queries);
  const int second = segment_end(task.positions.begin);
  kernel.run(task.positions.within({0, second}), states);
  for (int p = second; p < task.positions.end; p = segment_end(p)) {
    kernel.run(task.positions.within({p, segment_end(p)}), later);
    layout.merge(states, later);
  }
  call.finish(task.tile, states);
}

void merge_split(const Call& call, const AttentionPlan::Split& split, float* partials) {
  const SoftmaxLayout& layout = call.layout;
  const int queries = call.queries_of(split.tile);
  const Matrix states = layout.states(partials + split.first_partial * layout.floats(), queries);
  for (int s = 1; s < split.segments; ++s)
    layout.merge(states, states.row_range(s * queries, queries));
  call.finish(split.tile, states);
}

}  // namespace

void VectorBackend::attend(const StepView& step, const CacheView& cache, const Attention& attention,
                           Matrix queries, Matrix out) {
  AttentionPlan& plan = attention_plan_;
  plan.make(step, cache.shape, attention, pool().size());
  const SoftmaxLayout layout(attention.latent_width > 0 ? attention.latent_width
                                                        : cache.shape.value_width);
  const Call call{
      step,  cache, attention, plan.sights(), queries, out, attention.heads / cache.shape.heads,
      layout};
  const std::size_t partial_floats = plan.partials() * layout.floats();
  auto* partials = shared_.reserve<float>(partial_floats);

  const auto tasks = plan.tasks();
  for_each(static_cast<int>(tasks.size()), plan.worth_threads() ? kTaskCost : 0,
           [&](int i, Workspace& workspace) { run_task(call, tasks[i], partials, workspace); });
  const auto splits = plan.splits();
  if (splits.empty()) return;
  for_each(static_cast<int>(splits.size()), partial_floats / splits.size(),
           [&](int i, Workspace&) { merge_split(call, splits[i], partials); });
}

OUTRIDER_SET_END
