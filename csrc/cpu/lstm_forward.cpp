#include "activations.h"
#include "dense.h"
#include "lstm_schedule.h"
#include "unpacked.h"

namespace absa {
namespace {

// From L2, a row times packed weights takes half as long as times unpacked ones, and packing takes
// as long as six such savings. Weights that two L2s cannot hold gain less from it.
bool repays_packing(int64_t tokens, int64_t hidden) {
  return tokens > (4 * hidden * hidden <= 2 * kCacheFloats ? 6 : hidden / 8);
}

// Each vector of hidden units has two panels of weights: gates i and f, then g and o.
class Forward {
 public:
  Forward(const LstmForward& call, const float* gates)
      : call_(call),
        gates_(gates),
        hidden_(call.hidden),
        schedule_(call, kLanes),
        packs_(repays_packing(schedule_.batch.total(), hidden_)),
        vector_size_(round_up(2 * hidden_ * kPanel + schedule_.batch.size() * kLanes, kLine)),
        scratch_(call.directions * ceil_div(hidden_, kLanes) * vector_size_) {}

  void run() {
    schedule_.batch.clear_tail(call_.output, call_.directions * hidden_);
    schedule_.run(*this, 0, /*descending=*/false);
  }

  void pack(int direction, int64_t block) {
    const auto [begin, end] = schedule_.units(block);
    for_vectors(begin, end, [&](int64_t unit, auto lanes) {
      for (int gate = 0; packs_ && gate < 4; ++gate) {
        pack_rows(weights(direction, gate, unit), hidden_, hidden_, hidden_ - unit,
                  panel(direction, unit, gate / 2) + gate % 2 * kLanes);
      }
      for (int64_t rank = 0; rank < schedule_.batch.size(); ++rank) {
        const int64_t state = schedule_.state(direction, rank) * hidden_ + unit;
        const Vec c = call_.c0 ? lanes.load(call_.c0 + state) : Vec{};
        store(cell(direction, unit, rank), c);
        if (schedule_.length(rank) > 0) continue;
        lanes.store(call_.h_n + state, call_.h0 ? lanes.load(call_.h0 + state) : Vec{});
        lanes.store(call_.c_n + state, c);
      }
    });
  }

  void step(int direction, int64_t block, int64_t step, int64_t first, int64_t count) {
    const Schedule::Units units = schedule_.units(block);
    const int64_t hidden = hidden_, begin = units.begin, end = units.end;
    const float* const gates = gates_;
    float *const activations = call_.activations, *const cells = call_.cells;

    int64_t rows[kTileRows];
    float* outputs[kTileRows];
    const float* previous[kTileRows];
    for (int64_t s = 0; s < count; ++s) {
      rows[s] = schedule_.row(direction, first + s, step);
      outputs[s] = call_.output + schedule_.token(direction, first + s, step) * hidden;
      if (step > 0) {
        previous[s] = call_.output + schedule_.token(direction, first + s, step - 1) * hidden;
      } else if (call_.h0) {
        previous[s] = call_.h0 + schedule_.state(direction, first + s) * hidden;
      }
      // What the cell will touch arrives while the product runs.
      for (int gate = 0; gate < 4; ++gate) {
        prefetch(gates + (rows[s] * 4 + gate) * hidden + begin, end - begin);
      }
      prefetch(outputs[s] + begin, end - begin);
      if (cells) prefetch(cells + rows[s] * hidden + begin, end - begin);
    }

    Tile sums[Schedule::kWidest / kLanes][2];
    for (int64_t unit = begin; unit < end; unit += kLanes) {
      recur(direction, unit, previous, count, step > 0 || call_.h0, sums[(unit - begin) / kLanes]);
    }

    // Two loops, so that no iteration waits on a tanh of a tanh.
    for_vectors(begin, end, [&](int64_t unit, auto lanes) {
      auto& [front, back] = sums[(unit - begin) / kLanes];
      float* const c = cell(direction, unit, first);
      for (int64_t s = 0; s < count; ++s) {
        const int64_t at = rows[s] * 4 * hidden + unit;
        const Vec i = sigmoid(front[s][0] + lanes.load(gates + at));
        const Vec f = sigmoid(front[s][1] + lanes.load(gates + at + hidden));
        const Vec g = tanh(back[s][0] + lanes.load(gates + at + 2 * hidden));
        const Vec o = sigmoid(back[s][1] + lanes.load(gates + at + 3 * hidden));
        store(c + s * kLanes, f * load(c + s * kLanes) + i * g);
        back[s][1] = o;
        if (!activations) continue;
        lanes.store(activations + at, i);
        lanes.store(activations + at + hidden, f);
        lanes.store(activations + at + 2 * hidden, g);
        lanes.store(activations + at + 3 * hidden, o);
      }
    });
    for_vectors(begin, end, [&](int64_t unit, auto lanes) {
      const Tile& back = sums[(unit - begin) / kLanes][1];
      const float* const running = cell(direction, unit, first);
      for (int64_t s = 0; s < count; ++s) {
        const Vec c = load(running + s * kLanes), h = back[s][1] * tanh(c);
        lanes.store(outputs[s] + unit, h);
        if (cells) lanes.store(cells + rows[s] * hidden + unit, c);
        if (step + 1 < schedule_.length(first + s)) continue;
        const int64_t state = schedule_.state(direction, first + s) * hidden + unit;
        lanes.store(call_.h_n + state, h);
        lanes.store(call_.c_n + state, c);
      }
    });
  }

  void clear_padding(int64_t b) {
    schedule_.batch.clear_padding(b, call_.output, call_.directions * hidden_);
  }

 private:
  // previous · weight_hhᵀ for one vector of units, or zeros if there is no state yet.
  ABSA_INLINE void recur(int direction, int64_t unit, const float* const* previous, int64_t count,
                         bool has_state, Tile (&sums)[2]) const {
    if (packs_ || !has_state) {
      for (int half = 0; half < 2; ++half) {
        multiply(previous, count, panel(direction, unit, half), has_state ? hidden_ : 0, kPanel,
                 sums[half]);
      }
      return;
    }
    for (int gate = 0; gate < 4; ++gate) {
      for (int64_t j = 0; j < kLanes; j += 4) {
        const float* four[4];
        for (int i = 0; i < 4; ++i)
          four[i] = weights(direction, gate, std::min(unit + j + i, hidden_ - 1));
        for (int64_t s = 0; s < count; ++s) {
          float* const to = reinterpret_cast<float*>(&sums[gate / 2][s][gate % 2]) + j;
          multiply_unpacked<1>(previous[s], 0, four, hidden_,
                               [=](int, Quad dots) { store(to, dots); });
        }
      }
    }
  }

  const float* weights(int direction, int gate, int64_t unit) const {
    return call_.weight_hh[direction] + (gate * hidden_ + unit) * hidden_;
  }

  // The scratch for a vector of units: its two panels, then each sentence's running cell state.
  float* panel(int direction, int64_t unit, int half) const {
    const int64_t index = direction * ceil_div(hidden_, kLanes) + unit / kLanes;
    return scratch_.data + index * vector_size_ + half * hidden_ * kPanel;
  }
  float* cell(int direction, int64_t unit, int64_t rank) const {
    return panel(direction, unit, 2) + rank * kLanes;
  }

  const LstmForward& call_;
  const float* const gates_;  // may be call_.activations
  const int64_t hidden_;
  const Schedule schedule_;
  const bool packs_;
  const int64_t vector_size_;
  const Scratch scratch_;
};

// `gates` is [W, dirs, 4H].
void to_gates(const LstmForward& call, float* gates) {
  const std::vector<int64_t> real = Batch(call.tokens).real_rows();
  const int64_t tokens = real.size(), columns = 4 * call.hidden;
  std::vector<DenseForward> layers;
  for (int d = 0; d < call.directions; ++d) {
    const Dense layer{
        tokens, call.width, columns, {call.input, call.width, real.data()}, call.weight_ih[d]};
    layers.push_back({layer,
                      {call.bias_ih[d], call.bias_hh[d]},
                      {gates + d * columns, call.directions * columns}});
  }
  project(layers, call.threads);
}

}  // namespace

Result absa_lstm_forward(const LstmForward* call) {
  return guarded([&] {
    if (!call->projects()) return Forward(*call, call->input).run();
    const int64_t size = call->workspace_rows() * call->directions * 4 * call->hidden;
    const Handover own(call->activations ? 0 : size);
    float* const gates = call->activations ? call->activations : own.data;
    to_gates(*call, gates);
    Forward(*call, gates).run();
  });
}

}  // namespace absa
