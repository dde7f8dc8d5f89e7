// Products with weights where they lie, for too few rows to repay packing the weights into panels.
#pragma once

#include "simd.h"

namespace absa {

constexpr int kUnpackedRows = kRegisters == 32 ? 6 : 3;  // four accumulators each

// Calls write(r, quad) for each of `Rows` rows, `pitch` apart, with its dots with four `weights`.
template <int Rows, class Write>
ABSA_INLINE void multiply_unpacked(const float* rows, int64_t pitch,
                                   const float* const (&weights)[4], int64_t depth, Write write) {
  Vec partial[Rows][4] = {};
  for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
    Vec x[Rows];
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) x[r] = lanes.load(rows + r * pitch + k);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const Vec weight = in_register(lanes.load(weights[j] + k));
#pragma GCC unroll 6
      for (int r = 0; r < Rows; ++r) partial[r][j] += x[r] * weight;
    }
  });
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) write(r, sums(partial[r]));
}

}  // namespace absa
