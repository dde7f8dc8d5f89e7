// One recurrent layer, in both directions. P is the width of h:
// that of the LSTM's projection if it has one, and otherwise H.
#pragma once

#include <functional>

#include "cells.h"
#include "matrix.h"
#include "memory.h"
#include "sequences.h"

namespace absa {

ABSA_STRUCT(Layer, {
  Spans tokens;
  CellKind cell;
  int64_t gates, directions, hidden, projection, width;  // G, dirs, H, P or 0, and I
  int64_t time_major, threads;
  int64_t bfloat16;    // whether `void` tensors are bfloat16 and not float32
  const void* input;   // [R, I]
  const bool* resets;  // [R], or null
  const float* h0;     // [dirs, B, P]; null, with c0, for zeros
  const float* c0;     // [dirs, B, H]; a GRU has none

  int64_t state_width() const { return projection ? projection : hidden; }
})

ABSA_STRUCT(Recurrent, : Layer {
  const float* weight_ih[2];  // [G·H, I]; null if the input is the gates, [R, dirs, G·H]
  const float* weight_hh[2];  // [G·H, P]
  const float* weight_hr;     // [dirs, P, H], or null
  float* activations;         // with `cells`, the Workspace; null if no backward follows
  float* cells;

  Precision precision() const {
    return bfloat16 && has_bfloat16_dots() ? Precision::kBfloat16 : Precision::kFloat32;
  }
})

ABSA_STRUCT(RecurrentForward, : Recurrent {
  const float* bias_ih[2];  // [G·H], or null
  const float* bias_hh[2];
  void* output;  // [R, dirs, P]
  float *h_n, *c_n;
})

// A null incoming gradient is zero. Outgoing ones are shaped as their tensors, and null if
// unwanted.
ABSA_STRUCT(RecurrentBackward, : Recurrent {
  const void* d_output;
  const float *d_h_n, *d_c_n;
  float* d_input;
  float *d_weight_ih[2], *d_weight_hh[2], *d_weight_hr;
  float *d_bias_ih[2], *d_bias_hh[2];
  float *d_h0, *d_c0;  // an LSTM has both or neither
  // For one direction without a projection, from which the caller can find the weights' gradients:
  // each token's gradients of the gates, which a GRU has for either product, then its h before.
  float* d_factors;  // [R, 5H] or [R, 7H]
})

// What forward keeps for backward: for each real token and direction, 4H activations, H carries and
// a projection's P outputs. A step's values lie group by group, so that a task's are contiguous.
class Workspace {
 public:
  Workspace(const Layer& layer, const Sequences& sequences, float* activations, float* cells)
      : layer_(layer), sequences_(sequences), activations_(activations), cells_(cells) {}

  explicit operator bool() const { return activations_; }

  // From that rank on: [sentences, 4, columns] and [sentences, columns], for the group's columns.
  float* activations(int direction, int64_t step, int64_t group, int64_t rank) const {
    return activations_ + 4 * offset(direction, step, group, rank);
  }
  float* carries(int direction, int64_t step, int64_t group, int64_t rank) const {
    return cells_ + offset(direction, step, group, rank);
  }

  float* projected(int direction, int64_t step, int64_t rank) const {
    const int64_t slots = sequences_.total(),
                  slot = direction * slots + sequences_.slot(step, rank);
    return cells_ + layer_.directions * slots * layer_.hidden + slot * layer_.projection;
  }

 private:
  int64_t offset(int direction, int64_t step, int64_t group, int64_t rank) const {
    const int64_t unit = group * kPanel, columns = std::min<int64_t>(layer_.hidden - unit, kPanel);
    return (direction * sequences_.total() + sequences_.slot(step)) * layer_.hidden +
           unit * sequences_.running(step) + rank * columns;
  }

  const Layer& layer_;
  const Sequences& sequences_;
  float *const activations_, *const cells_;
};

// One direction's weights. Those that a layer lacks are empty.
struct Weights {
  Matrix input, recurrent, projection;

  int64_t size() const { return input.size() + recurrent.size() + projection.size(); }
  void place(float* panels) { projection.place(recurrent.place(input.place(panels))); }
  int64_t spare() const { return std::max({input.spare(), recurrent.spare(), projection.spare()}); }
};

// What a forward pass needs besides its Layer.
struct Pass {
  const Weights* weights;  // [dirs]
  // Called first for each direction and group of hidden units, with Weights::spare() floats.
  std::function<void(int, int64_t, float*)> pack;
  Workspace workspace;
  void* output;
  float *h_n, *c_n;  // null if unwanted
  // For input that is the gates: each token's row of it, or null if each has its own.
  const int64_t* entries = nullptr;
};

void run_forward(const Layer& layer, const Sequences& sequences, const Pass& pass);

// The tasks of a step are groups of hidden units. A narrower matrix's groups are dealt among them.
template <class Body>
ABSA_INLINE void with_own_group(const Matrix& matrix, int64_t task, int64_t tasks, Body body) {
  const int64_t group = task * matrix.groups() / tasks;
  if (group < (task + 1) * matrix.groups() / tasks) body(group);
}

ABSA_EXPORT Result absa_recurrent_forward(const RecurrentForward* call);
ABSA_EXPORT Result absa_recurrent_backward(const RecurrentBackward* call);

}  // namespace absa
