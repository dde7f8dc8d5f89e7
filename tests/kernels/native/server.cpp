// Runs kernel calls that arrive on standard input, so that the Python suite can test builds that
// Python cannot load: another architecture's, or a sanitizer's. See remote.py for the format.

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "../../../csrc/spans.h"

// In place of OpenMP: plain threads, whose synchronisation ThreadSanitizer can see.
static thread_local int thread_number = 0;

ABSA_EXPORT int omp_get_thread_num() { return thread_number; }

ABSA_EXPORT void GOMP_parallel(void (*body)(void*), void* data, unsigned count, unsigned) {
  std::vector<std::thread> threads;
  for (unsigned i = 1; i < count; ++i) threads.emplace_back([=] { thread_number = i, body(data); });
  body(data);
  for (std::thread& thread : threads) thread.join();
}

static void receive(void* to, size_t bytes) {
  if (std::fread(to, 1, bytes, stdin) != bytes) std::_Exit(0);
}

static int64_t receive_number() {
  int64_t number;
  receive(&number, sizeof number);
  return number;
}

// Allocated at its exact size, so that AddressSanitizer sees any access past it.
template <class T>
static std::vector<T> receive_block() {
  std::vector<T> block(receive_number() / sizeof(T));
  receive(block.data(), block.size() * sizeof(T));
  return block;
}

struct Field {
  int64_t holder, index;
};

int main() {
  for (;;) {
    const std::vector<char> name = receive_block<char>();
    std::vector<void*> call = receive_block<void*>();
    std::vector<std::vector<char>> buffers(receive_number());
    for (std::vector<char>& buffer : buffers) {
      buffer = receive_block<char>();
      for (const Field field : receive_block<Field>()) {  // a holder comes before what it points to
        void* const holder = field.holder < 0 ? (void*)call.data() : buffers[field.holder].data();
        static_cast<void**>(holder)[field.index] = buffer.data();
      }
    }
    void* const kernel = dlsym(RTLD_DEFAULT, std::string(name.begin(), name.end()).c_str());
    std::putchar(reinterpret_cast<int (*)(const void*)>(kernel)(call.data()));
    for (const std::vector<char>& buffer : buffers) {
      std::fwrite(buffer.data(), 1, buffer.size(), stdout);
    }
    std::fflush(stdout);
  }
}
