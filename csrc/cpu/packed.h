// A weight that was packed once, into memory that a module owns.
#pragma once

#include "matrix.h"

namespace absa {

// Some of a tensor's memory as it was when it was packed. A write that PyTorch does not count shows
// here, if it changes the tensor throughout.
ABSA_STRUCT(Sample, {
  const uint16_t* memory;  // null if nothing is watched
  const int64_t* entries;  // [count], each an offset into `memory` above the 16 bits that were there
  int64_t count;

  bool changed() const {
    uint16_t differences = 0;
    for (int64_t i = 0; i < count; ++i) differences |= memory[entries[i] >> 16] ^ entries[i];
    return differences;
  }
})

// A matrix [gates · units, depth] and its bias. One that a layer lacks is all zeros.
ABSA_STRUCT(Packed, {
  Precision precision;
  int64_t gates, units, depth;
  float* panels;               // on a cache-line boundary
  const float* scales;         // [depth], for integers
  const float *weight, *bias;  // for the rows that int16 leaves in float32
  Sample weight_sample, bias_sample;

  Matrix matrix() const {
    if (!gates) return Matrix();
    Matrix placed(precision, gates, units, depth);
    if (panels) placed.place(panels);
    placed.equalise(scales), placed.read_in_place(weight, bias);
    return placed;
  }

  bool is_stale() const { return weight_sample.changed() || bias_sample.changed(); }
})

}  // namespace absa
