// One vector type for every instruction set. The compiler's flags choose its width.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define ABSA_INLINE inline __attribute__((always_inline))
#define ABSA_INLINE_LAMBDA __attribute__((always_inline))

namespace absa {

#if defined(ABSA_LANES)  // lets tests run any width on any processor
constexpr int kLanes = ABSA_LANES;
#elif defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

#if defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = kLanes == 16 ? 32 : 16;
#endif

constexpr int kLine = 16;  // floats in a cache line

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
using Quad = float __attribute__((vector_size(16)));

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

ABSA_INLINE Vec splat(float x) { return x - Vec{}; }

template <class V = Vec>
ABSA_INLINE V load(const float* from) {
  V x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

template <class V>
ABSA_INLINE void store(float* to, V x) {
  std::memcpy(to, &x, sizeof x);
}

// Hides where a value came from, so that GCC neither folds it nor loads it again for every use.
ABSA_INLINE Vec in_register(Vec x) {
#if defined(__SSE2__) && !defined(ABSA_LANES)
  asm("" : "+v"(x));
#endif
  return x;
}

// Likewise for an address or an offset. Clang would derive it from another, or keep what it read
// there before, where a tile has neither the time nor a register to spare.
template <class Scalar>
ABSA_INLINE Scalar opaque(Scalar x) {
#if defined(__clang__)
  asm volatile("" : "+r"(x));
#endif
  return x;
}

// Finishes a sum before what follows. Clang would load the operands of later sums first, and spill
// an accumulator to make room for them.
ABSA_INLINE void settle([[maybe_unused]] Vec& sum) {
#if defined(__clang__) && defined(__SSE2__) && !defined(ABSA_LANES)
  asm volatile("" : "+v"(sum));
#endif
}

// a · b + c. Clang fuses the two by itself only if nothing else uses the product.
ABSA_INLINE Vec fused(Vec a, float b, Vec c) {
#if __clang_major__ >= 17 && (defined(__FMA__) || defined(__aarch64__))
  return __builtin_elementwise_fma(a, splat(b), c);
#else
  return a * b + c;
#endif
}

ABSA_INLINE Vec magnitude(Vec x) { return (Vec)((Bits)x & 0x7fffffff); }

// These keep NaN. Given constants, GCC would pick blends over min and max.
ABSA_INLINE Vec at_least(Vec x, float low) {
  const Vec lower = in_register(splat(low));
  return lower > x ? lower : x;
}

ABSA_INLINE Vec clamp(Vec x, float low, float high) {
  const Vec upper = in_register(splat(high));
  x = at_least(x, low);
  return upper < x ? upper : x;
}

// In each quad of lanes, interleaves one half of a's with that half of b's.
template <int Half, size_t... Lane>
ABSA_INLINE Vec interleave(Vec a, Vec b, std::index_sequence<Lane...>) {
  return Vec{(Lane % 2 ? b : a)[Lane / 4 * 4 + 2 * Half + Lane % 4 / 2]...};
}

ABSA_INLINE Quad sum_quads(Vec x) {
  Quad quads[kLanes / 4];
  std::memcpy(quads, &x, sizeof x);
  for (int i = 1; i < kLanes / 4; ++i) quads[0] += quads[i];
  return quads[0];
}

ABSA_INLINE float sum(Vec x) {
  const Quad quad = sum_quads(x);
  return (quad[0] + quad[2]) + (quad[1] + quad[3]);
}

ABSA_INLINE float maximum(Vec x) {
  Quad quads[kLanes / 4];
  std::memcpy(quads, &x, sizeof x);
  for (int i = 1; i < kLanes / 4; ++i) quads[0] = quads[i] > quads[0] ? quads[i] : quads[0];
  return std::max(std::max(quads[0][0], quads[0][2]), std::max(quads[0][1], quads[0][3]));
}

// A bit for each lane that is not zero. NaN is not.
ABSA_INLINE uint32_t nonzero_lanes(Vec x) {
#if defined(__AVX512F__) && !defined(ABSA_LANES)
  return _mm512_cmp_ps_mask(x, Vec{}, _CMP_NEQ_UQ);
#elif defined(__AVX2__) && !defined(ABSA_LANES)
  return _mm256_movemask_ps((Vec)(x != 0));
#else
  uint32_t bits = 0;
  for (int i = 0; i < kLanes; ++i) bits |= uint32_t{x[i] != 0} << i;
  return bits;
#endif
}

// The sums of four vectors, for little more than the price of one.
ABSA_INLINE Quad sums(const Vec (&x)[4]) {
  const auto fold = [](Vec a, Vec b) ABSA_INLINE_LAMBDA {
    constexpr std::make_index_sequence<kLanes> lanes;
    return interleave<0>(a, b, lanes) + interleave<1>(a, b, lanes);
  };
  return sum_quads(fold(fold(x[0], x[2]), fold(x[1], x[3])));
}

// The lanes of a vector that lie inside a row: all of them, or the first `count`. Loads give zero
// in the other lanes, and neither loads nor stores touch their memory.
struct Whole {
  static constexpr int count = kLanes;

  ABSA_INLINE Vec load(const float* from) const { return absa::load(from); }
  ABSA_INLINE void store(float* to, Vec x) const { absa::store(to, x); }
};

struct Part {
  int count;

#if defined(__AVX512F__) && !defined(ABSA_LANES)
  ABSA_INLINE __mmask16 mask() const { return (1u << count) - 1; }
  ABSA_INLINE Vec load(const float* from) const { return _mm512_maskz_loadu_ps(mask(), from); }
  ABSA_INLINE void store(float* to, Vec x) const { _mm512_mask_storeu_ps(to, mask(), x); }
#elif defined(__AVX2__) && !defined(ABSA_LANES)
  ABSA_INLINE __m256i mask() const {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  ABSA_INLINE Vec load(const float* from) const { return _mm256_maskload_ps(from, mask()); }
  ABSA_INLINE void store(float* to, Vec x) const { _mm256_maskstore_ps(to, mask(), x); }
#else
  ABSA_INLINE Vec load(const float* from) const {
    Vec x{};
    for (int i = 0; i < kLanes; ++i) x[i] = i < count ? from[i] : 0;
    return x;
  }
  ABSA_INLINE void store(float* to, Vec x) const {
    for (int i = 0; i < kLanes; ++i) {
      if (i < count) to[i] = x[i];
    }
  }
#endif
};

template <class Lanes>
ABSA_INLINE Vec load_or_zero(const float* row, int64_t column, Lanes lanes) {
  return row ? lanes.load(row + column) : Vec{};
}

// Calls body(column, lanes) for each vector of a row's columns [begin, end).
template <class Body>
ABSA_INLINE void for_vectors(int64_t begin, int64_t end, Body body) {
  int64_t column = begin;
  for (; column + kLanes <= end; column += kLanes) body(column, Whole{});
  if (column < end) body(column, Part{static_cast<int>(end - column)});
}

// Starts fetching the cache lines of `count` floats, for a use that is hundreds of cycles away.
// GCC drops a call that only prefetches, so whatever wraps this must be inlined too.
ABSA_INLINE void prefetch(const float* from, int64_t count) {
  for (int64_t i = 0; i < count - 1; i += kLine) __builtin_prefetch(from + i);
  __builtin_prefetch(from + count - 1);
}

// Calls body(count) with a count in [1, Max] turned into a compile-time constant.
template <int Max, class Body>
ABSA_INLINE void with_constant(int64_t count, Body body) {
  if (count == Max) {
    body(std::integral_constant<int, Max>{});
  } else if constexpr (Max > 1) {
    with_constant<Max - 1>(count, body);
  }
}

// Cuts [0, total) into even blocks of at most Max, and calls body(first, count) for each with a
// constant count, so that a block's accumulators can live in registers.
template <int Max, class Body>
ABSA_INLINE void for_blocks(int64_t total, Body body) {
  int64_t first = 0;
  for (int64_t blocks = ceil_div(total, Max); blocks > 0; --blocks) {
    const int64_t count = ceil_div(total - first, blocks);
    with_constant<Max>(count, [&](auto constant) ABSA_INLINE_LAMBDA { body(first, constant); });
    first += count;
  }
}

// Saturated gates and softmaxes breed denormals, which cost x86 a hundred cycles each.
class FlushDenormals {
#if defined(__SSE2__)
 public:
  FlushDenormals() { _mm_setcsr(before_ | kFlushResults | kFlushOperands); }
  ~FlushDenormals() { _mm_setcsr(before_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000, kFlushOperands = 0x40;
  const unsigned before_ = _mm_getcsr();
#endif
};

}  // namespace absa
