// The products of tiled attention. Each operand is used too few times to be worth packing, so they
// are read as they lie: the left one a number at a time, and the right one in vectors.
#pragma once

#include "sdpa_blocks.h"

namespace absa::sdpa {

// A block or its transpose, as the left side of a product.
struct Left {
  const float* data;
  int64_t row_step, depth_step;
};

inline Left as_is(Block block) { return {block.data, block.pitch, 1}; }
inline Left transposed(Block block) { return {block.data, 1, block.pitch}; }

struct Shape {
  int64_t rows, columns, depth;
};

// Where a product goes, times a factor.
struct Target {
  Block block;
  float factor = 1;
  bool adds = false;
};

inline Target added_to(Block block, float factor = 1) { return {block, factor, true}; }

class Multiplier {
 public:
  // Of a product's three sizes, one is at most `widest` and the others at most `side`.
  Multiplier(bool rounded, int64_t side, int64_t widest, Arena& arena);

  void operator()(Shape shape, Left left, Block right, Target target);

  Lookahead ahead;

 private:
  template <class Format>
  void round_and_multiply(Shape shape, Left left, Block right, Target target);

  bool rounded_;
  float *left_words_ = nullptr, *right_words_ = nullptr;
};

// target[i, j] = a[i] · b[j], for a `b` with too few rows to fill the lanes.
void dots(Shape shape, Block a, Block b, Target target);

}  // namespace absa::sdpa
