// The forward pass of a layer whose weights may have changed since the last, and are packed anew.

#include "recurrent.h"

#include "dense.h"
#include "sparse_input.h"

namespace absa {
namespace {

// Packing takes as long as a dozen rows do, and makes each a fifth faster. Without it each result
// is a sum across lanes, which narrow rows do not repay.
bool repays_packing(int64_t tokens, int64_t depth) {
  return tokens > std::min<int64_t>(64, 1 + depth / 4);
}

// From L2, a lone row times packed weights takes half as long as times unpacked ones, and packing
// takes as long as six such savings. Weights that two L2s cannot hold gain less from it.
bool repays_packing_for_steps(int64_t steps, const Matrix& matrix) {
  return steps > (matrix.size() <= 2 * kCacheFloats ? 6 : matrix.depth() / 8);
}

void recur(const RecurrentForward& call, const Sequences& sequences) {
  const int64_t hidden = call.hidden, tokens = sequences.total();
  const int64_t stateless = call.h0 ? 0 : 1;  // steps that need no recurrent product

  // A matrix that is read in place is read as float32.
  struct Choice {
    Matrix matrix;
    bool packs = false;
  };
  const auto choose = [&](int gates, int64_t units, int64_t depth, int64_t rows, int64_t steps) {
    const Matrix plain(Precision::kFloat32, gates, units, depth);
    if (!repays_packing(rows, depth) && !repays_packing_for_steps(steps, plain))
      return Choice{plain};
    return Choice{Matrix(call.precision(), gates, units, depth), true};
  };
  const Choice choices[] = {
      call.weight_ih[0] ? choose(call.gates, hidden, call.width, tokens, 1) : Choice{},
      choose(call.gates, hidden, call.state_width(), tokens - stateless * sequences.running(0),
             sequences.longest() - stateless),
      call.projection ? choose(1, call.projection, hidden, tokens, sequences.longest()) : Choice{}};

  int64_t size = 0;
  for (const Choice& choice : choices) size += choice.packs ? choice.matrix.size() : 0;
  const Handover panels(call.directions * size);

  struct Source {
    Matrix* matrix;
    const float *weight, *bias;
  } sources[2][3];
  Weights weights[2];
  float* next = panels.data;
  for (int d = 0; d < call.directions; ++d) {
    const float* const weight_hr = call.weight_hr + d * call.projection * hidden;
    sources[d][0] = {&weights[d].input, call.weight_ih[d], call.bias_ih[d]};
    sources[d][1] = {&weights[d].recurrent, call.weight_hh[d], call.bias_hh[d]};
    sources[d][2] = {&weights[d].projection, weight_hr, nullptr};
    for (int i = 0; i < 3; ++i) {
      const auto [matrix, weight, bias] = sources[d][i];
      *matrix = choices[i].matrix;
      choices[i].packs ? void(next = matrix->place(next)) : matrix->read_in_place(weight, bias);
    }
  }

  const int64_t kept = call.directions * tokens * sizeof(float);
  prefer_huge_pages(call.activations, kept * 4 * hidden);
  prefer_huge_pages(call.cells, kept * (hidden + call.projection));
  Pass pass{weights,     nullptr,  {call, sequences, call.activations, call.cells},
            call.output, call.h_n, call.c_n};
  if (size) {
    pass.pack = [&](int direction, int64_t task, float* spare) {
      for (const Source& source : sources[direction]) {
        if (!source.matrix->packed()) continue;
        with_own_group(*source.matrix, task, weights[0].recurrent.groups(), [&](int64_t group) {
          source.matrix->pack(group, source.weight, source.bias, spare);
        });
      }
    };
  }
  run_forward(call, sequences, pass);
}

// The recurrence projects each gate apart, and on the threads that run it. With few units and a
// wide input, that leaves lanes or threads idle in most of the work. Nor does it skip zeros.
bool is_better_projected_first(const RecurrentForward& call, const Sequences& sequences) {
  if (!sequences.total() || !call.weight_ih[0] || call.bfloat16) return false;
  const bool idles = call.hidden <= kPanel || 8 * round_up(call.hidden, kLanes) > 9 * call.hidden;
  if (idles && call.width >= 2 * call.hidden) return true;
  constexpr int64_t kCachedGates = 4 << 20;  // more would go to main memory, which costs the gain
  const int64_t columns = call.gates * call.hidden;
  const int64_t gates = call.tokens.rows * call.directions * columns;
  if (call.width < call.hidden || gates > kCachedGates) return false;
  return has_sparse_input(sequences.total(), call.width, columns, [&](int64_t i) {
    const int64_t rank = i % sequences.running(0), step = i % sequences.length(rank);
    return static_cast<const float*>(call.input) + sequences.token(0, rank, step) * call.width;
  });
}

void forward(const RecurrentForward& call) {
  const Sequences sequences(call.tokens, call.time_major, call.resets);
  if (!is_better_projected_first(call, sequences)) return recur(call, sequences);

  std::vector<int64_t> real;
  for (int64_t rank = 0; rank < sequences.size(); ++rank) {
    for (int64_t step = 0; step < sequences.length(rank); ++step) {
      real.push_back(sequences.token(0, rank, step));
    }
  }
  const int64_t columns = call.gates * call.hidden;
  RecurrentForward projected = call;
  projected.width = call.directions * columns;
  const Kept<struct AllGates> gates(call.tokens.rows * projected.width);
  const Scattered<const float> input{static_cast<const float*>(call.input), call.width,
                                     real.data()};
  std::vector<DenseForward> layers;
  for (int d = 0; d < call.directions; ++d) {
    const Dense layer{sequences.total(), call.width, columns, input, call.weight_ih[d]};
    layers.push_back(
        {layer, {call.bias_ih[d]}, {gates.data + d * columns, projected.width, real.data()}});
    projected.weight_ih[d] = nullptr;
  }
  project(layers, call.threads);
  projected.input = gates.data;
  recur(projected, sequences);
}

}  // namespace

Result absa_recurrent_forward(const RecurrentForward* call) {
  return guarded([&] { forward(*call); });
}

}  // namespace absa
