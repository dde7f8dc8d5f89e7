// The instructions that CUDA C++ has no plain name for. The tests' emulator brings its own.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#ifdef __CUDACC__

#include <cooperative_groups.h>

#include <type_traits>

namespace absa::ptx {

// Each of the words is an atomic access of its own, to global or shared memory.
__device__ inline uint4 load_relaxed(const uint4* from) {
  uint4 v;
  asm volatile("ld.relaxed.gpu.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

__device__ inline void store_relaxed(uint4* to, uint4 v) {
  asm volatile("st.relaxed.gpu.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v.x), "r"(v.y),
               "r"(v.z), "r"(v.w)
               : "memory");
}

__device__ inline void store_relaxed(unsigned* to, unsigned word) {
  asm volatile("st.relaxed.gpu.u32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
}

__device__ inline void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// Hides a value from the optimiser, which would otherwise keep all that follows from it in
// registers.
__device__ inline int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Before sm_90, a cluster is always one block.
template <class T>
__device__ T* in_block_of_cluster(T* own_shared, [[maybe_unused]] int rank) {
#if __CUDA_ARCH__ >= 900
  return cooperative_groups::this_cluster().map_shared_rank(own_shared, rank);
#else
  return own_shared;
#endif
}

__device__ inline void sync_cluster() {
#if __CUDA_ARCH__ >= 900
  cooperative_groups::this_cluster().sync();
#else
  __syncthreads();
#endif
}

__device__ constexpr bool has_mma() {
#if __CUDA_ARCH__ >= 800
  return true;
#else
  return false;
#endif
}

// c [16][8] += a [16][16] · b [16][8], by a whole warp. With g = lane / 4 and k = 2 · (lane % 4), a
// lane has these elements, and the one after each along the axis of k:
//
//   a  (g, k), (g + 8, k), (g, k + 8), (g + 8, k + 8)
//   b  (k, g), (k + 8, g)
//   c  (g, k), (g + 8, k)
template <class T>
__device__ void mma([[maybe_unused]] float4& c, [[maybe_unused]] uint4 a,
                    [[maybe_unused]] uint2 b) {
#if __CUDA_ARCH__ >= 800
#define ABSA_MMA(type)                                                                \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)                           \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if constexpr (std::is_same_v<T, __half>) {
    ABSA_MMA("f16");
  } else {
    ABSA_MMA("bf16");
  }
#undef ABSA_MMA
#endif
}

}  // namespace absa::ptx

#endif  // __CUDACC__
