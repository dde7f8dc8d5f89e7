// Backward runs through the steps a window at a time. After each, large products turn the gates'
// gradients into those of the weights and the input, while they are still in cache.

#include "cells.h"
#include "dense.h"
#include "recurrent_descent.h"

namespace absa {
namespace {

// Runs the steps [first_step, end_step) from last to first.
template <class Cell>
void run_window(const Descent& descent, int64_t first_step, int64_t end_step) {
  const Weights& weights = descent.weights;
  const int64_t groups = ceil_div(descent.call.hidden, kPanel);
  const Schedule schedule(descent.sequences,
                          {1, groups, weights.size(), 0, descent.ranks, first_step, end_step},
                          descent.call.threads);
  const int64_t pitch = std::max(weights.recurrent.pitch(), weights.projection.pitch());
  const int64_t most = schedule.most_sentences();
  schedule.run([&](Team&, auto sweeps) {
    const Scratch own(most * (pitch + kPanel));
    Pair* const sums = reinterpret_cast<Pair*>(own.data + most * pitch);
    sweeps([&](Team& team, Sweep sweep) {
      Backward<Cell>(descent, sweep.ranks, sums, own.data).run(team, first_step, end_step);
    });
  });
}

// Gives the weights and the input what the steps [first_step, end_step) add to their gradients.
void spread_window(const Descent& descent, int64_t first_step, int64_t end_step) {
  const auto& [call, sequences, ranks, d, weights, ring, d_carries] = descent;
  std::vector<int64_t> tokens, indices;
  for (int64_t step = first_step; step < end_step; ++step) {
    for (int64_t r = 0, count = sequences.running(step, ranks); r < count; ++r) {
      tokens.push_back(sequences.token(d, ranks.first + r, step));
      indices.push_back(ring.index(step, ranks.first + r));
    }
  }
  const int64_t count = tokens.size(), columns = call.gates * call.hidden, width = call.width;
  const auto part = [&](int64_t offset) {
    return Scattered<const float>{descent.ring.rows() + offset, descent.ring.pitch, indices.data()};
  };

  Scattered<const float> input{static_cast<const float*>(call.input), width, tokens.data()};
  const bool widens = call.bfloat16 && call.d_weight_ih[d];
  const Kept<struct Widened> widened(widens ? count * width + kLanes : 0);
  if (widens) {
    const Tokens<const void> halves{call.input, width, true};
    for (int64_t i = 0; i < count; ++i) halves.floats(tokens[i], widened.data + i * width);
    input = {widened.data, width};
  }

  const bool adds = end_step < ring.steps();
  const bool same_biases = ring.previous == columns;  // as an LSTM's are, which are summed once
  std::vector<DenseBackward> layers;
  if (call.weight_ih[d]) {
    const Dense layer{count, width, columns, input, call.weight_ih[d]};
    float* const d_bias = same_biases ? nullptr : call.d_bias_ih[d];
    layers.push_back({layer, part(0), call.d_weight_ih[d], {d_bias}, adds});
  }
  const Dense recurrent{count, call.state_width(), columns, part(ring.previous), nullptr};
  const std::array d_biases{call.d_bias_hh[d], same_biases ? call.d_bias_ih[d] : nullptr};
  layers.push_back({recurrent, part(ring.previous - columns), call.d_weight_hh[d], d_biases, adds});
  if (call.d_weight_hr) {
    const Dense layer{count, call.hidden, call.projection, part(ring.unprojected), nullptr};
    float* const d_weight = call.d_weight_hr + d * call.projection * call.hidden;
    layers.push_back({layer, part(ring.d_state), d_weight, {}, adds});
  }
  const Scattered<float> d_input{call.d_input, width, tokens.data()};
  spread_gradients(layers, call.weight_ih[d] ? d_input : Scattered<float>{}, call.threads,
                   /*adds=*/d == 1, call.bfloat16);
  for (int64_t i = 0; !call.weight_ih[d] && call.d_input && i < count; ++i) {
    std::copy_n(part(0)[i], columns, d_input[i] + d * columns);  // the input is the gates
  }

  for (int64_t i = 0; call.d_factors && i < count; ++i) {
    std::copy_n(part(0)[i], ring.unprojected, call.d_factors + tokens[i] * ring.unprojected);
  }

  if (!call.d_h0 || !is_small_step(call, sequences)) return;
  const int64_t state = call.state_width();
  int64_t offsets[kFewRows];
  for (int64_t r = 0; r < count; ++r)
    offsets[r] = sequences.state(call.d_h0, d, r, state) - call.d_h0;
  const Dense to_state{count, state, columns, recurrent.input, call.weight_hh[d]};
  spread_few_gradients({{to_state, part(ring.previous - columns), nullptr, {}}},
                       {call.d_h0, 1, offsets}, call.threads, /*adds=*/true);
}

// All of backward for some sentences. It sets the weights' gradients to the sum over those.
template <class Cell>
void descend(const RecurrentBackward& call, const Sequences& sequences, const Weights* weights,
             Ranks ranks) {
  const Ring ring(call, sequences, ranks, Cell::kGradients);
  const Kept<struct Carries> carries(round_up(call.hidden, kPanel) * (ranks.end - ranks.first));
  for (int d = 0; d < call.directions; ++d) {
    const Descent descent{
        call, sequences, ranks, d, weights[d], ring, reinterpret_cast<Pair*>(carries.data)};
    // A step's row is complete once the step before it has recomputed its h.
    for (int64_t done = ring.steps(), end_step = done; end_step >= 0;) {
      const int64_t complete = ring.window_before(done);
      run_window<Cell>(descent, complete - 1, end_step);
      spread_window(descent, complete, done);
      done = complete, end_step = complete - 1;
    }
  }
}

// Calls body(gradient, size) with a reference to the pointer of each parameter's gradient.
template <class Call, class Body>
void for_parameters(Call& call, Body body) {
  const int64_t rows = call.gates * call.hidden;
  for (int d = 0; d < call.directions; ++d) {
    body(call.d_weight_ih[d], rows * call.width), body(call.d_bias_ih[d], rows);
    body(call.d_weight_hh[d], rows * call.state_width()), body(call.d_bias_hh[d], rows);
  }
  body(call.d_weight_hr, call.directions * call.projection * call.hidden);
}

// Gives each thread whole sentences and gradients of its own, which are added up in a fixed order.
// Nothing then moves between the threads' caches until the end.
template <class Cell>
void descend_apart(const RecurrentBackward& call, const Sequences& sequences,
                   const Weights* weights) {
  const int64_t parts = call.threads;
  int64_t size = 0;
  for_parameters(call, [&](float* gradient, int64_t count) { size += gradient ? count : 0; });
  const Kept<struct PartialSums> partial((parts - 1) * size);

  std::vector<int64_t> bounds{0};  // with about equal tokens between them
  for (int64_t rank = 0, tokens = 0, part = 1; part < parts; ++part) {
    while (tokens + sequences.length(rank) / 2 < sequences.total() * part / parts) {
      tokens += sequences.length(rank++);
    }
    bounds.push_back(rank);
  }
  bounds.push_back(sequences.size());

  Shares shares(parts, parts);
  parallel(parts, [&](int thread) {
    shares.drain(thread, [&](int64_t part) {
      RecurrentBackward own = call;
      own.threads = 1;
      int64_t at = (part - 1) * size;
      for_parameters(own, [&](float*& gradient, int64_t count) {
        if (part > 0 && gradient) gradient = partial.data + std::exchange(at, at + count);
      });
      descend<Cell>(own, sequences, weights, {bounds[part], bounds[part + 1]});
    });
  });

  Queue slices(parts);
  parallel(threads_for(8.0 * parts * size, parts), [&](int) {
    slices.drain([&](int64_t slice) {
      int64_t at = 0;
      for_parameters(call, [&](float* gradient, int64_t count) {
        if (!gradient) return;
        const int64_t begin = count * slice / parts, end = count * (slice + 1) / parts;
        for (int64_t part = 1; part < parts; ++part) {
          const float* const from = partial.data + (part - 1) * size + at;
          for (int64_t i = begin; i < end; ++i) gradient[i] += from[i];
        }
        at += count;
      });
    });
  });
}

// Whether each thread has enough sentences and tokens to repay gradients of its own, and would not
// rather share the weights.
bool repays_parting(const RecurrentBackward& call, const Sequences& sequences,
                    const Weights& weights) {
  const int64_t fewest = std::max<int64_t>((call.width + call.hidden) / 2, 128);
  if (call.threads == 1 || sequences.total() < fewest * call.threads) return false;
  if (sequences.total() < 2 * sequences.longest() * call.threads) return false;
  const Schedule::Work work{1,
                            ceil_div(call.hidden, kPanel),
                            weights.size(),
                            0,
                            {0, sequences.size()},
                            0,
                            sequences.longest()};
  return !Schedule(sequences, work, call.threads).shared();
}

template <class Cell>
void backward(const RecurrentBackward& call) {
  const Sequences sequences(call.tokens, call.time_major, call.resets);
  const int64_t hidden = call.hidden, projection = call.projection;
  const Weights shapes{{},
                       {call.precision(), 1, call.state_width(), Cell::kGates * hidden},
                       projection ? Matrix(call.precision(), 1, hidden, projection) : Matrix()};
  const Kept<struct Panels> panels(call.directions * shapes.size());
  Weights weights[2] = {shapes, shapes};
  for (int d = 0; d < call.directions; ++d) weights[d].place(panels.data + d * shapes.size());

  const int64_t groups = ceil_div(hidden, kPanel);
  const bool recurs = sequences.longest() > 1 || (call.d_h0 && !is_small_step(call, sequences));
  const int64_t packed = hidden * (recurs * call.gates * call.state_width() + projection);
  const int threads = threads_for(2.0 * call.directions * packed, call.threads);
  Shares packing(threads, groups);
  parallel(threads, [&](int thread) {
    packing.drain(thread, [&](int64_t task) {
      for (int d = 0; d < call.directions; ++d) {
        const Weights& own = weights[d];
        if (projection)
          own.projection.pack_transposed(task, call.weight_hr + d * projection * hidden);
        with_own_group(own.recurrent, task, groups, [&](int64_t group) {
          if (recurs) own.recurrent.pack_transposed(group, call.weight_hh[d]);
        });
      }
    });
  });

  const int64_t row_bytes = call.width * sizeof(float);
  prefer_huge_pages(call.d_input, call.tokens.rows * row_bytes);
  if (call.d_input && sequences.has_padding()) {
    const int clearing =
        threads_for(4.0 * (call.tokens.rows - sequences.total()) * call.width, call.threads);
    Queue padding(sequences.size() + 1);
    parallel(clearing, [&](int) {
      padding.drain([&](int64_t rank) { sequences.clear_padding(rank, call.d_input, row_bytes); });
    });
  }
  if (repays_parting(call, sequences, shapes)) return descend_apart<Cell>(call, sequences, weights);
  descend<Cell>(call, sequences, weights, {0, sequences.size()});
}

}  // namespace

Result absa_recurrent_backward(const RecurrentBackward* call) {
  return guarded(
      [&] { with_cell(call->cell, [&](auto cell) { backward<decltype(cell)>(*call); }); });
}

}  // namespace absa
