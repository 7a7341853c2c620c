#include "driver/cli/inputs.h"

#include <algorithm>
#include <optional>
#include <random>

#include "driver/cli/npy.h"
#include "ir/error.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::cli {
namespace {

// Integers are 0 or 1, which are likely to be valid as indices and masks.
Tensor random_tensor(DType dtype, std::vector<std::int64_t> shape, std::mt19937& generator) {
  const Tensor tensor = Tensor::empty(dtype, std::move(shape));
  std::uniform_real_distribution<double> uniform;
  for (std::int64_t i = 0; i < tensor.numel(); ++i) {
    const double draw = uniform(generator);
    ir::store(tensor, i, ir::is_float(dtype) ? ir::Scalar(draw) : std::int64_t{draw < 0.5});
  }
  return tensor;
}

// The shape of an input that the command line omits. A saved model's `shapes` are only guesses.
std::vector<std::int64_t> default_shape(const TensorInfo& input, const driver::Settings& settings) {
  const bool is_compiled_file = settings.code.bundled != nullptr;
  if (is_compiled_file && settings.options.shapes.contains(input.name))
    return settings.options.shapes.at(input.name);
  std::vector<std::int64_t> shape;
  for (const Size& size : input.shape) {
    const auto* fixed = std::get_if<std::int64_t>(&size.value);
    if (fixed == nullptr) {
      fail("input '{0}' has no fixed shape: give it an .npy file, or --shape {0}=SIZES",
           input.name);
    }
    shape.push_back(*fixed);
  }
  return shape;
}

}  // namespace

std::vector<Tensor> gather_inputs(const driver::Model& model, const std::vector<std::string>& files,
                                  const std::vector<std::string>& shaped) {
  const std::vector<TensorInfo> inputs = driver::inputs_of(model.program, model.settings);
  std::vector<std::optional<Tensor>> given(inputs.size());
  const auto give = [&](std::size_t i, const Tensor& tensor) {
    if (given[i]) fail("input '{}' is given twice", inputs[i].name);
    given[i] = tensor;
  };
  std::mt19937 generator;  // NOLINT(*-msc*): every run gets the same inputs
  std::vector<std::string> unnamed = files;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, dtype, shape] = inputs[i];
    if (std::ranges::count(shaped, name) > 0)
      give(i, random_tensor(dtype, model.settings.options.shapes.at(name), generator));
    for (const std::string& file : files) {
      if (!file.starts_with(name + "=")) continue;
      give(i, read_npy(file.substr(name.size() + 1)));
      std::erase(unnamed, file);
    }
  }

  std::vector<Tensor> tensors;
  auto file = unnamed.begin();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<Tensor>& tensor = given[i]) {
      tensors.push_back(*tensor);
    } else {
      tensors.push_back(file != unnamed.end()
                            ? read_npy(*file++)
                            : random_tensor(inputs[i].dtype,
                                            default_shape(inputs[i], model.settings), generator));
    }
  }
  if (file != unnamed.end()) fail("{}: the model has no input left for it", *file);
  return tensors;
}

}  // namespace canela::cli
