// Each factor that is not zero scales one row of a block that lies in L1. That takes a load for
// every multiply-add, which L1 can supply and L2 cannot.

#include "sparse_input.h"

#include "threads.h"

namespace absa {
namespace {

constexpr int kBlock = SparseInput::kBlock;
constexpr int kVectors = kLanes == 16 ? 8 : 12;  // across a strip, each with an accumulator

using Strip = Vec[kVectors];

// A task's scratch memory.
struct Buffers {
  Strip block[kBlock];
  Strip sums[kMaxRows];
};

// Adds the block's first `depth` rows to `totals`. Returns the factors that count even if they are
// zero: all of them if a sum is not finite, and otherwise none.
uint64_t sum_block(const Buffers& buffers, int64_t depth, int64_t vectors, Vec* totals) {
  Vec poison{};
  for (int64_t v = 0; v < vectors; ++v) {
    Vec even{}, odd{};
    for (int64_t k = 0; k + 1 < depth; k += 2) {
      even += buffers.block[k][v], odd += buffers.block[k + 1][v];
    }
    const Vec total = even + odd + (depth % 2 ? buffers.block[depth - 1][v] : Vec{});
    totals[v] += total, poison += 0 * total;
  }
  return sum(poison) == 0 ? 0 : ~uint64_t{0} >> (64 - depth);
}

// sums[r] += factors[r] · block. The `first` block sets the sums. `needed` has a bit for each
// factor that counts even if it is zero.
template <int Vectors>
__attribute__((noinline)) void add_rows(const Strip* block, uint64_t needed,
                                        const SparseInput::Values* factors, const uint64_t* kept,
                                        int64_t rows, Strip* sums, bool first) {
  for (int64_t r = 0; r < rows; ++r) {
    Vec own[Vectors] = {};  // one level of two, so that a long sum loses no digits
    prefetch(reinterpret_cast<const float*>(sums[r]), Vectors * kLanes);
    prefetch(factors[std::min(r + 4, rows - 1)], kBlock);
    for (uint64_t bits = kept[r] | needed; bits; bits &= bits - 1) {
      const uint64_t k = __builtin_ctzll(bits);
#pragma GCC unroll 12
      for (int v = 0; v < Vectors; ++v) own[v] += factors[r][k] * block[k][v];
    }
#pragma GCC unroll 12
    for (int v = 0; v < Vectors; ++v) sums[r][v] = first ? own[v] : own[v] + sums[r][v];
  }
}

// Adds the products of the block, which holds `depth` rows from `first` on, to the task's sums, and
// the block's rows to `totals`.
void add_block(Buffers& buffers, const SparseInput& input, const Task& task, int64_t first,
               int64_t depth, Vec* totals) {
  const int64_t vectors = ceil_div(task.columns, kLanes);
  const uint64_t needed = sum_block(buffers, depth, vectors, totals);
  with_constant<kVectors>(vectors, [&](auto count) {
    add_rows<count>(buffers.block, needed, input.values(task.first_row, first),
                    input.kept(task.first_row, first), task.rows, buffers.sums, first == 0);
  });
}

}  // namespace

int64_t SparseInput::floats(const Dense& layer, bool transposed) {
  const int64_t parts = transposed ? layer.width * ceil_div(layer.rows, kBlock)
                                   : layer.rows * ceil_div(layer.width, kBlock);
  return round_up(parts * (sizeof(Values) + sizeof(uint64_t)) / sizeof(float), kLine);
}

SparseInput::SparseInput(const Dense& layer, bool transposed, float* memory, int threads)
    : rows_(transposed ? layer.width : layer.rows),
      columns_(transposed ? layer.rows : layer.width),
      values_(reinterpret_cast<Values*>(memory)),
      kept_(reinterpret_cast<uint64_t*>(values_ + rows_ * ceil_div(columns_, kBlock))) {
  Shares shares(threads, ceil_div(layer.rows, kBlock));
  parallel(threads, [&](int thread) {
    shares.drain(thread, [&](int64_t task) { fill(layer, transposed, task * kBlock); });
  });
}

// From up to kBlock rows of the input.
void SparseInput::fill(const Dense& layer, bool transposed, int64_t row) const {
  const int64_t rows = std::min<int64_t>(layer.rows - row, kBlock);
  const auto mark = [&](int64_t r, int64_t column, const float* from) ABSA_INLINE_LAMBDA {
    uint64_t bits = 0;
    float* const to = *values(r, column);
    for_vectors(0, std::min<int64_t>(columns_ - column, kBlock), [&](int64_t k, auto lanes) {
      const Vec x = lanes.load(from + k);
      store(to + k, x), bits |= uint64_t{nonzero_lanes(x)} << k;
    });
    *kept(r, column) = bits;
  };
  if (!transposed) {
    for (int64_t r = row; r < row + rows; ++r) {
      for (int64_t k = 0; k < columns_; k += kBlock) mark(r, k, layer.input[r] + k);
    }
    return;
  }
  for (int64_t i = 0; i < rows_; i += kLine) {
    const int64_t count = std::min<int64_t>(rows_ - i, kLine);
    alignas(64) Values turned[kLine];
    for (int64_t k = 0; k < rows; k += kLanes) {
      transpose([&](int64_t j) { return layer.input[row + k + j] + i; }, rows - k, count,
                [&](int64_t r, Vec column) ABSA_INLINE_LAMBDA { store(turned[r] + k, column); });
    }
    for (int64_t r = 0; r < count; ++r) mark(i + r, row, turned[r]);
  }
}

const int64_t kStripFloats = sizeof(Buffers) / sizeof(float);

std::vector<Task> cut_into_strips(int64_t rows, int64_t columns, int64_t threads) {
  // Filling a block takes as long as some 40 rows do, and a row's overheads as long as 2 vectors.
  const int64_t vectors = ceil_div(columns, kLanes);
  const auto cost = [&](int64_t down, int64_t across) {
    return ceil_div(down * across, threads) * (1.0 * rows / down + 40) *
           (1.0 * vectors / across + 2);
  };
  const int64_t fewest_down = ceil_div(rows, kMaxRows), fewest_across = ceil_div(vectors, kVectors);
  int64_t down = fewest_down, across = fewest_across;
  for (int64_t i = fewest_down; i < std::min(fewest_down + threads, rows / kLanes); ++i) {
    for (int64_t j = fewest_across; j < std::min(fewest_across + threads, vectors); ++j) {
      if (cost(i, j) < cost(down, across)) down = i, across = j;
    }
  }
  const auto row = [&](int64_t i) {
    return std::min(ceil_div(rows, kLanes) * i / down * kLanes, rows);
  };
  const auto column = [&](int64_t j) { return std::min(vectors * j / across * kLanes, columns); };
  std::vector<Task> tasks;
  for (int64_t i = 0; i < down; ++i) {
    for (int64_t j = 0; j < across; ++j) {
      tasks.push_back({row(i), row(i + 1) - row(i), column(j), column(j + 1) - column(j)});
    }
  }
  return tasks;
}

void project_strip(const DenseForward& layer, const SparseInput& input, const Task& task,
                   float* scratch) {
  Buffers& buffers = *reinterpret_cast<Buffers*>(scratch);
  const int64_t vectors = ceil_div(task.columns, kLanes);
  const Scattered<const float> weight{layer.weight + task.first_column * layer.width, layer.width};
  for (int64_t first = 0; first < layer.width; first += kBlock) {
    const int64_t depth = std::min<int64_t>(layer.width - first, kBlock);
    for (int64_t v = 0; v < vectors; ++v) {
      transpose([&](int64_t j) { return weight[v * kLanes + j] + first; },
                task.columns - v * kLanes, depth,
                [&](int64_t k, Vec column) ABSA_INLINE_LAMBDA { buffers.block[k][v] = column; });
    }
    Strip unused = {};
    add_block(buffers, input, task, first, depth, unused);
  }
  for (int64_t row = 0; row < task.rows; ++row) {
    float* const to = layer.output[task.first_row + row] + task.first_column;
    for_vectors(0, task.columns, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
      const Vec bias = load_or_zero(layer.biases[0], task.first_column + j, lanes) +
                       load_or_zero(layer.biases[1], task.first_column + j, lanes);
      lanes.store(to + j, bias + buffers.sums[row][j / kLanes]);
    });
  }
}

// The sums are d_weightᵀ = inputᵀ · d_output.
void strip_to_parameters(const DenseBackward& layer, const SparseInput& transposed,
                         const Task& task, float* scratch) {
  Buffers& buffers = *reinterpret_cast<Buffers*>(scratch);
  Strip d_bias = {};
  for (int64_t first = 0; first < layer.rows; first += kBlock) {
    const int64_t depth = std::min<int64_t>(layer.rows - first, kBlock);
    for (int64_t k = 0; k < depth; ++k) {
      const float* const from = layer.d_output[first + k] + task.first_column;
      for_vectors(0, task.columns, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
        buffers.block[k][j / kLanes] = lanes.load(from + j);
      });
    }
    add_block(buffers, transposed, task, first, depth, d_bias);
  }

  const auto put = [&](float* to, auto lanes, Vec x)
                       ABSA_INLINE_LAMBDA { lanes.store(to, layer.adds ? x + lanes.load(to) : x); };
  float* const d_weight = layer.d_weight + task.first_column * layer.width + task.first_row;
  for_vectors(0, task.rows, [&](int64_t i, auto lanes) {
    transpose([&](int64_t r) { return reinterpret_cast<const float*>(buffers.sums[i + r]); },
              lanes.count, task.columns,
              [&](int64_t j, Vec row)
                  ABSA_INLINE_LAMBDA { put(d_weight + j * layer.width + i, lanes, row); });
  });
  for (float* const to : layer.d_biases) {
    if (!to || task.first_row > 0) continue;
    for_vectors(0, task.columns, [&](int64_t j, auto lanes) {
      put(to + task.first_column + j, lanes, d_bias[j / kLanes]);
    });
  }
}

}  // namespace absa
