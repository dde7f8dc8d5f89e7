// The arithmetic of one step of one unit, which is all that the kernels know of a cell. Gates are
// in PyTorch's order, and each is the sum of the input's share and the state's.
//
//   forward(input, recurrent, state)           updates the state, and returns the four values that
//                                              backward needs
//   backward(activations, c_before, c, d)      takes the gradient d of the new state, and leaves in
//                                              d.c that of c_before
#pragma once

#include <cuda_runtime.h>

#include "gates.cuh"

namespace absa {

struct State {
  float h, c;
};

struct Gradients {
  float4 input, recurrent;  // of each gate's two shares
  float h;                  // not a gradient: the step's own h, which was not kept
};

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

struct Lstm {
  static constexpr int kGates = 4;
  static constexpr bool kHasC = true, kAddsShares = true;

  __device__ static float4 forward(float4 input, float4 recurrent, State& state) {
    const float4 sum = input + recurrent;
    const float i = sigmoid(sum.x), f = sigmoid(sum.y), g = tanhf(sum.z), o = sigmoid(sum.w);
    state.c = f * state.c + i * g;
    state.h = o * tanhf(state.c);
    return {i, f, g, o};
  }

  __device__ static Gradients backward(float4 activations, float c_before, float c, State& d) {
    const auto [i, f, g, o] = activations;
    const float squashed = tanhf(c), d_c = d.c + d.h * o * (1 - squashed * squashed);
    const float4 d_gates{d_c * g * i * (1 - i), d_c * c_before * f * (1 - f), d_c * i * (1 - g * g),
                         d.h * squashed * o * (1 - o)};
    d.c = d_c * f;
    return {d_gates, d_gates, o * squashed};
  }
};

// Its c is h again, which so stays in float32. The fourth activation is the state's share of n.
struct Gru {
  static constexpr int kGates = 3;
  static constexpr bool kHasC = false, kAddsShares = false;

  __device__ static float4 forward(float4 input, float4 recurrent, State& state) {
    const float r = sigmoid(input.x + recurrent.x), z = sigmoid(input.y + recurrent.y);
    const float n = tanhf(input.z + r * recurrent.z);
    state.h = state.c = (1 - z) * n + z * state.c;
    return {r, z, n, recurrent.z};
  }

  __device__ static Gradients backward(float4 activations, float h_before, float h, State& d) {
    const auto [r, z, n, share] = activations;
    const float d_h = d.h + d.c, d_n = d_h * (1 - z) * (1 - n * n);
    const float d_r = d_n * share * r * (1 - r), d_z = d_h * (h_before - n) * z * (1 - z);
    d.c = d_h * z;
    return {{d_r, d_z, d_n, 0}, {d_r, d_z, d_n * r, 0}, h};
  }
};

}  // namespace absa
