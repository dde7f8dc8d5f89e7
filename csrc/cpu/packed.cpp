// Weights that were packed once, into memory that a module owns, and the layers that run on them.

#include "recurrent.h"
#include "threads.h"

namespace absa {

// Some of a tensor's memory as it was when it was packed. A write that PyTorch does not count shows
// here, if it changes the tensor throughout.
ABSA_STRUCT(Sample, {
  const uint16_t* memory;  // null if nothing is watched
  const int64_t* entries;  // [count], each an offset into `memory` above the 16 bits that were there
  int64_t count;

  bool changed() const {
    uint16_t differences = 0;
    for (int64_t i = 0; i < count; ++i) differences |= memory[entries[i] >> 16] ^ entries[i];
    return differences;
  }
})

// A matrix [gates · units, depth] and its bias. One that a layer lacks is all zeros.
ABSA_STRUCT(Packed, {
  Precision precision;
  int64_t gates, units, depth;
  float* panels;               // on a cache-line boundary
  const float* scales;         // [depth], for integers
  const float *weight, *bias;  // for the rows that int16 leaves in float32
  Sample weight_sample, bias_sample;

  Matrix matrix() const {
    if (!gates) return Matrix();
    Matrix placed(precision, gates, units, depth);
    if (panels) placed.place(panels);
    placed.equalise(scales), placed.read_in_place(weight, bias);
    return placed;
  }
})

ABSA_STRUCT(PackedSize, : Packed {
  int64_t* floats;  // to fill: the size of the panels
})

ABSA_STRUCT(PackedFill, : Packed {
  const float *equalised, *offsets;  // the weight over `scales`, and the bias or null
})

ABSA_STRUCT(PackedLinear, : Packed {
  int64_t rows, threads;
  const float* input;  // [rows, depth]
  float* output;       // [rows, units]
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

// The rows that share one reading of the weights.
constexpr int64_t kBlock = 8 * kTileRows;

void fill(const PackedFill& call) {
  const Matrix matrix = call.matrix();
  prefer_huge_pages(call.panels, matrix.size() * sizeof(float));
  const Scratch spare(matrix.spare());
  for (int64_t group = 0; group < matrix.groups(); ++group) {
    matrix.pack(group, call.equalised, call.offsets, spare.data);
  }
}

// Tiles are filled up with zeros. A smaller one would add in another order, and a row's last bits
// would then depend on the rows around it.
void project(const Matrix& matrix, const float* input, int64_t count, float* output, int64_t units,
             float* operand) {
  const int64_t filled = round_up(count, kTileRows);
  for (int64_t r = 0; r < filled; ++r) {
    matrix.encode(r < count ? input + r * matrix.depth() : nullptr, operand + r * matrix.pitch());
  }
  Pair sums[kBlock];
  for (int64_t group = 0; group < matrix.groups(); ++group, output += kPanel) {
    matrix.multiply(0, group, operand, filled, sums);
    for_vectors(0, matrix.columns(group), [&](int64_t j, auto lanes) {
      for (int64_t r = 0; r < count; ++r) lanes.store(output + r * units + j, sums[r][j / kLanes]);
    });
  }
}

void linear(const PackedLinear& call) {
  const Matrix matrix = call.matrix();
  const int64_t units = call.units, depth = call.depth;
  Queue blocks(ceil_div(call.rows, kBlock));
  parallel(threads_for(1.0 * call.rows * units * depth, call.threads), [&](int) {
    const Scratch operand(kBlock * matrix.pitch());
    blocks.drain([&](int64_t block) {
      const int64_t first = block * kBlock, count = std::min(kBlock, call.rows - first);
      project(matrix, call.input + first * depth, count, call.output + first * units, units,
              operand.data);
    });
  });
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

bool is_stale(const Packed& packed) {
  return packed.weight_sample.changed() || packed.bias_sample.changed();
}

}  // namespace

ABSA_EXPORT Result absa_packed_size(const PackedSize* call) {
  return guarded([&] { *call->floats = call->matrix().size(); });
}

ABSA_EXPORT Result absa_packed_fill(const PackedFill* call) {
  return guarded([&] { fill(*call); });
}

ABSA_EXPORT Result absa_packed_linear(const PackedLinear* call) {
  return guarded([&] { linear(*call); });
}

ABSA_EXPORT Result absa_packed_recurrent(const PackedRecurrent* call) {
  const Packed* const end = call->matrices + 3 * call->layers * call->directions;
  if (call->watch && std::any_of(call->matrices, end, is_stale)) return kStale;
  return guarded([&] { recur(*call); });
}

}  // namespace absa
