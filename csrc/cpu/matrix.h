// A weight matrix, ready to multiply rows by in any precision.
//
// The matrix is [gates · units, depth]. Units are cut into groups of kPanel, and each gate of a
// group has one panel. A Matrix only describes that layout. The panels belong to a call, which
// packs them anew, or to a frozen module.
#pragma once

#include "../spans.h"
#include "panel.h"

namespace absa {

ABSA_ENUM(Precision, int64_t, kFloat32, kBfloat16, kInt8, kInt16)

class Matrix {
 public:
  Matrix() = default;
  Matrix(Precision precision, int64_t gates, int64_t units, int64_t depth);

  int64_t groups() const { return ceil_div(units_, kPanel); }
  int64_t columns(int64_t group) const {
    return std::min<int64_t>(units_ - group * kPanel, kPanel);
  }
  int64_t depth() const { return depth_; }
  bool is_exact() const { return exact_; }  // whether the order of a sum cannot change it

  // In floats: all the panels, an encoded row, and the `spare` memory that packing takes.
  int64_t size() const { return groups() * gates_ * panel_size_; }
  int64_t pitch() const { return pitch_; }
  int64_t spare() const { return kLanes * pitch_; }

  // Returns the end of the panels. Without them, products read the float32 weights where they lie,
  // as int16 does for a row that is too large for it.
  float* place(float* panels) { return (panels_ = panels) + size(); }
  void read_in_place(const float* weight, const float* bias) { weight_ = weight, bias_ = bias; }
  bool packed() const { return panels_; }

  // In integers, rows are multiplied by `scales` [depth] before they are rounded, and the packed
  // weights have been divided by them. That takes each feature's units out of both.
  void equalise(const float* scales) { scales_ = scales; }

  // Fills a group's panels. The bias may be null. The second takes [depth, units] and one gate.
  void pack(int64_t group, const float* weight, const float* bias, float* spare) const;
  void pack_transposed(int64_t group, const float* weight) const;

  // Writes a row, or zeros for null, in the form that multiply() takes.
  void encode(const float* row, float* to) const;

  // Where the results for one panel go. Whole vectors are written.
  struct Sums {
    Sums(float* data, int64_t stride) : data(data), stride(stride) {}
    Sums(Pair* pairs) : Sums(reinterpret_cast<float*>(pairs), kPanel) {}
    float* operator[](int64_t row) const { return data + row * stride; }

    float* data;
    int64_t stride;
  };

  // sums[r] = rows[r] · weightᵀ + bias for one gate of a group. The rows are pitch() apart, and
  // null stands for zeros.
  void multiply(int gate, int64_t group, const float* rows, int64_t count, Sums sums) const;

  // The parts of a group's first panel: [kPanel] and [words, kPanel].
  const float* biases(int64_t group) const;
  const float* words(int64_t group) const;

  // Brings a group's first panel into L2, in so many parts, if there is such a group.
  class Fetcher {
   public:
    Fetcher(const Matrix& matrix, int64_t group, int64_t parts)
        : panel_(matrix.panel(0, group)),
          size_(group < matrix.groups() ? matrix.panel_size_ : 0),
          part_(ceil_div(size_, parts)) {}

    ABSA_INLINE void fetch() {
      for (const int64_t end = std::min(done_ + part_, size_); done_ < end; done_ += kLine) {
        __builtin_prefetch(panel_ + done_, 0, 2);
      }
    }

   private:
    const float* const panel_;
    const int64_t size_, part_;
    int64_t done_ = 0;
  };

  struct Kernels;

 private:
  float* panel(int gate, int64_t group) const {
    return panels_ + (group * gates_ + gate) * panel_size_;
  }
  void multiply_in_place(int64_t first, int64_t columns, const float* rows, int64_t count,
                         Sums sums) const;

  const Kernels* kernels_ = nullptr;
  bool exact_ = false;
  bool keeps_floats_ = false;  // whether a row may be left in float32
  int64_t gates_ = 0, units_ = 0, depth_ = 0, pitch_ = 0, panel_size_ = 0;
  float* panels_ = nullptr;
  const float *weight_ = nullptr, *bias_ = nullptr, *scales_ = nullptr;
};

}  // namespace absa
