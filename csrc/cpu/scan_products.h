// The products of a cell's step, on weights that are packed once for a call.
#pragma once

#include "memory.h"
#include "scan_call.h"
#include "threads.h"

namespace absa {

// The weights of a call, in panels.
class Panels {
 public:
  explicit Panels(const Scan& call)
      : call_(call), starts_(starts(call)), memory_(call.frozen ? 0 : starts_.back()) {
    for (int64_t i = 0; call.frozen && i < call.weight_count; ++i) {
      frozen_.push_back(call.frozen[i].matrix());
      pitch_ = std::max(pitch_, frozen_.back().pitch());
    }
    if (call.frozen) return;
    const int threads = threads_for(4.0 * starts_.back(), call.threads);
    Shares shares(threads, threads);
    parallel(threads, [&](int thread) {
      shares.drain(thread, [&](int64_t part) {
        for (int64_t i = 0; i < call.weight_count; ++i) {
          const int64_t groups = ceil_div(call.weights[i].units, kPanel);
          for (int64_t g = groups * part / threads; g < groups * (part + 1) / threads; ++g) {
            pack(call.weights[i], g * kPanel, panel(i, g));
          }
        }
      });
    });
  }

  float* panel(int64_t weight, int64_t group) const {
    return memory_.data + starts_[weight] + group * call_.weights[weight].depth * kPanel;
  }
  const Weight& weight(int64_t index) const { return call_.weights[index]; }
  const Matrix* frozen(int64_t weight) const { return call_.frozen ? &frozen_[weight] : nullptr; }
  bool overflow_cache() const { return !call_.frozen && starts_.back() > kCacheFloats * 3 / 4; }

  int64_t encoded_pitch() const { return pitch_; }

 private:
  static std::vector<int64_t> starts(const Scan& call) {
    std::vector<int64_t> found{0};
    for (const Weight* w = call.weights; w < call.weights + call.weight_count; ++w) {
      found.push_back(found.back() + round_up(round_up(w->units, kPanel) * w->depth, kLine));
    }
    return found;
  }

  void pack(const Weight& weight, int64_t first, float* to) const {
    const float* const from = call_.buffer(weight.buffer) + first * weight.unit_stride;
    const int64_t columns = std::min<int64_t>(weight.units - first, kPanel);
    if (weight.depth_stride != 1) {
      const auto row = [=](int64_t k) { return from + k * weight.depth_stride; };
      return pack_columns(row, weight.depth, columns, to);
    }
    for (int64_t j = 0; j < columns; j += kLanes) {
      pack_rows(from + j * weight.unit_stride, weight.unit_stride, weight.depth, columns - j,
                to + j);
    }
  }

  const Scan& call_;
  const std::vector<int64_t> starts_;
  const Kept<Panels> memory_;
  std::vector<Matrix> frozen_;
  int64_t pitch_ = 0;
};

// Memory that is brought into L2 while a tile is multiplied, at most two lines at a time.
struct Stream {
  static constexpr int64_t kMost = 2 * kLine;

  const float* next;
  int64_t half_step;

  ABSA_INLINE void fetch() {
    __builtin_prefetch(next, 0, 2), __builtin_prefetch(next + half_step, 0, 2);
    next += 2 * half_step;
  }
};

// The rows that a thread will meet in its next step. Products fetch them, since they leave the way
// to memory idle.
class Lookahead {
 public:
  explicit Lookahead(const Scan& call);

  void aim(int64_t token, int64_t rows) {
    token_ = token, rows_ = rows, next_ = rows > 0 ? 0 : buffers_.size(), left_ = 0;
  }

  // For so many calls of fetch(). When all has been fetched, it stays at `idle`.
  Stream take(int64_t fetches, const float* idle);

 private:
  std::vector<std::pair<const float*, int64_t>> buffers_;  // with their pitches
  size_t next_ = 0;
  const float* from_ = nullptr;
  int64_t token_ = 0, rows_ = 0, left_ = 0;
};

// One thread's part of an instruction's product.
struct Product {
  Operands x;
  int64_t weight, groups, rows;
  int64_t first_panel, end_panel;
  bool turned;     // whether it starts at the last, which the step before has left in cache
  float* encoded;  // room for the rows, if the weight is frozen
};

void multiply_panels(const Product& product, const Panels& panels, Lookahead& lookahead);

}  // namespace absa
