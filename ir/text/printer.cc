#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

#include "ir/text/literal.h"
#include "ir/text/text.h"

namespace canela::ir {
namespace {

using Clause = Signature::Clause;
using Strings = std::vector<std::string>;

std::string joined(const Strings& parts) { return fmt::to_string(fmt::join(parts, ", ")); }

std::string spell_slot(const SlotInfo& slot, const Strings& values) {
  if (slot.arity == SlotInfo::Arity::variadic) return "[" + joined(values) + "]";
  return values.empty() ? "_" : values.front();
}

std::string spell_condition(const Clause& clause) {
  const std::string a = clause.a.str();
  const std::string b = clause.b.str();
  switch (clause.kind) {
    case Clause::Kind::at_least:
      return fmt::format("{} >= {}", a, b);
    case Clause::Kind::divisible:
      return fmt::format("{} divisible_by {}", a, b);
    case Clause::Kind::expandable:
      return fmt::format("{} expands_to {}", a, b);
    case Clause::Kind::broadcast:
      return fmt::format("{} broadcasts_with {}", a, b);
    default:
      return fmt::format("{} == {}", a, b);
  }
}

class Printer {
 public:
  explicit Printer(std::vector<Tensor>* stored) : stored_(stored) {}

  std::string print(const Graph& graph) {
    line(fmt::format("canela {}", kTextVersion));
    print_inputs(graph);
    print_clauses(graph);
    for (const Node* node : graph.nodes()) print_node(*node);
    for (const Write& write : graph.writes()) {
      line(fmt::format("write {} = {}", name(graph.inputs().at(write.input)), name(write.value)));
    }
    print_terminator("return", graph.outputs());
    return std::move(text_);
  }

 private:
  void line(std::string_view text) {
    text_.append(2 * depth_, ' ');
    text_ += text;
    text_ += '\n';
  }

  // A graph that fails verification still prints.
  std::string name(Value value) const {
    const auto found = value ? names_.find(value) : names_.end();
    return found == names_.end() ? "<undefined>" : found->second;
  }

  Strings names(const Values& values) const {
    Strings parts;
    for (const Value value : values) parts.push_back(name(value));
    return parts;
  }

  std::string number(Value value) { return names_[value] = fmt::format("%{}", next_number_++); }

  Strings declare(const Values& values) {
    Strings parts;
    for (const Value value : values) {
      parts.push_back(number(value) + (value.has_type() ? ": " + value.type().str() : ""));
    }
    return parts;
  }

  void print_inputs(const Graph& graph) {
    std::unordered_set<std::string_view> taken;
    for (const Value input : graph.inputs()) {
      const auto& [name, type] = graph.signature().inputs[*input.input_position()];
      const std::string label = is_word(name) && taken.insert(name).second
                                    ? names_[input] = "%" + name
                                    : number(input) + " " + quote(name);
      line(fmt::format("input {}: {}", label, type.str()));
    }
  }

  void print_clauses(const Graph& graph) {
    for (const auto& [symbol, input, position] : graph.signature().elements) {
      line(fmt::format("element {} = {}[{}]", symbol.str(), name(graph.inputs()[input]), position));
    }
    for (const Clause& clause : graph.signature().clauses) {
      if (clause.kind == Clause::Kind::define) {
        line(fmt::format("define {} = {}", clause.a.str(), clause.b.str()));
      } else if (clause.kind == Clause::Kind::observe) {
        line(fmt::format("observe {}{} {}", provably_nonnegative(clause.a) ? "" : "signed ",
                         clause.a.str(), quote(clause.what)));
      } else if (clause.is_guard) {
        line("guard " + spell_condition(clause));
      } else {
        line(fmt::format("check {} {}", spell_condition(clause), quote(clause.what)));
      }
    }
  }

  std::string spell(const Attribute& attribute) const {
    const auto* data = std::get_if<Tensor>(&attribute);
    if (data == nullptr || stored_ == nullptr) return to_text(attribute);
    stored_->push_back(*data);
    return fmt::format("stored {}", stored_->size() - 1);
  }

  std::string spell_arguments(const Node& node) const {
    const OpInfo& info = node.info();
    Strings parts;
    for (std::size_t i = 0; i < info.declared_operands(); ++i) {
      parts.push_back(spell_slot(info.operands[i], names(node.operands[i])));
    }
    while (!parts.empty() && parts.back() == "_") parts.pop_back();

    for (std::size_t i = 0; i < info.attributes.size(); ++i) {
      const AttributeInfo& attribute = info.attributes[i];
      std::string value = spell(node.attributes[i]);
      if (attribute.tensor_slot && !node.operands[*attribute.tensor_slot].empty()) {
        const Strings tensors = names(node.operands[*attribute.tensor_slot]);
        value = tensors.size() == 1 ? tensors.front() : "[" + joined(tensors) + "]";
      } else if (value == to_text(attribute.default_value.value_or(Attribute()))) {
        continue;
      }
      parts.push_back(fmt::format("{}={}", attribute.name, value));
    }
    return joined(parts);
  }

  void print_node(const Node& node) {
    const OpInfo& info = node.info();
    Strings results;
    for (std::size_t i = 0; i < info.results.size(); ++i) {
      results.push_back(spell_slot(info.results[i], declare(node.results[i])));
    }
    std::string text = fmt::format("{}{}{}({})", joined(results), results.empty() ? "" : " = ",
                                   info.name, spell_arguments(node));
    if (node.origin.op != info.name) {
      text += fmt::format(" from {} {}", quote(node.origin.op), node.origin.position);
    }
    for (const Region& region : node.regions) {
      if (!region.arguments.empty()) text += " (" + joined(declare(region.arguments)) + ")";
      line(text + " {");
      ++depth_;
      for (const Node* inner : region.nodes) print_node(*inner);
      print_terminator("yield", region.yields);
      --depth_;
      text = "}";
    }
    line(text);
  }

  void print_terminator(const std::string& keyword, const Values& values) {
    line(values.empty() ? keyword : keyword + " " + joined(names(values)));
  }

  std::vector<Tensor>* stored_;
  std::string text_;
  std::size_t depth_ = 0;
  std::size_t next_number_ = 0;
  std::unordered_map<Value, std::string> names_;
};

}  // namespace

std::string to_text(const Graph& graph, std::vector<Tensor>* stored) {
  return Printer(stored).print(graph);
}

}  // namespace canela::ir
