// A linear layer on a packed weight. Not one bit of a row's result depends on the other rows.

#include <cmath>
#include <vector>

#include "memory.h"
#include "packed.h"
#include "threads.h"

namespace absa {

ABSA_STRUCT(PackedLinear, : Packed {
  int64_t rows, threads;
  int64_t watch;            // whether to return kStale, and do nothing, if a sample has changed
  const uint16_t* columns;  // [depth, units]: for int8, the weight in bfloat16
  const float* input;       // [rows, depth]
  float* output;            // [rows, units]
})

namespace {

constexpr int64_t kBlock = 16 * kTileRows;  // the most rows that share one reading of the weights

// A smaller tile would add in another order, so it is filled up with zeros.
constexpr int64_t kLeastTile = kTileRows / 2 + 1;

// A trained transformer has a few features that are up to a thousand times the others. They would
// leave the others no steps of a byte, and magnify the rounding of their own weights. So a value of
// more than this many times its row's root mean square is multiplied apart, as a float.
constexpr float kOutlying = 3;

struct Outlier {
  int64_t row, feature;
  float value;
};

// Of a row's equalised values.
float sum_of_squares(const float* row, const float* scales, int64_t depth) {
  Vec a{}, b{}, c{}, d{};  // in turn, so that no sum waits for the last
  for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
    const Vec x = lanes.load(row + k) * lanes.load(scales + k), next = a + x * x;
    a = b, b = c, c = d, d = next;
  });
  return sum((a + b) + (c + d));
}

// Lists the outliers of the block's row `r`, and copies its other values to `rest`. Returns whether
// they are nearly all of it, in which case they may have hidden lesser ones.
bool split_row(const PackedLinear& call, const float* row, int64_t r, float* rest,
               std::vector<Outlier>& outliers) {
  const float* const scales = call.scales;
  const float all = sum_of_squares(row, scales, call.depth);
  const float limit = kOutlying * kOutlying / call.depth * all;
  float taken = 0;
  for (int64_t first = 0; first < call.depth; first += 64) {
    uint64_t bits = 0;  // a branch for each vector would often be mispredicted
    const int64_t end = std::min(first + 64, call.depth);
    for_vectors(first, end, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
      const Vec x = lanes.load(row + k), equalised = x * lanes.load(scales + k);
      bits |= uint64_t{nonzero_lanes(equalised * equalised > limit ? x : Vec{})} << (k - first);
      lanes.store(rest + k, x);
    });
    for (; bits; bits &= bits - 1) {
      const int64_t feature = first + __builtin_ctzll(bits);
      const float equalised = row[feature] * scales[feature];
      outliers.push_back({r, feature, row[feature]});
      taken += equalised * equalised, rest[feature] = 0;
    }
  }
  return taken > 0.95f * all;
}

// Up to a vector of bfloat16 values, as floats.
ABSA_INLINE Vec widen(const uint16_t* from, int count) {
  uint16_t __attribute__((vector_size(2 * kLanes))) halves{};
  std::memcpy(&halves, from, count * sizeof(uint16_t));
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(ABSA_LANES)  // GCC takes three steps
  return (Vec)((Bits)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#else
  return (Vec)(__builtin_convertvector(halves, Bits) << 16);
#endif
}

// Adds the products of one row's outliers to the columns [left, right) of its `output`.
void add_outliers(const PackedLinear& call, const Outlier* begin, const Outlier* end, float* output,
                  int64_t left, int64_t right) {
  const auto add = [&](int64_t at, auto vectors, auto lanes) ABSA_INLINE_LAMBDA {
    constexpr int kCount = decltype(vectors)::value;
    Vec sums[kCount];
#pragma GCC unroll 8
    for (int v = 0; v < kCount; ++v) sums[v] = lanes.load(output + at + v * kLanes);
    for (const Outlier* each = begin; each != end; ++each) {
      const uint16_t* const weights = call.columns + each->feature * call.units + at;
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) {
        sums[v] += each->value * widen(weights + v * kLanes, lanes.count);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kCount; ++v) lanes.store(output + at + v * kLanes, sums[v]);
  };
  for_blocks<8>((right - left) / kLanes, [&](int64_t first, auto vectors) ABSA_INLINE_LAMBDA {
    add(left + first * kLanes, vectors, Whole{});
  });
  const int rest = (right - left) % kLanes;
  if (rest) add(right - rest, std::integral_constant<int, 1>{}, Part{rest});
}

// One thread's work: blocks of rows, each times some groups of the weight's columns.
class Worker {
 public:
  Worker(const PackedLinear& call, const Matrix& matrix)
      : call_(call),
        matrix_(matrix),
        scratch_((kBlock + kLeastTile) * matrix.pitch() + call.depth) {}

  void run(int64_t first, int64_t count, int64_t begin, int64_t end) {
    if (first != encoded_) encode(encoded_ = first, count);
    float* const output = call_.output + first * call_.units;
    for (int64_t group = begin; group < end; ++group) multiply(group, count, output);
    const int64_t left = begin * kPanel, right = std::min(end * kPanel, call_.units);
    const Outlier* const last = outliers_.data() + outliers_.size();
    for (const Outlier *from = outliers_.data(), *to = from; from != last; from = to) {
      while (to != last && to->row == from->row) ++to;
      add_outliers(call_, from, to, output + from->row * call_.units, left, right);
    }
  }

 private:
  float* operand(int64_t row) const { return scratch_.data + row * matrix_.pitch(); }

  void encode(int64_t first, int64_t count) {
    float* const rest = operand(kBlock + kLeastTile);
    outliers_.clear();
    for (int64_t r = 0; r < count; ++r) {
      const float* const row = call_.input + (first + r) * call_.depth;
      if (call_.columns && split_row(call_, row, r, rest, outliers_)) {
        split_row(call_, rest, r, rest, outliers_);
      }
      matrix_.encode(call_.columns ? rest : row, operand(r));
    }
    for (int64_t r = 0; r < kLeastTile; ++r) matrix_.encode(nullptr, operand(count + r));
  }

  void multiply(int64_t group, int64_t count, float* output) const {
    const int64_t units = call_.units, columns = matrix_.columns(group);
    const int64_t tiles = ceil_div(count, kTileRows);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t first = tile * kTileRows, rows = std::min<int64_t>(count - first, kTileRows);
      float* const to = output + first * units + group * kPanel;
      for (int64_t r = 0; r < rows; ++r) prefetch(to + r * units, columns);
      if (tiles > 2) matrix_.fetch(group + 1, tile, tiles);
      Pair sums[kTileRows];
      const int64_t filled = matrix_.is_exact() ? rows : std::max(rows, kLeastTile);
      matrix_.multiply(0, group, operand(first), filled, sums);
      for_vectors(0, columns, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
        for (int64_t r = 0; r < rows; ++r) lanes.store(to + r * units + j, sums[r][j / kLanes]);
      });
    }
  }

  const PackedLinear& call_;
  const Matrix& matrix_;
  const Scratch scratch_;
  int64_t encoded_ = -1;  // the first row of the block that is in `scratch_`
  std::vector<Outlier> outliers_;
};

void linear(const PackedLinear& call) {
  const Matrix matrix = call.matrix();
  const int threads = threads_for(1.0 * call.rows * call.units * call.depth, call.threads);
  const int64_t tiles = ceil_div(call.rows, kTileRows), groups = matrix.groups();
  const int64_t down = ceil_div(call.rows, kBlock);
  const int64_t across = threads > 1 ? std::min(groups, ceil_div(8 * threads, down)) : 1;
  const auto row = [&](int64_t i) { return std::min(tiles * i / down * kTileRows, call.rows); };
  prefer_huge_pages(call.output, call.rows * call.units * sizeof(float));
  Shares shares(threads, down * across);
  parallel(threads, [&](int thread) {
    Worker worker(call, matrix);
    shares.drain(thread, [&](int64_t task) {
      const int64_t i = task / across, j = task % across;
      worker.run(row(i), row(i + 1) - row(i), groups * j / across, groups * (j + 1) / across);
    });
  });
}

}  // namespace

ABSA_EXPORT Result absa_packed_linear(const PackedLinear* call) {
  if (call->watch && call->is_stale()) return kStale;
  return guarded([&] {
    if (call->rows) linear(*call);
  });
}

}  // namespace absa
