#pragma once

#include <cstddef>
#include <span>

namespace outrider {

// What joins the ranks that share one model. Every rank makes the same calls in the same order,
// from the thread that calls its back end.
//
// It only moves bytes. A library's all-reduce picks its order of addition by the size of the
// message, which would make a row's bits depend on the number of rows, so layers gather and add.
class Collective {
 public:
  // Up to this many bytes in all, an exchange costs more in delay than in traffic.
  static constexpr std::size_t kSmallBytes = 8 << 20;

  virtual ~Collective() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // `pieces` is size() pieces of `piece_bytes` in the back end's memory, of which this rank has
  // written number rank(). Fills in the others' pieces, in order with the back end's ops.
  // `piece_bytes` is a positive multiple of 4, and the same on every rank.
  virtual void all_gather(void* pieces, std::size_t piece_bytes) = 0;

  // Both arrays are size() such pieces, and lie apart. Piece n of `sent` goes to rank n, and piece
  // n of `received` comes from it.
  virtual void all_to_all(const void* sent, void* received, std::size_t piece_bytes) = 0;

  // Memory of the back end's, if there is any, at whose start all_gather() is quickest. It is of
  // one size on every rank, and holds the pieces of one all-gather at a time.
  virtual std::span<std::byte> own_memory() { return {}; }
};

}  // namespace outrider
