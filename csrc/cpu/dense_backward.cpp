#include <optional>

#include "dense.h"
#include "grid.h"
#include "memory.h"
#include "sparse_input.h"
#include "threads.h"

namespace absa {
namespace {

using Layers = std::vector<DenseBackward>;

constexpr int64_t kSummed = 192;             // words of rows at a time: two panels of them fit L1
constexpr int64_t kOutputs = 4 * kPanel;     // columns of d_output packed at a time
constexpr int64_t kEncoded = 4 * kTileRows;  // rows of d_output rounded to bfloat16 at a time
constexpr int64_t kSpareFloats = std::max(kSummed * kOutputs, kEncoded*(kMaxDepth + kLine));

// The sums of a `panel` of d_output: one level of two, so that a long batch loses no digits.
template <class Format>
void to_biases(const DenseBackward& layer, const float* panel, int64_t words, int64_t first,
               int64_t count, bool adds) {
  Vec ones[Format::kValues];
  std::fill_n(ones, Format::kValues, splat(1));
  for_vectors(0, count, [&](int64_t j, auto lanes) {
    const Vec one = Format::join(ones);
    Vec partial[4] = {};
    for (int64_t k = 0; k < words; k += 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        if (k + i >= words) break;
        partial[i] = Format::multiply_add(partial[i], one, load(panel + (k + i) * kPanel + j));
      }
    }
    const Vec total = (partial[0] + partial[1]) + (partial[2] + partial[3]);
    for (float* const d_bias : layer.d_biases) {
      if (!d_bias) continue;
      float* const to = d_bias + first + j;
      lanes.store(to, adds ? total + lanes.load(to) : total);
    }
  });
}

// d_weight = d_outputᵀ · input. Both are packed, since both run down the rows.
template <class Format>
void to_parameters(const DenseBackward& layer, const Task& task, float* packed) {
  const bool biases = task.first_column == 0 && (layer.d_biases[0] || layer.d_biases[1]);
  if (!layer.d_weight && !biases) return;
  float* const transposed = packed + kPackedFloats;
  int64_t first = 0;
  int64_t parts = std::max<int64_t>(ceil_div(layer.rows, kSummed * Format::kValues), 1);
  for (; parts; --parts) {
    const int64_t depth = (layer.rows - first) / parts, words = words_of<Format>(depth);
    const bool adds = layer.adds || first > 0;
    if (layer.d_weight) {
      pack_columns<Format>([&](int64_t k) { return layer.input[first + k] + task.first_column; },
                           depth, task.columns, packed);
    }
    for (int64_t i = 0; i < task.rows; i += kPanel) {
      const int64_t output = task.first_row + i, left = task.rows - i;
      if (i % kOutputs == 0) {
        pack_columns<Format>([&](int64_t k) { return layer.d_output[first + k] + output; }, depth,
                             std::min(left, kOutputs), transposed);
      }
      const float* const panel = transposed + i % kOutputs * words;
      const Task strip{0, std::min<int64_t>(left, kPanel), task.first_column, task.columns};
      if (biases) to_biases<Format>(layer, panel, words, output, strip.rows, adds);
      if (!layer.d_weight) continue;
      run_task<Format, kPanel>(
          strip, packed, words, [=](int64_t r) { return panel + r; },
          [&](int64_t r) { return layer.d_weight + (output + r) * layer.width; },
          accumulating(adds));
    }
    first += depth;
  }
}

// d_input = Σ over layers of d_output · weight.
template <class Format>
void to_input(const Layers& layers, Scattered<float> d_input, bool adds, const Task& task,
              float* packed) {
  constexpr int64_t kDepth = kMaxDepth * Format::kValues;
  const auto output = [&](int64_t row) { return d_input[row]; };
  for (const DenseBackward& layer : layers) {
    for (int64_t first = 0; layer.weight && first < layer.columns; first += kDepth, adds = true) {
      const int64_t depth = std::min(kDepth, layer.columns - first), width = layer.width;
      const float* const weights = layer.weight + first * width + task.first_column;
      pack_columns<Format>([=](int64_t k) { return weights + k * width; }, depth, task.columns,
                           packed);
      const auto input = [&](int64_t row) { return layer.d_output[row] + first; };
      if constexpr (Format::kValues == 1) {
        run_task(task, packed, depth, input, output, accumulating(adds));
      } else {
        for (int64_t done = 0; done < task.rows; done += kEncoded) {
          const Task part{task.first_row + done, std::min(kEncoded, task.rows - done),
                          task.first_column, task.columns};
          const auto encoded = [&](int64_t row) {
            return packed + kPackedFloats + (row - part.first_row) * (kMaxDepth + kLine);
          };
          for (int64_t row = part.first_row; row < part.first_row + part.rows; ++row) {
            encode_row<Format>(depth, values_of(input(row)), encoded(row));
          }
          run_task<Format>(part, packed, words_of<Format>(depth), encoded, output,
                           accumulating(adds));
        }
      }
    }
  }
}

// The input's tasks are the smaller and go last, so that the threads finish together.
template <class Format>
void spread(const Layers& layers, Scattered<float> d_input, int64_t most_threads, bool adds) {
  const Dense& all = layers[0];
  double work = 0;
  for (const Dense& layer : layers) work += 1.0 * layer.rows * layer.columns * layer.width;
  const int threads = threads_for(work, most_threads);

  // Only the first layer's input comes from outside, and so may be sparse. Others may share it.
  const bool is_sparse = Format::kValues == 1 && layers[0].d_weight && has_sparse_input(all);
  const Kept<SparseInput> memory(is_sparse ? SparseInput::floats(all, true) : 0);
  std::optional<SparseInput> sparse;
  if (is_sparse) sparse.emplace(all, true, memory.data, threads);

  std::vector<std::pair<const DenseBackward&, Task>> jobs;
  const int64_t wanted = ceil_div(2 * threads, layers.size());
  const auto skips = [&](const DenseBackward& layer) {
    return sparse && layer.d_weight && layer.input.data == all.input.data;
  };
  for (const DenseBackward& layer : layers) {
    if (skips(layer)) {
      for (const Task& task : cut_into_strips(layer.width, layer.columns, threads)) {
        jobs.emplace_back(layer, task);
      }
      continue;
    }
    const Grid grid(layer.columns, layer.width, kSummed, wanted);
    for (int64_t i = 0; i < grid.size(); ++i) jobs.emplace_back(layer, grid[i]);
  }
  const Grid input(d_input.data ? all.rows : 0, all.width, words_of<Format>(all.columns),
                   4 * threads);

  Queue parameter_tasks(jobs.size()), input_tasks(input.size());
  parallel(threads, [&](int) {
    const Scratch packed(std::max(kPackedFloats + kSpareFloats, kStripFloats));
    parameter_tasks.drain([&](int64_t i) {
      const auto& [layer, task] = jobs[i];
      skips(layer) ? strip_to_parameters(layer, *sparse, task, packed.data)
                   : to_parameters<Format>(layer, task, packed.data);
    });
    input_tasks.drain(
        [&](int64_t i) { to_input<Format>(layers, d_input, adds, input[i], packed.data); });
  });
}

}  // namespace

void spread_gradients(const Layers& layers, Scattered<float> d_input, int64_t threads, bool adds,
                      [[maybe_unused]] bool bfloat16) {
  if (const int64_t rows = layers[0].rows; rows && rows <= kFewRows)
    return spread_few_gradients(layers, d_input, threads, adds);
#ifdef ABSA_BFLOAT16_DOTS
  if (bfloat16 && has_bfloat16_dots()) return spread<Bfloat16Dots>(layers, d_input, threads, adds);
#endif
  spread<Float32>(layers, d_input, threads, adds);
}

}  // namespace absa
