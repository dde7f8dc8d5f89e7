// Stands in for csrc/cuda/ptx.cuh.
#pragma once

#include "cuda_runtime.h"

namespace absa::ptx {

// Word by word, which is all that PTX promises.
inline uint4 load_relaxed(const uint4* from) {
  emulator::poll();
  const auto load = [](const unsigned& word) { return __atomic_load_n(&word, __ATOMIC_RELAXED); };
  return {load(from->x), load(from->y), load(from->z), load(from->w)};
}

inline void store_relaxed(unsigned* to, unsigned word) {
  __atomic_store_n(to, word, __ATOMIC_RELAXED);
}

inline void store_relaxed(uint4* to, uint4 v) {
  store_relaxed(&to->x, v.x), store_relaxed(&to->y, v.y);
  store_relaxed(&to->z, v.z), store_relaxed(&to->w, v.w);
}

inline void prefetch(const void*) {}

inline int opaque(int value) { return value; }

template <class T>
T* in_block_of_cluster(T* own_shared, int rank) {
  return static_cast<T*>(emulator::in_block_of_cluster(own_shared, rank));
}

inline void sync_cluster(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::sync_cluster({file, line});
}

inline bool has_mma() { return emulated_device.architecture >= 80; }

// mma.m16n8k16, as "Matrix Fragments for mma.m16n8k16 with floating point type" in the PTX ISA lays
// it out. A lane is 4 * group + t, and a register holds two elements, the first in its low half.
//
//   a0..a7   row = group, + 8 for a2, a3, a6, a7    column = 2t + i % 2, + 8 from a4 on
//   b0..b3   row = 2t + i % 2, + 8 from b2 on       column = group
//   c0..c3   row = group, + 8 from c2 on            column = 2t + i % 2
template <class T>
void mma(float4& c, uint4 a, uint2 b, int line = __builtin_LINE()) {
  const auto* lanes = emulator::share_in_warp(0xffffffff, {a.x, a.y, a.z, a.w, b.x, b.y}, line);
  const auto element = [&](int lane, int i) {
    const unsigned word = __atomic_load_n(&lanes[lane][i / 2], __ATOMIC_RELAXED);
    return float(reinterpreted<T>(uint16_t(word >> 16 * (i % 2))));
  };
  const int group = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  float* sums[] = {&c.x, &c.y, &c.z, &c.w};
  for (int i = 0; i < 4; ++i) {
    const int row = group + i / 2 * 8, column = 2 * t + i % 2;
    for (int k = 0; k < 16; ++k) {
      *sums[i] += element(4 * (row % 8) + k % 8 / 2, k % 2 + row / 8 * 2 + k / 8 * 4) *
                  element(4 * column + k % 8 / 2, 8 + k % 2 + k / 8 * 2);
    }
  }
}

}  // namespace absa::ptx
