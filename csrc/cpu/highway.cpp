// scale · lerp(input, tanh(input · weightᵀ + shift), σ(input · gate_weightᵀ + gate_bias)). No size
// is zero.

#include <algorithm>

#include "../spans.h"
#include "activations.h"
#include "dense.h"
#include "memory.h"
#include "threads.h"

namespace absa {

ABSA_STRUCT(Highway, {
  int64_t rows, width, threads;  // N, D
  const float* input;            // [N, D]
  const float* weight;           // [D, D]
  const float* shift;            // [N, D]
  const float* gate_weight;      // [D, D]
  const float* gate_bias;        // [D]
  const float* scale;            // [N]
  float* activations;            // [N, 2D]: the tanh, then the gate

  Dense layer(const float* weights) const { return {rows, width, width, {input, width}, weights}; }
})

ABSA_STRUCT(HighwayForward, : Highway {
  float* output;  // [N, D]
})

// Null gradients are not wanted.
ABSA_STRUCT(HighwayBackward, : Highway {
  const float* d_output;
  float *d_input, *d_weight, *d_shift, *d_gate_weight, *d_gate_bias;
})

namespace {

// Calls body(row, column, lanes) for each vector of [N, D].
template <class Body>
void for_elements(const Highway& call, Body body) {
  constexpr int64_t kRows = 32;  // in a task
  constexpr int64_t kCost = 32;  // in multiply-adds for an element
  const int threads = threads_for(1.0 * kCost * call.rows * call.width, call.threads);
  Shares shares(threads, ceil_div(call.rows, kRows));
  parallel(threads, [&](int thread) {
    shares.drain(thread, [&](int64_t task) {
      for (int64_t row = task * kRows; row < std::min((task + 1) * kRows, call.rows); ++row) {
        for_vectors(0, call.width, [&](int64_t column, auto lanes) { body(row, column, lanes); });
      }
    });
  });
}

void forward(const HighwayForward& call) {
  const int64_t width = call.width;
  project({{call.layer(call.weight), {}, {call.activations, 2 * width}},
           {call.layer(call.gate_weight), {call.gate_bias}, {call.activations + width, 2 * width}}},
          call.threads);
  for_elements(call, [=](int64_t row, int64_t column, auto lanes) {
    const int64_t at = row * width + column;
    float* const pair = call.activations + at + row * width;
    const Vec rewritten = tanh(lanes.load(pair) + lanes.load(call.shift + at));
    const Vec gate = sigmoid(lanes.load(pair + width)), x = lanes.load(call.input + at);
    lanes.store(pair, rewritten), lanes.store(pair + width, gate);
    lanes.store(call.output + at, call.scale[row] * (gate * rewritten + (1 - gate) * x));
  });
}

void backward(const HighwayBackward& call) {
  const int64_t width = call.width, size = call.rows * width;
  const Handover own(call.d_shift ? size : 2 * size);
  float *const d_gate = own.data, *const d_shift = call.d_shift ? call.d_shift : own.data + size;
  for_elements(call, [=](int64_t row, int64_t column, auto lanes) {
    const int64_t at = row * width + column;
    const float* const pair = call.activations + at + row * width;
    const Vec rewritten = lanes.load(pair), gate = lanes.load(pair + width);
    const Vec d = call.scale[row] * lanes.load(call.d_output + at);
    const Vec change = rewritten - lanes.load(call.input + at);
    if (call.d_input) lanes.store(call.d_input + at, d * (1 - gate));
    lanes.store(d_shift + at, d * gate * (1 - rewritten * rewritten));
    lanes.store(d_gate + at, d * change * gate * (1 - gate));
  });
  spread_gradients(
      {{call.layer(call.weight), {d_shift, width}, call.d_weight, {}},
       {call.layer(call.gate_weight), {d_gate, width}, call.d_gate_weight, {call.d_gate_bias}}},
      {call.d_input, width}, call.threads, /*adds=*/true);
}

}  // namespace

ABSA_EXPORT Result absa_highway_forward(const HighwayForward* call) {
  return guarded([&] { forward(*call); });
}

ABSA_EXPORT Result absa_highway_backward(const HighwayBackward* call) {
  return guarded([&] { backward(*call); });
}

}  // namespace absa
