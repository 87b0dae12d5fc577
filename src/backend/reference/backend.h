#pragma once

#include "ops/backend.h"

namespace outrider::reference {

// Each group of ops is defined in the file that its comment names.
class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(Precision precision) : precision_(precision) {}

  std::string description() const override { return "reference"; }
  Precision precision() const override { return precision_; }

  // memory.cpp
  Buffer allocate(std::size_t bytes) override;
  void upload(void* to, const void* from_host, std::size_t bytes) override;
  void download(void* to_host, const void* from, std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void zero(void* to, std::size_t bytes) override;
  void assign(Matrix to, Matrix from) override;
  void copy_rows(std::span<const RowCopy> copies, int width) override;
  void spread(Matrix in, const Token* columns, Matrix out) override;

  // weights.cpp
  std::unique_ptr<Weight> pack(const StoredMatrix& stored, Quantization quantization) override;
  void embed(const Weight& table, std::span<const Token> tokens, Matrix out) override;
  void linear(std::span<const Projection> projections) override;
  void experts(const Experts& experts, const ExpertChoice& choice, Matrix in, Matrix out,
               bool accumulate) override;
  void rescore_best(Matrix scores, int count, const Weight& codebook, Matrix queries) override;

  // rowwise.cpp
  void norm(const Normalization& normalization) override;
  void activate(Matrix gate, Matrix up, const Activation& activation, Matrix out) override;
  void add(Matrix x, Matrix y, float factor) override;
  void multiply(Matrix x, Matrix gates, Gate f) override;
  void scale(Matrix x, float scale, float cap) override;
  void rotate(const StepView& step, const Rotary& rotary, Matrix x) override;

  // attention.cpp
  void store(const StepView& step, const CacheView& cache, Matrix keys, Matrix values,
             const HeadPreparation& preparation) override;
  void attend(const StepView& step, const CacheView& cache, const Attention& attention,
              Matrix queries, Matrix out) override;
  void move_slots(const CacheShape& shape, std::size_t offset,
                  std::span<const SlotMove> moves) override;
  void pool_keys(const StepView& step, const CacheView& members, const float* bias, int pool,
                 const CacheView& pooled) override;
  void select_keys(const StepView& step, const CacheView& pooled, int pool, int count,
                   Matrix queries, Matrix head_weights, Indices selection) override;

  // recurrences.cpp
  void convolve(const StepView& step, const Convolution& convolution, Matrix in,
                Matrix out) override;
  void delta_rule(const StepView& step, const DeltaRule& rule, Matrix qkv, Matrix decay,
                  Matrix beta, Matrix out) override;
  void convolve_block(const StepView& step, const BlockConvolution& convolution, Matrix dynamic,
                      Matrix in, Matrix out) override;

  // streams.cpp
  void weigh_streams(const StreamMixing& mixing, Matrix weights) override;
  void read_streams(Matrix streams, Matrix weights, Matrix out) override;
  void write_streams(Matrix streams, Matrix weights, Matrix update) override;

  // sampling.cpp
  void rank(std::span<const Ranking> rankings, std::span<Candidate> best) override;
  void summarize(std::span<const LogitQuery> queries, std::span<LogitSummary> out) override;

 private:
  Precision precision_;
};

}  // namespace outrider::reference
