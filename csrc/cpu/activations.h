// exp, sigmoid and tanh, each within a few ulp of its own value, from one polynomial. NaN stays
// NaN.
#pragma once

#include "simd.h"

namespace absa {

constexpr float kLog2e = 1.44269504f;

// 2^(x·factor) = scale · (1 + excess), where scale is a power of two.
struct Power {
  Vec scale, excess;
};

// Needs |x·factor| ≤ 127.
ABSA_INLINE Power power_of_two(Vec x, float factor) {
  // Adding 1.5·2²³ rounds to an integer n, and leaves n + 127, the exponent of 2ⁿ, in the low bits.
  constexpr float kRound = 12582912.f + 127;
  const Vec shifted = fused(x, factor, splat(kRound));
  const Vec f = fused(x, factor, -(shifted - kRound));
  // A minimax fit to (2^f − 1) / f on |f| ≤ ½, with a relative error of 1.1e-8, in a form whose
  // chain of dependent operations is short.
  const Vec f2 = f * f;
  const Vec high = 1.54035122e-4f * f2 + (1.33907353e-3f * f + 9.61823761e-3f);
  const Vec low = 5.55035733e-2f * f + 2.40226492e-1f;
  return {(Vec)((Bits)shifted << 23), (high * f2 + low) * f2 + 6.93147182e-1f * f};
}

// For x ≤ 0. At −88 the exponent's bits reach 0, so from there to −inf the result is exactly 0.
ABSA_INLINE Vec exp(Vec x) {
  const auto [scale, excess] = power_of_two(at_least(x, -88), kLog2e);
  return scale * excess + scale;
}

// exp(x) − 1, likewise.
ABSA_INLINE Vec expm1(Vec x) {
  const auto [scale, excess] = power_of_two(at_least(x, -88), kLog2e);
  return scale * excess + (scale - 1);
}

ABSA_INLINE Vec sigmoid(Vec x) {
  const auto [scale, excess] = power_of_two(clamp(x, -87, 87), -kLog2e);
  return 1 / (scale * excess + (scale + 1));
}

// m / (m + 2) for m = e²ˣ − 1. Near zero the scale is 1 and m is the excess itself, so no digits
// cancel. At ±10 the quotient is exactly ±1.
ABSA_INLINE Vec tanh(Vec x) {
  const auto [scale, excess] = power_of_two(clamp(x, -10, 10), 2 * kLog2e);
  const Vec m = scale * excess + (scale - 1);
  return m / (m + 2);
}

}  // namespace absa
