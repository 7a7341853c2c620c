#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/text/literal.h"
#include "ir/text/text.h"
#include "ir/verifier.h"

namespace canela::ir {
namespace {

using Kind = Token::Kind;
using Arity = SlotInfo::Arity;
using Clause = Signature::Clause;

// `%name`, `%name: type`, or `_` for a value that gets no name.
struct Declaration {
  Token name;
  std::optional<Type> type;

  bool is_named() const { return name.kind == Kind::value; }
};

// What the text gives for one result slot.
struct ResultSlot {
  Token start;
  std::vector<Declaration> values;

  bool is_list() const { return start.text == "["; }
};

class Parser {
 public:
  Parser(std::string_view text, std::span<const Tensor> stored)
      : lexer_(text), literals_(lexer_, stored) {}

  std::shared_ptr<Graph> parse() {
    try {
      program();
      return graph_;
    } catch (const Error& error) {
      // Schema errors name the op themselves.
      const std::string op = op_ == nullptr ? "" : fmt::format("{}: ", op_->name);
      const std::string_view message = error.what();
      fail("{}: {}{}", lexer_.blamed_position(), message.starts_with(op) ? "" : op, message);
    }
  }

 private:
  void program() {
    if (!lexer_.accept("canela")) lexer_.reject(fmt::format("'canela {}' first", kTextVersion));
    if (const std::int64_t version = literals_.integer(); version != kTextVersion) {
      fail("expected version {} of the text IR, got {}", kTextVersion, version);
    }
    while (lexer_.accept("input")) input();
    while (lexer_.accept("element")) element();
    while (lexer_.at("define") || lexer_.at("observe") || lexer_.at("check") || lexer_.at("guard"))
      clause();
    while (at_op()) op();
    while (lexer_.accept("write")) write();
    if (!lexer_.accept("return")) lexer_.reject("an op, 'write' or 'return'");
    graph_->set_outputs(uses());
    lexer_.take(Kind::end, "the end of the text");
  }

  void input() {
    const Token label = lexer_.take(Kind::value, "a name such as %x");
    std::string name =
        lexer_.at(Kind::string) ? lexer_.take_string() : std::string(label.text.substr(1));
    lexer_.expect(":");
    define({label, {}}, graph_->add_input(std::move(name), literals_.input_type()));
  }

  void element() {
    const Dim symbol = literals_.new_symbol(true);
    lexer_.expect("=");
    const std::size_t input = input_position();
    lexer_.expect("[");
    graph_->shapes().replay(Signature::Element{symbol, input, literals_.integer()});
    lexer_.expect("]");
  }

  void clause() {
    const Token keyword = lexer_.take();
    Clause clause{Clause::Kind::define, 0, 0, keyword.text == "guard"};
    if (keyword.text == "define") {
      clause.a = literals_.new_symbol(false);
      lexer_.expect("=");
      clause.b = literals_.dim();
      if (contains(clause.b, clause.a)) fail("the size '{}' is defined by itself", clause.a.str());
    } else if (keyword.text == "observe") {
      clause.kind = Clause::Kind::observe;
      clause.a = literals_.new_symbol(lexer_.accept("signed"));
      clause.what = lexer_.at(Kind::string) ? lexer_.take_string() : "the data";
    } else {
      clause.a = literals_.dim();
      clause.kind = relation();
      clause.b = literals_.dim();
      if (!clause.is_guard) clause.what = lexer_.at(Kind::string) ? lexer_.take_string() : "check";
    }
    lexer_.blame(keyword);
    graph_->shapes().replay(clause);
  }

  Clause::Kind relation() {
    if (lexer_.accept("==")) return Clause::Kind::equal;
    if (lexer_.accept(">=")) return Clause::Kind::at_least;
    if (lexer_.accept("divisible_by")) return Clause::Kind::divisible;
    if (lexer_.accept("expands_to")) return Clause::Kind::expandable;
    if (lexer_.accept("broadcasts_with")) return Clause::Kind::broadcast;
    lexer_.reject("==, >=, divisible_by, expands_to or broadcasts_with");
  }

  void write() {
    const std::size_t input = input_position();
    lexer_.expect("=");
    graph_->add_write({input, use()});
    verify_write(*graph_, graph_->writes().back());
  }

  bool at_slot() const { return lexer_.at(Kind::value) || lexer_.at("_") || lexer_.at("["); }
  bool at_op() const {
    return at_slot() || (lexer_.at(Kind::word) && lexer_.peek_second().text == "(");
  }

  void op() {
    const OpInfo* const outer = std::exchange(op_, nullptr);
    const std::vector<ResultSlot> results = result_slots();
    const Token name = lexer_.peek();
    op_ = find_op(name.text);
    if (op_ == nullptr) lexer_.reject("the name of an op");
    lexer_.take();
    Operation operation = arguments();
    const std::optional<Origin> source = origin();
    for (std::size_t i = 0; i < op_->regions; ++i) operation.regions.push_back(region());

    const std::vector<std::size_t> counts = count_results(results);
    lexer_.blame(name);
    graph_->set_origin(source);
    const Node& node = graph_->add(std::move(operation), counts);
    graph_->set_origin(std::nullopt);
    for (std::size_t i = 0; i < results.size(); ++i) define_slot(results[i], node.results[i]);
    op_ = outer;
  }

  std::vector<ResultSlot> result_slots() {
    std::vector<ResultSlot> slots;
    if (!at_slot()) return slots;
    do {
      ResultSlot& slot = slots.emplace_back(ResultSlot{lexer_.peek(), {}});
      const auto read = [&] { slot.values.push_back(declaration()); };
      lexer_.accept("[") ? lexer_.list_until("]", read) : read();
    } while (lexer_.accept(","));
    lexer_.expect("=");
    return slots;
  }

  // A slot that is `_`, or left off the end, is absent if it may be, and otherwise unnamed.
  std::vector<std::size_t> count_results(const std::vector<ResultSlot>& slots) {
    std::vector<std::size_t> counts;
    counts.reserve(op_->results.size());
    for (const SlotInfo& slot : op_->results) counts.push_back(slot.arity == Arity::one ? 1 : 0);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      lexer_.blame(slots[i].start);
      if (i == counts.size()) fail("expected {} results, got {}", counts.size(), slots.size());
      const bool variadic = op_->results[i].arity == Arity::variadic;
      if (slots[i].is_list() != variadic) {
        fail("result '{}': expected {}, got '{}'", op_->results[i].name,
             variadic ? "a list in brackets" : "one value", slots[i].start.text);
      }
      if (slots[i].start.text != "_") counts[i] = slots[i].values.size();
    }
    return counts;
  }

  void define_slot(const ResultSlot& slot, const Values& values) {
    if (slot.is_list() && slot.values.size() != values.size()) {
      lexer_.blame(slot.start);
      fail("expected {} results, got {}", values.size(), slot.values.size());
    }
    for (std::size_t i = 0; i < values.size(); ++i) define(slot.values[i], values[i]);
  }

  Operation arguments() {
    Operation operation{op_->kind, std::vector<Values>(op_->operands.size())};
    for (const AttributeInfo& attribute : op_->attributes) {
      operation.attributes.push_back(attribute.default_value.value_or(Attribute()));
    }
    std::size_t slot = 0;
    std::vector<bool> given(op_->attributes.size());
    lexer_.expect("(");
    lexer_.list_until(")", [&] {
      if (!at_slot()) return attribute(operation, given);
      if (slot == op_->declared_operands()) {
        lexer_.reject(fmt::format("only {} operand{}, then attributes as name=value", slot,
                                  slot == 1 ? "" : "s"));
      }
      operation.operands[slot] = operand(op_->operands[slot]);
      ++slot;
    });
    return operation;
  }

  Values operand(const SlotInfo& slot) {
    if (slot.arity == Arity::variadic) return use_list();
    if (slot.arity == Arity::optional && lexer_.accept("_")) return {};
    return {use()};
  }

  void attribute(Operation& operation, std::vector<bool>& given) {
    const auto& declared = op_->attributes;
    const auto info = std::ranges::find(declared, lexer_.peek().text, &AttributeInfo::name);
    if (info == declared.end()) {
      std::string choices = "an operand";
      for (const AttributeInfo& attribute : declared)
        choices += fmt::format(" or {}=", attribute.name);
      lexer_.reject(choices);
    }
    lexer_.take();
    const std::size_t index = info - declared.begin();
    if (given[index]) fail("the attribute '{}' is given twice", info->name);
    given[index] = true;
    lexer_.expect("=");

    Attribute& value = operation.attributes[index] = std::monostate();
    const bool tensor_list = lexer_.at("[") && lexer_.peek_second().kind == Kind::value;
    if (info->tensor_slot && (tensor_list || lexer_.at(Kind::value))) {
      operation.operands[*info->tensor_slot] = tensor_list ? use_list() : Values{use()};
    } else if (!info->is_optional || !lexer_.accept("none")) {
      value = literals_.attribute(info->type);
    }
  }

  std::optional<Origin> origin() {
    if (!lexer_.accept("from")) return std::nullopt;
    std::string op = lexer_.take_string();
    const std::int64_t position = literals_.integer();
    if (!std::in_range<int>(position)) fail("expected the position of an op, got {}", position);
    return Origin{std::move(op), static_cast<int>(position)};
  }

  Region region() {
    std::vector<Declaration> arguments;
    std::vector<std::optional<Type>> types;
    if (lexer_.accept("(")) {
      lexer_.list_until(")", [&] { types.push_back(arguments.emplace_back(declaration()).type); });
    }
    lexer_.expect("{");
    const std::size_t outer_names = scope_.size();
    Region region = graph_->build_region(types, [&](const Values& values) {
      for (std::size_t i = 0; i < values.size(); ++i) define(arguments[i], values[i]);
      while (at_op()) op();
      if (!lexer_.accept("yield")) lexer_.reject("an op or 'yield'");
      return uses();
    });
    lexer_.expect("}");
    for (; scope_.size() > outer_names; scope_.pop_back()) values_.erase(scope_.back());
    return region;
  }

  Declaration declaration() {
    if (lexer_.at("_")) return {lexer_.take(), {}};
    const Token name = lexer_.take(Kind::value, "a name such as %x");
    return {name, lexer_.accept(":") ? std::optional(literals_.type()) : std::nullopt};
  }

  void define(const Declaration& declaration, Value value) {
    if (!declaration.is_named()) return;
    const auto& [name, type] = declaration;
    lexer_.blame(name);
    if (type && !value.has_type()) {
      fail("{} cannot be given a type: it has none until composite ops are decomposed", name.text);
    }
    if (type && !known_to_have(value, *type)) {
      fail("the type of {}: expected {}, got {}", name.text, value.type().str(), type->str());
    }
    if (!values_.emplace(name.text, value).second) fail("{} is defined twice", name.text);
    scope_.push_back(name.text);
  }

  Value use() {
    const std::string_view name = lexer_.take(Kind::value, "a value such as %x").text;
    const auto found = values_.find(name);
    if (found == values_.end()) fail("{} is not defined here", name);
    return found->second;
  }

  Values uses() {
    Values values;
    if (!lexer_.at(Kind::value)) return values;
    do {
      values.push_back(use());
    } while (lexer_.accept(","));
    return values;
  }

  Values use_list() {
    Values values;
    if (!lexer_.accept("[")) lexer_.reject("a list of values in brackets");
    lexer_.list_until("]", [&] { values.push_back(use()); });
    return values;
  }

  std::size_t input_position() {
    const std::string_view name = lexer_.peek().text;
    const auto position = use().input_position();
    if (!position) fail("expected an input, got {}", name);
    return *position;
  }

  Lexer lexer_;
  LiteralParser literals_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  const OpInfo* op_ = nullptr;  // The op being read, which errors name.
  std::unordered_map<std::string_view, Value> values_;
  std::vector<std::string_view> scope_;  // The keys of `values_`, oldest first.
};

}  // namespace

std::shared_ptr<Graph> parse_text(std::string_view text, const std::vector<Tensor>& stored) {
  if (text.size() > kMaxTextBytes) {
    fail("1:1: expected a text of at most {} bytes, got {}", kMaxTextBytes, text.size());
  }
  return Parser(text, stored).parse();
}

}  // namespace canela::ir
