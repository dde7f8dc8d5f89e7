// Uniform random numbers in [0, 1), which PyTorch would draw one by one on a single thread.

#include "../spans.h"
#include "hash.h"
#include "memory.h"
#include "threads.h"

namespace absa {

ABSA_STRUCT(Uniform, {
  int64_t count, threads;   // fewer than 2³²
  int64_t key, second_key;  // of 32 bits
  float* output;
})

namespace {

constexpr int64_t kTask = 16384;  // elements

void fill(const Uniform x, int64_t begin, int64_t end) {
  Bits lane;
  for (int i = 0; i < kLanes; ++i) lane[i] = i;
  for_vectors(begin, end, [&](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
    const Signed random = Signed(hashed(lane + uint32_t(at), x.key, x.second_key));
    lanes.store(x.output + at, __builtin_convertvector(random, Vec) * 0x1p-24f);
  });
}

}  // namespace

ABSA_EXPORT Result absa_uniform(const Uniform* call) {
  return guarded([&] {
    Queue tasks(ceil_div(call->count, kTask));
    parallel(threads_for(4.0 * call->count, call->threads), [&](int) {
      tasks.drain(
          [&](int64_t i) { fill(*call, i * kTask, std::min((i + 1) * kTask, call->count)); });
    });
  });
}

}  // namespace absa
