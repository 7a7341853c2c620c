// Compiles text IR for the CPU and checks its results, so that a test can go on to read its stages.
#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <string>

#include "decomp/decompose.h"
#include "driver/api/compiled.h"
#include "driver/cpu_backend.h"
#include "ir/interpreter/interpreter.h"
#include "tests/fuzz/guarded_call.h"
#include "tests/ir/support.h"

namespace canela::test {

struct Fused {
  int kernels;
  std::string explanation;
  Program program;

  std::string emit(std::string_view stage, std::string isa = "") const {
    return driver::emit(program, stage, {.cpu_isa = std::move(isa)});
  }
};

/// The inputs are float32. A dynamic size is named for the size that it is run at, as `n37` is.
inline Fused fuse(const std::string& text, const cpu::Choices& choices = {}) {
  const auto graph = parse(text);
  std::vector<Tensor> tensors;
  for (const auto& input : graph->signature().inputs) {
    ir::Ints shape;
    for (const ir::Dim& size : input.type.shape) {
      shape.push_back(size.as_constant() ? *size.as_constant() : std::stoll(size.str().substr(1)));
    }
    const Tensor& tensor = tensors.emplace_back(ir::make_literal(f32, shape));
    for (std::int64_t i = 0; i < tensor.numel(); ++i) {
      tensor.data<float>()[i] = 1.5 + std::sin(0.7 * i + tensors.size());
    }
  }
  const driver::Settings settings{.wait_for_call = true};
  driver::Compiled compiled(graph, settings, driver::cpu_backend(settings, choices));
  const auto results = compiled.run(tensors);
  const auto expected = ir::interpret(*decomp::decompose(*graph, {.example = tensors}), tensors);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double largest =
        std::abs(std::ranges::max(numbers(expected[i]), {}, [](double x) { return std::abs(x); }));
    EXPECT_EQ(fuzz::difference(results[i], expected[i], 1e-5 * largest), "");
  }
  return {compiled.report().kernels, compiled.report().text, Access::program(graph)};
}

}  // namespace canela::test
