#include "codegen_cuda/libraries/contraction.h"

#include <algorithm>
#include <cmath>

#include "ir/interpreter/scalar_eval.h"
#include "ir/prim.gen.h"

namespace canela::cuda {
namespace {

using ir::OpKind;

// Below these, a generated kernel takes no longer than its launch, or than writing its result.
constexpr std::int64_t kFewestMultiplications = 1 << 14;
constexpr std::int64_t kLeastDepth = 4;
// A library adds up at most the sum, a bias and an addend.
constexpr std::size_t kMostTerms = 3;

// Reads an epilogue as a sum of scaled loads. It sees through the rounding of half types, since a
// library keeps the whole sum in float32.
class TermFinder {
 public:
  TermFinder(const KernelProgram& program, DType dtype) : program_(program), dtype_(dtype) {}

  bool add(const Expr* expr, double sign) {
    expr = unrounded(expr);
    if (expr->kind == Expr::Kind::constant) return ir::as_double(expr->value) == 0;
    if (expr->is_apply(OpKind::prim_add) || expr->is_apply(OpKind::prim_sub)) {
      return add(expr->operands[0], sign) &&
             add(expr->operands[1], expr->op == OpKind::prim_sub ? -sign : sign);
    }
    if (!expr->is_apply(OpKind::prim_mul)) return add_load(expr, sign);
    const Expr* load = unrounded(expr->operands[0]);
    const Expr* scale = unrounded(expr->operands[1]);
    if (load->kind == Expr::Kind::constant) std::swap(load, scale);
    return scale->kind == Expr::Kind::constant &&
           add_load(load, sign * ir::as_double(scale->value));
  }

  std::vector<LinearOutput::Term> terms;

 private:
  const Expr* unrounded(const Expr* expr) const {
    while (expr->is_apply(OpKind::prim_cast) &&
           (expr->operands[0]->dtype == dtype_ ||
            expr->operands[0]->dtype == ir::traits_of(dtype_).accumulator)) {
      expr = expr->operands[0];
    }
    return expr;
  }

  // A library does not read what it scales by 0, and would lose its NaNs.
  bool add_load(const Expr* load, double scale) {
    terms.push_back({scale, load});
    return is_plain_load(*load) && (load->dtype == dtype_ || is_widened_constant(*load)) &&
           std::isnormal(scale) && terms.size() <= kMostTerms;
  }

  // Constant folding leaves a half bias in float32.
  bool is_widened_constant(const Expr& load) const {
    const ir::Value value = program_.buffers[load.id].value;
    if (!value || !value.is(OpKind::prim_constant)) return false;
    const Tensor& data = ir::prim::ConstantOp{*value.node()}.data();
    for (std::int64_t i = 0; i < data.numel(); ++i) {
      if (ir::convert(ir::load(data, i), dtype_) != ir::load(data, i)) return false;
    }
    return true;
  }

  const KernelProgram& program_;
  DType dtype_;
};

std::optional<LinearOutput> linear_output(const KernelProgram& program, const Nest& nest) {
  const Store& sum = nest.stages.front().stores.front();
  const Buffer& sums = program.buffers[sum.buffer];
  if (nest.stages.size() == 1) return LinearOutput{sum.buffer, sum.address};
  if (!sums.is_private() || nest.stages.size() > 2 || nest.stages.back().stores.size() > 1) {
    return std::nullopt;
  }
  const Store& store = nest.stages.back().stores.front();
  TermFinder finder(program, sums.dtype);
  if (program.buffers[store.buffer].dtype != sums.dtype || store.value->dtype != sums.dtype ||
      !finder.add(store.value, 1)) {
    return std::nullopt;
  }
  const auto is_sum = [&](const LinearOutput::Term& term) { return term.load->id == sum.buffer; };
  if (std::ranges::count_if(finder.terms, is_sum) != 1) return std::nullopt;
  const double alpha = std::ranges::find_if(finder.terms, is_sum)->scale;
  // A negative alpha turns a zero sum into -0, where an epilogue that adds 0 gives +0.
  if (alpha < 0) return std::nullopt;
  std::erase_if(finder.terms, is_sum);
  return LinearOutput{store.buffer, store.address, alpha, std::move(finder.terms)};
}

}  // namespace

std::optional<LibraryContraction> for_library(const KernelProgram& program, const Nest& nest) {
  const auto general = as_contraction(nest);
  if (!general) return std::nullopt;
  const Dim depth = trip_count(general->depth);
  const Dim work = trip_count(nest.tile) * depth;
  if (work.has_index() || provably_nonnegative(kLeastDepth - 1 - depth) ||
      provably_nonnegative(kFewestMultiplications - 1 - work)) {
    return std::nullopt;
  }

  const DType dtype = program.buffers[nest.stages.front().stores.front().buffer].dtype;
  LibraryContraction contraction{*general, dtype};
  for (const Expr*& factor : contraction.factors) {
    if (ir::is_half(dtype) && factor->is_apply(OpKind::prim_cast)) factor = factor->operands[0];
    if (factor->dtype != dtype) return std::nullopt;
  }
  contraction.output = linear_output(program, nest);
  return contraction;
}

std::optional<Dim> run_stride(const Dim& address, const Indices& indices) {
  const auto stride = indices.empty() ? Dim(0) : fixed_stride(address, indices.back());
  if (!stride) return std::nullopt;
  const Dim rest = substitute(address, fusion::at_zero(indices));
  return address == rest + *stride * dense_address(indices) ? stride : std::nullopt;
}

}  // namespace canela::cuda
