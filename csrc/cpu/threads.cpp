#include "threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <new>

#include "simd.h"

namespace absa {
namespace {

// The OpenMP runtime that PyTorch loaded, through the entry points that GNU's, LLVM's and Intel's
// all export. Linking with -fopenmp would bring the compiler's own, and two runtimes fight over the
// cores.
struct OpenMP {
  using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  Parallel* parallel = reinterpret_cast<Parallel*>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  int (*thread)() = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
  int (*pause)(int) = reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
};

const OpenMP& openmp() {
  static const OpenMP runtime;
  return runtime;
}

// A forked child inherits GNU OpenMP's pool without its threads, and would wait for them for ever.
// So the pool is dissolved before a fork, and each process starts another when it next needs one.
void dissolve_pool() {
  constexpr int kSoft = 1;  // omp_pause_soft, which keeps the thread count
  if (openmp().pause) openmp().pause(kSoft);
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(dissolve_pool, nullptr, nullptr);

struct Region {
  const std::function<void(int)>& body;
  std::atomic<bool> out_of_memory{false};

  void run(int thread) noexcept {
    [[maybe_unused]] const FlushDenormals flush;
    try {
      body(thread);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  }
};

void relax() {
#if defined(__SSE2__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

bool has_threads() { return openmp().parallel && openmp().thread; }

void parallel(int threads, const std::function<void(int)>& body) {
  Region region{body};
  if (threads > 1 && has_threads()) {
    const auto enter = [](void* data) { static_cast<Region*>(data)->run(openmp().thread()); };
    openmp().parallel(enter, &region, threads, 0);
  } else {
    region.run(0);
  }
  if (region.out_of_memory) throw std::bad_alloc();
}

bool Rounds::finishes_soon(int64_t round) const {
  constexpr int kSpins = 100;  // about 2 µs
  for (int spin = 0; spin < kSpins; ++spin) {
    if (finished_.load(std::memory_order_acquire) >= (round + 1) * tasks_) return true;
    relax();
  }
  return false;
}

void Rounds::wait(int64_t round) const {
  // After 200 µs, the thread with the last task probably wants this core.
  constexpr int kPatience = 100;
  for (int64_t tries = 0; !finishes_soon(round); ++tries) {
    if (tries >= kPatience) sched_yield();
  }
}

}  // namespace absa
