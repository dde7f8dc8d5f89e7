// Runs each CUDA thread as a thread of the host, which is what the sanitizers need.
//
// ThreadSanitizer must see exactly the ordering that CUDA promises. So waiting is done on raw
// futexes, which it knows nothing of, and only the atomics that stand for a promise carry an order.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <vector>

namespace scheduler {

// Waits until `word` is no longer `value`, but for no longer than `nanoseconds`.
inline void sleep_while(const unsigned& word, unsigned value, long nanoseconds) {
  const timespec limit{0, nanoseconds};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, &limit);
}

inline void wake(const unsigned& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }

// Runs `body` for all the `threads` at once. `enter` sets up one's thread-local variables.
inline bool run_all(const std::vector<void*>& threads, size_t, void (*enter)(void*),
                    void (*body)()) {
  struct Start {
    void *thread, (*enter)(void*), (*body)();
    pthread_t handle;
  };
  const auto start = [](void* given) -> void* {
    const Start& own = *static_cast<Start*>(given);
    own.enter(own.thread);
    own.body();
    return nullptr;
  };
  std::vector<Start> starts;
  for (void* thread : threads) starts.push_back({thread, enter, body, {}});

  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 256 * 1024);
  for (Start& own : starts) {
    if (pthread_create(&own.handle, &small_stack, start, &own)) return false;
  }
  for (Start& own : starts) pthread_join(own.handle, nullptr);
  pthread_attr_destroy(&small_stack);
  return true;
}

}  // namespace scheduler
