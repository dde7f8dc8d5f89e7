// Dropout whose mask is a hash of each element's position, so that backward need not store it.

#include "../spans.h"
#include "hash.h"
#include "memory.h"
#include "threads.h"

namespace absa {

// No size is zero, and the output has fewer than 2³² elements.
ABSA_STRUCT(Dropout, {
  int64_t rows, width, threads;
  int64_t key, second_key;  // of 32 bits
  int64_t dropped;          // of the 2²⁴ values that the hash's top bits take
  double scale;
  const int64_t* ids;  // [rows] of the input, all in range; or null for its rows in order
  const float* input;
  float* output;  // [rows, width]
})

namespace {

constexpr int64_t kTask = 16384;  // elements

void drop_rows(const Dropout x, int64_t begin, int64_t end) {
  Bits lane;
  for (int i = 0; i < kLanes; ++i) lane[i] = i;
  const Vec scale = splat(x.scale);
  for (int64_t row = begin; row < end; ++row) {
    const float* const from = x.input + (x.ids ? x.ids[row] : row) * x.width;
    if (x.ids && row + 2 < end) prefetch(x.input + x.ids[row + 2] * x.width, x.width);
    for_vectors(0, x.width, [&](int64_t column, auto lanes) ABSA_INLINE_LAMBDA {
      const int64_t at = row * x.width + column;
      const Signed random = Signed(hashed(lane + uint32_t(at), x.key, x.second_key));
      const Vec factor = random >= int32_t(x.dropped) ? scale : Vec{};
      lanes.store(x.output + at, factor * lanes.load(from + column));
    });
  }
}

}  // namespace

ABSA_EXPORT Result absa_dropout(const Dropout* call) {
  return guarded([&] {
    const int64_t rows = call->rows, each = ceil_div(kTask, call->width);
    const int threads = threads_for(4.0 * rows * call->width, call->threads);
    Shares shares(threads, ceil_div(rows, each));
    parallel(threads, [&](int thread) {
      shares.drain(thread,
                   [&](int64_t i) { drop_rows(*call, i * each, std::min((i + 1) * each, rows)); });
    });
  });
}

}  // namespace absa
