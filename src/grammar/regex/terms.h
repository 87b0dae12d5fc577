#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "grammar/budget.h"
#include "grammar/regex/dfa.h"
#include "grammar/tables.h"

namespace outrider::grammar {

using Term = std::uint32_t;

// Regular expressions with assertions, each stored once. An automaton's states are the derivatives
// of a term: what the rest of a text must match, once some characters have been read.
class Terms {
 public:
  static constexpr Term kNothing = 0;
  static constexpr Term kEmpty = 1;
  static constexpr Term kAnything = 2;
  static constexpr Term kStart = 3;

  explicit Terms(Budget& budget);

  Term one_of(const CharSet& characters);
  Term then(Term first, Term second);
  Term either(std::vector<Term> choices);
  Term repeat(Term term, std::uint32_t min, std::uint32_t max);
  // Matches no text, and only where all the rest of the text matches `rest`.
  Term ahead(Term rest);
  // `\b`, or `\B`. Beside a character that only some dialects take for a letter, it is `in_doubt`.
  Term word_boundary(bool is_wanted, bool in_doubt);
  // Of a whole text, or of the operand of ahead().
  Term negated(Term term);

  DfaPtr automaton(Term whole_text);

 private:
  enum Kind : std::uint32_t {
    kNoText,
    kEmptyText,
    kAnyText,
    kAtStart,
    kSet,       // an index into sets_
    kThen,      // two terms
    kEither,    // terms
    kBoth,      // terms
    kNot,       // a term
    kRepeat,    // a term, min and max
    kAhead,     // a term
    kBoundary,  // the arguments of word_boundary()
  };
  enum Neighbour : std::uint8_t { kEdge, kWord, kOther, kDisputed };

  // Between two characters. `next` stands for all that no set tells from it.
  struct Place {
    Neighbour before;
    Neighbour after;
    char32_t next;
  };

  Term make(Kind kind, std::span<const std::uint32_t> operands);
  Term make(Kind kind, std::initializer_list<std::uint32_t> operands);
  Kind kind(Term term) const { return static_cast<Kind>(nodes_[term][0]); }
  // Stays valid as terms are added.
  std::span<const std::uint32_t> operands(Term term) const {
    return std::span(nodes_[term]).subspan(1);
  }
  void flatten(Kind joint, std::vector<Term>& terms);
  Term both(std::vector<Term> terms);
  bool covers(Term wider, Term narrower) const;

  Term derivative(Term term, Place place);
  Term after_reading(Term head, Term tail, Place place);
  Term after_skipping(Term head, Place place);
  bool matches_at_end(Term term, Neighbour before);
  bool is_boundary(Term term, Neighbour before, Neighbour after) const;
  Neighbour neighbour(char32_t code) const;

  Budget& budget_;
  Interner<std::vector<std::uint32_t>> nodes_;  // a kind, then its operands
  std::vector<std::uint64_t> outlines_;         // equal for terms that differ only in counts
  std::map<CharSet, std::uint32_t> set_numbers_;
  std::vector<const CharSet*> sets_;
  Memo derivatives_;
  bool has_boundaries_ = false;
};

}  // namespace outrider::grammar
