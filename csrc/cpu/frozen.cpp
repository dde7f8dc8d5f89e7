// A stack of recurrent layers whose weights were packed once, into memory that a module owns.

#include "recurrent.h"
#include "threads.h"

namespace absa {

// `width` is that of the first layer.
ABSA_STRUCT(Stack, {
  int64_t gates, directions, hidden, projection, width, layers;
  Precision precision;

  int64_t state_width() const { return projection ? projection : hidden; }
  int64_t input_width(int64_t layer) const { return layer ? directions * state_width() : width; }
})

ABSA_STRUCT(FrozenSize, : Stack {
  int64_t* floats;  // to fill: the size of the panels
})

// The weights of one direction of one layer.
ABSA_STRUCT(FrozenPack, : Stack {
  float* panels;  // on a cache-line boundary
  int64_t layer, direction;
  const float *weight_ih, *weight_hh, *weight_hr, *bias_ih, *bias_hh;
})

// States have `layers` times the usual rows.
ABSA_STRUCT(FrozenForward, : Layer {
  int64_t layers;
  Precision precision;
  float* panels;
  float *output, *h_n, *c_n;
})

namespace {

Weights shapes_of(const Stack& call, int64_t layer) {
  return {{call.precision, call.gates, call.hidden, call.input_width(layer)},
          {call.precision, call.gates, call.hidden, call.state_width()},
          call.projection ? Matrix(call.precision, 1, call.projection, call.hidden) : Matrix()};
}

// The panels lie layer after layer, and in each direction after direction.
int64_t floats_before(const Stack& call, int64_t layer) {
  if (layer == 0) return 0;
  return call.directions * (shapes_of(call, 0).size() + (layer - 1) * shapes_of(call, 1).size());
}

Weights weights_of(const Stack& call, float* panels, int64_t layer, int direction) {
  Weights weights = shapes_of(call, layer);
  panels += floats_before(call, layer) + direction * weights.size();
  weights.place(panels);
  return weights;
}

void pack(const FrozenPack& call) {
  const Weights weights = weights_of(call, call.panels, call.layer, call.direction);
  const auto& [input, recurrent, projection] = weights;
  if (call.layer == 0 && call.direction == 0) {
    prefer_huge_pages(call.panels, floats_before(call, call.layers) * sizeof(float));
  }
  const Scratch spare(weights.spare());
  for (int64_t group = 0; group < recurrent.groups(); ++group) {
    input.pack(group, call.weight_ih, call.bias_ih, spare.data);
    recurrent.pack(group, call.weight_hh, call.bias_hh, spare.data);
    if (group < projection.groups()) projection.pack(group, call.weight_hr, nullptr, spare.data);
  }
}

void forward(const FrozenForward& call) {
  const Sequences sequences(call.tokens, call.time_major, call.resets);
  const Stack stack{call.gates, call.directions, call.hidden,   call.projection,
                    call.width, call.layers,     call.precision};
  // Layers write to the output and to one more buffer in turn, so that the last writes the output.
  const Handover other(call.layers > 1 ? call.tokens.rows * stack.input_width(1) : 0);
  Layer layer = call;
  for (int64_t i = 0; i < call.layers; ++i) {
    const auto own = [&](auto* states, int64_t width) {
      return states ? states + i * call.directions * sequences.size() * width : nullptr;
    };
    layer.width = stack.input_width(i);
    layer.h0 = own(call.h0, call.state_width()), layer.c0 = own(call.c0, call.hidden);
    Weights weights[2];
    for (int d = 0; d < call.directions; ++d) weights[d] = weights_of(stack, call.panels, i, d);
    void* const output = (call.layers - i) % 2 ? call.output : other.data;
    run_forward(layer, sequences,
                {weights,
                 nullptr,
                 {layer, sequences, nullptr, nullptr},
                 output,
                 own(call.h_n, call.state_width()),
                 own(call.c_n, call.hidden)});
    layer.input = output;
  }
}

}  // namespace

ABSA_EXPORT Result absa_frozen_size(const FrozenSize* call) {
  return guarded([&] { *call->floats = floats_before(*call, call->layers); });
}

ABSA_EXPORT Result absa_frozen_pack(const FrozenPack* call) {
  return guarded([&] { pack(*call); });
}

ABSA_EXPORT Result absa_frozen_forward(const FrozenForward* call) {
  return guarded([&] { forward(*call); });
}

}  // namespace absa
