#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "canela/dtype.h"
#include "canela/export.h"
#include "canela/program.h"
#include "canela/size.h"
#include "canela/tensor.h"

namespace canela {
namespace driver {
class Draft;
}

/// A tensor in a program that is being built. The default is null: an absent optional operand or
/// result.
class CANELA_API Value {
 public:
  Value() = default;
  explicit operator bool() const { return draft_ != nullptr; }

  DType dtype() const;
  std::size_t rank() const;

 private:
  friend class driver::Draft;
  Value(std::shared_ptr<driver::Draft> draft, std::size_t index)
      : draft_(std::move(draft)), index_(index) {}

  std::shared_ptr<driver::Draft> draft_;
  std::size_t index_ = 0;
};

// NOLINTBEGIN(*-explicit-*): these stand for what is written at a call, as in x + 1

/// A C++ number. Integers stay exact.
struct Number {
  Number(std::integral auto number) : value(static_cast<std::int64_t>(number)) {}
  Number(std::floating_point auto number) : value(static_cast<double>(number)) {}

  std::variant<std::int64_t, double> value;
};

/// A tensor or a C++ number.
struct Operand {
  Operand(Value tensor) : value(std::move(tensor)) {}
  Operand(std::integral auto number) : value(Number(number)) {}
  Operand(std::floating_point auto number) : value(Number(number)) {}

  std::variant<Value, Number> value;
};

// NOLINTEND(*-explicit-*)

/// Builds one Program, on one thread at a time, with the functions of <canela/ops.gen.h>.
///
/// Each call checks its arguments at once. One that throws leaves the Builder as it was.
class CANELA_API Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  /// Adds the program's next input.
  Value input(std::string name, DType dtype, const std::vector<Size>& shape);
  /// Adds a constant that holds a copy of `data`.
  Value constant(const Tensor& data);
  /// Ends the building: no op can be added afterwards.
  Program finish(const std::vector<Value>& outputs);

 private:
  friend class driver::Draft;
  std::shared_ptr<driver::Draft> draft_;
};

// These operators broadcast. A number takes the tensor's dtype, unless it needs a float or an
// integer that the tensor is not: then it is float32 or int64. `/` of integers gives float32.
CANELA_API Value operator+(const Operand& x, const Operand& y);
CANELA_API Value operator-(const Operand& x, const Operand& y);
CANELA_API Value operator*(const Operand& x, const Operand& y);
CANELA_API Value operator/(const Operand& x, const Operand& y);
CANELA_API Value operator-(const Value& x);

}  // namespace canela
