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
#define __forceinline__ inline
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

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct alignas(8) uint2 {
  unsigned x, y;
};

struct Index {
  unsigned x;
};

extern thread_local Index threadIdx, blockIdx, blockDim, gridDim;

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
  cudaDevAttrClusterLaunch,
};

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaFuncAttributeNonPortableClusterSizeAllowed,
};

struct cudaFuncAttributes {
  int ptxVersion;
};

using cudaStream_t = struct Stream*;

enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative, cudaLaunchAttributeClusterDimension };

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  union {
    int cooperative;
    struct {
      unsigned x, y, z;
    } clusterDim;
  } val;
};

struct cudaLaunchConfig_t {
  int gridDim, blockDim, dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  int numAttrs;
};

namespace emulator {

struct Site {
  const char* file;
  int line;
};

struct Launch {
  const void* kernel;
  int blocks, threads, shared_bytes;
  cudaStream_t stream;
  int cluster = 1;
  bool cooperative = false;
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
  int architecture;     // such as 90
  int neighbours;       // the multiprocessors that a cluster can span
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
void sync_cluster(Site site);
void* in_block_of_cluster(void* own_shared, int rank);

// What each lane gave, once all have. It lasts until the next call but one.
constexpr int kSharedWords = 6;
using Words = unsigned[kSharedWords];
const Words* share_in_warp(unsigned mask, const Words& own, int line);

unsigned load(const unsigned& flag, int order, Site site);
void store(unsigned& flag, unsigned value, int order, Site site);
void poll();  // lets other threads run, if this one has long done nothing but load

Launch describe(const cudaLaunchConfig_t& config, const void* kernel);
cudaError_t allow(const void* kernel, cudaFuncAttribute what, int value);
cudaError_t occupancy(int* blocks, const void* kernel, int threads, int shared_bytes);
cudaError_t cluster_occupancy(int* clusters, const Launch& launch);
cudaError_t launch(const Launch& launch, const std::function<void()>& body);
cudaError_t outcome(const char* function);

}  // namespace emulator

extern "C" emulator::Device emulated_device;
extern "C" emulator::Log emulated_log;

using std::min;

// As on a GPU, these round the scaled exponent and the reciprocal.
#define __expf(x) std::exp2((x) * 1.44269504f)
#define __fdividef(a, b) ((a) * (1.0f / (b)))

template <class To, class From>
To reinterpreted(const From& from) {
  To to{};
  std::memcpy(&to, &from, std::min(sizeof to, sizeof from));
  return to;
}

inline unsigned __float_as_uint(float value) { return reinterpreted<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return reinterpreted<float>(bits); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lanes, int line = __builtin_LINE()) {
  emulator::Words own{};
  std::memcpy(own, &value, sizeof value);
  const unsigned* other = emulator::share_in_warp(mask, own, line)[threadIdx.x % 32 ^ lanes];
  const unsigned words[] = {__atomic_load_n(other, __ATOMIC_RELAXED),
                            __atomic_load_n(other + 1, __ATOMIC_RELAXED)};
  return reinterpreted<T>(words);
}

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device);

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel*) {
  attributes->ptxVersion = emulated_device.architecture;
  return emulator::outcome("cudaFuncGetAttributes");
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute what, int value) {
  return emulator::allow(reinterpret_cast<const void*>(kernel), what, value);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, Kernel* kernel,
                                           const cudaLaunchConfig_t* config) {
  const auto address = reinterpret_cast<const void*>(kernel);
  return emulator::cluster_occupancy(clusters, emulator::describe(*config, address));
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* kernel, int threads,
                                                          int shared_bytes) {
  return emulator::occupancy(blocks, reinterpret_cast<const void*>(kernel), threads, shared_bytes);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const auto address = reinterpret_cast<const void*>(kernel);
  return emulator::launch(emulator::describe(*config, address), [&] { kernel(arguments...); });
}

#include "instructions.h"
