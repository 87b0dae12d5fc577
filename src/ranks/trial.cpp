#include "ranks/trial.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace outrider::ranks {
namespace {

using Words = std::vector<std::uint32_t>;

constexpr std::size_t kPieceWords = 1 << 16;
constexpr std::size_t kPieceBytes = kPieceWords * sizeof(std::uint32_t);

Words all_pieces(const Collective& collective) {
  Words words(kPieceWords * collective.size());
  std::iota(words.begin(), words.end(), 1U);
  return words;
}

void gather_afresh(Collective& collective, Backend& backend, std::byte* pieces) {
  const int rank = collective.rank();
  backend.zero(pieces, kPieceBytes * collective.size());
  backend.upload(pieces + rank * kPieceBytes, &all_pieces(collective)[rank * kPieceWords],
                 kPieceBytes);
  collective.all_gather(pieces, kPieceBytes);
}

bool holds(Backend& backend, const std::byte* memory, const Words& expected) {
  Words words(expected.size());
  backend.download(words.data(), memory, words.size() * sizeof words[0]);
  return words == expected;
}

}  // namespace

bool passes_first_exchanges(Collective& collective, Backend& backend) {
  const Words all = all_pieces(collective);
  const Buffer pieces = backend.allocate(kPieceBytes * collective.size());
  gather_afresh(collective, backend, pieces.get());
  if (!holds(backend, pieces.get(), all)) return false;
  if (collective.size() <= 2) return true;  // two ranks only ever gather

  const Buffer received = backend.allocate(kPieceBytes * collective.size());
  backend.zero(received.get(), kPieceBytes * collective.size());
  collective.all_to_all(pieces.get(), received.get(), kPieceBytes);
  Words own_from_each(all.size());
  for (std::size_t at = 0; at < all.size(); at += kPieceWords) {
    std::copy_n(&all[collective.rank() * kPieceWords], kPieceWords, &own_from_each[at]);
  }
  return holds(backend, received.get(), own_from_each);
}

bool passes_repeated_gathers(Collective& collective, Backend& backend) {
  constexpr int kRounds = 6;  // one to record the call, three to make a graph, and two replays
  const std::span<std::byte> memory = collective.own_memory();
  if (memory.size() < kPieceBytes * collective.size()) return true;
  bool intact = true;
  for (int round = 0; round < kRounds; ++round) {
    // Twice, since a graph needs four launches, and a step's holds one recording many times.
    gather_afresh(collective, backend, memory.data());
    gather_afresh(collective, backend, memory.data());
    intact &= holds(backend, memory.data(), all_pieces(collective));
  }
  return intact;
}

}  // namespace outrider::ranks
