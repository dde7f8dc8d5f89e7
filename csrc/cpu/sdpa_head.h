// One head's block of queries on its way through the keys, as forward and backward both see it.
#pragma once

#include <optional>
#include <vector>

#include "activations.h"
#include "sdpa_product.h"

namespace absa::sdpa {

constexpr int64_t kTileKeys = 64;

// How a call is cut up.
struct Tiling {
  // `copies` is how many rows of the operands a worker holds for each query.
  Tiling(const Tiled& call, int copies);

  Range query_block(int64_t i) const {
    return Range{i * block, (i + 1) * block}.below(call.queries);
  }
  Range key_block(int64_t j) const {
    return Range{j * kTileKeys, (j + 1) * kTileKeys}.below(call.keys);
  }

  const Tiled& call;
  int64_t together;  // the heads that go through the keys side by side
  int64_t block;     // queries, in whole vectors
  int64_t query_blocks, key_blocks;
  int64_t widest;
  int threads;
};

// The part of a tile that is worked on. Row i of its blocks belongs to key keys.begin + i.
struct Tile {
  Range keys;
  Range columns;  // the queries, counted from the block's first; they begin on a whole vector

  // Calls body(column) for each vector of queries.
  template <class Body>
  ABSA_INLINE void for_columns(Body body) const {
    for (int64_t column = columns.begin; column < columns.end; column += kLanes) body(column);
  }
};

// The block's rows of an operand that the keys or the values are multiplied with.
class QuerySide {
 public:
  QuerySide(const Tiling& tiling, int64_t width, Arena& arena);

  void read(const Slice& slice, Range queries, bool narrow);

  // target[key, query] = keys[key] · rows[query]
  void against(Multiplier& multiply, const Tile& tile, Block keys, Target target) const;

  // to[query] = others[query] · rows[query], with the very bits that `against` would give.
  void pairwise(Block others, float* to) const;

  Block rows() const { return rows_; }

 private:
  int64_t width_, count_ = 0;
  bool narrow_ = false;
  Block rows_, columns_;  // [queries, width], and its transpose unless narrow
};

// A softmax over the keys, which sees them a tile at a time.
struct Softmax {
  Softmax(const Tiling& tiling, Arena& arena);

  // Takes in the tile's logits. `weights` get exp(logit − largest).
  void advance(const Tile& tile) const;

  // After the last tile, `weights` get the true weights.
  void normalise(const Tile& tile) const;

  Block logits, weights;
  float *largest, *total;  // for each query, so far
  // What the last tile did to the earlier ones: their logits fell by `shift` against the largest,
  // so their exponentials were multiplied by `decay`, and now add up to `carried`.
  float *shift, *decay, *carried;
};

// A tile of the bias and the mask together.
class Masks {
 public:
  Masks(const Tiling& tiling, Arena& arena);

  // Returns the smallest run of `keys` outside which all is masked.
  Range read(int64_t sentence, int64_t head, Range queries, Range keys);
  void apply(const Tile& tile, Block logits) const;

 private:
  const Tiled& call_;
  Block bias_, spare_;  // [queries, keys]
  int64_t rows_ = 0;    // 1 if all queries share it, and 0 if it changes nothing
  int64_t first_key_ = 0;
};

class Head {
 public:
  Head(const Tiling& tiling, Multiplier& multiply, Arena& arena);

  // Starts on the real queries of a block, and returns whether there are any.
  bool select(int64_t sentence, int64_t index, Range block);

  // Fills the logits for those of the keys that count, and returns whether there are any.
  bool visit(Range block);

  // Fills the true weights too.
  bool weigh(Range block);

  // Has the keys and values of a later tile fetched.
  void expect(Range block) const;

  // Has the next head's part of a view fetched. That head comes next if it has only one block.
  void expect_next(const View& view, int64_t width, int64_t groups = 0) const;

  // Zeroes what dropout takes from the tile.
  void drop(Block block) const;

  // The tile's rows of the keys or the values, in `spare` or where they lie.
  Block rows_of(const Slice& slice, int64_t width, Block spare) const;

  Slice slice(const View& view) const { return {view, sentence, index}; }
  Slice shared(const View& view, int64_t groups) const {
    return {view, sentence, index / (call.heads / groups)};
  }

  // This block's part of a row of the statistics.
  float* statistics(int64_t row) const {
    const int64_t rows = (sentence * call.heads + index) * call.statistics_rows + row;
    return call.statistics + rows * call.queries + queries.begin;
  }

  // Calls body(own, saved) for each row of them that is not the overlaps'.
  template <class Body>
  void for_statistics(Body body) const {
    body(softmax.largest, statistics(0)), body(softmax.total, statistics(1));
    if (teacher) {
      body(teacher->largest, statistics(2)), body(teacher->total, statistics(3));
    } else if (call.kind != Kind::kNone && call.kind != Kind::kAcrossHeads) {
      body(sums, statistics(2));
    }
  }

  Range tile_queries() const { return queries.from(queries.begin + tile.columns.begin); }

  const Tiled& call;
  int64_t sentence = 0, index = 0, length = 0;
  Range queries{};
  bool narrow = false;  // whether the sentence has too few queries to be worth the lanes
  Tile tile{};
  QuerySide query;
  Block keys;  // the tile's
  Softmax softmax;
  std::optional<Softmax> teacher;
  float *positions, *sums;  // for each query: where it lies, and what its penalty carries

 private:
  void mask(Block logits) const;

  Multiplier& multiply_;
  std::optional<QuerySide> teacher_query_;
  Masks masks_;
  Block spare_keys_;
  float* hashes_;  // of each query, for dropout
};

std::vector<Head> make_heads(const Tiling& tiling, Multiplier& multiply, Arena& arena);

// For each lane: 1 / total, or 0 for a query that attends to nothing.
ABSA_INLINE Vec reciprocal(Vec total) { return total == 0 ? Vec{} : 1 / total; }

}  // namespace absa::sdpa
