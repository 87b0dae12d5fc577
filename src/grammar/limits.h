#pragma once

#include <cstddef>

// What a request's grammar may cost. docs/limits.md lists them.

namespace outrider {

constexpr std::size_t kMaxSourceBytes = 256 << 10;  // of one schema, grammar, tag or choice list
constexpr std::size_t kMaxPatternBytes = 4 << 10;
constexpr int kMaxLiteralBytes = 4 << 10;
constexpr std::size_t kMaxEbnfBytes = 4 << 20;  // made from all of a request's schemas
constexpr int kMaxNesting = 32;                 // of subschemas, and of brackets in a pattern
constexpr int kMaxSubschemas = 4096;            // in one schema
constexpr int kMaxReferences = 256;             // distinct targets in one schema
constexpr int kMaxReferenceNesting = 1024;      // the depths of those targets, summed
constexpr int kMaxProperties = 256;             // of one object
constexpr int kMaxCountedProperties = 64;       // of one with minProperties or maxProperties
constexpr std::size_t kMaxNameBytes = 256;      // of a property
constexpr int kMaxEnumValues = 2048;            // or choices
constexpr int kMaxQuantifiers = 128;            // in one pattern
constexpr int kMaxGrammarRules = 2048;
constexpr int kMaxGrammarOperators = 4096;  // in a grammar that can hold patterns
constexpr int kMaxGrammarStates = 200'000;
constexpr int kMaxOpenGrammarStates = 4'000;

}  // namespace outrider
