// In place of OpenMP, for server.cpp: plain threads, whose synchronisation ThreadSanitizer can see.

#include <thread>
#include <vector>

#include "../../../csrc/arguments.h"

template <class Body>
static void on_threads(int count, Body body) {
  std::vector<std::thread> threads;
  for (int i = 1; i < count; ++i) threads.emplace_back(body, i);
  body(0);
  for (std::thread& thread : threads) thread.join();
}

#if defined(_WIN32)

static int requested = 1;

ABSA_EXPORT int __kmpc_global_thread_num(void*) { return 0; }
ABSA_EXPORT void __kmpc_push_num_threads(void*, int, int count) { requested = count; }

ABSA_EXPORT void __kmpc_fork_call(void*, int, void (*body)(int*, int*, void*), void* data) {
  on_threads(requested, [=](int thread) { body(&thread, &thread, data); });
}

#else

static thread_local int thread_number = 0;

ABSA_EXPORT int omp_get_thread_num() { return thread_number; }

ABSA_EXPORT void GOMP_parallel(void (*body)(void*), void* data, unsigned count, unsigned) {
  on_threads(count, [=](int thread) { thread_number = thread, body(data); });
}

#endif
