#include "python/paddle/bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "driver/api/op_list.h"
#include "frontend/paddle/op_table.h"
#include "ir/schema.h"
#include "python/executable.h"
#include "python/paddle/paddle_api.h"
#include "python/threads.h"

namespace canela::python {
namespace {

// The compiler folds constants on the host. A dense CPU tensor is read where it is.
Tensor constant_of(nb::handle tensor) {
  const PaddleApi& paddle = PaddleApi::get();
  Tensors held;
  held.require(tensor);
  if (!held.arrays[0].is_dense()) throw Error("expected a contiguous tensor");
  Tensor value = DenseArguments(held.arrays).dense(0);
  if (value.device() == Device::cpu()) return value;
  return value.to(Device::cpu(), paddle.current_stream(value.device()));
}

driver::OpList op_list_of(const nb::list& inputs, const nb::list& ops, bool draws) {
  driver::OpList list{.inputs = {}, .ops = {}, .draws = draws};
  const auto read = []<class T>(T& field, nb::handle from) { field = nb::cast<T>(from); };
  for (const nb::handle given : inputs) {
    driver::ListedInput& input = list.inputs.emplace_back();
    read(input.name, given[0]);
    read(input.dtype, given[1]);
    read(input.sizes, given[2]);
    if (!given[3].is_none()) input.constant = constant_of(given[3]);
  }
  for (const nb::handle given : ops) {
    driver::ListedOp& op = list.ops.emplace_back();
    read(op.name, given[0]);
    read(op.operands, given[1]);
    read(op.attributes, given[2]);
    read(op.result_counts, given[3]);
  }
  return list;
}

nb::tuple infer_op(const nb::list& inputs, const nb::list& ops, bool draws,
                   const std::vector<std::size_t>& differentiated) {
  const driver::Inference inference = driver::infer(op_list_of(inputs, ops, draws), differentiated);
  nb::list slots;
  for (const auto& values : inference.results) {
    nb::list slot;
    for (const auto& [dtype, shape, is_differentiable] : values) {
      slot.append(nb::make_tuple(dtype, shape, is_differentiable));
    }
    slots.append(slot);
  }
  return nb::make_tuple(slots, inference.can_fail);
}

// The memory of each constant must outlive the executable unchanged.
Executable* compile_ops(const nb::list& inputs, const nb::list& ops, bool draws,
                        std::vector<std::size_t> outputs,
                        std::vector<std::pair<std::size_t, std::size_t>> writes,
                        const std::string& device, bool is_staged, bool allow_tf32, bool tune) {
  driver::OpList list = op_list_of(inputs, ops, draws);
  list.outputs = std::move(outputs);
  list.writes = std::move(writes);
  const Released released;
  return new Executable(driver::read_op_list(list),
                        {.options = {.device = device, .allow_tf32 = allow_tf32, .tune = tune},
                         .wait_for_call = true},
                        is_staged);
}

nb::object described_op(std::string_view name) {
  const auto op = frontend::find_paddle_op(name);
  if (!op || op->info->is_flow) return nb::none();
  const auto slots = [](const std::vector<ir::SlotInfo>& infos) {
    nb::list list;
    for (const auto& slot : infos) {
      list.append(nb::make_tuple(slot.name, slot.arity == ir::SlotInfo::Arity::variadic));
    }
    return list;
  };
  nb::list attributes;
  for (const ir::AttributeInfo& info : op->info->attributes) {
    attributes.append(nb::make_tuple(info.name, ir::type_name(info.type), info.tensor_slot));
  }
  return nb::make_tuple(slots(op->info->operands), attributes, slots(op->info->results),
                        op->paddle->inplace, op->in_place, op->paddle->is_view,
                        op->paddle->ignored_attributes);
}

// A 0-D tensor on the CPU, whichever device Paddle would choose.
nb::object tensor_of(ir::Scalar number) {
  const bool is_real = std::holds_alternative<double>(number);
  Tensor tensor = Tensor::empty(is_real ? f64 : i64, {});
  std::visit([&]<class T>(T value) { *tensor.data<T>() = value; }, number);
  return PaddleApi::get().wrap(std::move(tensor), {});
}

}  // namespace

void bind_op_lists(nb::module_& module) {
  module.def("definition_of", described_op);
  module.def("infer", infer_op);
  module.def("compile_ops", compile_ops, nb::keep_alive<0, 1>());
  module.def("tensor_of", tensor_of);
}

}  // namespace canela::python
