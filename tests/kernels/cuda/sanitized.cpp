// Both passes on a made-up device, in buffers of exactly the right size, for a sanitizer to watch.
//
// Usage: sanitized REMOVED, where REMOVED is the "file:line" of a barrier to take out, or "none".

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "library.cu"

namespace {

using namespace absa;

// Given outright, so that no change to the cost model can leave a kind of plan untested.
struct Shape {
  int architecture;
  bool clustered;
  int teams, units, tile;
};

struct Scenario {
  Shape shape;
  int hidden, directions;
  std::vector<int64_t> lengths;  // unchecked, as on a GPU
  int64_t rows, stride, longest;
  bool optional;  // whether the buffers that may be null are there
  bool time_major = false;
};

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(2);
}

template <class T>
std::vector<T> buffer(int64_t size) {
  return std::vector<T>(size, T(0.1f));
}

void launch(const Problem& problem, const Shape& shape, const void* arguments) {
  Plan plan;
  with_kernel(problem, [&](auto kernel) {
    const Device device = prepare(kernel, problem.dtype);
    plan = planning::shape_block(problem, device, shape.units, shape.tile, shape.clustered);
  });
  planning::deal(plan, shape.teams);
  const bool overflows = plan.tensor_cores && plan.staged > 0;
  std::printf("%s %s teams=%d slices=%d rounds=%d tiles=%d\n",
              overflows ? "overflowing" : (plan.tensor_cores ? "tensor" : "scalar"),
              plan.clustered ? "cluster" : "global", plan.teams, plan.slices,
              int(ceil_div(problem.directions * plan.groups, plan.teams)),
              ceil_div(plan.group, plan.tile));
  std::vector<float4> workspace(plan.workspace, float4{NAN, NAN, NAN, NAN});
  require(!absa_recurrence_launch(arguments, &plan, workspace.data(), nullptr), "launch");
}

template <class Kind, class T>
void run(const Scenario& s) {
  const auto [architecture, removed] = std::pair(s.shape.architecture, emulated_device.removed);
  emulated_device = {16, 64, 1 << 16, 1 << 16, 0, 1, 1, architecture, 16, nullptr, removed};
  constexpr int kInput = 3;
  const int64_t sentences = s.lengths.size(), width = s.directions * s.hidden;
  const int gate_rows = Kind::kGates * s.hidden;
  const Spans spans{s.lengths.data(), sentences, s.rows, s.stride, s.longest};
  auto gates = buffer<T>(s.rows * Kind::kGates * width), d_gates = gates, d_recurrent = gates;
  auto weights = buffer<T>(gate_rows * s.hidden), reverse = weights;
  auto bias = buffer<T>(gate_rows), d_ih = bias, d_hh = bias, d_ih_reverse = bias,
       d_hh_reverse = bias;
  auto input = buffer<T>(s.rows * kInput), real_input = input;
  auto output = buffer<T>(s.rows * width), previous = output;
  auto h0 = buffer<T>(sentences * width), c0 = h0, h_n = h0, c_n = h0, d_h0 = h0, d_c0 = h0;
  auto activations = buffer<float>(s.rows * 4 * width), cells = buffer<float>(s.rows * width);
  std::vector<char> flags(s.rows);
  for (int64_t row = 0; row < s.rows; row += 3) flags[row] = true;

  const auto maybe = [&](auto& vector) { return s.optional ? vector.data() : nullptr; };
  const auto if_c = [](T* state) { return Kind::kHasC ? state : nullptr; };
  const auto* resets = reinterpret_cast<const bool*>(maybe(flags));
  // clang-format off
  Forward<T> forward{
      spans, s.time_major, resets, gates.data(), {weights.data(), reverse.data()},
      {maybe(bias), maybe(bias)}, {maybe(bias), maybe(bias)}, maybe(h0), maybe(c0),
      output.data(), h_n.data(), if_c(c_n.data()), maybe(activations), maybe(cells)};
  Backward<T> backward{
      spans, s.time_major, resets, maybe(input), kInput, {weights.data(), reverse.data()},
      maybe(h0), maybe(c0), activations.data(), cells.data(),
      maybe(output), maybe(h_n), if_c(maybe(c_n)),
      d_gates.data(), Kind::kAddsShares ? nullptr : d_recurrent.data(), previous.data(),
      maybe(real_input), maybe(d_h0), if_c(maybe(d_c0)),
      {maybe(d_ih), maybe(d_ih_reverse)}, {maybe(d_hh), maybe(d_hh_reverse)}};
  // clang-format on

  const CellKind cell = std::is_same_v<Kind, Lstm> ? CellKind::kLstm : CellKind::kGru;
  const Dtype dtype = std::is_same_v<T, float>    ? Dtype::kFloat32
                      : std::is_same_v<T, __half> ? Dtype::kFloat16
                                                  : Dtype::kBfloat16;
  Problem problem{sentences, cell, Kind::kGates, s.hidden, s.directions, Pass::kForward, dtype};
  launch(problem, s.shape, &forward);
  problem.pass = Pass::kBackward;
  launch(problem, s.shape, &backward);
}

}  // namespace

int main(int count, char** arguments) {
  require(count == 2, "usage");
  emulated_device.removed = arguments[1];
  const std::vector<int64_t> uneven{3, 0, 4, 1, 2, 2, 4, 1, 3}, wild{-5, 3, 1ll << 62, 2, 4, 1};
  // One team of several blocks, in several rounds and tiles.
  run<Lstm, float>({{80, false, 1, 12, 2}, 21, 2, uneven, 22, -1, 4, true});
  // The same on tensor cores, and then both as a cluster.
  run<Gru, __half>({{80, false, 1, 16, 4}, 21, 2, uneven, 22, -1, 4, true});
  run<Lstm, __nv_bfloat16>({{90, true, 1, 32, 2}, 37, 1, wild, 18, 3, 3, true, true});
  run<Gru, float>({{90, true, 1, 12, 5}, 21, 1, uneven, 22, -1, 4, true});
  // Lone blocks.
  run<Lstm, float>({{80, true, 2, 16, 4}, 13, 2, uneven, 21, -1, 4, true});
  // Two teams side by side, in 16 bits without tensor cores.
  run<Lstm, __half>({{75, false, 2, 12, 2}, 21, 2, uneven, 45, 5, 4, false});
  // More weights than the registers hold.
  run<Gru, __half>({{80, false, 1, 32, 2}, 131, 1, {2, 1}, 3, -1, 2, false});
  // Lengths that are negative, too long, and add up to more rows than there are.
  run<Gru, __nv_bfloat16>({{80, true, 1, 32, 2}, 21, 2, wild, 8, -1, 3, true});
  run<Lstm, float>({{80, true, 2, 8, 3}, 5, 1, wild, 18, 3, 3, false});
  // No sentences.
  run<Lstm, float>({{80, false, 1, 12, 1}, 21, 2, {}, 3, -1, 0, true});
}
