// For tests that run on device "cuda", be it a GPU or the stand-ins of tests/cuda_host.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "canela/executable.h"
#include "ir/graph.h"

namespace canela::test {

/// Text IR, without its first line.
Program program_of(const std::string& text);

/// With `wait_for_call`, the sizes of the first call guide the schedules, as from Python.
Executable compile_for_gpu(const Program& program, bool wait_for_call = false);

/// Whole numbers from `low` to `high`, so that sums of them are exact in any order.
Tensor random_integers(DType dtype, const ir::Ints& shape, std::int64_t low = -3,
                       std::int64_t high = 3);
/// Between -2 and 2.
Tensor random_reals(DType dtype, const ir::Ints& shape);

enum class Alignment : std::uint8_t { vector, element };

/// A copy on the first GPU that ends where its allocation ends. `Alignment::element` starts it one
/// element in.
Tensor upload(const Tensor& tensor, Alignment alignment = Alignment::vector, Stream stream = {});
std::vector<Tensor> upload(const std::vector<Tensor>& tensors,
                           Alignment alignment = Alignment::vector, Stream stream = {});

/// `run_into` on uploaded inputs, into outputs like `expected` that hold noise.
std::vector<Tensor> run_uploaded(const Executable& executable, const std::vector<Tensor>& inputs,
                                 const std::vector<Tensor>& expected, Alignment alignment);

/// Runs the program's executable at both alignments. The inputs are on the CPU, and the tolerance
/// is absolute.
testing::AssertionResult matches_interpreter(const Executable& executable, const Program& program,
                                             const std::vector<Tensor>& inputs,
                                             double tolerance = 0);

/// Compiles the text for these inputs first.
testing::AssertionResult matches_interpreter(const std::string& text,
                                             const std::vector<Tensor>& inputs,
                                             double tolerance = 0);

}  // namespace canela::test
