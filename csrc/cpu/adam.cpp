// One step of Adam and of a running average, on one tensor after another. No size is zero.

#include <cmath>
#include <vector>

#include "../spans.h"
#include "memory.h"
#include "simd.h"
#include "threads.h"

namespace absa {

// Unless `listed` is -1, the gradient is [listed, width], and its ith row belongs to the row
// ids[i]. A row may be listed any number of times.
ABSA_STRUCT(AdamTensor, {
  int64_t rows, width, listed;
  const int64_t* ids;
  const float* gradient;
  float *parameter, *exp_avg, *exp_avg_sq;  // [rows, width]
  float* average;                           // likewise, or null
})

ABSA_STRUCT(Adam, {
  int64_t count, threads;
  double lr, beta1, beta2, eps, decay, step;
  const AdamTensor* tensors;  // [count]
})

namespace {

constexpr int64_t kTask = 8192;  // elements

ABSA_INLINE Vec root(Vec x) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) x[i] = std::sqrt(x[i]);  // compiles to one instruction
  return x;
}

class Update {
 public:
  explicit Update(const Adam& x)
      : weight1_(1 - x.beta1),
        weight2_(1 - x.beta2),
        beta2_(x.beta2),
        unbias2_(1 / std::sqrt(1 - std::pow(x.beta2, x.step))),
        eps_(x.eps),
        lr_(x.lr / (1 - std::pow(x.beta1, x.step))),
        follow_(std::max(9 / (8 + x.step), 1 - x.decay)) {}

  // Of the elements [begin, end). gradient(at, lanes) loads theirs from `at` on.
  template <class Gradient>
  ABSA_INLINE void operator()(const AdamTensor x, int64_t begin, int64_t end,
                              Gradient gradient) const {
    const Update self = *this;  // a copy like x, which the stores cannot alias
    for_vectors(begin, end, [&](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
      const Vec g = gradient(at, lanes);
      Vec first = lanes.load(x.exp_avg + at), second = lanes.load(x.exp_avg_sq + at);
      first += self.weight1_ * (g - first);
      second = self.beta2_ * second + self.weight2_ * g * g;
      const Vec change = self.lr_ * first / (root(second) * self.unbias2_ + self.eps_);
      const Vec weight = lanes.load(x.parameter + at) - change;
      lanes.store(x.exp_avg + at, first), lanes.store(x.exp_avg_sq + at, second);
      lanes.store(x.parameter + at, weight);
      if (!x.average) return;
      const Vec mean = lanes.load(x.average + at);
      lanes.store(x.average + at, mean + self.follow_ * (weight - mean));
    });
  }

 private:
  float weight1_, weight2_, beta2_, unbias2_, eps_, lr_, follow_;
};

// Calls task(begin, end) on pieces of [0, count), each of which has `width` elements.
template <class Task>
void share_out(int64_t count, int64_t width, int64_t most_threads, Task task) {
  const int64_t each = ceil_div(kTask, width);
  const int threads = threads_for(8.0 * count * width, most_threads);
  Shares shares(threads, ceil_div(count, each));
  parallel(threads, [&](int thread) {
    shares.drain(thread, [&](int64_t i) { task(i * each, std::min((i + 1) * each, count)); });
  });
}

void update_dense(const Update& update, const AdamTensor& x, int64_t threads) {
  share_out(x.rows * x.width, 1, threads, [&](int64_t begin, int64_t end) {
    update(x, begin, end, [from = x.gradient](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
      return lanes.load(from + at);
    });
  });
}

void update_listed(const Update& update, const AdamTensor& x, int64_t threads) {
  // For each row, a chain of its places in the list, in order. It ends at -1.
  std::vector<int64_t> first(x.rows, -1), next(x.listed);
  for (int64_t i = x.listed - 1; i >= 0; --i) {
    if (0 <= x.ids[i] && x.ids[i] < x.rows) next[i] = std::exchange(first[x.ids[i]], i);
  }
  share_out(x.rows, x.width, threads, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin, after; row < end; row = after) {
      const int64_t start = row * x.width;
      after = row + 1;
      if (first[row] < 0) {
        while (after < end && first[after] < 0) ++after;
        update(x, start, after * x.width, [](int64_t, auto) ABSA_INLINE_LAMBDA { return Vec{}; });
        continue;
      }
      update(x, start, start + x.width, [&](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
        Vec total{};
        for (int64_t i = first[row]; i >= 0; i = next[i]) {
          total += lanes.load(x.gradient + i * x.width + at - start);
        }
        return total;
      });
    }
  });
}

}  // namespace

ABSA_EXPORT Result absa_adam(const Adam* call) {
  return guarded([&] {
    const Update update(*call);
    std::for_each_n(call->tensors, call->count, [&](const AdamTensor& x) {
      (x.listed >= 0 ? update_listed : update_dense)(update, x, call->threads);
    });
  });
}

}  // namespace absa
