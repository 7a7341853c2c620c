// What bridge.py calls. It is plain C, so the pack serves any version of Python.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "decomp/decompose.h"
#include "driver/compiled.h"
#include "ir/interpreter.h"

namespace {

using namespace canela;

thread_local std::string last_error;

/// Null if `body` throws.
template <class Body>
auto guarded(const Body& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception& error) {
    last_error = error.what();
    return nullptr;
  }
}

std::vector<Tensor> gathered(Tensor* const* tensors, std::size_t count) {
  std::vector<Tensor> result;
  for (const Tensor* tensor : std::span(tensors, count)) result.push_back(*tensor);
  return result;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* canela_error() { return last_error.c_str(); }

Tensor* canela_tensor(float* data, const std::int64_t* shape, std::size_t rank, bool on_gpu) {
  return guarded([&] {
    const Tensor array(data, f32, {shape, shape + rank});
    return new Tensor(array.to(on_gpu ? Device::cuda() : Device::cpu()));
  });
}

std::size_t canela_rank(const Tensor* tensor) { return tensor->shape().size(); }
std::int64_t canela_size(const Tensor* tensor, std::size_t axis) { return tensor->shape()[axis]; }

void* canela_read(const Tensor* tensor, float* data) {
  return guarded([&]() -> void* {
    const Tensor copy = tensor->to(Device::cpu());
    return std::copy_n(copy.data<float>(), copy.numel(), data);
  });
}

void* canela_wait(Tensor* tensor) {
  return guarded([&]() -> void* {
    driver::synchronize(tensor->device(), {});
    return tensor;
  });
}

void canela_free_tensor(Tensor* tensor) { delete tensor; }

driver::Compiled* canela_compile(const char* text) {
  return guarded([&] {
    return new driver::Compiled(Access::graph(Program::from_text(text)),
                                {.options = {.device = "cuda"}, .wait_for_call = true});
  });
}

Tensor* canela_run(driver::Compiled* program, Tensor* const* inputs, std::size_t count) {
  return guarded([&] { return new Tensor(program->run(gathered(inputs, count)).at(0)); });
}

int canela_kernels(const driver::Compiled* program) { return program->report().kernels; }
void canela_free_program(driver::Compiled* program) { delete program; }

Tensor* canela_interpret(const char* text, Tensor* const* inputs, std::size_t count) {
  return guarded([&] {
    const Program program = Program::from_text(text);
    const std::vector<Tensor> tensors = gathered(inputs, count);
    const auto primitives = decomp::decompose(*Access::graph(program), {.example = tensors});
    return new Tensor(ir::interpret(*primitives, tensors).at(0));
  });
}

/// The `main` of the C++ tests that are linked in.
int canela_test(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
}
#pragma GCC visibility pop
