// Zeroes a large new buffer, whose page faults otherwise take several times as long as its filling.

#include "../spans.h"
#include "memory.h"
#include "simd.h"
#include "threads.h"

namespace absa {

ABSA_STRUCT(Zeros, {
  int64_t count, threads;
  float* output;
})

ABSA_EXPORT Result absa_zeros(const Zeros* call) {
  constexpr int64_t kTask = 1 << 19;  // floats in a huge page
  return guarded([&] {
    prefer_huge_pages(call->output, call->count * sizeof(float));
    const int threads = threads_for(call->count, call->threads);
    Shares shares(threads, ceil_div(call->count, kTask));
    parallel(threads, [&](int thread) {
      shares.drain(thread, [&](int64_t task) {
        std::fill_n(call->output + task * kTask, std::min(kTask, call->count - task * kTask), 0.f);
      });
    });
  });
}

}  // namespace absa
