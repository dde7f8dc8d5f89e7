// The scratch matrices of tiled attention, and the copies between them and the caller's tensors.
#pragma once

#include <limits>

#include "panel.h"
#include "sdpa.h"

namespace absa::sdpa {

constexpr float kMasked = -std::numeric_limits<float>::infinity();

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  Range below(int64_t limit) const { return {begin, std::clamp(limit, begin, end)}; }
  Range from(int64_t limit) const { return {std::clamp(limit, begin, end), end}; }
};

// A float32 matrix whose rows can be read and written in whole vectors.
struct Block {
  float* data = nullptr;
  int64_t pitch = 0;

  float* operator[](int64_t row) const { return data + row * pitch; }
  Block at(int64_t row, int64_t column) const { return {(*this)[row] + column, pitch}; }
};

// An odd number of cache lines, so that a column is spread over all of L1's sets.
constexpr int64_t pitch_of(int64_t columns) { return round_up(columns, kLine) | kLine; }

// Hands out a thread's scratch memory. One that has none only counts.
class Arena {
 public:
  explicit Arena(float* data = nullptr) : data_(data) {}

  float* take(int64_t count) {
    const int64_t first = std::exchange(size_, size_ + round_up(count, kLine));
    return data_ ? data_ + first : nullptr;
  }
  Block take(int64_t rows, int64_t columns) {
    return {take(rows * pitch_of(columns)), pitch_of(columns)};
  }
  int64_t size() const { return size_; }

 private:
  float* data_;
  int64_t size_ = 0;
};

// Calls body(worker) with a Worker(arguments..., arena) in the thread's kept memory.
template <class Worker, class Body, class... Arguments>
void with_worker(Body body, const Arguments&... arguments) {
  Arena counting;
  Worker(arguments..., counting);
  const Scratch scratch(counting.size());
  Arena arena(scratch.data);
  Worker worker(arguments..., arena);
  body(worker);
}

// The rows that will soon be copied. Products fetch them bit by bit, since a burst of prefetches
// would stall as the copy itself does. A few queries have too little work to hide them behind.
class Lookahead {
 public:
  struct Rows {
    const char* first;
    int64_t count, bytes, stride;
  };

  void add(Rows rows) {
    if (end_ - next_ < kMost) queue_[end_++ % kMost] = rows;
  }
  void forget() { next_ = end_; }

  ABSA_INLINE void fetch(int64_t lines) {
    while (lines > 0 && next_ != end_) {
      Rows& rows = queue_[next_ % kMost];
      const char* row = rows.first;
      int64_t left = rows.count;
      for (; left > 0 && lines > 0; --left, row += rows.stride) {
        for (int64_t i = 0; i < rows.bytes; i += 4 * kLine) __builtin_prefetch(row + i, 0, 2);
        lines -= rows.bytes / (4 * kLine) + 1;
      }
      rows.first = row, rows.count = left, next_ += !left;
    }
  }

 private:
  static constexpr uint64_t kMost = 16;
  Rows queue_[kMost];
  uint64_t next_ = 0, end_ = 0;
};

// One head of one sentence in a view.
class Slice {
 public:
  Slice(const View& view, int64_t sentence, int64_t head)
      : view_(view), origin_(sentence * view.batch + head * view.head) {}

  // Copies as float32, and fills each row's last vector with zeros. A bool becomes 0 or kMasked.
  void read(Range rows, Range columns, Block to) const;

  // The rows where they lie, if they can be a Block. Otherwise their copy in `spare`.
  Block borrow(Range rows, int64_t width, Block spare) const;

  // These do nothing if the view is absent.
  void expect(Range rows, int64_t width, Lookahead& ahead) const;
  void write(Range rows, Range columns, Block from) const;
  void add(Range rows, Range columns, Block from) const;
  void clear(Range rows, Range columns) const;

 private:
  template <class T = float>
  T* row(int64_t index) const {
    return static_cast<T*>(view_.data) + origin_ + index * view_.row;
  }
  template <class T, class Widen>
  void read_as(Range rows, Range columns, Block to, Widen widen) const;
  template <class Value>
  void assign(Range rows, Range columns, Value value) const;

  const View& view_;
  const int64_t origin_;
};

// Calls body(column, first, values) with the column's values in the kLanes rows from `first` on.
// Lanes past the last row repeat it.
template <class Body>
ABSA_INLINE void for_columns(Block from, int64_t rows, int64_t columns, Body body) {
  for (int64_t first = 0; first < rows; first += kLanes) {
    transpose([=](int64_t j) { return from[first + j]; }, rows - first, columns,
              [=](int64_t column, Vec values) ABSA_INLINE_LAMBDA { body(column, first, values); });
  }
}

// to[column, row] = from[row, column]
void copy_transposed(Block from, int64_t rows, int64_t columns, Block to);

void clear(Block block, int64_t rows, int64_t columns);

}  // namespace absa::sdpa
