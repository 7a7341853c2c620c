#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "codegen_cuda/emit/body_emitter.h"
#include "codegen_cuda/schedule/schedule.h"

namespace canela::cuda {

/// The work of one tile: its stages' loops, reductions and barriers. The tile's indices must be
/// bound, and `worker` declared if there are several.
class StageEmitter {
 public:
  /// Only where `is_live`, a condition that may be empty, does the tile store anything.
  StageEmitter(const KernelProgram& program, const Schedule& schedule, Writer& writer,
               IndexEmitter& indices, BodyEmitter& body, std::string is_live)
      : program_(program),
        schedule_(schedule),
        writer_(writer),
        indices_(indices),
        body_(body),
        is_live_(std::move(is_live)) {}

  void emit(const Nest& nest);

 private:
  struct Accumulator {
    const Store* store;
    DType dtype;
    std::string name;
  };
  using Values = std::vector<const Expr*>;

  void start_reductions(const Stage& stage);
  void finish_reductions(const Nest& nest, std::size_t stage);
  Accumulator* accumulator_at(BufferId buffer, const Dim& address);
  void accumulate(const Store& store);

  void wait_for_stores(const Stage& stage);
  void hoist_invariants(const Stage& stage);
  void load_ahead(const Nest& nest, const Stage& stage);
  void loop(const Stage& stage, const Values& to_hold, const std::function<void()>& body);
  void loop_alone(std::span<const Dim> loops, const std::function<void()>& body);
  void iterate(const Stage& stage);
  /// The condition that picks one worker to store a value that they all have.
  std::string is_first_worker() const;

  const KernelProgram& program_;
  const Schedule& schedule_;
  Writer& writer_;
  IndexEmitter& indices_;
  BodyEmitter& body_;
  std::string is_live_;
  std::vector<Accumulator> accumulators_;
  /// The values kept in registers, each in an array with an element for each iteration of a worker.
  std::unordered_map<const Expr*, std::string> held_;
  std::unordered_set<BufferId> stored_since_barrier_;
};

}  // namespace canela::cuda
