// The gates before the recurrence: input · weight_ihᵀ + both biases.

#include "batch.h"
#include "grid.h"
#include "lstm.h"
#include "threads.h"

namespace absa {

void project(const LstmForward& call, float* gates) {
  const Batch batch(call.tokens);
  const std::vector<int64_t> source = batch.real_rows();
  const int64_t width = call.width, columns = 4 * call.hidden, directions = call.directions;
  const int threads = threads_for(1.0 * batch.total() * directions * columns * width, call.threads);
  const Grid grid(batch.total(), columns, width, 4 * threads / directions);

  Queue queue(grid.size() * directions);
  parallel(threads, [&](int) {
    const Scratch packed(kPackedFloats);
    queue.drain([&](int64_t index) {
      const Task task = grid[index / directions];
      const int64_t d = index % directions;
      const float *const bias_ih = call.bias_ih[d], *const bias_hh = call.bias_hh[d];
      for (int64_t k = 0; k < width; k += kMaxDepth) {
        const int64_t depth = std::min(kMaxDepth, width - k);
        for (int64_t j = 0; j < task.columns; j += kLanes) {
          pack_rows(call.weight_ih[d] + (task.first_column + j) * width + k, width, depth,
                    task.columns - j, packed.data + j / kPanel * kPanel * depth + j % kPanel);
        }
        const auto input = [&](int64_t row) { return call.input + source[row] * width + k; };
        const auto output = [&](int64_t row) { return gates + (row * directions + d) * columns; };
        run_task(task, packed.data, depth, input, output,
                 [=](const float* to, int64_t column, auto lanes) ABSA_INLINE_LAMBDA {
                   if (k > 0) return lanes.load(to);
                   if (!bias_ih) return Vec{};
                   return lanes.load(bias_ih + column) + lanes.load(bias_hh + column);
                 });
      }
    });
  });
}

}  // namespace absa
