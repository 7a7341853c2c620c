// Random size expressions, each paired with the same arithmetic on plain integers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "ir/shapes/dim.h"

namespace canela::test {

inline const ir::Dim kA = ir::Dim::symbol("a");
inline const ir::Dim kB = ir::Dim::symbol("b");

struct Expression {
  ir::Dim dim;
  /// Gives nothing where a divisor is not positive. Indices go by their printed names.
  std::function<std::optional<std::int64_t>(const ir::Bindings&)> plain;
  std::string text;
};

inline std::int64_t value_at(const ir::Dim& dim, const ir::Bindings& point) {
  return ir::evaluate(dim, [&](const ir::Atom& atom) {
    return point.at(atom.kind == ir::Atom::Kind::index ? "i" + std::to_string(atom.id) : atom.name);
  });
}

inline Expression leaf(const ir::Dim& dim) {
  return {dim, [dim](const ir::Bindings& point) { return value_at(dim, point); }, dim.str()};
}

class RandomDims {
 public:
  explicit RandomDims(unsigned seed) : random_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  template <class T>
  const T& one_of(const std::vector<T>& items) {
    return items[random_() % items.size()];
  }

  Expression expression(const ir::Shape& unknowns, int depth) {
    if (depth == 0 || between(0, 7) == 0) {
      return leaf(between(0, 3) == 0 ? ir::Dim(between(-3, 8)) : one_of(unknowns));
    }
    const Expression a = expression(unknowns, depth - 1);
    const char op = one_of<char>({'+', '+', '-', '-', '*', '*', '/', '/', '%', '<', '>'});
    const bool scales = op == '*' || op == '/' || op == '%';
    if (scales && between(0, 1) == 0) return combine(op, a, leaf(between(1, 12)));
    return combine(op, a, expression(unknowns, scales ? std::min(depth - 1, 1) : depth - 1));
  }

  /// `<` stands for min, and `>` for max.
  static Expression combine(char op, const Expression& a, const Expression& b) {
    const auto plain = [op, a = a.plain, b = b.plain](const ir::Bindings& point) {
      const auto x = a(point);
      const auto y = b(point);
      return x && y ? on_integers(op, *x, *y) : std::nullopt;
    };
    return {on_dims(op, a.dim, b.dim), plain, "(" + a.text + " " + op + " " + b.text + ")"};
  }

 private:
  static ir::Dim on_dims(char op, const ir::Dim& a, const ir::Dim& b) {
    if (op == '+' || op == '-') return op == '+' ? a + b : a - b;
    if (op == '<' || op == '>') return op == '<' ? min(a, b) : max(a, b);
    if (op == '*') return a * b;
    return op == '/' ? floor_div(a, b) : mod(a, b);
  }

  static std::optional<std::int64_t> on_integers(char op, std::int64_t a, std::int64_t b) {
    if (op == '+' || op == '-') return op == '+' ? a + b : a - b;
    if (op == '<' || op == '>') return op == '<' ? std::min(a, b) : std::max(a, b);
    if (op == '*') return a * b;
    if (b <= 0) return std::nullopt;
    const std::int64_t remainder = ((a % b) + b) % b;
    return op == '%' ? remainder : (a - remainder) / b;
  }

  std::mt19937 random_;
};

}  // namespace canela::test
