// The order in which the recurrence visits sentences, steps and hidden units, on which threads.
//
// Sentences are ranked from longest to shortest, so that those still running at any step are a
// prefix. Hidden units are cut into blocks. A pass, forward or backward, supplies the work for one
// block of one direction:
//
//   pack(direction, block)                       lays out the block's weights
//   step(direction, block, step, first, count)   advances a tile of sentences, from rank `first`
//
// and clear_padding(b), which zeroes what follows sentence b in its outputs.
#pragma once

#include "batch.h"
#include "lstm.h"
#include "panel.h"
#include "threads.h"

namespace absa {

class Schedule {
 public:
  static constexpr int64_t kWidest = 128;  // units in a block

  struct Sentence {
    int64_t index, length, start, workspace_start;
  };

  // Blocks are multiples of `grain` units.
  Schedule(const Lstm& call, int64_t grain)
      : batch(call.tokens),
        call_(call),
        threads_(threads_for(4.0 * call.directions * call.hidden * call.hidden * batch.total(),
                             call.threads)),
        grain_(grain),
        blocks_(count_blocks()) {
    ranked_.reserve(batch.size());
    for (int64_t b = 0; b < batch.size(); ++b) {
      const int64_t start = batch.start(b);
      ranked_.push_back(
          {b, batch.length(b), start, call.projects() ? batch.real_before(b) : start});
    }
    std::stable_sort(ranked_.begin(), ranked_.end(),
                     [](const Sentence& a, const Sentence& b) { return a.length > b.length; });
  }

  const Batch batch;

  struct Units {
    int64_t begin, end;
  };

  Units units(int64_t block) const {
    const int64_t grains = ceil_div(call_.hidden, grain_);
    return {grains * block / blocks_ * grain_,
            std::min(grains * (block + 1) / blocks_ * grain_, call_.hidden)};
  }

  int64_t length(int64_t rank) const { return ranked_[rank].length; }

  // The row of a step in [R, dirs, …], and in [W, dirs, …].
  int64_t token(int direction, int64_t rank, int64_t step) const {
    return ranked_[rank].start * call_.directions + offset(direction, rank, step);
  }
  int64_t row(int direction, int64_t rank, int64_t step) const {
    return ranked_[rank].workspace_start * call_.directions + offset(direction, rank, step);
  }

  // The row of a sentence in [dirs, B, H].
  int64_t state(int direction, int64_t rank) const {
    return direction * batch.size() + ranked_[rank].index;
  }

  // The end of those in [first, end) that are still running at `step`.
  int64_t running(int64_t step, int64_t first, int64_t end) const {
    const auto is_running = [step](const Sentence& s) { return s.length > step; };
    const auto begin = ranked_.begin();
    return std::partition_point(begin + first, begin + end, is_running) - begin;
  }

  // Runs the steps from `lowest` up to each sentence's last, or the other way if `descending`.
  template <class Pass>
  void run(Pass& pass, int64_t lowest, bool descending) const {
    if (batch.size() == 0) return;
    const int64_t directions = call_.directions, blocks = blocks_;
    const int threads = threads_;

    // Calls body(step, end) for each step of the sentences [first, end).
    const auto for_steps = [&](int64_t first, int64_t end, auto body) {
      for (int64_t i = lowest; i < length(first); ++i) {
        const int64_t step = descending ? length(first) - 1 - (i - lowest) : i;
        body(step, running(step, first, end));
      }
    };
    const auto advance = [&](int direction, int64_t block, int64_t step, int64_t first,
                             int64_t end) {
      for_tiles(first, end, [&](int64_t rank, int64_t count) {
        pass.step(direction, block, step, rank, count);
      });
    };

    // Wide weights overflow one core's cache, and few sentences cannot pay for streaming them. Then
    // threads split the blocks and meet after every step. Otherwise each takes whole sentences.
    const int64_t per_thread = ceil_div(directions * batch.size(), threads);
    const bool split_blocks = blocks > 1 && per_thread < 2 * kMaxGroup;
    const int64_t group =
        std::min<int64_t>(round_up(ceil_div(per_thread, 3), kTileRows), kMaxGroup);

    Rounds rounds(threads, directions * blocks);
    Queue groups(directions * ceil_div(batch.size(), group));
    Queue padding(batch.size());
    parallel(threads, [&](int thread) {
      int64_t round = 0;
      rounds.run(thread, round++, [&](int64_t task) { pass.pack(task / blocks, task % blocks); });
      if (split_blocks) {
        for_steps(0, batch.size(), [&](int64_t step, int64_t end) {
          rounds.run(thread, round++,
                     [&](int64_t task) { advance(task / blocks, task % blocks, step, 0, end); });
        });
      } else {
        groups.drain([&](int64_t task) {
          const int64_t first = task / directions * group;
          for_steps(first, std::min(first + group, batch.size()), [&](int64_t step, int64_t end) {
            for (int64_t i = 0; i < blocks; ++i) {
              advance(task % directions, step % 2 ? i : blocks - 1 - i, step, first, end);
            }
          });
        });
      }
      padding.drain([&](int64_t b) { pass.clear_padding(b); });
    });
  }

 private:
  static constexpr int64_t kMaxGroup = 48;  // sentences that a thread takes at once

  // Wide blocks let the cells walk along their rows, but a block's weights must fit half of L2.
  int64_t count_blocks() const {
    const int64_t grains = ceil_div(call_.hidden, grain_);
    const int64_t widest = std::clamp(kCacheFloats / (8 * call_.hidden), grain_, kWidest);
    const int64_t needed = ceil_div(grains, widest / grain_);
    return needed == 1 ? 1 : std::min(round_up(needed, threads_), grains);
  }

  // The reverse direction starts at the sentence's own end.
  int64_t offset(int direction, int64_t rank, int64_t step) const {
    return (direction ? length(rank) - 1 - step : step) * call_.directions + direction;
  }

  const Lstm& call_;
  const int threads_;
  const int64_t grain_, blocks_;
  std::vector<Sentence> ranked_;
};

}  // namespace absa
