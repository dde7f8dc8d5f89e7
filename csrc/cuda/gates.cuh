// A float4 holds one number for each gate of a unit. In memory they lie `stride` apart.
#pragma once

#include <cuda_runtime.h>

namespace absa {

// Left in their own type until they are used, since converting a load waits for it.
template <int kGates, class T>
class Gates {
 public:
  Gates() = default;

  __device__ Gates(const T* first, int stride) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) values_[gate] = first[gate * stride];
  }

  __device__ float4 widened() const {
    return {float(values_[0]), float(values_[1]), float(values_[2]), float(values_[3])};
  }

 private:
  T values_[4] = {};
};

template <int kGates, class T>
__device__ void store_gates(T* first, int stride, float4 gates) {
  const float values[] = {gates.x, gates.y, gates.z, gates.w};
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) first[gate * stride] = T(values[gate]);
}

__device__ inline float4 operator+(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

}  // namespace absa
