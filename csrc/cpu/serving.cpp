// Layers for serving that own one packed matrix each: a linear layer, and an LSTM's recurrence
// whose input is rows of a table.

#include "recurrent.h"
#include "threads.h"

namespace absa {

// A matrix [gates · units, depth] and its bias.
ABSA_STRUCT(Panels, {
  Precision precision;
  int64_t gates, units, depth;
  float* panels;  // on a cache-line boundary

  Matrix matrix() const {
    Matrix placed(precision, gates, units, depth);
    if (panels) placed.place(panels);
    return placed;
  }
})

ABSA_STRUCT(PanelsSize, : Panels {
  int64_t* floats;  // to fill
})

ABSA_STRUCT(PanelsPack, : Panels {
  const float *weight, *bias;  // the bias may be null
})

ABSA_STRUCT(PanelsLinear, : Panels {
  int64_t rows, threads;
  const float* input;  // [rows, depth]
  float* output;       // [rows, units]
})

ABSA_STRUCT(PanelsRecurrence, : Panels {
  Spans tokens;  // ragged
  int64_t threads;
  const float* table;      // [entries, 4H]: the input's share of the gates
  const int64_t* entries;  // [N]: each token's row of the table
  float* output;           // [N, H]
})

namespace {

// The rows that share one reading of the weights.
constexpr int64_t kBlock = 8 * kTileRows;

void pack(const PanelsPack& call) {
  const Matrix matrix = call.matrix();
  const Scratch spare(matrix.spare());
  for (int64_t group = 0; group < matrix.groups(); ++group) {
    matrix.pack(group, call.weight, call.bias, spare.data);
  }
}

// Tiles are filled up with zeros. A smaller one would add in another order, and a row's last bits
// would then depend on the rows around it.
void project(const PanelsLinear& call, int64_t first, int64_t count, float* operand) {
  const Matrix matrix = call.matrix();
  const int64_t filled = round_up(count, kTileRows);
  for (int64_t r = 0; r < filled; ++r) {
    const float* const row = r < count ? call.input + (first + r) * call.depth : nullptr;
    matrix.encode(row, operand + r * matrix.pitch());
  }
  Pair sums[kBlock];
  for (int64_t group = 0; group < matrix.groups(); ++group) {
    float* const output = call.output + first * call.units + group * kPanel;
    const int64_t units = call.units;
    matrix.multiply(0, group, operand, filled, sums);
    for_vectors(0, matrix.columns(group), [&](int64_t j, auto lanes) {
      for (int64_t r = 0; r < count; ++r) lanes.store(output + r * units + j, sums[r][j / kLanes]);
    });
  }
}

void linear(const PanelsLinear& call) {
  Queue blocks(ceil_div(call.rows, kBlock));
  parallel(threads_for(1.0 * call.rows * call.units * call.depth, call.threads), [&](int) {
    const Scratch operand(kBlock * call.matrix().pitch());
    blocks.drain([&](int64_t i) {
      project(call, i * kBlock, std::min(kBlock, call.rows - i * kBlock), operand.data);
    });
  });
}

void recur(const PanelsRecurrence& call) {
  Layer layer{};
  layer.tokens = call.tokens, layer.threads = call.threads;
  layer.gates = call.gates, layer.directions = 1, layer.hidden = call.units;
  layer.input = call.table, layer.width = call.gates * call.units;
  const Sequences sequences(call.tokens, false, nullptr);
  const Weights weights{{}, call.matrix(), {}};
  const Workspace none(layer, sequences, nullptr, nullptr);
  run_forward(layer, sequences,
              {&weights, nullptr, none, call.output, nullptr, nullptr, call.entries});
}

}  // namespace

ABSA_EXPORT Result absa_panels_size(const PanelsSize* call) {
  return guarded([&] { *call->floats = call->matrix().size(); });
}

ABSA_EXPORT Result absa_panels_pack(const PanelsPack* call) {
  return guarded([&] { pack(*call); });
}

ABSA_EXPORT Result absa_panels_linear(const PanelsLinear* call) {
  return guarded([&] { linear(*call); });
}

ABSA_EXPORT Result absa_panels_recurrence(const PanelsRecurrence* call) {
  return guarded([&] { recur(*call); });
}

}  // namespace absa
