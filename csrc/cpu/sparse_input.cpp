// Each factor that is not zero scales one row of a block that lies in L1. That takes a load for
// every multiply-add, which L1 can supply and L2 cannot.

#include "sparse_input.h"

namespace absa {
namespace {

constexpr int kVectors = 8;  // across a strip of columns, each with an accumulator
constexpr int kRows = 16;    // of factors at a time

// A block has this many rows of a strip. It takes at most 24 KB, and a word has a bit for each row.
constexpr int kBlock = kLanes == 16 ? 48 : 64;

using Strip = Vec[kVectors];

// A task's scratch memory.
struct Buffers {
  Strip block[kBlock];
  Strip sums[kMaxRows];
  float factors[kRows][kBlock];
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

// sums[r] += factors[r] · block, for up to kRows rows. The `first` block sets the sums. `needed`
// has a bit for each factor that counts even if it is zero.
template <int Vectors>
__attribute__((noinline)) void add_rows(const Strip* block, int64_t depth, uint64_t needed,
                                        const float* const* factors, int64_t rows, Strip* sums,
                                        bool first) {
  // With these known early, a loop's mispredicted end is found while its products still run.
  uint64_t kept[kRows];
  for (int64_t r = 0; r < rows; ++r) {
    kept[r] = needed;
    for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
      kept[r] |= uint64_t{nonzero_lanes(lanes.load(factors[r] + k))} << k;
    });
  }
  for (int64_t r = 0; r < rows; ++r) {
    const float* const values = factors[r];
    Vec own[Vectors] = {};  // one level of two, so that a long sum loses no digits
    prefetch(reinterpret_cast<const float*>(sums[r]), Vectors * kLanes);
    for (uint64_t bits = kept[r]; bits; bits &= bits - 1) {
      const uint64_t k = __builtin_ctzll(bits);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) own[v] += values[k] * block[k][v];
    }
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) sums[r][v] = first ? own[v] : own[v] + sums[r][v];
  }
}

template <class... Arguments>
ABSA_INLINE void add_rows(int64_t vectors, Arguments... arguments) {
  with_constant<kVectors>(vectors, [&](auto count) { add_rows<count>(arguments...); });
}

}  // namespace

const int64_t kStripFloats = sizeof(Buffers) / sizeof(float);

std::vector<Task> cut_into_strips(int64_t rows, int64_t columns, int64_t wanted) {
  constexpr int64_t kFewest = 128;  // rows that repay filling a block
  const int64_t vectors = ceil_div(columns, kLanes), across = ceil_div(vectors, kVectors);
  const int64_t down =
      std::max(ceil_div(rows, kMaxRows), std::min(ceil_div(wanted, across), rows / kFewest));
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

void project_strip(const DenseForward& layer, const Task& task, float* scratch) {
  Buffers& buffers = *reinterpret_cast<Buffers*>(scratch);
  const int64_t vectors = ceil_div(task.columns, kLanes), last = task.first_row + task.rows - 1;
  const Scattered<const float> weight{layer.weight + task.first_column * layer.width, layer.width};
  for (int64_t first = 0; first < layer.width; first += kBlock) {
    const int64_t depth = std::min<int64_t>(layer.width - first, kBlock);
    for (int64_t v = 0; v < vectors; ++v) {
      transpose([&](int64_t j) { return weight[v * kLanes + j] + first; },
                task.columns - v * kLanes, depth,
                [&](int64_t k, Vec column) ABSA_INLINE_LAMBDA { buffers.block[k][v] = column; });
    }
    Strip unused = {};
    const uint64_t needed = sum_block(buffers, depth, vectors, unused);
    for (int64_t i = 0; i < task.rows; i += kRows) {
      const int64_t count = std::min<int64_t>(task.rows - i, kRows);
      const float* factors[kRows];
      for (int64_t r = 0, row = task.first_row + i; r < count; ++r, ++row) {
        factors[r] = layer.input[row] + first;
        prefetch(layer.input[std::min(row + kRows, last)] + first, depth);
      }
      add_rows(vectors, buffers.block, depth, needed, factors, count, buffers.sums + i, first == 0);
    }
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
void strip_to_parameters(const DenseBackward& layer, const Task& task, float* scratch) {
  Buffers& buffers = *reinterpret_cast<Buffers*>(scratch);
  const int64_t vectors = ceil_div(task.columns, kLanes);
  const float* factors[kRows];
  std::copy_n(buffers.factors, kRows, factors);
  Strip d_bias = {};
  for (int64_t first = 0; first < layer.rows; first += kBlock) {
    const int64_t depth = std::min<int64_t>(layer.rows - first, kBlock);
    for (int64_t k = 0; k < depth; ++k) {
      const float* const from = layer.d_output[first + k] + task.first_column;
      for_vectors(0, task.columns, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
        buffers.block[k][j / kLanes] = lanes.load(from + j);
      });
    }
    const uint64_t needed = sum_block(buffers, depth, vectors, d_bias);
    for (int64_t i = 0; i < task.rows; i += kRows) {
      const int64_t count = std::min<int64_t>(task.rows - i, kRows);
      for (int64_t k = 0; k < depth; k += kLanes) {
        transpose([&](int64_t j) { return layer.input[first + k + j] + task.first_row + i; },
                  depth - k, count,
                  [&](int64_t r, Vec column)
                      ABSA_INLINE_LAMBDA { store(buffers.factors[r] + k, column); });
      }
      add_rows(vectors, buffers.block, depth, needed, factors, count, buffers.sums + i, first == 0);
    }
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
