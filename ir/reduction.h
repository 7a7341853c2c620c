#pragma once

#include <optional>

#include "ir/op_kind.gen.h"

namespace canela::ir {

/// The binary primitive that a reduction folds with. Nothing for any other op.
inline std::optional<OpKind> combiner_of(OpKind reduction) {
  switch (reduction) {
    case OpKind::prim_reduce_sum:
      return OpKind::prim_add;
    case OpKind::prim_reduce_prod:
      return OpKind::prim_mul;
    case OpKind::prim_reduce_max:
      return OpKind::prim_max;
    case OpKind::prim_reduce_min:
      return OpKind::prim_min;
    default:
      return std::nullopt;
  }
}

}  // namespace canela::ir
