// How one pass of the recurrence is spread over a GPU.
//
// A job is one direction of a group of sentences. A team of blocks runs it from the first step to
// the last, each block holding the weights of one slice of the hidden units, and each thread one
// cell: a unit of a sentence. Teams never wait for one another.
#pragma once

#include <cstdint>

#include "../cell_kind.h"

namespace absa {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 256;
constexpr int kMaxTile = 8;
constexpr int kLargestCluster = 16;
constexpr int kStrip = 16;  // the units on each side of a product on tensor cores
constexpr int kSweep = 8;   // the strips whose weights a warp's registers hold
constexpr int kWarpPartials = kMaxTile * (kStrip + 1);  // padded against bank conflicts

ABSA_ENUM(Pass, int32_t, kForward, kBackward)
ABSA_ENUM(Dtype, int32_t, kFloat32, kFloat16, kBfloat16)

ABSA_STRUCT(Problem, {
  int64_t sentences;
  CellKind cell;
  int32_t gates;
  int32_t hidden;
  int32_t directions;
  Pass pass;
  Dtype dtype;
})

// Sizes and offsets count float4s unless they say otherwise.
ABSA_STRUCT(Plan, {
  Problem problem;
  int64_t clocks;  // estimated, for one step of every sentence
  int64_t groups;  // per direction

  int32_t multiprocessors;
  int32_t tensor_cores;  // whether they do the product
  int32_t clustered;     // whether a team is a cluster, and so has its mail in shared memory
  int32_t teams;         // 0 if the weights cannot be resident
  int32_t slices;        // blocks per team
  int32_t threads;       // per block
  int32_t units;         // per slice
  int32_t group;         // sentences per job
  int32_t tile;          // sentences per sweep over the weights
  int32_t chunks;        // H in fours, or in strips on tensor cores, rounded up
  int32_t parts;         // the threads or warps that share the chunks of one dot product
  int32_t state;         // what a block receives in a step, for each sentence
  int32_t inbox;         // and for all of them

  // Shared memory: the weights, the staged states, the partial sums, and a cluster's inboxes [2].
  int32_t plane;
  int32_t pitch;
  int32_t staged;
  int32_t addresses;
  int32_t partials;
  int32_t mail;
  int32_t shared_bytes;

  // Global workspace. Each team that is no cluster has mail [inboxes][2][inbox], then a flag for
  // each slice. After all the teams come the sums for the biases' gradients.
  int32_t inboxes;  // 1 if all its blocks receive the same
  int32_t flags;
  int32_t team_workspace;
  int64_t workspace;
})

template <class A, class B>
constexpr A ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

}  // namespace absa
