#include <atomic>
#include <vector>

#include "dense.h"
#include "simd.h"
#include "threads.h"

namespace absa {
namespace {

constexpr int64_t kRarity = 8;  // at most one gradient in this many is not zero
constexpr int kVectors = 8;     // in a strip of columns, which is one task

// A sparse matrix in compressed rows.
struct Compressed {
  struct Entry {
    int64_t index;
    float value;
  };
  std::vector<int64_t> ends;  // of each row's entries
  std::vector<Entry> entries;

  Compressed transposed(int64_t columns) const {
    Compressed other{std::vector<int64_t>(columns), std::vector<Entry>(entries.size())};
    for (const Entry& entry : entries) ++other.ends[entry.index];
    int64_t total = 0;
    for (int64_t& end : other.ends) total += std::exchange(end, total);  // starts, for now
    for (int64_t row = 0, i = 0; row < int64_t(ends.size()); ++row) {
      for (; i < ends[row]; ++i)
        other.entries[other.ends[entries[i].index]++] = {row, entries[i].value};
    }
    return other;
  }
};

// False as soon as the rows so far are too dense, give or take a few full ones.
bool compress(const DenseBackward& layer, Compressed& into) {
  std::vector<Compressed::Entry> found(layer.columns);
  for (int64_t row = 0; row < layer.rows; ++row) {
    const float* const values = layer.d_output[row];
    int64_t count = 0;
    for (int64_t j = 0; j < layer.columns; ++j) {
      found[count] = {j, values[j]};
      count += values[j] != 0;
    }
    into.entries.insert(into.entries.end(), found.begin(), found.begin() + count);
    into.ends.push_back(into.entries.size());
    const int64_t allowed = std::min(row + 4 * kRarity, layer.rows) * layer.columns / kRarity;
    if (int64_t(into.entries.size()) > allowed) return false;
  }
  return true;
}

// to = factors · from, in the columns [begin, end). False if `from` is not all finite there.
bool multiply(const Compressed& factors, Scattered<const float> from, int64_t from_rows,
              Scattered<float> to, int64_t begin, int64_t end) {
  Vec poison{};
  for (int64_t row = 0; row < from_rows; ++row) {
    const float* const values = from[row];
    for_vectors(begin, end, [&](int64_t at, auto lanes) { poison += 0 * lanes.load(values + at); });
  }
  const auto run = [&](int64_t at, auto vectors, auto lanes) ABSA_INLINE_LAMBDA {
    for (int64_t row = 0, i = 0; row < int64_t(factors.ends.size()); ++row) {
      constexpr int kCount = decltype(vectors)::value;
      Vec sums[kCount] = {};
      for (; i < factors.ends[row]; ++i) {
        const auto [index, value] = factors.entries[i];
        const float* const values = from[index] + at;
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v) sums[v] += value * lanes.load(values + v * kLanes);
      }
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) lanes.store(to[row] + at + v * kLanes, sums[v]);
    }
  };
  const int whole = (end - begin) / kLanes, rest = (end - begin) % kLanes;
  with_constant<kVectors>(whole, [&](auto vectors) { run(begin, vectors, Whole{}); });
  if (rest) run(end - rest, std::integral_constant<int, 1>{}, Part{rest});
  return sum(poison) == 0;
}

}  // namespace

bool spread_sparse_gradients(const DenseBackward& layer, Scattered<float> d_input,
                             int64_t most_threads) {
  Compressed by_rows;
  if (!compress(layer, by_rows)) return false;
  const Compressed by_columns = by_rows.transposed(layer.columns);
  for (int64_t j = 0, i = 0; layer.d_biases[0] && j < layer.columns; ++j) {
    double total = 0;
    for (; i < by_columns.ends[j]; ++i) total += by_columns.entries[i].value;
    layer.d_biases[0][j] = total;
  }

  constexpr int64_t kStrip = kVectors * kLanes;
  const int64_t strips = ceil_div(layer.width, kStrip);
  const Scattered<const float> weight{layer.weight, layer.width};
  const Scattered<float> d_weight{layer.d_weight, layer.width};
  std::atomic<bool> finite{true};
  Queue queue(2 * strips);
  parallel(threads_for(4.0 * (layer.rows + layer.columns) * layer.width, most_threads), [&](int) {
    queue.drain([&](int64_t task) {
      const int64_t begin = task % strips * kStrip, end = std::min(begin + kStrip, layer.width);
      const bool right =
          task < strips
              ? !d_weight.data ||
                    multiply(by_columns, layer.input, layer.rows, d_weight, begin, end)
              : !d_input.data || multiply(by_rows, weight, layer.columns, d_input, begin, end);
      if (!right) finite.store(false, std::memory_order_relaxed);
    });
  });
  return finite;
}

}  // namespace absa
