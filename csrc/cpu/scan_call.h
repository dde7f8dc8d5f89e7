// One run of a cell's program: its buffers, and how the batch is cut into tiles of sequences.
#pragma once

#include "packed.h"
#include "scan.h"

namespace absa {

// A float32 matrix [units, depth]. One of its strides is 1.
struct Weight {
  int64_t buffer, units, depth, unit_stride, depth_stride;
};

// d_weight += d_outputᵀ · input, over `groups` rows of each token. A buffer of −1 is not wanted.
struct WeightGradient {
  int64_t groups, units, depth, d_weight, d_bias;
  Operand input, d_output;
};

ABSA_STRUCT(Scan, {
  int64_t instruction_count, weight_count, gradient_count;
  int64_t scratch_pitch;  // the floats that a sequence needs
  const Instruction* instructions;
  const int64_t* indices;
  const WeightGradient* gradients;
  const Weight* weights;
  const Packed* frozen;    // null, or the weights as they were packed before
  const int64_t* buffers;  // their addresses
  float* saved;            // for backward
  int64_t steps, tiles, members, chunk_steps;
  const int64_t* offsets;  // [steps + 1]: the first token of each step
  const int64_t* bounds;   // [tiles + 1]: the first sequence of each tile
  int64_t copies;          // of the weights' gradients: 1, or one for each tile
  int64_t partials;  // the rows that a task's sums take in turn, so that a long one loses few digits
  int64_t backwards, threads;

  float* buffer(int64_t index) const {
    return index < 0 ? nullptr : reinterpret_cast<float*>(buffers[index]);
  }

  // The first row of an operand's buffer, unless that is in scratch memory.
  float* start(const Operand& x) const {
    return x.space == kSaved ? saved + x.buffer * offsets[steps] : buffer(x.buffer);
  }

  // The sequences of a tile that take a step. It is negative if others before them have ended too.
  int64_t running(int64_t tile, int64_t step) const {
    return std::min(bounds[tile + 1], offsets[step + 1] - offsets[step]) - bounds[tile];
  }

  // Each tile has its own rows of a chunk's buffers.
  int64_t chunk_row(int64_t tile, int64_t step_in_chunk) const {
    return bounds[tile] * chunk_steps + step_in_chunk * (bounds[tile + 1] - bounds[tile]);
  }
})

// Adds what the tiles [first, last) have left of the steps [begin, end) to their copy of the
// weights' gradients.
void add_weight_gradients(const Scan& call, int64_t begin, int64_t end, int64_t first, int64_t last,
                          int64_t threads);

}  // namespace absa
