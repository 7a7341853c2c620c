#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace canela::ir {

struct Atom;
using AtomRef = std::shared_ptr<const Atom>;

/// An immutable integer expression: a size, an offset or a loop index.
///
/// It is kept as a polynomial in canonical form, so `==` sees through reordering and
/// distribution. Remainder, minimum and maximum are spelled with the two compound atoms, which
/// lets `d * (a / d) + a % d` and `min(a, b) + max(a - b, 0)` cancel to `a` with no rule.
class Dim {
 public:
  struct Term {
    std::int64_t coefficient;
    std::vector<AtomRef> factors;  // Sorted, never empty.
  };

  Dim(std::int64_t constant = 0) : constant_(constant) {}  // NOLINT(*-explicit-*): 3 is a Dim
  explicit Dim(AtomRef atom);
  Dim(std::vector<Term> terms, std::int64_t constant);

  /// An unknown that is never negative.
  static Dim symbol(std::string name);
  /// An unknown of either sign.
  static Dim signed_symbol(std::string name);
  /// A loop index in [0, extent). `id` alone identifies it.
  static Dim index(int id, Dim extent);

  /// The terms with unknowns, highest degree first.
  std::span<const Term> terms() const;
  std::int64_t constant_term() const { return constant_; }
  std::optional<std::int64_t> as_constant() const;
  /// A Dim that shares these terms and has another constant.
  Dim with_constant_term(std::int64_t constant) const;
  /// Null unless the whole expression is a single atom.
  const Atom* as_atom() const;

  bool has_index() const;
  /// The number of atoms in the expression, written out as a tree.
  std::int64_t complexity() const;
  std::size_t hash() const;
  std::string str() const;

 private:
  struct Sum;
  std::shared_ptr<const Sum> sum_;
  std::int64_t constant_ = 0;
};

struct Atom {
  enum class Kind : std::uint8_t {
    symbol,
    index,
    floor_div,      // floor(operand / divisor)
    positive_part,  // max(operand, 0)
  };

  Kind kind;
  std::string name = {};  // Of a symbol.
  int id = 0;             // Of an index.
  Dim operand = {};       // For an index, its extent.
  Dim divisor = {};
  bool nonnegative = true;
  std::size_t hash = 0;

  bool is_leaf() const { return kind == Kind::symbol || kind == Kind::index; }
};

/// A total order that does not depend on addresses: negative, zero or positive.
int compare(const Dim& a, const Dim& b);
int compare(const Atom& a, const Atom& b);
inline bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }

// Arithmetic throws an Error on overflow.
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);

/// The divisor must be positive wherever the result matters. Elsewhere the result is unspecified.
Dim floor_div(const Dim& a, const Dim& divisor);
Dim ceil_div(const Dim& a, const Dim& divisor);
Dim mod(const Dim& a, const Dim& divisor);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

/// Polynomial division: `a == quotient * divisor + remainder`, whatever the remainder's range.
struct Division {
  Dim quotient;
  Dim remainder;
};
Division divide(const Dim& a, const Dim& divisor);
/// The quotient, if polynomial division leaves no remainder.
std::optional<Dim> divide_exactly(const Dim& a, const Dim& divisor);

/// True only if `dim >= 0` for all values of its unknowns. Cheap, and incomplete.
bool provably_nonnegative(const Dim& dim);
inline bool provably_within(const Dim& dim, const Dim& extent) {
  return provably_nonnegative(dim) && provably_nonnegative(extent - 1 - dim);
}

/// Calls `visit` on every atom, operands first. It does not enter the extents of indices.
void for_each_atom(const Dim& dim, const std::function<void(const AtomRef&)>& visit);
/// Whether `atom`, which must be a single atom, occurs in `dim` at any depth.
bool contains(const Dim& dim, const Dim& atom);
/// The `c` for which `dim == c * atom + rest`, if neither `c` nor `rest` then contains `atom`.
std::optional<Dim> coefficient(const Dim& dim, const Dim& atom);
/// The stride of `address` along `index`, if that stride depends on no loop index.
std::optional<Dim> fixed_stride(const Dim& address, const Dim& index);
/// The stride of `address` along `index`, if that stride is a constant.
std::optional<std::int64_t> constant_stride(const Dim& address, const Dim& index);

}  // namespace canela::ir

template <>
struct std::hash<canela::ir::Dim> {
  std::size_t operator()(const canela::ir::Dim& dim) const { return dim.hash(); }
};

namespace canela::ir {

/// Lets a map be searched for an atom without making a Dim of it, which allocates.
struct ByAtom {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  std::size_t operator()(const Atom& atom) const { return atom.hash; }
  std::size_t operator()(const Dim& dim) const {
    return dim.as_atom() != nullptr ? dim.as_atom()->hash : dim.hash();
  }
  bool operator()(const Dim& a, const Dim& b) const { return a == b; }
  bool operator()(const Atom& a, const Dim& b) const {
    return b.as_atom() != nullptr && compare(a, *b.as_atom()) == 0;
  }
};

/// Atoms and what replaces them.
using Substitution = std::unordered_map<Dim, Dim, ByAtom, ByAtom>;
/// Replaces all the atoms simultaneously, and simplifies the result.
Dim substitute(const Dim& dim, const Substitution& substitution);

std::int64_t evaluate(const Dim& dim, const std::function<std::int64_t(const Atom&)>& leaf_value);

/// The values of symbols, by name.
using Bindings = std::unordered_map<std::string, std::int64_t>;
std::int64_t evaluate(const Dim& dim, const Bindings& bindings);

using Shape = std::vector<Dim>;
Dim product(std::span<const Dim> dims);
std::vector<std::int64_t> evaluate(const Shape& shape, const Bindings& bindings);
/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);
std::string to_string(const Shape& shape);

inline std::size_t hash_combine(std::size_t seed, std::size_t value) {
  return (seed ^ (value + 0x9e3779b97f4a7c15 + (seed << 6) + (seed >> 2))) * 0xff51afd7ed558ccd;
}

}  // namespace canela::ir
