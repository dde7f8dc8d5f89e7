#include "activations.h"
#include "penalty.h"

namespace absa {
namespace {

// In place, on a row of a ScratchMatrix.
void softmax(float* row, int64_t count, int64_t pitch) {
  const float largest = *std::max_element(row, row + count);
  std::fill(row + count, row + pitch, kMasked);
  Vec total{};
  for (int64_t j = 0; j < pitch; j += kLanes) {
    const Vec power = exp(load(row + j) - largest);
    store(row + j, power);
    total += power;
  }
  const float denominator = sum(total);
  for (int64_t j = 0; j < pitch; j += kLanes) store(row + j, load(row + j) / denominator);
}

class Forward {
 public:
  Forward(const Sentences& all, const AttentionForward& call)
      : all_(all),
        call_(call),
        sentence_(all),
        rows_(call),
        penalty_(call.penalty, sentence_, alpha_) {}

  void run(int64_t b) {
    sentence_.select(b, call_.bias);
    rows_.list(sentence_);
    sentence_.reset(alpha_);
    compute_logits();
    if (b + 1 < all_.tokens.size()) fetch(b + 1);
    for (int64_t i = 0; i < sentence_.queries.size(); ++i) {
      softmax(alpha_[i], sentence_.tokens.size(), alpha_.pitch());
    }
    sentence_.scatter(alpha_, call_.weights);

    sentence_.queries.list(call_.context, call_.value_width, contexts_);
    mix(by_rows(alpha_), rows_.values, call_.value_width, contexts_, Write::kReplace);
    sentence_.queries.clear_others(call_.context, call_.value_width);
    if (call_.penalty.kind) call_.penalties[b] = penalty_.value();
  }

 private:
  // Dot attention does one multiply-add for each float that it reads, so it would wait on memory.
  ABSA_INLINE void fetch(int64_t b) const {
    constexpr int64_t kMost = 16 << 10;  // floats of any tensor
    const auto rows = [&](const Operand& operand, const Batch& batch, int64_t width)
                          ABSA_INLINE_LAMBDA {
                            const int64_t count = std::min(batch.length(b) * width, kMost);
                            if (count && operand.strides.row == width) {
                              prefetch(operand.first_row(batch, b), count);
                            }
                          };
    const bool shared = !all_.queries.ragged() && !call_.query_strides.batch;
    if (!shared) rows(rows_.query, all_.queries, call_.width);
    rows(rows_.key, all_.tokens, call_.width);
    if (call_.value) rows(rows_.value, all_.tokens, call_.value_width);
  }

  void compute_logits() {
    if (const float* const score = call_.score) {
      pairwise(rows_.queries, rows_.keys, call_.width, alpha_,
               [score](Vec query, Vec key, int64_t column, auto lanes)
                   ABSA_INLINE_LAMBDA { return lanes.load(score + column) * tanh(query + key); });
    } else {
      dots(rows_.queries, rows_.keys, call_.width, alpha_);
    }
    const float scale = call_.scale;
    if (scale == 1 && !call_.bias) return;
    sentence_.for_cells([&](int64_t i, int64_t j, int64_t cell) {
      const float bias = call_.bias ? call_.bias[cell] : 0;
      alpha_[i][j] = bias == kMasked ? kMasked : scale * alpha_[i][j] + bias;
    });
  }

  const Sentences& all_;
  const AttentionForward& call_;
  Sentence sentence_;
  Operands rows_;
  OutputRows contexts_;
  ScratchMatrix alpha_;  // [queries, tokens]: logits, then weights
  SentencePenalty penalty_;
};

}  // namespace

Result absa_attention_forward(const AttentionForward* call) {
  return guarded([&] {
    const Sentences all(call->layout);
    all.clear_weights(call->weights);
    all.queries.clear_tail(call->context, call->value_width);
    all.run<Forward>(*call, cost(*call));
  });
}

}  // namespace absa
