// Generated code that is not linked yet. It holds no address, so another process can link it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "runtime/code_cache.h"
#include "runtime/cpu/plan.h"

namespace canela::cpu {

struct ObjectCode {
  /// The launch of a nest, whose function is in the object file of this key.
  struct NestCall {
    runtime::Digest object;
    runtime::Launch launch;
  };

  struct RoutineCall {
    const ir::Node* node;
    std::vector<std::size_t> buffers;
    bool is_in_place;
    bool has_undo_log;
  };

  struct Step {
    std::vector<NestCall> nests;
    std::optional<RoutineCall> routine;
    std::optional<runtime::Chain> chain;
  };

  std::vector<Step> setup;
  std::vector<Step> steps;
  runtime::CodeBundle objects;
};

/// It depends on the code alone, so that any program can use a cached object file.
inline std::string function_in(const runtime::Digest& object) { return "nest_" + object.hex(); }

/// Loads the code into this process.
runtime::CpuCode link(ObjectCode code);

}  // namespace canela::cpu
