// The CPU's routines, which are compiled with Canela rather than generated.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "codegen_llvm/object_code.h"
#include "codegen_llvm/target/target.h"
#include "ir/prim.gen.h"
#include "runtime/cpu/plan.h"

namespace canela::cpu {

runtime::Launch launch_of(const ObjectCode::RoutineCall& call);

namespace routines {

using ir::Dim;
using std::int64_t;

/// In the units of `Launch::work`.
inline constexpr int64_t kNanosecond = 32;

/// What the function of a routine is given, beside its items.
struct Arguments {
  void* const* buffers;
  const int64_t* parameters;
  std::byte* scratch;

  template <class T>
  T* buffer(int position) const {
    return static_cast<T*>(buffers[position]);
  }
  float real(int position) const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(parameters[position]));
  }
};

/// Encodes a float as a launch parameter, for `Arguments::real`.
inline Dim real_parameter(double value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

template <void (*run_item)(const Arguments&, int64_t)>
std::int32_t for_each_item(void* const* buffers, const int64_t* parameters, int64_t begin,
                           int64_t end, std::byte* scratch) {
  for (int64_t item = begin; item < end; ++item) run_item({buffers, parameters, scratch}, item);
  return 0;
}

template <void (*run_item)(const Arguments&, int64_t)>
[[gnu::target("avx2,fma")]] std::int32_t for_each_item_with_avx2(void* const* buffers,
                                                                 const int64_t* parameters,
                                                                 int64_t begin, int64_t end,
                                                                 std::byte* scratch) {
  for (int64_t item = begin; item < end; ++item) run_item({buffers, parameters, scratch}, item);
  return 0;
}

template <void (*run_item)(const Arguments&, int64_t)>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma")]] std::int32_t for_each_item_with_avx512(
    void* const* buffers, const int64_t* parameters, int64_t begin, int64_t end,
    std::byte* scratch) {
  for (int64_t item = begin; item < end; ++item) run_item({buffers, parameters, scratch}, item);
  return 0;
}

/// The form of `run_item` that suits this processor. It must be always inlined.
template <void (*run_item)(const Arguments&, int64_t)>
runtime::NestFunction widest() {
  return host_isas().back() >= Isa::avx2 ? for_each_item_with_avx2<run_item>
                                         : for_each_item<run_item>;
}

/// Calls `choose` with a value of the dtype, which is one of the four that routines compute in.
runtime::NestFunction for_dtype(DType dtype, auto choose) {
  if (dtype == i32) return choose(std::int32_t());
  if (dtype == i64) return choose(int64_t());
  if (dtype == f32) return choose(float());
  return choose(double());
}

/// Calls `choose` with a compile-time constant for `kind`: add, mul, max or min.
runtime::NestFunction for_combiner(ir::OpKind kind, auto choose) {
  using enum ir::OpKind;
  if (kind == prim_add) return choose(std::integral_constant<ir::OpKind, prim_add>());
  if (kind == prim_mul) return choose(std::integral_constant<ir::OpKind, prim_mul>());
  if (kind == prim_max) return choose(std::integral_constant<ir::OpKind, prim_max>());
  return choose(std::integral_constant<ir::OpKind, prim_min>());
}

template <ir::OpKind kind, class T>
T combined(T x, T y) {
  if constexpr (kind == ir::OpKind::prim_max) return y > x || std::isnan(y) ? y : x;
  if constexpr (kind == ir::OpKind::prim_min) return y < x || std::isnan(y) ? y : x;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  return kind == ir::OpKind::prim_add ? Wrapping(x) + Wrapping(y) : Wrapping(x) * Wrapping(y);
}

// These leave the launch's buffers for `launch_of` to fill in.
runtime::Launch scatter(ir::prim::ScatterOp op, bool is_in_place, bool has_undo_log);
runtime::Launch scan(ir::prim::ScanOp op);
runtime::Launch sort(ir::prim::SortOp op);
runtime::Launch search(ir::prim::SearchOp op);
runtime::Launch nonzero(ir::prim::NonzeroOp op);
runtime::Launch suppress(ir::prim::SuppressOp op);
runtime::Launch recur(ir::prim::RecurOp op);
runtime::Launch recur_back(ir::prim::RecurBackOp op);
runtime::Launch lattice(ir::prim::LatticeOp op);
runtime::Launch viterbi(ir::prim::ViterbiOp op);

}  // namespace routines
}  // namespace canela::cpu
