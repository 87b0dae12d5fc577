#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/journal.h"
#include "engine/options.h"
#include "engine/sequence.h"
#include "engine/state_store.h"
#include "engine/token_source.h"
#include "pairing/drafter.h"

namespace outrider {

// Everything that can propose a token, and the limits that hold under any policy.
class DraftSources {
 public:
  DraftSources(Backend& backend, const Drafter* drafter, const StateStore& store,
               const EngineOptions& options, Journal& journal);

  // A measured time must pass through it before it steers anything.
  Journal& journal() const { return journal_; }

  void add(std::unique_ptr<TokenSource> source) { sources_.push_back(std::move(source)); }
  const Drafter* drafter() const { return drafter_; }
  int source_count() const { return static_cast<int>(sources_.size()); }
  bool empty() const { return drafter_ == nullptr && sources_.empty(); }
  int deepest_guess() const;

  // How deep any draft may go, and how deep the drafter's: 0 if it rests.
  int depth_limit(const Sequence& sequence) const;
  int drafter_depth_limit(const Sequence& sequence);

  // Adds every source's guesses to the tree, without those that its constraint forbids.
  void add_guesses(Sequence& sequence, int depth, bool may_branch);
  void add_forced(Sequence& sequence, int depth);

  // Shows the drafter the committed tokens of sequences whose slots are reserved.
  void observe(Scratch& scratch, std::span<Sequence* const> sequences, Matrix features);

  // The drafter's round over some sequences. It lasts one scratch scope.
  class Pass {
   public:
    Pass(DraftSources& sources, Scratch& scratch, std::span<Sequence* const> sequences,
         std::span<const int> depths);
    // Gives each node its Expansion.
    void expand(std::span<const NodeRef> nodes);
    // Finds or adds the node of one of an expansion's candidates.
    int add_child(NodeRef parent, int candidate);

   private:
    using Candidates = decltype(Expansion::candidates);

    // Asks for the rankings of the depths below the roots, where no draft can change them.
    void rank_depths_ahead(RankingBatch& batch, std::vector<Candidates*>& results);
    const Candidates* ranked_ahead(NodeRef node) const;
    void add_log_sums(std::span<const NodeRef> nodes,
                      std::span<const std::span<const float>> scores);

    DraftSources& sources_;
    Scratch::Scope scope_;
    std::span<Sequence* const> sequences_;
    std::vector<DraftSequence> views_;
    std::unique_ptr<DraftRound> round_;
    std::vector<std::vector<Candidates>> ahead_;  // by sequence, then from depth 1
  };

  // Warns, once, of a drafter that is hardly ever right.
  void check_acceptance(const Sequence& sequence, Token truth);
  void finish(const Sequence& sequence);
  void forget();
  double drafter_seconds() const { return drafter_seconds_; }

 private:
  Backend& backend_;
  const Drafter* drafter_;
  const StateStore& store_;
  Journal& journal_;
  int max_context_;
  std::vector<std::unique_ptr<TokenSource>> sources_;
  double drafter_seconds_ = 0;
  bool told_of_rest_ = false;
  int first_drafts_ = 0;
  int first_drafts_right_ = 0;
};

}  // namespace outrider
