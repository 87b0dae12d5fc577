#include "grammar/regex/terms.h"

#include <algorithm>
#include <utility>

#include "grammar/limits.h"

namespace outrider::grammar {
namespace {

// Characters that no set tells apart have the same `example`.
struct Stretch {
  CharRange range;
  char32_t example;
};

std::vector<Stretch> alphabet_of(const std::vector<const CharSet*>& sets, Budget& budget) {
  std::vector<char32_t> cuts{0, kFirstHighSurrogate, kLastSurrogate + 1, kLastCode + 1};
  for (const CharSet* set : sets) {
    for (const auto [low, high] : set->ranges()) cuts.insert(cuts.end(), {low, high + 1});
  }
  std::ranges::sort(cuts);
  cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());

  Interner<std::vector<std::uint32_t>> memberships;
  std::vector<char32_t> examples;
  std::vector<Stretch> alphabet;
  for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
    if (cuts[i] == kFirstHighSurrogate) continue;
    budget.spend(sets.size());
    std::vector<std::uint32_t> holders;
    for (std::uint32_t set = 0; set < sets.size(); ++set) {
      if (sets[set]->contains(cuts[i])) holders.push_back(set);
    }
    const std::uint32_t number = memberships.add(std::move(holders));
    if (number == examples.size()) examples.push_back(cuts[i]);
    alphabet.push_back({{cuts[i], cuts[i + 1] - 1}, examples[number]});
  }
  return alphabet;
}

}  // namespace

Terms::Terms(Budget& budget) : budget_(budget) {
  for (const Kind constant : {kNoText, kEmptyText, kAnyText, kAtStart}) make(constant, {});
}

Term Terms::make(Kind kind, std::initializer_list<std::uint32_t> operands) {
  return make(kind, std::span(operands));
}

Term Terms::make(Kind kind, std::span<const std::uint32_t> operands) {
  budget_.spend(4 + operands.size());
  std::vector<std::uint32_t> node(1 + operands.size(), kind);
  std::ranges::copy(operands, node.begin() + 1);
  const Term term = nodes_.add(std::move(node));
  if (term < outlines_.size()) return term;
  budget_.spend(16);
  outlines_.push_back(kind == kRepeat ? mixed(kRepeat, paired(operands[0], 0))
                      : kind == kThen
                          ? mixed(hash_of(outlines_[operands[0]]), outlines_[operands[1]])
                          : hash_of(term));
  return term;
}

Term Terms::one_of(const CharSet& characters) {
  budget_.spend(2 * characters.ranges().size());
  const auto [entry, is_new] = set_numbers_.emplace(characters, sets_.size());
  if (is_new) sets_.push_back(&entry->first);
  return make(kSet, {entry->second});
}

Term Terms::then(Term first, Term second) {
  if (first == kNothing || second == kNothing) return kNothing;
  if (first == kEmpty) return second;
  if (second == kEmpty) return first;
  return make(kThen, {first, second});
}

Term Terms::repeat(Term term, std::uint32_t min, std::uint32_t max) {
  if (max == 0 || term == kEmpty) return kEmpty;
  return min == 1 && max == 1 ? term : make(kRepeat, {term, min, max});
}

Term Terms::ahead(Term rest) { return make(kAhead, {rest}); }

Term Terms::word_boundary(bool is_wanted, bool in_doubt) {
  if (!std::exchange(has_boundaries_, true)) {
    one_of(CharSet::unicode_class('w'));
    one_of(CharSet::of(0, 0x7F));
  }
  return make(kBoundary, {is_wanted, in_doubt});
}

Term Terms::negated(Term term) {
  if (term == kNothing) return kAnything;
  return term == kAnything ? kNothing : make(kNot, {term});
}

void Terms::flatten(Kind joint, std::vector<Term>& terms) {
  for (std::size_t i = 0, count = terms.size(); i < count; ++i) {
    if (kind(terms[i]) != joint) continue;
    const std::span<const Term> parts = operands(terms[i]);
    terms[i] = parts.front();
    terms.insert(terms.end(), parts.begin() + 1, parts.end());
  }
  budget_.spend(terms.size());
  std::ranges::sort(terms, {}, [&](Term term) { return std::pair(outlines_[term], term); });
  terms.erase(std::ranges::unique(terms).begin(), terms.end());
}

// Dropping covered choices keeps the states of `(\w+\s?){1,100}` to one for each count.
Term Terms::either(std::vector<Term> choices) {
  std::erase(choices, kNothing);
  if (choices.size() <= 1) return choices.empty() ? kNothing : choices[0];
  if (std::ranges::count(choices, kAnything) > 0) return kAnything;
  flatten(kEither, choices);
  std::vector<Term> kept;
  std::size_t first_alike = 0;
  for (const Term choice : choices) {
    if (!kept.empty() && outlines_[kept.back()] != outlines_[choice]) first_alike = kept.size();
    const auto alike = std::span(kept).subspan(first_alike);
    budget_.spend(alike.size());
    if (std::ranges::any_of(alike, [&](Term other) { return covers(other, choice); })) continue;
    kept.resize(kept.size() - std::ranges::remove_if(alike, [&](Term other) {
                                return covers(choice, other);
                              }).size());
    kept.push_back(choice);
  }
  return kept.size() == 1 ? kept[0] : make(kEither, kept);
}

Term Terms::both(std::vector<Term> terms) {
  std::erase(terms, kAnything);
  if (terms.size() <= 1) return terms.empty() ? kAnything : terms[0];
  if (std::ranges::count(terms, kNothing) > 0) return kNothing;
  flatten(kBoth, terms);
  // Multiplied out, or a lookahead in a loop would nest deeper with each character.
  for (Term& term : terms) {
    const std::span<const Term> choices = operands(term);
    const auto is_joint = [&](Term choice) { return kind(choice) == kBoth; };
    if (kind(term) != kEither || std::ranges::none_of(choices, is_joint)) continue;
    std::vector<Term> products;
    for (const Term choice : choices) {
      term = choice;
      products.push_back(both(terms));
    }
    return either(std::move(products));
  }
  return terms.size() == 1 ? terms[0] : make(kBoth, terms);
}

// Whether the two differ only in counts, and `wider` allows all of those of `narrower`.
bool Terms::covers(Term wider, Term narrower) const {
  const auto covers_counts = [&](Term a, Term b, bool anything_follows) {
    if (a == b) return true;
    if (kind(a) != kRepeat || kind(b) != kRepeat) return false;
    const auto x = operands(a);
    const auto y = operands(b);
    return x[0] == y[0] && x[1] <= y[1] && (anything_follows || x[2] >= y[2]);
  };
  while (wider != narrower && kind(wider) == kThen && kind(narrower) == kThen) {
    const auto x = operands(wider);
    const auto y = operands(narrower);
    if (!covers_counts(x[0], y[0], x[1] == kAnything)) return false;
    wider = x[1];
    narrower = y[1];
  }
  return covers_counts(wider, narrower, false);
}

Term Terms::derivative(Term term, Place place) {
  if (term <= kAnything) return term == kAnything ? kAnything : kNothing;
  const std::uint64_t key = paired(term, place.next << 2 | place.before);
  if (const auto known = derivatives_.find(key)) return *known;
  budget_.spend(8);
  const std::span<const Term> parts = operands(term);
  const auto each = [&] {
    budget_.spend(parts.size());
    std::vector<Term> derived;
    for (const Term part : parts) derived.push_back(derivative(part, place));
    return derived;
  };
  switch (kind(term)) {
    case kEither:
      return derivatives_.keep(key, either(each()));
    case kBoth:
      return derivatives_.keep(key, both(each()));
    case kNot:
      return derivatives_.keep(key, negated(derivative(parts[0], place)));
    case kThen: {
      Term skipped = after_skipping(parts[0], place);
      if (skipped != kNothing) skipped = both({skipped, derivative(parts[1], place)});
      return derivatives_.keep(key, either({after_reading(parts[0], parts[1], place), skipped}));
    }
    default:
      return derivatives_.keep(key, after_reading(term, kEmpty, place));
  }
}

// What the rest must match if `head`, which `tail` follows, reads the next character.
Term Terms::after_reading(Term head, Term tail, Place place) {
  budget_.spend(1);
  const std::span<const std::uint32_t> parts = operands(head);
  const auto or_after_skipping = [&](Term read, Term skipped, Term reader, auto rest) {
    const Term condition = after_skipping(skipped, place);
    if (condition == kNothing) return read;
    return either({read, both({condition, after_reading(reader, rest(), place)})});
  };
  switch (kind(head)) {
    case kAnyText:
      return then(kAnything, tail);
    case kSet:
      return sets_[parts[0]]->contains(place.next) ? tail : kNothing;
    case kThen:
      if (kind(parts[0]) == kSet && !sets_[operands(parts[0])[0]]->contains(place.next)) {
        return kNothing;  // the usual case, for which no term need be made
      }
      return or_after_skipping(after_reading(parts[0], then(parts[1], tail), place), parts[0],
                               parts[1], [&] { return tail; });
    case kEither: {
      std::vector<Term> choices;
      for (const Term part : parts) choices.push_back(after_reading(part, tail, place));
      return either(std::move(choices));
    }
    case kRepeat: {
      const std::uint32_t max = parts[2] == kUnbounded ? kUnbounded : parts[2] - 1;
      const auto rest = [&](std::uint32_t min) { return then(repeat(parts[0], min, max), tail); };
      if (parts[1] <= 1) return after_reading(parts[0], rest(0), place);
      // Empty rounds here can make up for the minimum.
      return or_after_skipping(after_reading(parts[0], rest(parts[1] - 1), place), parts[0],
                               parts[0], [&] { return rest(0); });
    }
    default:
      return kNothing;
  }
}

// What the text after the next character must match for `head` to match nothing here.
Term Terms::after_skipping(Term head, Place place) {
  budget_.spend(1);
  const std::span<const std::uint32_t> parts = operands(head);
  switch (kind(head)) {
    case kEmptyText:
    case kAnyText:
      return kAnything;
    case kAtStart:
      return place.before == kEdge ? kAnything : kNothing;
    case kBoundary:
      return is_boundary(head, place.before, place.after) ? kAnything : kNothing;
    case kAhead:
      return derivative(parts[0], place);
    case kRepeat:
      return parts[1] == 0 ? kAnything : after_skipping(parts[0], place);
    case kThen: {
      const Term first = after_skipping(parts[0], place);
      return first == kNothing ? kNothing : both({first, after_skipping(parts[1], place)});
    }
    case kEither: {
      std::vector<Term> choices;
      for (const Term part : parts) choices.push_back(after_skipping(part, place));
      return either(std::move(choices));
    }
    default:
      return kNothing;
  }
}

bool Terms::matches_at_end(Term term, Neighbour before) {
  budget_.spend(1);
  const std::span<const std::uint32_t> parts = operands(term);
  const auto matches = [&](Term part) { return matches_at_end(part, before); };
  switch (kind(term)) {
    case kEmptyText:
    case kAnyText:
      return true;
    case kAtStart:
      return before == kEdge;
    case kBoundary:
      return is_boundary(term, before, kEdge);
    case kThen:
    case kBoth:
    case kAhead:
      return std::ranges::all_of(parts, matches);
    case kEither:
      return std::ranges::any_of(parts, matches);
    case kNot:
      return !matches(parts[0]);
    case kRepeat:
      return parts[1] == 0 || matches(parts[0]);
    default:
      return false;
  }
}

bool Terms::is_boundary(Term term, Neighbour before, Neighbour after) const {
  if (before == kDisputed || after == kDisputed) return operands(term)[1] != 0;
  return ((before == kWord) != (after == kWord)) == (operands(term)[0] != 0);
}

Terms::Neighbour Terms::neighbour(char32_t code) const {
  if (!has_boundaries_ || !CharSet::unicode_class('w').contains(code)) return kOther;
  return code < 0x80 ? kWord : kDisputed;
}

DfaPtr Terms::automaton(Term whole_text) {
  const std::vector<Stretch> alphabet = alphabet_of(sets_, budget_);
  Interner<std::uint64_t> found;
  found.add(paired(whole_text, whole_text == kAnything ? kOther : kEdge));
  std::vector<Dfa::State> states;
  while (states.size() < found.size()) {
    check_state_count(found.size());
    budget_.spend(16 + 2 * alphabet.size());
    const Term term = found[states.size()] >> 32;
    const auto before = static_cast<Neighbour>(found[states.size()]);
    Dfa::State state{matches_at_end(term, before)};
    for (const auto [range, example] : alphabet) {
      const Neighbour after = neighbour(example);
      const Term rest = derivative(term, {before, after, example});
      if (rest == kNothing) continue;
      state.add(range.low, range.high, found.add(paired(rest, rest == kAnything ? kOther : after)));
    }
    states.push_back(std::move(state));
  }
  return std::make_shared<Dfa>(std::move(states));
}

}  // namespace outrider::grammar
