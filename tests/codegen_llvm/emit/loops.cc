#include "tests/codegen_llvm/emit/loops.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <cmath>

#include "ir/op_info.h"

namespace canela::cpu {
namespace {

void emit(const TestLoop& loop, const std::string& name, llvm::Module& module,
          const Target& target) {
  llvm::IRBuilder<> b(module.getContext());
  auto* type = llvm::FunctionType::get(
      b.getVoidTy(), {b.getPtrTy(), b.getPtrTy(), b.getPtrTy(), b.getInt64Ty()}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  const auto block = [&] { return llvm::BasicBlock::Create(b.getContext(), "", function); };
  auto* entry = block();
  auto* body = block();
  auto* exit = block();
  b.SetInsertPoint(entry);
  b.CreateBr(body);

  b.SetInsertPoint(body);
  Elementwise ops(b, target);
  llvm::PHINode* index = b.CreatePHI(b.getInt64Ty(), 2);
  const auto address = [&](unsigned argument, DType dtype) {
    return b.CreateGEP(ops.memory_type(dtype), function->getArg(argument), index);
  };
  const auto load = [&](unsigned argument) {
    llvm::Type* stored = ops.memory_type(loop.from);
    if (loop.lanes > 1) stored = llvm::FixedVectorType::get(stored, loop.lanes);
    llvm::Value* value = b.CreateAlignedLoad(stored, address(argument, loop.from), llvm::Align(1));
    return ops.from_memory(value, loop.from);
  };
  llvm::Value* x = load(0);
  llvm::Value* result = ops.to_memory(loop.body(ops, x, load(1)), loop.to);
  b.CreateAlignedStore(result, address(2, loop.to), llvm::Align(1));
  llvm::Value* next = b.CreateAdd(index, b.getInt64(loop.lanes));
  index->addIncoming(b.getInt64(0), entry);
  index->addIncoming(next, body);
  b.CreateCondBr(b.CreateICmpSLT(next, function->getArg(3)), body, exit);

  b.SetInsertPoint(exit);
  b.CreateRetVoid();
}

Library link(Module module, const Target& target) {
  return Library(std::vector{compile_object(module, target)});
}

}  // namespace

TestLoop TestLoop::of(ir::OpKind op, DType dtype, int lanes) {
  const ir::OpInfo& info = ir::info_of(op);
  const std::size_t arity = info.operands.size();
  return {dtype, info.elementwise->gives_bool ? boolean : dtype, lanes,
          [=](Elementwise& ops, llvm::Value* x, llvm::Value* y) {
            const std::array operands = {x, y};
            return ops.apply(op, dtype, std::span(operands).first(arity));
          }};
}

Module build_loops(const std::vector<TestLoop>& loops, const Target& target) {
  Module module(target);
  for (std::size_t i = 0; i < loops.size(); ++i) {
    emit(loops[i], "loop" + std::to_string(i), module.get(), target);
  }
  optimize(module, target);
  return module;
}

CompiledLoops::CompiledLoops(std::vector<TestLoop> loops, const Target& target)
    : loops_(std::move(loops)), library_(link(build_loops(loops_, target), target)) {}

Tensor CompiledLoops::run(std::size_t index, const Tensor& x, const Tensor& y) const {
  using Function = void(const void*, const void*, void*, std::int64_t);
  auto* function = reinterpret_cast<Function*>(library_.function("loop" + std::to_string(index)));
  Tensor out = Tensor::empty(loops_[index].to, x.shape());
  function(x.data(), y.data(), out.data(), x.numel());
  return out;
}

double ulp_error(double actual, double expected, DType dtype) {
  if (std::isnan(actual) || std::isnan(expected)) {
    return std::isnan(actual) == std::isnan(expected) ? 0 : INFINITY;
  }
  if (std::signbit(actual) != std::signbit(expected)) return INFINITY;
  if (actual == expected) return 0;
  const int fraction_bits = dtype == f64 ? 52 : dtype == f32 ? 23 : dtype == f16 ? 10 : 7;
  const int max_exponent = dtype == f64 ? 1023 : dtype == f16 ? 15 : 127;
  const int exponent = std::clamp(std::ilogb(expected), 1 - max_exponent, max_exponent);
  const auto in_ulps = [&](double value) {
    return std::min(std::ldexp(std::abs(value), fraction_bits - exponent),
                    std::ldexp(2.0, max_exponent + fraction_bits - exponent));
  };
  return std::abs(in_ulps(actual) - in_ulps(expected));
}

}  // namespace canela::cpu
