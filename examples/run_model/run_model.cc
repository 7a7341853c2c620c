// Runs a saved model on float32 ones, and prints the shape and the mean of each output.
//   run_model PP-OCRv5_mobile_det 1 3 640 640
#include <canela/canela.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace {

void print(const std::string& name, const canela::Tensor& tensor) {
  std::cout << name << ": shape";
  for (const std::int64_t size : tensor.shape()) std::cout << ' ' << size;
  if (tensor.dtype() == canela::f32) {
    const float* values = tensor.data<float>();
    const double sum = std::accumulate(values, values + tensor.numel(), 0.0);
    std::cout << ", mean " << sum / static_cast<double>(tensor.numel());
  }
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: run_model MODEL SIZE...\n";
    return 2;
  }
  const canela::Executable model = canela::load(argv[1]);

  std::vector<std::int64_t> shape(argc - 2);
  std::transform(argv + 2, argv + argc, shape.begin(), [](char* size) { return std::stoll(size); });
  const canela::Tensor input = canela::Tensor::empty(canela::f32, shape);
  std::fill_n(input.data<float>(), input.numel(), 1.0F);

  const std::vector<canela::Tensor> outputs = model.run({input});
  const std::vector<canela::TensorInfo> infos = model.outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) print(infos[i].name, outputs[i]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
