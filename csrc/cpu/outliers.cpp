#include "outliers.h"

namespace absa {
namespace {

constexpr float kOutlying = 2.75;  // times the root mean square of the row's equalised values
constexpr float kHiding = 0.2;     // outliers with this share of the squares may hide lesser ones
constexpr int kAtOnce = 4;         // entries that are written whether or not there are so many

// Copies a row, and gives the sum of the squares of its equalised values.
float copy(const float* row, const float* scales, int64_t depth, float* to) {
  Vec a{}, b{}, c{}, d{};  // in turn, so that no sum waits for the last
  for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
    const Vec x = lanes.load(row + k), equalised = x * lanes.load(scales + k);
    const Vec next = a + equalised * equalised;
    a = b, b = c, c = d, d = next;
    lanes.store(to + k, x);
  });
  return sum((a + b) + (c + d));
}

// Lanes from one half of `even` and of `odd`, in turn.
template <int Half, size_t... Lane>
ABSA_INLINE Vec zip(Vec even, Vec odd, std::index_sequence<Lane...>) {
  return Vec{(Lane % 2 ? odd : even)[Half * kLanes / 2 + Lane / 2]...};
}

}  // namespace

void Outliers::split(const float* row, float* rest) {
  ends_.push_back(ends_.back());
  const size_t most = ends_.back() + depth_ + kAtOnce;
  if (entries_.size() < most) entries_.resize(2 * most);
  const float all = copy(row, scales_, depth_, rest), taken = take(rest, all);
  if (taken <= kHiding * all) return;
  take(rest, taken < 0.99f * all ? all - taken : copy(rest, scales_, depth_, rest));
}

// Moves outliers from `row` to the list, and gives their part of its `squares`.
float Outliers::take(float* row, float squares) {
  const float limit = kOutlying * kOutlying / depth_ * squares;
  const float* const scales = scales_;
  Entry *const begin = entries_.data() + ends_.back(), *end = begin;
  for (int64_t first = 0, depth = depth_; first < depth; first += 64) {
    uint64_t bits = 0;  // a branch for each vector is often mispredicted
    for_vectors(first, std::min(first + 64, depth), [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
      const Vec equalised = lanes.load(row + k) * lanes.load(scales + k);
      bits |= uint64_t{nonzero_lanes((Vec)(equalised * equalised > limit))} << (k - first);
    });
    Entry* next = end;
    end += __builtin_popcountll(bits);
    do {  // and so is one for each outlier
      for (int i = 0; i < kAtOnce; ++i, bits &= bits - 1) {
        next++->feature = first + __builtin_ctzll(bits | uint64_t{1} << 63);
      }
    } while (bits);
  }
  float taken = 0;
  for (Entry* each = begin; each != end; ++each) {
    each->value = std::exchange(row[each->feature], 0.f);
    const float equalised = each->value * scales[each->feature];
    taken += equalised * equalised;
  }
  ends_.back() += end - begin;
  return taken;
}

void Outliers::add(int64_t row, float* output, int64_t left, int64_t right) const {
  const Entry *const begin = entries_.data() + ends_[row], *end = entries_.data() + ends_[row + 1];
  if (begin == end) return;
  constexpr int kWide = 2 * kLanes;  // the columns in a vector of bfloat16
  constexpr std::make_index_sequence<kLanes> lanes;
  const auto run = [&](int64_t at, auto vectors, int64_t count, float* to) ABSA_INLINE_LAMBDA {
    constexpr int kCount = decltype(vectors)::value;
    Vec even[kCount] = {}, odd[kCount] = {};
    for (const Entry* each = begin; each != end; ++each) {
      const uint16_t* const weights = columns_ + each->feature * units_ + at;
#pragma GCC unroll 6
      for (int v = 0; v < kCount; ++v) {
        Bits words{};
        std::memcpy(&words, weights + v * kWide, count * sizeof(uint16_t));
        even[v] += each->value * (Vec)(words << 16);
        odd[v] += each->value * (Vec)(words & 0xffff0000);
      }
    }
#pragma GCC unroll 6
    for (int v = 0; v < kCount; ++v, to += kWide) {
      store(to, load(to) + zip<0>(even[v], odd[v], lanes));
      store(to + kLanes, load(to + kLanes) + zip<1>(even[v], odd[v], lanes));
    }
  };
  for_blocks<6>((right - left) / kWide, [&](int64_t first, auto vectors) ABSA_INLINE_LAMBDA {
    run(left + first * kWide, vectors, kWide, output + left + first * kWide);
  });
  if (const int64_t rest = (right - left) % kWide) {
    float last[kWide] = {};
    std::copy_n(output + right - rest, rest, last);
    run(right - rest, std::integral_constant<int, 1>{}, rest, last);
    std::copy_n(last, rest, output + right - rest);
  }
}

}  // namespace absa
