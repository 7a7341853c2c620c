#include "frontend/numbers.h"

#include <cmath>

#include "ir/error.h"

namespace canela::frontend {
namespace {

template <class List, class Convert>
List converted(const ir::Scalars& numbers, Convert convert) {
  List list;
  list.reserve(numbers.size());
  for (const ir::Scalar number : numbers) list.emplace_back(convert(number));
  return list;
}

}  // namespace

std::int64_t exact_integer(ir::Scalar number) {
  if (const auto* integer = std::get_if<std::int64_t>(&number)) return *integer;
  const double real = std::get<double>(number);
  if (std::trunc(real) != real || std::abs(real) >= 0x1p63)
    fail("expected an integer, got {}", real);
  return static_cast<std::int64_t>(real);
}

ir::Attribute number_attribute(ir::Scalar number, ir::AttributeType type) {
  using enum ir::AttributeType;
  if (type == kBool) return exact_integer(number) != 0;
  if (type == kInt) return exact_integer(number);
  if (type == kFloat) return ir::as_double(number);
  if (type == kDim) return ir::Dim(exact_integer(number));
  if (type == kScalar) return number;
  unsupported("a tensor held in an attribute is not supported");
}

ir::Attribute list_attribute(const ir::Scalars& numbers, ir::AttributeType type) {
  using enum ir::AttributeType;
  if (type == kInts) return converted<ir::Ints>(numbers, exact_integer);
  if (type == kFloats) return converted<ir::Floats>(numbers, ir::as_double);
  if (type == kDims) return converted<ir::Shape>(numbers, exact_integer);
  return numbers;
}

}  // namespace canela::frontend
