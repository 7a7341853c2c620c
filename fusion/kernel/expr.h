#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/attribute.h"
#include "ir/op_kind.gen.h"
#include "ir/shapes/dim.h"

namespace canela::fusion {

using ir::Dim;
using BufferId = std::size_t;

/// The computation of one element. Equal expressions are one object, so they form a DAG.
struct Expr {
  enum class Kind : std::uint8_t {
    constant,
    index,        // `dim`, as an int64.
    nonnegative,  // Whether `dim >= 0`.
    load,   // Element `dim + offset()` of buffer `id`. Any value, and no access, unless `guard()`.
    apply,  // The elementwise primitive `op`.
    check,  // The first operand. If the second is true, the call ends with failure `id`.
  };

  Kind kind;
  DType dtype;
  std::vector<const Expr*> operands = {};
  ir::OpKind op = {};
  ir::Scalar value = {};
  Dim dim = {};
  std::size_t id = 0;

  const Expr* guard() const { return operands[0]; }
  /// The part of a load's address that comes from data.
  const Expr* offset() const { return operands[1]; }
  bool is_constant(std::int64_t integer) const {
    return kind == Kind::constant && value == ir::Scalar(integer);
  }
  bool is_apply(ir::OpKind primitive) const { return kind == Kind::apply && op == primitive; }
  bool is_indirect_load() const { return kind == Kind::load && !offset()->is_constant(0); }
};

/// Owns expressions. Making one folds the conditions that are known.
class ExprPool {
 public:
  const Expr* constant(ir::Scalar value, DType dtype);
  const Expr* truth(bool value) { return constant(std::int64_t{value}, boolean); }
  const Expr* index(const Dim& dim);
  const Expr* nonnegative(const Dim& dim);
  const Expr* load(BufferId buffer, DType dtype, const Dim& address, const Expr* guard = nullptr,
                   const Expr* offset = nullptr);
  const Expr* apply(ir::OpKind op, DType dtype, std::vector<const Expr*> operands);
  const Expr* both(const Expr* a, const Expr* b);
  const Expr* check(const Expr* value, const Expr* failed, std::size_t failure);
  const Expr* make(Expr expr);

 private:
  struct Hash {
    std::size_t operator()(const Expr* expr) const;
  };
  struct Equal {
    bool operator()(const Expr* a, const Expr* b) const;
  };
  const Expr* fold(const Expr& expr);

  std::deque<Expr> storage_;
  std::unordered_set<const Expr*, Hash, Equal> interned_;
};

/// Rebuilds expressions from the leaves up, each once.
class Rewriter {
 public:
  /// Receives a copy whose operands are already rewritten, and returns what replaces it.
  using Rule = std::function<const Expr*(Expr)>;
  explicit Rewriter(Rule rule) : rule_(std::move(rule)) {}
  const Expr* operator()(const Expr* expr);

 private:
  Rule rule_;
  std::unordered_map<const Expr*, const Expr*> done_;
};

const Expr* substitute(ExprPool& exprs, const Expr* root, const ir::Substitution& substitution);

/// Every expression under `roots` once, operands first.
std::vector<const Expr*> post_order(std::span<const Expr* const> roots,
                                    const std::function<bool(const Expr*)>& skip = nullptr);

/// Those of `ordered`, which has operands first, that depend on any of `indices`.
std::unordered_set<const Expr*> depending_on(std::span<const Expr* const> ordered,
                                             std::span<const Dim> indices);

/// Whether the expression depends on `index`.
bool varies(const Expr& expr, const Dim& index);

std::vector<const Expr*> loads_under(const Expr* root);

/// The dims that are at least 0 wherever `guard` is true.
std::vector<Dim> implied_by(const Expr* guard);

}  // namespace canela::fusion
