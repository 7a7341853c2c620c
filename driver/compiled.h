// What the Python extension and the `canela` command need beyond the public API. Exported from
// the library, but not installed and not stable.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "canela/executable.h"
#include "canela/export.h"
#include "canela/program.h"
#include "canela/tensor.h"

namespace canela {
namespace driver {

struct Settings {
  CompileOptions options = {};
  /// Generate code at the first call, whose sizes then guide broadcasts and schedules.
  bool wait_for_call = false;
  /// Return a View for a result that shares an input's memory in eager Paddle.
  bool allow_views = false;
};

/// A result that is a strided window on an input. All figures count elements.
struct View {
  std::size_t input;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::int64_t offset;
};
using Result = std::variant<Tensor, View>;

struct Report {
  /// Of the variant that was compiled last.
  int kernels = 0;
  std::string text;
  /// Over all variants.
  int compilations = 0;
  double compile_ms = 0;
};

/// A program and the variants of its code. Safe to use from many threads.
///
/// Constructing or running it throws Unsupported, before anything is written, for an op that
/// cannot be compiled.
class CANELA_API Compiled {
 public:
  Compiled(std::shared_ptr<const ir::Graph> program, Settings settings);
  Compiled(const Compiled&) = delete;
  Compiled& operator=(const Compiled&) = delete;
  ~Compiled();

  std::vector<Result> run(std::span<const Tensor> inputs);
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
  Report report() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// One stage of the pipeline as text: "ir", "primitives", "kernels", "llvm" or "asm".
CANELA_API std::string emit(const Program& program, std::string_view stage,
                            const CompileOptions& options);

}  // namespace driver

/// Opens and makes the public handles.
struct Access {
  static const std::shared_ptr<const ir::Graph>& graph(const Program& program) {
    return program.graph_;
  }
  static Program program(std::shared_ptr<const ir::Graph> graph) {
    return Program(std::move(graph));
  }
  static driver::Compiled& compiled(const Executable& executable) { return *executable.compiled_; }
  static Executable executable(std::shared_ptr<driver::Compiled> compiled) {
    return Executable(std::move(compiled));
  }
};

}  // namespace canela
