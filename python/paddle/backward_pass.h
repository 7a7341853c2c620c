#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "python/paddle/recording.h"

namespace canela::python {

/// A recorded call as a part of Paddle's graph. The hooks in that graph own it.
struct JoinedCall {
  struct Variable {
    /// The outputs that depend on this variable.
    std::vector<std::size_t> outputs;
    /// Only compared, never read. Null if Paddle will not ask for the variable's gradient.
    const PyObject* tensor = nullptr;
    bool is_leaf = false;
  };

  std::shared_ptr<Recording> recording;
  std::size_t outputs;
  std::vector<Variable> variables;
};

/// One run of Paddle's engine, on this thread.
///
/// Paddle delivers a call's cotangents one by one, and asks for a gradient once it has delivered
/// all that this depends on. Then every gradient that is as ready joins the same run. Most often
/// that is all of them.
class BackwardPass {
 public:
  /// `targets` are those of `paddle.grad`, which leaves the graph as it is. Otherwise it is None.
  BackwardPass(nb::handle targets, bool retains_graph, bool creates_graph);
  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;
  ~BackwardPass();

  static BackwardPass& current();
  static bool is_running();
  /// Computes the gradients that this thread's passes have put off.
  static void finish_all();

  void take(const std::shared_ptr<JoinedCall>& call, std::size_t output, nb::handle cotangent);
  /// No more cotangents will come for this variable.
  void settle(const std::shared_ptr<JoinedCall>& call, std::size_t variable);
  nb::object give(const std::shared_ptr<JoinedCall>& call, std::size_t variable);

  /// What a hook has raised. Paddle turns it into an OSError.
  nb::object error;

 private:
  enum class Output : std::uint8_t { open, delivered, unused };
  struct Progress {
    std::vector<Output> outputs;
    std::vector<nb::object> cotangents;
    Mask is_computed;
    /// By variable, the run that has its gradient, until that is taken.
    std::vector<std::shared_ptr<PendingGradients>> gradients;
  };

  Progress& progress_of(const std::shared_ptr<JoinedCall>& call);
  bool may_ask_for(const JoinedCall::Variable& variable) const;
  void compute(const JoinedCall& call, Progress& progress, std::size_t asked) const;
  void drop_what_is_done(const JoinedCall& call, Progress& progress) const;

  BackwardPass* outer_;
  nb::handle targets_;
  bool retains_graph_;
  bool creates_graph_;
  std::unordered_map<std::shared_ptr<JoinedCall>, Progress> calls_;
};

}  // namespace canela::python
