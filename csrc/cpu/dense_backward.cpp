#include "dense.h"
#include "grid.h"
#include "memory.h"
#include "threads.h"

namespace absa {
namespace {

using Layers = std::vector<DenseBackward>;

constexpr int64_t kSummed = 192;          // rows at a time: two panels of them fit L1
constexpr int64_t kOutputs = 4 * kPanel;  // columns of d_output packed at a time

// The sums of a `panel` of d_output: one level of two, so that a long batch loses no digits.
void to_biases(const DenseBackward& layer, const float* panel, int64_t depth, int64_t first,
               int64_t count, bool adds) {
  for_vectors(0, count, [&](int64_t j, auto lanes) {
    Vec total{};
    for (int64_t k = 0; k < depth; ++k) total += load(panel + k * kPanel + j);
    for (float* const d_bias : layer.d_biases) {
      if (!d_bias) continue;
      float* const to = d_bias + first + j;
      lanes.store(to, adds ? total + lanes.load(to) : total);
    }
  });
}

// d_weight = d_outputᵀ · input. Both are packed, since both run down the rows.
void to_parameters(const DenseBackward& layer, const Task& task, float* packed) {
  const bool biases = task.first_column == 0 && (layer.d_biases[0] || layer.d_biases[1]);
  if (!layer.d_weight && !biases) return;
  float* const transposed = packed + kPackedFloats;
  int64_t first = 0;
  for (int64_t parts = std::max<int64_t>(ceil_div(layer.rows, kSummed), 1); parts; --parts) {
    const int64_t depth = (layer.rows - first) / parts;
    if (layer.d_weight) {
      pack_columns([&](int64_t k) { return layer.input[first + k] + task.first_column; }, depth,
                   task.columns, packed);
    }
    for (int64_t i = 0; i < task.rows; i += kPanel) {
      const int64_t output = task.first_row + i, left = task.rows - i;
      if (i % kOutputs == 0) {
        pack_columns([&](int64_t k) { return layer.d_output[first + k] + output; }, depth,
                     std::min(left, kOutputs), transposed);
      }
      const float* const panel = transposed + i % kOutputs * depth;
      const Task strip{0, std::min<int64_t>(left, kPanel), task.first_column, task.columns};
      if (biases) to_biases(layer, panel, depth, output, strip.rows, first > 0);
      if (!layer.d_weight) continue;
      run_task<kPanel>(
          strip, packed, depth, [=](int64_t r) { return panel + r; },
          [&](int64_t r) { return layer.d_weight + (output + r) * layer.width; },
          accumulating(first > 0));
    }
    first += depth;
  }
}

// d_input = Σ over layers of d_output · weight.
void to_input(const Layers& layers, Scattered<float> d_input, bool adds, const Task& task,
              float* packed) {
  for (const DenseBackward& layer : layers) {
    for (int64_t first = 0; layer.weight && first < layer.columns; first += kMaxDepth) {
      const int64_t depth = std::min(kMaxDepth, layer.columns - first), width = layer.width;
      const float* const weights = layer.weight + first * width + task.first_column;
      pack_columns([=](int64_t k) { return weights + k * width; }, depth, task.columns, packed);
      run_task(
          task, packed, depth, [&](int64_t row) { return layer.d_output[row] + first; },
          [&](int64_t row) { return d_input[row]; }, accumulating(adds));
      adds = true;
    }
  }
}

}  // namespace

// The input's tasks are the smaller and go last, so that the threads finish together.
void spread_gradients(const Layers& layers, Scattered<float> d_input, int64_t most_threads,
                      bool adds) {
  const Dense& all = layers[0];
  double work = 0;
  for (const Dense& layer : layers) work += 1.0 * layer.rows * layer.columns * layer.width;
  const int threads = threads_for(work, most_threads);

  std::vector<std::pair<const DenseBackward*, Task>> tasks;
  for (const DenseBackward& layer : layers) {
    const Grid grid(layer.columns, layer.width, kSummed, ceil_div(2 * threads, layers.size()));
    for (int64_t i = 0; i < grid.size(); ++i) tasks.emplace_back(&layer, grid[i]);
  }
  const Grid input(d_input.data ? all.rows : 0, all.width, all.columns, 4 * threads);

  Queue parameter_tasks(tasks.size()), input_tasks(input.size());
  parallel(threads, [&](int) {
    const Scratch packed(kPackedFloats + kSummed * kOutputs);
    parameter_tasks.drain(
        [&](int64_t i) { to_parameters(*tasks[i].first, tasks[i].second, packed.data); });
    input_tasks.drain([&](int64_t i) { to_input(layers, d_input, adds, input[i], packed.data); });
  });
}

}  // namespace absa
