#pragma once

#include <cstdint>

#include "backend/cpu/matmul/codes.h"

// Dot products of each lane's four unsigned bytes with four inputs. All are exact. A Dot gives:
//   Code, kLargest        the type and range of an input
//   Weights, unpack()     the four bytes, made ready once for all rows
//   start, add, finish    a sum over one group of columns, which starts from an even offset
OUTRIDER_SET_BEGIN

#if defined(OUTRIDER_AVX512)
using Native = __m512i;
#define OUTRIDER_X86(name) _mm512_##name
#elif defined(OUTRIDER_AVX2)
using Native = __m256i;
#define OUTRIDER_X86(name) _mm256_##name
#endif

// Replaces each byte, which is below 16, by that entry of the table. The table repeats every 16.
OUTRIDER_INLINE Words look_up(Words table, Words indices) {
#if defined(OUTRIDER_NEON)
  return as<Words>(vqtbl1q_u8(as<uint8x16_t>(table), as<uint8x16_t>(indices)));
#else
  return as<Words>(OUTRIDER_X86(shuffle_epi8)(as<Native>(table), as<Native>(indices)));
#endif
}

#if defined(OUTRIDER_VNNI) || defined(OUTRIDER_DOT)

struct NibbleDot {
  using Code = std::int8_t;
  using Weights = Words;
  static constexpr float kLargest = 127;

  static OUTRIDER_INLINE Weights unpack(Words bytes) { return bytes; }
  static constexpr std::uint32_t start(int offset) { return offset; }
  static OUTRIDER_INLINE Ints finish(Ints sum) { return sum; }
  static OUTRIDER_INLINE Ints add(Ints sum, Weights weights, const Code* in) {
#if defined(OUTRIDER_DOT)
    return vdotq_s32(sum, as<int8x16_t>(weights), as<int8x16_t>(broadcast<Words>(in)));
#else
    return as<Ints>(_mm512_dpbusd_epi32(as<Native>(sum), as<Native>(weights),
                                        as<Native>(broadcast<Words>(in))));
#endif
  }
};

#if defined(OUTRIDER_DOT)
// Arm's product is signed, so the bytes lose their offset here.
struct ByteDot : NibbleDot {
  static OUTRIDER_INLINE Weights unpack(Words bytes) { return bytes ^ 0x80808080; }
};
constexpr int kByteZero = 0;
#else
using ByteDot = NibbleDot;
constexpr int kByteZero = 128;
#endif

#else

OUTRIDER_INLINE Ints multiply_pairs(Words a, Words b) {
  return as<Ints>(OUTRIDER_X86(madd_epi16)(as<Native>(a), as<Native>(b)));
}

// Small weights let a whole group be summed in the two halves of a lane, which share the offset.
// Neither passes 15 * 127 * 16 with INT4, or 24 * 127 * 8 with NVFP4.
struct NibbleDot {
  using Code = std::int8_t;
  using Weights = Words;
  static constexpr float kLargest = 127;

  static OUTRIDER_INLINE Weights unpack(Words bytes) { return bytes; }
  static constexpr std::uint32_t start(int offset) { return (offset / 2 & 0xffff) * 0x00010001U; }
  static OUTRIDER_INLINE Ints finish(Ints sum) {
    return multiply_pairs(as<Words>(sum), Words{} + 0x00010001);
  }
  static OUTRIDER_INLINE Ints add(Ints sum, Weights weights, const Code* in) {
    const Native pairs =
        OUTRIDER_X86(maddubs_epi16)(as<Native>(weights), as<Native>(broadcast<Words>(in)));
    return as<Ints>(as<Shorts>(sum) + as<Shorts>(pairs));
  }
};

// Products of whole bytes would saturate. Words cost no more than avoiding that, and are finer.
// Of four inputs, those for the even bytes come first.
struct ByteDot {
  using Code = std::int16_t;
  struct Weights {
    Words even;
    Words odd;
  };
  static constexpr float kLargest = 32767;

  static OUTRIDER_INLINE Weights unpack(Words bytes) {
    return {bytes & 0x00ff00ff, as<Words>(as<UnsignedShorts>(bytes) >> 8)};
  }
  static constexpr std::uint32_t start(int offset) { return offset; }
  static OUTRIDER_INLINE Ints finish(Ints sum) { return sum; }
  static OUTRIDER_INLINE Ints add(Ints sum, const Weights& weights, const Code* in) {
    sum = settled(sum + multiply_pairs(weights.even, broadcast<Words>(in)));
    return sum + multiply_pairs(weights.odd, broadcast<Words>(in + 2));
  }
};
constexpr int kByteZero = 128;

#endif

OUTRIDER_SET_END
