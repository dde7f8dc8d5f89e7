// Enough of CUDA to compile csrc/cuda unchanged for the host, where runtime.cpp runs every CUDA
// thread. This folder goes on the include path in place of the toolkit's.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#define __device__
#define __global__
#define __launch_bounds__(...)

// Turns `extern __shared__ float4 shared_memory[]` into a pointer to the thread's own block's.
#define __shared__ thread_local
#define shared_memory (*block_memory)

// Barriers know where they were called from, so that a test can take one out.
#define __syncthreads() emulator::sync_block({__FILE__, __LINE__})
#define __syncthreads_count(vote) emulator::count_in_block({__FILE__, __LINE__}, vote)

struct alignas(16) float4 {
  float x, y, z, w;
};

struct dim3 {
  unsigned x;
};

extern thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorCooperativeLaunchTooLarge,
  cudaErrorUnknown,
};

enum cudaDeviceAttr {
  cudaDevAttrCooperativeLaunch,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxThreadsPerBlock,
  cudaDevAttrMultiProcessorCount,
};

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

using cudaStream_t = struct Stream*;

namespace emulator {

struct Site {
  const char* file;
  int line;
};

struct Launch {
  const void* kernel;
  int blocks, threads, shared_bytes;
  cudaStream_t stream;
};

// The made-up device. emulation.py mirrors these two.
struct Device {
  int multiprocessors;
  int threads;             // per block
  int shared_bytes;        // per block, after opting in
  int shared_bytes_total;  // per multiprocessor
  int reserved_bytes;      // that the driver adds to each block
  int blocks;              // per multiprocessor, as registers allow
  int cooperative;
  const char* failing;  // a runtime function that returns an error, or null
  const char* removed;  // the "file:line" of a barrier or ordering that does nothing, or null
};

struct Log {
  int launches;
  cudaStream_t stream;  // of the last one
};

void sync_block(Site site);
int count_in_block(Site site, bool vote);
void sync_grid(Site site);
uint64_t exchange_in_warp(unsigned mask, uint64_t value, int lanes, int line);
unsigned load(const unsigned& flag, int order, Site site);
void store(unsigned& flag, unsigned value, int order, Site site);

cudaError_t allow_shared_bytes(const void* kernel, int bytes);
cudaError_t occupancy(int* blocks, const void* kernel, int threads, int shared_bytes);
cudaError_t launch(const Launch& launch, const std::function<void()>& body);

}  // namespace emulator

extern "C" emulator::Device emulated_device;
extern "C" emulator::Log emulated_log;

using std::min;

// As on a GPU, these round the scaled exponent and the reciprocal.
#define __expf(x) std::exp2((x) * 1.44269504f)
#define __fdividef(a, b) ((a) * (1.0f / (b)))

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes, int line = __builtin_LINE()) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::exchange_in_warp(mask, bits, lanes, line);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device);

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int value) {
  return emulator::allow_shared_bytes(reinterpret_cast<const void*>(kernel), value);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* kernel, int threads,
                                                          int shared_bytes) {
  return emulator::occupancy(blocks, reinterpret_cast<const void*>(kernel), threads, shared_bytes);
}

template <class A, class B, class C>
cudaError_t cudaLaunchCooperativeKernel(void (*kernel)(A, B, C), int blocks, int threads,
                                        void** parameters, int shared_bytes, cudaStream_t stream) {
  const auto body = [&] {
    kernel(*static_cast<A*>(parameters[0]), *static_cast<B*>(parameters[1]),
           *static_cast<C*>(parameters[2]));
  };
  const auto address = reinterpret_cast<const void*>(kernel);
  return emulator::launch({address, blocks, threads, shared_bytes, stream}, body);
}
