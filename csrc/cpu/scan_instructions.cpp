// What each instruction of a cell's program does to a block of rows.

#include "elementary.h"
#include "scan.h"

namespace absa {
namespace {

using elementary::by_lane;

// Reads one run of an operand. A broadcast value is read from a vector of copies, so that one loop
// serves every mix of strides.
class Reader {
 public:
  ABSA_INLINE Reader(const Strided& operand, int64_t row, int64_t group, Vec& copies)
      : from_(operand.at(row, group)), step_(operand.lane_stride * kLanes) {
    if (!step_) copies = splat(*from_), from_ = reinterpret_cast<const float*>(&copies);
  }

  template <class Lanes>
  ABSA_INLINE Vec next(Lanes lanes) {
    const Vec x = lanes.load(from_);
    from_ += step_;
    return x;
  }

 private:
  const float* from_;
  const int64_t step_;
};

struct Extent {
  int64_t rows, groups, width;

  template <class Body>
  ABSA_INLINE void for_runs(Body body) const {
    for (int64_t g = 0; g < groups; ++g) {
      for (int64_t r = 0; r < rows; ++r) body(r, g);
    }
  }
};

// The same work in longer runs, or in fewer loops, where the strides allow it.
ABSA_INLINE Extent simplified(Extent extent, Operands& x, int arity) {
  Strided* const all[] = {&x.out, &x.a, &x.b, &x.c};
  if (extent.rows == 1) {
    for (Strided* each : all) each->pitch = each->group_stride;
    extent = {extent.groups, 1, extent.width};
  }
  if (extent.groups > 1) return extent;
  for (int i = 0; i <= arity; ++i) {
    if (all[i]->pitch != all[i]->lane_stride * extent.width) return extent;
  }
  return {1, 1, extent.rows * extent.width};
}

template <class Function>
__attribute__((noinline)) void map(Extent whole, Operands x, Function function) {
  constexpr int kArity = std::is_invocable_v<Function, Vec>        ? 1
                         : std::is_invocable_v<Function, Vec, Vec> ? 2
                                                                   : 3;
  const Extent extent = simplified(whole, x, kArity);
  const Strided out = x.out, first = x.a, second = kArity > 1 ? x.b : x.a;
  const Strided third = kArity > 2 ? x.c : x.a;
  extent.for_runs([&](int64_t r, int64_t g) ABSA_INLINE_LAMBDA {
    Vec copies[3];
    Reader a(first, r, g, copies[0]), b(second, r, g, copies[1]), c(third, r, g, copies[2]);
    float* const to = out.at(r, g);
    const auto next = [&](auto lanes) ABSA_INLINE_LAMBDA {
      if constexpr (kArity == 1) return function(a.next(lanes));
      if constexpr (kArity == 2) return function(a.next(lanes), b.next(lanes));
      if constexpr (kArity == 3) return function(a.next(lanes), b.next(lanes), c.next(lanes));
    };
    int64_t done = 0;
    for (; done + 4 * kLanes <= extent.width; done += 4 * kLanes) {
      const Vec results[] = {next(Whole{}), next(Whole{}), next(Whole{}), next(Whole{})};
      for (int v = 0; v < 4; ++v) store(to + done + v * kLanes, results[v]);
    }
    for_vectors(done, extent.width, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
      lanes.store(to + j, next(lanes));
    });
  });
}

void sum_lanes(Extent extent, const Operands x) {
  extent.for_runs([&](int64_t r, int64_t g) ABSA_INLINE_LAMBDA {
    Vec copies[2], totals[4] = {};
    Reader a(x.a, r, g, copies[0]), b(x.b, r, g, copies[1]);
    int64_t done = 0;
    for (; done + 4 * kLanes <= extent.width; done += 4 * kLanes) {
      for (Vec& total : totals) total += a.next(Whole{}) * b.next(Whole{});
    }
    Vec total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    for_vectors(done, extent.width, [&](int64_t, auto lanes) ABSA_INLINE_LAMBDA {
      total += a.next(lanes) * b.next(lanes);
    });
    *x.out.at(r, g) = sum(total);
  });
}

template <int Vectors, class Lanes>
ABSA_INLINE void sum_columns(const Operands& x, int64_t r, int64_t groups, int64_t j, Lanes lanes) {
  const auto read = [&](const Strided& from, int64_t g, int v) ABSA_INLINE_LAMBDA {
    return from.lane_stride ? lanes.load(from.at(r, g) + j + v * kLanes) : splat(*from.at(r, g));
  };
  Vec totals[Vectors] = {};
  for (int64_t g = 0; g < groups; ++g) {
    for (int v = 0; v < Vectors; ++v) totals[v] += read(x.a, g, v) * read(x.b, g, v);
  }
  for (int v = 0; v < Vectors; ++v) lanes.store(x.out.at(r, 0) + j + v * kLanes, totals[v]);
}

void sum_groups(Extent extent, const Operands x) {
  for (int64_t r = 0; r < extent.rows; ++r) {
    int64_t done = 0;
    for (; done + 4 * kLanes <= extent.width; done += 4 * kLanes) {
      sum_columns<4>(x, r, extent.groups, done, Whole{});
    }
    for_vectors(done, extent.width, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
      sum_columns<1>(x, r, extent.groups, j, lanes);
    });
  }
}

ABSA_INLINE Vec larger(Vec a, Vec b) { return ((a > b) | (a != a)) ? a : b; }  // which keeps NaN

void largest(Extent extent, const Operands x) {
  extent.for_runs([&](int64_t r, int64_t g) {
    const float* const from = x.a.at(r, g);
    const int64_t width = x.a.lane_stride ? extent.width : 1;
    Vec best = splat(*from);
    int64_t j = 0;
    for (; j + kLanes <= width; j += kLanes) best = larger(best, load(from + j));
    for (; j < width; ++j) best = larger(best, splat(from[j]));
    *x.out.at(r, g) = nonzero_lanes((Vec)(best != best)) ? elementary::kNan : maximum(best);
  });
}

void cumulate(Extent extent, const Operands x, bool backwards) {
  extent.for_runs([&](int64_t r, int64_t g) {
    double total = 0;  // as in PyTorch
    for (int64_t i = 0; i < extent.width; ++i) {
      const int64_t j = backwards ? extent.width - 1 - i : i;
      x.out.at(r, g)[j] = total += x.a.at(r, g)[j * x.a.lane_stride];
    }
  });
}

void gather(Extent extent, const Operands x, const int64_t* index) {
  for (int64_t r = 0; r < extent.rows; ++r) {
    float *const to = x.out.at(r, 0), *const from = x.a.at(r, 0);
    for (int64_t j = 0; j < extent.width; ++j) to[j] = from[index[j] * x.a.lane_stride];
  }
}

void scatter(Extent extent, const Operands x, const int64_t* index) {
  for (int64_t r = 0; r < extent.rows; ++r) {
    float *const to = x.out.at(r, 0), *const from = x.a.at(r, 0);
    std::fill_n(to, extent.groups, 0.f);
    for (int64_t j = 0; j < extent.width; ++j) to[index[j]] += from[j * x.a.lane_stride];
  }
}

// Rounded before any sum. Backward computes values again, in other pairs of instructions, and they
// must compare with the saved ones as they did in forward.
ABSA_INLINE Vec product(Vec a, Vec b) {
  Vec x = a * b;
#if defined(__SSE2__) && !defined(ABSA_LANES)
  asm("" : "+v"(x));
#else
  asm("" : "+m"(x));
#endif
  return x;
}

template <class Mask>
ABSA_INLINE Vec truth(Mask mask) {
  return mask ? splat(1) : Vec{};
}

}  // namespace

void execute(const Instruction& instruction, const Operands& x, int64_t rows,
             const int64_t* indices) {
  const Extent extent{rows, instruction.groups, instruction.width};
#define ABSA_MAP(opcode, parameters, result) \
  case Opcode::opcode:                       \
    return map(extent, x, [] parameters ABSA_INLINE_LAMBDA { return result; })
  switch (instruction.opcode) {
    ABSA_MAP(kCopy, (Vec a), a);
    ABSA_MAP(kAdd, (Vec a, Vec b), a + b);
    ABSA_MAP(kSub, (Vec a, Vec b), a - b);
    ABSA_MAP(kMul, (Vec a, Vec b), a * b);
    ABSA_MAP(kDiv, (Vec a, Vec b), a / b);
    ABSA_MAP(kMaximum, (Vec a, Vec b), larger(a, b));
    ABSA_MAP(kMinimum, (Vec a, Vec b), -larger(-a, -b));
    ABSA_MAP(kLess, (Vec a, Vec b), truth(a < b));
    ABSA_MAP(kAtMost, (Vec a, Vec b), truth(a <= b));
    ABSA_MAP(kEqual, (Vec a, Vec b), truth(a == b));
    ABSA_MAP(kWhere, (Vec a, Vec b, Vec c), a != 0 ? b : c);
    ABSA_MAP(kAbs, (Vec a), magnitude(a));
    ABSA_MAP(kSign, (Vec a), truth(a > 0) - truth(a < 0));
    ABSA_MAP(kFloor, (Vec a), elementary::floor(a));
    ABSA_MAP(kRound, (Vec a), elementary::round(a));
    ABSA_MAP(kSqrt, (Vec a), by_lane([&](int i) { return std::sqrt(a[i]); }));
    ABSA_MAP(kExp, (Vec a), elementary::exp(a));
    ABSA_MAP(kExpm1, (Vec a), elementary::expm1(a));
    ABSA_MAP(kLog, (Vec a), elementary::log(a));
    ABSA_MAP(kLog1p, (Vec a), elementary::log1p(a));
    ABSA_MAP(kPow, (Vec a, Vec b), by_lane([&](int i) { return std::pow(a[i], b[i]); }));
    ABSA_MAP(kSin, (Vec a), by_lane([&](int i) { return std::sin(a[i]); }));
    ABSA_MAP(kCos, (Vec a), by_lane([&](int i) { return std::cos(a[i]); }));
    ABSA_MAP(kAtan, (Vec a), by_lane([&](int i) { return std::atan(a[i]); }));
    ABSA_MAP(kFmod, (Vec a, Vec b), by_lane([&](int i) { return std::fmod(a[i], b[i]); }));
    ABSA_MAP(kErf, (Vec a), elementary::erf(a));
    ABSA_MAP(kSigmoid, (Vec a), sigmoid(a));
    ABSA_MAP(kTanh, (Vec a), tanh(a));
    ABSA_MAP(kSigmoidSlope, (Vec d, Vec y), d * (1 - y) * y);
    ABSA_MAP(kTanhSlope, (Vec d, Vec y), d * (1 - y * y));
    ABSA_MAP(kMulAdd, (Vec a, Vec b, Vec c), product(a, b) + c);
    ABSA_MAP(kAddAdd, (Vec a, Vec b, Vec c), a + b + c);
    ABSA_MAP(kAddMul, (Vec a, Vec b, Vec c), (a + b) * c);
    ABSA_MAP(kSubMul, (Vec a, Vec b, Vec c), (a - b) * c);
    ABSA_MAP(kMulMul, (Vec a, Vec b, Vec c), a * b * c);
    ABSA_MAP(kMulSub, (Vec a, Vec b, Vec c), product(a, b) - c);
    ABSA_MAP(kMulSigmoidSlope, (Vec a, Vec b, Vec c), a * b * (1 - c) * c);
    ABSA_MAP(kMulTanhSlope, (Vec a, Vec b, Vec c), a * b * (1 - c * c));
    ABSA_MAP(kAddSigmoid, (Vec a, Vec b), sigmoid(a + b));
    ABSA_MAP(kAddTanh, (Vec a, Vec b), tanh(a + b));
    case Opcode::kSumLanes:
      return sum_lanes(extent, x);
    case Opcode::kSumGroups:
      return sum_groups(extent, x);
    case Opcode::kMax:
      return largest(extent, x);
    case Opcode::kCumsum:
      return cumulate(extent, x, instruction.detail);
    case Opcode::kGather:
      return gather(extent, x, indices + instruction.detail);
    case Opcode::kScatter:
      return scatter(extent, x, indices + instruction.detail);
    case Opcode::kRanks:
    case Opcode::kTake:
    case Opcode::kPut:
      return execute_on_indices(instruction, x, rows, indices + instruction.detail);
    case Opcode::kProduct:
      return;
  }
#undef ABSA_MAP
}

}  // namespace absa
