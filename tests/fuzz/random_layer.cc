// The data are small whole numbers, so a sum is exact in any order, and one wrong term shows.
#include "tests/fuzz/random_layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "canela/canela.h"
#include "driver/api/compiled.h"
#include "ir/graph_copier.h"
#include "ir/interpreter/scalar_eval.h"
#include "tests/fuzz/dice.h"

namespace canela::fuzz {
namespace {

using ir::Ints;

constexpr int kLargestElement = 3;
// Products in one call. The interpreter takes about 5 ms for these.
constexpr std::int64_t kMostLayerTerms = 400'000;

std::int64_t count_of(const Ints& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

class LayerBuilder : Dice {
 public:
  explicit LayerBuilder(std::uint64_t seed) : Dice(seed) {}

  RandomGraph build() {
    choose_window();
    choose_sizes();
    Value x = image();
    if (is_flat_) x = unsqueeze(x, {first_spatial_axis()});
    std::vector<Value> outputs = is_pool() ? pool(x) : std::vector{convolve(x)};
    if (is_flat_) outputs[0] = squeeze(outputs[0], {first_spatial_axis()});
    outputs[0] = with_epilogue(outputs[0]);
    if (ir::is_float(dtype_) && !float_inputs_.empty() && one_in(3)) add_gradients(outputs);
    return finish(builder_.finish(outputs));
  }

 private:
  enum class Kind : std::uint8_t { convolution, transposed, max_pool, average_pool };

  bool is_pool() const { return kind_ >= Kind::max_pool; }
  bool is_volume() const { return kernel_.size() == 3; }
  std::int64_t first_spatial_axis() const { return is_channels_first_ ? 2 : 1; }
  std::string format() const {
    const std::string spatial = is_volume() ? "DHW" : "HW";
    return is_channels_first_ ? "NC" + spatial : "N" + spatial + "C";
  }

  DType some_dtype() { return pick({boolean, i8, i16, i32, i64, u8, f16, bf16, f32, f64}); }

  void choose_window() {
    using enum Kind;
    kind_ = pick({convolution, convolution, convolution, transposed, max_pool, average_pool});
    dtype_ = one_in(5) && !is_pool() ? pick({i8, i16, i32, i64, u8})
                                     : pick({f16, bf16, f32, f32, f64, f64, f64});
    is_channels_first_ = !one_in(4);
    const int axes = pick({1, 2, 2, 2, 3});
    is_flat_ = axes == 1;
    for (int axis = 0; axis < std::max(axes, 2); ++axis) {
      const bool is_unit = is_flat_ && axis == 0;
      kernel_.push_back(is_unit ? 1 : axes == 3 ? pick({1, 2, 3}) : pick({1, 2, 3, 3, 4, 5, 6, 7}));
      strides_.push_back(is_unit ? 1 : pick({1, 1, 1, 2, 2, 3, 4}));
      dilations_.push_back(is_unit || is_pool() ? 1 : pick({1, 1, 1, 2, 3}));
      // A window of a pool must not lie wholly in the padding.
      const std::int64_t most = is_unit ? 0 : is_pool() ? kernel_.back() / 2 : span(axis);
      paddings_.push_back(below(most + 1));
      paddings_.push_back(one_in(4) ? below(most + 1) : paddings_.back());
    }
    groups_ = is_pool() ? 1 : pick({1, 1, 1, 1, 2, 3, 8});
    const auto few = [&] {
      return groups_ > 1 ? pick({1, 1, 2, 3, 4, 8}) : pick({1, 1, 1, 2, 3, 4, 9});
    };
    channels_ = groups_ * (one_in(8) ? pick({8, 16, 19}) : few());
    const bool is_square = is_pool() || (groups_ > 1 && one_in(2));
    filters_ = is_square ? channels_ : groups_ * (one_in(8) ? pick({8, 16, 19}) : few());
  }

  std::int64_t span(std::size_t axis) const { return ((kernel_[axis] - 1) * dilations_[axis]) + 1; }

  // The shortest axis that gives a result.
  std::int64_t least(std::size_t axis) const {
    const std::int64_t padding = paddings_[2 * axis] + paddings_[(2 * axis) + 1];
    const std::int64_t shortfall = span(axis) - padding;
    if (kind_ != Kind::transposed) return std::max<std::int64_t>(shortfall, 1);
    return shortfall > 0 ? 1 : 2 + (-shortfall / strides_[axis]);
  }

  // A batch and the spatial sizes, for each call.
  void choose_sizes() {
    const bool is_static = one_in(2);
    for (std::size_t axis = 0; axis <= kernel_.size(); ++axis) {
      is_dynamic_.push_back(!is_static && !one_in(3));
    }
    const std::int64_t terms = count_of(kernel_) * channels_ * (is_pool() ? 1 : filters_ / groups_);
    for (int call = 0; call < (is_static ? 1 : 3); ++call) {
      Ints extra{pick({0, 0, 1, 2})};
      for (std::size_t axis = 0; axis < kernel_.size(); ++axis) {
        extra.push_back(is_flat_ && axis == 0 ? 0 : below(pick({4, 12, 12, 24, 70})));
      }
      while (std::ranges::max(extra) > 0 && count_of(sizes_with(extra)) * terms > kMostLayerTerms) {
        *std::ranges::max_element(extra) /= 2;
      }
      sizes_.push_back(sizes_with(extra));
    }
    calls_.resize(sizes_.size());
  }

  Ints sizes_with(Ints extra) const {
    for (std::size_t axis = 0; axis < extra.size(); ++axis) {
      const bool is_settled = !sizes_.empty() && !is_dynamic_[axis];
      extra[axis] = is_settled ? sizes_[0][axis] : extra[axis] + (axis == 0 ? 1 : least(axis - 1));
    }
    return extra;
  }

  // From a batch and the spatial sizes.
  template <class T>
  std::vector<T> image_shape(std::vector<T> sizes, std::int64_t channels) const {
    if (is_flat_) sizes.erase(sizes.begin() + 1);
    sizes.insert(is_channels_first_ ? sizes.begin() + 1 : sizes.end(), channels);
    return sizes;
  }

  Tensor whole_numbers(DType dtype, const Ints& shape) {
    Tensor tensor = ir::make_literal(dtype, shape);
    const std::int64_t lowest = ir::is_unsigned(dtype) ? 0 : -kLargestElement;
    for (std::int64_t i = 0; i < tensor.numel(); ++i) {
      ir::store(tensor, i, lowest + below(kLargestElement - lowest + 1));
    }
    return tensor;
  }

  Value input(DType dtype, const std::vector<Size>& declared, const std::vector<Ints>& shapes) {
    const Value x = builder_.input("x" + std::to_string(calls_[0].size()), dtype, declared);
    for (std::size_t call = 0; call < calls_.size(); ++call) {
      calls_[call].push_back(whole_numbers(dtype, shapes[call]));
    }
    if (ir::is_float(dtype)) float_inputs_.push_back(x);
    return x;
  }

  Value image_input(DType dtype, std::int64_t channels) {
    std::vector<Size> declared;
    declared.reserve(is_dynamic_.size());
    for (std::size_t axis = 0; axis < is_dynamic_.size(); ++axis) {
      declared.push_back(is_dynamic_[axis] ? Size("n" + std::to_string(axis)) : sizes_[0][axis]);
    }
    std::vector<Ints> shapes;
    shapes.reserve(sizes_.size());
    for (const Ints& sizes : sizes_) shapes.push_back(image_shape(sizes, channels));
    return input(dtype, image_shape(declared, channels), shapes);
  }

  Value weights(const Ints& shape) {
    if (is_frozen_) return builder_.constant(whole_numbers(dtype_, shape));
    return input(dtype_, {shape.begin(), shape.end()}, std::vector(calls_.size(), shape));
  }

  Value per_channel(std::int64_t channels) {
    return weights(image_shape(Ints(kernel_.size() + 1, 1), channels));
  }

  // An input, or a producer that the window then reads through.
  Value image() {
    const std::int64_t last = std::ssize(kernel_) + (is_flat_ ? 0 : 1);
    const int producer = below(10);
    if (producer == 0 && channels_ > 1) {
      const std::int64_t cut = 1 + below(channels_ - 1);
      return concat({image_input(dtype_, cut), image_input(dtype_, channels_ - cut)},
                    is_channels_first_ ? 1 : last);
    }
    if (producer == 1 || producer == 2) {
      const DType stored = some_dtype();
      const Value x = image_input(stored, channels_);
      // A negative float has no unsigned value.
      return cast(ir::is_float(stored) && dtype_ == u8 ? abs(x) : x, dtype_);
    }
    const Value x = image_input(dtype_, channels_);
    if (producer == 3) return x + per_channel(channels_);
    if (producer == 4) return maximum(x, image_input(dtype_, pick<std::int64_t>({1, channels_})));
    return producer == 5 ? flip(x, {1 + below(last)}) : x;
  }

  Value convolve(const Value& x) {
    const bool is_transposed = kind_ == Kind::transposed;
    Ints shape =
        is_transposed ? Ints{channels_, filters_ / groups_} : Ints{filters_, channels_ / groups_};
    shape.insert(shape.end(), kernel_.begin(), kernel_.end());
    const Value w = weights(shape);
    if (!is_transposed) {
      return (is_volume() ? conv3d : conv2d)(x, w, strides_, paddings_, dilations_, groups_,
                                             one_in(10) ? "SAME" : "EXPLICIT", format());
    }
    Ints extension;
    for (const std::int64_t stride : strides_) extension.push_back(one_in(3) ? below(stride) : 0);
    return (is_volume() ? conv3d_transpose : conv2d_transpose)(
        x, w, strides_, paddings_, dilations_, groups_, extension, {}, "EXPLICIT", format());
  }

  std::vector<Value> pool(const Value& x) {
    const std::vector<Size> kernel(kernel_.begin(), kernel_.end());
    const bool is_adaptive = one_in(8);
    if (kind_ == Kind::max_pool && is_channels_first_ && ir::is_float(dtype_) && one_in(4)) {
      Ints paddings;
      for (std::size_t at = 0; at < paddings_.size(); at += 2) {
        paddings.push_back(std::max(paddings_[at], paddings_[at + 1]));
      }
      const auto [y, positions] = (is_volume() ? max_pool3d_with_index : max_pool2d_with_index)(
          x, kernel, strides_, paddings, /*ceil_mode=*/false, is_adaptive,
          /*global_pooling=*/false);
      return {y, positions};
    }
    const bool rounds_up = one_in(4);
    const bool is_exclusive = one_in(2);
    return {(is_volume() ? pool3d : pool2d)(
        x, kernel, strides_, paddings_, kind_ == Kind::max_pool ? "max" : "avg", rounds_up,
        is_exclusive, is_adaptive, /*global_pooling=*/false, "EXPLICIT", format())};
  }

  Value with_epilogue(Value y) {
    if (one_in(3)) y = y + per_channel(filters_);
    // Rounding could take a mean across the kink, and so change its gradient.
    return kind_ != Kind::average_pool && !is_frozen_ && one_in(4) ? abs(y) : y;
  }

  // The cotangent is a constant, as for a plain sum, or else a tensor in memory.
  void add_gradients(std::vector<Value>& outputs) {
    const Value y = outputs[0];
    const Value loss = one_in(3) ? y : y * stop_gradient(clip(y, -2, 2));
    const std::vector<Value> gradients = grad(loss, float_inputs_);
    outputs.insert(outputs.end(), gradients.begin(), gradients.end());
    has_gradients_ = true;
  }

  // Only a mean rounds, or a float32 convolution that may take Winograd's schedule.
  double error_of(const Tensor& largest_input, bool is_gradient) const {
    const bool may_transform = !is_pool() && dtype_ == f32 && is_frozen_;
    if (kind_ != Kind::average_pool && !may_transform) return 0;
    const bool has_halves = ir::is_half(dtype_) || ir::is_half(largest_input.dtype());
    const double epsilon = has_halves && (is_gradient || ir::is_half(dtype_)) ? 0x1p-7
                           : dtype_ == f64 && largest_input.dtype() != f32    ? 0x1p-52
                                                                              : 0x1p-23;
    const std::int64_t terms = is_gradient     ? largest_input.numel() * filters_
                               : may_transform ? count_of(kernel_) * channels_
                                               : 1;
    return 4 * kLargestElement * epsilon * static_cast<double>(terms);
  }

  RandomGraph finish(const Program& program) {
    const ir::Graph& built = *Access::graph(program);
    RandomGraph result{.graph = std::make_shared<ir::Graph>(built.shapes()),
                       .calls = std::move(calls_),
                       .is_defined_on_nan = !has_gradients_};
    ir::GraphCopier(*result.graph).copy_graph(built);
    const ir::Values& outputs = result.graph->outputs();
    const std::size_t forward = outputs.size() - (has_gradients_ ? float_inputs_.size() : 0);
    const Tensor image = std::ranges::max(
        result.calls, {}, [](const std::vector<Tensor>& inputs) { return inputs[0].numel(); })[0];
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      result.outputs.push_back({.value = outputs[i], .error = error_of(image, i >= forward)});
    }
    result.terms = result.outputs;
    return result;
  }

  Builder builder_;
  Kind kind_{};
  DType dtype_{};
  bool is_frozen_ = one_in(2);
  bool is_channels_first_ = true;
  /// One spatial axis. As in Paddle, it is an image of one row between a reshape and its inverse.
  bool is_flat_ = false;
  bool has_gradients_ = false;
  Ints kernel_;
  Ints strides_;
  Ints dilations_;
  /// Before and after each axis.
  Ints paddings_;
  std::int64_t groups_ = 1;
  std::int64_t channels_ = 1;
  std::int64_t filters_ = 1;
  /// For the batch, and then each spatial axis.
  std::vector<bool> is_dynamic_;
  /// Of those axes, in each call.
  std::vector<Ints> sizes_;
  std::vector<std::vector<Tensor>> calls_;
  std::vector<Value> float_inputs_;
};

}  // namespace

RandomGraph random_layer(std::uint64_t seed) { return LayerBuilder(seed).build(); }

}  // namespace canela::fuzz
