// Packs a weight once, and runs recurrent layers on such weights.

#include "packed.h"

#include "recurrent.h"

namespace absa {

ABSA_STRUCT(PackedSize, : Packed {
  int64_t* floats;  // to fill: the size of the panels
})

ABSA_STRUCT(PackedFill, : Packed {
  const float *equalised, *offsets;  // the weight over `scales`, and the bias or null
})

// A stack of recurrent layers. States have `layers` times the usual rows.
ABSA_STRUCT(PackedRecurrent, : Layer {
  int64_t layers;
  const Packed* matrices;  // [layers, dirs, 3], in the order of `Weights`
  int64_t watch;           // whether to return kStale, and do nothing, if a sample has changed
  const int64_t* entries;  // as in `Pass`
  float *output, *h_n, *c_n;
})

namespace {

void fill(const PackedFill& call) {
  const Matrix matrix = call.matrix();
  prefer_huge_pages(call.panels, matrix.size() * sizeof(float));
  const Scratch spare(matrix.spare());
  for (int64_t group = 0; group < matrix.groups(); ++group) {
    matrix.pack(group, call.equalised, call.offsets, spare.data);
  }
}

void recur(const PackedRecurrent& call) {
  const Sequences sequences(call.tokens, call.time_major, call.resets);
  const int64_t between = call.directions * call.state_width();
  // Layers write to the output and to one more buffer in turn, so that the last writes the output.
  const Handover other(call.layers > 1 ? call.tokens.rows * between : 0);
  Layer layer = call;
  const Packed* next = call.matrices;
  for (int64_t i = 0; i < call.layers; ++i) {
    const auto own = [&](auto* states, int64_t width) {
      return states ? states + i * call.directions * sequences.size() * width : nullptr;
    };
    layer.h0 = own(call.h0, call.state_width()), layer.c0 = own(call.c0, call.hidden);
    Weights weights[2];
    for (int d = 0; d < call.directions; ++d, next += 3) {
      weights[d] = {next[0].matrix(), next[1].matrix(), next[2].matrix()};
    }
    void* const output = (call.layers - i) % 2 ? call.output : other.data;
    const Workspace none(layer, sequences, nullptr, nullptr);
    run_forward(layer, sequences,
                {weights, nullptr, none, output, own(call.h_n, call.state_width()),
                 own(call.c_n, call.hidden), call.entries});
    layer.input = output, layer.width = between;
  }
}

}  // namespace

ABSA_EXPORT Result absa_packed_size(const PackedSize* call) {
  return guarded([&] { *call->floats = call->matrix().size(); });
}

ABSA_EXPORT Result absa_packed_fill(const PackedFill* call) {
  return guarded([&] { fill(*call); });
}

ABSA_EXPORT Result absa_packed_recurrent(const PackedRecurrent* call) {
  const Packed* const end = call->matrices + 3 * call->layers * call->directions;
  const auto is_stale = [&](const Packed& each) { return each.is_stale(call->tokens.rows); };
  if (call->watch && std::any_of(call->matrices, end, is_stale)) return kStale;
  return guarded([&] { recur(*call); });
}

}  // namespace absa
