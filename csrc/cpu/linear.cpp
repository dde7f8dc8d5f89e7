// One dense layer on contiguous rows. No size is zero.

#include "../spans.h"
#include "dense.h"
#include "memory.h"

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
    // Finding the zeros costs as much as multiplying by a few dozen columns.
    if (call->width >= 64 && spread_sparse_gradients(layer, d_input, call->threads)) return;
    spread_gradients({layer}, d_input, call->threads);
  });
}

}  // namespace absa
