#include "frontend/pir_reader.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "frontend/control_flow.h"
#include "frontend/pir_json.h"
#include "frontend/variables.h"
#include "ir/error.h"
#include "ir/prim.gen.h"

namespace canela::frontend {
namespace {

using Arity = ir::SlotInfo::Arity;

using Attributes = std::map<std::string_view, const Json*>;

constexpr std::int64_t kNewestVersion = 4;
// The body of a loop is read twice, so the time doubles with each level.
constexpr int kMaxLoopDepth = 8;

// Bookkeeping, placement and hints, none of which changes a result.
constexpr auto kHarmlessAttributes = std::to_array<std::string_view>(
    {"chunk_id", "infer_flags", "op_callstack", "op_device", "op_namescope", "op_role", "origin_id",
     "persistable", "place", "stop_gradient", "struct_name", "trainable", "use_cudnn", "use_mkldnn",
     "use_onednn"});

Attributes attributes_of(const Json& op) {
  Attributes attributes;
  for (const Json& entry : as_array(member(op, "A"))) {
    attributes.emplace(as_string(member(entry, "N")), &member(entry, "AT"));
  }
  return attributes;
}

const Json& attribute_data(const Json& op, std::string_view name) {
  const Attributes attributes = attributes_of(op);
  if (!attributes.contains(name)) fail("the attribute '{}' is missing", name);
  return member(*attributes.at(name), "D");
}

// Tensors in a result: none if it is absent, several if it is a list.
std::size_t tensor_count(const Json& result) {
  const Json& type = member(result, "TT");
  if (as_integer(member(result, "%")) == 0 || kind_of(type) == "NULL") return 0;
  return kind_of(type) == "0.t_vec" ? as_array(member(type, "D")).size() : 1;
}

std::string identifier(std::string_view name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  std::string text;
  for (const char c : name.substr(0, 40)) text += is_letter(c) || (c >= '0' && c <= '9') ? c : '_';
  return text.empty() || !is_letter(text[0]) ? "input" + text : text;
}

const Json& block_of(const Json& op, std::size_t region) {
  return element(member(element(member(op, "regions"), region), "blocks"), 0);
}

// Calls `visit` on an op and then on those in its regions, which is the order of their positions.
void for_each_op(const Json& op, const std::function<void(const Json&)>& visit) {
  visit(op);
  for (std::size_t i = 0; op.contains("regions") && i < as_array(op["regions"]).size(); ++i) {
    for (const Json& inner : as_array(member(block_of(op, i), "ops"))) for_each_op(inner, visit);
  }
}

bool is_input(const Json& op) { return kind_of(op) == "p" || kind_of(op) == "1.data"; }

bool draws_numbers(const Json& op) {
  const auto found = kind_of(op).starts_with("1.")
                         ? ir::find_paddle_op(std::string_view(kind_of(op)).substr(2))
                         : std::nullopt;
  return found && std::ranges::count(found->info->operands, kKeyOperand, &ir::SlotInfo::name) > 0 &&
         !(attributes_of(op).contains("is_test") && attribute_data(op, "is_test") == true);
}

class Reader {
 public:
  Reader(ir::Graph& graph, const std::map<std::string, Tensor>& constants)
      : graph_(graph), constants_(constants) {}

  void read_program(const Json& block) {
    const Json::array_t& ops = as_array(member(block, "ops"));
    bool is_random = false;
    for (const Json& op : ops) {
      for_each_op(op, [&](const Json& each) {
        positions_.emplace(&each, positions_.size());
        blaming(each, [&] { is_random |= draws_numbers(each); });
      });
      if (is_input(op)) blaming(op, [&] { read_op(op); });
    }
    if (is_random) seed_ = variables_.add(graph_.add_input(std::string(kSeedInput), {i64, {}}));
    for (const Json& op : ops) {
      if (!is_input(op)) blaming(op, [&] { read_op(op); });
    }
    graph_.set_origin(std::nullopt);
    ir::Values outputs;
    for (const auto& [column, id] : outputs_) outputs.push_back(variables_.read(id));
    graph_.set_outputs(std::move(outputs));
    for (const ir::Write& write : variables_.writes()) graph_.add_write(write);
  }

 private:
  void blaming(const Json& op, const std::function<void()>& read) {
    ir::Origin origin{"", positions_.at(&op)};
    try {
      const std::string& kind = kind_of(op);
      origin.op = kind == "p" ? "parameter" : kind.substr(kind.find('.') + 1);
      origin_ = origin;
      graph_.set_origin(origin);
      read();
    } catch (const Unsupported& error) {
      if (error.position() >= 0) throw;
      throw Unsupported(fmt::format("{}: {}", origin.op, error.what()), origin.position);
    } catch (const Error& error) {
      fail("op {} ({:.60}): {}", origin.position, origin.op, error.what());
    }
  }

  Ids read_block(const Json& block, const Ids& arguments) {
    const std::size_t outer = defined_.size();
    const Json::array_t& declared = as_array(member(block, "args"));
    if (declared.size() != arguments.size())
      fail("expected {} arguments of its block, got {}", arguments.size(), declared.size());
    for (std::size_t i = 0; i < arguments.size(); ++i)
      define(as_integer(member(declared[i], "#")), {arguments[i]});
    Ids yields;
    for (const Json& op : as_array(member(block, "ops"))) {
      blaming(op, [&] {
        if (is_input(op) || kind_of(op) == "1.fetch" || kind_of(op) == "0.shadow_output")
          unsupported("it is inside a block");
        if (kind_of(op) != "2.yield") return read_op(op);
        yields = singles(op);
      });
    }
    count_draws();
    for (; defined_.size() > outer; defined_.pop_back()) values_.erase(defined_.back());
    return yields;
  }

  void read_control_flow(const Json& op) {
    const ir::Origin origin = origin_;
    const auto region = [&](std::size_t i) -> BlockReader {
      return [&, i](const Ids& arguments) { return read_block(block_of(op, i), arguments); };
    };
    const Ids operands = singles(op);
    if (operands.empty()) fail("expected a condition");
    count_draws();
    Ids results;
    if (origin.op == "if") {
      results = add_branch(graph_, variables_, origin, operands[0], region(0), region(1));
    } else {
      if (++loop_depth_ > kMaxLoopDepth)
        unsupported("loops are nested more than {} deep", kMaxLoopDepth);
      results = add_loop(graph_, variables_, origin, operands[0],
                         {operands.begin() + 1, operands.end()}, region(0));
      --loop_depth_;
    }
    const Json::array_t& declared = as_array(member(op, "O"));
    if (declared.size() != results.size())
      fail("expected {} results, got {}", results.size(), declared.size());
    for (std::size_t i = 0; i < results.size(); ++i) define(declared[i], {results[i]});
  }

  // The key of the random op that runs as number k is the seed plus k.
  ir::Value next_key() {
    return ir::prim::add(variables_.read(*seed_), ir::prim::scalar(graph_, draws_, i64));
  }

  // Moves the count into the seed, which control flow carries as it does any variable.
  void count_draws() {
    if (draws_ > 0) variables_.overwrite(*seed_, next_key(), origin_);
    draws_ = 0;
  }

  void read_op(const Json& op) {
    const std::string& kind = kind_of(op);
    if (kind == "p") {
      read_input(as_string(element(member(op, "A"), 3)), member(op, "O"));
    } else if (kind == "1.data") {
      read_input(as_string(attribute_data(op, "name")), element(member(op, "O"), 0));
    } else if (kind == "1.fetch") {
      outputs_.emplace(as_integer(attribute_data(op, "col")), single(element(member(op, "I"), 0)));
    } else if (kind == "0.shadow_output") {
      outputs_.emplace(outputs_.size(), single(element(member(op, "I"), 0)));
    } else if (kind == "0.combine") {
      define(element(member(op, "O"), 0), singles(op));
    } else if (kind == "1.if" || kind == "1.while") {
      read_control_flow(op);
    } else if (kind == "0.split") {
      const Json::array_t& results = as_array(member(op, "O"));
      for (std::size_t i = 0; i < results.size(); ++i) define(results[i], {item(op, i)});
    } else if (kind == "0.slice") {
      define(element(member(op, "O"), 0), {item(op, as_integer(attribute_data(op, "index")))});
    } else if (const auto found = ir::find_paddle_op(origin_.op); found && kind.starts_with("1.")) {
      read_computation(op, *found);
    } else {
      unsupported("Canela does not have this op");
    }
  }

  void read_input(const std::string& name, const Json& result) {
    const TensorType declared = read_tensor_type(member(result, "TT"));
    if (const auto constant = constants_.find(name); constant != constants_.end()) {
      define(result, {variables_.add_external(add_constant(name, declared, constant->second))});
      return;
    }
    if (declared.sizes.size() > ir::kMaxRank) {
      fail("input '{}': expected a rank of at most {}, got {}", name, ir::kMaxRank,
           declared.sizes.size());
    }
    ir::Type type{declared.dtype, {}};
    for (const std::int64_t size : declared.sizes) {
      type.shape.push_back(size == -1 ? new_symbol(name, type.shape.size()) : ir::Dim(size));
    }
    define(result, {variables_.add_external(graph_.add_input(name, std::move(type)))});
  }

  ir::Value add_constant(const std::string& name, const TensorType& declared, const Tensor& data) {
    if (data.device() != Device::cpu()) fail("'{}': expected a constant on the CPU", name);
    const auto fits = [](std::int64_t size, std::int64_t got) { return size == -1 || size == got; };
    if (declared.dtype != data.dtype() || !std::ranges::equal(declared.sizes, data.shape(), fits)) {
      const ir::Type expected{declared.dtype, {declared.sizes.begin(), declared.sizes.end()}};
      fail("'{}': expected {}, got {}", name, expected.str(), ir::type_of(data).str());
    }
    return graph_.add({.kind = ir::OpKind::prim_constant, .attributes = {data}}).result();
  }

  ir::Dim new_symbol(std::string_view input, std::size_t axis) {
    std::string name = fmt::format("{}_{}", identifier(input), axis);
    while (!symbols_.insert(name).second) name += fmt::format("_{}", graph_.inputs().size());
    return ir::Dim::symbol(std::move(name));
  }

  void read_computation(const Json& op, const ir::PaddleOp& paddle) {
    const ir::OpInfo& info = *paddle.info;
    Attributes given = attributes_of(op);
    const std::vector<Ids> operands = read_operands(op, info, given);

    ir::Operation operation{info.kind};
    for (const Ids& slot : operands) {
      ir::Values& values = operation.operands.emplace_back();
      for (const Variables::Id id : slot) values.push_back(variables_.read(id));
    }
    if (draws_numbers(op)) {
      operation.operands[info.declared_operands() - 1] = {next_key()};
      ++draws_;
    }
    for (const ir::AttributeInfo& attribute : info.attributes) {
      const bool as_tensor = attribute.tensor_slot && !operands[*attribute.tensor_slot].empty();
      const auto entry = given.extract(attribute.name);
      operation.attributes.push_back(
          as_tensor ? ir::Attribute()
                    : plain_attribute(attribute, entry ? entry.mapped() : nullptr));
    }
    for (const std::string_view name : info.ignored_attributes) given.erase(name);
    for (const auto& [name, value] : given) {
      if (std::ranges::find(kHarmlessAttributes, name) == kHarmlessAttributes.end()) {
        unsupported("the attribute '{}' is not supported", name);
      }
    }

    const Json::array_t& results = as_array(member(op, "O"));
    std::vector<std::size_t> counts;
    for (std::size_t i = 0; i < info.results.size(); ++i) {
      const std::size_t count = i < results.size() ? tensor_count(results[i]) : 0;
      counts.push_back(info.results[i].arity == Arity::one ? 1 : count);
    }
    const ir::Node& node = graph_.add(std::move(operation), std::move(counts));
    // Paddle's array_pop works in place, whatever its name says.
    bind_results(node, paddle.in_place || info.kind == ir::OpKind::op_array_pop, operands, results);
  }

  // The variables in each of the op's slots.
  std::vector<Ids> read_operands(const Json& op, const ir::OpInfo& info, const Attributes& given) {
    std::vector<const ir::AttributeInfo*> tensors;
    for (const ir::AttributeInfo& attribute : info.attributes) {
      if (attribute.tensor_slot) tensors.push_back(&attribute);
    }
    const Json::array_t& listed = as_array(member(op, "I"));
    // An attribute given plainly has no operand, unless the op lists one for every slot.
    const auto keys = std::ranges::count(info.operands, kKeyOperand, &ir::SlotInfo::name);
    const bool lists_all = listed.size() + keys == info.operands.size();
    const std::size_t declared = info.operands.size() - tensors.size();
    std::vector<Ids> slots(info.operands.size());
    std::size_t next = 0;
    for (std::size_t i = 0; i < slots.size() && next < listed.size(); ++i) {
      if (info.operands[i].name == kKeyOperand) continue;
      if (i >= declared && !lists_all && given.contains(tensors[i - declared]->name)) continue;
      slots[i] = lookup(listed[next++]);
    }
    for (; next < listed.size(); ++next) {
      if (!lookup(listed[next]).empty()) unsupported("operand {} is not supported", next);
    }
    return slots;
  }

  static ir::Attribute plain_attribute(const ir::AttributeInfo& info, const Json* given) {
    ir::Attribute attribute;
    try {
      if (given != nullptr) attribute = read_attribute(*given, info.type);
    } catch (const Unsupported&) {
      throw;
    } catch (const Error& error) {
      fail("attribute '{}': {}", info.name, error.what());
    }
    const bool absent = std::holds_alternative<std::monostate>(attribute);
    return absent && info.default_value ? *info.default_value : attribute;
  }

  void bind_results(const ir::Node& node, bool in_place, const std::vector<Ids>& operands,
                    const Json::array_t& results) {
    const ir::OpInfo& info = node.info();
    std::vector<Ids> slots(std::max(results.size(), info.results.size()));
    if (in_place) {
      for (const auto& [result, operand] : info.inplace) {
        if (operands[operand].empty()) continue;
        if (result >= results.size() || node.results[result].size() != operands[operand].size()) {
          fail("expected a result for the overwritten '{}'", info.operands[operand].name);
        }
        slots[result] = operands[operand];
        for (std::size_t i = 0; i < slots[result].size(); ++i) {
          update(info, slots[result][i], node.results[result][i], results[result]);
        }
      }
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (i >= node.results.size()) {
        slots[i].assign(tensor_count(results[i]), variables_.add_missing(origin_));
      } else if (slots[i].empty()) {
        const bool is_view = info.is_view && i == 0 && !operands.front().empty();
        for (const ir::Value value : node.results[i]) {
          slots[i].push_back(is_view ? variables_.add_view(value, operands.front().front())
                                     : variables_.add(value));
        }
      }
      define(results[i], std::move(slots[i]));
    }
  }

  void update(const ir::OpInfo& info, Variables::Id id, ir::Value value, const Json& result) {
    if (info.is_view) {
      variables_.reinterpret(id, value);
      return;
    }
    if (const auto input = variables_.external(id)) {
      const TensorType type = read_tensor_type(member(result, "TT"));
      const auto fits = [](std::int64_t size, const ir::Dim& old) {
        return size == -1 || old.as_constant().value_or(size) == size;
      };
      if (type.dtype != input->dtype() || !std::ranges::equal(type.sizes, input->shape(), fits)) {
        unsupported("it changes the dtype or shape of an input");
      }
    }
    variables_.overwrite(id, value, origin_);
  }

  void define(const Json& result, Ids ids) {
    define(as_integer(member(result, "%")), std::move(ids));
  }

  void define(std::int64_t number, Ids ids) {
    if (number == 0) return;
    if (!values_.emplace(number, std::move(ids)).second) fail("%{} is defined twice", number);
    defined_.push_back(number);
  }

  const Ids& lookup(const Json& operand) const {
    const std::int64_t number = as_integer(member(operand, "%"));
    const auto found = values_.find(number);
    if (found == values_.end()) fail("%{} is used before it is defined", number);
    return found->second;
  }

  Variables::Id single(const Json& operand) const {
    const Ids& ids = lookup(operand);
    if (ids.size() != 1) fail("expected one tensor, got {}", ids.size());
    return ids.front();
  }

  Ids singles(const Json& op) const {
    Ids ids;
    for (const Json& operand : as_array(member(op, "I"))) ids.push_back(single(operand));
    return ids;
  }

  // One tensor of the list that is the op's operand.
  Variables::Id item(const Json& op, std::int64_t index) const {
    const Ids& list = lookup(element(member(op, "I"), 0));
    if (index < 0 || index >= std::ssize(list)) {
      fail("expected an item of a list of {}, got item {}", list.size(), index);
    }
    return list[index];
  }

  ir::Graph& graph_;
  const std::map<std::string, Tensor>& constants_;
  Variables variables_;
  std::unordered_map<std::int64_t, Ids> values_ = {{0, {}}};  // %0 is an absent operand.
  std::multimap<std::int64_t, Variables::Id> outputs_;
  std::set<std::string> symbols_;
  ir::Origin origin_;
  std::vector<std::int64_t> defined_;  // The keys of `values_`, oldest first.
  std::unordered_map<const Json*, int> positions_;
  int loop_depth_ = 0;
  std::optional<Variables::Id> seed_;
  std::int64_t draws_ = 0;  // Since the seed was last advanced.
};

const Json& main_block(const Json& root) {
  try {
    const Json& header = member(root, "base_code");
    if (as_string(member(header, "magic")) != "pir") fail("its magic is not 'pir'");
    const std::int64_t version = as_integer(member(header, "version"));
    if (version < 0 || version > kNewestVersion) {
      fail("expected a version of at most {}, got {}", kNewestVersion, version);
    }
    const Json& region = element(member(member(root, "program"), "regions"), 0);
    return element(member(region, "blocks"), 0);
  } catch (const Error& error) {
    fail("not a Paddle program that Canela reads: {}", error.what());
  }
}

}  // namespace

std::shared_ptr<ir::Graph> read_pir(std::string_view text,
                                    const std::map<std::string, Tensor>& constants) {
  const Json root = parse_json(text);
  auto graph = std::make_shared<ir::Graph>();
  Reader(*graph, constants).read_program(main_block(root));
  return graph;
}

}  // namespace canela::frontend
