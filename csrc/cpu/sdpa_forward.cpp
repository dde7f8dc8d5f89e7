// A task takes a block of queries through all the keys, with an online softmax.

#include "sdpa_overlaps.h"
#include "sdpa_penalties.h"
#include "threads.h"

namespace absa::sdpa {
namespace {

class Forward {
 public:
  Forward(const TiledForward& call, const Tiling& tiling, Arena& arena)
      : call_(call),
        tiling_(tiling),
        multiply_(call.rounded, std::max(tiling.block, kTileKeys), tiling.widest, arena),
        heads_(make_heads(tiling, multiply_, arena)),
        overlaps_(tiling, heads_, arena),
        values_(arena.take(kTileKeys, call.value_width)),
        output_(arena.take(tiling.block, call.value_width)),
        weights_(call.weights.data ? arena.take(tiling.block, kTileKeys) : Block{}) {}

  void run(int64_t sentence, int64_t first_head, Range block) {
    bool real = false;
    for (size_t i = 0; i < heads_.size(); ++i) {
      Head& head = heads_[i];
      if ((real = head.select(sentence, first_head + i, block))) attend(head), finish(head);
      const Range padding = block.from(head.queries.end);
      head.slice(call_.output).clear(padding, {0, call_.value_width});
      head.slice(call_.weights).clear(padding, {0, call_.keys});
      if (call_.penalties) std::fill_n(penalties(head) + head.queries.size(), padding.size(), 0.f);
    }
    if (real && (call_.weights.data || call_.kind == Kind::kAcrossHeads)) revisit();
  }

 private:
  void attend(Head& head) {
    const Softmax& softmax = head.softmax;
    const Slice values = head.shared(call_.value, call_.groups);
    clear(output_, head.queries.size(), call_.value_width);
    clear({head.sums}, 1, head.queries.size());

    for (int64_t j = 0; j * kTileKeys < head.length; ++j) {
      if (!head.narrow) look_ahead(head, j);
      if (!head.visit(tiling_.key_block(j))) continue;
      const Tile& tile = head.tile;
      softmax.advance(tile);
      if (head.teacher) head.teacher->advance(tile);
      with_penalty(call_.kind, [&](auto penalty) { carry_through<decltype(penalty)>(head); });
      head.drop(softmax.weights);

      const int64_t first = tile.columns.begin;
      if (j) scale_output(tile.columns, softmax.decay);
      multiply_({tile.columns.size(), call_.value_width, tile.keys.size()},
                transposed(softmax.weights.at(0, first)),
                head.rows_of(values, call_.value_width, values_), added_to(output_.at(first, 0)));
    }
  }

  void look_ahead(const Head& head, int64_t j) {
    if (!j)
      head.shared(call_.value, call_.groups)
          .expect(tiling_.key_block(0).below(head.length), call_.value_width, multiply_.ahead);
    if ((j + 1) * kTileKeys < head.length) return head.expect(tiling_.key_block(j + 1));
    head.slice(call_.output).expect(head.queries, call_.value_width, multiply_.ahead);
    if (tiling_.query_blocks > 1) return;
    head.expect_next(call_.query, call_.width);
    head.expect_next(call_.key, call_.width, call_.groups);
  }

  void scale_output(Range rows, const float* factors) const {
    const int64_t width = call_.value_width;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const float factor = factors[i];
      if (factor == 1) continue;
      float* const row = output_[i];
      for (int64_t j = 0; j < width; j += kLanes) store(row + j, factor * load(row + j));
    }
  }

  void finish(const Head& head) const {
    const Softmax& softmax = head.softmax;
    const int64_t count = head.queries.size();
    for (int64_t i = 0; i < count; i += kLanes) {
      store(softmax.decay + i, float(call_.keep_scale) * reciprocal(load(softmax.total + i)));
    }
    scale_output({0, count}, softmax.decay);
    head.slice(call_.output).write(head.queries, {0, call_.value_width}, output_);

    with_penalty(call_.kind, [&](auto penalty) {
      float* const values = penalties(head);
      for (int64_t i = 0; i < count; ++i) {
        const float total = softmax.total[i], teacher = head.teacher ? head.teacher->total[i] : 0;
        const Finished found =
            total == 0 ? Finished{} : penalty.finish(head.sums[i], total, teacher);
        values[i] = found.value, head.sums[i] = found.mean;
      }
    });
    if (!call_.statistics) return;
    head.for_statistics([&](float* own, float* saved) { std::copy_n(own, count, saved); });
  }

  // The true weights are known only after the last tile, so whatever needs them goes again.
  void revisit() {
    const bool compares = call_.kind == Kind::kAcrossHeads;
    if (compares) overlaps_.clear();
    for (int64_t j = 0; j < tiling_.key_blocks; ++j) {
      const Range keys = tiling_.key_block(j);
      bool any = false;
      for (Head& head : heads_) {
        any = head.weigh(keys);
        if (call_.weights.data) write_weights(head, keys, any);
      }
      if (any && compares) overlaps_.add_tile();
    }
    if (compares) overlaps_.finish(penalties(heads_[0]));
  }

  void write_weights(const Head& head, Range keys, bool any) const {
    const Tile& tile = head.tile;
    const Slice to = head.slice(call_.weights);
    if (tile.columns.begin || tile.keys.size() < keys.size()) to.clear(head.queries, keys);
    if (!any) return;
    copy_transposed(head.softmax.weights.at(0, tile.columns.begin), tile.keys.size(),
                    tile.columns.size(), weights_);
    to.write(head.tile_queries(), tile.keys, weights_);
  }

  float* penalties(const Head& head) const {
    const int64_t row = (head.sentence * call_.heads + head.index) / tiling_.together;
    return call_.penalties + row * call_.queries + head.queries.begin;
  }

  const TiledForward& call_;
  const Tiling& tiling_;
  Multiplier multiply_;
  std::vector<Head> heads_;
  const Overlaps overlaps_;
  const Block values_, output_, weights_;
};

}  // namespace

Result absa_sdpa_forward(const TiledForward* call) {
  if (!call->sentences || !call->heads) return kSuccess;
  return guarded([&] {
    const Tiling tiling(*call, 2);
    const int64_t blocks = tiling.query_blocks;
    Shares shares(tiling.threads, call->sentences * call->heads / tiling.together * blocks);
    parallel(tiling.threads, [&](int thread) {
      const auto work = [&](Forward& forward) {
        shares.drain(thread, [&](int64_t task) {
          const int64_t head = task / blocks * tiling.together;
          // The last queries go first, since under a causal mask they take longest.
          const Range block = tiling.query_block(blocks - 1 - task % blocks);
          forward.run(head / call->heads, head % call->heads, block);
        });
      };
      with_worker<Forward>(work, *call, tiling);
    });
  });
}

}  // namespace absa::sdpa
