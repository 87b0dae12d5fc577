#include "engine/rehearsal.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace outrider {
namespace {

constexpr int kRowsAtOnce = 512;
// The caller bounds the memory, by how much text it rehearses at once.
constexpr std::size_t kNoBudget = std::numeric_limits<std::size_t>::max() / 2;

void reserve(SequenceState& state, int slots) {
  const bool reserved = state.reserve(slots);
  OUTRIDER_ASSERT(reserved);
}

}  // namespace

Rehearsal::Rehearsal(Backend& backend, const Target& target, std::span<const Script> scripts,
                     std::span<const Tap> taps)
    : target_(target),
      scripts_(scripts),
      taps_(taps),
      memory_(backend, kNoBudget, [] { return false; }),
      scratch_(backend),
      kept_(backend) {
  if (taps.empty()) return;
  for (const Script& script : scripts) record_states(script);
}

void Rehearsal::record_states(const Script& script) {
  const int length = static_cast<int>(script.tokens.size());
  const int width = column_of(taps_.back()) + target_.width_of(taps_.back());
  const Matrix states = states_.emplace_back(kept_.take(length, width));
  SequenceState state(target_.layout(), memory_);
  reserve(state, length);
  for (int first = 0; first < length; first += kRowsAtOnce) {
    const int rows = std::min(kRowsAtOnce, length - first);
    Step step;
    for (int i = first; i < first + rows; ++i) step.add_certain(state, script.tokens[i]);
    const Scratch::Scope scope(scratch_);
    scratch_.backend().assign(states.row_range(first, rows),
                              target_.forward(Pass(scratch_, step), taps_).features);
    state.commit(state.end_slot() - 1, scratch_);
  }
}

int Rehearsal::column_of(Tap tap) const {
  int column = 0;
  for (std::size_t i = 0; !same_tap(taps_[i], tap); ++i) column += target_.width_of(taps_[i]);
  return column;
}

// Brings each reader up to the last known token, which the target would not have run yet.
void Rehearsal::observe(const Drafter& drafter, std::span<Reader* const> readers) {
  const std::vector<Tap>& taps = drafter.needs().taps;
  int width = 0;
  for (const Tap tap : taps) width += target_.width_of(tap);
  while (true) {
    std::vector<Observation> observations;
    std::vector<std::pair<std::size_t, int>> rows;  // script and position
    for (Reader* reader : readers) {
      const int first = reader->state.length();
      const int end = std::min<int>(reader->known - 1, first + kRowsAtOnce - std::ssize(rows));
      if (end <= first) continue;
      observations.push_back(
          {&reader->state, std::span(scripts_[reader->script].tokens).first(end)});
      for (int i = first; i < end; ++i) rows.emplace_back(reader->script, i);
    }
    if (rows.empty()) return;

    const Scratch::Scope scope(scratch_);
    const Matrix features = scratch_.take(static_cast<int>(rows.size()), width);
    int column = 0;
    for (const Tap tap : taps) {
      const int recorded = column_of(tap);
      std::vector<const float*> sources;
      for (const auto& [script, i] : rows) sources.push_back(states_[script].row(i) + recorded);
      scratch_.gather(sources, features.columns(column, target_.width_of(tap)));
      column += target_.width_of(tap);
    }
    drafter.observe(scratch_, observations, features);
  }
}

// A chain ends at its first wrong draft, since nothing after it could count.
std::vector<int> Rehearsal::run_round(const Drafter& drafter, int depth,
                                      std::span<Reader* const> readers) {
  std::vector<std::vector<DraftNode>> chains(readers.size());
  std::vector<DraftSequence> sequences;
  std::vector<NodeRef> tips;
  for (int i = 0; i < std::ssize(readers); ++i) {
    const auto known = std::span(scripts_[readers[i]->script].tokens).first(readers[i]->known);
    chains[i].push_back({known.back(), -1, 0});
    sequences.push_back({&readers[i]->state, known, &chains[i], depth});
    tips.push_back({i, 0});
  }
  const Scratch::Scope scope(scratch_);
  const std::unique_ptr<DraftRound> round = drafter.begin_round(scratch_, sequences);
  std::vector<int> accepted(readers.size());
  while (!tips.empty()) {
    std::vector<Ranking> rankings;
    for (const auto scores : round->expand(tips)) rankings.push_back({.logits = scores});
    std::vector<Candidate> best(tips.size());
    scratch_.backend().rank(rankings, best);

    std::vector<NodeRef> next;
    for (std::size_t i = 0; i < tips.size(); ++i) {
      const auto [index, node] = tips[i];
      const auto truth =
          std::span(scripts_[readers[index]->script].tokens).subspan(readers[index]->known);
      if (best[i].token != truth[node]) continue;
      if (++accepted[index] == std::min<int>(depth, std::ssize(truth))) continue;
      chains[index].push_back({best[i].token, node, node + 1});
      next.push_back({index, node + 1});
    }
    tips = std::move(next);
  }
  return accepted;
}

std::vector<std::uint8_t> Rehearsal::count_accepted(const Drafter& drafter, int depth,
                                                    FunctionRef<void(std::size_t)> on_rounds) {
  std::vector<Reader> readers;
  std::vector<std::uint8_t> results;
  for (const Script& script : scripts_) {
    readers.push_back({readers.size(), SequenceState(drafter.layout(), memory_), results.size()});
    reserve(readers.back().state,
            static_cast<int>(script.tokens.size()) + drafter.round_slots(depth, depth));
    results.resize(results.size() + script.rounds.size());
  }
  for (std::size_t round = 0;; ++round) {
    std::vector<Reader*> active;
    for (Reader& reader : readers) {
      const std::vector<int>& rounds = scripts_[reader.script].rounds;
      if (round >= rounds.size()) continue;
      reader.known = rounds[round];
      active.push_back(&reader);
    }
    if (active.empty()) return results;
    observe(drafter, active);
    const std::vector<int> accepted = run_round(drafter, depth, active);
    for (std::size_t i = 0; i < active.size(); ++i) {
      results[active[i]->first_result + round] = static_cast<std::uint8_t>(accepted[i]);
    }
    on_rounds(active.size());
  }
}

}  // namespace outrider
