#include "python/executable.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "canela/error.h"
#include "ir/type.h"
#include "python/dlpack.h"
#include "python/paddle_api.h"

namespace canela::python {
namespace {

using InputArray = nb::ndarray<nb::ro, nb::device::cpu>;

bool is_empty(const driver::View& view) {
  return std::ranges::find(view.shape, 0) != view.shape.end();
}

nb::object view_of_input(const driver::View& view, const Tensors& inputs,
                         const DenseArguments& arguments) {
  const PaddleApi& paddle = PaddleApi::get();
  const Tensor& dense = arguments.dense(view.base);

  if (const auto window = arguments.on_original(view)) {
    return paddle.view(inputs.objects[view.base], {*window, dense.dtype()});
  }
  // Eager Paddle copies here too, as when it reshapes a transposed tensor.
  Tensor copy = Tensor::empty(dense.dtype(), dense.shape());
  std::copy_n(dense.data<std::byte>(), dense.nbytes(), copy.data<std::byte>());
  return paddle.view(paddle.wrap(std::move(copy)), {view, dense.dtype()});
}

nb::object to_numpy(Tensor tensor) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  // NumPy has no bfloat16. Paddle too hands over its bits as uint16.
  const dlpack::Element element =
      tensor.dtype() == bf16 ? nb::dtype<std::uint16_t>() : dlpack::element_of(tensor.dtype());
  void* const data = tensor.data();
  const nb::capsule owner(new Tensor(std::move(tensor)),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::cast(
      nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, element));
}

}  // namespace

bool Tensors::add(nb::handle tensor) {
  const std::optional<Strided> array = PaddleApi::get().read(tensor);
  if (!array) return false;
  objects.push_back(nb::borrow(tensor));
  arrays.push_back(*array);
  return true;
}

Executable::Executable(const Program& program, const driver::Settings& settings)
    : compiled_(Access::graph(program), settings), written_(driver::written_inputs(program)) {}

std::vector<driver::Result> Executable::run(DenseArguments& arguments) {
  const nb::gil_scoped_release released;
  return arguments.run(compiled_, written_);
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

std::vector<nb::object> Executable::run_on_paddle(const Tensors& inputs) {
  const PaddleApi& paddle = PaddleApi::get();
  std::vector<nb::object> outputs;
  if (const auto views = views_only_; views && views->fits(inputs)) {
    for (const Window& window : views->windows) {
      outputs.push_back(paddle.view(inputs.objects[window.input], window));
    }
    return outputs;
  }

  DenseArguments arguments(inputs.arrays);
  std::vector<driver::Result> results = run(arguments);
  note_views(inputs, results);
  for (const std::size_t input : written_) paddle.mark_written(inputs.objects[input]);
  outputs.resize(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&results[i])) outputs[i] = paddle.wrap(*tensor);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto* view = std::get_if<driver::View>(&results[i]);
    if (view == nullptr) continue;
    const DType dtype = view->is_of_result ? std::get<Tensor>(results[view->base]).dtype()
                                           : arguments.dense(view->base).dtype();
    if (is_empty(*view)) {
      outputs[i] = paddle.wrap(Tensor::empty(dtype, view->shape));
    } else if (view->is_of_result) {
      outputs[i] = paddle.view(outputs[view->base], {*view, dtype});
    } else {
      outputs[i] = view_of_input(*view, inputs, arguments);
    }
  }
  return outputs;
}

nb::list Executable::run_on_arrays(const nb::tuple& inputs) {
  std::vector<InputArray> held(inputs.size());
  std::vector<Strided> arrays;
  for (std::size_t i = 0; i < held.size(); ++i) {
    InputArray& array = held[i];
    const bool is_array = nb::try_cast(inputs[i], array, /*convert=*/false) && array.is_valid();
    const std::optional<DType> dtype = is_array ? dlpack::dtype_of(array.dtype()) : std::nullopt;
    if (!dtype) {
      const nb::str element(nb::getattr(inputs[i], "dtype", nb::str("")));
      throw Error(fmt::format(
          "input {}: expected a NumPy or DLPack array on the CPU with one of Canela's dtypes, got "
          "{}{}{}",
          i, nb::inst_name(inputs[i]).c_str(), nb::len(element) > 0 ? " of " : "",
          element.c_str()));
    }
    nb::ndarray<> writable;
    if (std::ranges::find(written_, i) != written_.end() &&
        !nb::try_cast(inputs[i], writable, /*convert=*/false)) {
      throw Error(fmt::format("input {}: the program writes to it, but it is read-only", i));
    }
    arrays.push_back({static_cast<std::byte*>(const_cast<void*>(array.data())),
                      *dtype,
                      {array.shape_ptr(), array.ndim()},
                      {array.stride_ptr(), array.ndim()}});
  }

  DenseArguments arguments(arrays);
  nb::list outputs;
  for (driver::Result& result : run(arguments)) {
    outputs.append(to_numpy(std::get<Tensor>(std::move(result))));
  }
  return outputs;
}

}  // namespace canela::python
