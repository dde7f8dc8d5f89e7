// Runs a cell's program, or that of its derivative, over every step of a batch.
//
// The batch is cut into tiles of sequences. Either each thread takes whole tiles through their
// steps alone, or all threads share one tile: they split its products by columns and all else by
// rows, and meet in between.

#include "scan.h"

#include "dense.h"
#include "memory.h"
#include "packed.h"
#include "schedule.h"

namespace absa {

// A float32 matrix [units, depth]. One of its strides is 1.
struct Weight {
  int64_t buffer, units, depth, unit_stride, depth_stride;
};

// d_weight += d_outputᵀ · input, over `groups` rows of each token. A buffer of −1 is not wanted.
struct WeightGradient {
  int64_t groups, units, depth, d_weight, d_bias;
  Operand input, d_output;
};

ABSA_STRUCT(Scan, {
  int64_t instruction_count, weight_count, gradient_count;
  int64_t scratch_pitch;  // the floats that a sequence needs
  const Instruction* instructions;
  const int64_t* indices;
  const WeightGradient* gradients;
  const Weight* weights;
  const Packed* frozen;    // null, or the weights as they were packed before
  const int64_t* buffers;  // their addresses
  int64_t steps, tiles, members, chunk_steps;
  const int64_t* offsets;  // [steps + 1]: the first token of each step
  const int64_t* bounds;   // [tiles + 1]: the first sequence of each tile
  int64_t copies;          // of the weights' gradients: 1, or one for each tile
  int64_t partials;  // the rows that a task's sums take in turn, so that a long one loses few digits
  int64_t backwards, threads;

  float* buffer(int64_t index) const {
    return index < 0 ? nullptr : reinterpret_cast<float*>(buffers[index]);
  }

  // The sequences of a tile that take a step. It is negative if others before them have ended too.
  int64_t running(int64_t tile, int64_t step) const {
    return std::min(bounds[tile + 1], offsets[step + 1] - offsets[step]) - bounds[tile];
  }

  // Each tile has its own rows of a chunk's buffers.
  int64_t chunk_row(int64_t tile, int64_t step_in_chunk) const {
    return bounds[tile] * chunk_steps + step_in_chunk * (bounds[tile + 1] - bounds[tile]);
  }
})

namespace {

// The weights of a call, in panels.
class Panels {
 public:
  explicit Panels(const Scan& call)
      : call_(call), starts_(starts(call)), memory_(call.frozen ? 0 : starts_.back()) {
    for (int64_t i = 0; call.frozen && i < call.weight_count; ++i) {
      frozen_.push_back(call.frozen[i].matrix());
      pitch_ = std::max(pitch_, frozen_.back().pitch());
    }
    if (call.frozen) return;
    const int threads = threads_for(4.0 * starts_.back(), call.threads);
    Shares shares(threads, threads);
    parallel(threads, [&](int thread) {
      shares.drain(thread, [&](int64_t part) {
        for (int64_t i = 0; i < call.weight_count; ++i) {
          const int64_t groups = ceil_div(call.weights[i].units, kPanel);
          for (int64_t g = groups * part / threads; g < groups * (part + 1) / threads; ++g) {
            pack(call.weights[i], g * kPanel, panel(i, g));
          }
        }
      });
    });
  }

  float* panel(int64_t weight, int64_t group) const {
    return memory_.data + starts_[weight] + group * call_.weights[weight].depth * kPanel;
  }
  const Matrix* frozen(int64_t weight) const { return call_.frozen ? &frozen_[weight] : nullptr; }
  bool overflow_cache() const { return !call_.frozen && starts_.back() > kCacheFloats * 3 / 4; }

  // Starts to bring some of a panel's equal `parts` into L2.
  ABSA_INLINE void fetch(int64_t weight, int64_t group, int64_t begin, int64_t end,
                         int64_t parts) const {
    const int64_t size = call_.weights[weight].depth * kPanel;
    const float* const from = panel(weight, group);
    for (int64_t i = size * begin / parts, last = size * end / parts; i < last; i += kLine) {
      __builtin_prefetch(from + i, 0, 2);
    }
  }

  int64_t encoded_pitch() const { return pitch_; }

 private:
  static std::vector<int64_t> starts(const Scan& call) {
    std::vector<int64_t> found{0};
    for (const Weight* w = call.weights; w < call.weights + call.weight_count; ++w) {
      found.push_back(found.back() + round_up(round_up(w->units, kPanel) * w->depth, kLine));
    }
    return found;
  }

  void pack(const Weight& weight, int64_t first, float* to) const {
    const float* const from = call_.buffer(weight.buffer) + first * weight.unit_stride;
    const int64_t columns = std::min<int64_t>(weight.units - first, kPanel);
    if (weight.depth_stride != 1) {
      const auto row = [=](int64_t k) { return from + k * weight.depth_stride; };
      return pack_columns(row, weight.depth, columns, to);
    }
    for (int64_t j = 0; j < columns; j += kLanes) {
      pack_rows(from + j * weight.unit_stride, weight.unit_stride, weight.depth, columns - j,
                to + j);
    }
  }

  const Scan& call_;
  const std::vector<int64_t> starts_;
  const Kept<Panels> memory_;
  std::vector<Matrix> frozen_;
  int64_t pitch_ = 0;
};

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

  void from(const Pair* sums, int64_t rows) const {
    for_vectors(0, columns, [&](int64_t j, auto lanes) ABSA_INLINE_LAMBDA {
      for (int64_t r = 0; r < rows; ++r) write(r, j, sums[r][j / kLanes], lanes);
    });
  }
};

// Brings a tile's rows of the next step into L2, a few lines at a time. Products ask for them,
// since they leave the way to memory idle.
class Lookahead {
 public:
  explicit Lookahead(const Scan& call) {
    for (int64_t i = 0; i < call.instruction_count; ++i) {
      const Instruction& each = call.instructions[i];
      for (const Operand* x : {&each.out, &each.a, &each.b, &each.c}) {
        if (x->space != kToken) continue;
        const std::pair<const float*, int64_t> buffer{call.buffer(x->buffer), x->pitch};
        if (!std::count(buffers_.begin(), buffers_.end(), buffer)) buffers_.push_back(buffer);
      }
    }
  }

  void aim(int64_t token, int64_t rows) {
    token_ = token, rows_ = rows, next_ = rows > 0 ? 0 : buffers_.size(), left_ = 0;
  }

  ABSA_INLINE void fetch(int64_t lines) {
    if (left_ <= 0) {
      if (next_ == buffers_.size()) return;
      const auto [data, pitch] = buffers_[next_++];
      from_ = data + token_ * pitch, left_ = rows_ * pitch;
    }
    const int64_t count = std::min(lines * kLine, left_);
    for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(from_ + i, 0, 2);
    from_ += count, left_ -= count;
  }

 private:
  std::vector<std::pair<const float*, int64_t>> buffers_;  // with their pitches
  size_t next_ = 0;
  const float* from_ = nullptr;
  int64_t token_ = 0, rows_ = 0, left_ = 0;
};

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
      const int64_t next =
          std::clamp<int64_t>(step_ + (call_.backwards ? -1 : 1), 0, call_.steps - 1);
      lookahead_.aim(call_.offsets[next] + first_,
                     call_.members == 1 ? call_.running(index_, next) : 0);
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
    return {0, sequence, token_ + sequence, chunk_ + row, partial, row, block_row};
  }

  ABSA_INLINE Operands locate(const Instruction& instruction, const Origin& origin) const {
    const auto find = [&](const Operand& x) ABSA_INLINE_LAMBDA -> Strided {
      float* const data = x.space >= kTile ? scratch_ + x.buffer * size_ : call_.buffer(x.buffer);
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
    static constexpr float kZeros[kPanel] = {};
    const Operands x = locate(instruction, origin(0, 0, 0));
    const Weight& weight = call_.weights[instruction.detail];
    const Matrix* const frozen = panels_.frozen(instruction.detail);
    float* const encoded =
        scratch_ + size_ * (call_.scratch_pitch + member * panels_.encoded_pitch());
    const int64_t panels = ceil_div(weight.units, kPanel);
    const int64_t begin = panels * member / call_.members;
    const int64_t end = panels * (member + 1) / call_.members;

    for (int64_t g = 0; g < instruction.groups; ++g) {
      for (int64_t r = 0; frozen && r < rows_; ++r) {
        frozen->encode(x.a.at(r, g), encoded + r * frozen->pitch());
      }
      for (int64_t i = begin; i < end; ++i) {
        // Turning back finds the last step's weights still in cache.
        const int64_t panel = step_ % 2 ? begin + end - 1 - i : i, j = panel * kPanel;
        const int64_t columns = std::min<int64_t>(weight.units - j, kPanel);
        const int64_t following = step_ % 2 ? panel - 1 : panel + 1;
        const bool fetches = panels_.overflow_cache() && rows_ > kTileRows && i + 1 < end;
        for_tiles(0, rows_, [&](int64_t row, int64_t count) ABSA_INLINE_LAMBDA {
          lookahead_.fetch(std::min<int64_t>(4 + weight.depth / 4, 24));
          if (fetches) panels_.fetch(instruction.detail, following, row, row + count, rows_);
          const Finish finish{x.out.at(row, g) + j,
                              x.b.lane_stride ? x.b.data + j : kZeros,
                              x.c.lane_stride ? x.c.at(row, g) + j : kZeros,
                              x.out.pitch,
                              x.c.pitch,
                              columns};
          Pair sums[kTileRows];
          if (frozen) {
            frozen->multiply(0, panel, encoded + row * frozen->pitch(), count, sums);
            return finish.from(sums, count);
          }
          const float* rows[kTileRows];
          for (int64_t r = 0; r < count; ++r) rows[r] = x.a.at(row + r, g);
          const float* const words = panels_.panel(instruction.detail, panel);
          if (columns % kLanes == 0) {
            return multiply<Float32>(rows, count, words, weight.depth, columns, finish);
          }
          // Whole vectors would reach past the row.
          const Finish plain{reinterpret_cast<float*>(sums), kZeros, kZeros, kPanel, 0, columns};
          multiply<Float32>(rows, count, words, weight.depth, columns, plain);
          finish.from(sums, count);
        });
      }
    }
  }

  const Scan& call_;
  const Panels& panels_;
  const int64_t index_, first_, size_;
  float* const scratch_;
  Lookahead lookahead_;
  int64_t step_ = 0, token_ = 0, chunk_ = 0, rows_ = 0;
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

// Adds what the tiles [first, last) have left of a chunk to their copy of the weights' gradients.
void add_weight_gradients(const Scan& call, int64_t begin, int64_t end, int64_t first, int64_t last,
                          int64_t threads) {
  if (!call.gradient_count) return;
  std::vector<int64_t> tokens, chunk_rows;
  for (int64_t tile = first; tile < last; ++tile) {
    for (int64_t step = begin; step < end; ++step) {
      for (int64_t r = 0; r < call.running(tile, step); ++r) {
        tokens.push_back(call.offsets[step] + call.bounds[tile] + r);
        chunk_rows.push_back(call.chunk_row(tile, step - begin) + r);
      }
    }
  }
  const int64_t rows = tokens.size();
  for (int64_t i = 0; rows && i < call.gradient_count; ++i) {
    const WeightGradient& each = call.gradients[i];
    const auto copy = [&](int64_t buffer, int64_t size) {
      return buffer < 0 ? nullptr : call.buffer(buffer) + first * size;
    };
    for (int64_t g = 0; g < each.groups; ++g) {
      const auto find = [&](const Operand& x) -> Scattered<const float> {
        const int64_t* const numbers = (x.space == kToken ? tokens : chunk_rows).data();
        return {call.buffer(x.buffer) + x.offset + g * x.group_stride, x.pitch, numbers};
      };
      const DenseBackward layer{{rows, each.depth, each.units, find(each.input), nullptr},
                                find(each.d_output),
                                copy(each.d_weight, each.units * each.depth),
                                {copy(each.d_bias, each.units)},
                                true};
      spread_gradients({layer}, {nullptr, 0}, threads);
    }
  }
}

// A buffer that has a row for each token is large, and is about to be touched for the first time.
void prepare_pages(const Scan& call) {
  for (int64_t i = 0; i < call.instruction_count; ++i) {
    const Operand& out = call.instructions[i].out;
    if (out.space != kToken || out.offset) continue;
    prefer_huge_pages(call.buffer(out.buffer), call.offsets[call.steps] * out.pitch * 4);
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
  if (std::any_of(call->frozen, end, std::mem_fn(&Packed::is_stale))) return kStale;
  return guarded([&] { scan(*call); });
}

}  // namespace absa
