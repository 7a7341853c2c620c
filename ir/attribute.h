#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "canela/dtype.h"
#include "canela/tensor.h"
#include "ir/shapes/dim.h"

namespace canela::ir {

/// An integer or a float. Integers are kept apart, since a double cannot hold every int64.
using Scalar = std::variant<std::int64_t, double>;

inline double as_double(Scalar scalar) {
  return std::visit([](auto value) { return static_cast<double>(value); }, scalar);
}

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<double>;
using Scalars = std::vector<Scalar>;

/// The `type` of an attribute in the op definitions, and the alternative that holds it.
enum class AttributeType : std::uint8_t {
  kBool,     // bool
  kInt,      // int64_t
  kFloat,    // double
  kString,   // std::string
  kDType,    // DType
  kScalar,   // Scalar
  kInts,     // Ints
  kFloats,   // Floats
  kScalars,  // Scalars
  kDim,      // Dim
  kDims,     // Shape
  kData,     // Tensor
};

/// `monostate` is an optional attribute left out, or one that arrives as a tensor.
using Attribute = std::variant<std::monostate, bool, std::int64_t, double, std::string, DType,
                               Scalar, Ints, Floats, Scalars, Dim, Shape, Tensor>;

inline bool holds_type(const Attribute& attribute, AttributeType type) {
  return attribute.index() == static_cast<std::size_t>(type) + 1;
}

}  // namespace canela::ir
