#include "sdpa_head.h"

#include "threads.h"

namespace absa::sdpa {
namespace {

constexpr int64_t kMostQueries = 128, kNarrow = 4;
constexpr float kLowest = std::numeric_limits<float>::lowest();

ABSA_INLINE Vec larger(Vec a, Vec b) { return a > b ? a : b; }

// Clang would make this a masked store, which takes AMD's cores five times as long.
ABSA_INLINE void overwrite(float* to, Ints where, Vec x) {
  store(to, where ? x : in_register(load(to)));
}

ABSA_INLINE Bits lane_numbers() {
  Bits lanes;
  for (int i = 0; i < kLanes; ++i) lanes[i] = i;
  return lanes;
}

// `_mixed` and `_hashed` in absa_kernels/ops/sdpa/reference.py.
ABSA_INLINE Bits mixed(Bits x) {
  x *= 0x85ebca6bu;
  return (x ^ x >> 13) * 0xc2b2ae35u;
}

// Hashes `count` consecutive numbers.
void hash(uint32_t first, int64_t count, float* to) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Bits x = lane_numbers() + uint32_t(first + i);
    x = mixed(x ^ x >> 16);
    store(to + i, x ^ x >> 16);
  }
}

}  // namespace

Tiling::Tiling(const Tiled& call, int copies) : call(call) {
  together = call.kind == Kind::kAcrossHeads ? call.heads : 1;
  widest = std::max({call.width, call.value_width, call.teacher_width});
  const int64_t problems = call.sentences * call.heads;
  threads = threads_for(1.0 * problems * std::max(call.queries, kNarrow) * call.keys * widest,
                        call.threads);

  // A block fills about half of L2, unless that would leave threads without one.
  const int64_t each = together * (copies * pitch_of(widest) + 2 * kTileKeys);
  const int64_t most = std::clamp<int64_t>(kCacheFloats / 2 / each / 32 * 32, 32, kMostQueries);
  const int64_t blocks =
      std::max(ceil_div(call.queries, most), ceil_div(threads * together, problems));
  block = round_up(std::max<int64_t>(ceil_div(call.queries, blocks), 1), kLine);
  query_blocks = ceil_div(call.queries, block), key_blocks = ceil_div(call.keys, kTileKeys);
}

QuerySide::QuerySide(const Tiling& tiling, int64_t width, Arena& arena)
    : width_(width),
      rows_(arena.take(tiling.block, width)),
      columns_(arena.take(width, tiling.block)) {}

void QuerySide::read(const Slice& slice, Range queries, bool narrow) {
  count_ = queries.size(), narrow_ = narrow;
  slice.read(queries, {0, width_}, rows_);
  if (!narrow) copy_transposed(rows_, count_, width_, columns_);
}

void QuerySide::against(Multiplier& multiply, const Tile& tile, Block keys, Target target) const {
  if (narrow_) return dots({tile.keys.size(), count_, width_}, keys, rows_, target);
  const int64_t first = tile.columns.begin;
  target.block = target.block.at(0, first);
  multiply({tile.keys.size(), count_ - first, width_}, as_is(keys), columns_.at(0, first), target);
}

void QuerySide::pairwise(Block others, float* to) const {
  for (int64_t i = 0; i < count_; i += narrow_ ? 1 : kLanes) {
    if (narrow_) {
      dots({1, 1, width_}, others.at(i, 0), rows_.at(i, 0), {{to + i, 0}});
      continue;
    }
    Vec total{};
    transpose([=](int64_t j) { return others[i + j]; }, count_ - i, width_,
              [&](int64_t k, Vec other)
                  ABSA_INLINE_LAMBDA { total += other * load(columns_[k] + i); });
    store(to + i, total);
  }
}

Softmax::Softmax(const Tiling& tiling, Arena& arena) : logits(arena.take(kTileKeys, tiling.block)) {
  const Kind kind = tiling.call.kind;
  const bool reads_logits = kind == Kind::kEntropy || kind == Kind::kDistilled;
  weights = reads_logits ? arena.take(kTileKeys, tiling.block) : logits;
  for (float** each : {&largest, &total, &shift, &decay, &carried})
    *each = arena.take(tiling.block);
}

void Softmax::advance(const Tile& tile) const {
  const int64_t count = tile.keys.size();
  tile.for_columns([&](int64_t column) {
    const Block from = logits.at(0, column), to = weights.at(0, column);
    const Vec before = load(largest + column);
    Vec top = larger(load(from[count - 1]), before);
    for (int64_t i = 0; i + 1 < count; i += 2) {
      top = larger(larger(load(from[i]), load(from[i + 1])), top);
    }
    Vec sum{};
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) {
      const Vec power = exp(load(from[i]) - top);
      store(to[i], power), sum += power;
    }
    const Vec fall = larger(before - top, splat(kLowest)), factor = exp(fall);
    const Vec earlier = factor * load(total + column);
    store(shift + column, fall), store(decay + column, factor), store(carried + column, earlier);
    store(largest + column, top), store(total + column, earlier + sum);
  });
}

void Softmax::normalise(const Tile& tile) const {
  const int64_t count = tile.keys.size();
  tile.for_columns([&](int64_t column) {
    const Block from = logits.at(0, column), to = weights.at(0, column);
    const Vec top = load(largest + column), factor = reciprocal(load(total + column));
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) store(to[i], factor * exp(load(from[i]) - top));
  });
}

Masks::Masks(const Tiling& tiling, Arena& arena) : call_(tiling.call) {
  if (call_.bias.data || call_.mask.data) bias_ = arena.take(tiling.block, kTileKeys);
  if (call_.bias.data && call_.mask.data) spare_ = arena.take(tiling.block, kTileKeys);
}

Range Masks::read(int64_t sentence, int64_t head, Range queries, Range keys) {
  const View &bias = call_.bias, &mask = call_.mask;
  if (!bias.data && !mask.data) return keys;
  if (!bias.row && !mask.row) queries.end = queries.begin + 1;
  const int64_t rows = queries.size();
  const bool both = bias.data && mask.data;
  Slice(bias.data ? bias : mask, sentence, head).read(queries, keys, bias_);
  if (both) Slice(mask, sentence, head).read(queries, keys, spare_);

  int32_t open[kTileKeys], changes[kTileKeys];  // for each key, by any query
  for (int64_t j = 0; j < keys.size(); j += kLanes) {
    Ints any_open{}, any_changes{};
    for (int64_t i = 0; i < rows; ++i) {
      Vec values = load(bias_[i] + j);
      if (both) store(bias_[i] + j, values = load(spare_[i] + j) == 0 ? values : splat(kMasked));
      any_open |= values != kMasked, any_changes |= values != 0;
    }
    std::memcpy(open + j, &any_open, sizeof(Ints));
    std::memcpy(changes + j, &any_changes, sizeof(Ints));
  }
  Range run{0, keys.size()};
  if (call_.kind != Kind::kAcrossHeads) {  // whose heads must all have the same tile
    while (!run.empty() && !open[run.end - 1]) --run.end;
    while (!run.empty() && !open[run.begin]) ++run.begin;
  }
  const bool changed = std::any_of(changes + run.begin, changes + run.end, [](int x) { return x; });
  rows_ = changed ? rows : 0, first_key_ = run.begin;
  return {keys.begin + run.begin, keys.begin + run.end};
}

void Masks::apply(const Tile& tile, Block logits) const {
  const auto add = [=](int64_t key, int64_t column, Vec bias) ABSA_INLINE_LAMBDA {
    float* const to = logits[key] + column;
    store(to, bias == kMasked ? bias : load(to) + bias);
  };
  if (rows_ > 1) {
    for_columns(bias_.at(0, first_key_), rows_, tile.keys.size(),
                [=, first = tile.columns.begin](int64_t key, int64_t column, Vec bias)
                    ABSA_INLINE_LAMBDA { add(key, first + column, bias); });
  } else if (rows_) {
    for (int64_t key = 0; key < tile.keys.size(); ++key) {
      const Vec bias = splat(bias_[0][first_key_ + key]);
      tile.for_columns([=](int64_t column) ABSA_INLINE_LAMBDA { add(key, column, bias); });
    }
  }
}

Head::Head(const Tiling& tiling, Multiplier& multiply, Arena& arena)
    : call(tiling.call),
      query(tiling, call.width, arena),
      softmax(tiling, arena),
      positions(arena.take(tiling.block)),
      sums(arena.take(tiling.block)),
      multiply_(multiply),
      masks_(tiling, arena),
      spare_keys_(arena.take(kTileKeys, tiling.widest)),
      hashes_(arena.take(tiling.block)) {
  if (call.kind != Kind::kDistilled) return;
  teacher.emplace(tiling, arena);
  teacher_query_.emplace(tiling, call.teacher_width, arena);
}

bool Head::select(int64_t sentence, int64_t index, Range block) {
  const int64_t real = call.query_lengths ? call.query_lengths[sentence] : call.queries;
  this->sentence = sentence, this->index = index;
  queries = block.below(real), narrow = real <= kNarrow;
  length = call.lengths ? call.lengths[sentence] : call.keys;
  if (call.causal) length = std::min(length, queries.end);
  if (queries.empty()) return false;

  multiply_.ahead.forget();
  const int64_t count = queries.size();
  query.read(slice(call.query), queries, narrow);
  if (teacher) teacher_query_->read(slice(call.teacher_query), queries, narrow);
  if (call.kind == Kind::kGuided) {
    std::copy_n(call.query_positions + sentence * call.queries + queries.begin, count, positions);
  }
  if (call.seed) {
    const int64_t row = (sentence * call.heads + index) * call.queries + queries.begin;
    hash(row + call.seed[0], count, hashes_);
  }
  // Starting from a finite number, a query whose keys are all masked never meets ∞ − ∞.
  const auto reset = [&](const Softmax& each) {
    std::fill_n(each.largest, round_up(count, kLanes), kLowest);
    std::fill_n(each.total, round_up(count, kLanes), 0.f);
  };
  reset(softmax);
  if (teacher) reset(*teacher);
  return true;
}

bool Head::visit(Range block) {
  tile = {block.below(length), {0, queries.size()}};
  if (tile.keys.empty()) return false;
  if (call.causal)
    tile.columns = tile.columns.from((block.begin - queries.begin) / kLanes * kLanes);
  tile.keys = masks_.read(sentence, index, tile_queries(), tile.keys);
  if (tile.keys.empty()) return false;

  if (teacher) {
    const Slice from = shared(call.teacher_key, call.teacher_groups);
    teacher_query_->against(multiply_, tile, rows_of(from, call.teacher_width, spare_keys_),
                            {teacher->logits, float(call.teacher_scale)});
    mask(teacher->logits);
  }
  keys = rows_of(shared(call.key, call.groups), call.width, spare_keys_);
  query.against(multiply_, tile, keys, {softmax.logits, float(call.scale)});
  mask(softmax.logits);
  return true;
}

bool Head::weigh(Range block) {
  if (!visit(block)) return false;
  softmax.normalise(tile);
  if (teacher) teacher->normalise(tile);
  return true;
}

void Head::expect(Range block) const {
  const Range rows = block.below(length);
  Lookahead& ahead = multiply_.ahead;
  if (teacher)
    shared(call.teacher_key, call.teacher_groups).expect(rows, call.teacher_width, ahead);
  shared(call.key, call.groups).expect(rows, call.width, ahead);
  shared(call.value, call.groups).expect(rows, call.value_width, ahead);
}

void Head::expect_next(const View& view, int64_t width, int64_t groups) const {
  if (index + 1 == call.heads) return;
  const int64_t head = groups ? (index + 1) / (call.heads / groups) : index + 1;
  const Range rows = groups ? Range{0, kTileKeys}.below(length) : queries;
  Slice(view, sentence, head).expect(rows, width, multiply_.ahead);
}

void Head::mask(Block logits) const {
  masks_.apply(tile, logits);
  if (!call.causal) return;
  tile.for_columns([&](int64_t column) {
    const int64_t first = queries.begin + column;
    for (int64_t key = std::max(first + 1, tile.keys.begin); key < tile.keys.end; ++key) {
      float* const to = logits[key - tile.keys.begin] + column;
      overwrite(to, (Ints)lane_numbers() < int32_t(key - first), splat(kMasked));
    }
  });
}

void Head::drop(Block block) const {
  if (!call.seed) return;
  const int64_t count = tile.keys.size();
  const int32_t dropped = call.dropped;
  float key_hashes[kTileKeys];
  hash(tile.keys.begin + call.seed[1], count, key_hashes);
  tile.for_columns([&](int64_t column) {
    const Bits own = load<Bits>(hashes_ + column);
    for (int64_t i = 0; i < count; ++i) {
      const Ints draw = (Ints)(mixed(own ^ (Bits)broadcast(key_hashes + i)) >> 8);
      overwrite(block[i] + column, draw < dropped, Vec{});
    }
  });
}

Block Head::rows_of(const Slice& slice, int64_t width, Block spare) const {
  // A few queries read each row once. Many repay a copy whose rows do not evict each other.
  if (narrow) return slice.borrow(tile.keys, width, spare);
  slice.read(tile.keys, {0, width}, spare);
  return spare;
}

std::vector<Head> make_heads(const Tiling& tiling, Multiplier& multiply, Arena& arena) {
  std::vector<Head> heads;
  heads.reserve(tiling.together);
  for (int64_t i = 0; i < tiling.together; ++i) heads.emplace_back(tiling, multiply, arena);
  return heads;
}

}  // namespace absa::sdpa
