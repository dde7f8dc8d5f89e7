// Runs the CUDA threads in turn on one thread of the host, each until it has to wait. This has the
// interface of threads.h, and is many times faster, but no sanitizer can follow it.
#pragma once

#include <ucontext.h>

#include <memory>
#include <utility>
#include <vector>

namespace scheduler {

constexpr size_t kStackBytes = 64 * 1024;
constexpr long kLongNap = 100'000'000;  // nanoseconds; a longer nap lasts until the word changes

struct Fiber {
  ucontext_t context;
  const unsigned* word = nullptr;  // if there is one, the fiber sleeps while it holds `value`
  unsigned value = 0;
  bool polling = false;
  bool finished = false;
};

inline thread_local ucontext_t home;
inline thread_local Fiber* running;

inline void sleep_while(const unsigned& word, unsigned value, long nanoseconds) {
  running->polling = nanoseconds <= kLongNap;
  running->word = running->polling ? nullptr : &word;
  running->value = value;
  running->finished = false;
  swapcontext(&running->context, &home);
}

inline void wake(const unsigned&) {}

// Each block gets as far ahead of the others as it can, which is when it could overwrite their
// mail. Returns false if the threads that are left all wait for one another.
inline bool run_all(const std::vector<void*>& threads, size_t block, void (*enter)(void*),
                    void (*body)()) {
  std::vector<Fiber> fibers(threads.size());
  const std::unique_ptr<char[]> stacks(new char[threads.size() * kStackBytes]);
  for (size_t i = 0; i < fibers.size(); ++i) {
    getcontext(&fibers[i].context);
    fibers[i].context.uc_stack = {&stacks[i * kStackBytes], 0, kStackBytes};
    fibers[i].context.uc_link = &home;
    makecontext(&fibers[i].context, body, 0);
  }

  size_t left = fibers.size();
  bool stirred = true;
  const auto advance = [&](size_t first) {  // whether a thread did more than poll
    bool advanced = false;
    for (size_t i = first; i < first + block; ++i) {
      Fiber& fiber = fibers[i];
      if (fiber.finished || (fiber.word && *fiber.word == fiber.value)) continue;
      running = &fiber;
      enter(threads[i]);
      fiber.finished = stirred = true;  // unless it comes back by sleeping
      swapcontext(&home, &fiber.context);
      left -= fiber.finished;
      advanced |= fiber.finished || !fiber.polling;
    }
    return advanced;
  };
  while (left && std::exchange(stirred, false)) {
    for (size_t first = 0; first < fibers.size(); first += block) {
      while (advance(first)) {
      }
    }
  }
  return left == 0;
}

}  // namespace scheduler
