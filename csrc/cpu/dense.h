// Dense layers, output = input · weightᵀ + biases, several at a time: the large products before and
// after an LSTM's recurrence. Unlike BLAS calls they take rows where they lie, so that padding is
// skipped and nothing is gathered, joined or scattered.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace absa {

template <class T>
struct Scattered {
  T* data;
  int64_t stride;
  const int64_t* numbers = nullptr;  // of the rows that count; null if all do

  T* operator[](int64_t row) const { return data + (numbers ? numbers[row] : row) * stride; }
};

// The layers of a call have the same numbers of rows and of columns, and at least one column.
struct Dense {
  int64_t rows, width, columns;
  Scattered<const float> input;  // [rows, width]
  const float* weight;           // [columns, width]
};

struct DenseForward : Dense {
  std::array<const float*, 2> biases;  // [columns] each, or null
  Scattered<float> output;             // [rows, columns]
};

// Null gradients are not wanted. A layer without a `weight` adds nothing to the input's.
struct DenseBackward : Dense {
  Scattered<const float> d_output;
  float* d_weight;
  std::array<float*, 2> d_biases;
};

// Of layers that share their input.
void project(const std::vector<DenseForward>& layers, int64_t threads);

// `d_input` is the sum over the layers, as wide as the first. If `adds`, it is added to.
void spread_gradients(const std::vector<DenseBackward>& layers, Scattered<float> d_input,
                      int64_t threads, bool adds = false);

}  // namespace absa
