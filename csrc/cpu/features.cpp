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
namespace {

// __builtin_cpu_supports needs a table that not every compiler's runtime has, and lacks newer bits.
struct Cpuid {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;  // all zero for a leaf that the processor lacks

  explicit Cpuid(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

constexpr unsigned kAvxVnni = 1 << 4, kAvx512Bfloat16 = 1 << 5;  // in eax of leaf 7.1
constexpr unsigned kAmxBfloat16 = 1 << 22;                       // in edx of leaf 7
constexpr unsigned kYmm = 0x06, kZmm = 0xe6;                     // in XCR0

// Whether the system keeps those registers when it switches threads.
bool saves(unsigned registers) {
  if (!(Cpuid(1).ecx & bit_OSXSAVE)) return false;
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return (low & registers) == registers;
}

}  // namespace

ABSA_EXPORT int absa_runs_avx2() {
  return saves(kYmm) && Cpuid(7).ebx & bit_AVX2 && Cpuid(1).ecx & bit_FMA;
}

ABSA_EXPORT int absa_runs_avx512() {
  const unsigned sets = Cpuid(7).ebx;
  return absa_runs_avx2() && saves(kZmm) && sets & bit_AVX512F && sets & bit_AVX512BW;
}

// Intel's cores take as long over a dot of bfloat16 pairs as over two float32 multiply-adds.
ABSA_EXPORT int absa_has_fast_bfloat16() {
  static const bool found = Cpuid(0).ebx == signature_AMD_ebx && Cpuid(7, 1).eax & kAvx512Bfloat16;
  return found;
}

// Intel's tiles of bfloat16, which PyTorch uses and these kernels do not.
ABSA_EXPORT int absa_has_amx() {
  static const bool found = Cpuid(7).edx & kAmxBfloat16;
  return found;
}
#endif

ABSA_EXPORT int absa_has_threads() { return absa::has_threads(); }

bool absa::has_bfloat16_dots() {
#if defined(ABSA_BFLOAT16_DOTS)
  static const bool found = Cpuid(7, 1).eax & kAvx512Bfloat16;
  return found;
#else
  return false;
#endif
}

bool absa::has_integer_dots() {
#if !defined(ABSA_INTEGER_DOTS)
  return false;
#elif defined(__AVX512F__)
  static const bool found = Cpuid(7).ecx & bit_AVX512VNNI;
  return found;
#elif defined(__AVX2__)
  static const bool found = Cpuid(7, 1).eax & kAvxVnni;
  return found;
#elif defined(__ARM_FEATURE_DOTPROD)
  return true;
#else
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
}
