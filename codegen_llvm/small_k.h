// Products of few terms, as in a network's first layers. Storing and reloading their sums would
// take as long as making them, so they get the schedule of a window, which finishes each result in
// registers.
#pragma once

#include "codegen_llvm/gemm/product.h"
#include "codegen_llvm/schedule/schedule.h"

namespace canela::cpu {

/// Lays out the weights of the kernel's shallow products along their columns.
void prepare_shallow_products(fusion::KernelProgram& program, const Target& target,
                              fusion::Kernel& kernel);

/// Nothing unless the product is shallow, and its weights are laid out so.
std::optional<Schedule> schedule_shallow(const fusion::KernelProgram& program, const Target& target,
                                         const fusion::Nest& nest, const Product& product);

}  // namespace canela::cpu
