// Compiles RMS norm once, runs it at several sizes, and compares it with a plain loop.
#include <canela/canela.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

namespace {

constexpr std::int64_t kWidth = 768;

canela::Executable compile_rms_norm() {
  canela::Builder b;
  auto x = b.input("x", canela::f32, {"batch", "seq", kWidth});
  auto w = b.input("w", canela::f32, {kWidth});
  auto y = x * rsqrt(mean(x * x, {-1}, /*keepdim=*/true) + 1e-6) * w;
  return canela::compile(b.finish({y}), {.device = "cpu"});
}

std::vector<float> wave(std::int64_t count) {
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = std::sin(0.37F * static_cast<float>(i));
  return values;
}

bool is_rms_norm(const std::vector<float>& x, const std::vector<float>& w, const float* y) {
  for (std::size_t row = 0; row < x.size(); row += kWidth) {
    double squares = 0;
    for (std::int64_t i = 0; i < kWidth; ++i) squares += x[row + i] * x[row + i];
    const double factor = 1 / std::sqrt(squares / kWidth + 1e-6);
    for (std::int64_t i = 0; i < kWidth; ++i) {
      const bool close = std::abs(y[row + i] - x[row + i] * factor * w[i]) < 1e-5;
      if (!close) return false;
    }
  }
  return true;
}

bool run_and_check(const canela::Executable& exe, std::int64_t batch, std::int64_t seq) {
  std::vector<float> x = wave(batch * seq * kWidth);
  std::vector<float> w = wave(kWidth);
  const canela::Tensor x_tensor(x.data(), canela::f32, {batch, seq, kWidth});
  const canela::Tensor w_tensor(w.data(), canela::f32, {kWidth});

  // Into memory that Canela allocates, and then into our own.
  const std::vector<canela::Tensor> out = exe.run({x_tensor, w_tensor});
  std::vector<float> y(x.size());
  exe.run_into({x_tensor, w_tensor}, {canela::Tensor(y.data(), canela::f32, x_tensor.shape())});

  const bool right = is_rms_norm(x, w, out[0].data<float>()) && is_rms_norm(x, w, y.data());
  std::cout << "batch " << batch << ", seq " << seq << (right ? ": right\n" : ": WRONG\n");
  return right;
}

}  // namespace

int main() {
  try {
    const canela::Executable exe = compile_rms_norm();
    std::cout << exe.explain() << '\n';
    return run_and_check(exe, 1, 1) && run_and_check(exe, 2, 7) && run_and_check(exe, 8, 128) ? 0
                                                                                              : 1;
  } catch (const canela::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
