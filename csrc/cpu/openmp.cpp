#include "openmp.h"

#if defined(_WIN32)
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#endif

namespace absa::openmp {
namespace {

struct Job {
  void (*body)(void* data, int thread);
  void* data;
};

#if defined(_WIN32)

// Intel's runtime comes with PyPI's torch, and LLVM's with conda's.
void* find(const char* name) {
  HMODULE module = GetModuleHandleA("libiomp5md.dll");
  if (!module) module = GetModuleHandleA("libomp.dll");
  return module ? reinterpret_cast<void*>(GetProcAddress(module, name)) : nullptr;
}

// On Windows they have only their own entry points, which take a place in the source.
struct Location {                                                 // ident_t
  int reserved_1 = 0, flags = 2, reserved_2 = 0, reserved_3 = 0;  // KMP_IDENT_KMPC
  const char* source = ";unknown;unknown;0;0;;";
} location;

struct Runtime {
  using Entry = void(int* caller, int* thread, Job*);
  int (*caller)(Location*) = reinterpret_cast<decltype(caller)>(find("__kmpc_global_thread_num"));
  void (*request)(Location*, int caller, int threads) =
      reinterpret_cast<decltype(request)>(find("__kmpc_push_num_threads"));
  void (*fork)(Location*, int arguments, Entry*,
               ...) = reinterpret_cast<decltype(fork)>(find("__kmpc_fork_call"));

  bool found() const { return caller && request && fork; }
  void run(int threads, Job job) const {
    request(&location, caller(&location), threads);
    fork(&location, 1, [](int*, int* thread, Job* job) { job->body(job->data, *thread); }, &job);
  }
};

#else

void* find(const char* name) {
#if defined(__APPLE__)
  // Here every library's names are global, and scikit-learn's runtime may have been loaded first.
  static void* const torch = dlopen("@rpath/libtorch_cpu.dylib", RTLD_LAZY | RTLD_NOLOAD);
  if (torch) return dlsym(torch, name);
#endif
  return dlsym(RTLD_DEFAULT, name);
}

// GNU's entry points, which LLVM's and Intel's runtimes export too.
struct Runtime {
  void (*fork)(void (*entry)(void*), void* data, unsigned threads,
               unsigned flags) = reinterpret_cast<decltype(fork)>(find("GOMP_parallel"));
  int (*thread)() = reinterpret_cast<decltype(thread)>(find("omp_get_thread_num"));

  bool found() const { return fork && thread; }
  void run(int threads, Job job) const {
    auto enter = [&] { job.body(job.data, thread()); };
    fork([](void* data) { (*static_cast<decltype(enter)*>(data))(); }, &enter, threads, 0);
  }
};

#endif

const Runtime& runtime() {
  static const Runtime loaded;
  return loaded;
}

#if defined(__linux__)
// A forked child inherits GNU OpenMP's pool without its threads, and would wait for them for ever.
// So the pool is dissolved before a fork, and each process starts another when it next needs one.
void dissolve_pool() {
  constexpr int kSoft = 1;  // omp_pause_soft, which keeps the thread count
  static const auto pause = reinterpret_cast<int (*)(int)>(find("omp_pause_resource_all"));
  if (pause) pause(kSoft);
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(dissolve_pool, nullptr, nullptr);
#endif

}  // namespace

bool found() { return runtime().found(); }

void parallel(int threads, void (*body)(void*, int), void* data) {
  runtime().run(threads, {body, data});
}

}  // namespace absa::openmp
