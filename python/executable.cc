#include "python/executable.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "canela/error.h"
#include "ir/type.h"
#include "python/paddle_api.h"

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

bool Tensors::add(nb::handle tensor) {
  const std::optional<Strided> array = PaddleApi::get().read(tensor);
  if (!array) return false;
  objects.push_back(nb::borrow(tensor));
  arrays.push_back(*array);
  return true;
}

Executable::Executable(const Program& program, const driver::Settings& settings, bool is_staged)
    : compiled_(Access::graph(program), settings),
      written_(driver::written_inputs(program)),
      takes_seed_(driver::takes_seed(program)),
      is_staged_(is_staged) {}

std::vector<driver::Result> Executable::run(DenseArguments& arguments, Stream stream,
                                            bool download) {
  const nb::gil_scoped_release released;
  std::vector<driver::Result> results = arguments.run(compiled_, written_, stream);
  for (std::size_t i = 0; download && i < results.size(); ++i) {
    if (auto* tensor = std::get_if<Tensor>(&results[i])) *tensor = tensor->to({}, stream);
  }
  return results;
}

std::vector<driver::Result> Executable::run_on_paddles_gpu(const Tensors& inputs,
                                                           DenseArguments& arguments,
                                                           Tensors& copies, Stream stream) {
  const PaddleApi& paddle = PaddleApi::get();
  std::vector<std::size_t> originals;
  for (std::size_t i = 0; i < inputs.arrays.size(); ++i) {
    if (!inputs.arrays[i].is_on_gpu() || inputs.arrays[i].is_dense()) continue;
    if (!copies.add(paddle.dense_copy(inputs.objects[i])) || !copies.arrays.back().is_dense()) {
      throw Error("Paddle cannot make a dense copy of a strided input");
    }
    arguments.supply(i, copies.arrays.back());
    originals.push_back(i);
  }
  std::vector<driver::Result> results = run(arguments, stream, /*download=*/false);
  for (std::size_t i = 0; i < originals.size(); ++i) {
    if (std::ranges::count(written_, originals[i]) == 0) continue;
    paddle.copy_back(copies.objects[i], inputs.objects[originals[i]]);
  }
  return results;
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
  if (takes_seed_) {
    if (!seed) seed = paddle.draw_seed();
    inputs.objects.emplace_back(nb::none());
    inputs.arrays.push_back({reinterpret_cast<std::byte*>(&*seed), i64, {}, {}, Device::cpu()});
  }
  std::vector<nb::object> outputs;
  if (const auto views = views_only_; views && views->fits(inputs)) {
    for (const Window& window : views->windows) {
      outputs.push_back(paddle.view(inputs.objects[window.input], window));
    }
    return outputs;
  }

  const Device place = is_staged_ ? Device::cpu() : device();
  const Stream stream = place == Device::cpu() ? Stream() : paddle.current_stream(place);
  DenseArguments arguments(inputs.arrays);
  Tensors copies;
  std::vector<driver::Result> results = place == Device::cpu()
                                            ? run(arguments, stream, /*download=*/is_staged_)
                                            : run_on_paddles_gpu(inputs, arguments, copies, stream);
  note_views(inputs, results);
  for (const std::size_t input : written_) paddle.mark_written(inputs.objects[input]);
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
      outputs[i] = paddle.wrap(Tensor::empty(dtype, view->shape, place, stream), stream);
    } else if (view->is_of_result) {
      outputs[i] = paddle.view(outputs[view->base], {*view, dtype});
    } else {
      outputs[i] = view_of_input(*view, inputs, arguments, stream);
    }
  }
  return outputs;
}

nb::list Executable::run_on_arrays(const nb::tuple& inputs, std::uintptr_t stream_handle,
                                   nb::handle stream_owner) {
  const Stream stream = stream_of(stream_handle);
  std::vector<InputArray> held;
  std::vector<Strided> arrays;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    held.push_back(import_array(inputs[i], i, device(), std::ranges::count(written_, i) > 0));
    arrays.push_back(strided(held.back()));
  }
  const bool stays_on_gpu = std::ranges::any_of(arrays, &Strided::is_on_gpu);

  DenseArguments arguments(arrays);
  std::vector<driver::Result> results =
      run(arguments, stream, /*download=*/!stays_on_gpu && device() != Device::cpu());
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
