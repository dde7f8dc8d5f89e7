// The recurrent product in float32, on weights that stay in shared memory.
//
// Both passes have one inner loop. A thread takes one column of the weights and every `parts`th
// chunk, and for each sentence multiplies a float4 of state by a 4 x 4 block, a float4 from each
// plane. With W[gate][to][from], and units counted from the start of the slice:
//
//             column  float4 of state              weights[plane j][chunk c][column]
//   forward   u       h[4c .. 4c + 3]              W[0 .. 3][u][4c + j]
//   backward  4q + r  d_gates[0 .. 3][4c + r]      W[j][4c + r][4q .. 4q + 3]
//
// Consecutive threads read consecutive weights and share their state, so no banks conflict. A
// cell with three gates has zeros for a fourth.
#pragma once

#include "mailbox.cuh"

namespace absa {

template <Pass kPass, int kGates>
class ScalarProduct {
  static constexpr bool kForward = kPass == Pass::kForward;
  static constexpr int kStatesPerChunk = kForward ? 1 : 4;

 public:
  template <class T>
  __device__ ScalarProduct(const Plan& plan, const Place& place, Mailbox& mailbox,
                           const T* weights /* [G][H][H] */)
      : plan_(plan), place_(place), mailbox_(mailbox) {
    const int hidden = plan_.problem.hidden, units = plan_.units, plane = plan_.plane;
    const int depth = 4 * plan_.chunks, first = place_.slice * units;
    const int width = kForward ? depth : units;  // threads run along the rows of W
    const auto load = [&](int i) {
      const int to = i / width + (kForward ? first : 0), from = i % width + (kForward ? 0 : first);
      if (to >= hidden || from >= hidden) return float4{};
      return Gates<kGates, T>(weights + to * hidden + from, hidden * hidden).widened();
    };
    const auto store = [&](int i, float4 gates) {
      const unsigned to = i / width, from = i % width;
      if constexpr (kForward) {
        shared_memory[from % 4 * plane + from / 4 * units + to] = gates;
      } else {
        float4* vector = shared_memory + to / 4 * units + from / 4 * 4 + to % 4;
        float* w = reinterpret_cast<float*>(vector) + from % 4;
        w[0] = gates.x, w[4 * plane] = gates.y, w[8 * plane] = gates.z, w[12 * plane] = gates.w;
      }
    };
    block_copy<4>(depth * units, load, store);
  }

  // The mail is [group][4 · chunks] of h, or of the gates' gradients.
  template <class Input>
  __device__ int start(bool running, Input input) const {
    const int depth = 4 * plan_.chunks;
    mailbox_.next_turn();
    if (running && place_.unit < depth)
      mailbox_.broadcast(place_.slot * depth + place_.unit, input);
    return count_sentences(running, place_);
  }

  __device__ float4 gates(int sentences) const { return finish(sentences); }
  __device__ float d_h(int sentences) const { return add_across_four_lanes(finish(sentences)); }

 private:
  __device__ float4 finish(int sentences) const {
    float4 sum{};
    for (int first = 0; first < sentences; first += plan_.tile) {
      const int count = min(plan_.tile, sentences - first);
      if (first > 0) __syncthreads();  // frees the last tile's partials
      stage(first * plan_.state, count * plan_.state);
      multiply(count);
      __syncthreads();
      if (first <= place_.slot && place_.slot < first + count) sum = add_parts(place_.slot - first);
    }
    return sum;
  }

  __device__ void stage(int offset, int size) const {
    constexpr int kBatch = kForward ? 2 : 8;
    const int threads = blockDim.x;
#pragma unroll 1
    for (int first = threadIdx.x; first < size; first += kBatch * threads) {
      float4* staged = shared_memory + plan_.staged + first;
      int count = 1;
#pragma unroll
      for (int n = 1; n < kBatch; ++n) count += first + n * threads < size;
      mailbox_.receive<kBatch>(offset + first, threads, count,
                               [&](int n, uint4 bits) { staged[n * threads] = as_floats(bits); });
    }
    __syncthreads();
  }

  // Unrolled for each number of sentences, so that one that has finished costs nothing.
  template <int kCount = 1>
  __device__ void multiply(int count) const {
    if constexpr (kCount < kMaxTile) {
      if (count > kCount) return multiply<kCount + 1>(count);
    }
    const int end = place_.slot < plan_.parts ? plan_.chunks : 0;
    float4 sums[kCount] = {};
#pragma unroll 1
    for (int chunk = place_.slot; chunk < end; chunk += plan_.parts) {
      const float4* w = shared_memory + chunk * plan_.units + place_.column;
      const float4 w0 = w[0], w1 = w[plan_.plane], w2 = w[2 * plan_.plane], w3 = w[3 * plan_.plane];
      const float4* states =
          shared_memory + plan_.staged + chunk * kStatesPerChunk + place_.column % kStatesPerChunk;
#pragma unroll
      for (int s = 0; s < kCount; ++s) {
        const float4 x = states[s * plan_.state];
        sums[s] = fma(w3, x.w, fma(w2, x.z, fma(w1, x.y, fma(w0, x.x, sums[s]))));
      }
    }
    __syncthreads();  // the partials overwrite the staged states
#pragma unroll
    for (int s = 0; s < kCount; ++s) {
      shared_memory[plan_.partials + s * plan_.pitch + threadIdx.x] = sums[s];
    }
  }

  __device__ float4 add_parts(int sentence) const {
    const float4* partials = shared_memory + plan_.partials + sentence * plan_.pitch;
    float4 sum{};
#pragma unroll 4
    for (int part = 0; part < plan_.parts; ++part) {
      sum = sum + partials[part * plan_.units + place_.column];
    }
    return sum;
  }

  // Lane r of each four gets the sum of their rth components. Whole warps call this.
  __device__ static float add_across_four_lanes(float4 v) {
    const bool odd = threadIdx.x & 1, high = threadIdx.x & 2;
    const float xy = (odd ? v.y : v.x) + __shfl_xor_sync(kAllLanes, odd ? v.x : v.y, 1);
    const float zw = (odd ? v.w : v.z) + __shfl_xor_sync(kAllLanes, odd ? v.z : v.w, 1);
    return (high ? zw : xy) + __shfl_xor_sync(kAllLanes, high ? xy : zw, 2);
  }

  __device__ static float4 fma(float4 a, float b, float4 c) {
    return {fmaf(a.x, b, c.x), fmaf(a.y, b, c.y), fmaf(a.z, b, c.z), fmaf(a.w, b, c.w)};
  }

  const Plan& plan_;
  const Place& place_;
  Mailbox& mailbox_;
};

}  // namespace absa
