#include "driver/debug/observers.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "driver/debug/diagnostics.h"
#include "driver/debug/explain.h"
#include "fusion/kernel/indices.h"
#include "fusion/lowering/index_map.h"
#include "ir/error.h"
#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/scalar_eval.h"
#include "ir/text/text.h"
#include "passes/partition/extract.h"

namespace canela::driver {
namespace {

using fusion::BufferId;

// The tolerances relative to each element, and to the largest finite one.
std::pair<double, double> tolerances(DType dtype) {
  if (dtype == f64) return {1e-10, 1e-10};
  if (dtype == f32) return {1e-4, 1e-5};
  return dtype == f16 ? std::pair(2e-3, 2e-3) : std::pair(2e-2, 2e-2);
}

std::optional<std::int64_t> first_difference(const Tensor& actual, const Tensor& expected) {
  const auto [relative, absolute] = tolerances(actual.dtype());
  double largest = 0;
  for (std::int64_t i = 0; i < expected.numel(); ++i) {
    const double magnitude = std::abs(ir::as_double(ir::load(expected, i)));
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  for (std::int64_t i = 0; i < expected.numel(); ++i) {
    const ir::Scalar got = ir::load(actual, i);
    const ir::Scalar wanted = ir::load(expected, i);
    if (got == wanted) continue;
    const double a = ir::as_double(got);
    const double b = ir::as_double(wanted);
    const bool is_close = std::isfinite(b)
                              ? std::abs(a - b) <= relative * std::abs(b) + absolute * largest
                              : std::isnan(a) && std::isnan(b);
    if (!ir::is_float(actual.dtype()) || !is_close) return i;
  }
  return std::nullopt;
}

std::string element_text(const Tensor& tensor, std::int64_t position) {
  return std::visit([](auto value) { return fmt::to_string(value); }, ir::load(tensor, position));
}

class KernelCheck {
 public:
  KernelCheck(const CompiledPhase& phase, const runtime::BoundPlan& plan, Stream stream)
      : phase_(phase),
        program_(*phase.kernels),
        bindings_(plan.bindings()),
        device_(plan.device()),
        stream_(stream) {}

  // The operands of a split reduction may be overwritten before it finishes, so the interpreter
  // runs ahead.
  void operator()(std::size_t plan_step, std::span<void* const> buffers) {
    const auto [number, step] = phase_.locate(plan_step);
    const fusion::Kernel& kernel = program_.kernels[number];
    if (kernel.routine) {
      if (step + 1 < kernel.routine->steps) return;
      const std::vector<BufferId>& all = kernel.routine->buffers;
      interpret(all, {all.back()}, buffers);
      return compare(number, {all.back()}, buffers);
    }
    const std::vector<fusion::Nest>& nests = *kernel.steps()[step];
    if (&nests != &kernel.finish) {
      std::vector<fusion::Nest> ahead = nests;
      if (&nests == &kernel.nests)
        ahead.insert(ahead.end(), kernel.finish.begin(), kernel.finish.end());
      std::vector<BufferId> touched;
      for (const fusion::Nest& nest : ahead)
        std::ranges::copy(nest.buffers(), std::back_inserter(touched));
      interpret(touched, stored_by(ahead), buffers);
    }
    std::set<BufferId> complete = stored_by(nests);
    if (&nests != &kernel.finish) {
      for (const BufferId id : stored_by(kernel.finish)) complete.erase(id);
    }
    compare(number, complete, buffers);
  }

 private:
  void compare(std::size_t number, const std::set<BufferId>& stored,
               std::span<void* const> buffers) const {
    const fusion::Kernel& kernel = program_.kernels[number];
    for (const BufferId id : stored) {
      const Tensor actual = tensor_in(id, buffers);
      const auto& [declared, precise] = expected_.at(id);
      const auto position = first_difference(actual, declared);
      if (!position || !first_difference(actual, precise)) continue;
      const auto reproducer = passes::extract(*phase_.graph, inputs_, {value_in(id)}, bindings_);
      fail(
          "CANELA_CHECK: kernel {} ({}) gives {} at element {} of {}, where the interpreter gives "
          "{}; "
          "it is saved in {}",
          number, source_ops(kernel), element_text(actual, *position), *position,
          ir::type_of(actual).str(), element_text(declared, *position),
          Dump().save("differs.ir", ir::to_text(*reproducer)).string());
    }
  }

  void interpret(const std::vector<BufferId>& touched, const std::set<BufferId>& stored,
                 std::span<void* const> buffers) {
    std::unordered_map<ir::Value, Tensor> known;
    inputs_.clear();
    const auto provide = [&](BufferId id) {
      if (known.contains(value_in(id))) return;
      known.emplace(value_in(id), tensor_in(id, buffers));
      inputs_.push_back(value_in(id));
    };
    for (BufferId id = 0; id < phase_.graph->inputs().size(); ++id) provide(id);
    for (const BufferId id : touched) {
      if (holds_value(id) && !stored.contains(id)) provide(id);
    }
    // The parts of a concat that are in place already.
    for (BufferId id = 0; id < program_.buffers.size(); ++id) {
      const auto& place = program_.buffers[id].place;
      if (place && stored.contains(place->whole) && !stored.contains(id)) provide(id);
    }
    expected_.clear();
    for (const BufferId id : stored) {
      const auto at = [&](ir::Precision precision) {
        return ir::interpret(*phase_.graph, {value_in(id)}, bindings_, known, precision)[0];
      };
      expected_.emplace(id, std::pair(at(ir::Precision::declared), at(ir::Precision::float64)));
    }
  }

  std::set<BufferId> stored_by(const std::vector<fusion::Nest>& nests) const {
    std::set<BufferId> stored;
    for (const fusion::Nest& nest : nests) {
      for (const BufferId id : nest.stored()) {
        if (holds_value(id)) stored.insert(id);
      }
    }
    return stored;
  }

  bool holds_value(BufferId id) const {
    const fusion::Buffer& buffer = program_.buffers[id];
    return buffer.value && !buffer.is_private() && !buffer.is_compile_time();
  }

  ir::Value value_in(BufferId id) const { return fusion::storage_of(program_.buffers[id].value); }

  // A dense copy of a buffer that is placed within another. Only the CPU back end does that.
  Tensor gathered(BufferId id, const fusion::Buffer::Place& place, void* memory) const {
    const Tensor dense =
        Tensor::empty(value_in(id).dtype(), evaluate(value_in(id).shape(), bindings_));
    const std::size_t element = size_of(dense.dtype());
    const ir::Dim position = ir::Dim::index(-1, program_.buffers[id].size);
    const ir::Dim address =
        substitute(place.address, fusion::positions_at(place.indices, position));
    for (std::int64_t i = 0; i < dense.numel(); ++i) {
      const std::int64_t start = evaluate(address, [&](const ir::Atom& atom) {
        return atom.kind == ir::Atom::Kind::index ? i : bindings_.at(atom.name);
      });
      std::copy_n(static_cast<char*>(memory) + start * element, element,
                  dense.data<char>() + i * element);
    }
    return dense;
  }

  Tensor tensor_in(BufferId id, std::span<void* const> buffers) const {
    if (const auto& place = program_.buffers[id].place)
      return gathered(id, *place, buffers[program_.memory_of(id)]);
    const Tensor tensor(buffers[id], value_in(id).dtype(),
                        evaluate(value_in(id).shape(), bindings_), nullptr, device_);
    return device_ == Device::cpu() ? tensor : tensor.to(Device::cpu(), stream_);
  }

  const CompiledPhase& phase_;
  const fusion::KernelProgram& program_;
  const ir::Bindings& bindings_;
  Device device_;
  Stream stream_;
  // The current kernel's operands, and its results in the declared precision and in float64.
  ir::Values inputs_;
  std::map<BufferId, std::pair<Tensor, Tensor>> expected_;
};

}  // namespace

runtime::Observer kernel_check(const CompiledPhase& phase, const runtime::BoundPlan& plan,
                               Stream stream) {
  return KernelCheck(phase, plan, stream);
}

}  // namespace canela::driver
