// The two kernels: every step of every sentence, in both directions, in one launch.
//
// A step starts its product as early as it can and finishes it as late as it can, so that the loads
// and stores in between cost nothing: they pass while the team's barrier does.
#pragma once

#include "batch.cuh"
#include "product.cuh"

namespace absa {

// `Forward` in absa_kernels/ops/recurrent/inputs.py. Gates are in the order i, f, g, o.
template <class T>
ABSA_STRUCT(Forward, {
      Spans tokens;
      const T* gates;         // [R][dirs][4][H]
      const T* weight_hh[2];  // [4][H][H] for each direction
      const T* h0;            // [dirs][B][H], or null for zeros
      const T* c0;            // likewise
      T* output;              // [R][dirs][H]
      T* h_n;                 // [dirs][B][H]
      T* c_n;                 // likewise
      float* activations;     // [R][dirs][4][H], or null; may be `gates`
      float* cells;           // [R][dirs][H]; null with `activations`
})

    // `Backward` in absa_kernels/ops/recurrent/inputs.py.
    template <class T>
    ABSA_STRUCT(Backward, {
          Spans tokens;
          const T* weight_hh[2];     // [4][H][H] for each direction
          const T* h0;               // [dirs][B][H], or null for zeros
          const T* c0;               // likewise
          const float* activations;  // [R][dirs][4][H]
          const float* cells;        // [R][dirs][H]
          const T* d_output;         // [R][dirs][H], or null for zeros
          const T* d_h_n;            // [dirs][B][H], or null for zeros
          const T* d_c_n;            // likewise
          T* d_gates;                // [R][dirs][4][H]
          T* previous;               // [R][dirs][H]: the h that each step started from
          T* d_h0;                   // [dirs][B][H], or null
          T* d_c0;                   // null with d_h0
})

        // One hidden unit of one sentence in one direction, and its offsets in each kind of tensor.
        class Cell {
 public:
  __device__ Cell(const Problem& problem, const Sentence& sentence, int direction, int unit)
      : length(sentence.length),
        real(sentence.index >= 0 && unit < problem.hidden),
        state((direction * problem.sentences + sentence.index) * problem.hidden + unit),
        unit_(unit),
        stride_((direction ? -problem.directions : problem.directions) * problem.hidden) {
    const int64_t row = sentence.start + (direction ? length - 1 : 0);
    first_ = (row * problem.directions + direction) * problem.hidden;
  }

  __device__ bool runs(int64_t step) const { return real && step < length; }
  __device__ int64_t token(int64_t step) const { return first_ + step * stride_ + unit_; }
  __device__ int64_t gates(int64_t step) const { return 4 * (first_ + step * stride_) + unit_; }

  template <class T>
  __device__ float read_state(const T* states /* [dirs][B][H], or null */) const {
    return real && states ? float(states[state]) : 0;
  }

  const int64_t length;
  const bool real;  // false in an empty slot or a spare column
  const int64_t state;

 private:
  int unit_;
  int stride_;
  int64_t first_;
};

// Left in their own type until they are used, since converting a load waits for it.
template <class T>
struct Gates {
  T i, f, g, o;

  __device__ static Gates load(const T* first, int hidden) {
    return {first[0], first[hidden], first[2 * hidden], first[3 * hidden]};
  }

  template <class U>
  __device__ void store(U* first, int hidden) const {
    first[0] = U(i), first[hidden] = U(f), first[2 * hidden] = U(g), first[3 * hidden] = U(o);
  }
};

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

template <class T>
__device__ void clear_row(T* rows, int64_t row, int width) {
#pragma unroll 1
  for (int i = threadIdx.x % kWarp; i < width; i += kWarp) rows[row * width + i] = T(0.0f);
}

// Calls run(cell) for each of the team's jobs, with that direction's weights in place.
template <class T, Pass kPass, class Run>
__device__ void for_each_job(const Plan& plan, const Place& place, const T* const (&weight_hh)[2],
                             const Product<kPass>& product, Batch& batch, Run run) {
  const Problem& problem = plan.problem;
  if (problem.sentences == 0) return;
  int loaded = -1;
  for (int64_t job = place.team; job < problem.directions * plan.groups; job += plan.teams) {
    const int direction = job >= plan.groups;
    if (direction != loaded) {
      product.load_weights(direction ? weight_hh[1] : weight_hh[0]);  // an index would need a stack
      loaded = direction;
    }
    const int64_t first = (job - direction * plan.groups) * plan.group;
    const int64_t left = problem.sentences - first;
    const Sentence sentence = batch.pick(first, left < plan.group ? left : plan.group, place.slot);
    run(Cell(problem, sentence, direction, place.unit));
  }
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    lstm_forward(const Forward<T> x, const Plan plan, float4* workspace) {
  const int hidden = plan.problem.hidden;
  const Place place(plan);
  Product<Pass::kForward> product(plan, place, workspace);
  Batch batch(x.tokens, plan);

  for_each_job(plan, place, x.weight_hh, product, batch, [&](const Cell& cell) {
    float h = cell.read_state(x.h0), c = cell.read_state(x.c0);
    product.start(cell.length > 0, h);
    for (int64_t step = 0; product.started(); ++step) {
      Gates<T> input{};
      if (cell.runs(step)) input = Gates<T>::load(x.gates + cell.gates(step), hidden);

      const float4 sum = product.finish();
      const Gates<float> a{sigmoid(float(input.i) + sum.x), sigmoid(float(input.f) + sum.y),
                           tanhf(float(input.g) + sum.z), sigmoid(float(input.o) + sum.w)};
      if (cell.runs(step)) {
        c = a.f * c + a.i * a.g;
        h = a.o * tanhf(c);
      }
      product.start(step + 1 < cell.length, h);

      if (cell.runs(step)) {
        x.output[cell.token(step)] = T(h);
        if (x.activations) {
          a.store(x.activations + cell.gates(step), hidden);
          x.cells[cell.token(step)] = c;
        }
      }
    }
    if (cell.real) x.h_n[cell.state] = T(h), x.c_n[cell.state] = T(c);
  });

  const int width = plan.problem.directions * hidden;
  batch.for_each_padding_row([&](int64_t row) { clear_row(x.output, row, width); });
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    lstm_backward(const Backward<T> x, const Plan plan, float4* workspace) {
  const int hidden = plan.problem.hidden;
  const Place place(plan);
  Product<Pass::kBackward> product(plan, place, workspace);
  Batch batch(x.tokens, plan);

  for_each_job(plan, place, x.weight_hh, product, batch, [&](const Cell& cell) {
    const float c0 = cell.read_state(x.c0);
    float d_h = cell.read_state(x.d_h_n), d_c = cell.read_state(x.d_c_n);
    float c = cell.runs(0) ? x.cells[cell.token(cell.length - 1)] : 0;
    if (cell.runs(0)) x.previous[cell.token(0)] = T(cell.read_state(x.h0));

    // Step -1 only finishes the product that gives the gradient of h0.
    for (int64_t step = batch.longest() - 1; step >= (x.d_h0 ? -1 : 0); --step) {
      const bool running = step >= 0 && cell.runs(step);
      Gates<float> a{};
      T d_output{};
      float c_before = c0;
      if (running) {
        a = Gates<float>::load(x.activations + cell.gates(step), hidden);
        if (x.d_output) d_output = x.d_output[cell.token(step)];
        if (step > 0) c_before = x.cells[cell.token(step - 1)];
      }
      const float tanh_c = tanhf(c);

      if (product.started()) {
        const float sum = product.finish();
        if (cell.runs(step + 1)) d_h = sum;
      }
      Gates<float> d{};
      if (running) {
        d_h += float(d_output);
        d_c += d_h * a.o * (1 - tanh_c * tanh_c);
        d = {d_c * a.g * a.i * (1 - a.i), d_c * c_before * a.f * (1 - a.f),
             d_c * a.i * (1 - a.g * a.g), d_h * tanh_c * a.o * (1 - a.o)};
        d_c *= a.f;
        c = c_before;
      }
      product.start(step >= (x.d_h0 ? 0 : 1) && step < cell.length, {d.i, d.f, d.g, d.o});

      if (running) {
        d.store(x.d_gates + cell.gates(step), hidden);
        if (step + 1 < cell.length) x.previous[cell.token(step + 1)] = T(a.o * tanh_c);
      }
    }
    if (cell.real && x.d_h0) x.d_h0[cell.state] = T(d_h), x.d_c0[cell.state] = T(d_c);
  });

  const int width = plan.problem.directions * hidden;
  batch.for_each_padding_row([&](int64_t row) {
    clear_row(x.d_gates, row, 4 * width);
    clear_row(x.previous, row, width);
  });
}

}  // namespace absa
