#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "canela/tensor.h"
#include "ir/shapes/dim.h"
#include "ir/type.h"

namespace canela::ir {

/// What a program asks of a call, and how the call gives every symbol its value.
struct Signature {
  /// Each dim is a constant or one symbol.
  struct Input {
    std::string name;
    Type type;
  };

  /// A symbol that stands for one element of a small integer input.
  struct Element {
    Dim symbol;
    std::size_t input;
    std::int64_t position;
  };

  /// Clauses run level by level and then in order, and each may rely on those before it.
  struct Clause {
    enum class Kind : std::uint8_t {
      define,      // The symbol `a` takes the value of `b`.
      observe,     // The symbol `a` takes the value of the next `prim.observe`.
      equal,       // a == b
      at_least,    // a >= b
      divisible,   // b > 0 and a % b == 0
      expandable,  // a == b or a == 1
      broadcast,   // a == b, or either is 1
    };
    Kind kind;
    Dim a;
    Dim b;
    /// A call that fails a guard needs other code. A call that fails anything else is wrong.
    bool is_guard = false;
    std::string what = {};
    std::vector<Shape> shapes = {};  // Spelled in `what`, where a failing call puts its own sizes.
    /// How many sizes must be observed before this clause can run.
    std::size_t level = 0;
  };

  std::vector<Input> inputs;
  std::vector<Element> elements;
  std::vector<Clause> clauses;

  /// The symbols' values as this call begins, or nothing if a guard fails. Throws if the call is
  /// wrong.
  std::optional<Bindings> bind(std::span<const Tensor> arguments) const;

  /// The first part of `bind`: checks count, dtypes, ranks and sizes, and reads the inputs'
  /// symbols.
  Bindings bind_inputs(std::span<const Tensor> arguments) const;

  /// Binds the `level`-th observed size, counting from 1, and runs the clauses of that level. False
  /// if a guard fails.
  bool observe(std::size_t level, std::int64_t value, Bindings& bindings) const;

  /// Runs one clause. False if it is a guard that fails.
  bool apply(const Clause& clause, Bindings& bindings) const;
};

}  // namespace canela::ir
