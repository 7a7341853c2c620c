// What a forward call keeps for its backward pass. Exported, but not installed and not stable.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "canela/export.h"
#include "canela/tensor.h"

namespace canela::driver {

/// The gradients of one backward pass. Each is computed when it is taken, at the latest, so the
/// memory that the pass reads must stay as it is until all have been, or until `finish`.
class CANELA_API Gradients {
 public:
  virtual ~Gradients() = default;
  /// Each gradient may be taken once. Unset if it was not wanted, or no cotangent reaches it.
  virtual std::optional<Tensor> take(std::size_t variable) = 0;
  virtual void finish() = 0;
};

/// What a forward call saved. It keeps alive, through Tensor handles, the inputs and outputs that
/// the backward pass reads, but does not copy them. It never changes.
///
/// Its **variables** are the results of the program's `variable` ops.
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

struct Recorded {
  std::vector<Tensor> results;
  std::shared_ptr<const Tape> tape;
};

}  // namespace canela::driver
