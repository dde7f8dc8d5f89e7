// Spans, resolved so that any sentence can be found at once.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "../spans.h"

namespace absa {

class Batch {
 public:
  explicit Batch(const Spans& spans) : spans_(spans), real_before_(spans.sentences + 1) {
    for (int64_t b = 0; b < size(); ++b) {
      real_before_[b + 1] = real_before_[b] + length(b);
      longest_ = std::max(longest_, length(b));
    }
  }

  bool ragged() const { return spans_.stride < 0; }
  int64_t size() const { return spans_.sentences; }
  int64_t total() const { return real_before(size()); }
  int64_t longest() const { return longest_; }
  int64_t length(int64_t b) const { return spans_.lengths ? spans_.lengths[b] : spans_.stride; }
  int64_t real_before(int64_t b) const { return real_before_[b]; }
  int64_t start(int64_t b) const { return ragged() ? real_before(b) : b * spans_.stride; }

  std::vector<int64_t> real_rows() const {
    std::vector<int64_t> rows(total());
    for (int64_t b = 0; b < size(); ++b) {
      std::iota(rows.begin() + real_before(b), rows.begin() + real_before(b + 1), start(b));
    }
    return rows;
  }

  // Zeroes the padding that follows sentence b in `rows` [spans.rows, width], if there are any.
  void clear_padding(int64_t b, float* rows, int64_t width) const {
    if (rows) std::fill(rows + (start(b) + length(b)) * width, rows + start(b + 1) * width, 0.f);
  }

  // The same for the padding that follows the last ragged sentence.
  void clear_tail(float* rows, int64_t width) const {
    if (rows) std::fill(rows + start(size()) * width, rows + spans_.rows * width, 0.f);
  }

 private:
  const Spans spans_;
  std::vector<int64_t> real_before_;
  int64_t longest_ = 0;
};

}  // namespace absa
