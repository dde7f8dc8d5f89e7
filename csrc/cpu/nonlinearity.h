// The activations between a transformer's linear layers, and their slopes.
#pragma once

#include "../spans.h"
#include "activations.h"

namespace absa {

ABSA_ENUM(Nonlinearity, int64_t, kIdentity, kRelu, kGelu, kTanhGelu, kSilu)

// Each is x · gate(x). The slope is that of the gate.
struct Gate {
  Vec value, slope;
};

ABSA_INLINE Gate logistic(Vec x) {
  const Vec tail = exp(-magnitude(x)), large = 1 / (1 + tail), small = tail * large;
  return {x < 0 ? small : large, small * large};
}

// The normal distribution. Its tail is its density times a minimax fit to Mills' ratio, whose
// relative error is 2e-8 near zero and 1e-6 at most.
ABSA_INLINE Gate normal(Vec x) {
  const Vec bell = exp(-0.5f * x * x), t = 1 / (1 + 0.29f * magnitude(x)), t2 = t * t;
  const Vec high = (0.0369791253f * t - 0.181004526f) * t2 + (0.280823514f * t - 0.121305654f);
  const Vec low = (0.164458406f * t + 0.086047434f) * t2 + (0.118470321f * t + 0.115531368f);
  const Vec tail = (high * (t2 * t2) + low) * (t * bell);
  return {x < 0 ? tail : 1 - tail, 0.398942280f * bell};
}

ABSA_INLINE Gate nearly_normal(Vec x) {
  constexpr float kLinear = 1.59576912f, kCubic = 0.044715f * kLinear;
  const auto [value, slope] = logistic(x * (kLinear + kCubic * x * x));
  return {value, slope * (kLinear + 3 * kCubic * x * x)};
}

// Calls body(gate) with a function from a Vec to its Gate, unless the kind has none.
template <class Body>
ABSA_INLINE void with_gate(Nonlinearity kind, Body body) {
  if (kind == Nonlinearity::kGelu) body([](Vec x) ABSA_INLINE_LAMBDA { return normal(x); });
  if (kind == Nonlinearity::kSilu) body([](Vec x) ABSA_INLINE_LAMBDA { return logistic(x); });
  if (kind == Nonlinearity::kTanhGelu) {
    body([](Vec x) ABSA_INLINE_LAMBDA { return nearly_normal(x); });
  }
}

// `output` may be `input`, and for kIdentity it must be.
void activate(Nonlinearity kind, const float* input, float* output, int64_t count);

}  // namespace absa
