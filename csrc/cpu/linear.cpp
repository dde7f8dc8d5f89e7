// One dense layer on contiguous rows. No size is zero.

#include <vector>

#include "../spans.h"
#include "dense.h"
#include "memory.h"
#include "simd.h"

namespace absa {

ABSA_STRUCT(Linear, {
  int64_t rows, width, columns, threads;
  const float* input;   // [rows, width]
  const float* weight;  // [columns, width]

  Dense layer() const { return {rows, width, columns, {input, width}, weight}; }
})

ABSA_STRUCT(LinearForward, : Linear {
  const float* bias;  // [columns], or null
  float* output;      // [rows, columns]
})

// Null gradients are not wanted.
ABSA_STRUCT(LinearBackward, : Linear {
  const float* d_output;
  float *d_input, *d_weight, *d_bias;
})

namespace {

void spread(const DenseBackward& layer, Scattered<float> d_input, int64_t threads) {
  // Finding the zeros costs as much as multiplying by a few dozen columns.
  if (layer.width >= 64 && spread_sparse_gradients(layer, d_input, threads)) return;
  spread_gradients({layer}, d_input, threads);
}

bool is_zero(const float* row, int64_t count) {
  for (int64_t j = 0; j + kLanes <= count; j += kLanes) {
    if (nonzero_lanes(load(row + j))) return false;
  }
  return std::all_of(row + count / kLanes * kLanes, row + count, [](float x) { return x == 0; });
}

bool is_finite(const float* row, int64_t count) {
  Vec poison{};
  for_vectors(0, count, [&](int64_t j, auto lanes) { poison += 0 * lanes.load(row + j); });
  return sum(poison) == 0;
}

// Padding that a model masks gets no gradient, so its rows are left out. Returns false if there are
// too few of those, or if it would skip a 0 · NaN.
bool spread_past_padding(DenseBackward layer, Scattered<float> d_input, int64_t threads) {
  std::vector<int64_t> real, padding;
  for (int64_t r = 0; r < layer.rows; ++r) {
    (is_zero(layer.d_output[r], layer.columns) ? padding : real).push_back(r);
  }
  if (real.empty() || real.size() > 15 * padding.size()) return false;
  for (const int64_t r : padding) {
    if (layer.d_weight && !is_finite(layer.input[r], layer.width)) return false;
    if (d_input.data) std::fill_n(d_input[r], layer.width, 0.f);
  }
  layer.rows = real.size();
  layer.input.numbers = layer.d_output.numbers = d_input.numbers = real.data();
  spread(layer, d_input, threads);
  return !d_input.data || is_finite(d_input[0], layer.width);  // which any weight would spoil
}

}  // namespace

ABSA_EXPORT Result absa_linear_forward(const LinearForward* call) {
  return guarded([&] {
    const DenseForward layer{call->layer(), {call->bias}, {call->output, call->columns}};
    prefer_huge_pages(call->output, call->rows * call->columns * sizeof(float));
    project({layer}, call->threads);
  });
}

ABSA_EXPORT Result absa_linear_backward(const LinearBackward* call) {
  return guarded([&] {
    const DenseBackward layer{
        call->layer(), {call->d_output, call->columns}, call->d_weight, {call->d_bias}};
    const Scattered<float> d_input{call->d_input, call->width};
    prefer_huge_pages(call->d_input, call->rows * call->width * sizeof(float));
    prefer_huge_pages(call->d_weight, call->columns * call->width * sizeof(float));
    const bool wide = std::min(call->width, call->columns) >= 64;
    if (!(wide && spread_past_padding(layer, d_input, call->threads))) {
      spread(layer, d_input, call->threads);
    }
  });
}

}  // namespace absa
