// What the Python extension and the `canela` command need beyond the public API. Exported from
// the library, but not installed and not stable.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "canela/executable.h"
#include "canela/export.h"
#include "canela/program.h"
#include "canela/tensor.h"
#include "ir/type.h"
#include "runtime/code_cache.h"

namespace canela {
namespace driver {

/// A call on a GPU takes so many integers on the host: enough for the two paddings of every axis.
inline constexpr std::int64_t kMaxHostElements = 2 * ir::kMaxRank;

class Profile;

struct Settings {
  CompileOptions options = {};
  /// Generate code at the first call, whose sizes then guide broadcasts and schedules.
  bool wait_for_call = false;
  /// Compile ahead for every case of each broadcast, and not just the likely one.
  bool covers_broadcasts = false;
  std::vector<std::string> output_names = {};
  /// Give the program's last input a new seed in each call, and take one input fewer.
  bool draws_seed = false;
  /// As Paddle Inference does, treat subnormal numbers as 0 on the CPU, and the inputs' fixed sizes
  /// as only likely.
  bool is_saved_model = false;
  runtime::CodeCache code = {};
  /// Is told of every kernel that runs.
  std::shared_ptr<Profile> profile = nullptr;
  /// The inputs that gradients are wanted for, beside the results of `variable` ops.
  std::vector<std::size_t> differentiated = {};
  /// For tests: unless 0, all kernels that may form a chain do, with bands of this size, and even
  /// the smallest parts of a concat are placed in it.
  std::int64_t forced_band = 0;
};

/// The gradients of one backward pass. Each is computed when it is taken, at the latest, so the
/// memory that the pass reads must stay as it is until all have been, or until `finish`.
class CANELA_API Gradients {
 public:
  virtual ~Gradients() = default;
  /// Each may be taken once. Nothing if it was not wanted, or no cotangent reaches it.
  virtual std::optional<Tensor> take(std::size_t variable) = 0;
  virtual void finish() = 0;
};

/// What a forward call saved. It keeps alive, through Tensor handles, the inputs and outputs that
/// the backward pass reads, but does not copy them. It never changes.
///
/// Its **variables** are the `Settings::differentiated` inputs, and then the results of the
/// program's `variable` ops.
class CANELA_API Tape {
 public:
  using Mask = std::vector<bool>;

  virtual ~Tape() = default;

  /// For each output, the variables that a gradient flows to from it.
  virtual const std::vector<Mask>& reach() const = 0;
  /// All that `backward` may read.
  virtual std::vector<Tensor> saved() const = 0;
  /// Takes a dense cotangent for each output, absent for an unused one. May be called any number of
  /// times.
  virtual std::unique_ptr<Gradients> backward(std::span<const std::optional<Tensor>> cotangents,
                                              const Mask& wanted, Stream stream = {}) const = 0;

  /// A tape that has copies of what this one reads of that memory, which may then be overwritten.
  virtual std::shared_ptr<const Tape> apart_from(std::span<const std::byte> memory,
                                                 Stream stream = {}) const = 0;
  /// A tape that takes cotangents for these outputs alone, and holds only what they need.
  virtual std::shared_ptr<const Tape> only_for(const Mask& outputs) const = 0;
};

inline bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() &&
         b.data() < a.data() + a.size();
}

struct Recorded {
  std::vector<Tensor> results;
  std::shared_ptr<const Tape> tape;
};

struct Report {
  /// Of the variant that was compiled last, and of its backward pass once that has run.
  int kernels = 0;
  std::string text;
  /// Over all variants.
  int compilations = 0;
  double compile_ms = 0;
};

class Runner;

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

  std::vector<Tensor> run(std::span<const Tensor> inputs, Stream stream = {});
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                Stream stream = {});
  /// As `run`, and saves what the gradients of its variables need. With none, the tape is null.
  Recorded record(std::span<const Tensor> inputs, Stream stream = {});
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;
  Device device() const { return device_; }
  Report report() const;

 private:
  /// Runs `function` on the program's inputs, in the floating-point mode that it asks for.
  template <class Function>
  auto as_asked(std::span<const Tensor> inputs, Function function) const;

  std::shared_ptr<const ir::Graph> program_;
  Settings settings_;
  Device device_;
  std::unique_ptr<Runner> runner_;
};

/// Those that a call takes.
CANELA_API std::vector<TensorInfo> inputs_of(const Program& program, const Settings& settings);

/// One stage of the pipeline as text: "ir", "primitives", "kernels", then "llvm" or "asm" for the
/// CPU, and "cuda", "ptx" or "ptxas" for a GPU. With control flow, the pieces follow each other.
CANELA_API std::string emit(const Program& program, std::string_view stage,
                            const CompileOptions& options);

/// Makes work that is enqueued on `waiting` from now on follow what `other` holds now. Neither
/// does anything on the CPU.
CANELA_API void order_after(Device device, Stream waiting, Stream other);
/// Waits for the stream's work.
CANELA_API void synchronize(Device device, Stream stream);

/// Whether its last input is the 0-D int64 seed that a reader adds for random ops.
CANELA_API bool takes_seed(const Program& program);
/// The positions of the inputs that a call overwrites.
CANELA_API std::vector<std::size_t> written_inputs(const Program& program);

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
