// From the gates' gradient to those of the weights, the input and the biases.

#include <array>

#include "batch.h"
#include "grid.h"
#include "lstm.h"
#include "threads.h"

namespace absa {
namespace {

constexpr int64_t kTokens = 192;        // summed at a time: two panels of them fit L1
constexpr int64_t kGates = 4 * kPanel;  // packed at a time

class Gradients {
 public:
  Gradients(const LstmBackward& call, const float* d_gates, const float* previous)
      : call_(call),
        d_gates_(d_gates),
        previous_(previous),
        batch_(call.tokens),
        source_(batch_.real_rows()),
        gates_(4 * call.hidden) {}

  // The tasks go from large to small, so that the threads finish together.
  void run() const {
    const int64_t directions = call_.directions, tokens = batch_.total();
    const int64_t width = call_.projects() ? call_.width : 0;
    const double work = 1.0 * tokens * directions * gates_ * (width + call_.hidden);
    const int threads = threads_for(work, call_.threads);
    const int64_t each = ceil_div(threads, directions);
    const Grid ih(gates_, width, kTokens, each), hh(gates_, call_.hidden, kTokens, each);
    const Grid input(call_.d_input ? tokens : 0, width, gates_, 4 * threads);

    Queue ih_tasks(directions * ih.size()), hh_tasks(directions * hh.size());
    Queue input_tasks(input.size());
    parallel(threads, [&](int) {
      const Scratch packed(kPackedFloats + kTokens * kGates);
      ih_tasks.drain([&](int64_t index) {
        const int64_t d = index % directions;
        const auto operand = [&](int64_t token) { return call_.input + source_[token] * width; };
        to_weights(ih[index / directions], d, operand, width, call_.d_weight_ih[d], {},
                   packed.data);
      });
      hh_tasks.drain([&](int64_t index) {
        const int64_t d = index % directions, hidden = call_.hidden;
        const Task task = hh[index / directions];
        const auto operand = [&](int64_t token) { return previous_ + row(token, d) * hidden; };
        float* const d_weight = call_.recurrent(call_.d_weight_hh, d);
        const Biases d_biases{call_.d_bias_ih[d], call_.d_bias_hh[d]};
        to_weights(task, d, operand, hidden, d_weight, task.first_column ? Biases{} : d_biases,
                   packed.data);
      });
      input_tasks.drain([&](int64_t index) { to_input(input[index], packed.data); });
    });
  }

 private:
  using Biases = std::array<float*, 2>;

  // d_weight [4H, width] = d_gatesᵀ · operand. Both are packed, since both run down the tokens. The
  // biases' gradients are the packed gates' sums, in two levels so that no digits are lost.
  template <class Operand>
  void to_weights(const Task& task, int64_t d, Operand operand, int64_t width, float* d_weight,
                  Biases d_biases, float* packed) const {
    if (!d_weight && d_biases == Biases{}) return;
    float* const transposed = packed + kPackedFloats;
    int64_t first = 0;
    for (int64_t parts = std::max<int64_t>(ceil_div(batch_.total(), kTokens), 1); parts; --parts) {
      const int64_t depth = (batch_.total() - first) / parts;
      pack_columns([&](int64_t k) { return operand(first + k) + task.first_column; }, depth,
                   task.columns, packed);
      for (int64_t i = 0; i < task.rows; i += kPanel) {
        const int64_t gate = task.first_row + i, rows = task.rows - i;
        if (i % kGates == 0) {
          pack_columns([&](int64_t k) { return d_gates(first + k, d) + gate; }, depth,
                       std::min(rows, kGates), transposed);
        }
        const float* const panel = transposed + i % kGates * depth;
        const Task strip{0, std::min<int64_t>(rows, kPanel), task.first_column, task.columns};
        if (d_biases != Biases{}) to_biases(panel, depth, gate, strip.rows, d_biases, first > 0);
        if (!d_weight) continue;
        run_task<kPanel>(
            strip, packed, depth, [=](int64_t r) { return panel + r; },
            [=](int64_t r) { return d_weight + (gate + r) * width; }, accumulating(first > 0));
      }
      first += depth;
    }
  }

  static void to_biases(const float* panel, int64_t depth, int64_t gate, int64_t count,
                        Biases d_biases, bool adds) {
    for_vectors(0, count, [&](int64_t j, auto lanes) {
      Vec total{};
      for (int64_t k = 0; k < depth; ++k) total += load(panel + k * kPanel + j);
      for (float* const d_bias : d_biases) {
        if (d_bias)
          lanes.store(d_bias + gate + j, adds ? total + lanes.load(d_bias + gate + j) : total);
      }
    });
  }

  // d_input = Σ over directions of d_gates · weight_ih.
  void to_input(const Task& task, float* packed) const {
    const int64_t width = call_.width;
    for (int64_t d = 0; d < call_.directions; ++d) {
      for (int64_t first = 0; first < gates_; first += kMaxDepth) {
        const int64_t depth = std::min(kMaxDepth, gates_ - first);
        const float* const weights = call_.weight_ih[d] + first * width + task.first_column;
        pack_columns([=](int64_t k) { return weights + k * width; }, depth, task.columns, packed);
        run_task(
            task, packed, depth, [&](int64_t token) { return d_gates(token, d) + first; },
            [&](int64_t token) { return call_.d_input + source_[token] * width; },
            accumulating(d || first));
      }
    }
  }

  // Where the `token`-th real token is in [W, dirs, …].
  int64_t row(int64_t token, int64_t d) const {
    return (call_.projects() ? token : source_[token]) * call_.directions + d;
  }
  const float* d_gates(int64_t token, int64_t d) const { return d_gates_ + row(token, d) * gates_; }

  const LstmBackward& call_;
  const float *const d_gates_, *const previous_;
  const Batch batch_;
  const std::vector<int64_t> source_;
  const int64_t gates_;
};

}  // namespace

void spread_gradients(const LstmBackward& call, const float* d_gates, const float* previous) {
  Gradients(call, d_gates, previous).run();
}

}  // namespace absa
