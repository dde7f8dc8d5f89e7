// The number formats that products run in.
//
// Every format multiplies 32-bit words, each of which holds kValues numbers. Of a row with n words,
// word k holds the values k, k + n, k + 2n and so on, which takes no shuffles to build. Without an
// instruction that multiplies whole words, a format splits them into kPlanes planes.
#pragma once

#include <algorithm>

#include "simd.h"

namespace absa {

using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));

// Words are kept in floats, but no float arithmetic may touch them.
ABSA_INLINE Vec broadcast(const float* word) {
  uint32_t bits;
  std::memcpy(&bits, word, sizeof bits);
  return (Vec)(bits + Bits{});
}

// Rounds to the nearest bfloat16, ties to even, and gives it in the low half of each lane.
ABSA_INLINE Bits to_bfloat16(Vec x) {
  const Bits bits = (Bits)x;
  return x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : Bits{} + 0x7fc0;
}

struct Float32 {
  static constexpr int kValues = 1, kPlanes = 1;
  static constexpr bool kQuantized = false;

  static ABSA_INLINE Vec join(const Vec (&values)[1]) { return values[0]; }
  static ABSA_INLINE Vec row_plane(Vec words, int) { return words; }
  static ABSA_INLINE Vec weight_plane(Vec words, int) { return words; }
  static ABSA_INLINE Vec multiply_add(Vec sum, Vec row, Vec weights) { return sum + row * weights; }
  static ABSA_INLINE Vec add(Vec a, Vec b) { return a + b; }
};

// Sums are float32.
struct Bfloat16 : Float32 {
  static constexpr int kValues = 2, kPlanes = 2;

  static ABSA_INLINE Vec join(const Vec (&values)[2]) {
    return (Vec)(to_bfloat16(values[0]) | to_bfloat16(values[1]) << 16);
  }
  static ABSA_INLINE Vec row_plane(Vec words, int plane) {
    return (Vec)(plane ? (Bits)words & 0xffff0000 : (Bits)words << 16);
  }
  static ABSA_INLINE Vec weight_plane(Vec words, int plane) { return row_plane(words, plane); }
};

// Rounds values that fit `Values` to a word. Adding 1.5·2²³ leaves them rounded in the low bits.
template <int Values>
ABSA_INLINE Vec join_integers(const Vec (&values)[Values]) {
  constexpr int kWidth = 32 / Values;
  Bits words{};
  for (int i = 0; i < Values; ++i) {
    words |= ((Bits)(values[i] + 12582912.f) & ((1 << kWidth) - 1)) << kWidth * i;
  }
  return (Vec)words;
}

// Signed on both sides, and summed exactly in int32.
struct Int16 : Float32 {
  static constexpr int kValues = 2;
  static constexpr bool kQuantized = true;

  static ABSA_INLINE Vec join(const Vec (&values)[2]) { return join_integers(values); }
  static ABSA_INLINE Vec multiply_add(Vec sum, Vec row, Vec weights) {
#if defined(__AVX512BW__) && !defined(ABSA_LANES)
    return add(sum, (Vec)_mm512_madd_epi16((__m512i)row, (__m512i)weights));
#elif defined(__AVX2__) && !defined(ABSA_LANES)
    return add(sum, (Vec)_mm256_madd_epi16((__m256i)row, (__m256i)weights));
#elif defined(__SSE2__) && !defined(ABSA_LANES)
    return add(sum, (Vec)_mm_madd_epi16((__m128i)row, (__m128i)weights));
#else
    const auto low = [](Vec x) ABSA_INLINE_LAMBDA { return (Ints)((Bits)x << 16) >> 16; };
    const auto high = [](Vec x) ABSA_INLINE_LAMBDA { return (Ints)x >> 16; };
    return add(sum, add((Vec)(low(row) * low(weights)), (Vec)(high(row) * high(weights))));
#endif
  }
  // Integer sums may be reordered, and GCC would then keep a tile's products on the stack.
  static ABSA_INLINE Vec add(Vec a, Vec b) { return in_register((Vec)((Bits)a + (Bits)b)); }
};

// Unsigned bytes in rows times signed bytes in weights. The planes hold 16-bit pairs.
struct Int8 : Int16 {
  static constexpr int kValues = 4, kPlanes = 2;
  static constexpr float kRowShift = 0;     // what row_plane() takes from each byte
  static constexpr float kRowSteps = 255;   // the largest byte of a row
  static constexpr float kPairSteps = 254;  // the largest sum of two weights that share 16 bits

  static ABSA_INLINE Vec join(const Vec (&values)[4]) { return join_integers(values); }
  static ABSA_INLINE Vec row_plane(Vec words, int plane) {
    return (Vec)((Bits)words >> 8 * plane & 0x00ff00ff);
  }
  static ABSA_INLINE Vec weight_plane(Vec words, int plane) {
    return (Vec)((Shorts)((Bits)words << 8 * (1 - plane)) >> 8);
  }
};

template <class Format>
struct WholeWords : Format {
  static constexpr int kPlanes = 1;

  static ABSA_INLINE Vec row_plane(Vec words, int) { return words; }
  static ABSA_INLINE Vec weight_plane(Vec words, int) { return words; }
};

// Without VNNI, x86 adds two byte products in 16 bits, which saturate. These ranges keep the sum
// exact, even if both weights are rounded up. Errors grow by a seventh, and speed by a half.
#if defined(__AVX2__) && !defined(ABSA_LANES)
struct Int8Pairs : WholeWords<Int8> {
  static constexpr float kRowSteps = 211, kPairSteps = 154;
  static_assert(kRowSteps * (kPairSteps + 1) <= INT16_MAX);

  static ABSA_INLINE Vec multiply_add(Vec sum, Vec row, Vec weights) {
#if defined(__AVX512BW__)
    const Vec pairs = (Vec)_mm512_maddubs_epi16((__m512i)row, (__m512i)weights);
    return Int16::multiply_add(sum, pairs, (Vec)(Shorts{} + 1));
#else
    // The ones stay in memory, since a tile leaves no register for them.
    static constexpr Shorts kOnes = Shorts{} + 1;
    Vec pairs = (Vec)_mm256_maddubs_epi16((__m256i)row, (__m256i)weights);
    asm("vpmaddwd %1, %0, %0" : "+x"(pairs) : "m"(kOnes));
    return add(sum, pairs);
#endif
  }
};
#else
using Int8Pairs = Int8;
#endif

// The formats below need instructions that a library's processors may lack. They are written as
// assembly, so that the compiler uses them nowhere else, and chosen at run time.
#if defined(__AVX512F__) && !defined(ABSA_LANES)
#define ABSA_BFLOAT16_DOTS
struct Bfloat16Dots : WholeWords<Bfloat16> {
  static ABSA_INLINE Vec join(const Vec (&values)[2]) {
    __m512i halves;  // all of the first vector's, then all of the second's
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(values[0]), "v"(values[1]));
    const Bits lane{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Vec)_mm512_permutexvar_epi16((__m512i)(lane | (lane + 16) << 16), halves);
  }
  static ABSA_INLINE Vec multiply_add(Vec sum, Vec row, Vec weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(row), "v"(weights));
    return sum;
  }
};
#else
using Bfloat16Dots = Bfloat16;
#endif

#if defined(ABSA_LANES)
using Int8Dots = Int8;
using Int16Dots = Int16;
#elif defined(__AVX512F__) || (defined(__AVX2__) && (__GNUC__ >= 11 || __clang_major__ >= 12))
#define ABSA_INTEGER_DOTS
#if defined(__AVX512F__)
#define ABSA_VNNI(name) asm(name " %2, %1, %0" : "+v"(sum) : "v"(row), "v"(weights))
#else
#define ABSA_VNNI(name) asm("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(row), "x"(weights))
#endif
struct Int8Dots : WholeWords<Int8> {
  static ABSA_INLINE Vec multiply_add(Vec sum, Vec row, Vec weights) {
    ABSA_VNNI("vpdpbusd");
    return sum;
  }
};
struct Int16Dots : Int16 {
  static ABSA_INLINE Vec multiply_add(Vec sum, Vec row, Vec weights) {
    ABSA_VNNI("vpdpwssd");
    return sum;
  }
};
#elif defined(__ARM_FEATURE_DOTPROD) || (defined(__aarch64__) && defined(__linux__))
#define ABSA_INTEGER_DOTS
#if defined(__ARM_FEATURE_DOTPROD)  // as on all of Apple's processors
#define ABSA_SDOT "sdot"
#else
#define ABSA_SDOT ".arch armv8.2-a+dotprod\n\tsdot"
#endif
struct Int8Dots : WholeWords<Int8> {
  static constexpr float kRowShift = 128;  // sdot takes signed bytes on both sides

  static ABSA_INLINE Vec row_plane(Vec words, int) { return (Vec)((Bits)words ^ 0x80808080); }
  static ABSA_INLINE Vec multiply_add(Vec sum, Vec row, Vec weights) {
    asm(ABSA_SDOT " %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(row), "w"(weights));
    return sum;
  }
};
using Int16Dots = Int16;
#else
using Int8Dots = Int8;
using Int16Dots = Int16;
#endif

// Whether this library has those instructions, and this processor runs them.
bool has_bfloat16_dots();
bool has_integer_dots();

template <class Format>
constexpr int64_t words_of(int64_t depth) {
  return ceil_div(depth, Format::kValues);
}

// From one plane of a row to the next.
constexpr int64_t plane_pitch(int64_t words) { return round_up(words, kLanes); }

// Calls write(k, words) for each vector of the words of a row, whose values are read(at, lanes).
template <class Format, class Read, class Write>
ABSA_INLINE void for_words(int64_t depth, Read read, Write write) {
  const int64_t words = words_of<Format>(depth);
  for (int64_t k = 0; k < words; k += kLanes) {
    Vec values[Format::kValues];
#pragma GCC unroll 4
    for (int i = 0; i < Format::kValues; ++i) {
      const int64_t at = std::min(k + i * words, depth), left = depth - at;
      values[i] = left >= kLanes ? read(at, Whole{}) : read(at, Part{static_cast<int>(left)});
    }
    write(k, Format::join(values));
  }
}

// Writes a row as the left side of a product.
template <class Format, class Read>
ABSA_INLINE void encode_row(int64_t depth, Read read, float* to) {
  const int64_t pitch = plane_pitch(words_of<Format>(depth));
  for_words<Format>(depth, read, [=](int64_t k, Vec words) ABSA_INLINE_LAMBDA {
    for (int p = 0; p < Format::kPlanes; ++p)
      store(to + p * pitch + k, Format::row_plane(words, p));
  });
}

ABSA_INLINE auto values_of(const float* row) {
  return [=](int64_t at, auto lanes) ABSA_INLINE_LAMBDA { return lanes.load(row + at); };
}

}  // namespace absa
