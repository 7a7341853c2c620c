#include "tests/cuda/support.h"

#include <algorithm>
#include <random>
#include <utility>

#include "decomp/decompose.h"
#include "driver/api/compiled.h"
#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/scalar_eval.h"
#include "tests/fuzz/guarded_call.h"
#include "tests/fuzz/random_check.h"

namespace canela::test {
namespace {

// Each test draws the same numbers whichever tests ran before it.
std::mt19937_64& random_bits() {
  static const testing::TestInfo* seeded_for = nullptr;
  static std::mt19937_64 bits;
  const testing::TestInfo* test = testing::UnitTest::GetInstance()->current_test_info();
  if (std::exchange(seeded_for, test) != test) bits.seed();
  return bits;
}

Tensor drawn(DType dtype, const ir::Ints& shape, auto distribution) {
  std::mt19937_64& bits = random_bits();
  Tensor tensor = ir::make_literal(dtype, shape);
  for (std::int64_t i = 0; i < tensor.numel(); ++i) ir::store(tensor, i, distribution(bits));
  return tensor;
}

}  // namespace

Program program_of(const std::string& text) { return Program::from_text("canela 1\n" + text); }

Executable compile_for_gpu(const Program& program, bool wait_for_call) {
  const driver::Settings settings = {.options = {.device = "cuda"}, .wait_for_call = wait_for_call};
  return Access::executable(std::make_shared<driver::Compiled>(Access::graph(program), settings));
}

Tensor random_integers(DType dtype, const ir::Ints& shape, std::int64_t low, std::int64_t high) {
  return drawn(dtype, shape, std::uniform_int_distribution(low, high));
}

Tensor random_reals(DType dtype, const ir::Ints& shape) {
  return drawn(dtype, shape, std::uniform_real_distribution(-2.0, 2.0));
}

Tensor upload(const Tensor& tensor, Alignment alignment, Stream stream) {
  if (alignment == Alignment::vector) return tensor.to(Device::cuda(), stream);
  const std::size_t lead = size_of(tensor.dtype());
  const Tensor longer = Tensor::empty(tensor.dtype(), {tensor.numel() + 1});
  std::copy_n(tensor.data<char>(), tensor.nbytes(), longer.data<char>() + lead);
  const auto owner = std::make_shared<Tensor>(longer.to(Device::cuda(), stream));
  return {owner->data<char>() + lead, tensor.dtype(), tensor.shape(), owner, Device::cuda()};
}

std::vector<Tensor> upload(const std::vector<Tensor>& tensors, Alignment alignment, Stream stream) {
  std::vector<Tensor> copies = tensors;
  for (Tensor& copy : copies) copy = upload(copy, alignment, stream);
  return copies;
}

std::vector<Tensor> run_uploaded(const Executable& executable, const std::vector<Tensor>& inputs,
                                 const std::vector<Tensor>& expected, Alignment alignment) {
  const std::vector<Tensor> arguments = upload(inputs, alignment);
  std::vector<Tensor> outputs = upload(fuzz::noise_like(expected), alignment);
  executable.run_into(arguments, outputs);
  for (Tensor& output : outputs) output = output.to(Device::cpu());
  return outputs;
}

testing::AssertionResult matches_interpreter(const Executable& executable, const Program& program,
                                             const std::vector<Tensor>& inputs, double tolerance) {
  const auto primitives = decomp::decompose(*Access::graph(program), {.example = inputs});
  std::vector<Tensor> expected = ir::interpret(*primitives, inputs);
  expected.erase(expected.begin() + std::ssize(primitives->outputs()), expected.end());
  for (const Alignment alignment : {Alignment::vector, Alignment::element}) {
    const std::vector<Tensor> actual = run_uploaded(executable, inputs, expected, alignment);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::string fault = fuzz::difference(actual[i], expected[i], tolerance);
      if (fault.empty()) continue;
      return testing::AssertionFailure()
             << "output " << i << " on" << fuzz::sizes_of(inputs)
             << (alignment == Alignment::element ? ", unaligned: " : ": ") << fault;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_interpreter(const std::string& text,
                                             const std::vector<Tensor>& inputs, double tolerance) {
  const Program program = program_of(text);
  return matches_interpreter(compile_for_gpu(program, /*wait_for_call=*/true), program, inputs,
                             tolerance);
}

}  // namespace canela::test
