#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "canela/tensor.h"
#include "driver/api/compiled.h"
#include "runtime/overlap.h"

namespace canela::python {

/// Another library's array. It owns neither its memory nor its sizes.
struct Strided {
  std::byte* data;
  DType dtype;
  std::span<const std::int64_t> shape;
  /// In elements. Empty means row-major.
  std::span<const std::int64_t> strides;
  Device device;

  bool is_on_gpu() const { return device.kind == Device::Kind::cuda; }
  bool is_empty() const;
  bool is_dense() const;
  /// The bytes from the lowest element to the highest.
  runtime::Memory extent() const;
  /// False if each stride steps over all that the smaller ones reach.
  bool may_overlap_itself() const;
};

/// Whether any of the `written` arrays may share a byte with another array, or with itself.
bool writes_overlap(std::span<const Strided> arrays, std::span<const std::size_t> written);

/// What a call does with its arguments, once they are dense and on its device.
using Work = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

/// The arguments of one call as Canela takes them. Only those that are not dense, or not on the
/// program's device, are copied.
class DenseArguments {
 public:
  explicit DenseArguments(std::span<const Strided> arrays);

  /// A strided argument on a GPU has no data until its own library has made a dense copy.
  void supply(std::size_t input, const Strided& copy);

  /// Runs the program, and copies what it wrote to arguments on the CPU back to where it belongs.
  /// Needs no GIL.
  std::vector<Tensor> run(Device device, const Work& work, std::span<const std::size_t> written,
                          Stream stream);

  const Tensor& dense(std::size_t input) const { return tensors_[input]; }

 private:
  // Has its own strides, because another thread may change the array's once the GIL is released.
  struct Original {
    std::size_t input;
    std::byte* data;
    std::vector<std::int64_t> strides;
  };

  std::vector<Tensor> run_on_gpu(Device device, const Work& work,
                                 std::span<const std::size_t> written, Stream stream);

  std::vector<Tensor> tensors_;
  std::vector<Original> originals_;
};

}  // namespace canela::python
