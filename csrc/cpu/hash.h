// Random numbers of 24 bits, as a hash of their positions.
#pragma once

#include "simd.h"

namespace absa {

using Signed = int32_t __attribute__((vector_size(4 * kLanes)));

// `hashed` in absa_kernels/ops/dropout/functional.py.
ABSA_INLINE Bits hashed(Bits x, uint32_t key, uint32_t second_key) {
  x = (x + key) * 0x9e3779b1u;
  x = ((x ^ x >> 16) + second_key) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x >> 8;
}

}  // namespace absa
