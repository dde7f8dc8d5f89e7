// A linear layer on a packed weight. Not one bit of a row's result depends on the other rows.

#include "memory.h"
#include "nonlinearity.h"
#include "outliers.h"
#include "packed.h"
#include "packed_sparse.h"
#include "threads.h"

namespace absa {

ABSA_STRUCT(PackedLinear, : Packed {
  int64_t rows, threads;
  int64_t watch;            // whether to return kStale, and do nothing, if a sample has changed
  int64_t skips_zeros;      // whether it may: the panels are float32, and all finite
  Nonlinearity activation;  // of the output
  const uint16_t* columns;  // [depth, units]: for int8, the weight in bfloat16
  const float* input;       // [rows, depth]
  float* output;            // [rows, units]
})

namespace {

constexpr int64_t kBlockTiles = 32;  // the most that share one reading of the weights

// A smaller tile would add in another order, so it is filled up with zeros.
constexpr int64_t kLeastTile = kTileRows / 2 + 1;

// One thread's work: blocks of rows, each times some groups of the weight's columns.
class Worker {
 public:
  Worker(const PackedLinear& call, const Matrix& matrix, int64_t most_rows)
      : call_(call),
        matrix_(matrix),
        scratch_((most_rows + kLeastTile) * matrix.pitch() + call.depth),
        outliers_(call.columns, call.scales, call.depth, call.units) {}

  void run(int64_t first, int64_t count, int64_t begin, int64_t end) {
    const float* const input = call_.input + first * call_.depth;
    float* const output = call_.output + first * call_.units;
    if (call_.skips_zeros && is_sparse(matrix_, input, count)) {
      multiply_sparse(matrix_, input, count, begin, end, {output, call_.units});
      return finish(output, count, begin, end);
    }
    if (first != encoded_) encode(input, count), encoded_ = first;
    // A strip of the output is finished while it is still in L2.
    const int64_t strip = std::max<int64_t>(kCacheFloats / 4 / (count * kPanel), 6);
    for (int64_t left = begin; left < end; left += strip) {
      const int64_t right = std::min(left + strip, end);
      for (int64_t group = left; group < right; ++group) multiply(group, count, output);
      finish(output, count, left, right);
    }
  }

 private:
  float* operand(int64_t row) const { return scratch_.data + row * matrix_.pitch(); }

  void encode(const float* row, int64_t count) {
    float* const rest = operand(count + kLeastTile);
    outliers_.clear();
    for (int64_t r = 0; r < count; ++r, row += call_.depth) {
      if (call_.columns) outliers_.split(row, rest);
      matrix_.encode(call_.columns ? rest : row, operand(r));
    }
    for (int64_t r = 0; !matrix_.is_exact() && r < kLeastTile; ++r) {
      matrix_.encode(nullptr, operand(count + r));
    }
  }

  void multiply(int64_t group, int64_t count, float* output) const {
    const int64_t units = call_.units, columns = matrix_.columns(group);
    const int64_t tiles = ceil_div(count, kTileRows);
    Matrix::Fetcher next(matrix_, group + 1, tiles);
    for (int64_t first = 0; first < count; first += kTileRows) {
      const int64_t rows = std::min<int64_t>(count - first, kTileRows);
      const int64_t filled = matrix_.is_exact() ? rows : std::max(rows, kLeastTile);
      const Matrix::Sums to{output + first * units + group * kPanel, units};
      for (int64_t r = 0; r < rows; ++r) prefetch(to[r], columns);
      if (tiles > 2) next.fetch();
      if (columns == kPanel && filled == rows) {
        matrix_.multiply(0, group, operand(first), rows, to);
        continue;
      }
      Pair sums[kTileRows];
      matrix_.multiply(0, group, operand(first), filled, sums);
      for_vectors(0, columns, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
        for (int64_t r = 0; r < rows; ++r) lanes.store(to[r] + j, sums[r][j / kLanes]);
      });
    }
  }

  void finish(float* row, int64_t count, int64_t begin, int64_t end) const {
    const int64_t left = begin * kPanel, right = std::min(end * kPanel, call_.units);
    for (int64_t r = 0; r < count; ++r, row += call_.units) {
      if (call_.columns) outliers_.add(r, row, left, right);
      activate(call_.activation, row + left, row + left, right - left);
    }
  }

  const PackedLinear& call_;
  const Matrix& matrix_;
  const Scratch scratch_;
  Outliers outliers_;
  int64_t encoded_ = -1;  // the first row of the block that is in `scratch_`
};

void linear(const PackedLinear& call) {
  const Matrix matrix = call.matrix();
  const int threads = threads_for(1.0 * call.rows * call.units * call.depth, call.threads);
  const int64_t tiles = ceil_div(call.rows, kTileRows), groups = matrix.groups();
  // Threads that have blocks of their own encode no row twice, but each reads all the weights.
  int64_t down = ceil_div(tiles, kBlockTiles);
  if (tiles >= 2 * threads && (call.rows >= call.units || 2 * down > threads + 1))
    down = round_up(down, threads);
  down = std::min(down, tiles);
  const int64_t strips = ceil_div(groups, kSparseGroups);
  const int64_t across = threads > 1 ? std::min(strips, ceil_div(8 * threads, down)) : 1;
  const auto row = [&](int64_t i) { return std::min(tiles * i / down * kTileRows, call.rows); };
  const auto group = [&](int64_t j) {
    return std::min(strips * j / across * kSparseGroups, groups);
  };
  prefer_huge_pages(call.output, call.rows * call.units * sizeof(float));
  Shares shares(threads, down * across);
  parallel(threads, [&](int thread) {
    Worker worker(call, matrix, ceil_div(tiles, down) * kTileRows);
    shares.drain(thread, [&](int64_t task) {
      const int64_t i = task / across, j = task % across;
      worker.run(row(i), row(i + 1) - row(i), group(j), group(j + 1));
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
