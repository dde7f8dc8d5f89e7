// Elementary functions on all floats, with the C library's infinities and NaNs.
#pragma once

#include <cmath>
#include <limits>

#include "activations.h"

namespace absa::elementary {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class Function>
ABSA_INLINE Vec by_lane(Function function) {
  Vec result{};
  for (int i = 0; i < kLanes; ++i) result[i] = function(i);
  return result;
}

ABSA_INLINE Vec with_sign(Vec size, Vec of) { return (Vec)((Bits)size | ((Bits)of & 0x80000000)); }

// Past 88 the power of two would overflow before the result does, so a factor e is kept apart.
ABSA_INLINE Vec exp(Vec x) {
  const auto large = x > 88;
  const auto [scale, excess] = power_of_two(clamp(large ? x - 1 : x, -88, 88), kLog2e);
  return (scale * excess + scale) * (large ? splat(2.71828183f) : splat(1));
}

ABSA_INLINE Vec expm1(Vec x) { return x > 20 ? exp(x) : absa::expm1(x); }

// With x = 2ⁿ·m and √½ ≤ m < √2, log m = 2·atanh((m − 1) / (m + 1)), whose series is short.
ABSA_INLINE Vec log(Vec x) {
  using Signed = int32_t __attribute__((vector_size(4 * kLanes)));
  const Signed n = (Signed)((Bits)x - 0x3f3504f3) >> 23;
  const Vec m = (Vec)((Bits)x - ((Bits)n << 23));
  const Vec s = (m - 1) / (m + 1), z = s * s;
  const Vec series = (((2.f / 9 * z + 2.f / 7) * z + 2.f / 5) * z + 2.f / 3) * z + 2;
  const Vec result = __builtin_convertvector(n, Vec) * 0.693147181f + s * series;
  return x > 0 ? (x < kInfinity ? result : x) : (x == 0 ? splat(-kInfinity) : splat(kNan));
}

// The second term gives back what rounding 1 + x lost.
ABSA_INLINE Vec log1p(Vec x) {
  const Vec u = 1 + x;
  return log(u) + (((u > 0) & (u < kInfinity)) ? (x - (u - 1)) / u : Vec{});
}

// Taylor's series near zero, and elsewhere formula 7.1.26 of Abramowitz and Stegun.
ABSA_INLINE Vec erf(Vec x) {
  const Vec size = magnitude(x), z = x * x, t = 1 / (1 + 0.3275911f * size);
  const Vec series = ((((z / -1320 + 1.f / 216) * z - 1.f / 42) * z + 0.1f) * z - 1.f / 3) * z + 1;
  const Vec high = (1.061405429f * t - 1.453152027f) * t + 1.421413741f;
  const Vec tail = ((high * t - 0.284496736f) * t + 0.254829592f) * t * absa::exp(-z);
  return size < 0.5f ? 1.12837917f * x * series : with_sign(1 - tail, x);
}

// Ties go to even. From 2²³ on, every float is whole.
ABSA_INLINE Vec round(Vec x) {
  const Vec size = magnitude(x);
  return size < 8388608.f ? with_sign((size + 8388608.f) - 8388608.f, x) : x;
}

ABSA_INLINE Vec floor(Vec x) {
  const Vec nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

}  // namespace absa::elementary
