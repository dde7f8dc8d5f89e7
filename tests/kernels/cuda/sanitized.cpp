// Both passes on a made-up device, in buffers of exactly the right size, for a sanitizer to watch.
//
// Usage: sanitized REMOVED, where REMOVED is the "file:line" of a barrier to take out, or "none".

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "lstm.cu"

namespace {

using namespace absa;

struct Scenario {
  int hidden, directions;
  std::vector<int64_t> lengths;  // unchecked, as on a GPU
  int64_t rows, stride, longest;
  bool optional;  // whether the buffers that may be null are there
  int multiprocessors, shared_bytes;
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

void launch(Problem problem, void* arguments) {
  Plan plan;
  require(!absa_lstm_plan(&problem, &plan) && plan.teams, "plan");
  std::printf("teams=%d slices=%d rounds=%d tiles=%d\n", plan.teams, plan.slices,
              int(ceil_div(problem.directions * plan.groups, plan.teams)),
              ceil_div(plan.group, plan.tile));
  std::vector<float4> workspace(plan.teams * plan.team_workspace, float4{NAN, NAN, NAN, NAN});
  require(!absa_lstm_launch(arguments, &plan, workspace.data(), nullptr), "launch");
}

template <class T>
void run(Dtype dtype, const Scenario& s) {
  emulated_device = {s.multiprocessors,      64, s.shared_bytes, s.shared_bytes, 0, 1, 1, nullptr,
                     emulated_device.removed};
  const int64_t sentences = s.lengths.size(), width = s.directions * s.hidden;
  const Spans spans{s.lengths.data(), sentences, s.rows, s.stride, s.longest};
  auto gates = buffer<T>(s.rows * 4 * width), d_gates = gates;
  auto weights = buffer<T>(4 * s.hidden * s.hidden), reverse = weights;
  auto output = buffer<T>(s.rows * width), previous = output;
  auto h0 = buffer<T>(sentences * width), c0 = h0, h_n = h0, c_n = h0, d_h0 = h0, d_c0 = h0;
  auto activations = buffer<float>(s.rows * 4 * width), cells = buffer<float>(s.rows * width);
  const auto maybe = [&](auto& vector) { return s.optional ? vector.data() : nullptr; };

  Forward<T> forward{spans,       gates.data(), {weights.data(), reverse.data()},
                     maybe(h0),   maybe(c0),    output.data(),
                     h_n.data(),  c_n.data(),   maybe(activations),
                     maybe(cells)};
  launch({sentences, s.hidden, s.directions, Pass::kForward, dtype}, &forward);
  Backward<T> backward{spans,
                       {weights.data(), reverse.data()},
                       maybe(h0),
                       maybe(c0),
                       activations.data(),
                       cells.data(),
                       maybe(output),
                       maybe(h_n),
                       maybe(c_n),
                       d_gates.data(),
                       previous.data(),
                       maybe(d_h0),
                       maybe(d_c0)};
  launch({sentences, s.hidden, s.directions, Pass::kBackward, dtype}, &backward);
}

}  // namespace

int main(int count, char** arguments) {
  require(count == 2, "usage");
  emulated_device.removed = arguments[1];
  const std::vector<int64_t> uneven{3, 0, 4, 1, 2, 2, 4, 1, 3}, wild{-5, 3, 1ll << 62, 2, 4, 1};
  // One team of several blocks, in several rounds and tiles.
  run<float>(Dtype::kFloat32, {21, 2, uneven, 22, -1, 4, true, 2, 7200});
  // Lone blocks.
  run<float>(Dtype::kFloat32, {13, 2, uneven, 21, -1, 4, true, 2, 1 << 14});
  // Two teams side by side.
  run<__half>(Dtype::kFloat16, {21, 2, uneven, 45, 5, 4, false, 4, 7200});
  // Lengths that are negative, too long, and add up to more rows than there are.
  run<__nv_bfloat16>(Dtype::kBfloat16, {21, 2, wild, 8, -1, 3, true, 2, 7200});
  run<float>(Dtype::kFloat32, {5, 1, wild, 18, 3, 3, false, 2, 1 << 14});
  // No sentences.
  run<float>(Dtype::kFloat32, {21, 2, {}, 3, -1, 0, false, 2, 7200});
}
