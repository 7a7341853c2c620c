#include "driver/control_flow/tensor_array.h"

#include <algorithm>
#include <numeric>

#include "ir/error.h"
#include "runtime/device.h"

namespace canela::driver {
namespace {

// The element's shape as a part of the joined tensor: stacking gives it one more axis.
ir::Ints part_shape(const FlowTensor& item, std::size_t axis, bool stacks) {
  ir::Ints shape = item.tensor.shape();
  if (stacks) shape.insert(shape.begin() + std::min(axis, shape.size()), 1);
  return shape;
}

}  // namespace

std::size_t position_in(const TensorArray& array, std::int64_t index) {
  if (index < -std::ssize(array) || index >= std::ssize(array)) {
    fail("position {} is out of range for an array of {}", index, array.size());
  }
  return index < 0 ? index + array.size() : index;
}

StaticAxes static_axes_of_join(StaticAxes parts, std::int64_t rank, std::int64_t axis,
                               bool stacks) {
  StaticAxes axes;
  for (std::int64_t i = 0; i < rank; ++i)
    axes[i] = i != axis && parts[stacks && i > axis ? i - 1 : i];
  return axes;
}

std::pair<FlowTensor, FlowTensor> join(const TensorArray& array, std::int64_t axis, bool stacks,
                                       Device device, Stream stream) {
  if (array.empty()) fail("expected at least one tensor, got an empty array");
  const Tensor& first = array.front().tensor;
  const std::int64_t rank = std::ssize(first.shape()) + (stacks ? 1 : 0);
  if (axis < -rank || axis >= rank) fail("expected an axis in [{}, {}), got {}", -rank, rank, axis);
  if (std::cmp_greater(rank, ir::kMaxRank))
    fail("expected a rank of at most {}, got {}", ir::kMaxRank, rank);
  if (axis < 0) axis += rank;

  ir::Ints shape = part_shape(array.front(), axis, stacks);
  auto static_axes = array.front().static_axes;
  const Tensor sizes = Tensor::empty(i32, {std::ssize(array)});
  std::int64_t total = 0;
  for (std::size_t i = 0; i < array.size(); ++i) {
    const ir::Ints own = part_shape(array[i], axis, stacks);
    if (own.size() == shape.size()) shape[axis] = own[axis];
    if (own != shape || array[i].tensor.dtype() != first.dtype()) {
      fail("cannot join {} and {} along axis {}", ir::type_of(first).str(),
           ir::type_of(array[i].tensor).str(), axis);
    }
    // Paddle gives a stacked tensor's size on that axis too.
    const ir::Ints& given = array[i].tensor.shape();
    sizes.data<std::int32_t>()[i] = axis < std::ssize(given) ? given[axis] : 1;
    total += own[axis];
    static_axes &= array[i].static_axes;
  }
  shape[axis] = total;

  const FlowTensor joined{Tensor::empty(first.dtype(), shape, device, stream),
                          static_axes_of_join(static_axes, rank, axis, stacks)};
  // The result has one run of each part for each position on the axes before the joined one.
  const std::size_t runs =
      std::reduce(shape.begin(), shape.begin() + axis, std::size_t{1}, std::multiplies());
  auto* next = joined.tensor.data<std::byte>();
  for (const FlowTensor& item : array) {
    if (item.tensor.numel() == 0) continue;
    const Tensor part =
        item.tensor.device() == device ? item.tensor : item.tensor.to(device, stream);
    const std::size_t bytes = part.nbytes() / runs;
    for (std::size_t run = 0; run < runs; ++run) {
      runtime::runtime_of(device).copy(next + (run * (joined.tensor.nbytes() / runs)),
                                       part.data<std::byte>() + (run * bytes), bytes, stream);
    }
    next += bytes;
  }
  return {joined,
          {device == Device::cpu() ? sizes : runtime::send(sizes, device.index, stream), {}}};
}

}  // namespace canela::driver
