#include "dense.h"
#include "grid.h"
#include "memory.h"
#include "sparse_input.h"
#include "threads.h"
#include "unpacked.h"

namespace absa {
namespace {

using Layers = std::vector<DenseForward>;

// Packing the weights takes as long as a dozen rows do, and makes each a fifth faster. Without it
// each result is a sum across lanes, which narrow rows do not repay, and each thread copies them.
bool is_few(const Dense& layer) {
  return layer.rows <= std::min<int64_t>(32, 1 + layer.width / 4) &&
         layer.rows * layer.width <= kPackedFloats;
}

constexpr int64_t kStrip = 64;  // columns in a task on so few

// Up to four columns, from the `input` rows that are `pitch` apart.
void project_quad(const DenseForward& layer, const float* input, int64_t pitch, int64_t first) {
  const int64_t count = std::min<int64_t>(layer.columns - first, 4);
  const float* weights[4];
  Quad bias{};
  for (int j = 0; j < 4; ++j) {
    const int64_t column = first + std::min<int64_t>(j, count - 1);
    weights[j] = layer.weight + column * layer.width;
    for (const float* const each : layer.biases) bias[j] += each ? each[column] : 0;
  }
  const auto write = [&](int64_t row, Quad dots) ABSA_INLINE_LAMBDA {
    float* const to = layer.output[row] + first;
    if (count == 4) return store(to, bias + dots);
    for (int64_t j = 0; j < count; ++j) to[j] = bias[j] + dots[j];
  };
  multiply_unpacked(input, pitch, layer.rows, weights, layer.width, write);
}

void project_few(const Layers& layers, int threads) {
  const Dense& all = layers[0];
  const int64_t pitch = round_up(all.width, kLine), strips = ceil_div(all.columns, kStrip);
  Shares shares(threads, layers.size() * strips);
  parallel(threads, [&](int thread) {
    const Scratch aligned(all.rows * pitch);
    for (int64_t r = 0; r < all.rows; ++r) {
      std::copy_n(all.input[r], all.width, aligned.data + r * pitch);
    }
    shares.drain(thread, [&](int64_t task) {
      const int64_t begin = task % strips * kStrip, end = std::min(begin + kStrip, all.columns);
      for (int64_t j = begin; j < end; j += 4) {
        project_quad(layers[task / strips], aligned.data, pitch, j);
      }
    });
  });
}

void project_packed(const DenseForward& layer, const Task& task, float* packed) {
  const int64_t width = layer.width;
  for (int64_t k = 0; k < width; k += kMaxDepth) {
    const int64_t depth = std::min(kMaxDepth, width - k);
    for (int64_t j = 0; j < task.columns; j += kLanes) {
      pack_rows(layer.weight + (task.first_column + j) * width + k, width, depth, task.columns - j,
                packed + j / kPanel * kPanel * depth + j % kPanel);
    }
    run_task(
        task, packed, depth, [&](int64_t row) { return layer.input[row] + k; },
        [&](int64_t row) { return layer.output[row]; },
        [k, biases = layer.biases](const float* to, int64_t column, auto lanes) ABSA_INLINE_LAMBDA {
          if (k > 0) return lanes.load(to);
          return load_or_zero(biases[0], column, lanes) + load_or_zero(biases[1], column, lanes);
        });
  }
}

void project_sparse(const Layers& layers, int threads) {
  const int64_t count = layers.size();
  const std::vector<Task> tasks =
      cut_into_strips(layers[0].rows, layers[0].columns, ceil_div(threads, count));
  const Kept<SparseInput> memory(SparseInput::floats(layers[0], false));
  const SparseInput input(layers[0], false, memory.data, threads);
  Queue queue(tasks.size() * count);
  parallel(threads, [&](int) {
    const Scratch scratch(kStripFloats);
    queue.drain([&](int64_t i) {
      project_strip(layers[i % count], input, tasks[i / count], scratch.data);
    });
  });
}

}  // namespace

void project(const Layers& layers, int64_t most_threads) {
  const Dense& all = layers[0];
  const int64_t count = layers.size();
  const int threads = threads_for(1.0 * count * all.rows * all.columns * all.width, most_threads);
  if (is_few(all)) return project_few(layers, threads);
  if (has_sparse_input(all)) return project_sparse(layers, threads);

  const Grid grid(all.rows, all.columns, all.width, 4 * threads / count);
  Queue queue(grid.size() * count);
  parallel(threads, [&](int) {
    const Scratch packed(kPackedFloats);
    queue.drain(
        [&](int64_t i) { project_packed(layers[i % count], grid[i / count], packed.data); });
  });
}

}  // namespace absa
