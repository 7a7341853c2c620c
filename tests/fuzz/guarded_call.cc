#include "tests/fuzz/guarded_call.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>

#include "ir/error.h"
#include "ir/interpreter/scalar_eval.h"
#include "ir/type.h"

namespace canela::fuzz {
namespace {

constexpr std::size_t kPage = 4096;
// Wide enough that a stride too far still lands in it.
constexpr std::size_t kGuardBytes = 1 << 22;
// An unlikely value in every dtype.
constexpr char kFiller = 0x7b;

struct Guarded {
  Guarded(const Tensor& like, Guard guard) : tensor(like) {
    const std::size_t size = (like.nbytes() + kPage - 1) / kPage * kPage;
    const std::size_t total = size + 2 * kGuardBytes;
    void* mapped = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) fail("cannot map {} bytes", total);
    pages = {static_cast<char*>(mapped) + kGuardBytes, size};
    mprotect(pages.data(), size, PROT_READ | PROT_WRITE);
    std::ranges::fill(pages, kFiller);
    const std::size_t spare = size - like.nbytes();
    margin = guard == Guard::after ? pages.first(spare) : pages.last(spare);
    tensor = Tensor(pages.data() + (guard == Guard::after ? spare : 0), like.dtype(), like.shape(),
                    std::shared_ptr<void>(mapped, [total](void* all) { munmap(all, total); }));
  }

  Tensor tensor;
  std::span<char> pages;
  std::span<char> margin;
};

}  // namespace

std::vector<Tensor> run_guarded(const Executable& executable, std::span<const Tensor> inputs,
                                std::span<const Tensor> expected, Guard guard) {
  std::vector<Tensor> arguments;
  for (const Tensor& input : inputs) {
    const Guarded copy(input, guard);
    std::copy_n(input.data<char>(), input.nbytes(), copy.tensor.data<char>());
    mprotect(copy.pages.data(), copy.pages.size(), PROT_READ);
    arguments.push_back(copy.tensor);
  }
  std::vector<Tensor> outputs;
  std::vector<std::span<char>> margins;
  for (const Tensor& like : expected) {
    const Guarded output(like, guard);
    outputs.push_back(output.tensor);
    margins.push_back(output.margin);
  }
  executable.run_into(arguments, outputs);
  for (const std::span<char> margin : margins) {
    if (std::ranges::count(margin, kFiller) != std::ssize(margin)) fail("wrote outside an output");
  }
  return outputs;
}

std::string difference(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (ir::type_of(actual) != ir::type_of(expected)) {
    return fmt::format("{} instead of {}", ir::type_of(actual).str(), ir::type_of(expected).str());
  }
  for (std::int64_t i = 0; i < actual.numel(); ++i) {
    const ir::Scalar got = ir::load(actual, i);
    const ir::Scalar wanted = ir::load(expected, i);
    if (actual.dtype() == boolean && actual.data<std::uint8_t>()[i] > 1) {
      return fmt::format("element {} is neither 0 nor 1", i);
    }
    if (got == wanted) continue;
    const double x = ir::as_double(got);
    const double y = ir::as_double(wanted);
    const bool is_close = std::abs(x - y) <= tolerance || (std::isnan(x) && std::isnan(y));
    if (ir::is_float(actual.dtype()) && is_close) continue;
    return fmt::format("element {} of {} is {} instead of {} (tolerance {})", i,
                       ir::type_of(actual).str(), x, y, tolerance);
  }
  return "";
}

}  // namespace canela::fuzz
