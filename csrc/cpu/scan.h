// The program that absa_kernels/ops/scan/program.py makes of one step of a cell.
//
// Sequences are sorted, longest first, and their tokens are packed step after step. An instruction
// treats every sequence alike. In each it sees `groups` runs of `width` floats.
#pragma once

#include <cstdint>

namespace absa {

// As `OPCODES` in program.py. A truth value is 0 or 1.
enum class Opcode : int64_t {
  // out = f(a, b, c)
  kCopy,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kLess,
  kAtMost,
  kEqual,
  kWhere,
  kAbs,
  kSign,
  kFloor,
  kRound,
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kPow,
  kSin,
  kCos,
  kAtan,
  kErf,
  kFmod,
  kSigmoid,
  kTanh,
  kSigmoidSlope,
  kTanhSlope,
  // Two of those in one pass: the second takes the result of the first, and any next operand.
  kMulAdd,
  kAddAdd,
  kAddMul,
  kSubMul,
  kMulMul,
  kMulSub,
  kMulSigmoidSlope,
  kMulTanhSlope,
  kAddSigmoid,
  kAddTanh,
  // All others
  kSumLanes,   // out[g] = Σⱼ a[g, j] · b[g, j]
  kSumGroups,  // out[j] = Σ_g a[g, j] · b[g, j]
  kMax,        // out[g] = maxⱼ a[g, j]
  kCumsum,     // along j, and from the end if `detail` is set
  kGather,     // out[j] = a[index[j]], with the index at `detail`
  kScatter,    // its transpose, onto `groups` floats
  kRanks,      // out[g, :k] = the indices that sort a[g], with k and how at `detail`
  kTake,       // out[g, j] = a[g, b[g, j]], for j below the k at `detail`
  kPut,        // its transpose
  kProduct,    // out[g] = a[g] · weightᵀ + b + c[g], with the weight at `detail`
};

// What a buffer has one row for. As `Space` in program.py.
enum Space : int64_t {
  kShared,    // everything
  kSequence,  // each sequence
  kToken,     // each token
  kSaved,     // each token, in the one block that forward leaves for backward
  kChunk,     // each token of the steps that run between two products for the weights' gradients
  kPartial,   // each task, which adds up its part of a sum over all tokens
  kTile,      // each sequence of the tile, in scratch memory
  kBlock,     // each sequence of the few that go from one product to the next together, likewise
  kSpaces,
};

struct Operand {
  Space space;
  int64_t buffer;  // an index into the call's buffers; or, in a block, the pitches of those before
  int64_t offset;
  int64_t pitch, group_stride, lane_stride;  // the last is 0 or 1
};

inline bool has_tokens(const Operand& x) { return x.space == kToken || x.space == kSaved; }

struct Instruction {
  Opcode opcode;
  int64_t groups, width, detail;
  int64_t block;  // the rows whose values fit L1, which is the same up to the next product
  Operand out, a, b, c;
};

// An operand at its first row.
struct Strided {
  float* data;
  int64_t pitch, group_stride, lane_stride;

  float* at(int64_t row, int64_t group) const { return data + row * pitch + group * group_stride; }
};

struct Operands {
  Strided out, a, b, c;
};

// Runs an instruction that finds or follows indices, which floats hold.
void execute_on_indices(const Instruction& instruction, const Operands& operands, int64_t rows,
                        const int64_t* settings);

// Runs any instruction but a product.
void execute(const Instruction& instruction, const Operands& operands, int64_t rows,
             const int64_t* indices);

}  // namespace absa
