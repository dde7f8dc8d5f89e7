#include "nonlinearity.h"

#include "memory.h"
#include "threads.h"

namespace absa {

ABSA_STRUCT(Activation, {
  Nonlinearity kind;  // one that has a gate
  int64_t count, threads;
  const float* input;
  const float* d_output;  // null in forward
  float* result;          // the output, or the input's gradient
})

namespace {

constexpr int64_t kTask = 8192;  // elements

// The chain of operations is longer than a core looks ahead, so several vectors go through at once.
template <class Function>
ABSA_INLINE void fill(float* to, int64_t count, Function function) {
  constexpr int kTogether = 4;
  int64_t at = 0;
  for (; at + kTogether * kLanes <= count; at += kTogether * kLanes) {
    Vec values[kTogether];
#pragma GCC unroll 4
    for (int v = 0; v < kTogether; ++v) values[v] = function(at + v * kLanes, Whole{});
#pragma GCC unroll 4
    for (int v = 0; v < kTogether; ++v) store(to + at + v * kLanes, values[v]);
  }
  for_vectors(at, count, [&](int64_t k, auto lanes) { lanes.store(to + k, function(k, lanes)); });
}

void differentiate(Nonlinearity kind, const float* input, const float* d_output, float* d_input,
                   int64_t count) {
  with_gate(kind, [&](auto gate) {
    fill(d_input, count, [=](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
      const Vec x = lanes.load(input + at);
      const auto [value, slope] = gate(x);
      return lanes.load(d_output + at) * (value + x * slope);
    });
  });
}

}  // namespace

void activate(Nonlinearity kind, const float* input, float* output, int64_t count) {
  const auto apply = [&](auto function) {
    fill(output, count, [=](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
      return function(lanes.load(input + at));
    });
  };
  if (kind == Nonlinearity::kRelu) apply([](Vec x) ABSA_INLINE_LAMBDA { return at_least(x, 0); });
  with_gate(kind,
            [&](auto gate) { apply([=](Vec x) ABSA_INLINE_LAMBDA { return x * gate(x).value; }); });
}

ABSA_EXPORT Result absa_activation(const Activation* call) {
  return guarded([&] {
    prefer_huge_pages(call->result, call->count * sizeof(float));
    const int threads = threads_for(8.0 * call->count, call->threads);
    Shares shares(threads, ceil_div(call->count, kTask));
    parallel(threads, [&](int thread) {
      shares.drain(thread, [&](int64_t task) {
        const int64_t at = task * kTask, count = std::min(kTask, call->count - at);
        if (!call->d_output)
          return activate(call->kind, call->input + at, call->result + at, count);
        differentiate(call->kind, call->input + at, call->d_output + at, call->result + at, count);
      });
    });
  });
}

}  // namespace absa
