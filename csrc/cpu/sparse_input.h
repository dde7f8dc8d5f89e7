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

// Cuts a product into tasks for the functions below. For `d_weight`, a task's rows are the layer's
// inputs, and its columns are the outputs.
std::vector<Task> cut_into_strips(int64_t rows, int64_t columns, int64_t wanted);

extern const int64_t kStripFloats;  // the `scratch` that a task needs

void project_strip(const DenseForward& layer, const Task& task, float* scratch);
void strip_to_parameters(const DenseBackward& layer, const Task& task, float* scratch);

}  // namespace absa
