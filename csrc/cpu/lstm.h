// One LSTM layer. Gates are in PyTorch's order: i, f, g, o.
//
// W is the number of workspace rows. With an input projection they are the real tokens alone.
// Without one the caller's gates set the layout, and W is R.
#pragma once

#include "batch.h"
#include "memory.h"

namespace absa {

ABSA_STRUCT(Lstm, {
  Spans tokens;
  int64_t directions, hidden, width, threads;  // width is I
  const float* input;                          // [R, I]
  const float* weight_ih[2];  // [4H, I] for each direction; null if the input is the gates
  const float* weight_hh[2];  // [4H, H] for each direction
  const float* h0;            // [dirs, B, H]; null, with c0, for zeros
  const float* c0;            // [dirs, B, H]
  float* activations;         // [W, dirs, 4H]: gates after σ and tanh; null if no backward follows
  float* cells;               // [W, dirs, H]; likewise

  bool projects() const { return weight_ih[0]; }
  int64_t workspace_rows() const { return projects() ? Batch(tokens).total() : tokens.rows; }
})

ABSA_STRUCT(LstmForward, : Lstm {
  const float* bias_ih[2];  // [4H] for each direction; null, with bias_hh, for none
  const float* bias_hh[2];
  float* output;  // [R, dirs, H]
  float* h_n;     // [dirs, B, H]
  float* c_n;     // [dirs, B, H]
})

// A null incoming gradient is zero. Outgoing ones are shaped as their tensors, and null if
// unwanted.
ABSA_STRUCT(LstmBackward, : Lstm {
  const float *d_output, *d_h_n, *d_c_n;
  float* d_input;
  float* d_weight_ih[2];
  float* d_weight_hh[2];
  float *d_bias_ih[2], *d_bias_hh[2];
  float *d_h0, *d_c0;  // both or neither
})

ABSA_EXPORT Result absa_lstm_forward(const LstmForward* call);
ABSA_EXPORT Result absa_lstm_backward(const LstmBackward* call);

}  // namespace absa
