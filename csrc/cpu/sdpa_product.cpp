#include "sdpa_product.h"

namespace absa::sdpa {
namespace {

template <class Format, int Rows, int Vectors>
ABSA_INLINE void multiply_in_registers(int64_t words, Left left, Block right, Target target) {
  Vec sums[Rows][Vectors] = {};
  int64_t offsets[Rows];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) offsets[r] = r ? opaque(r * left.row_step) : 0;
#pragma GCC unroll 2
  for (; words > 0; --words, left.data += left.depth_step, right.data += right.pitch) {
#pragma GCC unroll 2
    for (int p = 0; p < Format::kPlanes; ++p) {
      Vec columns[Vectors];
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        columns[v] = Format::weight_plane(load(right.data + v * kLanes), p);
      }
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const Vec word = Format::row_plane(broadcast(left.data + offsets[r]), p);
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = Format::multiply_add(sums[r][v], word, columns[v]);
        }
      }
    }
  }
  const auto finish = [&](auto adds) ABSA_INLINE_LAMBDA {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i) {
      float* const to = target.block[i / Vectors] + i % Vectors * kLanes;
      const Vec product = target.factor * sums[i / Vectors][i % Vectors];
      store(to, adds ? load(to) + product : product);
    }
  };
  target.adds ? finish(std::true_type{}) : finish(std::false_type{});
}

// `tiles` times `Rows` rows, against a strip of columns that stays in L1.
template <class Format, int Rows, int Vectors>
__attribute__((noinline)) void multiply_strip(int64_t tiles, int64_t words, Left left, Block right,
                                              Target target, Lookahead& ahead) {
  for (; tiles > 0; --tiles) {
    ahead.fetch(words * Rows * Vectors / 48);  // a line in 24 cycles
    multiply_in_registers<Format, Rows, Vectors>(words, left, right, target);
    left.data += Rows * left.row_step, target.block = target.block.at(Rows, 0);
  }
}

template <class Format, int MostRows = 6, int MostVectors = kRegisters / 8>
void multiply_in_strips(Shape shape, Left left, Block right, Target target, Lookahead& ahead) {
  // The rows are cut evenly: `taller` tiles have one row more than the others.
  const int64_t tiles = ceil_div(shape.rows, MostRows);
  const int64_t height = shape.rows / tiles, taller = shape.rows % tiles;
  for_blocks<MostVectors>(ceil_div(shape.columns, kLanes), [&](int64_t vector, auto vectors) {
    const auto run = [&](int64_t first, int64_t count, int64_t rows) {
      const Left from{left.data + first * left.row_step, left.row_step, left.depth_step};
      const Target to{target.block.at(first, vector * kLanes), target.factor, target.adds};
      with_constant<MostRows>(rows, [&](auto constant) {
        multiply_strip<Format, constant, decltype(vectors)::value>(
            count, shape.depth, from, right.at(0, vector * kLanes), to, ahead);
      });
    };
    if (taller) run(0, taller, height + 1);
    run(taller * (height + 1), tiles - taller, height);
  });
}

// Word k of a column holds its rows k and k + words.
template <class Format>
Block join_rows(Block from, int64_t depth, int64_t columns, float* spare) {
  const Block to{spare, pitch_of(columns)};
  const int64_t words = words_of<Format>(depth);
  for (int64_t k = 0; k < words; ++k) {
    const float* const second = k + words < depth ? from[k + words] : nullptr;
    for (int64_t j = 0; j < columns; j += kLanes) {
      store(to[k] + j, Format::join({load(from[k] + j), load_or_zero(second, j, Whole{})}));
    }
  }
  return to;
}

// Word k of a row holds its columns k and k + words.
template <class Format>
Block join_columns(Block from, int64_t rows, int64_t depth, float* spare) {
  const Block to{spare, pitch_of(words_of<Format>(depth))};
  for (int64_t i = 0; i < rows; ++i) {
    for_words<Format>(depth, values_of(from[i]),
                      [=](int64_t k, Vec words) ABSA_INLINE_LAMBDA { store(to[i] + k, words); });
  }
  return to;
}

}  // namespace

Multiplier::Multiplier(bool rounded, int64_t side, int64_t widest, Arena& arena)
    : rounded_(rounded) {
  if (!rounded) return;
  const int64_t size = pitch_of(side) * pitch_of(std::max(side, widest));
  left_words_ = arena.take(size), right_words_ = arena.take(size);
}

template <class Format>
void Multiplier::round_and_multiply(Shape shape, Left left, Block right, Target target) {
  const auto [rows, columns, depth] = shape;
  float* const data = const_cast<float*>(left.data);
  if (left.depth_step == 1) {
    left = as_is(join_columns<Format>({data, left.row_step}, rows, depth, left_words_));
  } else {
    left = transposed(join_rows<Format>({data, left.depth_step}, depth, rows, left_words_));
  }
  right = join_rows<Format>(right, depth, columns, right_words_);
  multiply_in_strips<Format>({rows, columns, words_of<Format>(depth)}, left, right, target, ahead);
}

void Multiplier::operator()(Shape shape, Left left, Block right, Target target) {
  constexpr int64_t kWorthRounding = 16;
  if (shape.rows == 1) {  // which needs more vectors to keep enough multiply-adds in flight
    multiply_in_strips<Float32, 1, 8>(shape, left, right, target, ahead);
  } else if (!rounded_ || std::min(shape.rows, shape.depth) < kWorthRounding) {
    multiply_in_strips<Float32>(shape, left, right, target, ahead);
  } else if (has_bfloat16_dots()) {
    round_and_multiply<Bfloat16Dots>(shape, left, right, target);
  } else {  // only tests ask for this
    round_and_multiply<Bfloat16>(shape, left, right, target);
  }
}

void dots(Shape shape, Block a, Block b, Target target) {
  for (int64_t first = 0; first < shape.rows; first += 4) {
    const float* rows[4];  // the last is repeated, so every row is summed in the same order
    for (int i = 0; i < 4; ++i) rows[i] = a[std::min(first + i, shape.rows - 1)];
    for (int64_t j = 0; j < shape.columns; ++j) {
      Vec totals[4] = {};
      for (int64_t k = 0; k < shape.depth; k += kLanes) {
        const Vec other = load(b[j] + k);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) totals[i] += load(rows[i] + k) * other;
      }
      const Quad found = target.factor * sums(totals);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        if (first + i < shape.rows) target.block[first + i][j] = found[i];
      }
    }
  }
}

}  // namespace absa::sdpa
