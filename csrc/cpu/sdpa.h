// Attention in tiles. The arguments are those of absa_kernels/ops/sdpa/inputs.py.
//
//   sdpa_blocks.h      scratch matrices, and the copies into and out of them
//   sdpa_product.h     their products
//   sdpa_head.h        one head's block of queries: its logits, masks, softmax and dropout
//   sdpa_penalties.h   the penalties that are carried through the tiles
//
// A tile is [keys, queries], with the queries along the lanes. Every sum over the keys is then a
// plain vector addition, and neither keys nor values are ever transposed.
#pragma once

#include "../arguments.h"
#include "memory.h"

namespace absa::sdpa {

ABSA_ENUM(Element, int64_t, kFloat32, kBfloat16, kFloat16, kBool)
ABSA_ENUM(Kind, int64_t, kNone, kSparse, kEntropy = 4, kAcrossHeads, kDistilled, kGuided)

// [B, heads, rows, columns], with strides in elements. A stride of 0 broadcasts. A view that a
// kernel writes is float32, and its columns are adjacent.
ABSA_STRUCT(View, {
  void* data;  // null if it is absent
  Element element;
  int64_t batch, head, row, column;
})

ABSA_STRUCT(Tiled, {
  int64_t sentences, heads, queries, keys;  // B, heads, K, L
  int64_t groups, teacher_groups;           // the heads that the keys have
  int64_t width, value_width, teacher_width;
  int64_t statistics_rows;
  int64_t rounded;  // whether products take their operands in bfloat16
  int64_t threads;
  Kind kind;
  int64_t causal;
  double scale, teacher_scale;
  int64_t dropped;  // of the 2²⁴ values of the hash
  double keep_scale;
  const int32_t* seed;           // [2], or null without dropout
  const int64_t* lengths;        // [B], or null
  const int64_t* query_lengths;  // [B], or null
  const float* query_positions;  // [B, K]
  const float* key_positions;    // [B, L]
  float* statistics;             // [B, heads, statistics_rows, K]; null if no backward follows
  View query, key, value, bias, mask, teacher_query, teacher_key, output;
})

ABSA_STRUCT(TiledForward, : Tiled {
  float* penalties;  // [B, heads, K], or [B, 1, K] across heads
  View weights;
})

// An absent incoming gradient is zero, and an absent outgoing one is not wanted.
ABSA_STRUCT(TiledBackward, : Tiled {
  const float* d_penalties;
  View d_output, d_weights;
  View d_query, d_key, d_value;
  View d_bias;  // is added to
})

ABSA_EXPORT Result absa_sdpa_forward(const TiledForward* call);
ABSA_EXPORT Result absa_sdpa_backward(const TiledBackward* call);

}  // namespace absa::sdpa
