#include "recurrent.h"
#include "schedule.h"
#include "tokens.h"

namespace absa {
namespace {

// The input is projected a few steps at a time, just ahead of the recurrence: enough tokens to pay
// for reading its weights, and few enough for their gates to stay in cache.
constexpr int64_t kChunkTokens = 48;

// The sizes of a sweep's buffers, in floats.
struct Sizes {
  int64_t sentences, chunk;  // the most rows in a step, and in a chunk
  int64_t row;               // the pitch of rows that hold a number for each hidden unit
  int64_t projected, carries, states, inputs, operand, sums, spare;

  Sizes(const Layer& layer, const Sequences& sequences, const Weights& weights, int64_t most)
      : sentences(most),
        chunk(weights.input.depth() ? std::min(kChunkTokens + most, sequences.total()) : 0) {
    const int64_t units = weights.recurrent.groups() * kPanel;
    row = round_up(units, kLine) + kLine;
    projected = round_up(layer.gates * units * chunk, kLine);
    carries = round_up(units * sentences, kLine);
    states = row * sentences;
    inputs = weights.input.pitch() * chunk;
    operand = std::max(weights.recurrent.pitch(), weights.projection.pitch()) * sentences;
    sums = round_up(4 * kPanel * sentences, kLine);
    spare = std::max(weights.spare(), round_up(layer.width, kLine));
  }

  int64_t of_team() const { return projected + carries + 3 * states; }
  int64_t of_thread() const { return inputs + operand + sums + spare; }
};

// One thread's part in a sweep.
template <class Cell>
class Forward {
 public:
  Forward(const Layer& layer, const Sequences& sequences, const Pass& pass, const Sizes& sizes,
          Sweep sweep, float* shared, float* own)
      : layer_(layer),
        sequences_(sequences),
        pass_(pass),
        sizes_(sizes),
        weights_(pass.weights[sweep.direction]),
        direction_(sweep.direction),
        first_(sweep.ranks.first),
        end_(sweep.ranks.end),
        input_{layer.input, layer.width, layer.bfloat16 != 0},
        output_{pass.output, layer.directions * layer.state_width(), layer.bfloat16 != 0},
        projected_(reinterpret_cast<Pair*>(shared)),
        carries_(reinterpret_cast<Pair*>(shared + sizes.projected)),
        states_(shared + sizes.projected + sizes.carries),
        spare_(own),
        inputs_(spare_ + sizes.spare),
        operand_(inputs_ + sizes.inputs),
        sums_(reinterpret_cast<Pair*>(operand_ + sizes.operand)) {}

  void run(Team& team) {
    const int64_t steps = sequences_.length(first_), groups = weights_.recurrent.groups();
    for (step_ = 0; step_ < steps; ++step_, slot_ += count_) {
      count_ = running(step_);
      const bool projects = step_ == chunk_end_ && weights_.input.depth();
      if (projects) {
        slot_ = chunk_tokens_ = 0;
        while (chunk_end_ < steps && chunk_tokens_ < kChunkTokens) {
          chunk_tokens_ += running(chunk_end_++);
        }
      }
      // A thread encodes the rows of a product in its first task, if it gets one.
      bool encoded = false;
      team.for_groups([&](int64_t group) {
        if (!std::exchange(encoded, true)) encode_step(projects);
        if (projects) project_input(group);
        advance(group);
      });
      if (!layer_.projection) continue;
      encoded = false;
      team.for_groups([&](int64_t task) {
        with_own_group(weights_.projection, task, groups, [&](int64_t group) {
          if (!std::exchange(encoded, true)) encode_unprojected();
          project_state(group);
        });
      });
    }
  }

 private:
  int64_t running(int64_t step) const { return sequences_.running(step, {first_, end_}); }

  // h alternates between two buffers, since a step reads all of it while tasks write their parts.
  float* state(int64_t step, int64_t r) const {
    return states_ + (step & 1) * sizes_.states + r * sizes_.row;
  }
  float* unprojected(int64_t r) const { return states_ + 2 * sizes_.states + r * sizes_.row; }

  template <class T>
  T* row_in(T* tensor, int64_t r, int64_t width) const {
    return sequences_.state(tensor, direction_, first_ + r, width);
  }

  Pair* projected(int gate, int64_t group) const {
    return projected_ + (group * Cell::kGates + gate) * sizes_.chunk;
  }

  bool has_state() const { return step_ > 0 || layer_.h0; }

  void locate_step() {
    for (int64_t r = 0; r < count_; ++r) {
      tokens_[r] = sequences_.token(direction_, first_ + r, step_);
      entries_[r] = pass_.entries ? pass_.entries[tokens_[r]] : tokens_[r];
      resets_[r] = sequences_.is_reset(direction_, first_ + r, step_);
    }
  }

  void encode_step(bool projects) {
    locate_step();
    const Matrix &input = weights_.input, &recurrent = weights_.recurrent;
    float* to = inputs_;
    for (int64_t step = step_; projects && step < chunk_end_; ++step) {
      for (int64_t r = 0, count = running(step); r < count; ++r, to += input.pitch()) {
        input.encode(input_.floats(sequences_.token(direction_, first_ + r, step), spare_), to);
      }
    }
    for (int64_t r = 0; has_state() && r < count_; ++r) {
      const float* const h = step_ ? state(step_ - 1, r) : row_in(layer_.h0, r, recurrent.depth());
      recurrent.encode(resets_[r] ? nullptr : h, operand_ + r * recurrent.pitch());
    }
  }

  void project_input(int64_t group) const {
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      weights_.input.multiply(gate, group, inputs_, chunk_tokens_, projected(gate, group));
    }
  }

  void advance(int64_t group) const {
    const int64_t count = count_, unit = group * kPanel,
                  columns = weights_.recurrent.columns(group);
    const int64_t hidden = layer_.hidden, chunk = sizes_.chunk;
    const Matrix& recurrent = weights_.recurrent;
    const Workspace& workspace = pass_.workspace;
    float *activations = nullptr, *kept_carries = nullptr;
    if (workspace) {
      activations = workspace.activations(direction_, step_, group, first_);
      kept_carries = workspace.carries(direction_, step_, group, first_);
    }

    const Tokens<const void> input = input_;
    const bool given = !weights_.input.depth();  // whether the input is the gates
    const int64_t first_gate = direction_ * Cell::kGates * hidden + unit;
    Pair* const sums = sums_;  // [4, count]
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      const auto multiply = [&](int64_t first, int64_t rows) ABSA_INLINE_LAMBDA {
        // What the cell will touch arrives while the products run.
        if (workspace) prefetch(activations + (gate * count + first) * columns, rows * columns);
        for (int64_t r = first; given && r < first + rows; ++r) {
          input.fetch(entries_[r], first_gate + gate * hidden, columns);
        }
        if (gate == 0 && !layer_.projection) fetch_output(first, rows, unit, columns);
        const float* const operand = has_state() ? operand_ + first * recurrent.pitch() : nullptr;
        recurrent.multiply(gate, group, operand, rows, sums + gate * count + first);
      };
      // Many prefetches at once would stall the core, so then each tile has its own.
      (given || workspace) && recurrent.packed() ? for_tiles(0, count, multiply)
                                                 : multiply(0, count);
    }

    Pair* const carries = carries_ + group * sizes_.sentences;
    const Pair* const projected = given ? nullptr : this->projected(0, group) + slot_;
    for_vectors(0, columns, [&](int64_t j, auto lanes) {
      const int v = j / kLanes;
      for (int64_t r = 0; (step_ == 0 || layer_.resets) && r < count; ++r) {
        const float* const initial = row_in(Cell::kCarriesH ? layer_.h0 : layer_.c0, r, hidden);
        if (step_ == 0) carries[r][v] = load_or_zero(initial, unit + j, lanes);
        if (resets_[r]) carries[r][v] = Vec{};
      }
      for (int64_t r = 0; r < count; ++r) {
        Vec x[Cell::kGates], carry = carries[r][v];
        Gates g;
        for (int i = 0; i < Cell::kGates; ++i) {
          x[i] = given ? input.load(entries_[r], first_gate + i * hidden + j, lanes)
                       : projected[i * chunk + r][v];
          g[i] = sums[i * count + r][v];
        }
        if (kept_carries) lanes.store(kept_carries + r * columns + j, carry);
        Cell::open(x, g, carry);
        for (int i = 0; i < 4; ++i) sums[i * count + r][v] = g[i];
        carries[r][v] = carry;
      }
    });
    const Destination to = destination();
    for_vectors(0, columns, [&](int64_t j, auto lanes) {
      const int v = j / kLanes;
      for (int64_t r = 0; r < count; ++r) {
        Vec carry = carries[r][v];
        Gates g;
        for (int i = 0; i < 4; ++i) g[i] = sums[i * count + r][v];
        const Vec h = Cell::close(g, carry);
        if (Cell::kCarriesH) carries[r][v] = carry;
        for (int i = 0; activations && i < 4; ++i) {
          lanes.store(activations + (4 * r + i) * columns + j, g[i]);
        }
        layer_.projection ? store(unprojected(r) + unit + j, h) : to.write(r, unit + j, lanes, h);
      }
      for (int64_t r = running(step_ + 1); pass_.c_n && r < count; ++r) {
        lanes.store(row_in(pass_.c_n, r, hidden) + unit + j, carries[r][v]);
      }
    });
    if (!layer_.projection) keep_final_states(unit, columns);
  }

  void encode_unprojected() {
    locate_step();
    const Matrix& projection = weights_.projection;
    for (int64_t r = 0; r < count_; ++r) {
      projection.encode(unprojected(r), operand_ + r * projection.pitch());
    }
  }

  void project_state(int64_t group) const {
    const int64_t unit = group * kPanel, columns = weights_.projection.columns(group);
    fetch_output(0, count_, unit, columns);
    weights_.projection.multiply(0, group, operand_, count_, sums_);
    const Destination to = destination();
    for_vectors(0, columns, [&](int64_t j, auto lanes) {
      for (int64_t r = 0; r < count_; ++r) {
        const Vec h = sums_[r][j / kLanes];
        to.write(r, unit + j, lanes, h);
        if (!pass_.workspace) continue;
        lanes.store(pass_.workspace.projected(direction_, step_, first_ + r) + unit + j, h);
      }
    });
    keep_final_states(unit, columns);
  }

  // Where a step's h goes. It is a copy, since after a store the compiler would reload members.
  struct Destination {
    Tokens<void> output;
    const int64_t* tokens;
    int64_t first_column, pitch;
    float* states;

    template <class Lanes>
    ABSA_INLINE void write(int64_t r, int64_t unit, Lanes lanes, Vec h) const {
      store(states + r * pitch + unit, h);
      output.store(tokens[r], first_column + unit, lanes, h);
    }
  };

  Destination destination() const {
    return {output_, tokens_, direction_ * layer_.state_width(), sizes_.row, state(step_, 0)};
  }

  ABSA_INLINE void fetch_output(int64_t first, int64_t rows, int64_t unit, int64_t columns) const {
    const int64_t column = direction_ * layer_.state_width() + unit;
    for (int64_t r = first; r < first + rows; ++r) output_.fetch(tokens_[r], column, columns);
  }

  void keep_final_states(int64_t unit, int64_t columns) const {
    for (int64_t r = running(step_ + 1); pass_.h_n && r < count_; ++r) {
      std::copy_n(state(step_, r) + unit, columns,
                  row_in(pass_.h_n, r, layer_.state_width()) + unit);
    }
  }

  const Layer& layer_;
  const Sequences& sequences_;
  const Pass& pass_;
  const Sizes& sizes_;
  const Weights& weights_;
  const int direction_;
  const int64_t first_, end_;
  const Tokens<const void> input_;
  const Tokens<void> output_;

  // Shared by the team.
  Pair* const projected_;  // [groups, G, chunk]: the input's share of the gates
  Pair* const carries_;    // [groups, sentences]
  float* const states_;    // [3, sentences, row]

  // This thread's own.
  float *const spare_, *const inputs_, *const operand_;
  Pair* const sums_;
  int64_t tokens_[Schedule::kMostSentences];
  int64_t entries_[Schedule::kMostSentences];  // the rows of the input, where that is the gates
  bool resets_[Schedule::kMostSentences];

  int64_t step_ = 0, count_ = 0;                         // of the sentences that run at this step
  int64_t chunk_end_ = 0, chunk_tokens_ = 0, slot_ = 0;  // the step's first token in its chunk
};

void keep_initial_states(const Layer& layer, const Sequences& sequences, const float* from,
                         float* to, int64_t width) {
  for (int direction = 0; to && direction < layer.directions; ++direction) {
    for (int64_t rank = sequences.running(0); rank < sequences.size(); ++rank) {
      float* const row = sequences.state(to, direction, rank, width);
      if (from) {
        std::copy_n(sequences.state(from, direction, rank, width), width, row);
      } else {
        std::fill_n(row, width, 0.f);
      }
    }
  }
}

}  // namespace

void run_forward(const Layer& layer, const Sequences& sequences, const Pass& pass) {
  keep_initial_states(layer, sequences, layer.h0, pass.h_n, layer.state_width());
  keep_initial_states(layer, sequences, layer.c0, pass.c_n, layer.hidden);
  const Weights& weights = pass.weights[0];
  const int64_t recurrent = weights.recurrent.size() + weights.projection.size();
  const Schedule schedule(sequences,
                          {layer.directions,
                           weights.recurrent.groups(),
                           recurrent,
                           weights.input.size(),
                           {0, sequences.size()},
                           0,
                           sequences.longest()},
                          layer.threads);
  const Sizes sizes(layer, sequences, weights, schedule.most_sentences());
  const Kept<struct ForTheTeam> shared(schedule.shared() ? sizes.of_team() : 0);

  const int64_t row_bytes = layer.directions * layer.state_width() * (layer.bfloat16 ? 2 : 4);
  prefer_huge_pages(pass.output, layer.tokens.rows * row_bytes);
  Queue padding(sequences.has_padding() ? sequences.size() + 1 : 0);
  schedule.run([&](Team& all, auto sweeps) {
    const Scratch own(sizes.of_thread() + (schedule.shared() ? 0 : sizes.of_team()));
    float* const common = schedule.shared() ? shared.data : own.data + sizes.of_thread();
    for (int direction = 0; pass.pack && direction < layer.directions; ++direction) {
      all.for_groups([&](int64_t group) { pass.pack(direction, group, own.data); });
    }
    sweeps([&](Team& team, Sweep sweep) {
      with_cell(layer.cell, [&](auto cell) {
        Forward<decltype(cell)>(layer, sequences, pass, sizes, sweep, common, own.data).run(team);
      });
    });
    padding.drain([&](int64_t rank) { sequences.clear_padding(rank, pass.output, row_bytes); });
  });
}

}  // namespace absa
