// Dense layers, output = input · weightᵀ + biases, several at a time: `linear`, `highway`, and the
// gradients of a recurrent layer's weights. Unlike BLAS calls they take rows where they lie, so
// that padding is skipped and nothing is gathered, joined or scattered.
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

// The layers of a call have the same number of rows, and at least one column.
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
  bool adds = false;  // to what the parameters' gradients hold
};

// Of layers that share their input and their number of columns.
void project(const std::vector<DenseForward>& layers, int64_t threads);

// `d_input` is the sum over the layers, as wide as the first. If `adds`, it is added to. With
// `bfloat16`, a processor that multiplies those may round the factors to them.
void spread_gradients(const std::vector<DenseBackward>& layers, Scattered<float> d_input,
                      int64_t threads, bool adds = false, bool bfloat16 = false);

// What `spread_gradients` does for 1 to kFewRows rows, which do not repay packing anything.
constexpr int kFewRows = 4;
void spread_few_gradients(const std::vector<DenseBackward>& layers, Scattered<float> d_input,
                          int64_t threads, bool adds);

// `spread_gradients` for one layer with one bias, if nearly all of its `d_output` is zero, as it is
// below a maximum over tokens. Otherwise, or if it would skip a 0 · NaN, it returns false.
bool spread_sparse_gradients(const DenseBackward& layer, Scattered<float> d_input, int64_t threads);

}  // namespace absa
