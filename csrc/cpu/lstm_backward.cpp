#include "activations.h"
#include "dense.h"
#include "lstm_schedule.h"

namespace absa {
namespace {

// The rows of one sentence at one step.
struct Cell {
  const float* gates;
  const float* c;
  const float* c_before;  // null for zeros
  const float* d_output;  // likewise
  float* d_gates;
  float* h;  // null at the last step, which no gradient of the weights needs

  ABSA_INLINE void fetch(int64_t hidden, int64_t unit, int64_t count) const {
    for (int gate = 0; gate < 4; ++gate) {
      prefetch(gates + gate * hidden + unit, count);
      prefetch(d_gates + gate * hidden + unit, count);
    }
    if (c_before) prefetch(c_before + unit, count);
    if (d_output) prefetch(d_output + unit, count);
    if (h) prefetch(h + unit, count);
  }

  // Writes the gates' gradients, and returns that of c_before.
  template <class Lanes>
  ABSA_INLINE Vec differentiate(int64_t hidden, int64_t unit, Lanes lanes, Vec d_h, Vec d_c) const {
    const float* const from = gates + unit;
    const Vec i = lanes.load(from), f = lanes.load(from + hidden);
    const Vec g = lanes.load(from + 2 * hidden), o = lanes.load(from + 3 * hidden);
    const Vec before = load_or_zero(c_before, unit, lanes), squashed = tanh(lanes.load(c + unit));

    d_h += load_or_zero(d_output, unit, lanes);
    d_c += d_h * o * (1 - squashed * squashed);
    float* const to = d_gates + unit;
    lanes.store(to, d_c * g * i * (1 - i));
    lanes.store(to + hidden, d_c * before * f * (1 - f));
    lanes.store(to + 2 * hidden, d_c * i * (1 - g * g));
    lanes.store(to + 3 * hidden, d_h * squashed * o * (1 - o));

    // h comes free here, so the output need not be saved, and callers may overwrite it.
    if (h) lanes.store(h + unit, o * squashed);
    return d_c * f;
  }
};

// The weights are panels of hidden units, 4H deep. A step first takes the next step's gate
// gradients through them to get dh, and then takes dh through the cell. Step −1 does only the
// first, for d_h0.
class Backward {
 public:
  Backward(const LstmBackward& call, float* d_gates, float* previous)
      : call_(call),
        d_gates_(d_gates),
        previous_(previous),
        hidden_(call.hidden),
        schedule_(call, kPanel),
        panel_size_(round_up((4 * hidden_ + schedule_.batch.size()) * kPanel, kLine)),
        scratch_(call.directions * ceil_div(hidden_, kPanel) * panel_size_) {}

  void run() {
    schedule_.batch.clear_tail(call_.d_input, call_.width);
    schedule_.run(*this, call_.d_h0 ? -1 : 0, /*descending=*/true);
  }

  void pack(int direction, int64_t block) {
    const auto [begin, end] = schedule_.units(block);
    for (int64_t unit = begin; unit < end; unit += kPanel) {
      const float* columns = call_.weight_hh[direction] + unit;
      pack_columns([&](int64_t k) { return columns + k * hidden_; }, 4 * hidden_,
                   std::min<int64_t>(end - unit, kPanel), panel(direction, unit));
    }
    for_vectors(begin, end, [&](int64_t unit, auto lanes) {
      for (int64_t rank = 0; rank < schedule_.batch.size(); ++rank) {
        store(d_cell(direction, unit, rank),
              load_or_zero(state(call_.d_c_n, direction, rank), unit, lanes));
        if (schedule_.length(rank) == 0) continue;
        lanes.store(previous_ + schedule_.row(direction, rank, 0) * hidden_ + unit,
                    load_or_zero(state(call_.h0, direction, rank), unit, lanes));
      }
    });
  }

  void step(int direction, int64_t block, int64_t step, int64_t first, int64_t count) {
    const auto [begin, end] = schedule_.units(block);
    const int64_t continuing = schedule_.running(step + 1, first, first + count) - first;
    const float* next[kTileRows];
    for (int64_t s = 0; s < continuing; ++s) {
      next[s] = d_gates_ + schedule_.row(direction, first + s, step + 1) * 4 * hidden_;
    }
    Cell cells[kTileRows];
    for (int64_t s = 0; step >= 0 && s < count; ++s) {
      cells[s] = cell(direction, first + s, step);
      cells[s].fetch(hidden_, begin, end - begin);  // while the product runs
    }

    Tile sums[Schedule::kWidest / kPanel];
    for (int64_t unit = begin; unit < end; unit += kPanel) {
      multiply(next, continuing, panel(direction, unit), 4 * hidden_, end - unit,
               sums[(unit - begin) / kPanel]);
    }

    for (int64_t s = 0; s < count; ++s) {
      const int64_t rank = first + s, hidden = hidden_;
      const float* const d_h_n = state(call_.d_h_n, direction, rank);
      for_vectors(begin, end, [&, begin = begin](uint64_t unit, auto lanes) ABSA_INLINE_LAMBDA {
        const Vec d_h = s < continuing ? sums[(unit - begin) / kPanel][s][unit % kPanel / kLanes]
                                       : load_or_zero(d_h_n, unit, lanes);
        float* const d_c = d_cell(direction, unit, rank);
        if (step >= 0)
          return store(d_c, cells[s].differentiate(hidden, unit, lanes, d_h, load(d_c)));
        lanes.store(state(call_.d_h0, direction, rank) + unit, d_h);
        lanes.store(state(call_.d_c0, direction, rank) + unit, load(d_c));
      });
    }
  }

  void clear_padding(int64_t b) { schedule_.batch.clear_padding(b, call_.d_input, call_.width); }

 private:
  Cell cell(int direction, int64_t rank, int64_t step) const {
    const int64_t row = schedule_.row(direction, rank, step), here = row * hidden_;
    const int64_t stride = (direction ? -hidden_ : hidden_) * call_.directions;  // to the next step
    const int64_t token = schedule_.token(direction, rank, step);
    return {call_.activations + 4 * here,
            call_.cells + here,
            step > 0 ? call_.cells + here - stride : state(call_.c0, direction, rank),
            call_.d_output ? call_.d_output + token * hidden_ : nullptr,
            d_gates_ + 4 * here,
            step + 1 < schedule_.length(rank) ? previous_ + here + stride : nullptr};
  }

  // A sentence's row in `states` [dirs, B, H], or null if that is.
  template <class T>
  T* state(T* states, int direction, int64_t rank) const {
    return states ? states + schedule_.state(direction, rank) * hidden_ : nullptr;
  }

  // The scratch for a panel of units: its weights, then each sentence's running gradient of c.
  float* panel(int direction, uint64_t unit) const {
    return scratch_.data + (direction * ceil_div(hidden_, kPanel) + unit / kPanel) * panel_size_;
  }
  float* d_cell(int direction, uint64_t unit, int64_t rank) const {
    return panel(direction, unit) + (4 * hidden_ + rank) * kPanel + unit % kPanel;
  }

  const LstmBackward& call_;
  float *const d_gates_, *const previous_;
  const int64_t hidden_;
  const Schedule schedule_;
  const int64_t panel_size_;
  const Scratch scratch_;
};

// `d_gates` is [W, dirs, 4H]. `previous` is [W, dirs, H]: the h before each step.
void from_gates(const LstmBackward& call, const float* d_gates, const float* previous) {
  const std::vector<int64_t> real = Batch(call.tokens).real_rows();
  const int64_t* const kept = call.projects() ? nullptr : real.data();
  const int64_t tokens = real.size(), hidden = call.hidden, directions = call.directions;
  const auto gates = [&](int d) {
    return Scattered<const float>{d_gates + d * 4 * hidden, directions * 4 * hidden, kept};
  };

  std::vector<DenseBackward> layers;
  for (int d = 0; call.projects() && d < directions; ++d) {
    const Dense layer{
        tokens, call.width, 4 * hidden, {call.input, call.width, real.data()}, call.weight_ih[d]};
    layers.push_back({layer, gates(d), call.d_weight_ih[d], {}});
  }
  for (int d = 0; d < directions; ++d) {
    const Dense layer{
        tokens, hidden, 4 * hidden, {previous + d * hidden, directions * hidden, kept}, nullptr};
    layers.push_back(
        {layer, gates(d), call.d_weight_hh[d], {call.d_bias_ih[d], call.d_bias_hh[d]}});
  }
  float* const d_input = call.projects() ? call.d_input : nullptr;
  spread_gradients(layers, {d_input, call.width, real.data()}, call.threads);
}

}  // namespace

Result absa_lstm_backward(const LstmBackward* call) {
  return guarded([&] {
    // Without a projection, the gates' gradient is the input's.
    float* const given = call->projects() ? nullptr : call->d_input;
    const int64_t states = round_up(call->workspace_rows() * call->directions * call->hidden, 16);
    const Handover own(given ? states : 5 * states);
    float* const d_gates = given ? given : own.data + states;
    Backward(*call, d_gates, own.data).run();
    from_gates(*call, d_gates, own.data);
  });
}

}  // namespace absa
