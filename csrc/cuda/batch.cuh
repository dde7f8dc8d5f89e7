// Finds sentences and padding from lengths that the host has never seen.
#pragma once

#include "../spans.h"
#include "block.cuh"

namespace absa {

struct Sentence {
  int64_t index;  // -1 in an empty slot
  int64_t start;  // its first row
  int64_t length;
};

// The whole block calls each method.
class Batch {
 public:
  // The partials have room for all of this. They are free between jobs, since a job begins and ends
  // its use of them with a product's `start`, a block barrier.
  __device__ Batch(const Spans& spans, bool time_major, const Plan& plan)
      : spans_(spans),
        time_major_(time_major),
        warp_sums_(reinterpret_cast<int64_t*>(shared_memory + plan.partials)),
        lengths_(warp_sums_ + blockDim.x / kWarp),
        sorted_(reinterpret_cast<Sentence*>(lengths_ + plan.group)) {}

  // Of `count` sentences from `first` on, the one in `slot` when they are sorted longest first.
  // Those that are still running at any step then fill the first slots.
  __device__ Sentence pick(int64_t first, int count, int slot) {
    const int mine = cold_thread();
    if (mine < count) lengths_[mine] = clamped_length(first + mine);
    const int64_t base = ragged() ? rows_before(first) : first * spans_.stride;
    __syncthreads();
    if (mine < count) {
      Sentence own{};
      walk(first, base, mine + 1, [&](const Sentence& sentence) { own = sentence; });
      int rank = 0;
      walk(first, base, count, [&](const Sentence& other) {
        rank += other.length == own.length ? other.index < own.index : other.length > own.length;
      });
      if (time_major_) own.start = own.index;
      sorted_[rank] = own;
    }
    __syncthreads();
    return slot < count ? sorted_[slot] : Sentence{-1, 0, 0};
  }

  // The rows from one token of a sentence to the next.
  __device__ int pitch() const { return time_major_ ? spans_.sentences : 1; }

  // Calls visit(row, real) from one warp of the grid for each row.
  template <class Visit>
  __device__ void for_each_row(Visit visit) {
    const int64_t tokens = ragged() ? rows_before(spans_.sentences) : 0;
    const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp;
#pragma unroll 1
    for (int64_t row = warp; row < spans_.rows; row += gridDim.x * blockDim.x / kWarp) {
      visit(row, ragged() ? row < tokens : is_real_when_padded(row));
    }
  }

 private:
  __device__ bool ragged() const { return spans_.stride < 0; }

  __device__ static int64_t clamp(int64_t value, int64_t most) {
    return value < 0 ? 0 : value > most ? most : value;
  }

  __device__ int64_t clamped_length(int64_t sentence) const {
    return spans_.lengths ? clamp(spans_.lengths[sentence], spans_.longest) : spans_.stride;
  }

  __device__ bool is_real_when_padded(int64_t row) const {
    const int64_t inner = time_major_ ? spans_.sentences : spans_.stride;
    const int64_t major = row / inner, minor = row % inner;
    return time_major_ ? major < clamped_length(minor) : minor < clamped_length(major);
  }

  // Goes on from the last call, so that a block reads the lengths at most once per direction.
  __device__ int64_t rows_before(int64_t sentence) {
    if (sentence < counted_) counted_ = rows_ = 0;
    int64_t rows = 0;
#pragma unroll 1
    for (int64_t b = counted_ + cold_thread(); b < sentence; b += blockDim.x) {
      rows += clamped_length(b);
    }
    counted_ = sentence;
    return rows_ += block_sum(rows, warp_sums_);
  }

  template <class Visit>
  __device__ void walk(int64_t first, int64_t start, int count, Visit visit) const {
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      visit(Sentence{first + i, start, clamp(spans_.rows - start, lengths_[i])});
      start += ragged() ? lengths_[i] : spans_.stride;
    }
  }

  const Spans& spans_;
  bool time_major_;
  int64_t* warp_sums_;   // [warps]
  int64_t* lengths_;     // [group]
  Sentence* sorted_;     // [group]
  int64_t counted_ = 0;  // the sentences whose lengths add up to rows_
  int64_t rows_ = 0;
};

}  // namespace absa
