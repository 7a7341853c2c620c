#include "canela/builder.h"

#include <utility>

#include "driver/api/compiled.h"
#include "driver/api/draft.h"
#include "driver/api/op_call.h"
#include "ir/composite_kind.gen.h"
#include "ir/error.h"
#include "ir/interpreter/primitives.h"

namespace canela {
namespace {

using driver::Draft;
using driver::OpCall;
using ir::OpKind;

Value as_tensor(OpKind kind, const Operand& operand, const Operand& other) {
  if (const auto* tensor = std::get_if<Value>(&operand.value)) return *tensor;
  const auto* beside = std::get_if<Value>(&other.value);
  // The op reports a missing tensor.
  if (beside == nullptr || !*beside) return {};
  const auto& number = std::get<Number>(operand.value);
  DType dtype = beside->dtype() == boolean ? i64 : beside->dtype();
  const bool needs_float = kind == ir::op_divide || std::holds_alternative<double>(number.value);
  if (needs_float && !ir::is_float(dtype)) dtype = f32;
  OpCall full(ir::op_full, Draft::of(*beside));
  return full.attribute(ir::Shape()).attribute(number).attribute(dtype).result();
}

Value arithmetic(OpKind kind, const Operand& x, const Operand& y) {
  return OpCall(kind).operand(as_tensor(kind, x, y)).operand(as_tensor(kind, y, x)).result();
}

}  // namespace

DType Value::dtype() const { return Draft::entry(*this).dtype; }
std::size_t Value::rank() const { return Draft::entry(*this).rank; }

Builder::Builder() : draft_(std::make_shared<Draft>()) {}

Value Builder::input(std::string name, DType dtype, const std::vector<Size>& shape) {
  size_of(dtype);  // Throws unless it is one of the dtypes.
  return draft_->add_input(std::move(name), {dtype, driver::to_shape(shape)});
}

Value Builder::constant(const Tensor& data) {
  if (data.device() != Device::cpu()) {
    fail("constant: expected a tensor on the CPU, got one on a GPU; copy it with Tensor::to");
  }
  if (data.data() == nullptr && data.numel() > 0) fail("constant: the tensor has no data");
  return draft_->add({OpKind::prim_constant, {}, {ir::copy_as(data, data.dtype())}}).front();
}

Program Builder::finish(const std::vector<Value>& outputs) {
  return Access::program(draft_->finish(outputs));
}

Value operator+(const Operand& x, const Operand& y) { return arithmetic(ir::op_add, x, y); }
Value operator-(const Operand& x, const Operand& y) { return arithmetic(ir::op_subtract, x, y); }
Value operator*(const Operand& x, const Operand& y) { return arithmetic(ir::op_multiply, x, y); }
Value operator/(const Operand& x, const Operand& y) { return arithmetic(ir::op_divide, x, y); }
Value operator-(const Value& x) { return x * -1; }

}  // namespace canela
