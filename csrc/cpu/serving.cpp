// Layers for serving that own one packed matrix each: a linear layer, and an LSTM's recurrence
// whose input is rows of a table.

#include "cells.h"
#include "matrix.h"
#include "memory.h"
#include "sequences.h"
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

// Takes up to kBlock sentences, of neighbouring ranks, through all their steps.
class Sweep {
 public:
  Sweep(const PanelsRecurrence& call, const Sequences& sequences)
      : call_(call),
        sequences_(sequences),
        matrix_(call.matrix()),
        scratch_(kBlock * (matrix_.pitch() + matrix_.groups() * kPanel)),
        operand_(scratch_.data),
        cells_(reinterpret_cast<Pair*>(operand_ + kBlock * matrix_.pitch())) {}

  void run(int64_t first, int64_t end) {
    const int64_t groups = matrix_.groups();
    for (int64_t step = 0; step < sequences_.length(first); ++step) {
      const int64_t count = std::min(sequences_.running(step), end) - first;
      for (int64_t r = 0; r < count; ++r) {
        const int64_t token = sequences_.token(0, first + r, step);
        inputs_[r] = call_.table + call_.entries[token] * Lstm::kGates * call_.units;
        outputs_[r] = call_.output + token * call_.units;
        if (step) matrix_.encode(outputs_[r] - call_.units, operand_ + r * matrix_.pitch());
      }
      // Turning back finds the last step's weights still in cache.
      for (int64_t i = 0; i < groups; ++i) advance(step % 2 ? groups - 1 - i : i, count, step > 0);
    }
  }

 private:
  void advance(int64_t group, int64_t count, bool has_state) {
    const int64_t hidden = call_.units, unit = group * kPanel, columns = matrix_.columns(group);
    for (int gate = 0; gate < Lstm::kGates; ++gate) {
      for_tiles(0, count, [&](int64_t first, int64_t tile) {
        // The table is larger than L2, so its rows are fetched a few at a time between products.
        for (int64_t r = first; r < first + tile; ++r) {
          prefetch(inputs_[r] + gate * hidden + unit, columns);
          if (gate == 0) prefetch(outputs_[r] + unit, columns);
        }
        const float* const rows = has_state ? operand_ + first * matrix_.pitch() : nullptr;
        matrix_.multiply(gate, group, rows, tile, sums_[gate] + first);
      });
    }

    Pair* const cells = cells_ + group * kBlock;
    for_vectors(0, columns, [&](int64_t j, auto lanes) {
      const int v = j / kLanes;
      for (int64_t r = 0; r < count; ++r) {
        Vec x[Lstm::kGates], c = has_state ? cells[r][v] : Vec{};
        Gates g;
        for (int i = 0; i < Lstm::kGates; ++i) {
          x[i] = lanes.load(inputs_[r] + i * hidden + unit + j), g[i] = sums_[i][r][v];
        }
        Lstm::open(x, g, c);
        cells[r][v] = c, sums_[3][r][v] = g[3];
      }
      for (int64_t r = 0; r < count; ++r) {
        Gates g = {{}, {}, {}, sums_[3][r][v]};
        lanes.store(outputs_[r] + unit + j, Lstm::close(g, cells[r][v]));
      }
    });
  }

  const PanelsRecurrence& call_;
  const Sequences& sequences_;
  const Matrix matrix_;
  const Scratch scratch_;
  float* const operand_;  // [kBlock] encoded states
  Pair* const cells_;     // [groups, kBlock]
  const float* inputs_[kBlock];
  float* outputs_[kBlock];
  Pair sums_[Lstm::kGates][kBlock];
};

void recur(const PanelsRecurrence& call) {
  const Sequences sequences(call.tokens, false, nullptr);
  const int64_t sentences = sequences.running(0), hidden = call.units;
  const int threads = threads_for(4.0 * sequences.total() * hidden * hidden, call.threads);
  // The first sweep has the longest sentences, so threads need several each to come out even.
  const int64_t even = round_up(ceil_div(sentences, 4 * threads), kTileRows);
  const int64_t size = threads > 1 ? std::min(even, kBlock) : kBlock;
  Queue sweeps(ceil_div(sentences, size));
  parallel(threads, [&](int) {
    Sweep sweep(call, sequences);
    sweeps.drain([&](int64_t i) { sweep.run(i * size, std::min((i + 1) * size, sentences)); });
  });
  sequences.clear_padding(sequences.size(), call.output, hidden * sizeof(float));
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
