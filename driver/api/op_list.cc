#include "driver/api/op_list.h"

#include <algorithm>
#include <memory>

#include "decomp/autodiff/differentiate.h"
#include "decomp/decompose.h"
#include "driver/api/compiled.h"
#include "frontend/program_builder.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

DType listed_dtype(const std::string& name) {
  const auto dtype = ir::dtype_named(name);
  if (!dtype) unsupported("Canela does not have the dtype {}", name);
  return *dtype;
}

template <class T>
T listed_as(const auto& given) {
  const T* value = std::get_if<T>(&given);
  if (value == nullptr) unsupported("an attribute has an unexpected type");
  return *value;
}

ir::Scalar listed_number(const ListedAttribute& given) {
  if (const auto* real = std::get_if<double>(&given)) return *real;
  return listed_as<std::int64_t>(given);
}

template <class List>
List listed_numbers(const ListedAttribute& given, const auto& convert) {
  List list;
  for (const ir::Scalar& item : listed_as<ir::Scalars>(given)) list.push_back(convert(item));
  return list;
}

ir::Attribute listed_attribute(const ListedAttribute& given, ir::AttributeType type) {
  using enum ir::AttributeType;
  if (std::holds_alternative<std::monostate>(given)) return {};
  const auto integer = [](const auto& item) { return listed_as<std::int64_t>(item); };
  switch (type) {
    case kBool:
      return listed_as<bool>(given);
    case kInt:
      return integer(given);
    case kFloat:
      return ir::as_double(listed_number(given));
    case kString:
      return listed_as<std::string>(given);
    case kDType:
      return listed_dtype(listed_as<std::string>(given));
    case kScalar:
      return listed_number(given);
    case kInts:
      return listed_numbers<ir::Ints>(given, integer);
    case kFloats:
      return listed_numbers<ir::Floats>(given, ir::as_double);
    case kScalars:
      return listed_as<ir::Scalars>(given);
    case kDim:
      return ir::Dim(integer(given));
    case kDims:
      return listed_numbers<ir::Shape>(given, integer);
    case kData:
      break;
  }
  internal_error("none of Paddle's ops has data as an attribute");
}

ir::Operation listed_operation(const ListedOp& op, const ir::Values& values) {
  const auto found = ir::find_paddle_op(op.name);
  if (!found) unsupported("Canela does not have this op");
  ir::Operation operation{found->info->kind};
  for (const auto& numbers : op.operands) {
    ir::Values& slot = operation.operands.emplace_back();
    for (const std::size_t number : numbers) slot.push_back(values.at(number));
  }
  for (std::size_t i = 0; i < op.attributes.size(); ++i) {
    operation.attributes.push_back(
        listed_attribute(op.attributes[i], found->info->attributes.at(i).type));
  }
  return operation;
}

std::shared_ptr<ir::Graph> listed_graph(const OpList& list) {
  auto graph = std::make_shared<ir::Graph>();
  frontend::ProgramBuilder builder(*graph);
  ir::Values values;
  for (const auto& [name, dtype, sizes, constant] : list.inputs) {
    const frontend::TensorType type{listed_dtype(dtype), sizes};
    values.push_back(constant ? builder.add_constant(name, type, *constant)
                              : builder.add_input(name, type));
  }
  if (list.draws) builder.add_seed();
  int position = 0;
  for (const ListedOp& op : list.ops) {
    builder.blaming({op.name, position++}, [&] {
      const ir::Node& node = builder.add(listed_operation(op, values), op.result_counts);
      std::ranges::copy(node.all_results(), std::back_inserter(values));
    });
  }
  ir::Values outputs;
  for (const std::size_t output : list.outputs) outputs.push_back(values.at(output));
  builder.finish(std::move(outputs));
  for (const auto& [input, value] : list.writes) {
    graph->add_write({values.at(input).input_position().value(), values.at(value)});
  }
  return graph;
}

ir::Ints known_sizes(ir::Value value) {
  ir::Ints shape;
  for (const ir::Dim& size : value.shape()) shape.push_back(size.as_constant().value_or(-1));
  return shape;
}

bool checks_its_operands(const ir::Node* node) {
  const bool divides = node->kind == ir::OpKind::prim_div || node->kind == ir::OpKind::prim_rem;
  return node->kind == ir::OpKind::prim_check || node->kind == ir::OpKind::prim_gather ||
         (divides && ir::is_integer(node->result().dtype()));
}

}  // namespace

Program read_op_list(const OpList& list) { return Access::program(listed_graph(list)); }

Inference infer(const OpList& list, std::span<const std::size_t> differentiated) {
  const auto source = listed_graph(list);
  ir::Graph primitives(ir::ShapeEnv({.general_broadcasts = true}));
  decomp::Decomposer decomposer(primitives);
  for (const ir::Value input : source->inputs()) {
    const auto& [name, type] = source->signature().inputs[*input.input_position()];
    decomposer.bind(input, primitives.add_input(name, type));
  }
  // Only lowering the op tells how many results it has, so it cannot be lowered as a node.
  ir::Region constants = source->body();
  constants.nodes.pop_back();
  decomposer.lower_nodes(constants);
  std::vector<ir::Values> slots = decomposer.lower(*source->nodes().back());

  Inference inference{{}, std::ranges::any_of(primitives.nodes(), checks_its_operands)};
  ir::Values outputs;
  for (ir::Values& slot : slots) {
    std::erase(slot, ir::Value());
    outputs.insert(outputs.end(), slot.begin(), slot.end());
  }
  decomp::Reach reach(outputs.size());
  if (!differentiated.empty()) {
    primitives.set_outputs(outputs);
    reach = decomp::add_backward(primitives, differentiated);
  }
  auto reached = reach.begin();
  for (const ir::Values& slot : slots) {
    auto& results = inference.results.emplace_back();
    for (const ir::Value value : slot) {
      results.push_back({std::string(name_of(value.dtype())), known_sizes(value),
                         std::ranges::count(*reached++, true) > 0});
    }
  }
  return inference;
}

std::optional<ir::PaddleOp> definition_of(std::string_view name) {
  return ir::find_paddle_op(name);
}

}  // namespace canela::driver
