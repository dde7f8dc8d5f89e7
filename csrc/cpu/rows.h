// Small products over lists of rows. Listing only the real rows is what keeps padding, and any NaN
// in it, out of attention.
#pragma once

#include <algorithm>
#include <vector>

#include "memory.h"
#include "simd.h"

namespace absa {

using Rows = std::vector<const float*>;
using OutputRows = std::vector<float*>;

// Scratch [rows, columns], with each row filled up to whole vectors.
class ScratchMatrix {
 public:
  ScratchMatrix() {}  // which leaves `small_` uninitialised
  ScratchMatrix(const ScratchMatrix&) = delete;

  // All zero afterwards.
  void reset(int64_t rows, int64_t columns) {
    pitch_ = round_up(columns, kLanes);
    data_ = rows * pitch_ <= kSmall ? small_ : buffer_.reserve(rows * pitch_);
    std::fill_n(data_, rows * pitch_, 0.f);
  }

  float* operator[](int64_t row) const { return data_ + row * pitch_; }
  int64_t pitch() const { return pitch_; }

 private:
  static constexpr int kSmall = 256;  // floats, which take less time to use than to allocate

  alignas(64) float small_[kSmall];
  Buffer buffer_;
  float* data_ = nullptr;
  int64_t pitch_ = 0;
};

// out[i][j] = Σ over columns of term(a[i], b[j]), where term(x, y, column, lanes) takes vectors and
// gives zero for zeros.
template <class Term>
void pairwise(const Rows& a, const Rows& b, int64_t width, const ScratchMatrix& out, Term term) {
  for_blocks<4>(b.size(), [&](int64_t first, auto block) {
    constexpr int kBlock = block;
    const float* others[kBlock];
    std::copy_n(&b[first], kBlock, others);
    for (size_t i = 0; i < a.size(); ++i) {
      const float* const row = a[i];
      Vec totals[4] = {};
      for_vectors(0, width, [&](int64_t column, auto lanes) ABSA_INLINE_LAMBDA {
        const Vec x = lanes.load(row + column);
#pragma GCC unroll 4
        for (int j = 0; j < kBlock; ++j) {
          totals[j] += term(x, lanes.load(others[j] + column), column, lanes);
        }
      });
      const Quad found = sums(totals);
      std::memcpy(out[i] + first, &found, kBlock * sizeof(float));
    }
  });
}

// out[i][j] = a[i] · b[j]
void dots(const Rows& a, const Rows& b, int64_t width, const ScratchMatrix& out);

// A matrix of coefficients, or its transpose, times a factor.
struct Mixture {
  const float* data;
  int64_t output_stride, input_stride;
  float factor;
};

inline Mixture by_rows(const ScratchMatrix& m, float factor = 1) {
  return {m[0], m.pitch(), 1, factor};
}
inline Mixture by_columns(const ScratchMatrix& m, float factor = 1) {
  return {m[0], 1, m.pitch(), factor};
}

enum class Write { kReplace, kAdd };

// out[i] = Σ over j of mixture[i][j] · in[j]
void mix(const Mixture& mixture, const Rows& in, int64_t width, const OutputRows& out, Write write);

// For two rows of a ScratchMatrix.
inline float dot(const float* a, const float* b, int64_t pitch) {
  Vec total{};
  for (int64_t j = 0; j < pitch; j += kLanes) total += load(a + j) * load(b + j);
  return sum(total);
}

// to += factor · from, for two rows of a ScratchMatrix.
inline void add_scaled(float* to, float factor, const float* from, int64_t pitch) {
  for (int64_t j = 0; j < pitch; j += kLanes) store(to + j, load(to + j) + factor * load(from + j));
}

}  // namespace absa
