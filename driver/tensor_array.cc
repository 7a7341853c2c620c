#include "driver/tensor_array.h"

#include <algorithm>
#include <numeric>

#include "ir/error.h"
#include "runtime/device.h"

namespace canela::driver {
namespace {

// The shape that it is joined in.
ir::Ints part_shape(const Item& item, std::size_t axis, bool stacks) {
  ir::Ints shape = item.tensor.shape();
  if (stacks) shape.insert(shape.begin() + std::min(axis, shape.size()), 1);
  return shape;
}

// A joined tensor has one run of each part for each position on the axes before the joined one.
class Interleaving {
 public:
  Interleaving(const Tensor& whole, std::int64_t axis)
      : runs_(std::reduce(whole.shape().begin(), whole.shape().begin() + axis, std::size_t{1},
                          std::multiplies())),
        whole_bytes_(whole.nbytes()) {}

  // Gives `visit` each run's place in the whole and in the part, and its length, which it returns.
  std::size_t for_each_run(std::size_t part_bytes, std::size_t offset, const auto& visit) const {
    if (part_bytes == 0) return 0;
    const std::size_t bytes = part_bytes / runs_;
    for (std::size_t run = 0; run < runs_; ++run)
      visit((run * (whole_bytes_ / runs_)) + offset, run * bytes, bytes);
    return bytes;
  }

 private:
  std::size_t runs_;
  std::size_t whole_bytes_;
};

class JoinTape final : public Tape {
 public:
  JoinTape(const TensorArray& array, Interleaving interleaving) : interleaving_(interleaving) {
    parts_.reserve(array.size());
    for (const Item& item : array)
      parts_.emplace_back(item.tensor.shape(), item.variable.has_value());
    differentiable_ = {std::ranges::any_of(parts_, &Part::second)};
  }

  const std::vector<bool>& differentiable_outputs() const override { return differentiable_; }
  const std::vector<std::size_t>& saved_inputs() const override { return none_; }
  const std::vector<std::size_t>& saved_outputs() const override { return none_; }

  std::vector<std::optional<Tensor>> backward(std::span<const std::optional<Tensor>> cotangents,
                                              Stream stream) const override {
    std::vector<std::optional<Tensor>> gradients;
    const std::optional<Tensor>& whole = cotangents.front();
    if (!whole) return gradients;
    std::size_t offset = 0;
    for (const auto& [shape, is_variable] : parts_) {
      const Tensor part = Tensor::empty(whole->dtype(), shape, whole->device(), stream);
      offset += interleaving_.for_each_run(
          part.nbytes(), offset, [&](std::size_t in_whole, std::size_t in_part, std::size_t bytes) {
            runtime::runtime_of(part.device())
                .copy(part.data<std::byte>() + in_part, whole->data<std::byte>() + in_whole, bytes,
                      stream);
          });
      if (is_variable) gradients.emplace_back(part);
    }
    return gradients;
  }

 private:
  using Part = std::pair<ir::Ints, bool>;

  Interleaving interleaving_;
  std::vector<Part> parts_;
  std::vector<bool> differentiable_;
  std::vector<std::size_t> none_;
};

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

std::pair<Item, Item> join(const TensorArray& array, std::int64_t axis, bool stacks, Device device,
                           Stream stream) {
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

  const Item joined{Tensor::empty(first.dtype(), shape, device, stream),
                    static_axes_of_join(static_axes, rank, axis, stacks)};
  const Interleaving interleaving(joined.tensor, axis);
  std::size_t offset = 0;
  for (const Item& item : array) {
    const Tensor part =
        item.tensor.device() == device ? item.tensor : item.tensor.to(device, stream);
    offset += interleaving.for_each_run(
        part.nbytes(), offset, [&](std::size_t in_whole, std::size_t in_part, std::size_t bytes) {
          runtime::runtime_of(device).copy(joined.tensor.data<std::byte>() + in_whole,
                                           part.data<std::byte>() + in_part, bytes, stream);
        });
  }
  return {joined,
          {device == Device::cpu() ? sizes : runtime::send(sizes, device.index, stream), {}}};
}

std::shared_ptr<const Tape> tape_of_join(const TensorArray& array, const Tensor& joined,
                                         std::int64_t axis) {
  return std::make_shared<JoinTape>(
      array, Interleaving(joined, axis < 0 ? axis + std::ssize(joined.shape()) : axis));
}

}  // namespace canela::driver
