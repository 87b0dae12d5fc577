#pragma once

// Kernel sources are compiled once per kernel set (see KernelSets.cmake), which defines:
//   OUTRIDER_SET      the set's namespace, inside outrider::cpu
//   OUTRIDER_TARGET   the instructions that it may use; absent for the portable set
//   OUTRIDER_AVX2, OUTRIDER_AVX512 or OUTRIDER_NEON, and one macro for each extension
//
// Such a source includes its headers first, and then puts its code between OUTRIDER_SET_BEGIN and
// OUTRIDER_SET_END. Only functions defined there may use the set's instructions. No compiler flag
// is involved, so the inline functions of other headers stay portable, whichever copy the linker
// keeps. Vectors must not be passed by value to those: no std::max or std::bit_cast of them.

#define OUTRIDER_PRAGMA_TEXT(text) _Pragma(#text)
#define OUTRIDER_PRAGMA(text) OUTRIDER_PRAGMA_TEXT(text)

#if !defined(OUTRIDER_TARGET)
#define OUTRIDER_TARGET_PUSH
#define OUTRIDER_TARGET_POP
#elif defined(__clang__)
#define OUTRIDER_TARGET_PUSH \
  OUTRIDER_PRAGMA(           \
      clang attribute push(__attribute__((target(OUTRIDER_TARGET))), apply_to = function))
#define OUTRIDER_TARGET_POP OUTRIDER_PRAGMA(clang attribute pop)
#else
#define OUTRIDER_TARGET_PUSH \
  OUTRIDER_PRAGMA(GCC push_options) OUTRIDER_PRAGMA(GCC target(OUTRIDER_TARGET))
#define OUTRIDER_TARGET_POP OUTRIDER_PRAGMA(GCC pop_options)
#endif

#define OUTRIDER_SET_BEGIN OUTRIDER_TARGET_PUSH namespace outrider::cpu::OUTRIDER_SET {
#define OUTRIDER_SET_END \
  }                      \
  OUTRIDER_TARGET_POP

#define OUTRIDER_INLINE inline __attribute__((always_inline))

// Before a loop with a constant count, so that the arrays it indexes can live in registers.
#define OUTRIDER_UNROLL OUTRIDER_PRAGMA(GCC unroll 32)
#define OUTRIDER_KEEP_ROLLED OUTRIDER_PRAGMA(GCC unroll 1)

#if defined(OUTRIDER_INTRINSICS)
#include OUTRIDER_INTRINSICS  // tests put a model of the instructions here
#elif defined(OUTRIDER_AVX2) || defined(OUTRIDER_AVX512)
#include <immintrin.h>
#elif defined(OUTRIDER_NEON)
#include <arm_neon.h>
#endif
