// The gates before the recurrence: input · weight_ihᵀ + both biases.

#include "batch.h"
#include "grid.h"
#include "lstm.h"
#include "threads.h"
#include "unpacked.h"

namespace absa {
namespace {

using RowNumbers = std::vector<int64_t>;

// Packing the weights takes as long as a dozen tokens do, and makes each a fifth faster.
constexpr int64_t kFewTokens = 32;

void project_few(const LstmForward& call, const RowNumbers& source, int threads, float* gates) {
  constexpr int64_t kStrip = 64;  // columns in a task
  const int64_t tokens = source.size(), width = call.width, pitch = round_up(width, kLine);
  const int64_t columns = 4 * call.hidden, strips = ceil_div(columns, kStrip);

  Shares shares(threads, call.directions * strips);
  parallel(threads, [&](int thread) {
    const Scratch aligned(tokens * pitch);
    for (int64_t t = 0; t < tokens; ++t) {
      std::copy_n(call.input + source[t] * width, width, aligned.data + t * pitch);
    }
    shares.drain(thread, [&](int64_t task) {
      const int64_t d = task / strips, begin = task % strips * kStrip;
      for (int64_t j = begin; j < std::min(begin + kStrip, columns); j += 4) {
        const float* const weight = call.weight_ih[d] + j * width;
        const float* const four[] = {weight, weight + width, weight + 2 * width,
                                     weight + 3 * width};
        const Quad bias = call.bias_ih[d]
                              ? load<Quad>(call.bias_ih[d] + j) + load<Quad>(call.bias_hh[d] + j)
                              : Quad{};
        for_blocks<kUnpackedRows>(tokens, [&](int64_t first, auto tile) ABSA_INLINE_LAMBDA {
          float* const to = gates + (first * call.directions + d) * columns + j;
          const int64_t stride = call.directions * columns;
          multiply_unpacked<tile>(aligned.data + first * pitch, pitch, four, width,
                                  [=](int t, Quad dots) { store(to + t * stride, bias + dots); });
        });
      }
    });
  });
}

void project_many(const LstmForward& call, const RowNumbers& source, int threads, float* gates) {
  const int64_t width = call.width, columns = 4 * call.hidden, directions = call.directions;
  const Grid grid(source.size(), columns, width, 4 * threads / directions);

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

}  // namespace

void project(const LstmForward& call, float* gates) {
  const RowNumbers source = Batch(call.tokens).real_rows();
  const int64_t tokens = source.size();
  const double work = 4.0 * tokens * call.directions * call.hidden * call.width;
  const int threads = threads_for(work, call.threads);
  (tokens <= kFewTokens ? project_few : project_many)(call, source, threads, gates);
}

}  // namespace absa
