// What running a program takes on every device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/arena.h"
#include "runtime/device.h"
#include "runtime/storage.h"

namespace canela::runtime {

/// An error that only the data can reveal. `{}` in the message stands for `limit`.
struct Failure {
  std::string message;
  ir::Dim limit;

  [[noreturn]] void raise(const ir::Bindings& bindings) const;
};

/// Sees every buffer's address after each step.
using Observer = std::function<void(std::size_t step, std::span<void* const> buffers)>;

struct RunOptions {
  Stream stream = {};
  /// Zero means all of the pool.
  int max_threads = 0;
  Observer observer = nullptr;
};

/// A plan with every size evaluated, so that a call with these sizes has nothing left to work out.
/// Each call has its own arena, so any number may run at once. The plan must outlive it.
class BoundPlan {
 public:
  virtual ~BoundPlan() = default;

  const ir::Bindings& bindings() const { return bindings_; }
  Device device() const { return device_; }
  std::vector<Tensor> allocate_outputs(Stream stream) const;

  /// The inputs must be those that it was bound for, and the outputs must not overlap them.
  virtual void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                   const RunOptions& options) const = 0;

  /// As `run`, for outputs that a user chose: checks them, and allows any overlap with the inputs.
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                const RunOptions& options) const;

 protected:
  BoundPlan(const Storage& storage, const StepBuffers& steps, ir::Bindings bindings, Device device,
            std::size_t alignment);

  const Storage& storage() const { return storage_; }
  /// A multiple of the alignment.
  std::size_t arena_bytes() const { return arena_.bytes; }
  /// If an input that is updated in place shares memory with another, runs on copies of such inputs
  /// and gives true.
  bool run_apart(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                 const RunOptions& options) const;
  /// Finds the address of each buffer.
  void locate(std::span<const Tensor> inputs, std::span<const Tensor> outputs, std::byte* arena,
              std::span<void*> buffers) const;
  void write_back(std::span<const Tensor> inputs, std::span<void* const> buffers,
                  Stream stream) const;

 private:
  void check_outputs(std::span<const Tensor> outputs) const;

  const Storage& storage_;
  ir::Bindings bindings_;
  Device device_;
  DeviceRuntime& runtime_;
  std::vector<std::vector<std::int64_t>> result_shapes_;
  ArenaLayout arena_;
};

/// Everything that a call does, for all the sizes that a program's signature admits.
class Plan {
 public:
  virtual ~Plan() = default;
  virtual std::unique_ptr<BoundPlan> bind(ir::Bindings bindings) const = 0;
};

}  // namespace canela::runtime
