// A tensor with one row for each token, in float32 or bfloat16.
#pragma once

#include "formats.h"

namespace absa {

// `Void` is void, or const void for a tensor that is only read.
template <class Void>
struct Tokens {
  Void* data;
  int64_t width;
  bool bfloat16;

  int64_t bytes(int64_t count) const { return count * (bfloat16 ? 2 : 4); }

  ABSA_INLINE auto* at(int64_t row, int64_t column) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    return static_cast<Byte*>(data) + bytes(row * width + column);
  }

  template <class Lanes>
  ABSA_INLINE Vec load(int64_t row, int64_t column, Lanes lanes) const {
    if (!bfloat16) return lanes.load(reinterpret_cast<const float*>(at(row, column)));
    Halves halves{};
    std::memcpy(&halves, at(row, column), 2 * lanes.count);
    return (Vec)(__builtin_convertvector(halves, Bits) << 16);
  }

  template <class Lanes>
  ABSA_INLINE void store(int64_t row, int64_t column, Lanes lanes, Vec x) const {
    if (!bfloat16) return lanes.store(reinterpret_cast<float*>(at(row, column)), x);
    const Halves halves = __builtin_convertvector(to_bfloat16(x), Halves);
    std::memcpy(at(row, column), &halves, 2 * lanes.count);
  }

  // A whole row as floats: where it lies, or widened into `spare`.
  ABSA_INLINE const float* floats(int64_t row, float* spare) const {
    if (!bfloat16) return reinterpret_cast<const float*>(at(row, 0));
    for_vectors(0, width,
                [&](int64_t j, auto lanes) { absa::store(spare + j, load(row, j, lanes)); });
    return spare;
  }

  ABSA_INLINE void fetch(int64_t row, int64_t column, int64_t count) const {
    for (int64_t i = 0; i < bytes(count); i += 4 * kLine) __builtin_prefetch(at(row, column) + i);
    __builtin_prefetch(at(row, column + count - 1));
  }

 private:
  typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));
};

}  // namespace absa
