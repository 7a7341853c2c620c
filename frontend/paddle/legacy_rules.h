#pragma once

#include <string_view>

#include "frontend/paddle/legacy_call.h"

namespace canela::frontend {

/// How the legacy ops of one type are translated.
struct LegacyRule {
  ir::OpKind kind;
  void (*translate)(LegacyCall& call, ir::OpKind kind);
};

/// Null if Canela does not have the op.
const LegacyRule* find_legacy_rule(std::string_view type);

}  // namespace canela::frontend
