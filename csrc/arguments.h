// Declares what crosses from Python. The library exports the text of each declaration, from which
// absa_kernels/backends/arguments.py works out where every field lies.
#pragma once

#include <cstdint>

#if defined(_WIN32)
#define ABSA_EXPORT extern "C" __declspec(dllexport)
#else
#define ABSA_EXPORT extern "C" __attribute__((visibility("default")))
#endif

#define ABSA_DECLARATION(name, text) \
  ABSA_EXPORT inline __attribute__((used)) const char* absa_declaration_##name() { return text; }

// ABSA_STRUCT(Name, {...}) or ABSA_STRUCT(Name, : Base {...}). A field is a pointer, an int64_t, an
// int32_t, a double, another type declared this way, or a pair [2] with one for each direction.
#define ABSA_STRUCT(name, ...) \
  struct name __VA_ARGS__;     \
  ABSA_DECLARATION(name, #__VA_ARGS__)

#define ABSA_ENUM(name, type, ...)        \
  enum class name : type { __VA_ARGS__ }; \
  ABSA_DECLARATION(name, #type)
