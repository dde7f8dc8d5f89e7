// Runs a cell's program, or that of its derivative, over every step of a batch.
//
// The batch is cut into tiles of sequences. Either each thread takes whole tiles through their
// steps alone, or all threads share one tile: they split its products by columns and all else by
// rows, and meet in between.

#include "scan_products.h"
#include "schedule.h"

namespace absa {
namespace {

// Takes one tile of sequences through some steps.
class Tile {
 public:
  static int64_t scratch_floats(const Scan& call, const Panels& panels, int64_t rows) {
    return round_up(rows * (call.scratch_pitch + call.members * panels.encoded_pitch()), kLine);
  }

  Tile(const Scan& call, const Panels& panels, int64_t index, float* scratch)
      : call_(call),
        panels_(panels),
        index_(index),
        first_(call.bounds[index]),
        size_(call.bounds[index + 1] - first_),
        scratch_(scratch),
        lookahead_(call) {}

  int64_t index() const { return index_; }

  void run(Team& team, int64_t begin, int64_t end) {
    const Instruction* const last = call_.instructions + call_.instruction_count;
    for (int64_t i = begin; i < end; ++i) {
      step_ = call_.backwards ? begin + end - 1 - i : i;
      token_ = call_.offsets[step_], chunk_ = call_.chunk_row(index_, step_ - begin);
      rows_ = call_.running(index_, step_);
      for (const Instruction *from = call_.instructions, *to; rows_ > 0 && from < last; from = to) {
        to = is_product(*from) ? from + 1 : std::find_if(from, last, is_product);
        team.for_groups([&](int64_t member) {
          is_product(*from) ? product(*from, member) : stretch(from, to, member);
        });
      }
    }
  }

 private:
  using Origin = std::array<int64_t, kSpaces>;  // the first row in each space

  static bool is_product(const Instruction& each) { return each.opcode == Opcode::kProduct; }

  Origin origin(int64_t row, int64_t member, int64_t block_row) const {
    const int64_t sequence = first_ + row;
    const int64_t partial = (index_ + member) * call_.partials + step_ % call_.partials;
    return {0,       sequence, token_ + sequence, token_ + sequence, chunk_ + row,
            partial, row,      block_row};
  }

  ABSA_INLINE Operands locate(const Instruction& instruction, const Origin& origin) const {
    const auto find = [&](const Operand& x) ABSA_INLINE_LAMBDA -> Strided {
      float* const data = x.space >= kTile ? scratch_ + x.buffer * size_ : call_.start(x);
      return {data + origin[x.space] * x.pitch + x.offset, x.space == kPartial ? 0 : x.pitch,
              x.group_stride, x.lane_stride};
    };
    return {find(instruction.out), find(instruction.a), find(instruction.b), find(instruction.c)};
  }

  // The instructions between two products.
  void stretch(const Instruction* from, const Instruction* to, int64_t member) const {
    const int64_t begin = rows_ * member / call_.members;
    const int64_t end = rows_ * (member + 1) / call_.members;
    for (int64_t row = begin; row < end; row += from->block) {
      const Origin first = origin(row, member, begin);
      for (const Instruction* each = from; each < to; ++each) {
        execute(*each, locate(*each, first), std::min(from->block, end - row), call_.indices);
      }
    }
  }

  void product(const Instruction& instruction, int64_t member) {
    if (aimed_ != step_) look_ahead(member);
    const int64_t panels = ceil_div(call_.weights[instruction.detail].units, kPanel);
    const Product part{locate(instruction, origin(0, 0, 0)),
                       instruction.detail,
                       instruction.groups,
                       rows_,
                       panels * member / call_.members,
                       panels * (member + 1) / call_.members,
                       step_ % 2 == 1,
                       scratch_ + size_ * (call_.scratch_pitch + member * panels_.encoded_pitch())};
    multiply_panels(part, panels_, lookahead_);
  }

  void look_ahead(int64_t member) {
    const int64_t next =
        std::clamp<int64_t>(step_ + (call_.backwards ? -1 : 1), 0, call_.steps - 1);
    const int64_t rows = call_.running(index_, next), begin = rows * member / call_.members;
    lookahead_.aim(call_.offsets[next] + first_ + begin,
                   rows * (member + 1) / call_.members - begin);
    aimed_ = step_;
  }

  const Scan& call_;
  const Panels& panels_;
  const int64_t index_, first_, size_;
  float* const scratch_;
  Lookahead lookahead_;
  int64_t step_ = 0, token_ = 0, chunk_ = 0, rows_ = 0, aimed_ = -1;
};

// Calls body(begin, end) for each chunk of steps, in the order in which they run.
template <class Body>
void for_chunks(const Scan& call, Body body) {
  for (int64_t done = 0; done < call.steps; done += call.chunk_steps) {
    const int64_t count = std::min(call.chunk_steps, call.steps - done);
    const int64_t begin = call.backwards ? call.steps - done - count : done;
    body(begin, begin + count);
  }
}

// Calls body(tile, team) for each tile, on every thread that takes part in it.
template <class Body>
void for_teams(const Scan& call, const Panels& panels, Body body) {
  int64_t most = 0;
  for (int64_t i = 0; i < call.tiles; ++i) {
    most = std::max(most, call.bounds[i + 1] - call.bounds[i]);
  }
  const int64_t floats = Tile::scratch_floats(call, panels, most);
  if (call.members > 1) {
    const Kept<Tile> scratch(floats);
    Rounds rounds(call.members, call.members);
    return parallel(call.members, [&](int thread) {
      Team team(call.members, &rounds, thread);
      body(Tile(call, panels, 0, scratch.data), team);
    });
  }
  const int threads = std::min(call.tiles, call.threads);
  Shares shares(threads, call.tiles);
  parallel(threads, [&](int thread) {
    const Kept<Tile> scratch(floats);
    Team alone(1, nullptr, 0);
    shares.drain(thread, [&](int64_t i) { body(Tile(call, panels, i, scratch.data), alone); });
  });
}

// A buffer that has a row for each token is large, and is about to be touched for the first time.
void prepare_pages(const Scan& call) {
  for (int64_t i = 0; i < call.instruction_count; ++i) {
    const Operand& out = call.instructions[i].out;
    if (!has_tokens(out) || out.offset) continue;
    prefer_huge_pages(call.start(out), call.offsets[call.steps] * out.pitch * 4);
  }
}

void scan(const Scan& call) {
  const Panels panels(call);
  prepare_pages(call);
  if (call.copies > 1) {  // so no thread waits for another, and a chunk stays in its cache
    return for_teams(call, panels, [&](Tile tile, Team& team) {
      for_chunks(call, [&](int64_t begin, int64_t end) {
        tile.run(team, begin, end);
        add_weight_gradients(call, begin, end, tile.index(), tile.index() + 1, 1);
      });
    });
  }
  for_chunks(call, [&](int64_t begin, int64_t end) {
    for_teams(call, panels, [&](Tile tile, Team& team) { tile.run(team, begin, end); });
    add_weight_gradients(call, begin, end, 0, call.tiles, call.threads);
  });
}

}  // namespace

ABSA_EXPORT Result absa_scan(const Scan* call) {
  const Packed* const end = call->frozen ? call->frozen + call->weight_count : nullptr;
  const auto is_stale = [&](const Packed& each) {
    return each.is_stale(call->offsets[call->steps]);
  };
  if (std::any_of(call->frozen, end, is_stale)) return kStale;
  return guarded([&] { scan(*call); });
}

}  // namespace absa
