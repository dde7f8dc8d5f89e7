// A cell is the arithmetic of one step, on one vector of hidden units. Gates are in PyTorch's
// order.
//
// Beside h, each unit carries one number from step to step. Forward is split in two, so that no
// loop waits on a tanh of a tanh:
//
//   open(x, g, carry)   takes the input's share x and the state's share g of each gate
//   close(g, carry)     returns h, and leaves in g the four values that backward needs
//
// backward(g, carry, d_h, d_carry, d) takes those with the carry from before the step. It writes
// the gates' gradients d, turns d_carry into that of the step before, and returns h, which was not
// kept. The input's share has the first kGates of d, and the state's share has the last.
#pragma once

#include "../cell_kind.h"
#include "activations.h"

namespace absa {

using Gates = Vec[4];

// Gates i, f, g and o. It carries c.
struct Lstm {
  static constexpr int kGates = 4, kGradients = 4;
  static constexpr bool kCarriesH = false;

  static ABSA_INLINE void open(const Vec (&x)[kGates], Gates& gates, Vec& c) {
    auto& [i, f, g, o] = gates;
    i = sigmoid(x[0] + i), f = sigmoid(x[1] + f), g = tanh(x[2] + g), o = sigmoid(x[3] + o);
    c = f * c + i * g;
  }

  static ABSA_INLINE Vec close(Gates& gates, Vec& c) { return gates[3] * tanh(c); }

  static ABSA_INLINE Vec backward(const Gates& gates, Vec c_before, Vec d_h, Vec& d_c,
                                  Vec (&d)[kGradients]) {
    const auto& [i, f, g, o] = gates;
    const Vec squashed = tanh(f * c_before + i * g);
    d_c += d_h * o * (1 - squashed * squashed);
    d[0] = d_c * g * i * (1 - i);
    d[1] = d_c * c_before * f * (1 - f);
    d[2] = d_c * i * (1 - g * g);
    d[3] = d_h * squashed * o * (1 - o);
    d_c *= f;
    return o * squashed;
  }
};

// Gates r, z and n, and the state's share of n before r scales it. It carries h itself.
struct Gru {
  static constexpr int kGates = 3, kGradients = 6;
  static constexpr bool kCarriesH = true;

  static ABSA_INLINE void open(const Vec (&x)[kGates], Gates& gates, Vec&) {
    auto& [r, z, n, share] = gates;
    r = sigmoid(x[0] + r), z = sigmoid(x[1] + z), share = n;
    n = x[2] + r * share;
  }

  static ABSA_INLINE Vec close(Gates& gates, Vec& h) {
    const Vec z = gates[1], n = gates[2] = tanh(gates[2]);
    return h = (1 - z) * n + z * h;
  }

  static ABSA_INLINE Vec backward(const Gates& gates, Vec h_before, Vec d_h, Vec& d_carry,
                                  Vec (&d)[kGradients]) {
    const auto& [r, z, n, share] = gates;
    d_h += d_carry;
    const Vec d_n = d_h * (1 - z) * (1 - n * n);
    d[0] = d[3] = d_n * share * r * (1 - r);
    d[1] = d[4] = d_h * (h_before - n) * z * (1 - z);
    d[2] = d_n, d[5] = d_n * r;
    d_carry = d_h * z;
    return (1 - z) * n + z * h_before;
  }
};

template <class Body>
void with_cell(CellKind kind, Body body) {
  switch (kind) {
    case CellKind::kLstm:
      return body(Lstm{});
    case CellKind::kGru:
      return body(Gru{});
  }
}

}  // namespace absa
