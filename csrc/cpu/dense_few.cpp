// The gradients of dense layers that saw very few rows, as a cell does in one step. Each weight is
// then used about once, so nothing is packed, and memory is read and written in order.

#include "dense.h"
#include "simd.h"
#include "threads.h"

namespace absa {
namespace {

// The rows [begin, end) of d_weight = d_outputᵀ · input, and those of the biases.
template <int Rows>
void to_parameters(const DenseBackward& layer, int64_t begin, int64_t end) {
  const bool adds = layer.adds;
  const float *input[Rows], *d_output[Rows];
  for (int r = 0; r < Rows; ++r) input[r] = layer.input[r], d_output[r] = layer.d_output[r];
  for (int64_t i = begin; i < end; ++i) {
    float factor[Rows], total = 0;
    for (int r = 0; r < Rows; ++r) total += factor[r] = d_output[r][i];
    for (float* const d_bias : layer.d_biases) {
      if (d_bias) d_bias[i] = adds ? d_bias[i] + total : total;
    }
    if (!layer.d_weight) continue;
    float* const to = layer.d_weight + i * layer.width;
    for_vectors(0, layer.width, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
      Vec sum = adds ? lanes.load(to + j) : Vec{};
      for (int r = 0; r < Rows; ++r) sum += factor[r] * lanes.load(input[r] + j);
      lanes.store(to + j, sum);
    });
  }
}

// Adds d_output · weight to the columns [begin, end) of d_input.
template <int Rows>
void to_input(const DenseBackward& layer, Scattered<float> d_input, int64_t begin, int64_t end) {
  const int64_t width = layer.width;
  float* to[Rows];
  for (int r = 0; r < Rows; ++r) to[r] = d_input[r];
  for_blocks<8>(layer.columns, [&](int64_t first, auto block) {
    constexpr int kBlock = block;
    const float* const weights = layer.weight + first * width;
    float factors[Rows][kBlock];
    for (int r = 0; r < Rows; ++r) std::copy_n(layer.d_output[r] + first, kBlock, factors[r]);
    // All rows at once, so that memory never idles, and two vectors for each load of a factor.
    const auto add = [&](int64_t j, auto vectors, auto lanes) ABSA_INLINE_LAMBDA {
      constexpr int kCount = decltype(vectors)::value;
      Vec sums[Rows][kCount] = {};
#pragma GCC unroll 8
      for (int k = 0; k < kBlock; ++k) {
        Vec own[kCount];
        for (int v = 0; v < kCount; ++v) {
          own[v] = in_register(lanes.load(weights + k * width + j + v * kLanes));
        }
#pragma GCC unroll 8
        for (int i = 0; i < Rows * kCount; ++i) {
          sums[i / kCount][i % kCount] += factors[i / kCount][k] * own[i % kCount];
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < Rows * kCount; ++i) {
        float* const at = to[i / kCount] + j + i % kCount * kLanes;
        lanes.store(at, lanes.load(at) + sums[i / kCount][i % kCount]);
      }
    };
    int64_t j = begin;
    for (; j + 2 * kLanes <= end; j += 2 * kLanes)
      add(j, std::integral_constant<int, 2>{}, Whole{});
    for_vectors(j, end, [&](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
      add(at, std::integral_constant<int, 1>{}, lanes);
    });
  });
}

}  // namespace

void spread_few_gradients(const std::vector<DenseBackward>& layers, Scattered<float> d_input,
                          int64_t most_threads, bool adds) {
  const Dense& all = layers[0];
  double weights = 0;
  for (const Dense& layer : layers) weights += 1.0 * layer.columns * layer.width;
  const int threads = threads_for(4 * weights, most_threads);
  const auto column = [&](int64_t part) {
    return std::min(round_up(all.width * part / threads, kLine), all.width);
  };

  Shares parts(threads, threads);
  parallel(threads, [&](int thread) {
    parts.drain(thread, [&](int64_t part) {
      const int64_t begin = column(part), end = column(part + 1);
      for (int64_t r = 0; d_input.data && !adds && r < all.rows; ++r) {
        std::fill(d_input[r] + begin, d_input[r] + end, 0.f);
      }
      with_constant<kFewRows>(all.rows, [&](auto rows) {
        for (const DenseBackward& layer : layers) {
          const int64_t count = layer.columns;
          to_parameters<rows>(layer, count * part / threads, count * (part + 1) / threads);
          if (d_input.data && layer.weight) to_input<rows>(layer, d_input, begin, end);
        }
      });
    });
  });
}

}  // namespace absa
