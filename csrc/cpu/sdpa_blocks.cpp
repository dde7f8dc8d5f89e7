#include "sdpa_blocks.h"

namespace absa::sdpa {
namespace {

// A vector of floats, from the bits of each element in a lane of its own.
ABSA_INLINE Vec from_float32(Bits bits) { return (Vec)bits; }
ABSA_INLINE Vec from_bfloat16(Bits bits) { return (Vec)(bits << 16); }
ABSA_INLINE Vec from_bool(Bits bits) { return bits == 0 ? splat(kMasked) : Vec{}; }

ABSA_INLINE Vec from_float16(Bits bits) {
  constexpr uint32_t kExponent = 0x1f << 23, kRebias = (127 - 15) << 23;
  const Bits magnitude = (bits & 0x7fff) << 13, exponent = magnitude & kExponent;
  const Bits normal = exponent == kExponent ? magnitude + 2 * kRebias : magnitude + kRebias;
  const Bits subnormal = (Bits)((Vec)(normal + (1 << 23)) - 0x1p-14f);
  return (Vec)((exponent == 0 ? subnormal : normal) | (bits & 0x8000) << 16);
}

template <class T>
ABSA_INLINE Bits load_bits(const T* from) {
  if constexpr (sizeof(T) == 4) {
    return load<Bits>(reinterpret_cast<const float*>(from));
  } else {
#if defined(__AVX512F__) && !defined(ABSA_LANES)  // GCC would widen half a vector at a time
    return (Bits)(sizeof(T) == 2
                      ? _mm512_maskz_cvtepu16_epi32(0xffff, _mm256_loadu_si256((__m256i*)from))
                      : _mm512_maskz_cvtepu8_epi32(0xffff, _mm_loadu_si128((__m128i*)from)));
#elif defined(__AVX2__) && !defined(ABSA_LANES)
    return (Bits)(sizeof(T) == 2 ? _mm256_cvtepu16_epi32(_mm_loadu_si128((__m128i*)from))
                                 : _mm256_cvtepu8_epi32(_mm_loadl_epi64((__m128i*)from)));
#else
    Bits bits{};
    for (int i = 0; i < kLanes; ++i) bits[i] = from[i];
    return bits;
#endif
  }
}

constexpr int64_t bytes_of(Element element) {
  return element == Element::kFloat32 ? 4 : element == Element::kBool ? 1 : 2;
}

}  // namespace

template <class T, class Widen>
void Slice::read_as(Range rows, Range columns, Block to, Widen widen) const {
  const int64_t step = view_.column, count = columns.size();
  const int64_t adjacent = step == 1 ? count : 0;
  for (int64_t i = 0; i < rows.size(); ++i) {
    const T* const from = row<T>(rows.begin + i) + columns.begin * step;
    int64_t j = 0;
    for (; j + kLanes <= adjacent; j += kLanes) store(to[i] + j, widen(load_bits(from + j)));
    for (; j < count; j += kLanes) {
      T gathered[kLanes] = {};
      for (int64_t k = j; k < std::min(j + kLanes, count); ++k) gathered[k - j] = from[k * step];
      store(to[i] + j, widen(load_bits(gathered)));
    }
  }
}

void Slice::read(Range rows, Range columns, Block to) const {
  switch (view_.element) {
    case Element::kFloat32:
      return read_as<float>(rows, columns, to, [](Bits x) { return from_float32(x); });
    case Element::kBfloat16:
      return read_as<uint16_t>(rows, columns, to, [](Bits x) { return from_bfloat16(x); });
    case Element::kFloat16:
      return read_as<uint16_t>(rows, columns, to, [](Bits x) { return from_float16(x); });
    case Element::kBool:
      return read_as<uint8_t>(rows, columns, to, [](Bits x) { return from_bool(x); });
  }
}

Block Slice::borrow(Range rows, int64_t width, Block spare) const {
  if (view_.element == Element::kFloat32 && view_.column == 1 && width % kLanes == 0) {
    return {row(rows.begin), view_.row};
  }
  read(rows, {0, width}, spare);
  return spare;
}

void Slice::expect(Range rows, int64_t width, Lookahead& ahead) const {
  if (!view_.data || view_.column != 1 || rows.empty()) return;
  const int64_t size = bytes_of(view_.element);
  const char* const first =
      static_cast<char*>(view_.data) + (origin_ + rows.begin * view_.row) * size;
  ahead.add({first, rows.size(), width * size, view_.row * size});
}

template <class Value>
ABSA_INLINE void Slice::assign(Range rows, Range columns, Value value) const {
  if (!view_.data) return;
  for (int64_t i = 0; i < rows.size(); ++i) {
    float* const to = row(rows.begin + i) + columns.begin;
    for_vectors(0, columns.size(), [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
      lanes.store(to + j, value(i, j, lanes.load(to + j)));
    });
  }
}

void Slice::write(Range rows, Range columns, Block from) const {
  assign(rows, columns, [=](int64_t i, int64_t j, Vec) { return load(from[i] + j); });
}

void Slice::add(Range rows, Range columns, Block from) const {
  assign(rows, columns, [=](int64_t i, int64_t j, Vec old) { return old + load(from[i] + j); });
}

void Slice::clear(Range rows, Range columns) const {
  assign(rows, columns, [](int64_t, int64_t, Vec) { return Vec{}; });
}

void copy_transposed(Block from, int64_t rows, int64_t columns, Block to) {
  for_columns(from, rows, columns,
              [=](int64_t column, int64_t first, Vec values)
                  ABSA_INLINE_LAMBDA { store(to[column] + first, values); });
}

void clear(Block block, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kLanes) store(block[i] + j, Vec{});
  }
}

}  // namespace absa::sdpa
