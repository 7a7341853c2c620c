// Pooling, depthwise convolution, padding and interpolation, on every instruction set.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <random>

#include "codegen_llvm/target/target.h"
#include "decomp/decompose.h"
#include "driver/api/compiled.h"
#include "ir/interpreter/interpreter.h"
#include "tests/fuzz/guarded_call.h"
#include "tests/ir/support.h"

namespace canela::fuzz {
namespace {

using ir::Dim;
using ir::Ints;
using ir::Shape;
using testing::HasSubstr;
using testing::Not;

struct Axis {
  std::int64_t length;
  std::int64_t size = 3;
  std::int64_t step = 1;
  std::int64_t before = 1;
  std::int64_t after = 1;
  std::int64_t dilation = 1;
};

// A window over the spatial axes, a bias for each channel, and a ReLU.
struct Layer {
  std::string reduction = "contract";
  std::int64_t batch = 1;
  std::int64_t channels = 16;
  std::vector<Axis> axes = {{14}, {14}};
  std::int64_t copies = 1;
  bool is_channels_first = false;
  bool moves_channels_first = false;
  bool has_dynamic_image = false;
  bool has_dynamic_channels = false;
  std::string dtype = "float32";
  std::string fill = "0";

  ir::Bindings sizes() const {
    ir::Bindings bindings{{"n", batch}, {"c", channels}};
    for (std::size_t i = 0; i < axes.size(); ++i) bindings[fmt::format("d{}", i)] = axes[i].length;
    return bindings;
  }

  std::string shape(const Dim& n, const Dim& c, Shape image, const Shape& rest = {}) const {
    image.insert(is_channels_first ? image.begin() : image.end(), c);
    image.insert(image.begin(), n);
    image.insert(image.end(), rest.begin(), rest.end());
    return ir::to_string(image);
  }

  std::string permutation() const {
    Shape order;
    for (std::int64_t i = 0; i < std::ssize(axes) + 2; ++i) order.emplace_back(i);
    if (moves_channels_first) std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return ir::to_string(order);
  }

  std::string text() const {
    const Dim n = has_dynamic_image ? Dim::symbol("n") : batch;
    const Dim c = has_dynamic_channels ? Dim::symbol("c") : channels;
    Shape image, counts, starts, steps, dilations, window, spatial, reduced;
    for (const Axis& axis : axes) {
      const auto i = std::ssize(image);
      image.push_back(has_dynamic_image ? Dim::symbol(fmt::format("d{}", i)) : axis.length);
      const Dim room = image[i] + axis.before + axis.after - (axis.size - 1) * axis.dilation;
      counts.push_back(max(ceil_div(room, axis.step), 0));
      starts.emplace_back(-axis.before);
      steps.emplace_back(axis.step);
      dilations.emplace_back(axis.dilation);
      window.emplace_back(axis.size);
      spatial.emplace_back(i + (is_channels_first ? 2 : 1));
      reduced.emplace_back(i + std::ssize(axes) + 3);
    }
    const Shape ones(axes.size(), 1);
    Shape once = window;
    once.insert(once.begin(), 1);
    Shape copied = once;
    copied[0] = copies;
    const std::string result = shape(n, c * copies, counts);
    using ir::to_string;
    return fmt::format(
        R"(input %x: {0}{1} input %weights: {0}{2} input %given: {0}{3}
           %window = prim.window(%x, axes={4}, starts={5}, steps={6}, counts={7}, dilations={8},
                                 sizes={9}, fill={10})
           %terms = prim.reshape(%window, shape={11})
           %totals = prim.{12}(%terms, {13} axes={14})
           %flat = prim.reshape(%totals, shape={15})
           %bias = prim.reshape(%given, shape={17})
           %biases = prim.broadcast(%bias, shape={15})
           %sum = prim.add(%flat, %biases)
           %positive = relu(%sum)
           %y = prim.transpose(%positive, perm={16})
           return %y)",
        dtype, shape(n, c, image), shape(1, c, ones, copied), shape(1, c, ones, {copies}),
        to_string(spatial), to_string(starts), to_string(steps), to_string(counts),
        to_string(dilations), to_string(window), fill, shape(n, c, counts, once), reduction,
        reduction == "contract" ? "%weights," : "", to_string(reduced), result, permutation(),
        shape(1, c * copies, ones));
  }
};

Program parse(const std::string& text) { return Program::from_text("canela 1\n" + text); }

// The inputs hold small integers, so every result must be exact. Returns the number of kernels.
int check(const std::string& text, const ir::Bindings& sizes = {}) {
  SCOPED_TRACE(text);
  const Program program = parse(text);
  const ir::Graph& graph = *Access::graph(program);
  std::mt19937 random(0);
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : graph.signature().inputs) {
    const Tensor& input =
        inputs.emplace_back(ir::make_literal(type.dtype, evaluate(type.shape, sizes)));
    for (std::int64_t i = 0; i < input.numel(); ++i) {
      ir::store(input, i, static_cast<std::int64_t>(random() % 13) - 6);
    }
  }
  const auto expected = ir::interpret(*decomp::decompose(graph, {.example = inputs}), inputs);
  int kernels = 0;
  for (const cpu::Isa isa : cpu::host_isas()) {
    const Executable executable = compile(program, {.cpu_isa = std::string(name_of(isa))});
    for (const Guard guard : {Guard::before, Guard::after}) {
      const std::vector<Tensor> actual = run_guarded(executable, inputs, expected, guard);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(difference(actual[i], expected[i], 0), "")
            << name_of(isa) << " on " << ir::type_of(inputs[0]).str();
      }
    }
    kernels = Access::compiled(executable).report().kernels;
  }
  return kernels;
}

int check(const Layer& layer) { return check(layer.text(), layer.sizes()); }

std::string emit(const std::string& text, std::string_view stage) {
  return driver::emit(parse(text), stage, {.cpu_isa = "avx2"});
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

Layer random_layer(int seed) {
  std::mt19937 random(seed);
  const auto pick = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  Layer layer;
  layer.reduction = pick({"contract", "contract", "reduce_max", "reduce_sum"});
  layer.is_channels_first = pick({false, false, true});
  layer.moves_channels_first = !layer.is_channels_first && pick({false, false, true});
  layer.batch = pick({1, 2});
  layer.channels = layer.is_channels_first ? pick({1, 3}) : pick({1, 3, 8, 13, 16, 21});
  layer.has_dynamic_image = pick({false, true});
  layer.has_dynamic_channels = pick({false, false, false, true});
  layer.dtype = pick({"float32", "float32", "float32", "float64", "float16"});
  if (layer.reduction == "contract" && !layer.is_channels_first) {
    layer.copies = pick({1, 1, 1, 2, 3, 4, 9});
  }
  if (layer.reduction == "reduce_max") layer.fill = "-inf";
  layer.fill = pick({layer.fill, layer.fill, layer.fill, layer.fill, std::string("2")});
  layer.axes.resize(pick({1, 2, 2, 2, 2, 3}));
  for (Axis& axis : layer.axes) {
    const bool is_small = layer.axes.size() == 3 && &axis != &layer.axes.back();
    axis = {.length = is_small ? pick({2, 3}) : pick({1, 2, 5, 7, 8, 11, 17, 24}),
            .size = is_small ? pick({1, 2}) : pick({1, 2, 3, 3, 3, 5, 8}),
            .step = pick({1, 1, 2, 2, 3}),
            .before = pick({0, 1, 2, 4}),
            .after = pick({0, 1, 2, 4}),
            .dilation = pick({1, 1, 1, 2})};
  }
  return layer;
}

TEST(Window, DepthwiseLoadsEachInputOnceForItsNeighbours) {
  // A row of 5 weights serves 7 neighbours, less the 6 terms that are padding.
  const Axis axis{.length = 7, .size = 5, .before = 2, .after = 2};
  const Layer layer{.channels = 64, .axes = {axis, axis}};
  EXPECT_EQ(check(layer), 1);
  const std::string code = emit(layer.text(), "llvm");
  EXPECT_EQ(occurrences(code, "call <8 x float> @llvm.fma"), 5 * 7 - 6);
  EXPECT_THAT(code, Not(HasSubstr("masked")));
}

TEST(Window, SizesThatTheCallGivesNeedNoSecondCopyOfTheCode) {
  const Layer layer{.channels = 24, .has_dynamic_image = true};
  EXPECT_EQ(occurrences(emit(layer.text(), "llvm"), "call <8 x float> @llvm.fma"), 3 * 8);
  for (const std::int64_t length : {0, 1, 8, 17}) {
    Layer sized = layer;
    sized.axes = {{3}, {length}};
    check(sized);
  }
}

TEST(Window, NeitherLayoutNorMultiplierNeedsGathersOrASecondKernel) {
  const Axis halved{.length = 34, .step = 2};
  const std::vector<Layer> layers{
      {.copies = 2},
      {.copies = 3},
      {.copies = 8},
      {.moves_channels_first = true},
      {.channels = 3, .is_channels_first = true},
      {.reduction = "reduce_max", .axes = {halved, halved}, .fill = "-inf"},
      {.reduction = "reduce_max",
       .axes = {halved, halved},
       .is_channels_first = true,
       .fill = "-inf"},
      {.reduction = "reduce_sum", .axes = {halved, halved}, .moves_channels_first = true}};
  for (const Layer& layer : layers) {
    EXPECT_EQ(check(layer), 1) << layer.text();
    const std::string code = emit(layer.text(), "llvm");
    // The window comes last, after any nest that lays out its weights.
    EXPECT_THAT(code.substr(code.rfind("@body(ptr noalias")),
                Not(testing::AnyOf(HasSubstr("gather"), HasSubstr("scatter"))))
        << layer.text();
  }
}

TEST(Window, DepthwiseMakesChannelsFirstRowsChannelsLast) {
  for (const char* order : {"0, 1, 2, 3", "0, 2, 3, 1"}) {
    for (const int step : {1, 2}) {
      const std::string text = fmt::format(
          R"(input %x: float32[2, 11, 5, 37] input %w: float32[11, 1, 3, 3]
             %c = conv2d(%x, %w, strides=[{0}, {0}], paddings=[1, 1], groups=11)
             %y = transpose(%c, perm=[{1}]) return %y)",
          step, order);
      EXPECT_EQ(check(text), 1);
      EXPECT_THAT(emit(text, "kernels"), HasSubstr("first tiles"));
      EXPECT_THAT(emit(text, "llvm"), Not(HasSubstr("gather")));
    }
  }
}

TEST(Window, AnActivationBeforeAPoolStaysWithItsConvolution) {
  const std::string text = R"(input %x: float32[1, 8, 12, 12] input %w: float32[16, 8, 1, 1]
      %c = conv2d(%x, %w) %r = relu(%c)
      %y = pool2d(%r, kernel_size=[3, 3], strides=[2, 2], paddings=[1, 1]) return %y)";
  EXPECT_EQ(check(text), 2);
  const std::string kernels = emit(text, "kernels");
  EXPECT_LT(kernels.find("lt(0"), kernels.find("kernel 1"));
}

TEST(Window, LongRowsAreSharedOutWithoutGaps) {
  check({.channels = 2, .axes = {{4099}}, .is_channels_first = true});
  check({.channels = 2, .axes = {{4099}}, .is_channels_first = true, .has_dynamic_image = true});
  check({.channels = 1366, .axes = {{3}}, .copies = 3});
}

TEST(Window, PrefetchingStaysHarmlessAtTheEdgesOfALargeImage) {
  check({.reduction = "reduce_sum", .channels = 64, .axes = {{.length = 2100, .step = 2}}});
}

TEST(Window, AMaximumKeepsEveryNaN) {
  for (const char* format : {"NCHW", "NHWC"}) {
    check(fmt::format(R"(input %x: float32[1, 19, 19, 19]
                         %six = prim.scalar(value=6.0, dtype=float32)
                         %nan = prim.scalar(value=nan, dtype=float32)
                         %rare = equal(%x, %six)
                         %spoiled = where(%rare, %nan, %x)
                         %y = pool2d(%spoiled, kernel_size=[3, 3], strides=[2, 2], paddings=[1, 1],
                                     data_format="{}")
                         return %y)",
                      format));
  }
}

TEST(Window, ALargeMaximumTakesOneAxisAtATime) {
  EXPECT_EQ(check(R"(input %x: float32[1, 3, 12, 13]
                     %y = pool2d(%x, kernel_size=[9, 5], paddings=[4, 2])
                     return %y)"),
            2);
}

TEST(Window, PoolsOfOneInputKeepAKernelEach) {
  EXPECT_EQ(check(R"(input %x: float32[1, 3, 12, 12]
                     %small = pool2d(%x, kernel_size=[5, 5], strides=[2, 2], paddings=[2, 2])
                     %large = pool2d(%x, kernel_size=[15, 15], strides=[2, 2], paddings=[7, 7])
                     return %small, %large)"),
            2);
}

TEST(Window, PaddingATransposedImageIsOneNestWithoutGathers) {
  for (const int channels : {3, 21}) {
    const std::string text = fmt::format(
        R"(input %x: float32[2, {}, 9, 37]
           %last = prim.transpose(%x, perm=[0, 2, 3, 1])
           %y = prim.window(%last, axes=[1, 2], starts=[-1, -2], steps=[1, 1], counts=[11, 40],
                            dilations=[1, 1], sizes=[1, 1], fill=7)
           return %y)",
        channels);
    EXPECT_EQ(check(text), 1);
    EXPECT_EQ(occurrences(emit(text, "kernels"), "tiles"), 1);
    EXPECT_THAT(emit(text, "llvm"), Not(HasSubstr("gather")));
  }
}

TEST(Window, UnfoldReadsPaddedRowsWithAStrideByShuffles) {
  const std::string text = R"(input %x: float32[1, 2, 7, w]
      %y = unfold(%x, kernel_sizes=[3, 3], strides=[2, 2], paddings=[1, 1, 1, 1], dilations=[1, 1])
      return %y)";
  for (const int width : {1, 16, 35}) check(text, {{"w", width}});
  EXPECT_THAT(emit(text, "llvm"), Not(HasSubstr("gather")));
}

TEST(Window, InterpolationPermutesNearbyElementsAndGathersOthers) {
  for (const char* method : {"nearest", "bilinear"}) {
    const std::string text = fmt::format(R"(input %x: float32[1, 2, h, w]
        %y = interpolate(%x, interp_method="{}", out_h=11, out_w=27) return %y)",
                                         method);
    for (const int width : {2, 17, 100}) check(text, {{"h", width == 2 ? 1 : 5}, {"w", width}});
    EXPECT_THAT(emit(text, "llvm"), HasSubstr("avx2.permd"));
  }
}

TEST(Window, AnIndexOutOfRangeFailsEvenBesideItsNeighbours) {
  const Executable gather = compile(parse(R"(input %x: float32[4, 16] input %at: int64[1, 16]
      %iota = prim.iota(size=4)
      %row = prim.reshape(%iota, shape=[4, 1])
      %rows = prim.broadcast(%row, shape=[4, 16])
      %columns = prim.broadcast(%at, shape=[4, 16])
      %y = prim.gather(%x, [%rows, %columns])
      return %y)"));
  const std::vector inputs{test::counting(f32, {4, 16}), test::counting(i64, {1, 16})};
  EXPECT_EQ(test::numbers(gather.run(inputs)[0]), test::numbers(inputs[0]));
  inputs[1].data<std::int64_t>()[0] = -1;
  EXPECT_THAT(test::error_of([&] { gather.run(inputs); }), HasSubstr("out of range"));
}

TEST(Window, ASmallContractionFusesItsMultiplications) {
  const std::string text = R"(input %a: float32[3, 45] input %b: float32[1, 45]
                              %y = prim.contract(%a, %b, axes=[1]) return %y)";
  check(text);
  EXPECT_THAT(emit(text, "llvm"), Not(HasSubstr("fmul")));
}

TEST(Window, RandomLayersMatchTheInterpreter) {
  for (int seed = 0; seed < 60; ++seed) check(random_layer(seed));
}

}  // namespace
}  // namespace canela::fuzz
