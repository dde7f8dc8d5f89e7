// Large matrix products, cut into tasks that each pack their own panels.
#pragma once

#include "panel.h"

namespace absa {

constexpr int64_t kMaxDepth = 1280;  // of a panel, so that a tile's rows stay in L1
constexpr int64_t kMaxRows = 640;    // of a task: enough to make packing negligible
constexpr int64_t kPackedFloats = kCacheFloats * 15 / 32;  // a task's panels, which stay in L2

// A task multiplies some rows by some columns, and packs the panels of those columns for itself.
struct Task {
  int64_t first_row, rows, first_column, columns;
};

// Cuts a product into even tasks, a few for each thread.
class Grid {
 public:
  Grid(int64_t rows, int64_t columns, int64_t depth, int64_t wanted)
      : rows_(rows), columns_(columns), down_(ceil_div(rows, kMaxRows)) {
    const int64_t panels = ceil_div(columns, kPanel);
    const int64_t fitting = kPackedFloats / (std::min(depth, kMaxDepth) * kPanel);
    const int64_t shared = ceil_div(wanted, std::max<int64_t>(down_, 1));
    across_ = std::min(panels, std::max(ceil_div(panels, fitting), shared));
  }

  int64_t size() const { return down_ * across_; }

  Task operator[](int64_t index) const {
    const auto row = [&](int64_t i) { return rows_ * i / down_; };
    const auto column = [&](int64_t j) {
      return std::min(ceil_div(columns_, kPanel) * j / across_ * kPanel, columns_);
    };
    const int64_t i = index / across_, j = index % across_;
    return {row(i), row(i + 1) - row(i), column(j), column(j + 1) - column(j)};
  }

 private:
  const int64_t rows_, columns_, down_;
  int64_t across_;
};

// Multiplies a task's rows by its `packed` panels. input(row) points at a row's first of `depth`
// words, `Stride` apart, and output(row) at its result. What goes there is the product plus
// base(to, column, lanes), which gives a vector.
template <class Format = Float32, int Stride = 1, class Input, class Output, class Base>
void run_task(const Task& task, const float* packed, int64_t depth, Input input, Output output,
              Base base) {
  const int64_t end = task.first_row + task.rows, panels = ceil_div(task.columns, kPanel);
  const int64_t slice = round_up(ceil_div(depth, panels), kLine);
  for_tiles(task.first_row, end, [&](int64_t first, int64_t count) {
    const float *from[kTileRows], *next[kTileRows];
    float* to[kTileRows];
    for (int64_t r = 0; r < count; ++r) {
      from[r] = input(first + r), next[r] = input(std::min(first + count + r, end - 1));
      to[r] = output(first + r) + task.first_column;
    }
    for (int64_t j = 0, k = 0; j < task.columns; j += kPanel, k += slice) {
      // Meanwhile, fetch where this product goes and a share of the next tile's rows.
      const int64_t columns = std::min<int64_t>(task.columns - j, kPanel);
      for (int64_t r = 0; r < count; ++r) prefetch(to[r] + j, columns);
      for (int64_t r = 0; Stride == 1 && k < depth && r < count; ++r) {
        prefetch(next[r] + k, std::min({slice, depth - k, int64_t{8 * kLine}}));
      }
      Pair sums[kTileRows];
      multiply<Format, Stride>(from, count, packed + j * depth, depth, columns, StoreSums{sums});
      for_vectors(j, j + columns, [&](int64_t at, auto lanes) ABSA_INLINE_LAMBDA {
        for (int64_t r = 0; r < count; ++r) {
          const Vec before = base(to[r] + at, task.first_column + at, lanes);
          lanes.store(to[r] + at, before + sums[r][at != j]);
        }
      });
    }
  });
}

// A `base` for run_task(): what is there already if `adds`, and otherwise zero.
inline auto accumulating(bool adds) {
  return [adds](const float* to, int64_t, auto lanes)
             ABSA_INLINE_LAMBDA { return adds ? lanes.load(to) : Vec{}; };
}

}  // namespace absa
