// The two products of a dense layer that have its input as a factor, for an input in which dropout
// or a ReLU has left many zeros. They skip those, but a zero times an infinity is still NaN.
#pragma once

#include "dense.h"
#include "grid.h"

namespace absa {

// Whether skipping is the faster way, by a sample of the rows. It breaks even at about a third of
// zeros, and has not been timed on vectors of four lanes.
template <class Row>
bool has_sparse_input(int64_t rows, int64_t width, int64_t columns, Row row) {
  constexpr int64_t kSampled = 16;
  if (kLanes < 8 || std::min(rows, width) < 192 || columns < 128) return false;
  int64_t kept = 0;
  for (int64_t i = 0; i < kSampled; ++i) {
    const float* const values = row(i * rows / kSampled);
    for_vectors(0, width, [&](int64_t k, auto lanes) {
      kept += __builtin_popcount(nonzero_lanes(lanes.load(values + k)));
    });
  }
  return kept < 0.6 * kSampled * width;
}

inline bool has_sparse_input(const Dense& layer) {
  return has_sparse_input(layer.rows, layer.width, layer.columns,
                          [&](int64_t i) { return layer.input[i]; });
}

// A layer's input, or its transpose, in blocks of columns, with a bit for each value that is not
// zero. It is made once for all the tasks of a product.
class SparseInput {
 public:
  // A block of the other factor takes at most 24 KB, and a word has a bit for each of its rows.
  static constexpr int kBlock = kLanes == 16 ? 48 : 64;
  using Values = float[kBlock];

  static int64_t floats(const Dense& layer, bool transposed);  // the `memory` that it takes
  SparseInput(const Dense& layer, bool transposed, float* memory, int threads);

  // From that row on, in the block that starts at `column`.
  Values* values(int64_t row, int64_t column) const { return values_ + index(row, column); }
  uint64_t* kept(int64_t row, int64_t column) const { return kept_ + index(row, column); }

 private:
  int64_t index(int64_t row, int64_t column) const { return column / kBlock * rows_ + row; }
  void fill(const Dense& layer, bool transposed, int64_t row) const;

  int64_t rows_, columns_;
  Values* values_;
  uint64_t* kept_;
};

// Cuts a product into tasks for the functions below. For `d_weight`, a task's rows are the layer's
// inputs, and its columns are the outputs.
std::vector<Task> cut_into_strips(int64_t rows, int64_t columns, int64_t threads);

extern const int64_t kStripFloats;  // the `scratch` that a task needs

void project_strip(const DenseForward& layer, const SparseInput& input, const Task& task,
                   float* scratch);
void strip_to_parameters(const DenseBackward& layer, const SparseInput& transposed,
                         const Task& task, float* scratch);

}  // namespace absa
