// The rules of ops/convolution.yaml. Every convolution is built with its channels last, and the
// layout pass cancels the transposes between one and the next.
#include <algorithm>

#include "decomp/rules.gen.h"
#include "decomp/support/correlation.h"

namespace canela::decomp::rules {
namespace {

// Checks the operands, and returns a description of their shapes and groups for later messages.
std::string check_operands(Value x, Value filter, std::size_t rank, std::int64_t groups) {
  require_rank(x, rank + 2, "x");
  require_rank(filter, rank + 2, "filter");
  require_same_dtype(x, filter);
  if (groups < 1) fail("expected at least 1 group, got {}", groups);
  return fmt::format("{} with groups={}", shapes_of({x, filter}), groups);
}

Value convolution(Value x, Value filter, std::size_t rank, std::int64_t groups,
                  const SlideOptions& options, std::string_view data_format) {
  const std::string operands = check_operands(x, filter, rank, groups);
  const bool is_last = is_channels_last(data_format);
  const std::size_t channels = is_last ? rank + 1 : 1;
  ir::ShapeEnv& env = shapes(x);
  env.require_equal(x.size(channels), filter.size(1) * groups, "the input channels of " + operands);
  const Dim group_outputs =
      env.exact_quotient(filter.size(0), groups, "the output channels of " + operands);
  const Slides slides = fitted_slides(x, is_last ? 1 : 2, sizes_along(filter, 2, rank), options);
  filter = reshaped(filter, spliced(filter.shape(), 0, 1, {groups, group_outputs}));
  return moved_axis(convolved(moved_axis(x, channels, rank + 1), filter, slides), rank + 1,
                    channels);
}

Shape transposed_lengths(ir::ShapeEnv& env, const Shape& lengths, const Slides& slides,
                         const Ints& output_padding, const Shape& output_size) {
  for (const std::size_t given : {output_padding.size(), output_size.size()}) {
    if (given != 0 && given != slides.size()) {
      fail("expected {} numbers in 'output_padding' or 'output_size', got {}", slides.size(),
           given);
    }
  }
  Shape results;
  for (std::size_t i = 0; i < slides.size(); ++i) {
    const Slide& slide = slides[i];
    Dim length = (lengths[i] - 1) * slide.step + slide.span() - slide.before - slide.after;
    if (!output_size.empty()) {
      env.require_at_least(output_size[i], length, "'output_size'");
      env.require_at_least(length + slide.step - 1, output_size[i], "the largest 'output_size'");
      length = output_size[i];
    } else if (!output_padding.empty()) {
      const std::int64_t limit = std::max(slide.step, slide.dilation);
      if (output_padding[i] < 0 || output_padding[i] >= limit) {
        fail("expected an 'output_padding' in [0, {}), got {}", limit, output_padding[i]);
      }
      length = length + output_padding[i];
    }
    env.require_at_least(length, 0, fmt::format("the size of spatial axis {} of the result", i));
    results.push_back(length);
  }
  return results;
}

Value transposed_convolution(Value x, Value filter, std::size_t rank, std::int64_t groups,
                             const SlideOptions& options, const Ints& output_padding,
                             const Shape& output_size, std::string_view data_format) {
  const std::string what = "the input channels of " + check_operands(x, filter, rank, groups);
  const std::size_t channels = is_channels_last(data_format) ? rank + 1 : 1;
  ir::ShapeEnv& env = shapes(x);
  env.require_equal(x.size(channels), filter.size(0), what);
  const Dim group_inputs = env.exact_quotient(filter.size(0), groups, what);
  x = moved_axis(x, channels, rank + 1);
  const Shape lengths = sizes_along(x, 1, rank);
  Slides slides = padded_slides(env, lengths, sizes_along(filter, 2, rank), options);
  for (std::size_t i = 0; i < rank; ++i) slides[i].count = lengths[i];
  filter = reshaped(filter, spliced(filter.shape(), 0, 1, {groups, group_inputs}));
  const Shape results = transposed_lengths(env, lengths, slides, output_padding, output_size);
  return moved_axis(convolved_back(x, filter, slides, results), rank + 1, channels);
}

}  // namespace

Value conv2d(Value x, Value filter, const Ints& strides, const Ints& paddings,
             const Ints& dilations, std::int64_t groups, const std::string& padding_algorithm,
             const std::string& data_format) {
  return convolution(x, filter, 2, groups, {strides, paddings, dilations, padding_algorithm},
                     data_format);
}

Value conv3d(Value x, Value filter, const Ints& strides, const Ints& paddings,
             const Ints& dilations, std::int64_t groups, const std::string& padding_algorithm,
             const std::string& data_format) {
  return convolution(x, filter, 3, groups, {strides, paddings, dilations, padding_algorithm},
                     data_format);
}

Value conv2d_transpose(Value x, Value filter, const Ints& strides, const Ints& paddings,
                       const Ints& dilations, std::int64_t groups, const Ints& output_padding,
                       const Shape& output_size, const std::string& padding_algorithm,
                       const std::string& data_format) {
  return transposed_convolution(x, filter, 2, groups,
                                {strides, paddings, dilations, padding_algorithm}, output_padding,
                                output_size, data_format);
}

Value conv3d_transpose(Value x, Value filter, const Ints& strides, const Ints& paddings,
                       const Ints& dilations, std::int64_t groups, const Ints& output_padding,
                       const Shape& output_size, const std::string& padding_algorithm,
                       const std::string& data_format) {
  return transposed_convolution(x, filter, 3, groups,
                                {strides, paddings, dilations, padding_algorithm}, output_padding,
                                output_size, data_format);
}

}  // namespace canela::decomp::rules
