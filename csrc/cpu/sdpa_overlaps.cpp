#include "sdpa_overlaps.h"

#include <cmath>

namespace absa::sdpa {

Overlaps::Overlaps(const Tiling& tiling, const std::vector<Head>& heads, Arena& arena)
    : heads_(heads), count_(heads.size()), pairs_(arena.take(count_ * count_, tiling.block)) {}

void Overlaps::clear() const { sdpa::clear(pairs_, count_ * count_, heads_[0].queries.size()); }

void Overlaps::add_tile() const {
  const Tile& tile = heads_[0].tile;
  const int64_t keys = tile.keys.size(), pitch = heads_[0].softmax.weights.pitch;
  tile.for_columns([&](int64_t column) {
    for (int64_t a = 0; a < count_; ++a) {
      const float* const own = heads_[a].softmax.weights.data + column;
      for_blocks<6>(a + 1, [&](int64_t first, auto block) {  // the lower triangle
        constexpr int kBlock = block;
        const float* others[kBlock];
        for (int i = 0; i < kBlock; ++i)
          others[i] = heads_[first + i].softmax.weights.data + column;
        Vec sums[kBlock] = {};
        for (int64_t at = 0; at < keys * pitch; at += pitch) {
#pragma GCC unroll 6
          for (int i = 0; i < kBlock; ++i) sums[i] += load(own + at) * load(others[i] + at);
        }
#pragma GCC unroll 6
        for (int i = 0; i < kBlock; ++i) {
          float* const to = pair(a, first + i) + column;
          store(to, load(to) + sums[i]);
        }
      });
    }
  });
}

// Of G over I. A head that attends to nothing has no row in either.
Vec Overlaps::excess(int64_t a, int64_t b, int64_t column) const {
  const Vec overlap = load(pair(a, b) + column);
  return a != b ? overlap : overlap == 0 ? overlap : overlap - 1;
}

Vec Overlaps::norm(int64_t column) const {
  Vec squares{};
  for (int64_t a = 0; a < count_; ++a) {
    Vec row{};
    for (int64_t b = 0; b < count_; ++b) row += excess(a, b, column) * excess(a, b, column);
    squares += row;
  }
  for (int i = 0; i < kLanes; ++i) squares[i] = std::sqrt(squares[i]);
  return squares;
}

void Overlaps::finish(float* penalties) const {
  const int64_t queries = heads_[0].queries.size();
  for (int64_t a = 0; a < count_; ++a) {
    for (int64_t b = 0; b < count_; ++b) {
      if (b > a) std::copy_n(pair(b, a), round_up(queries, kLanes), pair(a, b));
      if (heads_[a].call.statistics) std::copy_n(pair(a, b), queries, heads_[a].statistics(2 + b));
    }
  }
  for_vectors(0, queries,
              [&](int64_t column, auto lanes) { lanes.store(penalties + column, norm(column)); });
}

// By αₐ the derivative is Σ_b W[a, b] α_b, for W = 2 (G − I) / norm. Its mean under αₐ is Σ_b W G.
void Overlaps::restore(const float* upstream) const {
  const int64_t queries = heads_[0].queries.size();
  for (int64_t a = 0; a < count_; ++a) {
    for (int64_t b = 0; b < count_; ++b)
      std::copy_n(heads_[a].statistics(2 + b), queries, pair(a, b));
  }
  for (int64_t column = 0; column < queries; column += kLanes) {
    const Vec factor = 2 * load(upstream + column) * reciprocal(norm(column));
    for (int64_t a = 0; a < count_; ++a) {
      Vec mean{};
      for (int64_t b = 0; b < count_; ++b) {
        const Vec slope = factor * excess(a, b, column);
        mean += slope * load(pair(a, b) + column);
        store(pair(a, b) + column, slope);
      }
      store(heads_[a].sums + column, mean);
    }
  }
}

void Overlaps::add_slopes(int64_t a, Block d_logits) const {
  const Head& head = heads_[a];
  head.tile.for_columns([&](int64_t column) {
    for_blocks<8>(head.tile.keys.size(), [&](int64_t first, auto block) {
      constexpr int kBlock = block;
      Vec sums[kBlock] = {};
      for (int64_t b = 0; b < count_; ++b) {
        const Vec slope = load(pair(a, b) + column);
        const Block weights = heads_[b].softmax.weights.at(first, column);
#pragma GCC unroll 8
        for (int i = 0; i < kBlock; ++i) sums[i] += slope * load(weights[i]);
      }
      const Vec mean = load(head.sums + column);
#pragma GCC unroll 8
      for (int i = 0; i < kBlock; ++i) {
        float* const to = d_logits[first + i] + column;
        store(to, load(to) + load(head.softmax.weights[first + i] + column) * (sums[i] - mean));
      }
    });
  });
}

}  // namespace absa::sdpa
