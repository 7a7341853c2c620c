#include "ir/shapes/signature.h"

#include <fmt/format.h>

#include <set>

#include "ir/error.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::ir {
namespace {

using Step = Signature::Step;

// A message gives only the value of a longer expression, which nobody could read.
constexpr std::size_t kLongestSpelled = 80;

bool holds(Step::Kind kind, std::int64_t a, std::int64_t b) {
  switch (kind) {
    case Step::Kind::at_least:
      return a >= b;
    case Step::Kind::divisible:
      return b > 0 && a % b == 0;
    case Step::Kind::expandable:
      return a == b || a == 1;
    case Step::Kind::broadcast:
      return a == b || a == 1 || b == 1;
    default:
      return a == b;
  }
}

std::string expectation(Step::Kind kind, const std::string& b) {
  switch (kind) {
    case Step::Kind::at_least:
      return "at least " + b;
    case Step::Kind::divisible:
      return "a multiple of " + b;
    case Step::Kind::expandable:
    case Step::Kind::broadcast:
      return b + " or 1";
    default:
      return b;
  }
}

std::string spell(const Dim& dim, const Bindings& bindings) {
  if (dim.as_constant()) return dim.str();
  const std::string text = dim.str();
  const std::int64_t value = evaluate(dim, bindings);
  return text.size() > kLongestSpelled ? std::to_string(value)
                                       : fmt::format("{} ({})", value, text);
}

// `what`, with the call's sizes in the shapes that it spells.
std::string subject(const Step& step, const Bindings& bindings) {
  std::string text = step.what;
  for (const Shape& shape : step.shapes) {
    const std::string symbolic = to_string(shape);
    const std::vector<std::int64_t> sizes = evaluate(shape, bindings);
    const std::string actual = to_string({sizes.begin(), sizes.end()});
    for (auto at = text.find(symbolic); at != std::string::npos; at = text.find(symbolic, at + 1)) {
      text.replace(at, symbolic.size(), actual);
    }
  }
  return text;
}

// Says where each symbol of `dim` comes from, following definitions back to the inputs.
void trace(const Signature& signature, const Dim& dim, std::set<std::string>& sources) {
  for (const Signature::Input& input : signature.inputs) {
    for (std::size_t axis = 0; axis < input.type.shape.size(); ++axis) {
      const Dim& size = input.type.shape[axis];
      if (size.as_atom() != nullptr && contains(dim, size)) {
        sources.insert(fmt::format("{} is axis {} of input '{}'", size.str(), axis, input.name));
      }
    }
  }
  for (const Signature::Element& element : signature.elements) {
    if (contains(dim, element.symbol)) {
      sources.insert(fmt::format("{} is element {} of input '{}'", element.symbol.str(),
                                 element.position, signature.inputs[element.input].name));
    }
  }
  for (const Step& step : signature.steps) {
    if (step.kind == Step::Kind::observe && contains(dim, step.a)) {
      sources.insert(fmt::format("{} is from {}", step.a.str(), step.what));
    }
    if (step.kind == Step::Kind::define && contains(dim, step.a) &&
        sources.insert(fmt::format("{} is {}", step.a.str(), step.b.str())).second) {
      trace(signature, step.b, sources);
    }
  }
}

}  // namespace

Bindings Signature::bind_inputs(std::span<const Tensor> arguments) const {
  if (arguments.size() != inputs.size()) {
    fail("expected {} inputs, got {}", inputs.size(), arguments.size());
  }
  Bindings bindings;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, type] = inputs[i];
    const Tensor& tensor = arguments[i];
    const auto reject = [&, &name = name, &type = type](const std::string& problem) {
      fail("input '{}': {}: expected {}, got {}", name, problem, type.str(), type_of(tensor).str());
    };
    if (tensor.dtype() != type.dtype) reject("wrong dtype");
    if (tensor.shape().size() != type.shape.size()) reject("wrong rank");
    if (tensor.data() == nullptr && tensor.numel() > 0) fail("input '{}' has no data", name);
    for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
      const Dim& size = type.shape[axis];
      if (const Atom* symbol = size.as_atom()) bindings.emplace(symbol->name, tensor.shape()[axis]);
      if (evaluate(size, bindings) != tensor.shape()[axis]) {
        reject(fmt::format("axis {} must have size {}", axis, spell(size, bindings)));
      }
    }
  }
  for (const Element& element : elements) {
    const Tensor& tensor = arguments[element.input];
    // A later step rejects an input that is too short.
    bindings[element.symbol.str()] = element.position < tensor.numel()
                                         ? std::get<std::int64_t>(load(tensor, element.position))
                                         : 0;
  }
  return bindings;
}

bool Signature::apply(const Step& step, Bindings& bindings) const {
  const std::int64_t b = evaluate(step.b, bindings);
  if (step.kind == Step::Kind::define) {
    if (b < 0) fail("a size: expected at least 0, got {}", spell(step.b, bindings));
    bindings[step.a.str()] = b;
    return true;
  }
  const std::int64_t a = evaluate(step.a, bindings);
  if (step.kind == Step::Kind::observe) {
    if (a < 0 && provably_nonnegative(step.a))
      fail("{}: expected at least 0, got {}", step.what, a);
    return true;
  }
  if (holds(step.kind, a, b)) return true;
  if (step.is_guard) return false;

  std::set<std::string> sources;
  trace(*this, step.a, sources);
  trace(*this, step.b, sources);
  fail("{}: expected {}, got {}{}{}", subject(step, bindings),
       expectation(step.kind, spell(step.b, bindings)), spell(step.a, bindings),
       sources.empty() ? "" : "; ", fmt::join(sources, ", "));
}

std::optional<Bindings> Signature::bind(std::span<const Tensor> arguments) const {
  Bindings bindings = bind_inputs(arguments);
  for (const Step& step : steps) {
    if (step.level == 0 && !apply(step, bindings)) return std::nullopt;
  }
  return bindings;
}

bool Signature::observe(std::size_t level, std::int64_t value, Bindings& bindings) const {
  for (const Step& step : steps) {
    if (step.level != level) continue;
    if (step.kind == Step::Kind::observe) bindings[step.a.str()] = value;
    if (!apply(step, bindings)) return false;
  }
  return true;
}

}  // namespace canela::ir
