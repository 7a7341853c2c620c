#include "python/executable.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "ir/type.h"
#include "python/paddle_api.h"
#include "python/tape.h"
#include "python/threads.h"

namespace canela::python {
namespace {

bool is_empty(const driver::View& view) {
  return std::ranges::find(view.shape, 0) != view.shape.end();
}

nb::object view_of_input(const driver::View& view, const Tensors& inputs,
                         const DenseArguments& arguments, Stream stream) {
  const PaddleApi& paddle = PaddleApi::get();
  const Tensor& dense = arguments.dense(view.base);

  if (const auto window = arguments.on_original(view)) {
    return paddle.view(inputs.objects[view.base], {*window, dense.dtype()});
  }
  // Eager Paddle copies here too, as when it reshapes a transposed tensor.
  return paddle.view(paddle.wrap(dense.to(dense.device(), stream), stream), {view, dense.dtype()});
}

}  // namespace

Executable::Executable(const Program& program, const driver::Settings& settings, bool is_staged)
    : compiled_(std::make_shared<driver::Compiled>(Access::graph(program), settings)),
      written_(driver::written_inputs(program)),
      takes_seed_(driver::takes_seed(program)),
      is_staged_(is_staged) {}

Executable::Executable(const std::pair<Program, std::shared_ptr<driver::Compiled>>& loaded)
    : compiled_(loaded.second), written_(driver::written_inputs(loaded.first)) {}

std::optional<std::uint64_t> Executable::seed_for_call(std::optional<std::uint64_t> given) const {
  if (!takes_seed_) return std::nullopt;
  return given ? *given : PaddleApi::get().draw_seed();
}

bool Executable::ViewsOnly::fits(const Tensors& inputs) const {
  return std::ranges::equal(inputs.arrays, types, [](const Strided& array, const auto& type) {
    return array.dtype == type.first && std::ranges::equal(array.shape, type.second) &&
           array.is_dense();
  });
}

void Executable::note_views(const Tensors& inputs, const std::vector<driver::Result>& results) {
  const auto is_view = [](const driver::Result& result) {
    const auto* view = std::get_if<driver::View>(&result);
    return view != nullptr && !is_empty(*view);
  };
  if (!written_.empty() || !std::ranges::all_of(results, is_view)) return;
  ViewsOnly views;
  for (const Strided& array : inputs.arrays) {
    // A view's bounds may be read from an integer input.
    if (!ir::is_float(array.dtype)) return;
    views.types.emplace_back(array.dtype, std::vector(array.shape.begin(), array.shape.end()));
  }
  for (const driver::Result& result : results) {
    const auto& view = std::get<driver::View>(result);
    views.windows.emplace_back(view, inputs.arrays[view.base].dtype);
  }
  views_only_ = std::make_shared<ViewsOnly>(std::move(views));
}

std::vector<nb::object> Executable::run_on_paddle(Tensors inputs,
                                                  std::optional<std::uint64_t> seed) {
  const PaddleApi& paddle = PaddleApi::get();
  seed = seed_for_call(seed);
  if (seed) inputs.add_seed(*seed);
  std::vector<nb::object> outputs;
  if (const auto views = views_only_; views && views->fits(inputs)) {
    for (const Window& window : views->windows) {
      outputs.push_back(paddle.view(inputs.objects[window.input], window));
    }
    return outputs;
  }

  PaddleCall call(inputs, {device(), is_staged_});
  const Stream stream = call.stream();
  const DenseArguments& arguments = call.arguments();
  std::vector<driver::Result> results = call.run(
      written_, [&](std::span<const Tensor> dense) { return compiled_->run(dense, stream); });
  note_views(inputs, results);
  outputs.resize(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&results[i]);
    if (tensor != nullptr) outputs[i] = paddle.wrap(*tensor, stream);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto* view = std::get_if<driver::View>(&results[i]);
    if (view == nullptr) continue;
    const DType dtype = view->is_of_result ? std::get<Tensor>(results[view->base]).dtype()
                                           : arguments.dense(view->base).dtype();
    if (is_empty(*view)) {
      outputs[i] = paddle.wrap(Tensor::empty(dtype, view->shape, call.place(), stream), stream);
    } else if (view->is_of_result) {
      outputs[i] = paddle.view(outputs[view->base], {*view, dtype});
    } else {
      outputs[i] = view_of_input(*view, inputs, arguments, stream);
    }
  }
  return outputs;
}

nb::tuple Executable::record_on_paddle(Tensors inputs, std::optional<std::uint64_t> seed) {
  auto tape = std::make_unique<Tape>(nb::find(*this), *compiled_, Placement{device(), is_staged_},
                                     seed_for_call(seed));
  const nb::list results = tape->record(std::move(inputs), written_);
  return nb::make_tuple(results, nb::cast(tape.release(), nb::rv_policy::take_ownership));
}

nb::list Executable::run_on_arrays(const nb::tuple& inputs, std::uintptr_t stream_handle,
                                   nb::handle stream_owner) {
  park_at_exit();
  const Stream stream = stream_of(stream_handle);
  std::vector<InputArray> held;
  std::vector<Strided> arrays;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    held.push_back(import_array(inputs[i], i, device(), std::ranges::count(written_, i) > 0));
    arrays.push_back(strided(held.back()));
  }
  const bool stays_on_gpu = std::ranges::any_of(arrays, &Strided::is_on_gpu);

  DenseArguments arguments(arrays);
  std::vector<driver::Result> results = run_released(
      arguments, {device(), !stays_on_gpu && device() != Device::cpu()}, written_, stream,
      [&](std::span<const Tensor> dense) { return compiled_->run(dense, stream); });
  if (stays_on_gpu) loans_.add(std::move(held), device(), stream);
  nb::list outputs;
  for (driver::Result& result : results) {
    auto tensor = std::get<Tensor>(std::move(result));
    outputs.append(stays_on_gpu ? to_device_result(std::move(tensor), stream, stream_owner)
                                : to_numpy(std::move(tensor)));
  }
  return outputs;
}

}  // namespace canela::python
