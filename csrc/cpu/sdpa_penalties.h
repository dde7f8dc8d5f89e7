// The penalties that follow from one sum over each query's keys. Such a penalty gives
//
//   term     what a key adds to the sum, while the weights are not yet normalised
//   carry    the sum so far, once the largest logit has risen
//   finish   the value, and a mean that backward may need
//   slope    the derivative by a logit, from the true weights
//
// and takes a line in `with_penalty`. The one that compares heads is in sdpa_overlaps.h.
#pragma once

#include <cmath>

#include "sdpa_head.h"

namespace absa::sdpa {

// One key, for a vector of queries. What a penalty does not ask for is never loaded.
struct Cell {
  struct Side {
    Block logits, weights;
    Vec largest;
  };

  ABSA_INLINE Vec weight() const { return load(own.weights[key]); }
  ABSA_INLINE Vec logit() const { return load(own.logits[key]) - own.largest; }
  ABSA_INLINE Vec teacher_weight() const { return load(teacher.weights[key]); }
  ABSA_INLINE Vec teacher_logit() const { return load(teacher.logits[key]) - teacher.largest; }
  ABSA_INLINE Vec distance() const { return key_positions[key] - positions; }

  Side own, teacher;
  Vec positions;
  const float* key_positions;
  int64_t key;
};

// What the last tile did to a softmax's earlier ones.
struct Rise {
  Vec shift, decay, carried;
};

struct Finished {
  float value, mean;
};

// A masked logit is −∞, which no weight of 0 can cancel.
ABSA_INLINE Vec weighted(Vec weight, Vec x) { return weight == 0 ? Vec{} : weight * x; }

struct Sparse {
  static ABSA_INLINE Vec term(const Cell& x) { return x.weight() * x.weight(); }
  static ABSA_INLINE Vec carry(Vec sum, Rise own, Rise) { return sum * own.decay * own.decay; }
  static Finished finish(float sum, float total, float) {
    const float squares = sum / (total * total);
    return {std::abs(1 - squares), squares};
  }
  static ABSA_INLINE Vec slope(const Cell& x, Vec mean) {
    return 2 * x.weight() * (mean - x.weight());
  }
};

struct Entropy {
  static ABSA_INLINE Vec term(const Cell& x) { return weighted(x.weight(), x.logit()); }
  static ABSA_INLINE Vec carry(Vec sum, Rise own, Rise) {
    return sum * own.decay + own.carried * own.shift;
  }
  static Finished finish(float sum, float total, float) {
    return {std::log(total) - sum / total, sum / total};
  }
  static ABSA_INLINE Vec slope(const Cell& x, Vec mean) {
    return weighted(x.weight(), mean - x.logit());
  }
};

struct Distilled {
  static ABSA_INLINE Vec term(const Cell& x) {
    return weighted(x.teacher_weight(), x.teacher_logit() - x.logit());
  }
  static ABSA_INLINE Vec carry(Vec sum, Rise own, Rise teacher) {
    return sum * teacher.decay + teacher.carried * (teacher.shift - own.shift);
  }
  static Finished finish(float sum, float total, float teacher_total) {
    return {sum / teacher_total + std::log(total / teacher_total), 0};
  }
  static ABSA_INLINE Vec slope(const Cell& x, Vec) { return x.weight() - x.teacher_weight(); }
};

struct Guided {
  static ABSA_INLINE Vec cost(const Cell& x) { return -expm1(-x.distance() * x.distance()); }

  static ABSA_INLINE Vec term(const Cell& x) { return x.weight() * cost(x); }
  static ABSA_INLINE Vec carry(Vec sum, Rise own, Rise) { return sum * own.decay; }
  static Finished finish(float sum, float total, float) { return {sum / total, sum / total}; }
  static ABSA_INLINE Vec slope(const Cell& x, Vec mean) { return x.weight() * (cost(x) - mean); }
};

// Calls body(penalty), if the kind is one of these.
template <class Body>
void with_penalty(Kind kind, Body body) {
  if (kind == Kind::kSparse) body(Sparse{});
  if (kind == Kind::kEntropy) body(Entropy{});
  if (kind == Kind::kDistilled) body(Distilled{});
  if (kind == Kind::kGuided) body(Guided{});
}

// The first key's cell in a column of the head's tile.
ABSA_INLINE Cell first_cell(const Head& head, int64_t column) {
  const auto side = [=](const Softmax& x) ABSA_INLINE_LAMBDA {
    return Cell::Side{x.logits.at(0, column), x.weights.at(0, column), load(x.largest + column)};
  };
  const Tiled& call = head.call;
  const int64_t key = head.sentence * call.keys + head.tile.keys.begin;
  return {side(head.softmax), side(head.teacher ? *head.teacher : head.softmax),
          load(head.positions + column), call.key_positions ? call.key_positions + key : nullptr,
          0};
}

// Takes the tile into `head.sums`, after its softmax has advanced.
template <class Penalty>
void carry_through(const Head& head) {
  const int64_t count = head.tile.keys.size();
  head.tile.for_columns([&](int64_t column) {
    const auto rise = [=](const Softmax& x) ABSA_INLINE_LAMBDA {
      return Rise{load(x.shift + column), load(x.decay + column), load(x.carried + column)};
    };
    Vec sum{};
    for (Cell x = first_cell(head, column); x.key < count; ++x.key) sum += Penalty::term(x);
    const Rise own = rise(head.softmax), teacher = head.teacher ? rise(*head.teacher) : own;
    store(head.sums + column, sum + Penalty::carry(load(head.sums + column), own, teacher));
  });
}

// d_logits += upstream · slope, where `head.sums` hold the means.
template <class Penalty>
void add_slopes(const Head& head, const float* upstream, Block d_logits) {
  const int64_t count = head.tile.keys.size();
  head.tile.for_columns([&](int64_t column) {
    const Vec factor = load(upstream + column), mean = load(head.sums + column);
    for (Cell x = first_cell(head, column); x.key < count; ++x.key) {
      float* const to = d_logits[x.key] + column;
      store(to, load(to) + factor * Penalty::slope(x, mean));
    }
  });
}

}  // namespace absa::sdpa
