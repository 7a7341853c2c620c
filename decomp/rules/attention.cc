// The rules of ops/attention.yaml.
#include "decomp/rules.gen.h"
#include "decomp/support/softmax.h"

namespace canela::decomp::rules {
namespace {

// A softmax along the last axis that gives -inf no weight at all, even if a row has nothing else.
Value attention_weights(Value scores) {
  const Ints keys = axis_range(scores.rank() - 1, scores.rank());
  const Value largest = detached(max_over(scores, keys));
  const Value is_blind = eq(largest, -kInfinity);
  const Value weights = prim::exp(scores - select(is_blind, 0, largest));
  return as_softmax(weights * select(is_blind, 0, 1 / sum_over(weights, keys)), scores, keys);
}

Value without_later_keys(Value scores) {
  const auto positions = [&](std::size_t from_end) {
    return iota_along(scores.graph(), scores.shape(), scores.rank() - from_end);
  };
  return select(positions(1) <= positions(2), scores, -kInfinity);
}

void require_no_dropout(double rate, bool is_test) {
  if (rate != 0 && !is_test) unsupported("dropout in training mode");
}

void require_attention_operands(Value q, Value k, Value v) {
  require_rank(q, 4, "q");
  require_rank(k, 4, "k");
  require_rank(v, 4, "v");
  require_same_dtype(q, k);
  require_same_dtype(q, v);
  require_shape(k, {q.size(0), k.size(1), k.size(2), q.size(3)}, "k");
  require_shape(v, with_size(k.shape(), 3, v.size(3)), "v");
}

// The scores stay in float32, as in Paddle's kernels.
Value attention(Value q, Value k, Value v, Value bias, bool causal, double scale) {
  const Dim sharing = shapes(q).exact_quotient(q.size(2), k.size(2), "the heads of the queries");
  // [batch, key heads, heads that share each, positions, width]
  const auto by_head = [&](Value x, const Dim& count) {
    return permuted(reshaped(x, spliced(x.shape(), 2, 1, {k.size(2), count})), {0, 2, 3, 1, 4});
  };
  const Value products =
      matmul(by_head(floats(q, "q"), sharing), by_head(widen(k), 1), false, true);
  const Value width = size_value(q.graph(), q.size(3), products.dtype());
  Value scores = scale < 0 ? products * (1 / prim::sqrt(width)) : products * scale;
  if (bias) {
    const Value all = broadcast_to(as(floats(bias, "the mask"), scores.dtype()),
                                   {q.size(0), q.size(2), q.size(1), k.size(1)});
    scores = scores + reshaped(all, scores.shape());
  }
  const Value weights = attention_weights(causal ? without_later_keys(scores) : scores);
  const Value mixed = matmul(as(weights, v.dtype()), by_head(v, 1), false, false);
  return reshaped(permuted(mixed, {0, 3, 1, 2, 4}), with_size(q.shape(), 3, v.size(3)));
}

}  // namespace

Value flash_attn(Value q, Value k, Value v, Value /*fixed_seed_offset*/, Value attn_mask,
                 double dropout, bool causal, bool is_test) {
  require_no_dropout(dropout, is_test);
  require_attention_operands(q, k, v);
  // Versions of FlashAttention differ on the corner at which the triangle starts.
  if (causal && !shapes(q).decide_equal(q.size(1), k.size(1), /*likely=*/true)) {
    unsupported("a causal mask for unequal numbers of queries and keys");
  }
  return attention(q, k, v, attn_mask, causal, -1);
}

Value memory_efficient_attention(Value query, Value key, Value value, Value bias,
                                 Value cu_seqlens_q, Value cu_seqlens_k, Value causal_diagonal,
                                 Value seqlen_k, Value /*max_seqlen_q*/, Value /*max_seqlen_k*/,
                                 bool causal, double dropout_p, double scale, bool is_test) {
  if (cu_seqlens_q || cu_seqlens_k || causal_diagonal || seqlen_k) {
    unsupported("sequences of several lengths");
  }
  require_no_dropout(dropout_p, is_test);
  require_attention_operands(query, key, value);
  return attention(query, key, value, bias, causal, scale);
}

Value fused_softmax_mask(Value x, Value mask) {
  const Value scores = floats(x, "x");
  return as(softmax(scores + broadcast_to(as(mask, scores.dtype()), x.shape()), -1), x.dtype());
}

Value fused_softmax_mask_upper_triangle(Value x) {
  require_min_rank(x, 2, "x");
  return attention_weights(without_later_keys(x));
}

}  // namespace canela::decomp::rules
