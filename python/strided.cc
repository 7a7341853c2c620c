#include "python/strided.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "driver/compiled.h"
#include "ir/type.h"
#include "runtime/device.h"

namespace canela::python {
namespace {

using Sizes = std::span<const std::int64_t>;

std::vector<std::int64_t> dense_strides(Sizes shape) {
  std::vector<std::int64_t> strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

bool is_row_major(Sizes shape, Sizes strides) {
  std::int64_t expected = 1;
  for (std::size_t i = strides.size(); i-- > 0;) {
    if (shape[i] > 1 && strides[i] != expected) return false;
    expected *= shape[i];
  }
  return true;
}

// Joins each axis to the next, where the two walk memory as one.
void merge_axes(std::vector<std::int64_t>& shape, std::vector<std::int64_t>& strides) {
  for (std::int64_t i = std::ssize(shape) - 1; i-- > 0;) {
    if (shape[i] > 1 && strides[i] != strides[i + 1] * shape[i + 1]) continue;
    shape[i + 1] *= shape[i];
    shape.erase(shape.begin() + i);
    strides.erase(strides.begin() + i);
  }
}

template <std::int64_t kBytes>
void copy_elements(Sizes shape, std::byte* to, const std::int64_t* to_strides,
                   const std::byte* from, const std::int64_t* from_strides) {
  const std::int64_t to_step = *to_strides * kBytes;
  const std::int64_t from_step = *from_strides * kBytes;
  const std::int64_t count = shape[0];
  if (shape.size() > 1) {
    for (std::int64_t i = 0; i < count; ++i) {
      copy_elements<kBytes>(shape.subspan(1), to + i * to_step, to_strides + 1,
                            from + i * from_step, from_strides + 1);
    }
  } else if (to_step == kBytes && from_step == kBytes) {
    std::memcpy(to, from, count * kBytes);
  } else {
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_step, from + i * from_step, kBytes);
    }
  }
}

void copy(const Tensor& like, std::byte* to, Sizes to_strides, const std::byte* from,
          Sizes from_strides) {
  const std::size_t bytes = size_of(like.dtype());
  const auto copier = bytes == 1   ? copy_elements<1>
                      : bytes == 2 ? copy_elements<2>
                      : bytes == 4 ? copy_elements<4>
                                   : copy_elements<8>;
  copier(like.shape(), to, to_strides.data(), from, from_strides.data());
}

// The first byte, and one past the last.
std::pair<const std::byte*, const std::byte*> extent(const Strided& array) {
  if (array.is_empty()) return {nullptr, nullptr};
  std::int64_t first = 0;
  std::int64_t last = 0;
  for (std::size_t i = 0; i < array.shape.size(); ++i) {
    if (array.strides.empty()) {
      last = (last + 1) * array.shape[i] - 1;
    } else {
      (array.strides[i] < 0 ? first : last) += (array.shape[i] - 1) * array.strides[i];
    }
  }
  const auto bytes = static_cast<std::int64_t>(size_of(array.dtype));
  return {array.data + first * bytes, array.data + (last + 1) * bytes};
}

// False if each stride steps over all that the smaller ones reach.
bool may_overlap_itself(const Strided& array) {
  if (array.is_dense()) return false;
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t i = 0; i < array.shape.size(); ++i) {
    if (array.shape[i] > 1) axes.emplace_back(std::abs(array.strides[i]), array.shape[i]);
  }
  std::ranges::sort(axes);
  std::int64_t reach = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

}  // namespace

bool Strided::is_empty() const { return std::ranges::find(shape, 0) != shape.end(); }

bool Strided::is_dense() const { return is_row_major(shape, strides) || is_empty(); }

bool writes_overlap(std::span<const Strided> arrays, std::span<const std::size_t> written) {
  if (written.empty()) return false;
  std::vector<std::pair<const std::byte*, const std::byte*>> extents;
  extents.reserve(arrays.size());
  for (const Strided& array : arrays) extents.push_back(extent(array));
  for (const std::size_t i : written) {
    if (may_overlap_itself(arrays[i])) return true;
    for (std::size_t j = 0; j < extents.size(); ++j) {
      if (i != j && extents[i].first < extents[j].second && extents[j].first < extents[i].second) {
        return true;
      }
    }
  }
  return false;
}

DenseArguments::DenseArguments(std::span<const Strided> arrays) {
  tensors_.reserve(arrays.size());
  for (const Strided& array : arrays) {
    std::vector shape(array.shape.begin(), array.shape.end());
    if (array.is_dense()) {
      tensors_.emplace_back(array.data, array.dtype, std::move(shape), nullptr, array.device);
      continue;
    }
    originals_.push_back(
        {tensors_.size(), array.data, {array.strides.begin(), array.strides.end()}});
    if (array.is_on_gpu()) {
      tensors_.emplace_back(nullptr, array.dtype, std::move(shape), nullptr, array.device);
    } else {
      tensors_.push_back(Tensor::empty(array.dtype, std::move(shape)));
    }
  }
}

void DenseArguments::supply(std::size_t input, const Strided& copy) {
  tensors_[input] = Tensor(copy.data, copy.dtype, tensors_[input].shape(), nullptr, copy.device);
}

std::vector<driver::Result> DenseArguments::run(Device device, const Work& work,
                                                std::span<const std::size_t> written,
                                                Stream stream) {
  for (const auto& [input, data, strides] : originals_) {
    const Tensor& tensor = tensors_[input];
    if (tensor.device() != Device::cpu()) continue;
    copy(tensor, tensor.data<std::byte>(), dense_strides(tensor.shape()), data, strides);
  }
  std::vector<driver::Result> results =
      device == Device::cpu() ? work(tensors_) : run_on_gpu(device, work, written, stream);
  for (const auto& [input, data, strides] : originals_) {
    const Tensor& tensor = tensors_[input];
    if (tensor.device() != Device::cpu() || std::ranges::count(written, input) == 0) continue;
    copy(tensor, data, strides, tensor.data<std::byte>(), dense_strides(tensor.shape()));
  }
  return results;
}

std::vector<driver::Result> DenseArguments::run_on_gpu(Device device, const Work& work,
                                                       std::span<const std::size_t> written,
                                                       Stream stream) {
  std::vector<Tensor> uploaded = tensors_;
  for (std::size_t i = 0; i < uploaded.size(); ++i) {
    Tensor& tensor = uploaded[i];
    // The runtime reads sizes from a few integers where they are, and uploads them if it must.
    const bool stays = !ir::is_float(tensor.dtype()) &&
                       tensor.numel() <= driver::kMaxHostElements &&
                       std::ranges::count(written, i) == 0;
    if (tensor.device() != Device::cpu() || stays) continue;
    tensor = runtime::send(tensor, device.index, stream);
  }
  std::vector<driver::Result> results = work(uploaded);
  for (const std::size_t input : written) {
    if (tensors_[input].device() != Device::cpu()) continue;
    const Tensor changed = uploaded[input].to(Device::cpu(), stream);
    std::copy_n(changed.data<std::byte>(), changed.nbytes(), tensors_[input].data<std::byte>());
  }
  return results;
}

std::optional<driver::View> DenseArguments::on_original(const driver::View& view) const {
  const auto original = std::ranges::find(originals_, view.base, &Original::input);
  if (original == originals_.end()) return view;

  for (const driver::View& step :
       view.steps ? std::span(*view.steps) : std::span<const driver::View>()) {
    const auto window = on_original(step);
    if (!window || (step.must_be_dense && !is_row_major(window->shape, window->strides)))
      return std::nullopt;
  }

  // Read the offset and each stride as an index into the copy. The map to the original is linear
  // as long as no index carries into the axis before it.
  std::vector<std::int64_t> shape = tensors_[view.base].shape();
  std::vector<std::int64_t> strides = original->strides;
  merge_axes(shape, strides);
  const std::vector<std::int64_t> dense = dense_strides(shape);
  std::vector<std::int64_t> lowest(shape.size());
  std::vector<std::int64_t> highest(shape.size());
  const auto translate = [&](std::int64_t distance, std::int64_t least, std::int64_t most) {
    std::int64_t translated = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t index = distance / dense[axis];
      distance %= dense[axis];
      lowest[axis] += std::min(index * least, index * most);
      highest[axis] += std::max(index * least, index * most);
      translated += index * strides[axis];
    }
    return translated;
  };
  driver::View result = view;
  result.offset = translate(view.offset, 1, 1);
  for (std::size_t i = 0; i < view.shape.size(); ++i) {
    result.strides[i] = translate(view.strides[i], 0, view.shape[i] - 1);
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (lowest[axis] < 0 || highest[axis] >= shape[axis]) return std::nullopt;
  }
  return result;
}

}  // namespace canela::python
