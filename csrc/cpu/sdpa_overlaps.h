// Orthogonal across heads: for each query, the norm of G − I, where G[a, b] = Σ αₐ α_b over the
// keys is how much two heads overlap. It works on the true weights of all heads in one tile.
#pragma once

#include "sdpa_head.h"

namespace absa::sdpa {

class Overlaps {
 public:
  Overlaps(const Tiling& tiling, const std::vector<Head>& heads, Arena& arena);

  // Forward: `clear`, then `add_tile` for each tile, then `finish`, which also saves G.
  void clear() const;
  void add_tile() const;
  void finish(float* penalties) const;

  // Backward: `restore` with the gradient of each query's value, then `add_slopes` for each tile.
  void restore(const float* upstream) const;
  void add_slopes(int64_t head, Block d_logits) const;

 private:
  float* pair(int64_t a, int64_t b) const { return pairs_[a * count_ + b]; }
  Vec excess(int64_t a, int64_t b, int64_t column) const;
  Vec norm(int64_t column) const;

  const std::vector<Head>& heads_;
  const int64_t count_;
  const Block pairs_;  // [heads · heads, queries]: G, or in backward the derivative by it
};

}  // namespace absa::sdpa
