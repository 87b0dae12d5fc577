#pragma once

#include <cstddef>
#include <cstdint>

// A template comes with a downloaded model and runs on clients' data, so whatever it can spend is
// bounded. Each limit is far above what published templates need.
namespace outrider::jinja {

constexpr std::size_t kMaxSourceBytes = std::size_t{1} << 20;
constexpr int kMaxSyntaxNesting = 100;  // of brackets and blocks
constexpr int kMaxSyntaxHeight = 400;   // of the tree, which a chain such as a + b + c deepens too
constexpr std::size_t kMaxArguments = 256;         // of a call, a filter or a macro
constexpr std::size_t kMaxSpreadArguments = 4096;  // the same, once * and ** are spread

constexpr int kMaxRenderDepth = 1000;    // of nodes being evaluated, through macro calls
constexpr double kMaxRenderSeconds = 5;  // of processor time
constexpr std::size_t kMaxLiveBytes = std::size_t{512} << 20;  // of all values and output at once

constexpr std::size_t kMaxTextBytes = std::size_t{64} << 20;    // of a string, and of the output
constexpr std::size_t kMaxValueBytes = std::size_t{256} << 20;  // of a list or dict, in full
constexpr int kMaxValueDepth = 256;
constexpr std::int64_t kMaxRange = 100'000;  // as in Jinja's sandbox

}  // namespace outrider::jinja
