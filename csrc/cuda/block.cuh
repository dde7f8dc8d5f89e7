// A thread's place in the plan, and what the threads of a block do together.
#pragma once

#include <cuda_runtime.h>

#include "gates.cuh"
#include "plan.h"
#include "ptx.cuh"

extern __shared__ float4 shared_memory[];

namespace absa {

constexpr unsigned kAllLanes = 0xffffffff;

// threadIdx.x, for code that runs once in a job: nothing made from it is held through the steps.
__device__ inline int cold_thread() { return ptx::opaque(threadIdx.x); }

struct Place {
  __device__ explicit Place(const Plan& plan)
      : team(blockIdx.x / plan.slices),
        slice(blockIdx.x % plan.slices),
        slot(threadIdx.x / plan.units),
        column(threadIdx.x % plan.units),
        unit(slice * plan.units + column) {}

  int team;
  int slice;
  int slot;    // the sentence of its cell, longest first; during a product, its part
  int column;  // its unit within the slice
  int unit;    // H or more in the spare columns of the last slice
};

// Calls visit(n) for each n under both limits. It is unrolled, so n may index registers.
template <int kMost, class Visit>
__device__ __forceinline__ void up_to(int count, Visit visit) {
#pragma unroll
  for (int n = 0; n < kMost; ++n) {
    if (n < count) visit(n);
  }
}

__device__ inline float4 as_floats(uint4 bits) {
  return {__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z),
          __uint_as_float(bits.w)};
}

// A block barrier. Running cells fill the first slots, and this says how many.
__device__ inline int count_sentences(bool running, const Place& place) {
  return __syncthreads_count(running && place.column == 0);
}

// store(i, load(i)) for every i < count. A thread issues kBatch loads before it needs the first.
template <int kBatch, class Load, class Store>
__device__ void block_copy(int count, Load load, Store store) {
  const int threads = blockDim.x;
#pragma unroll 1
  for (int first = cold_thread(); first < count; first += kBatch * threads) {
    float4 values[kBatch];
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      // Clamped and not skipped: ptxas would move a conditional load down to its store.
      values[n] = load(min(first + n * threads, count - 1));
    }
#pragma unroll
    for (int n = 0; n < kBatch; ++n) {
      if (first + n * threads < count) store(first + n * threads, values[n]);
    }
  }
}

// The sum of every thread's value, in every thread.
__device__ inline int64_t block_sum(int64_t value, int64_t* scratch /* [warps] */) {
  for (int lanes = kWarp / 2; lanes > 0; lanes /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, lanes);
  }
  const unsigned thread = cold_thread();
  if (thread % kWarp == 0) scratch[thread / kWarp] = value;
  __syncthreads();
  int64_t sum = 0;
#pragma unroll 1
  for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) sum += scratch[warp];
  return sum;
}

}  // namespace absa
