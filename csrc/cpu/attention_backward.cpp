#include "activations.h"
#include "penalty.h"

namespace absa {
namespace {

class Backward {
 public:
  Backward(const Sentences& all, const AttentionBackward& call)
      : call_(call), sentence_(all), rows_(call), penalty_(call.penalty, sentence_, alpha_) {}

  void run(int64_t b) {
    sentence_.select(b, call_.bias);
    rows_.list(sentence_);
    sentence_.gather(call_.weights, alpha_);
    list_gradients();

    through_outputs();
    through_softmax();
    if (call_.d_bias) sentence_.scatter(gradient_, call_.d_bias);
    if (!call_.score) return through_dot_logits();
    through_additive_logits();
    // When the keys are the values, the gradient of this role is added to that of the other.
    const OutputRows& to = call_.value ? d_values_ : d_keys_;
    mix(by_columns(alpha_), d_contexts_, call_.value_width, to,
        call_.value ? Write::kReplace : Write::kAdd);
  }

 private:
  // The list of an absent gradient stays empty, which makes its products do nothing.
  void list_gradients() {
    const Selection &queries = sentence_.queries, &tokens = sentence_.tokens;
    if (call_.d_context) queries.list(call_.d_context, call_.value_width, d_contexts_);
    if (call_.d_query) queries.list(call_.d_query, call_.width, d_queries_);
    if (call_.d_key) tokens.list(call_.d_key, call_.width, d_keys_);
    if (call_.d_value) tokens.list(call_.d_value, call_.value_width, d_values_);
    queries.clear_others(call_.d_query, call_.width);
    tokens.clear_others(call_.d_key, call_.width);
    tokens.clear_others(call_.d_value, call_.value_width);
  }

  // Collects the gradient of α from the context, the weights and the penalty.
  void through_outputs() {
    sentence_.reset(gradient_);
    dots(d_contexts_, rows_.values, call_.value_width, gradient_);
    if (call_.d_weights) {
      sentence_.for_cells([&](int64_t i, int64_t j, int64_t cell) {
        if (!call_.bias || call_.bias[cell] != kMasked) gradient_[i][j] += call_.d_weights[cell];
      });
    }
    if (call_.d_penalties) penalty_.add_gradient(call_.d_penalties[sentence_.index], gradient_);
  }

  // Turns the gradient of α into that of the logits: α (g − α·g).
  void through_softmax() {
    const int64_t pitch = alpha_.pitch();
    for (int64_t i = 0; i < sentence_.queries.size(); ++i) {
      float* const g = gradient_[i];
      const float mean = dot(alpha_[i], g, pitch);
      for (int64_t j = 0; j < pitch; j += kLanes) {
        store(g + j, load(alpha_[i] + j) * (load(g + j) - mean));
      }
    }
  }

  void through_dot_logits() {
    mix(by_rows(gradient_, call_.scale), rows_.keys, call_.width, d_queries_, Write::kReplace);
    if (call_.value) {
      mix(by_columns(gradient_, call_.scale), rows_.queries, call_.width, d_keys_, Write::kReplace);
      mix(by_columns(alpha_), d_contexts_, call_.value_width, d_values_, Write::kReplace);
      return;
    }
    // Keys that are also the values get the gradients of both roles from one pass over them.
    const int64_t queries = sentence_.queries.size(), cells = queries * alpha_.pitch();
    roles_.reset(2 * queries, alpha_.pitch());
    add_scaled(roles_[0], call_.scale, gradient_[0], cells);
    std::copy_n(alpha_[0], cells, roles_[queries]);
    rows_.queries.insert(rows_.queries.end(), d_contexts_.begin(), d_contexts_.end());
    mix(by_columns(roles_), rows_.queries, call_.width, d_keys_, Write::kReplace);
  }

  // With t = tanh(query + key) recomputed and g the logit's gradient, d_score sums g t, while
  // d_query and d_key sum score · g (1 − t²).
  void through_additive_logits() {
    const int64_t width = call_.width, queries = sentence_.queries.size();
    sums_.reset(queries + 1, width);
    float* const d_score = sums_[queries];

    for_blocks<4>(sentence_.tokens.size(), [&](int64_t first, auto block) {
      constexpr int kBlock = block;
      for_vectors(0, width, [&](int64_t column, auto lanes) ABSA_INLINE_LAMBDA {
        Vec key[kBlock], d_key[kBlock] = {}, d_scores{};
        for (int j = 0; j < kBlock; ++j) key[j] = lanes.load(rows_.keys[first + j] + column);
        for (int64_t i = 0; i < queries; ++i) {
          const Vec query = lanes.load(rows_.queries[i] + column);
          const float* const g = gradient_[i] + first;
          Vec d_query{}, weighted{};
#pragma GCC unroll 4
          for (int j = 0; j < kBlock; ++j) {
            const Vec t = tanh(query + key[j]), slope = 1 - t * t;
            weighted += g[j] * t, d_query += g[j] * slope, d_key[j] += g[j] * slope;
          }
          d_scores += weighted;
          store(sums_[i] + column, load(sums_[i] + column) + d_query);
        }
        store(d_score + column, load(d_score + column) + d_scores);
        if (!call_.d_key) return;
        const Vec score = lanes.load(call_.score + column);
        for (int j = 0; j < kBlock; ++j) lanes.store(d_keys_[first + j] + column, score * d_key[j]);
      });
    });

    for (size_t i = 0; i < d_queries_.size(); ++i) {
      for_vectors(0, width, [&](int64_t column, auto lanes) {
        lanes.store(d_queries_[i] + column,
                    lanes.load(call_.score + column) * load(sums_[i] + column));
      });
    }
    if (call_.d_score) std::copy_n(d_score, width, call_.d_score + sentence_.index * width);
  }

  const AttentionBackward& call_;
  Sentence sentence_;
  Operands rows_;
  Rows d_contexts_;
  OutputRows d_queries_, d_keys_, d_values_;
  ScratchMatrix alpha_, gradient_;  // [queries, tokens]
  ScratchMatrix sums_;   // [queries + 1, D]: d_query before its factor `score`, then d_score
  ScratchMatrix roles_;  // [2 · queries, tokens]: the scaled gradient, then α
  SentencePenalty penalty_;
};

}  // namespace

Result absa_attention_backward(const AttentionBackward* call) {
  return guarded([&] {
    const Sentences all(call->layout);
    all.clear_weights(call->d_bias);
    all.queries.clear_tail(call->d_query, call->width);
    all.tokens.clear_tail(call->d_key, call->width);
    all.tokens.clear_tail(call->d_value, call->value_width);
    all.run<Backward>(*call, 2 * cost(*call));
  });
}

}  // namespace absa
