// How one pass of the recurrence is spread over a GPU. Plain C++: the device is a parameter.
//
// A job is one direction of a group of sentences. A team of blocks runs it from the first step to
// the last, each block holding the weights of one slice of the hidden units, and each thread one
// cell: a unit of a sentence. Teams never wait for one another.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "../arguments.h"

namespace absa {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 256;
constexpr int kMaxTile = 8;

ABSA_ENUM(Pass, int32_t, kForward, kBackward)
ABSA_ENUM(Dtype, int32_t, kFloat32, kFloat16, kBfloat16)

ABSA_STRUCT(Problem, {
  int64_t sentences;
  int32_t hidden;
  int32_t directions;
  Pass pass;
  Dtype dtype;
})

struct Device {
  int multiprocessors;
  int threads;                                                  // per block, at most
  int shared_bytes;                                             // per block, at most
  std::function<int(int threads, int shared_bytes)> occupancy;  // blocks per multiprocessor
};

// Sizes and offsets count float4s unless they say otherwise.
ABSA_STRUCT(Plan, {
  Problem problem;
  int64_t clocks;  // estimated, for one step of every sentence
  int64_t groups;  // per direction

  int32_t multiprocessors;
  int32_t teams;    // 0 if the weights cannot be resident
  int32_t slices;   // blocks per team
  int32_t threads;  // per block
  int32_t units;    // per slice: a multiple of 4
  int32_t group;    // sentences per job
  int32_t tile;     // sentences per sweep over the weights
  int32_t chunks;   // H / 4, rounded up
  int32_t parts;    // threads that share the chunks of one dot product
  int32_t state;    // what a sentence passes to its next step: h, or the gradient of its gates

  // Shared memory: weights [4][plane], then staged [tile][state] and partials [tile][pitch].
  int32_t plane;
  int32_t pitch;
  int32_t staged;
  int32_t partials;
  int32_t shared_bytes;

  // Global workspace, for each team: states [2][group][state], then a flag for each slice.
  int32_t flags;
  int32_t team_workspace;
})

template <class A, class B>
constexpr A ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

namespace planning {

// Everything that follows from the width of a slice and the height of a tile.
inline Plan shape_block(const Problem& problem, int threads, int units, int tile) {
  Plan plan{};
  plan.problem = problem;
  plan.threads = threads;
  plan.units = units;
  plan.tile = tile;
  plan.slices = ceil_div(problem.hidden, units);
  plan.chunks = ceil_div(problem.hidden, 4);
  plan.parts = ceil_div(plan.chunks, ceil_div(plan.chunks, threads / units));
  plan.state = plan.chunks * (problem.pass == Pass::kForward ? 1 : 4);

  plan.plane = plan.chunks * units + 1;  // odd, so that the planes start in different banks
  plan.pitch = threads + units % 8;      // so that a sentence's banks follow on from the last one's
  plan.staged = 4 * plan.plane;
  // A lone block writes its states straight to `staged`. Otherwise the two can take turns.
  plan.partials = plan.staged + (plan.slices == 1 ? tile * plan.state : 0);
  plan.shared_bytes =
      16 * std::max(plan.staged + tile * plan.state, plan.partials + tile * plan.pitch);
  return plan;
}

// Deals the sentences out to at most `teams` teams: in the fewest rounds, then the smallest groups.
inline void deal(Plan& plan, int teams) {
  const int64_t sentences = std::max<int64_t>(plan.problem.sentences, 1);
  const int directions = plan.problem.directions;
  const int cells = plan.threads / plan.units;
  const int largest = plan.slices == 1 ? std::min(cells, plan.tile) : cells;
  const int64_t rounds = ceil_div(directions * ceil_div(sentences, largest), teams);
  plan.group = ceil_div(sentences, rounds * teams / directions);
  plan.groups = ceil_div(sentences, plan.group);
  plan.teams = std::min<int64_t>(teams, directions * plan.groups);

  constexpr int kLine = 8;  // flags are polled, so they get 128-byte lines of their own
  if (plan.slices == 1) return;
  plan.flags = kLine * ceil_div(2 * plan.group * plan.state, kLine);
  plan.team_workspace = plan.flags + kLine * ceil_div(plan.slices, 4 * kLine);
}

// The cost model of docs/cuda.md. Blocks on one multiprocessor share its throughput but overlap
// their waiting.
inline int64_t estimate_clocks(const Plan& plan) {
  constexpr int kCell = 400, kBarrier = 1200, kFetch = 700;               // latencies
  constexpr int kMultiplies = 128, kSharedBytes = 128, kFetchBytes = 32;  // per clock

  const int64_t weights = 16 * plan.chunks * plan.units;
  const int tiles = ceil_div(plan.group, plan.tile);
  int64_t busy = tiles * 4 * weights / kSharedBytes + plan.group * weights / kMultiplies;
  int64_t waiting = kCell;
  if (plan.slices > 1) {
    busy += plan.group * 16 * plan.state / kFetchBytes;
    waiting += kBarrier + tiles * kFetch;
  }
  const int crowd = ceil_div(plan.teams * plan.slices, plan.multiprocessors);
  return ceil_div(plan.problem.directions * plan.groups, plan.teams) * (waiting + crowd * busy);
}

}  // namespace planning

// The cheapest plan whose blocks are all on the device at once.
inline Plan make_plan(const Problem& problem, const Device& device) {
  const int threads = std::min(kMaxThreads, device.threads);
  Plan best{};
  for (int units = 4; units <= threads; units += 4) {
    if (units > 4 && ceil_div(problem.hidden, units) == ceil_div(problem.hidden, units - 4)) {
      continue;  // wider slices, but no fewer
    }
    for (int tile = 1; tile <= kMaxTile; ++tile) {
      Plan plan = planning::shape_block(problem, threads, units, tile);
      if (plan.shared_bytes > device.shared_bytes) break;
      plan.multiprocessors = device.multiprocessors;
      for (int crowd = device.occupancy(threads, plan.shared_bytes); crowd > 0; --crowd) {
        const int teams = crowd * device.multiprocessors / plan.slices;
        if (teams == 0) break;
        planning::deal(plan, teams);
        plan.clocks = planning::estimate_clocks(plan);
        if (best.teams == 0 || plan.clocks < best.clocks) best = plan;
      }
    }
  }
  return best;
}

}  // namespace absa
