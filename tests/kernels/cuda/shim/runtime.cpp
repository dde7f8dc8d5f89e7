// Runs a grid on the host, and refuses the launches that a GPU would refuse.

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "cuda_runtime.h"

#ifdef EMULATOR_FIBERS
#include "fibers.h"
#else
#include "threads.h"
#endif

emulator::Device emulated_device;
emulator::Log emulated_log;
thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
thread_local float4 (*block_memory)[];

namespace emulator {
namespace {

using scheduler::sleep_while, scheduler::wake;

constexpr int kWarp = 32;
constexpr int kSharedWithoutOptIn = 48 * 1024;
constexpr int kMostThreads = 8192;  // more would swamp the host
constexpr int kPatience = 120;      // seconds

[[noreturn]] void die(const char* reason) {
  std::fprintf(stderr, "emulator: %s\n", reason);
  std::abort();
}

bool is_removed(Site site) {
  if (!emulated_device.removed) return false;
  const std::string name = std::strrchr(site.file, '/') + 1;
  return name + ":" + std::to_string(site.line) == emulated_device.removed;
}

// Holds threads until all have come, and counts their votes. They must come from the same line.
class Barrier {
 public:
  explicit Barrier(unsigned threads) : threads_(threads) {}

  int wait(int line, bool vote, bool orders_memory) {
    const unsigned round = __atomic_load_n(&round_, __ATOMIC_RELAXED);
    const int other = __atomic_exchange_n(&line_, line, __ATOMIC_RELAXED);
    if (other && other != line) die("threads diverged at a barrier or shuffle");
    __atomic_fetch_add(&votes_, vote, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);  // for the processor; the sanitizer ignores fences

    const unsigned arrived = orders_memory ? __atomic_add_fetch(&arrived_, 1, __ATOMIC_ACQ_REL)
                                           : __atomic_add_fetch(&arrived_, 1, __ATOMIC_RELAXED);
    if (arrived == threads_) release(round, orders_memory);
    for (int naps = 0; __atomic_load_n(&round_, __ATOMIC_RELAXED) == round; ++naps) {
      if (naps > 2 * kPatience) die("a barrier was never reached by all its threads");
      sleep_while(round_, round, 500'000'000);
    }
    if (orders_memory) __atomic_load_n(&round_, __ATOMIC_ACQUIRE);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return __atomic_load_n(&result_, __ATOMIC_RELAXED);
  }

 private:
  void release(unsigned round, bool orders_memory) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(&result_, __atomic_exchange_n(&votes_, 0, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
    __atomic_store_n(&arrived_, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&line_, 0, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    orders_memory ? __atomic_store_n(&round_, round + 1, __ATOMIC_RELEASE)
                  : __atomic_store_n(&round_, round + 1, __ATOMIC_RELAXED);
    wake(round_);
  }

  const unsigned threads_;
  unsigned round_ = 0, arrived_ = 0;
  int line_ = 0, votes_ = 0, result_ = 0;
};

struct Warp {
  Barrier barrier{kWarp};
  uint64_t values[2][kWarp];  // used in turn, so that one wait is enough
};

struct Block {
  explicit Block(const Launch& launch)
      : barrier(launch.threads),
        warps(launch.threads / kWarp),
        memory(launch.shared_bytes / sizeof(float4), float4{NAN, NAN, NAN, NAN}) {}

  Barrier barrier;
  std::vector<Warp> warps;
  std::vector<float4> memory;
};

struct Thread {
  const Launch& launch;
  const std::function<void()>& body;
  Barrier& grid;
  Block& block;
  unsigned index;  // in the grid
  unsigned shuffles = 0;
  unsigned last_loaded = 0;
  int repeats = 0;
};

thread_local Thread* self;

void enter(void* thread) {
  self = static_cast<Thread*>(thread);
  blockDim.x = self->launch.threads, gridDim.x = self->launch.blocks;
  blockIdx.x = self->index / blockDim.x, threadIdx.x = self->index % blockDim.x;
  block_memory = reinterpret_cast<float4(*)[]>(self->block.memory.data());
}

cudaError_t outcome(const std::string& function) {
  const bool fails = emulated_device.failing && function == emulated_device.failing;
  return fails ? cudaErrorUnknown : cudaSuccess;
}

std::mutex limits_lock;
std::map<const void*, int> shared_limits;  // by kernel

int resident_blocks(const void* kernel, int threads, int shared_bytes) {
  const Device& device = emulated_device;
  const std::lock_guard<std::mutex> lock(limits_lock);
  const int limit = shared_limits.emplace(kernel, kSharedWithoutOptIn).first->second;
  if (threads > device.threads || shared_bytes > min(limit, device.shared_bytes)) return 0;
  return min(device.blocks, device.shared_bytes_total / (shared_bytes + device.reserved_bytes));
}

}  // namespace

void sync_block(Site site) {
  if (!is_removed(site)) self->block.barrier.wait(site.line, false, true);
}

// If removed, it still has to count, but no longer orders memory.
int count_in_block(Site site, bool vote) {
  return self->block.barrier.wait(site.line, vote, !is_removed(site));
}

void sync_grid(Site site) {
  if (!is_removed(site)) self->grid.wait(site.line, false, true);
}

// A shuffle orders no memory but its own.
uint64_t exchange_in_warp(unsigned mask, uint64_t value, int lanes, int line) {
  if (mask != 0xffffffff) die("only whole warps can shuffle");
  Warp& warp = self->block.warps[threadIdx.x / kWarp];
  uint64_t* values = warp.values[self->shuffles++ % 2];
  __atomic_store_n(&values[threadIdx.x % kWarp], value, __ATOMIC_RELAXED);
  warp.barrier.wait(line, false, false);
  return __atomic_load_n(&values[(threadIdx.x % kWarp) ^ lanes], __ATOMIC_RELAXED);
}

// A thread that keeps seeing one value is polling, and naps until the next store.
unsigned load(const unsigned& flag, int order, Site site) {
  if (self->repeats > 1) sleep_while(flag, self->last_loaded, 10'000'000);
  if (self->repeats > 100 * kPatience) die("a flag was never set");
  const unsigned value = __atomic_load_n(&flag, is_removed(site) ? __ATOMIC_RELAXED : order);
  self->repeats = value == self->last_loaded ? self->repeats + 1 : 0;
  return self->last_loaded = value;
}

void store(unsigned& flag, unsigned value, int order, Site site) {
  __atomic_store_n(&flag, value, is_removed(site) ? __ATOMIC_RELAXED : order);
  wake(flag);
}

cudaError_t allow_shared_bytes(const void* kernel, int bytes) {
  if (bytes > emulated_device.shared_bytes) return cudaErrorInvalidValue;
  const std::lock_guard<std::mutex> lock(limits_lock);
  shared_limits[kernel] = bytes;
  return outcome("cudaFuncSetAttribute");
}

cudaError_t occupancy(int* blocks, const void* kernel, int threads, int shared_bytes) {
  *blocks = resident_blocks(kernel, threads, shared_bytes);
  return outcome("cudaOccupancyMaxActiveBlocksPerMultiprocessor");
}

cudaError_t launch(const Launch& launch, const std::function<void()>& body) {
  if (const cudaError_t error = outcome("cudaLaunchCooperativeKernel")) return error;
  const int resident = resident_blocks(launch.kernel, launch.threads, launch.shared_bytes);
  if (launch.blocks < 1 || launch.threads % kWarp || resident == 0) return cudaErrorInvalidValue;
  if (launch.blocks > resident * emulated_device.multiprocessors) {
    return cudaErrorCooperativeLaunchTooLarge;
  }
  if (launch.blocks * launch.threads > kMostThreads) die("the grid is too large to emulate");
  emulated_log = {emulated_log.launches + 1, launch.stream};

  Barrier grid(launch.blocks * launch.threads);
  std::deque<Block> blocks;
  std::deque<Thread> threads;
  for (int index = 0; index < launch.blocks * launch.threads; ++index) {
    if (index % launch.threads == 0) blocks.emplace_back(launch);
    threads.push_back({launch, body, grid, blocks.back(), unsigned(index)});
  }
  std::vector<void*> all;
  for (Thread& thread : threads) all.push_back(&thread);
  if (!scheduler::run_all(all, enter, [] { self->body(); })) die("the threads cannot all finish");
  return cudaSuccess;
}

}  // namespace emulator

const char* cudaGetErrorString(cudaError_t error) {
  const char* names[] = {"no error", "invalid argument", "too many blocks", "unknown error"};
  return names[error];
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return emulator::outcome("cudaGetDeviceCount");
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return emulator::outcome("cudaGetDevice");
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  const emulator::Device& device = emulated_device;
  const int values[] = {device.cooperative, device.shared_bytes, device.threads,
                        device.multiprocessors};
  *value = values[which];
  return emulator::outcome("cudaDeviceGetAttribute");
}
