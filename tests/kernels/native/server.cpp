// Runs kernel calls that arrive on standard input, so that the Python suite can test builds that
// Python cannot load: another architecture's, or a sanitizer's. See remote.py for the format.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#if defined(_WIN32)
#include <fcntl.h>
#include <io.h>
#include <windows.h>

static void* open_library(const char* path) {
  _setmode(_fileno(stdin), _O_BINARY), _setmode(_fileno(stdout), _O_BINARY);
  return LoadLibraryA("libomp.dll") ? LoadLibraryA(path) : nullptr;
}

static void* dlsym(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}
#else
#include <dlfcn.h>

static void* open_library(const char* path) { return dlopen(path, RTLD_NOW); }
#endif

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

// The kernels are those of the library that is named, or else this program's own.
int main(int, char** arguments) {
  void* const library = open_library(arguments[1]);
  if (!library || !reinterpret_cast<int (*)()>(dlsym(library, "absa_has_threads"))()) return 1;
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
    void* const kernel = dlsym(library, std::string(name.begin(), name.end()).c_str());
    std::putchar(reinterpret_cast<int (*)(const void*)>(kernel)(call.data()));
    for (const std::vector<char>& buffer : buffers) {
      std::fwrite(buffer.data(), 1, buffer.size(), stdout);
    }
    std::fflush(stdout);
  }
}
