// Backward computes each tile's weights again, and adds its share to the gradients.
//
// Heads that add to the same memory form a unit. When there are too few units for the threads, the
// blocks of keys and of queries are both dealt out into parts. In round r, the task of key part p
// takes query part p + r. No two tasks of a round then write to the same place, so every sum has a
// fixed order and needs no memory of its own.

#include <numeric>

#include "sdpa_overlaps.h"
#include "sdpa_penalties.h"
#include "threads.h"

namespace absa::sdpa {
namespace {

struct Units {
  Units(const TiledBackward& call, const Tiling& tiling) {
    const View& d_bias = call.d_bias;
    sentences = d_bias.data && !d_bias.batch ? call.sentences : 1;
    heads = (d_bias.data && !d_bias.head) || tiling.together > 1 ? call.heads
                                                                 : call.heads / call.groups;
    count = call.sentences / sentences * (call.heads / heads);
    const int64_t threads = tiling.threads, even = threads / std::gcd(count, threads);
    parts = count >= 4 * threads ? 1 : std::min({even, tiling.query_blocks, tiling.key_blocks});
    parts = std::max<int64_t>(parts, 1);
  }

  int64_t sentences, heads;  // in each
  int64_t count, parts;
};

// What backward holds of one head's block of queries.
struct Gradients {
  QuerySide d_output;
  Block d_query;
  float* means;  // of the gradient of each query's weights, under those weights
};

// The gradient of one head's keys or values. Rows that come for the first time are written and not
// added to, which for a few queries is a third less traffic than clearing them all first.
struct KeyGradient {
  void add(const Slice& slice, Range keys, Block from) {
    const bool fresh = keys.begin >= filled;
    fill(slice, fresh ? keys.begin : keys.end);
    fresh ? slice.write(keys, {0, width}, from) : slice.add(keys, {0, width}, from);
    filled = std::max(filled, keys.end);
  }
  void fill(const Slice& slice, int64_t end) {
    slice.clear(Range{0, end}.from(filled), {0, width});
  }

  const View& view;
  int64_t width;
  int64_t filled = 0;  // the rows from here on hold nothing yet
};

class Backward {
 public:
  // `means` is [B, heads, K], and takes them from the first round to the others.
  Backward(const TiledBackward& call, const Tiling& tiling, const Units& units, float* means,
           Arena& arena)
      : call_(call),
        tiling_(tiling),
        units_(units),
        means_(means),
        multiply_(call.rounded, std::max(tiling.block, kTileKeys), tiling.widest, arena),
        heads_(make_heads(tiling, multiply_, arena)),
        overlaps_(tiling, heads_, arena),
        d_key_{call.d_key, call.width},
        d_value_{call.d_value, call.value_width},
        upstream_(arena.take(tiling.block)),
        d_logits_(arena.take(kTileKeys, tiling.block)),
        key_rows_(arena.take(kTileKeys, tiling.widest)),
        query_rows_(arena.take(tiling.block, std::max(call.value_width, kTileKeys))) {
    for (size_t i = 0; i < heads_.size(); ++i) {
      gradients_.push_back({QuerySide(tiling, call.value_width, arena),
                            arena.take(tiling.block, call.width), arena.take(tiling.block)});
    }
  }

  void run(int64_t unit, int64_t part, int64_t round) {
    const int64_t across = call_.heads / units_.heads;
    const int64_t first_sentence = unit / across * units_.sentences;
    const int64_t first_head = unit % across * units_.heads;
    const int64_t step = std::max(call_.heads / call_.groups, tiling_.together);
    for (int64_t b = first_sentence; b < first_sentence + units_.sentences; ++b) {
      for (int64_t h = first_head; h < first_head + units_.heads; h += step) {
        run_heads(b, {h, h + step}, part, round);
      }
    }
  }

 private:
  // The heads share their keys, or go through them together.
  void run_heads(int64_t sentence, Range heads, int64_t part, int64_t round) {
    const int64_t share = call_.heads / call_.groups, parts = units_.parts;
    const bool alone = parts == 1 && heads.size() == share;  // on the whole of one head's keys
    for (KeyGradient* each : {&d_key_, &d_value_}) {
      each->filled = alone ? 0 : call_.keys;
      for (int64_t h = heads.begin; !alone && !round && h < heads.end; h += share) {
        for (int64_t j = part; j < tiling_.key_blocks; j += parts) {
          Slice(each->view, sentence, h / share).clear(tiling_.key_block(j), {0, each->width});
        }
      }
    }
    for (int64_t h = heads.begin; h < heads.end; h += tiling_.together) {
      for (int64_t i = (part + round) % parts; i < tiling_.query_blocks; i += parts) {
        descend(sentence, h, tiling_.query_block(i), part, round == 0);
      }
    }
    for (KeyGradient* each : {&d_key_, &d_value_}) {
      each->fill({each->view, sentence, heads.begin / share}, call_.keys);
    }
  }

  // A block of queries against a part of the keys.
  void descend(int64_t sentence, int64_t first_head, Range block, int64_t part, bool first) {
    const Range columns{0, call_.width};
    bool real = false;
    for (size_t i = 0; i < heads_.size(); ++i) {
      Head& head = heads_[i];
      if ((real = head.select(sentence, first_head + i, block)))
        restore(head, gradients_[i], first);
      if (first) head.slice(call_.d_query).clear(block.from(head.queries.end), columns);
    }
    if (!real) return;
    if (call_.d_penalties) {
      std::copy_n(call_.d_penalties + row_of(heads_[0], tiling_.together), heads_[0].queries.size(),
                  upstream_);
      if (call_.kind == Kind::kAcrossHeads) overlaps_.restore(upstream_);
    }

    for (int64_t j = part; j * kTileKeys < heads_[0].length; j += units_.parts) {
      if (!heads_[0].narrow) look_ahead(heads_[0], j);
      bool any = false;
      for (Head& head : heads_) any = head.weigh(tiling_.key_block(j));
      for (size_t i = 0; any && i < heads_.size(); ++i) {
        find_d_logits(i);
        through_logits(heads_[i], gradients_[i]);
      }
      // Dropout overwrites the weights, which one head's penalty reads of all the others.
      for (size_t i = 0; any && i < heads_.size(); ++i) through_values(heads_[i], gradients_[i]);
    }

    for (size_t i = 0; i < heads_.size(); ++i) {
      const Slice to = heads_[i].slice(call_.d_query);
      const Range queries = heads_[i].queries;
      const Block found = gradients_[i].d_query;
      first ? to.write(queries, columns, found) : to.add(queries, columns, found);
    }
  }

  void look_ahead(const Head& head, int64_t j) {
    const Range keys = tiling_.key_block(j).below(head.length);
    if (!j) head.shared(call_.value, call_.groups).expect(keys, call_.value_width, multiply_.ahead);
    head.shared(call_.d_key, call_.groups).expect(keys, call_.width, multiply_.ahead);
    head.shared(call_.d_value, call_.groups).expect(keys, call_.value_width, multiply_.ahead);
    if ((j + units_.parts) * kTileKeys < head.length)
      return head.expect(tiling_.key_block(j + units_.parts));
    head.slice(call_.d_query).expect(head.queries, call_.width, multiply_.ahead);
    if (tiling_.query_blocks > 1) return;
    head.expect_next(call_.query, call_.width);
    head.expect_next(call_.d_output, call_.value_width);
    head.expect_next(call_.output, call_.value_width);
    head.expect_next(call_.key, call_.width, call_.groups);
  }

  void restore(Head& head, Gradients& own, bool first) {
    const int64_t count = head.queries.size();
    head.for_statistics([&](float* to, const float* saved) { std::copy_n(saved, count, to); });
    clear(own.d_query, count, call_.width);
    if (call_.d_output.data)
      own.d_output.read(head.slice(call_.d_output), head.queries, head.narrow);
    if (first) find_means(head, own);
    if (units_.parts == 1) return;
    float* const handed = means_ + row_of(head, 1);
    first ? std::copy_n(own.means, count, handed) : std::copy_n(handed, count, own.means);
  }

  // Through the output, the mean is d_output · output. Where one key has all the weight, that
  // cancels its gradient exactly, since both are summed in the same order.
  void find_means(Head& head, const Gradients& own) {
    clear({own.means}, 1, head.queries.size());
    if (call_.d_output.data) {
      const Slice output = head.slice(call_.output);
      own.d_output.pairwise(output.borrow(head.queries, call_.value_width, query_rows_), own.means);
    }
    for (int64_t j = 0; call_.d_weights.data && j * kTileKeys < head.length; ++j) {
      if (!head.weigh(tiling_.key_block(j))) continue;
      clear(d_logits_, head.tile.keys.size(), head.tile.columns.end);
      add_d_weights(head);
      head.tile.for_columns([&](int64_t column) {
        Vec sum{};
        for (int64_t i = 0; i < head.tile.keys.size(); ++i) {
          sum += load(head.softmax.weights[i] + column) * load(d_logits_[i] + column);
        }
        store(own.means + column, load(own.means + column) + sum);
      });
    }
  }

  // What arrives for a masked weight may be anything.
  void add_d_weights(const Head& head) const {
    const Tile& tile = head.tile;
    const Block weights = head.softmax.weights.at(0, tile.columns.begin);
    const Block to = d_logits_.at(0, tile.columns.begin);
    head.slice(call_.d_weights).read(head.tile_queries(), tile.keys, query_rows_);
    for_columns(query_rows_, tile.columns.size(), tile.keys.size(),
                [=](int64_t key, int64_t column, Vec gradient) ABSA_INLINE_LAMBDA {
                  const Vec counted = load(weights[key] + column) == 0 ? Vec{} : gradient;
                  store(to[key] + column, load(to[key] + column) + counted);
                });
  }

  // First the gradient g of the weights α, and from it that of the logits: α (g − mean).
  void find_d_logits(int64_t index) {
    const Head& head = heads_[index];
    const Gradients& own = gradients_[index];
    const Tile& tile = head.tile;
    const int64_t keys = tile.keys.size();
    if (call_.d_output.data) {
      const Block values =
          head.rows_of(head.shared(call_.value, call_.groups), call_.value_width, key_rows_);
      own.d_output.against(multiply_, tile, values, {d_logits_, float(call_.keep_scale)});
      head.drop(d_logits_);
    } else {
      clear(d_logits_, keys, tile.columns.end);
    }
    if (call_.d_weights.data) add_d_weights(head);

    tile.for_columns([&](int64_t column) {
      const Block weights = head.softmax.weights.at(0, column), g = d_logits_.at(0, column);
      const Vec mean = load(own.means + column);
      for (int64_t i = 0; i < keys; ++i) store(g[i], load(weights[i]) * (load(g[i]) - mean));
    });
    if (!call_.d_penalties) return;
    if (call_.kind == Kind::kAcrossHeads) overlaps_.add_slopes(index, d_logits_);
    with_penalty(call_.kind,
                 [&](auto penalty) { add_slopes<decltype(penalty)>(head, upstream_, d_logits_); });
  }

  void through_logits(const Head& head, const Gradients& own) {
    const Tile& tile = head.tile;
    const int64_t first = tile.columns.begin, keys = tile.keys.size(),
                  queries = tile.columns.size();
    const Block d_logits = d_logits_.at(0, first);
    const float scale = call_.scale;
    if (call_.d_query.data) {
      multiply_({queries, call_.width, keys}, transposed(d_logits), head.keys,
                added_to(own.d_query.at(first, 0), scale));
    }
    add_to_keys(head, d_key_, d_logits, head.query.rows(), scale);
    if (call_.d_bias.data) add_to_bias(head, d_logits);
  }

  void through_values(const Head& head, const Gradients& own) {
    if (!call_.d_value.data || !call_.d_output.data) return;
    head.drop(head.softmax.weights);
    add_to_keys(head, d_value_, head.softmax.weights.at(0, head.tile.columns.begin),
                own.d_output.rows(), call_.keep_scale);
  }

  // to[keys] += factor · tile · rows[queries]
  void add_to_keys(const Head& head, KeyGradient& to, Block tile, Block rows, float factor) {
    if (!to.view.data) return;
    const auto [keys, columns] = head.tile;
    multiply_({keys.size(), to.width, columns.size()}, as_is(tile), rows.at(columns.begin, 0),
              {key_rows_, factor});
    to.add(head.shared(to.view, call_.groups), keys, key_rows_);
  }

  void add_to_bias(const Head& head, Block d_logits) const {
    const Range keys = head.tile.keys;
    Range queries = head.tile_queries();
    copy_transposed(d_logits, keys.size(), queries.size(), query_rows_);
    if (!call_.d_bias.row) {  // the queries share it, and adding them up here loses fewer digits
      for (int64_t j = 0; j < keys.size(); j += kLanes) {
        Vec sum{};
        for (int64_t i = 0; i < queries.size(); ++i) sum += load(query_rows_[i] + j);
        store(query_rows_[0] + j, sum);
      }
      queries = {0, 1};
    }
    head.slice(call_.d_bias).add(queries, keys, query_rows_);
  }

  // Of the head's first query, in [B, heads / together, K].
  int64_t row_of(const Head& head, int64_t together) const {
    return (head.sentence * call_.heads + head.index) / together * call_.queries +
           head.queries.begin;
  }

  const TiledBackward& call_;
  const Tiling& tiling_;
  const Units& units_;
  float* const means_;
  Multiplier multiply_;
  std::vector<Head> heads_;
  std::vector<Gradients> gradients_;
  const Overlaps overlaps_;
  KeyGradient d_key_, d_value_;
  float* const upstream_;  // the gradient of each query's penalty
  const Block d_logits_;
  const Block key_rows_, query_rows_;  // spare, with a row for each key or query of a tile
};

}  // namespace

Result absa_sdpa_backward(const TiledBackward* call) {
  if (!call->sentences || !call->heads) return kSuccess;
  return guarded([&] {
    const Tiling tiling(*call, 3);
    const Units units(*call, tiling);
    const Handover means(units.parts > 1 ? call->sentences * call->heads * call->queries : 0);
    Rounds rounds(tiling.threads, units.count * units.parts);
    parallel(tiling.threads, [&](int thread) {
      const auto work = [&](Backward& backward) {
        for (int64_t round = 0; round < units.parts; ++round) {
          rounds.run(thread, round, [&](int64_t task) {
            backward.run(task / units.parts, task % units.parts, round);
          });
        }
      };
      with_worker<Backward>(work, *call, tiling, units, means.data);
    });
  });
}

}  // namespace absa::sdpa
