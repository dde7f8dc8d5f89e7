#include "rows.h"

namespace absa {
namespace {

// Outputs × Vectors accumulators, at `column` of the outputs from `first` on.
template <int Outputs, int Vectors, class Lanes>
ABSA_INLINE void mix_tile(const Mixture& mixture, const Rows& in, const OutputRows& out,
                          int64_t first, int64_t column, Lanes lanes, Write write) {
  Vec sums[Outputs][Vectors] = {};
  const float* coefficients = mixture.data + first * mixture.output_stride;
  for (const float* row : in) {
#pragma GCC unroll 4
    for (int i = 0; i < Outputs; ++i) {
      const float coefficient = coefficients[i * mixture.output_stride];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        sums[i][v] += coefficient * lanes.load(row + column + v * kLanes);
      }
    }
    coefficients += mixture.input_stride;
  }
  const float factor = mixture.factor;
#pragma GCC unroll 4
  for (int i = 0; i < Outputs; ++i) {
    float* const to = out[first + i] + column;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Vec before = write == Write::kAdd ? lanes.load(to + v * kLanes) : Vec{};
      lanes.store(to + v * kLanes, before + factor * sums[i][v]);
    }
  }
}

}  // namespace

void dots(const Rows& a, const Rows& b, int64_t width, const ScratchMatrix& out) {
  pairwise(a, b, width, out, [](Vec x, Vec y, int64_t, auto) ABSA_INLINE_LAMBDA { return x * y; });
}

void mix(const Mixture& mixture, const Rows& in, int64_t width, const OutputRows& out,
         Write write) {
  for_blocks<4>(out.size(), [&](int64_t first, auto block) {
    constexpr int kOutputs = block, kVectors = kOutputs <= 2 ? 4 : 3;
    int64_t column = 0;
    for (; column + kVectors * kLanes <= width; column += kVectors * kLanes) {
      mix_tile<kOutputs, kVectors>(mixture, in, out, first, column, Whole{}, write);
    }
    for_vectors(column, width, [&](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
      mix_tile<kOutputs, 1>(mixture, in, out, first, at, lanes, write);
    });
  });
}

}  // namespace absa
