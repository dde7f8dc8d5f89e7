// The largest values of a linear layer's input, which int8 multiplies apart, as floats.
//
// A trained transformer has a few features that are up to a thousand times the others. They would
// leave the others no steps of a byte, and magnify the rounding of their own weights.
#pragma once

#include <vector>

#include "simd.h"

namespace absa {

class Outliers {
 public:
  // `columns` is the weight in bfloat16, as [depth, units]. `scales` [depth] equalise a row.
  Outliers(const uint16_t* columns, const float* scales, int64_t depth, int64_t units)
      : columns_(columns), scales_(scales), depth_(depth), units_(units) {}

  void clear() { ends_.assign(1, 0); }

  // Lists the outliers of one more row, and copies its other values to `rest`.
  void split(const float* row, float* rest);

  // Adds the products of that row's outliers to the columns [left, right) of its `output`.
  void add(int64_t row, float* output, int64_t left, int64_t right) const;

 private:
  struct Entry {
    int32_t feature;
    float value;
  };

  float take(float* row, float squares);

  const uint16_t* const columns_;
  const float* const scales_;
  const int64_t depth_, units_;
  std::vector<Entry> entries_;
  std::vector<int64_t> ends_;  // zero, then that of each row's entries
};

}  // namespace absa
