# Attention, without dropout. Operands are [batch, positions, heads, width], and consecutive query
# heads may share a head of the keys and values. A query that sees no key gives zeros. The rules
# are in decomp/rules/attention.cc.

flash_attn:
  doc: "`softmax(q * k / sqrt(width) + attn_mask) * v`. With `causal`, a query sees no later key."
  operands: [q, k, v, "fixed_seed_offset?", "attn_mask?"]
  attributes:
    dropout: &zero {type: float, default: 0}
    causal: &off {type: bool, default: false}
    is_test: *off
  ignores: [return_softmax, rng_name]
memory_efficient_attention:
  doc: As `flash_attn`, with a `scale` unless it is negative. Sequences have one length.
  operands:
    [query, key, value, "bias?", "cu_seqlens_q?", "cu_seqlens_k?", "causal_diagonal?", "seqlen_k?"]
  attributes:
    max_seqlen_q: &unset {type: scalar, default: -1, tensor: true}
    max_seqlen_k: *unset
    causal: *off
    dropout_p: *zero
    scale: {type: float, default: -1}
    is_test: *off
fused_softmax_mask:
  doc: The softmax of x + mask along the last axis.
  operands: [x, mask]
fused_softmax_mask_upper_triangle:
  doc: The softmax of each row up to the diagonal, and zeros after it.
  operands: [x]
  arithmetic: floating
