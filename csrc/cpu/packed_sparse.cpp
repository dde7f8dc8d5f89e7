#include "packed_sparse.h"

#include <vector>

#include "memory.h"

namespace absa {
namespace {

constexpr int kGroups = kSparseGroups;

// Of each panel, so many rows are used at a time. They fit L1, and a word has a bit for each.
constexpr int64_t kBlock = kLanes == 16 ? 48 : 64;

using Strip = Pair[kGroups];

// Adds one block's products to the `sums` of each row, which has bits for the factors that count.
__attribute__((noinline)) void add_block(const float* const (&panels)[kGroups], const float* rows,
                                         int64_t stride, const uint64_t* kept, int64_t count,
                                         Strip* sums) {
  const float* from[kGroups];
  std::copy_n(panels, kGroups, from);
  for (int64_t r = 0; r < count; ++r, rows += stride) {
    Vec own[2 * kGroups];
#pragma GCC unroll 8
    for (int v = 0; v < 2 * kGroups; ++v) own[v] = sums[r][v / 2][v % 2];
    for (uint64_t bits = kept[r]; bits; bits &= bits - 1) {
      const uint64_t k = __builtin_ctzll(bits);
#pragma GCC unroll 8
      for (int v = 0; v < 2 * kGroups; ++v) {
        const Vec weights = load(from[v / 2] + k * kPanel + v % 2 * kLanes);
        own[v] = Float32::multiply_add(own[v], broadcast(rows + k), weights);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < 2 * kGroups; ++v) sums[r][v / 2][v % 2] = own[v];
  }
}

uint64_t nonzero_bits(const float* values, int64_t count) {
  uint64_t bits = 0;
  for_vectors(0, count, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
    bits |= uint64_t{nonzero_lanes(lanes.load(values + k))} << k;
  });
  return bits;
}

}  // namespace

bool is_sparse(const Matrix& matrix, const float* rows, int64_t count) {
  constexpr int64_t kSampled = 4;
  const int64_t depth = matrix.depth();
  if (kLanes < 8 || depth < 2 * kBlock || matrix.groups() < kGroups) return false;
  if (matrix.columns(matrix.groups() - 1) <= kLanes) return false;  // its tiles split their sums
  int64_t kept = 0;
  for (int64_t i = 0; i < kSampled; ++i) {
    const float* const row = rows + i * count / kSampled * depth;
    for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
      kept += __builtin_popcount(nonzero_lanes(lanes.load(row + k)));
    });
  }
  return kept < 0.56 * kSampled * depth;
}

void multiply_sparse(const Matrix& matrix, const float* rows, int64_t count, int64_t begin,
                     int64_t end, Matrix::Sums output) {
  const int64_t depth = matrix.depth(), blocks = ceil_div(depth, kBlock);
  std::vector<uint64_t> kept(blocks * count);
  for (int64_t r = 0; r < count; ++r) {
    for (int64_t b = 0, k = 0; b < blocks; ++b, k += kBlock) {
      kept[b * count + r] = nonzero_bits(rows + r * depth + k, std::min(depth - k, kBlock));
    }
  }
  const Kept<struct SparseSums> scratch(count * kGroups * kPanel);
  Strip* const sums = reinterpret_cast<Strip*>(scratch.data);
  for (int64_t first = begin; first < end; first += kGroups) {
    std::fill_n(scratch.data, count * kGroups * kPanel, 0.f);
    for (int64_t b = 0, k = 0; b < blocks; ++b, k += kBlock) {
      const float* panels[kGroups];  // a strip that is short of them repeats its last
      for (int g = 0; g < kGroups; ++g) {
        panels[g] = matrix.words(std::min(first + g, end - 1)) + k * kPanel;
      }
      add_block(panels, rows + k, depth, &kept[b * count], count, sums);
    }
    for (int64_t group = first; group < std::min(first + kGroups, end); ++group) {
      for_vectors(0, matrix.columns(group), [&](int64_t j, auto lanes) {
        const Vec bias = load(matrix.biases(group) + j);
        for (int64_t r = 0; r < count; ++r) {
          lanes.store(output[r] + group * kPanel + j, sums[r][group - first][j / kLanes] + bias);
        }
      });
    }
  }
}

}  // namespace absa
