#include "codegen_cuda/emit/index_emitter.h"

#include <algorithm>

namespace canela::cuda {
namespace {

// The largest 32-bit index. It leaves room for a loop's last stride and a block's idle threads.
constexpr std::int64_t kLargestNarrow = (std::int64_t{1} << 31) - (1 << 16);

Dim magnitude(const Dim& dim);

Dim magnitude(const ir::Atom& atom) {
  const Dim operand = magnitude(atom.operand);
  if (atom.kind == ir::Atom::Kind::index) return operand - 1;
  const bool shrinks = atom.kind == ir::Atom::Kind::floor_div && !atom.divisor.has_index();
  return shrinks ? ceil_div(operand, max(atom.divisor, 1)) : operand;
}

// A bound on the absolute value of every partial sum in the code for `dim`.
Dim magnitude(const Dim& dim) {
  Dim total;
  for (const auto& [indices, stride] : strided_terms(dim)) {
    Dim bound = max(stride, -stride);
    for (const Dim::Term& term : indices.terms()) {
      for (const ir::AtomRef& atom : term.factors) bound = bound * magnitude(*atom);
    }
    total = total + bound;
  }
  return total;
}

}  // namespace

void IndexEmitter::require_narrow(const Dim& dim) {
  if (!is_wide_) conditions_.require_nonnegative(kLargestNarrow - magnitude(dim));
}

std::string IndexEmitter::parameter(const Dim& size) {
  require_narrow(size);
  if (size.as_constant()) return size.str();
  const auto position = std::ranges::find(parameters_, size) - parameters_.begin();
  if (position == std::ssize(parameters_)) parameters_.push_back(size);
  return fmt::format("n{}", position);
}

std::string IndexEmitter::name_of(const ir::AtomRef& atom) {
  if (const std::string* name = writer_.find(Dim(atom))) return *name;
  const std::string operand = sum(atom->operand);
  std::string value = fmt::format("larger<{}>({}, 0)", type(), operand);
  if (atom->kind == ir::Atom::Kind::floor_div) {
    const std::string divisor = sum(max(atom->divisor, 1));
    value = fmt::format("{}<{}>({}, {})",
                        provably_nonnegative(atom->operand) ? "quotient" : "floor_div", type(),
                        operand, divisor);
  }
  std::string name = writer_.let(type(), "t", value);
  writer_.bind(Dim(atom), name);
  return name;
}

std::string IndexEmitter::sum(const Dim& dim) {
  if (!dim.has_index()) return parameter(dim);
  require_narrow(dim);
  std::string text;
  const auto add = [&](const Dim& indices, const Dim& stride) {
    if (stride == 0) return;
    const bool is_negative = stride.as_constant().value_or(0) < 0;
    const Dim size = is_negative ? -stride : stride;
    std::string product = size == 1 && indices != 1 ? "" : parameter(size);
    for (const Dim::Term& term : indices.terms()) {
      for (const ir::AtomRef& atom : term.factors) {
        product += (product.empty() ? "" : " * ") + name_of(atom);
      }
    }
    if (!text.empty() || is_negative) text += text.empty() ? "-" : is_negative ? " - " : " + ";
    text += product;
  };
  // Neighbouring accesses differ in the constant alone, and so share their parameters.
  const Dim variable = dim - dim.constant_term();
  require_narrow(variable);
  for (const auto& [indices, stride] : strided_terms(variable)) add(indices, stride);
  add(1, dim.constant_term());
  return text;
}

std::string IndexEmitter::operand(const Dim& dim) {
  const std::string text = sum(dim);
  return text.find(' ') == std::string::npos ? text : "(" + text + ")";
}

void IndexEmitter::decode(std::span<const Dim> indices, std::string position) {
  for (; indices.size() > 1; indices = indices.first(indices.size() - 1)) {
    const std::string extent = operand(extent_of(indices.back()));
    std::string rest = writer_.let(type(), "i", fmt::format("quotient({}, {})", position, extent));
    writer_.bind(indices.back(),
                 writer_.let(type(), "i", fmt::format("{} - {} * {}", position, rest, extent)));
    position = std::move(rest);
  }
  if (!indices.empty()) writer_.bind(indices.front(), std::move(position));
}

}  // namespace canela::cuda
