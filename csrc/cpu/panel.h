// The product that recurrent and dense layers are made of: a few scattered rows times a packed
// panel of weights.
//
// A panel is [words, kPanel] and contiguous, so it streams through the cache in order.
#pragma once

#include <algorithm>
#include <utility>

#include "formats.h"

namespace absa {

constexpr int kPanel = 2 * kLanes;
constexpr int kTileRows = kRegisters == 32 ? 8 : 6;  // two accumulators each

// What L2 is taken to hold. Cores with AVX-512 have at least 1 MB.
constexpr int64_t kCacheFloats = kLanes == 16 ? 1 << 18 : 1 << 17;

// Fills consecutive panels with the first `columns` of row(k), and their last vector with zeros.
template <class Format = Float32, class Row>
__attribute__((noinline)) void pack_columns(Row row, int64_t depth, int64_t columns,
                                            float* panels) {
  const int64_t words = words_of<Format>(depth);
  for (int64_t k = 0; k < words; ++k) {
    const float* from[Format::kValues];
    for (int i = 0; i < Format::kValues; ++i) {
      const int64_t at = k + i * words;
      from[i] = at < depth ? row(at) : nullptr;
      prefetch(row(std::min(at + 8, depth - 1)), columns);
    }
    for_vectors(0, columns, [&](uint64_t j, auto lanes) {
      Vec values[Format::kValues] = {lanes.load(from[0] + j)};
      for (int i = 1; i < Format::kValues; ++i) values[i] = load_or_zero(from[i], j, lanes);
      store(panels + (j / kPanel * words + k) * kPanel + j % kPanel, Format::join(values));
    });
  }
}

// Lane by lane, the four floats at `offset` in each of `rows`.
template <size_t... Lane>
ABSA_INLINE Vec load_quads(const float* const* rows, int64_t offset, std::index_sequence<Lane...>) {
  const auto quad = [&](int i) ABSA_INLINE_LAMBDA { return load<Quad>(rows[i] + offset); };
#if defined(__AVX512F__) && !defined(ABSA_LANES)  // compilers do not find these inserts
  const __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(quad(0)), quad(1), 1);
  return _mm512_insertf32x4(_mm512_insertf32x4(half, quad(2), 2), quad(3), 3);
#elif defined(__AVX2__) && !defined(ABSA_LANES)
  return _mm256_insertf128_ps(_mm256_castps128_ps256(quad(0)), quad(1), 1);
#else
  return Vec{quad(Lane / 4)[Lane % 4]...};
#endif
}

// Calls emit(k, column) for the `depth` columns of up to kLanes rows. Lanes from `rows` on repeat
// the last row, and what they go on to give must never be stored.
template <class Row, class Emit>
ABSA_INLINE void transpose(Row row, int64_t rows, int64_t depth, Emit emit) {
  constexpr std::make_index_sequence<kLanes> lanes;
  const float* from[4][kLanes / 4];  // row j is from[j % 4][j / 4]
  for (int j = 0; j < kLanes; ++j) from[j % 4][j / 4] = row(std::min<int64_t>(j, rows - 1));
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4) {
    Vec v[4];
    for (int i = 0; i < 4; ++i) v[i] = load_quads(from[i], k, lanes);
    for (int pass = 0; pass < 2; ++pass) {  // transposes each 4 × 4 block
      const Vec a = v[0], b = v[1], c = v[2], d = v[3];
      v[0] = interleave<0>(a, c, lanes), v[1] = interleave<1>(a, c, lanes);
      v[2] = interleave<0>(b, d, lanes), v[3] = interleave<1>(b, d, lanes);
    }
    for (int i = 0; i < 4; ++i) emit(k + i, v[i]);
  }
  for (; k < depth; ++k) {
    Vec column{};
    for (int j = 0; j < kLanes; ++j) column[j] = from[j % 4][j / 4][k];
    emit(k, column);
  }
}

// Fills one vector's width of a panel: panel[k, j] = matrix[j, k].
inline void pack_rows(const float* matrix, int64_t stride, int64_t depth, int64_t rows,
                      float* panel) {
  transpose([=](int64_t j) { return matrix + j * stride; }, rows, depth,
            [=](int64_t k, Vec column) ABSA_INLINE_LAMBDA { store(panel + k * kPanel, column); });
}

using Pair = Vec[2];  // one row's sums for a panel

// A `finish` for multiply() that stores the sums as they are.
struct StoreSums {
  Pair* sums;

  ABSA_INLINE void operator()(int row, int vector, Vec sum) const { sums[row][vector] = sum; }
};

// A `finish` may have a fetch(), which is called for every four words. A burst of prefetches before
// a product would wait for the cache's few miss buffers, and these cost nothing.
template <class Finish, class = void>
constexpr bool kFetches = false;
template <class Finish>
constexpr bool kFetches<Finish, std::void_t<decltype(&Finish::fetch)>> = true;

// Multiplies rows, whose words are `Stride` apart, by the panel's first `Vectors`. Two FMA units
// need more than eight accumulators in flight; a small tile gets them by splitting the depth.
template <class Format, int Rows, int Vectors, int Stride, class Finish>
__attribute__((noinline)) void multiply_tile(const float* const* rows, const float* panel,
                                             int64_t words, Finish finish) {
  constexpr int kSpare = 2 * kTileRows / (Rows * Vectors);
  constexpr int kSplit = kSpare >= 4 ? 4 : kSpare >= 2 ? 2 : 1;
  const int64_t pitch = plane_pitch(words);
  const float* row[Rows];
  std::copy_n(rows, Rows, row);
  Vec partial[kSplit][Rows][Vectors] = {};
  const auto add = [&](int split, int64_t k) ABSA_INLINE_LAMBDA {
    // A short tile may be the only one to read a panel, which then comes from main memory. One of
    // fewer rows keeps enough loads in flight by itself.
    for (int j = 0; Rows > 2 && Rows < kTileRows && j < kPanel; j += kLine) {
      __builtin_prefetch(panel + k * kPanel + j + 48 * kLine, 0, 2);
    }
#pragma GCC unroll 2
    for (int p = 0; p < Format::kPlanes; ++p) {
      const float* const weights = p ? opaque(panel + k * kPanel) : panel + k * kPanel;
      const Vec left = Format::weight_plane(load(weights), p);
      const Vec right = Format::weight_plane(load(weights + (Vectors - 1) * kLanes), p);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const Vec word = broadcast(row[r] + p * pitch + k * Stride);
        Vec(&sums)[Vectors] = partial[split][r];
        sums[0] = Format::multiply_add(sums[0], word, left);
        if constexpr (Vectors == 2) sums[1] = Format::multiply_add(sums[1], word, right);
        for (Vec& sum : sums) settle(sum);
      }
    }
  };

  int64_t k = 0;
  for (; k + 4 <= words; k += 4) {
    if constexpr (kFetches<Finish>) finish.fetch();
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) add(i % kSplit, k + i);
  }
  for (; k < words; ++k) add(0, k);

#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) {
    const int r = i / Vectors, v = i % Vectors;
    Vec total = partial[0][r][v];
#pragma GCC unroll 4
    for (int split = 1; split < kSplit; ++split) total = Format::add(total, partial[split][r][v]);
    finish(r, v, total);
  }
}

// Up to kTileRows rows times a panel that has `columns` left. Half a panel is half the work. Calls
// finish(row, vector, sum) with the sums still in registers.
template <class Format, int Stride = 1, class Finish>
ABSA_INLINE void multiply(const float* const* rows, int64_t count, const float* panel,
                          int64_t words, int64_t columns, Finish finish) {
  with_constant<kTileRows>(count, [&](auto tile) ABSA_INLINE_LAMBDA {
    columns > kLanes ? multiply_tile<Format, tile, 2, Stride>(rows, panel, words, finish)
                     : multiply_tile<Format, tile, 1, Stride>(rows, panel, words, finish);
  });
}

// Cuts [begin, end) into even tiles, and calls body(first, count) for each.
template <class Body>
ABSA_INLINE void for_tiles(int64_t begin, int64_t end, Body body) {
  for (int64_t tiles = ceil_div(end - begin, kTileRows); tiles > 0; --tiles) {
    int64_t count = kTileRows;  // found without a division, which would show beside a shallow tile
    while ((count - 1) * tiles >= end - begin) --count;
    body(begin, count);
    begin += count;
  }
}

}  // namespace absa
