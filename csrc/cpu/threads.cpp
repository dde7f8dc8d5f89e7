#include "threads.h"

#include <new>
#include <thread>

#include "openmp.h"
#include "simd.h"

namespace absa {
namespace {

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

bool has_threads() { return openmp::found(); }

void parallel(int threads, const std::function<void(int)>& body) {
  Region region{body};
  if (threads > 1 && has_threads()) {
    const auto enter = [](void* data, int thread) { static_cast<Region*>(data)->run(thread); };
    openmp::parallel(threads, enter, &region);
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
    if (tries >= kPatience) std::this_thread::yield();
  }
}

}  // namespace absa
