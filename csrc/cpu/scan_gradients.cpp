// The gradients of a cell's weights, by large products on a chunk of steps.

#include "dense.h"
#include "scan_call.h"

namespace absa {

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
        const int64_t* const numbers = (has_tokens(x) ? tokens : chunk_rows).data();
        return {call.start(x) + x.offset + g * x.group_stride, x.pitch, numbers};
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

}  // namespace absa
