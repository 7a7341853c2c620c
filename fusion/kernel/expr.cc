#include "fusion/kernel/expr.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/interrupt.h"

namespace canela::fusion {
namespace {

using ir::OpKind;
using Kind = Expr::Kind;

// By bits, so that NaN equals itself and the two zeros differ.
std::uint64_t bits_of(ir::Scalar scalar) {
  return std::visit([](auto value) { return std::bit_cast<std::uint64_t>(value); }, scalar);
}

}  // namespace

std::size_t ExprPool::Hash::operator()(const Expr* expr) const {
  std::size_t hash = ir::hash_combine(expr->dim.hash(), bits_of(expr->value) + expr->id);
  hash = ir::hash_combine(hash, static_cast<std::size_t>(expr->op));
  for (const Expr* operand : expr->operands) {
    hash = ir::hash_combine(hash, std::hash<const Expr*>{}(operand));
  }
  return hash;
}

bool ExprPool::Equal::operator()(const Expr* a, const Expr* b) const {
  return a->kind == b->kind && a->dtype == b->dtype && a->op == b->op && a->id == b->id &&
         a->operands == b->operands && bits_of(a->value) == bits_of(b->value) && a->dim == b->dim;
}

const Expr* ExprPool::constant(ir::Scalar value, DType dtype) {
  return make({.kind = Kind::constant, .dtype = dtype, .value = value});
}

const Expr* ExprPool::index(const Dim& dim) {
  return make({.kind = Kind::index, .dtype = i64, .dim = dim});
}

const Expr* ExprPool::nonnegative(const Dim& dim) {
  return make({.kind = Kind::nonnegative, .dtype = boolean, .dim = dim});
}

const Expr* ExprPool::load(BufferId buffer, DType dtype, const Dim& address, const Expr* guard,
                           const Expr* offset) {
  return make(
      {.kind = Kind::load,
       .dtype = dtype,
       .operands = {guard != nullptr ? guard : truth(true), offset != nullptr ? offset : index(0)},
       .dim = address,
       .id = buffer});
}

const Expr* ExprPool::apply(OpKind op, DType dtype, std::vector<const Expr*> operands) {
  return make({.kind = Kind::apply, .dtype = dtype, .operands = std::move(operands), .op = op});
}

const Expr* ExprPool::both(const Expr* a, const Expr* b) {
  return apply(OpKind::prim_bit_and, boolean, {a, b});
}

const Expr* ExprPool::check(const Expr* value, const Expr* failed, std::size_t failure) {
  return make(
      {.kind = Kind::check, .dtype = value->dtype, .operands = {value, failed}, .id = failure});
}

const Expr* ExprPool::make(Expr expr) {
  check_interrupt();
  if (const auto found = interned_.find(&expr); found != interned_.end()) return *found;
  if (const Expr* folded = fold(expr)) return folded;
  return *interned_.insert(&storage_.emplace_back(std::move(expr))).first;
}

const Expr* ExprPool::fold(const Expr& expr) {
  const auto& operands = expr.operands;
  if (expr.kind == Kind::index && expr.dim.as_constant()) {
    return constant(expr.dim.constant_term(), i64);
  }
  if (expr.kind == Kind::nonnegative) {
    if (provably_nonnegative(expr.dim)) return truth(true);
    if (provably_nonnegative(-1 - expr.dim)) return truth(false);
  }
  if (expr.kind == Kind::check && operands[1]->is_constant(0)) return operands[0];
  if (expr.is_apply(OpKind::prim_select) && operands[0]->kind == Kind::constant) {
    return operands[operands[0]->is_constant(0) ? 2 : 1];
  }
  if (expr.is_apply(OpKind::prim_select) && expr.dtype == boolean && operands[1]->is_constant(1) &&
      operands[2]->is_constant(0)) {
    return operands[0];
  }
  if (expr.is_apply(OpKind::prim_cast) && operands[0]->dtype == expr.dtype) return operands[0];
  if (expr.is_apply(OpKind::prim_bit_and) && expr.dtype == boolean) {
    if (operands[0]->is_constant(1) || operands[1]->is_constant(0)) return operands[1];
    if (operands[1]->is_constant(1) || operands[0]->is_constant(0)) return operands[0];
  }
  return nullptr;
}

const Expr* Rewriter::operator()(const Expr* expr) {
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  // A branch that is no longer taken is not visited: a concat of n pieces is cut n times.
  if (expr->is_apply(OpKind::prim_select)) {
    if (const Expr* condition = (*this)(expr->operands[0]); condition->kind == Kind::constant) {
      const Expr* taken = (*this)(expr->operands[condition->is_constant(0) ? 2 : 1]);
      return done_[expr] = taken;
    }
  }
  Expr copy = *expr;
  for (const Expr*& operand : copy.operands) operand = (*this)(operand);
  const Expr* rewritten = rule_(std::move(copy));
  return done_[expr] = rewritten;
}

const Expr* substitute(ExprPool& exprs, const Expr* root, const ir::Substitution& substitution) {
  return Rewriter([&](Expr expr) {
    expr.dim = substitute(expr.dim, substitution);
    return exprs.make(std::move(expr));
  })(root);
}

std::vector<const Expr*> post_order(std::span<const Expr* const> roots,
                                    const std::function<bool(const Expr*)>& skip) {
  std::unordered_set<const Expr*> seen;
  std::vector<const Expr*> order;
  const auto visit = [&](auto& self, const Expr* expr) -> void {
    if (!seen.insert(expr).second || (skip && skip(expr))) return;
    for (const Expr* operand : expr->operands) self(self, operand);
    order.push_back(expr);
  };
  for (const Expr* root : roots) visit(visit, root);
  return order;
}

std::unordered_set<const Expr*> depending_on(std::span<const Expr* const> ordered,
                                             std::span<const Dim> indices) {
  std::unordered_set<const Expr*> found;
  for (const Expr* expr : ordered) {
    if (std::ranges::any_of(indices,
                            [&](const Dim& index) { return contains(expr->dim, index); }) ||
        std::ranges::any_of(expr->operands,
                            [&](const Expr* part) { return found.contains(part); })) {
      found.insert(expr);
    }
  }
  return found;
}

bool varies(const Expr& expr, const Dim& index) {
  const Expr* root = &expr;
  return std::ranges::any_of(post_order({&root, 1}),
                             [&](const Expr* part) { return contains(part->dim, index); });
}

std::vector<const Expr*> loads_under(const Expr* root) {
  std::vector<const Expr*> loads = post_order({&root, 1});
  std::erase_if(loads, [](const Expr* expr) { return expr->kind != Kind::load; });
  return loads;
}

std::vector<Dim> implied_by(const Expr* guard) {
  if (guard->kind == Kind::nonnegative) return {guard->dim};
  if (!guard->is_apply(OpKind::prim_bit_and)) return {};
  std::vector<Dim> facts = implied_by(guard->operands[0]);
  for (Dim& fact : implied_by(guard->operands[1])) facts.push_back(std::move(fact));
  return facts;
}

}  // namespace canela::fusion
