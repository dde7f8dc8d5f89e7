// Chooses a plan. Plain C++: the device is a parameter.
#pragma once

#include <algorithm>
#include <climits>
#include <functional>

#include "plan.h"

namespace absa {

// As one kernel finds it.
struct Device {
  int multiprocessors;
  int threads;       // per block, at most
  int shared_bytes;  // per block, at most
  bool tensor_cores;
  int largest_cluster;
  std::function<int(const Plan&)> capacity;  // the teams that can run at once
};

namespace planning {

// The shared memory of scalar_product.cuh: weights [4][plane], staged [tile][state] and partials
// [tile][pitch]. The last two take turns in one place.
inline void lay_out_scalar(Plan& plan) {
  plan.chunks = ceil_div(plan.problem.hidden, 4);
  plan.parts = ceil_div(plan.chunks, ceil_div(plan.chunks, plan.threads / plan.units));
  plan.state = plan.chunks * (plan.problem.pass == Pass::kForward ? 1 : 4);
  plan.inboxes = 1;

  plan.plane = plan.chunks * plan.units + 1;   // odd, so that the planes start in different banks
  plan.pitch = plan.threads + plan.units % 8;  // a sentence's banks follow on from the last one's
  plan.partials = plan.staged = 4 * plan.plane;
  plan.mail = plan.staged + plan.tile * std::max(plan.state, plan.pitch);
}

// That of tensor_product.cuh. The weights that registers have no room for are [chunks of a warp]
// [gates][threads]. Backward stages the gates' gradients, [gates][strips][8][16] in 16 bits, and
// has an address for each chunk. Each warp has partials of its own.
inline void lay_out_tensor(Plan& plan) {
  const bool forward = plan.problem.pass == Pass::kForward;
  const int gates = plan.problem.gates, strips = plan.units / kStrip;
  plan.chunks = ceil_div(plan.problem.hidden, kStrip);
  plan.parts = plan.threads / kWarp / strips;
  plan.state = plan.chunks * kStrip / 4 * (forward ? 1 : strips);
  plan.inboxes = forward ? 1 : plan.slices;

  plan.staged = std::max(ceil_div(plan.chunks, plan.parts) - kSweep, 0) * gates * plan.threads;
  plan.addresses = plan.staged + (forward ? 0 : gates * strips * kMaxTile * kStrip / 8);
  plan.partials = plan.addresses + (forward ? 0 : ceil_div(plan.chunks, 2));
  plan.mail = plan.partials + plan.threads / kWarp * (forward ? kWarpPartials : kWarp);
}

// Tensor cores always take a whole tile, so that the strides are constants.
inline int inbox_for(const Plan& plan, int sentences) {
  return plan.state * (plan.tensor_cores ? kMaxTile : sentences);
}

// A power of two, so that the warps divide evenly among the strips.
inline int threads_of(const Device& device) {
  int threads = kMaxThreads;
  while (threads > device.threads) threads /= 2;
  return threads;
}

// Everything that follows from the width of a slice and the height of a tile.
inline Plan shape_block(const Problem& problem, const Device& device, int units, int tile,
                        bool clustered) {
  Plan plan{};
  plan.problem = problem;
  plan.multiprocessors = device.multiprocessors;
  plan.tensor_cores = device.tensor_cores;
  plan.clustered = clustered;
  plan.threads = threads_of(device);
  plan.units = units;
  plan.tile = tile;
  plan.slices = ceil_div(problem.hidden, units);
  plan.tensor_cores ? lay_out_tensor(plan) : lay_out_scalar(plan);
  plan.shared_bytes = 16 * (plan.mail + (clustered ? 2 * inbox_for(plan, tile) : 0));
  return plan;
}

// Deals the sentences out to at most `teams` teams: in the fewest rounds, then the smallest groups.
inline void deal(Plan& plan, int teams) {
  const Problem& problem = plan.problem;
  const int64_t sentences = std::max<int64_t>(problem.sentences, 1);
  const int cells = plan.threads / plan.units;
  const int largest = plan.clustered || plan.tensor_cores ? std::min(cells, plan.tile) : cells;
  const int64_t rounds = ceil_div(problem.directions * ceil_div(sentences, largest), teams);
  plan.group = ceil_div(sentences, rounds * teams / problem.directions);
  plan.groups = ceil_div(sentences, plan.group);
  plan.teams = std::min<int64_t>(teams, problem.directions * plan.groups);
  plan.inbox = inbox_for(plan, plan.group);

  if (!plan.clustered) {
    constexpr int kLine = 8;  // flags are polled, so they get 128-byte lines of their own
    plan.flags = kLine * ceil_div(plan.inboxes * 2 * plan.inbox, kLine);
    plan.team_workspace = plan.flags + kLine * ceil_div(plan.slices, 4 * kLine);
  }
  const int64_t sums = problem.sentences * problem.directions * 2 * problem.gates * problem.hidden;
  plan.workspace = int64_t{plan.teams} * plan.team_workspace;
  if (problem.pass == Pass::kBackward) plan.workspace += ceil_div(sums, 4);
}

// The clock cycles of one step, from assumed constants. Blocks on one multiprocessor share its
// throughput but overlap their waiting.
inline int64_t estimate_clocks(const Plan& plan) {
  constexpr int kCell = 600, kPart = 10, kPeer = 15, kCluster = 250, kGlobal = 1000;  // latencies
  constexpr int kMultiplies = 128, kTensorMultiplies = 1024;                          // per clock
  constexpr int kSharedBytes = 128, kMailBytes = 32;

  const int tiles = ceil_div(plan.group, plan.tile);
  int64_t busy = 16 * plan.group * plan.state / kMailBytes;
  if (plan.tensor_cores) {
    const int64_t weights = plan.problem.gates * kStrip * plan.chunks * plan.units;
    busy += kMaxTile * weights / kTensorMultiplies + 16 * plan.staged / kSharedBytes;
  } else {
    const int64_t weights = 16 * plan.chunks * plan.units;
    busy += tiles * 4 * weights / kSharedBytes + plan.group * weights / kMultiplies;
  }
  const int mail = !plan.clustered ? kGlobal : plan.slices > 1 ? kCluster + kPeer * plan.slices : 0;
  const int waiting = kCell + tiles * (mail + kPart * plan.parts);
  const int crowd = ceil_div(plan.teams * plan.slices, plan.multiprocessors);
  return ceil_div(plan.problem.directions * plan.groups, plan.teams) * (waiting + crowd * busy);
}

// Calls visit(plan) with each plan whose blocks are all on the device at once.
template <class Visit>
void for_each_plan(const Problem& problem, const Device& device, Visit visit) {
  const int threads = threads_of(device);
  const int grain = device.tensor_cores ? kStrip : 4;
  int fewest_slices = INT_MAX;
  for (int units = grain; units <= threads; units += grain) {
    if (device.tensor_cores && threads / kWarp % (units / kStrip)) continue;
    const int slices = ceil_div(problem.hidden, units);
    if (slices >= fewest_slices) continue;  // wider slices, but no fewer
    fewest_slices = slices;
    for (const bool clustered : {true, false}) {
      if (clustered ? slices > device.largest_cluster : slices == 1) continue;
      for (int tile = 1; tile <= kMaxTile; ++tile) {
        Plan plan = shape_block(problem, device, units, tile, clustered);
        if (plan.shared_bytes > device.shared_bytes) break;
        const int capacity = device.capacity(plan);
        for (int crowd = ceil_div(capacity * slices, device.multiprocessors); crowd > 0; --crowd) {
          const int teams = std::min(capacity, crowd * device.multiprocessors / slices);
          if (teams == 0) break;
          deal(plan, teams);
          plan.clocks = estimate_clocks(plan);
          visit(plan);
        }
      }
    }
  }
}

}  // namespace planning

inline Plan make_plan(const Problem& problem, const Device& device) {
  Plan best{};
  planning::for_each_plan(problem, device, [&](const Plan& plan) {
    if (best.teams == 0 || plan.clocks < best.clocks) best = plan;
  });
  return best;
}

}  // namespace absa
