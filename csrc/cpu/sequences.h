// A batch in the order in which a recurrence visits it, whatever its layout.
//
// Sentences are ranked from longest to shortest, so that those still running at any step are a
// prefix. A slot numbers the real tokens of one direction by step, and then by rank.
#pragma once

#include <vector>

#include "batch.h"

namespace absa {

struct Ranks {
  int64_t first, end;
};

class Sequences {
 public:
  // With `time_major`, padded rows are [L, B]. `resets` has a flag for each row, or is null.
  Sequences(const Spans& spans, bool time_major, const bool* resets)
      : batch_(spans),
        spans_(spans),
        time_major_(time_major),
        resets_(resets),
        ranked_(batch_.size()),
        slots_before_(batch_.longest() + 2) {
    // A counting sort. Until the last loop, slots_before_[n + 1] is the next rank for length n.
    int64_t* const next = slots_before_.data() + 1;
    for (int64_t b = 0; b < size(); ++b) ++next[batch_.length(b) - 1];
    for (int64_t n = longest(); n > 0; --n) next[n - 1] += next[n];
    for (int64_t b = 0; b < size(); ++b) ranked_[next[batch_.length(b)]++] = b;
    // Now next[n] counts the sentences of n or more tokens: those that run at step n - 1.
    slots_before_[0] = 0;
    for (int64_t step = 0; step < longest(); ++step) {
      slots_before_[step + 1] = slots_before_[step] + next[step + 1];
    }
    slots_before_[longest() + 1] = total();
  }

  int64_t size() const { return batch_.size(); }
  int64_t total() const { return batch_.total(); }
  int64_t longest() const { return batch_.longest(); }
  int64_t length(int64_t rank) const { return batch_.length(ranked_[rank]); }
  int64_t slot(int64_t step, int64_t rank = 0) const { return slots_before_[step] + rank; }

  // How many sentences run at a step from -1, where all do, to longest(), where none does.
  int64_t running(int64_t step) const { return step < 0 ? size() : slot(step + 1) - slot(step); }
  int64_t running(int64_t step, Ranks ranks) const {
    return std::clamp(running(step), ranks.first, ranks.end) - ranks.first;
  }

  // The row of a sentence in `states` [dirs, B, width], or null if that is.
  template <class T>
  T* state(T* states, int direction, int64_t rank, int64_t width) const {
    return states ? states + (direction * size() + ranked_[rank]) * width : nullptr;
  }

  // The row of a step's token. The reverse direction starts at the sentence's own end.
  int64_t token(int direction, int64_t rank, int64_t step) const {
    return row(rank, direction ? length(rank) - 1 - step : step);
  }

  // Whether the state is zeroed before a step. A reset cuts its token off from the one before it,
  // which the reverse direction visits next.
  bool is_reset(int direction, int64_t rank, int64_t step) const {
    return resets_ && step >= direction && resets_[token(direction, rank, step - direction)];
  }

  bool has_padding() const { return total() < spans_.rows; }

  // Zeroes one sentence's padding in `rows`, or with rank == size() what follows ragged sentences.
  void clear_padding(int64_t rank, void* rows, int64_t row_bytes) const {
    const auto clear = [&](int64_t first, int64_t count) {
      std::fill_n(static_cast<char*>(rows) + first * row_bytes, count * row_bytes, 0);
    };
    if (batch_.ragged() != (rank == size())) return;
    if (batch_.ragged()) return clear(total(), spans_.rows - total());
    if (!time_major_) return clear(row(rank, length(rank)), spans_.stride - length(rank));
    for (int64_t t = length(rank); t < spans_.stride; ++t) clear(row(rank, t), 1);
  }

 private:
  int64_t row(int64_t rank, int64_t position) const {
    return time_major_ ? position * size() + ranked_[rank] : batch_.start(ranked_[rank]) + position;
  }

  const Batch batch_;
  const Spans spans_;
  const bool time_major_;
  const bool* const resets_;
  std::vector<int64_t> ranked_, slots_before_;
};

}  // namespace absa
