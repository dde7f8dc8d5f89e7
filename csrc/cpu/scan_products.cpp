#include "scan_products.h"

namespace absa {
namespace {

constexpr float kZeros[kPanel] = {};

// Stores sums + bias + addend for some rows of one panel.
struct Finish {
  float* out;
  const float *bias, *addend;  // an absent one is zeros
  int64_t out_pitch, addend_pitch, columns;

  template <class Lanes>
  ABSA_INLINE void write(int64_t r, int64_t j, Vec sum, Lanes lanes) const {
    sum += lanes.load(bias + j) + lanes.load(addend + r * addend_pitch + j);
    lanes.store(out + r * out_pitch + j, sum);
  }

  ABSA_INLINE void operator()(int r, int v, Vec sum) const { write(r, v * kLanes, sum, Whole{}); }

  ABSA_INLINE void from(const Pair* sums, int64_t rows) const {
    if (columns == kPanel) {  // row by row, since the rows of a wide result share a few sets of L1
      for (int r = 0; r < rows; ++r) (*this)(r, 0, sums[r][0]), (*this)(r, 1, sums[r][1]);
      return;
    }
    for_vectors(0, columns, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
      for (int64_t r = 0; r < rows; ++r) write(r, j, sums[r][j / kLanes], lanes);
    });
  }
};

struct Fetching : Finish {
  Stream weights, tokens;

  ABSA_INLINE void fetch() {
    for (int i = 0; i < kPanel / kLine; ++i) weights.fetch();
    tokens.fetch();
  }
};

ABSA_INLINE Finish finish_of(const Operands& x, int64_t row, int64_t group, int64_t column,
                             int64_t columns) {
  return {x.out.at(row, group) + column,
          x.b.lane_stride ? x.b.data + column : kZeros,
          x.c.lane_stride ? x.c.at(row, group) + column : kZeros,
          x.out.pitch,
          x.c.pitch,
          columns};
}

// Calls body(panel, columns, following) for each panel in turn. The last has −1 to follow.
template <class Body>
ABSA_INLINE void for_panels(const Product& p, int64_t units, Body body) {
  for (int64_t i = p.first_panel; i < p.end_panel; ++i) {
    const int64_t panel = p.turned ? p.first_panel + p.end_panel - 1 - i : i;
    body(panel, std::min<int64_t>(units - panel * kPanel, kPanel),
         i + 1 == p.end_panel ? -1 : panel + (p.turned ? -1 : 1));
  }
}

void multiply_frozen(const Product& p, int64_t group, const Matrix& matrix, int64_t units,
                     Lookahead& lookahead) {
  constexpr int64_t kRows = 2 * kTileRows;  // at a time, since one tile of bytes is soon done
  constexpr int kFetches = 8;               // before those, since these products take no `finish`
  for (int64_t r = 0; r < p.rows; ++r) {
    matrix.encode(p.x.a.at(r, group), p.encoded + r * matrix.pitch());
  }
  for_panels(p, units, [&](int64_t panel, int64_t columns, int64_t) ABSA_INLINE_LAMBDA {
    for (int64_t row = 0; row < p.rows; row += kRows) {
      const int64_t count = std::min(kRows, p.rows - row);
      Stream tokens = lookahead.take(kFetches, p.encoded);
      for (int i = 0; tokens.half_step && i < kFetches; ++i) tokens.fetch();
      Pair sums[kRows];
      matrix.multiply(0, panel, p.encoded + row * matrix.pitch(), count, sums);
      finish_of(p.x, row, group, panel * kPanel, columns).from(sums, count);
    }
  });
}

void multiply_floats(const Product& p, int64_t group, const Panels& panels, Lookahead& lookahead) {
  const int64_t depth = panels.weight(p.weight).depth, units = panels.weight(p.weight).units;
  const int64_t tiles = ceil_div(p.rows, kTileRows), fetches = depth / 4;
  // The tiles of a panel fetch the next between them.
  const bool streams = panels.overflow_cache() && tiles > 1;
  const int64_t half_step = ceil_div(2 * kLine, tiles), part = 4 * fetches * kPanel / tiles;
  for_panels(p, units, [&](int64_t panel, int64_t columns, int64_t following) ABSA_INLINE_LAMBDA {
    const float* const words = panels.panel(p.weight, panel);
    Stream next{words, 0};
    if (streams && following >= 0) next = {panels.panel(p.weight, following), half_step};
    for_tiles(0, p.rows, [&](int64_t row, int64_t count) ABSA_INLINE_LAMBDA {
      const float* rows[kTileRows];
      for (int64_t r = 0; r < count; ++r) rows[r] = p.x.a.at(row + r, group);
      const Finish finish = finish_of(p.x, row, group, panel * kPanel, columns);
      if (columns % kLanes) {  // whole vectors would reach past the row
        Pair sums[kTileRows];
        multiply<Float32>(rows, count, words, depth, columns, StoreSums{sums});
        finish.from(sums, count);
      } else if (p.rows <= 2) {  // which wait for their loads, and have none to spare
        multiply<Float32>(rows, count, words, depth, columns, finish);
      } else {
        const Fetching fetching{finish, next, lookahead.take(fetches, words)};
        multiply<Float32>(rows, count, words, depth, columns, fetching);
      }
      next.next += next.half_step ? part : 0;
    });
  });
}

}  // namespace

Lookahead::Lookahead(const Scan& call) {
  for (int64_t i = 0; i < call.instruction_count; ++i) {
    const Instruction& each = call.instructions[i];
    for (const Operand* x : {&each.out, &each.a, &each.b, &each.c}) {
      if (!has_tokens(*x)) continue;
      const std::pair<const float*, int64_t> buffer{call.start(*x), x->pitch};
      if (!std::count(buffers_.begin(), buffers_.end(), buffer)) buffers_.push_back(buffer);
    }
  }
}

Stream Lookahead::take(int64_t fetches, const float* idle) {
  if (left_ <= 0) {
    if (next_ == buffers_.size()) return {idle, 0};
    const auto [data, pitch] = buffers_[next_++];
    from_ = data + token_ * pitch, left_ = rows_ * pitch;
  }
  int64_t step = Stream::kMost;
  while (step > 2 && step / 2 * fetches >= left_) step /= 2;  // so as to end near the last row
  const Stream stream{from_, step / 2};
  from_ += step * fetches, left_ -= step * fetches;
  return stream;
}

void multiply_panels(const Product& product, const Panels& panels, Lookahead& lookahead) {
  const Matrix* const frozen = panels.frozen(product.weight);
  for (int64_t g = 0; g < product.groups; ++g) {
    frozen ? multiply_frozen(product, g, *frozen, panels.weight(product.weight).units, lookahead)
           : multiply_floats(product, g, panels, lookahead);
  }
}

}  // namespace absa
