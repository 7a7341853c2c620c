#include "ir/type.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/checked_int.h"
#include "ir/error.h"

namespace canela {
namespace {

// More than an x86 process can address.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

std::int64_t count_elements(const std::vector<std::int64_t>& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) fail("a tensor cannot have the negative size {}", size);
    count = ir::checked_mul(count, size);
  }
  if (count > kMaxElements) fail("a tensor of {} elements exceeds the limit of 2^48", count);
  return count;
}

}  // namespace

std::string_view name_of(DType dtype) { return ir::traits_of(dtype).name; }
std::size_t size_of(DType dtype) { return ir::traits_of(dtype).bits / 8; }

Tensor::Tensor(void* data, DType dtype, std::vector<std::int64_t> shape,
               std::shared_ptr<void> owner, Device device)
    : data_(data),
      device_(device),
      dtype_(dtype),
      shape_(std::move(shape)),
      numel_(count_elements(shape_)),
      owner_(std::move(owner)) {}

void Tensor::require_elements(Kind kind, std::size_t bytes) const {
  const auto own = static_cast<Kind>(ir::traits_of(dtype_).kind);  // The enums' orders match.
  // C++20 has no half types, so their elements are read as bits, or through a class.
  const bool stands_for_half =
      ir::is_half(dtype_) && (kind == Kind::unsigned_integer || kind == Kind::other);
  if (bytes == size_of(dtype_) && (kind == own || stands_for_half)) return;
  constexpr std::array kKinds{"bool", "signed integer", "unsigned integer", "floating-point type",
                              "type"};
  fail("Tensor::data<T>(): the elements are {}, but T is a {}-byte {}", name_of(dtype_), bytes,
       kKinds.at(static_cast<std::size_t>(kind)));
}

namespace ir {

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDTypeTraits, name, &DTypeTraits::name);
  if (found == kDTypeTraits.end()) return std::nullopt;
  return static_cast<DType>(found - kDTypeTraits.begin());
}

std::string Type::str() const { return std::string(name_of(dtype)) + to_string(shape); }

Type type_of(const Tensor& tensor) {
  return {tensor.dtype(), Shape(tensor.shape().begin(), tensor.shape().end())};
}

Tensor make_literal(DType dtype, std::vector<std::int64_t> shape) {
  const auto bytes = static_cast<std::size_t>(count_elements(shape)) * size_of(dtype);
  auto storage = std::make_shared<std::vector<std::byte>>(bytes);
  return {storage->data(), dtype, std::move(shape), storage};
}

}  // namespace ir
}  // namespace canela
