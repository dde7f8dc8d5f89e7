// A weight that was packed once, into memory that a module owns.
#pragma once

#include "matrix.h"

namespace absa {

// Some of a tensor's memory as it was when it was packed. A write that PyTorch does not count shows
// here, if it changes the tensor throughout.
ABSA_STRUCT(Sample, {
  const uint16_t* memory;  // null if nothing is watched
  const int64_t* entries;  // [count], each an offset into `memory` above the 16 bits that were there
  int64_t count, fewest;   // every call compares the first `fewest`

  bool changed(int64_t more) const {
    uint16_t differences = 0;
    for (int64_t i = 0, end = std::min(fewest + more, count); i < end; ++i) {
      differences |= memory[entries[i] >> 16] ^ entries[i];
    }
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

  // A call on many tokens spends up to a hundredth of its time on a closer look.
  bool is_stale(int64_t tokens = 0) const {
    const int64_t more = 1.0 * tokens * gates * units * depth / (1 << 16);
    return weight_sample.changed(more) || bias_sample.changed(more);
  }
})

}  // namespace absa
