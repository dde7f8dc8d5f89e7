#include "matrix.h"

#include <cmath>
#include <numeric>

#include "unpacked.h"

namespace absa {

// What a Matrix does, in one format.
struct Matrix::Kernels {
  int values, planes;
  void (*pack)(const float* weight, int64_t depth, int64_t count, float* panel, float* spare);
  void (*pack_transposed)(const float* weight, int64_t stride, int64_t depth, int64_t columns,
                          float* panel);
  void (*encode)(const float* row, const float* scales, int64_t depth, float* to);
  void (*multiply)(const float* rows, int64_t pitch, int64_t count, const float* panel,
                   int64_t depth, int64_t columns, Sums sums);
};

namespace {

// A panel starts with three numbers for each column. Only integers use the last two: a weight is
// the scale times its integer, and the sum is that of the column's bytes in int8.
constexpr int kBias = 0, kScale = kPanel, kSum = 2 * kPanel, kWords = 3 * kPanel;

// An encoded row starts with a cache line, in which value = scale · integer + offset. A row that
// int16 leaves in float32 is flagged there.
constexpr int kRowScale = 0, kRowOffset = 1, kRowFloats = 2, kRowWords = kLine;

// int16 gives each row and each weight this norm, so that no product of two overflows.
constexpr float kInt16Norm = 32767;

// It then errs by 1.3e-5 of an equalised row's norm. Past this, that would show in a gate.
constexpr float kLargestInt16Row = 512;

struct Range {
  float low, high;
};

// The range of a row and zero. It is NaN if a value is not finite.
template <class Read>
ABSA_INLINE Range range_of(int64_t depth, Read read) {
  Vec low{}, high{};
  Ints largest{};  // magnitude, whose bits sort as integers do
  for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
    const Vec x = read(k, lanes);
    const Ints size = (Ints)magnitude(x);
    low = x < low ? x : low, high = x > high ? x : high;
    largest = size > largest ? size : largest;
  });
  const float poison = sum((Vec)largest * 0);
  return {poison - maximum(-low), poison + maximum(high)};
}

template <class Read>
ABSA_INLINE float norm_of(int64_t depth, Read read) {
  Vec squares{};
  for_vectors(0, depth, [&](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
    const Vec x = read(k, lanes);
    squares += x * x;
  });
  return std::sqrt(sum(squares));
}

// The largest size of the sum of two values that share half of a word of bytes.
float largest_pair(const float* row, int64_t depth) {
  const int64_t words = words_of<Int8>(depth);
  Vec largest{};
  for (const int64_t first : {words, 3 * words}) {
    for_vectors(first, std::min(first + words, depth), [&](int64_t k, auto lanes) {
      const Vec size = magnitude(lanes.load(row + k) + lanes.load(row + k - words));
      largest = size > largest ? size : largest;
    });
  }
  return maximum(largest);
}

// The values of `read`, with [low, low + span] stretched to [0, steps]. A span that is too small
// for that counts as zero.
template <class Read>
ABSA_INLINE auto stretched(Read read, float low, float span, float steps) {
  const float factor = span > 1e-35f ? steps / span : 0;
  return [=](int64_t k, auto lanes) ABSA_INLINE_LAMBDA { return (read(k, lanes) - low) * factor; };
}

template <class Format>
void encode(const float* row, const float* scales, int64_t depth, float* to) {
  const auto equalised = [=](int64_t k, auto lanes) ABSA_INLINE_LAMBDA {
    return lanes.load(row + k) * lanes.load(scales + k);
  };
  if constexpr (std::is_base_of_v<Int8, Format>) {
    const auto [low, high] = range_of(depth, equalised);
    to[kRowScale] = (high - low) / Format::kRowSteps;
    to[kRowOffset] = low + Format::kRowShift * to[kRowScale];
    const auto bytes = stretched(equalised, low, high - low, Format::kRowSteps);
    encode_row<Format>(depth, bytes, to + kRowWords);
  } else if constexpr (Format::kQuantized) {
    const float norm = norm_of(depth, equalised);
    to[kRowScale] = norm / kInt16Norm, to[kRowOffset] = 0;
    if ((to[kRowFloats] = !(norm <= kLargestInt16Row))) {
      return encode_row<Float32>(depth, values_of(row), to + kRowWords);
    }
    encode_row<Format>(depth, stretched(equalised, 0, norm, kInt16Norm), to + kRowWords);
  } else {
    encode_row<Format>(depth, values_of(row), to + kRowWords);
  }
}

// Fills the columns of `panel` that `count` rows of weights, at most kLanes, belong to.
template <class Format>
void pack(const float* weight, int64_t depth, int64_t count, float* panel, float* spare) {
  if (Format::kValues == 1) return pack_rows(weight, depth, depth, count, panel + kWords);
  const int64_t words = words_of<Format>(depth), pitch = plane_pitch(words);
  for (int64_t j = 0; j < count; ++j) {
    const auto row = values_of(weight + j * depth);
    float* const to = spare + j * pitch;
    const auto write = [=](int64_t k, Vec packed) ABSA_INLINE_LAMBDA { store(to + k, packed); };
    const auto quantize = [&](float span, float steps) ABSA_INLINE_LAMBDA {
      panel[kScale + j] = span / steps;
      for_words<Format>(depth, stretched(row, 0, span, steps), write);
    };
    if constexpr (std::is_base_of_v<Int8, Format>) {
      const auto [low, high] = range_of(depth, row);
      const float pair = largest_pair(weight + j * depth, depth) * (127 / Format::kPairSteps);
      quantize(std::max({high, -low, pair}), 127);
      const auto* const bytes = reinterpret_cast<const signed char*>(to);
      panel[kSum + j] = std::accumulate(bytes, bytes + 4 * words, 0);
    } else if constexpr (Format::kQuantized) {
      quantize(norm_of(depth, row), kInt16Norm);
    } else {
      for_words<Format>(depth, row, write);
    }
  }
  pack_rows(spare, pitch, words, count, panel + kWords);
}

template <class Format>
void pack_transposed(const float* weight, int64_t stride, int64_t depth, int64_t columns,
                     float* panel) {
  pack_columns<Format>([=](int64_t k) { return weight + k * stride; }, depth, columns,
                       panel + kWords);
}

template <class Format>
struct Finish {
  const float* const* rows;
  const float* panel;
  Matrix::Sums sums;

  ABSA_INLINE void operator()(int r, int v, Vec sum) const {
    const float* const columns = panel + v * kLanes;
    float* const to = sums[r] + v * kLanes;
    if constexpr (Format::kQuantized) {
      const float* const row = rows[r] - kRowWords;
      sum = __builtin_convertvector((Ints)sum, Vec) * row[kRowScale] +
            load(columns + kSum) * row[kRowOffset];
      store(to, sum * load(columns + kScale) + load(columns + kBias));
    } else {
      store(to, sum + load(columns + kBias));
    }
  }
};

template <class Format>
void multiply_rows(const float* rows, int64_t pitch, int64_t count, const float* panel,
                   int64_t depth, int64_t columns, Matrix::Sums sums) {
  for_tiles(0, count, [&](int64_t first, int64_t tile) ABSA_INLINE_LAMBDA {
    const float* from[kTileRows];
    for (int64_t r = 0; r < tile; ++r) from[r] = rows + (first + r) * pitch + kRowWords;
    multiply<Format>(from, tile, panel + kWords, words_of<Format>(depth), columns,
                     Finish<Format>{from, panel, {sums[first], sums.stride}});
  });
}

template <class Format>
constexpr Matrix::Kernels kKernels{Format::kValues,         Format::kPlanes, pack<Format>,
                                   pack_transposed<Format>, encode<Format>,  multiply_rows<Format>};

const Matrix::Kernels* kernels_for(Precision precision) {
  switch (precision) {
    case Precision::kBfloat16:
      return has_bfloat16_dots() ? &kKernels<Bfloat16Dots> : &kKernels<Bfloat16>;
    case Precision::kInt8:
      return has_integer_dots() ? &kKernels<Int8Dots> : &kKernels<Int8Pairs>;
    case Precision::kInt16:
      return has_integer_dots() ? &kKernels<Int16Dots> : &kKernels<Int16>;
    default:
      return &kKernels<Float32>;
  }
}

}  // namespace

Matrix::Matrix(Precision precision, int64_t gates, int64_t units, int64_t depth)
    : kernels_(kernels_for(precision)),
      exact_(precision == Precision::kInt8 || precision == Precision::kInt16),
      keeps_floats_(precision == Precision::kInt16),
      gates_(gates),
      units_(units),
      depth_(depth) {
  const int64_t words = ceil_div(depth, kernels_->values);
  const int64_t row = keeps_floats_ ? plane_pitch(depth) : kernels_->planes * plane_pitch(words);
  // An odd number of cache lines, so that a tile's rows fall into different sets of L1.
  pitch_ = (ceil_div(kRowWords + row, kLine) | 1) * kLine;
  panel_size_ = round_up(kWords + words * kPanel, kLine);
}

void Matrix::pack(int64_t group, const float* weight, const float* bias, float* spare) const {
  const int64_t count = columns(group);
  for (int gate = 0; gate < gates_; ++gate) {
    float* const to = panel(gate, group);
    const int64_t first = gate * units_ + group * kPanel;
    std::fill_n(to, kWords, 0.f);
    if (bias) std::copy_n(bias + first, count, to + kBias);
    for (int64_t j = 0; j < count; j += kLanes) {
      kernels_->pack(weight + (first + j) * depth_, depth_, std::min<int64_t>(count - j, kLanes),
                     to + j, spare);
    }
  }
}

void Matrix::pack_transposed(int64_t group, const float* weight) const {
  std::fill_n(panel(0, group), kWords, 0.f);
  kernels_->pack_transposed(weight + group * kPanel, units_, depth_, columns(group),
                            panel(0, group));
}

void Matrix::encode(const float* row, float* to) const {
  row ? kernels_->encode(row, scales_, depth_, to) : void(std::fill_n(to, pitch_, 0.f));
}

void Matrix::multiply(int gate, int64_t group, const float* rows, int64_t count, Sums sums) const {
  const int64_t first = gate * units_ + group * kPanel;
  if (!panels_) return multiply_in_place(first, columns(group), rows, count, sums);
  const float* const from = panel(gate, group);
  if (!rows) {
    for (int64_t r = 0; r < count; ++r) std::memcpy(sums[r], from + kBias, sizeof(Pair));
    return;
  }
  kernels_->multiply(rows, pitch_, count, from, depth_, columns(group), sums);
  for (int64_t r = 0; keeps_floats_ && r < count; ++r, rows += pitch_) {
    if (rows[kRowFloats]) multiply_in_place(first, columns(group), rows, 1, {sums[r], 0});
  }
}

const float* Matrix::biases(int64_t group) const { return panel(0, group) + kBias; }
const float* Matrix::words(int64_t group) const { return panel(0, group) + kWords; }

void Matrix::multiply_in_place(int64_t first, int64_t columns, const float* rows, int64_t count,
                               Sums sums) const {
  for (int64_t j = 0; j < round_up(columns, kLanes); j += 4) {
    const float* weights[4];
    Quad bias{};
    for (int i = 0; i < 4; ++i) {
      const int64_t column = first + std::min(j + i, columns - 1);
      weights[i] = weight_ + column * depth_, bias[i] = bias_ ? bias_[column] : 0;
    }
    const auto write = [=](int64_t r, Quad dots)
                           ABSA_INLINE_LAMBDA { store(sums[r] + j, bias + dots); };
    if (!rows || j >= columns) {
      for (int64_t r = 0; r < count; ++r) write(r, Quad{});
      continue;
    }
    multiply_unpacked(rows + kRowWords, pitch_, count, weights, depth_, write);
  }
}

}  // namespace absa
