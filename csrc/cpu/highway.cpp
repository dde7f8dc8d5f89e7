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

constexpr int64_t kGateCost = 32;  // in multiply-adds for an element

// Some of a call's rows, and the threads that work on them.
struct Band {
  int64_t first, rows, width, threads;

  template <class T>
  Scattered<T> of(T* matrix, int64_t stride) const {
    return {matrix ? matrix + first * stride : nullptr, stride};
  }
  Dense layer(const Highway& call, const float* weight) const {
    return {rows, width, width, of(call.input, width), weight};
  }

  // Calls body(row, column, lanes) for each vector.
  template <class Body>
  void for_elements(Body body) const {
    constexpr int64_t kRows = 32;  // in a task
    const int used = threads_for(1.0 * kGateCost * rows * width, threads);
    Shares shares(used, ceil_div(rows, kRows));
    parallel(used, [&](int thread) {
      shares.drain(thread, [&](int64_t task) {
        for (int64_t r = task * kRows; r < std::min((task + 1) * kRows, rows); ++r) {
          for_vectors(0, width,
                      [&](int64_t column, auto lanes) { body(first + r, column, lanes); });
        }
      });
    });
  }
};

// Narrow weights are soon packed again. Each thread then takes bands of its own, which stay in its
// cache between the products and the gates.
template <class Body>
void for_bands(const Highway& call, Body body) {
  constexpr int64_t kWidest = 192, kFewest = 96, kMost = 256;
  const int64_t rows = call.rows, width = call.width;
  const int threads = threads_for(1.0 * rows * width * (2 * width + kGateCost), call.threads);
  if (width > kWidest || rows < kFewest * threads) return body(Band{0, rows, width, threads});
  const int64_t bands = round_up(ceil_div(rows, kMost), threads);
  Shares shares(threads, bands);
  parallel(threads, [&](int thread) {
    shares.drain(thread, [&](int64_t i) {
      body(Band{rows * i / bands, rows * (i + 1) / bands - rows * i / bands, width, 1});
    });
  });
}

void forward(const HighwayForward& call, const Band& band) {
  const int64_t width = call.width;
  project({{band.layer(call, call.weight), {}, band.of(call.activations, 2 * width)},
           {band.layer(call, call.gate_weight),
            {call.gate_bias},
            band.of(call.activations + width, 2 * width)}},
          band.threads);
  band.for_elements([=](int64_t row, int64_t column, auto lanes) {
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
  const auto layers = [&](const Band& band, float* d_weight, float* d_gate_weight, float* d_bias) {
    return std::vector<DenseBackward>{
        {band.layer(call, call.weight), band.of<const float>(d_shift, width), d_weight, {}},
        {band.layer(call, call.gate_weight),
         band.of<const float>(d_gate, width),
         d_gate_weight,
         {d_bias}}};
  };
  for_bands(call, [&](const Band& band) {
    band.for_elements([=](int64_t row, int64_t column, auto lanes) {
      const int64_t at = row * width + column;
      const float* const pair = call.activations + at + row * width;
      const Vec rewritten = lanes.load(pair), gate = lanes.load(pair + width);
      const Vec d = call.scale[row] * lanes.load(call.d_output + at);
      const Vec change = rewritten - lanes.load(call.input + at);
      if (call.d_input) lanes.store(call.d_input + at, d * (1 - gate));
      lanes.store(d_shift + at, d * gate * (1 - rewritten * rewritten));
      lanes.store(d_gate + at, d * change * gate * (1 - gate));
    });
    spread_gradients(layers(band, nullptr, nullptr, nullptr), band.of(call.d_input, width),
                     band.threads, /*adds=*/true);
  });
  const Band all{0, call.rows, width, call.threads};
  spread_gradients(layers(all, call.d_weight, call.d_gate_weight, call.d_gate_bias), {},
                   call.threads);
}

}  // namespace

ABSA_EXPORT Result absa_highway_forward(const HighwayForward* call) {
  return guarded([&] { for_bands(*call, [&](const Band& band) { forward(*call, band); }); });
}

ABSA_EXPORT Result absa_highway_backward(const HighwayBackward* call) {
  return guarded([&] { backward(*call); });
}

}  // namespace absa
