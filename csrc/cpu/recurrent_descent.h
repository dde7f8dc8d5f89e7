// The steps of backward, from last to first, which leave the gradients of the gates in a Ring.
#pragma once

#include "dense.h"
#include "recurrent.h"
#include "schedule.h"
#include "tokens.h"

namespace absa {

// For each token of a window of steps, a row with the factors of the weights' gradients.
class Ring {
 public:
  Ring(const Layer& layer, const Sequences& sequences, Ranks ranks, int gradients)
      : previous(gradients * layer.hidden),
        unprojected(previous + layer.state_width()),
        d_state(unprojected + (layer.projection ? layer.hidden : 0)),
        pitch((ceil_div(d_state + layer.projection, kLine) | 1) * kLine),
        first_rank_(ranks.first),
        before_(count_tokens(sequences, ranks)),
        window_(even_window(before_.back(), pitch)),
        // A window ends on a whole step, and the step after it waits for the next.
        capacity_(std::min(window_ + 2 * (ranks.end - ranks.first), before_.back())),
        rows_(capacity_ * pitch) {}

  // A row holds the gates' gradients, then the h before the step. With a projection there follow
  // the step's h before it was projected, and the gradient of h after.
  const int64_t previous, unprojected, d_state, pitch;

  int64_t steps() const { return before_.size() - 1; }

  // The first step of the window that ends at `end_step`.
  int64_t window_before(int64_t end_step) const {
    int64_t step = end_step;
    while (step > 0 && before_[end_step] - before_[step] < window_) --step;
    return step;
  }

  const float* rows() const { return rows_.data; }
  int64_t index(int64_t step, int64_t rank) const {
    return (before_[step] + rank - first_rank_) % capacity_;
  }
  float* row(int64_t step, int64_t rank) const { return rows_.data + index(step, rank) * pitch; }

 private:
  static std::vector<int64_t> count_tokens(const Sequences& sequences, Ranks ranks) {
    std::vector<int64_t> before{0};
    for (int64_t step = 0; sequences.running(step, ranks); ++step) {
      before.push_back(before.back() + sequences.running(step, ranks));
    }
    return before;
  }

  static int64_t even_window(int64_t tokens, int64_t floats_each) {
    constexpr int64_t kFewest = 768;  // enough to repay packing the input's weights again
    const int64_t windows = ceil_div(tokens, std::max(kCacheFloats / floats_each, kFewest));
    return ceil_div(tokens, std::max<int64_t>(windows, 1));
  }

  const int64_t first_rank_;
  const std::vector<int64_t> before_;  // tokens before each step
  const int64_t window_, capacity_;    // in tokens
  const Handover rows_;
};

// Whether it is one step of so few sentences that weight_hh is not worth packing. Its part in d_h0
// is then added after the descent, from where it lies.
inline bool is_small_step(const Layer& layer, const Sequences& sequences) {
  return sequences.longest() == 1 && sequences.total() <= kFewRows && !layer.resets;
}

// The backward pass of some sentences in one direction.
struct Descent {
  const RecurrentBackward& call;
  const Sequences& sequences;
  Ranks ranks;
  int direction;
  const Weights& weights;  // transposed, since gradients go back through them
  const Ring& ring;
  Pair* d_carries;  // [groups, sentences]
};

// One thread's part in a sweep. A step takes the next step's gate gradients through the weights to
// get d_h, and d_h through the cell. Step -1 finds the gradient of the initial state.
template <class Cell>
class Backward {
 public:
  Backward(const Descent& descent, Ranks ranks, Pair* sums, float* operand)
      : call_(descent.call),
        sequences_(descent.sequences),
        workspace_(call_, sequences_, call_.activations, call_.cells),
        ring_(descent.ring),
        weights_(descent.weights),
        direction_(descent.direction),
        first_(ranks.first),
        end_(ranks.end),
        groups_(ceil_div(call_.hidden, kPanel)),
        carries_pitch_(descent.ranks.end - descent.ranks.first),
        d_output_{call_.d_output, call_.directions * call_.state_width(), call_.bfloat16 != 0},
        d_carries_(descent.d_carries + (first_ - descent.ranks.first)),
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

  int64_t running(int64_t step) const { return sequences_.running(step, {first_, end_}); }

  template <class T>
  T* row_in(T* tensor, int64_t r, int64_t width) const {
    return sequences_.state(tensor, direction_, first_ + r, width);
  }

  bool multiplies() const {
    return step_ >= 0 || (call_.d_h0 && !is_small_step(call_, sequences_));
  }

  void locate_step() {
    for (int64_t r = 0, rank = first_; r < count_; ++r, ++rank) {
      Rows& rows = rows_[r] = {};
      if (step_ >= 0) {
        rows.token = sequences_.token(direction_, rank, step_);
        rows.here = ring_.row(step_, rank);
      }
      if (r < continuing_) {
        rows.next = ring_.row(step_ + 1, rank);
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
    for (int64_t r = 0; r < count_; ++r) {
      for (int i = 0; i < Cell::kGradients; ++i) {
        prefetch(rows_[r].here + i * call_.hidden + unit, columns);
      }
    }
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
    for (int64_t r = 0; !multiplies() && r < continuing_; ++r) sums_[r][0] = sums_[r][1] = Vec{};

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
    Pair* const d_carries = d_carries_ + group * carries_pitch_;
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
  const Workspace workspace_;
  const Ring& ring_;
  const Weights& weights_;
  const int direction_;
  const int64_t first_, end_, groups_, carries_pitch_;
  const Tokens<const void> d_output_;
  Pair *const d_carries_, *const sums_;
  float* const operand_;
  Rows rows_[Schedule::kMostSentences];
  int64_t step_ = 0, count_ = 0, continuing_ = 0;  // sentences at this step, and at the next
};

}  // namespace absa
