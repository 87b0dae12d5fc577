// The ops on rows of scores, other than rank.

#include <algorithm>
#include <vector>

#include "backend/cuda/backend.h"
#include "backend/cuda/matmul/read_weight.h"
#include "backend/cuda/sampling/chunk.h"

namespace outrider::cuda {
namespace {

struct SummaryRequest {
  const float* logits;
  int size;
  Token token;
};

struct ChunkSummary {
  double sum;  // of exp(logit - largest)
  float largest;
  float logit;  // the token's
  int larger;
};

struct SummarizeChunks {
  static constexpr const char* kName = "summarize";
  static constexpr int kThreads = kChunkThreads;
  static constexpr int kWarps = kThreads / kWarpSize;
  const SummaryRequest* requests;
  ChunkSummary* summaries;  // [rows, chunks]

  OUTRIDER_DEVICE void run() const {
    const SummaryRequest request = requests[block_x()];
    ChunkSummary* warps = shared_as<ChunkSummary>();
    float logits[kThreadScores];
    load_chunk(logits, request.logits, request.size);
    ChunkSummary own{0, -INFINITY, request.logits[request.token], 0};
#pragma unroll
    for (const float logit : logits) own.largest = fmaxf(own.largest, logit);
    own.largest = warp_max(own.largest);
    if (lane_index() == 0) warps[warp_index()].largest = own.largest;
    sync_block();
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) own.largest = fmaxf(own.largest, warps[warp].largest);
#pragma unroll
    for (const float logit : logits) {
      if (logit > -INFINITY) own.sum += expf(logit - own.largest);
      own.larger += logit > own.logit;
    }
    own.sum = warp_sum(own.sum);
    own.larger = warp_sum(own.larger);
    if (lane_index() == 0) {
      warps[warp_index()].sum = own.sum;
      warps[warp_index()].larger = own.larger;
    }
    sync_block();
    if (thread_index() != 0) return;
    for (int warp = 1; warp < kWarps; ++warp) {
      own.sum += warps[warp].sum;
      own.larger += warps[warp].larger;
    }
    summaries[block_x() * grid_y() + block_y()] = own;
  }
};

LogitSummary combine(std::span<const ChunkSummary> chunks) {
  double largest = -INFINITY;
  for (const ChunkSummary& chunk : chunks) largest = std::max<double>(largest, chunk.largest);
  double sum = 0;
  int rank = 1;
  for (const ChunkSummary& chunk : chunks) {
    if (chunk.largest > -INFINITY) sum += chunk.sum * std::exp(chunk.largest - largest);
    rank += chunk.larger;
  }
  return {chunks.front().logit, static_cast<float>(largest + std::log(sum)), rank};
}

// Moves the best scores to the shortlists, and leaves minus infinity everywhere.
struct TakeBest {
  static constexpr const char* kName = "rescore_best (sift)";
  static constexpr int kThreads = kChunkThreads;
  Matrix scores;
  int count;
  Shortlists lists;

  OUTRIDER_DEVICE void run() const {
    float* row = row_of(scores, block_x());
    float own[kThreadScores];
    load_chunk(own, row, scores.cols);
    shortlist_chunk(lists, *shared_as<Selector>(), count, own,
                    [&](int item) { return key_of(row[column_of(item)], column_of(item)); });
#pragma unroll
    for (int i = 0; i < kThreadScores; ++i) {
      if (column_of(i) < scores.cols) row[column_of(i)] = -INFINITY;
    }
  }
};

// The blocks of a row all find its cutoff, and share out the columns that pass.
struct Rescore {
  static constexpr const char* kName = "rescore_best";
  static constexpr int kThreads = 512;
  static constexpr int kWarps = kThreads / kWarpSize;
  Matrix scores;
  int count;
  Shortlists lists;
  PackedView codebook;
  Matrix queries;

  struct Memory {
    Selector selector;
    Key passed[kThreads];
    float sums[kWarps];
    int passed_count;
  };

  OUTRIDER_DEVICE void run() const {
    Memory& memory = *shared_as<Memory>();
    const Key* keys = lists.of(block_x());
    const int size = lists.sizes[block_x()];
    if (thread_index() == 0) memory.passed_count = 0;
    const Key cutoff = memory.selector.cutoff<kThreads>(keys, size, count);
    int done = 0;
    for (int first = block_y(); first < size; first += kThreads * grid_y()) {
      sync_block();
      const int i = first + thread_index() * grid_y();
      if (i < size && keys[i] >= cutoff) {
        memory.passed[atomic_add(&memory.passed_count, 1) - done] = keys[i];
      }
      sync_block();
      const int passed = memory.passed_count - done;
      for (int k = 0; k < passed; ++k) rescore(memory.passed[k], memory.sums);
      done += passed;
    }
  }

  OUTRIDER_DEVICE void rescore(Key key, float* sums) const {
    const float* query = row_of(queries, block_x());
    float sum = 0;
#pragma unroll 4
    for (int c = thread_index(); c < queries.cols; c += kThreads) {
      sum = fmaf(weight_at(codebook, index_of(key), c), query[c], sum);
    }
    sum = warp_sum(sum);
    if (lane_index() == 0) sums[warp_index()] = sum;
    sync_block();
    if (thread_index() == 0) {
      for (int warp = 1; warp < kWarps; ++warp) sum += sums[warp];
      row_of(scores, block_x())[index_of(key)] = score_of(key) + sum;
    }
    sync_block();
  }
};

struct Forbid {
  static constexpr const char* kName = "spread (fill)";
  static constexpr int kThreads = kChunkThreads;
  Matrix out;

  OUTRIDER_DEVICE void run() const {
#pragma unroll
    for (int i = 0; i < kThreadScores; ++i) {
      if (column_of(i) < out.cols) row_of(out, block_x())[column_of(i)] = -INFINITY;
    }
  }
};

struct Scatter {
  static constexpr const char* kName = "spread";
  static constexpr int kThreads = 256;
  Matrix in;
  const Token* columns;
  Matrix out;

  OUTRIDER_DEVICE void run() const {
    const int i = block_y() * kThreads + thread_index();
    if (i < in.cols) row_of(out, block_x())[columns[i]] = row_of(in, block_x())[i];
  }
};

}  // namespace

void CudaBackend::summarize(std::span<const LogitQuery> queries, std::span<LogitSummary> out) {
  if (queries.empty()) return;
  std::vector<SummaryRequest> requests;
  int chunks = 0;
  for (const auto& [logits, token] : queries) {
    requests.push_back({logits.data(), static_cast<int>(logits.size()), token});
    chunks = std::max(chunks, divide_up(requests.back().size, kChunkScores));
  }
  std::vector<ChunkSummary> summaries(queries.size() * chunks);
  Scratch scratch(device_);
  const SummarizeChunks kernel{device_.stage<SummaryRequest>(requests),
                               scratch.take<ChunkSummary>(summaries.size())};
  launch(device_, kernel, {static_cast<int>(queries.size()), chunks},
         SummarizeChunks::kWarps * sizeof(ChunkSummary));
  device_.download(summaries.data(), kernel.summaries, summaries.size() * sizeof(ChunkSummary));
  for (std::size_t r = 0; r < queries.size(); ++r) {
    out[r] = combine(std::span(summaries).subspan(r * chunks, chunks));
  }
}

void CudaBackend::rescore_best(Matrix scores, int count, const Weight& codebook, Matrix queries) {
  if (scores.rows == 0) return;
  Scratch scratch(device_);
  const int at_once = Shortlists::batch_rows(scores.rows, scores.cols);
  Key* keys = scratch.take<Key>(std::size_t{1} * at_once * scores.cols);
  int* sizes = scratch.take<int>(scores.rows);
  device_.zero(sizes, scores.rows * sizeof(int));
  for (int first = 0; first < scores.rows; first += at_once) {
    const int rows = std::min(at_once, scores.rows - first);
    const Matrix batch = scores.row_range(first, rows);
    const Shortlists lists{keys, sizes + first, scores.cols};
    launch(device_, TakeBest{batch, count, lists}, {rows, divide_up(scores.cols, kChunkScores)},
           sizeof(Selector));
    const int sharing = std::min(count, divide_up(2 * device_.facts().multiprocessors, rows));
    launch(device_, Rescore{batch, count, lists, view_of(codebook), queries.row_range(first, rows)},
           {rows, sharing}, sizeof(Rescore::Memory));
  }
}

void CudaBackend::spread(Matrix in, const Token* columns, Matrix out) {
  launch(device_, Forbid{out}, {in.rows, divide_up(out.cols, kChunkScores)});
  launch(device_, Scatter{in, columns, out}, {in.rows, divide_up(in.cols, Scatter::kThreads)});
}

}  // namespace outrider::cuda
