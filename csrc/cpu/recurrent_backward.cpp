// Backward runs through the steps a window at a time. After each, large products turn the gates'
// gradients into those of the weights and the input, while they are still in cache.

#include "cells.h"
#include "dense.h"
#include "recurrent.h"
#include "schedule.h"
#include "tokens.h"

namespace absa {
namespace {

// For each token of a window and each direction, a row with the factors of those products.
class Ring {
 public:
  Ring(const Layer& layer, const Sequences& sequences, int gradients)
      : previous(gradients * layer.hidden),
        unprojected(previous + layer.state_width()),
        d_state(unprojected + (layer.projection ? layer.hidden : 0)),
        pitch((ceil_div(d_state + layer.projection, kLine) | 1) * kLine),
        window(even_window(sequences.total(), layer.directions * pitch)),
        // A window ends on a whole step, and the step after it waits for the next.
        capacity_(std::max<int64_t>(std::min(window + 2 * sequences.size(), sequences.total()), 1)),
        rows_(layer.directions * capacity_ * pitch) {}

  // A row holds the gates' gradients, then the h before the step. With a projection there follow
  // the step's h before it was projected, and the gradient of h after.
  const int64_t previous, unprojected, d_state, pitch;
  const int64_t window;  // in tokens

  int64_t index(int64_t slot) const { return slot % capacity_; }
  float* rows(int direction) const { return rows_.data + direction * capacity_ * pitch; }
  float* row(int direction, int64_t slot) const { return rows(direction) + index(slot) * pitch; }

 private:
  static int64_t even_window(int64_t tokens, int64_t floats_each) {
    constexpr int64_t kFloats = 2 << 20, kFewest = 768;  // a share of L3; enough to repay packing
    const int64_t windows = ceil_div(tokens, std::max(kFloats / floats_each, kFewest));
    return ceil_div(tokens, std::max<int64_t>(windows, 1));
  }

  const int64_t capacity_;
  const Handover rows_;
};

// What all threads share. The weights are transposed: gradients go back through them.
struct Context {
  const RecurrentBackward& call;
  const Sequences& sequences;
  const Workspace workspace;
  const Ring& ring;
  const Weights* weights;
  Pair* d_carries;  // [dirs, groups, B]
};

// One thread's part in a sweep. A step takes the next step's gate gradients through the weights to
// get d_h, and d_h through the cell. Step -1 finds the gradient of the initial state.
template <class Cell>
class Backward {
 public:
  Backward(const Context& context, Sweep sweep, Pair* sums, float* operand)
      : call_(context.call),
        sequences_(context.sequences),
        workspace_(context.workspace),
        ring_(context.ring),
        weights_(context.weights[sweep.direction]),
        direction_(sweep.direction),
        first_(sweep.first),
        end_(sweep.end),
        groups_(ceil_div(call_.hidden, kPanel)),
        d_output_{call_.d_output, call_.directions * call_.state_width(), call_.bfloat16 != 0},
        d_carries_(context.d_carries + direction_ * groups_ * sequences_.size() + first_),
        sums_(sums),
        operand_(operand) {}

  void run(Team& team, int64_t first_step, int64_t end_step) {
    for (step_ = std::min(end_step, sequences_.length(first_)) - 1; step_ >= first_step; --step_) {
      count_ = running(step_), continuing_ = running(step_ + 1);
      // A thread encodes the rows of a product in its first task, if it gets one.
      bool encoded = false;
      team.for_groups([&](int64_t task) {
        with_own_group(weights_.recurrent, task, groups_, [&](int64_t group) {
          if (!std::exchange(encoded, true)) encode_step();
          if (!call_.projection) fetch_cell(group);
          find_d_state(group);
          if (!call_.projection) differentiate(group);
        });
      });
      if (!call_.projection) continue;
      encoded = false;
      team.for_groups([&](int64_t group) {
        if (!std::exchange(encoded, true)) encode_d_state();
        fetch_cell(group);
        if (step_ >= 0) weights_.projection.multiply(0, group, operand_, count_, sums_);
        differentiate(group);
      });
    }
  }

 private:
  // The rows of one sentence at this step.
  struct Rows {
    int64_t token;
    float *here, *next;  // in the ring
    bool reset;          // before the next step
  };

  int64_t running(int64_t step) const {
    return std::max(std::min(sequences_.running(step), end_), first_) - first_;
  }

  // The row of sentence r in a tensor of [dirs, B, width], or null if that is.
  template <class T>
  T* row_in(T* tensor, int64_t r, int64_t width) const {
    return tensor ? tensor + sequences_.state(direction_, first_ + r) * width : nullptr;
  }

  bool multiplies() const { return step_ >= 0 || call_.d_h0; }

  void locate_step() {
    for (int64_t r = 0, rank = first_; r < count_; ++r, ++rank) {
      Rows& rows = rows_[r] = {};
      if (step_ >= 0) {
        rows.token = sequences_.token(direction_, rank, step_);
        rows.here = ring_.row(direction_, sequences_.slot(step_, rank));
      }
      if (r < continuing_) {
        rows.next = ring_.row(direction_, sequences_.slot(step_ + 1, rank));
        rows.reset = sequences_.is_reset(direction_, rank, step_ + 1);
      }
    }
  }

  void encode_step() {
    locate_step();
    const Matrix& matrix = weights_.recurrent;
    for (int64_t r = 0; multiplies() && r < continuing_; ++r) {
      const float* const d_gates = rows_[r].next + ring_.previous - matrix.depth();
      matrix.encode(rows_[r].reset ? nullptr : d_gates, operand_ + r * matrix.pitch());
    }
  }

  void encode_d_state() {
    locate_step();
    const Matrix& matrix = weights_.projection;
    for (int64_t r = 0; step_ >= 0 && r < count_; ++r) {
      matrix.encode(rows_[r].here + ring_.d_state, operand_ + r * matrix.pitch());
    }
  }

  // What the cell will touch arrives while the product runs.
  ABSA_INLINE void fetch_cell(int64_t group) const {
    if (step_ < 0) return;
    const int64_t unit = group * kPanel, columns = std::min<int64_t>(call_.hidden - unit, kPanel);
    prefetch(workspace_.activations(direction_, step_, group, first_), 4 * count_ * columns);
    prefetch(workspace_.carries(direction_, step_, group, first_), count_ * columns);
  }

  // Leaves the gradient of this step's h in sums_.
  void find_d_state(int64_t group) const {
    const int64_t unit = group * kPanel, columns = weights_.recurrent.columns(group);
    const int64_t width = call_.state_width(), column = direction_ * width + unit;
    const bool has_d_output = step_ >= 0 && d_output_.data;
    for (int64_t r = 0; has_d_output && r < count_; ++r) {
      d_output_.fetch(rows_[r].token, column, columns);
    }
    if (multiplies()) weights_.recurrent.multiply(0, group, operand_, continuing_, sums_);

    for_vectors(0, columns, [&](int64_t j, auto lanes) {
      const int64_t v = j / kLanes, at = unit + j;
      for (int64_t r = continuing_; r < count_; ++r) {
        sums_[r][v] = load_or_zero(row_in(call_.d_h_n, r, width), at, lanes);
      }
      for (int64_t r = 0; has_d_output && r < count_; ++r) {
        sums_[r][v] += d_output_.load(rows_[r].token, column + j, lanes);
      }
      // An h that no cell recomputes comes from the initial state, or from the workspace.
      for (int64_t r = 0; (step_ < 0 || call_.projection) && r < count_; ++r) {
        const Rows& rows = rows_[r];
        float* const d_h = step_ < 0 ? row_in(call_.d_h0, r, width) : rows.here + ring_.d_state;
        if (d_h) lanes.store(d_h + at, sums_[r][v]);
        if (!rows.next) continue;
        const float* const h = step_ < 0 ? row_in(call_.h0, r, width)
                                         : workspace_.projected(direction_, step_, first_ + r);
        lanes.store(rows.next + ring_.previous + at,
                    load_or_zero(rows.reset ? nullptr : h, at, lanes));
      }
    });
  }

  void differentiate(int64_t group) const {
    const int64_t hidden = call_.hidden, count = count_;
    const int64_t unit = group * kPanel, columns = std::min<int64_t>(hidden - unit, kPanel);
    Pair* const d_carries = d_carries_ + group * sequences_.size();
    for_vectors(0, columns, [&](int64_t j, auto lanes) {
      const int64_t v = j / kLanes, at = unit + j;
      for (int64_t r = call_.resets ? 0 : continuing_; r < count; ++r) {
        if (rows_[r].reset) d_carries[r][v] = Vec{};
        if (r >= continuing_)
          d_carries[r][v] = load_or_zero(row_in(call_.d_c_n, r, hidden), at, lanes);
      }
      for (int64_t r = 0; step_ < 0 && call_.d_h0 && r < count; ++r) {
        float* const to = row_in(Cell::kCarriesH ? call_.d_h0 : call_.d_c0, r, hidden) + at;
        lanes.store(to, Cell::kCarriesH ? sums_[r][v] + d_carries[r][v] : d_carries[r][v]);
      }
      if (step_ < 0) return;

      const float* const activations = workspace_.activations(direction_, step_, group, first_) + j;
      const float* const carries = workspace_.carries(direction_, step_, group, first_) + j;
      const Pair* const sums = sums_;
      const int64_t previous = ring_.previous,
                    unprojected = call_.projection ? ring_.unprojected : 0;
      for (int64_t r = 0; r < count; ++r) {
        const Rows rows = rows_[r];
        Gates g;
        Vec d[Cell::kGradients], d_carry = d_carries[r][v];
        for (int i = 0; i < 4; ++i) g[i] = lanes.load(activations + (4 * r + i) * columns);
        const Vec h = Cell::backward(g, lanes.load(carries + r * columns), sums[r][v], d_carry, d);
        d_carries[r][v] = d_carry;
        for (int i = 0; i < Cell::kGradients; ++i) lanes.store(rows.here + i * hidden + at, d[i]);
        if (unprojected) {
          lanes.store(rows.here + unprojected + at, h);
        } else if (rows.next) {
          lanes.store(rows.next + previous + at, rows.reset ? Vec{} : h);
        }
      }
    });
  }

  const RecurrentBackward& call_;
  const Sequences& sequences_;
  const Workspace& workspace_;
  const Ring& ring_;
  const Weights& weights_;
  const int direction_;
  const int64_t first_, end_, groups_;
  const Tokens<const void> d_output_;
  Pair *const d_carries_, *const sums_;
  float* const operand_;
  Rows rows_[Schedule::kMostSentences];
  int64_t step_ = 0, count_ = 0, continuing_ = 0;  // sentences at this step, and at the next
};

// Runs the steps [first_step, end_step) from last to first, and packs the weights if `packs`.
template <class Cell>
void run_window(const Context& context, int64_t first_step, int64_t end_step, bool packs) {
  const RecurrentBackward& call = context.call;
  const Weights& weights = context.weights[0];
  const int64_t groups = ceil_div(call.hidden, kPanel);
  const Schedule schedule(context.sequences,
                          {call.directions, groups, weights.size(), 0, first_step, end_step},
                          call.threads);
  const int64_t pitch = std::max(weights.recurrent.pitch(), weights.projection.pitch());
  const int64_t most = schedule.most_sentences();
  schedule.run([&](Team& all, auto sweeps) {
    const Scratch own(most * (pitch + kPanel));
    for (int d = 0; packs && d < call.directions; ++d) {
      all.for_groups([&](int64_t task) {
        const Weights& to = context.weights[d];
        if (call.projection) {
          to.projection.pack_transposed(task, call.weight_hr + d * call.projection * call.hidden);
        }
        if (context.sequences.longest() <= 1 && !call.d_h0) return;  // nothing will read them
        with_own_group(to.recurrent, task, groups, [&](int64_t group) {
          to.recurrent.pack_transposed(group, call.weight_hh[d]);
        });
      });
    }
    sweeps([&](Team& team, Sweep sweep) {
      Backward<Cell>(context, sweep, reinterpret_cast<Pair*>(own.data + most * pitch), own.data)
          .run(team, first_step, end_step);
    });
  });
}

// Adds what the steps [first_step, end_step) contribute to the weights' and the input's gradients.
void spread_window(const Context& context, int d, int64_t first_step, int64_t end_step, bool adds,
                   bool adds_to_input) {
  const RecurrentBackward& call = context.call;
  const Ring& ring = context.ring;
  std::vector<int64_t> tokens, indices;
  for (int64_t step = first_step; step < end_step; ++step) {
    for (int64_t rank = 0; rank < context.sequences.running(step); ++rank) {
      tokens.push_back(context.sequences.token(d, rank, step));
      indices.push_back(ring.index(context.sequences.slot(step, rank)));
    }
  }
  const int64_t count = tokens.size(), columns = call.gates * call.hidden, width = call.width;
  const auto part = [&](int64_t offset) {
    return Scattered<const float>{ring.rows(d) + offset, ring.pitch, indices.data()};
  };

  Scattered<const float> input{static_cast<const float*>(call.input), width, tokens.data()};
  const bool widens = call.bfloat16 && call.d_weight_ih[d];
  const Kept<struct Widened> widened(widens ? count * width + kLanes : 0);
  if (widens) {
    const Tokens<const void> halves{call.input, width, true};
    for (int64_t i = 0; i < count; ++i) halves.floats(tokens[i], widened.data + i * width);
    input = {widened.data, width};
  }

  // An LSTM's two biases have the same gradient, which is summed once.
  const bool same_biases = ring.previous == columns;
  std::vector<DenseBackward> layers;
  if (call.weight_ih[d]) {
    layers.push_back({{count, width, columns, input, call.weight_ih[d]},
                      part(0),
                      call.d_weight_ih[d],
                      {same_biases ? nullptr : call.d_bias_ih[d]},
                      adds});
  }
  layers.push_back({{count, call.state_width(), columns, part(ring.previous), nullptr},
                    part(ring.previous - columns),
                    call.d_weight_hh[d],
                    {call.d_bias_hh[d], same_biases ? call.d_bias_ih[d] : nullptr},
                    adds});
  if (call.d_weight_hr) {
    layers.push_back({{count, call.hidden, call.projection, part(ring.unprojected), nullptr},
                      part(ring.d_state),
                      call.d_weight_hr + d * call.projection * call.hidden,
                      {},
                      adds});
  }
  const Scattered<float> d_input{call.d_input, width, tokens.data()};
  spread_gradients(layers, call.weight_ih[d] ? d_input : Scattered<float>{}, call.threads,
                   adds_to_input, call.bfloat16);
  for (int64_t i = 0; !call.weight_ih[d] && call.d_input && i < count; ++i) {
    std::copy_n(part(0)[i], columns, d_input[i] + d * columns);  // the input is the gates
  }
}

template <class Cell>
void backward(const RecurrentBackward& call) {
  const Sequences sequences(call.tokens, call.time_major, call.resets);
  const Ring ring(call, sequences, Cell::kGradients);

  Weights weights[2];
  weights[0].recurrent =
      Matrix(call.precision(), 1, call.state_width(), Cell::kGates * call.hidden);
  if (call.projection) {
    weights[0].projection = Matrix(call.precision(), 1, call.hidden, call.projection);
  }
  weights[1] = weights[0];
  const int64_t carries = round_up(call.hidden, kPanel) * sequences.size();
  const Kept<struct Panels> memory(call.directions * (weights[0].size() + carries));
  float* next = memory.data;
  for (int d = 0; d < call.directions; ++d) {
    next = weights[d].projection.place(weights[d].recurrent.place(next));
  }
  const Context context{call, sequences, {call, sequences, call.activations, call.cells},
                        ring, weights,   reinterpret_cast<Pair*>(next)};

  // The directions meet a token in different windows, so then neither can be the first to write.
  const bool clears = call.directions == 2 && ring.window < sequences.total();
  if (call.d_input) {
    prefer_huge_pages(call.d_input, call.tokens.rows * call.width * sizeof(float));
    if (clears) std::fill_n(call.d_input, call.tokens.rows * call.width, 0.f);
    for (int64_t rank = 0; !clears && sequences.has_padding() && rank <= sequences.size(); ++rank) {
      sequences.clear_padding(rank, call.d_input, call.width * sizeof(float));
    }
  }

  // A step's row is complete once the step before it has recomputed its h.
  for (int64_t end = sequences.longest(), done = end; end >= 0;) {
    int64_t complete = done;
    while (complete > 0 && sequences.slot(done) - sequences.slot(complete) < ring.window)
      --complete;
    const bool first = done == sequences.longest();
    run_window<Cell>(context, complete - 1, end, first);
    for (int d = 0; d < call.directions; ++d) {
      spread_window(context, d, complete, done, !first, clears || d == 1);
    }
    end = complete - 1, done = complete;
  }
}

}  // namespace

Result absa_recurrent_backward(const RecurrentBackward* call) {
  return guarded(
      [&] { call->gates == Lstm::kGates ? backward<Lstm>(*call) : backward<Gru>(*call); });
}

}  // namespace absa
