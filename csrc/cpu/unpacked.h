// Products with weights where they lie, for too few rows to repay packing the weights into panels.
#pragma once

#include "simd.h"

namespace absa {

constexpr int kUnpackedRows = kRegisters == 32 ? 6 : 3;  // four accumulators each

// Calls write(r, quad) for each of `count` rows, `pitch` apart, with its dots with four `weights`.
// Memory would idle while further tiles of rows use those, so the weights after them are fetched.
template <class Write>
ABSA_INLINE void multiply_unpacked(const float* rows, int64_t pitch, int64_t count,
                                   const float* const (&weights)[4], int64_t depth, Write write) {
  if (!count) return;
  const float* ahead = weights[3] + depth;
  const int64_t step =
      std::min<int64_t>(ceil_div(4 * kLanes, ceil_div(count, kUnpackedRows)), kLine);
  for_blocks<kUnpackedRows>(count, [&](int64_t first, auto tile) ABSA_INLINE_LAMBDA {
    constexpr int kRows = decltype(tile)::value;
    const float* const from = rows + first * pitch;
    Vec partial[kRows][4] = {};
    for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
      __builtin_prefetch(std::exchange(ahead, ahead + step), 0, 2);
      Vec x[kRows];
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) x[r] = lanes.load(from + r * pitch + k);
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        const Vec weight = in_register(lanes.load(weights[j] + k));
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) partial[r][j] += x[r] * weight;
      }
    });
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) write(first + r, sums(partial[r]));
  });
}

}  // namespace absa
