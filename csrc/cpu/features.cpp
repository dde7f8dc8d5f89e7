// What this processor and process offer. Python asks the baseline library before it loads another.

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include "../spans.h"
#include "formats.h"
#include "threads.h"

#if defined(__x86_64__)
ABSA_EXPORT int absa_runs_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

ABSA_EXPORT int absa_runs_avx512() {
  return absa_runs_avx2() && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bw");
}

// A bit of eax in CPUID's leaf 7.1, for which older compilers have no name.
[[maybe_unused]] static bool has_extension(int bit) {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> bit & 1);
}

// Intel's cores take as long over a dot of bfloat16 pairs as over two float32 multiply-adds.
ABSA_EXPORT int absa_has_fast_bfloat16() { return __builtin_cpu_is("amd") && has_extension(5); }

// Intel's tiles of bfloat16, which PyTorch uses and these kernels do not.
ABSA_EXPORT int absa_has_amx() {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx >> 22 & 1);
}
#endif

ABSA_EXPORT int absa_has_threads() { return absa::has_threads(); }

bool absa::has_bfloat16_dots() {
#if defined(ABSA_BFLOAT16_DOTS)
  static const bool found = has_extension(5);  // AVX512_BF16
  return found;
#else
  return false;
#endif
}

bool absa::has_integer_dots() {
#if !defined(ABSA_INTEGER_DOTS)
  return false;
#elif defined(__AVX512F__)
  return __builtin_cpu_supports("avx512vnni");
#elif defined(__AVX2__)
  static const bool found = has_extension(4);  // AVX-VNNI
  return found;
#else
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
}
