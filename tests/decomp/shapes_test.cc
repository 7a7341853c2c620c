// Symbolic sizes, sizes held in tensors, and when they cost a guard.
#include <fmt/format.h>

#include "tests/decomp/support.h"

namespace canela::test {
namespace {

using ir::Ints;
using ir::OpKind;
using testing::ElementsAre;
using testing::HasSubstr;

// %b and %w hold the sizes of %x as 0-D tensors.
constexpr const char* kSizes = R"(
    input %x: float32[b, w]
    %sizes = shape64(%x)
    %b = slice(%sizes, axes=[0], starts=[0], ends=[1], decrease_axis=[0])
    %w = slice(%sizes, axes=[0], starts=[1], ends=[2], decrease_axis=[0])
    %two = full(shape=[], value=2, dtype=int64)
)";

std::shared_ptr<ir::Graph> with_sizes(const std::string& text) { return lower(kSizes + text); }

// Python's `range(size)[start:end:step]`.
Numbers python_slice(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step) {
  const auto place = [&](std::int64_t bound) {
    const std::int64_t lowest = step > 0 ? 0 : -1;
    return std::clamp(bound < 0 ? bound + size : bound, lowest, lowest + size);
  };
  Numbers picked;
  for (std::int64_t i = place(start); step > 0 ? i < place(end) : i > place(end); i += step) {
    picked.push_back(static_cast<double>(i));
  }
  return picked;
}

TEST(Shapes, AChainFromShapeToReshapeVanishes) {
  const auto graph = with_sizes(R"(%one = full(shape=[], value=1, dtype=int64)
                                   %shape = stack([%w, %one, %b])
                                   %y = reshape(%x, shape=%shape) return %y)");
  EXPECT_EQ(output_type(*graph), "float32[w, 1, b]");
  EXPECT_EQ(ir::Liveness(*graph, graph->results()).nodes.size(), 1);
  EXPECT_TRUE(graph->signature().clauses.empty());
}

TEST(Shapes, FollowsArithmeticOnSizes) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%n = multiply(%b, %w)", "b*w"},
      {"%n = scale(%w, scale=3, bias=1)", "3*w + 1"},
      {"%n = floor_divide(%w, %two)", "floordiv(w, 2)"},
      {"%n = remainder(%w, %two)", "w - 2*floordiv(w, 2)"},
      {"%n = maximum(%w, %two)", "max(w - 2, 0) + 2"},
      {"%n = prod(%sizes)", "b*w"},
      {"%n = numel(%x)", "b*w"},
      {"%last = full(shape=[], value=-1, dtype=int32) %n = gather(%sizes, %last)", "w"},
      {"%c = concat([%sizes, %sizes]) %n = sum(%c)", "2*b + 2*w"},
      {"%t = tile(%sizes, repeat_times=[2]) %n = slice(%t, axes=[0], starts=[3], ends=[4])", "w"},
      {"%f = cast(%w, dtype=float32) %g = scale(%f, scale=2.0) %n = cast(%g, dtype=int32)", "2*w"},
      {"%f = full(shape=[1], value=2.5) %g = add(%f, %f) %n = cast(%g, dtype=int32)", "5"},
  };
  for (const auto& [ops, size] : cases) {
    const auto graph = with_sizes(ops + " %y = full_with_tensor(%two, shape=%n) return %y");
    EXPECT_EQ(output_type(*graph), "float32[" + size + "]") << ops;
    EXPECT_EQ(guards(*graph), 0) << ops;
  }
}

// The same ops give a size and a value, which must agree whatever the signs.
TEST(Shapes, ASizeEqualsTheValueItCameFrom) {
  for (const char* op : {"add", "subtract", "multiply", "floor_divide", "remainder", "maximum",
                         "minimum", "equal", "less_equal", "greater_than", "logical_xor"}) {
    const std::string text = fmt::format(R"(
        input %a: int64[] input %b: int64[]
        %c = {}(%a, %b) %d = cast(%c, dtype=int64) %n = scale(%d, bias=50)
        %y = arange(start=0, end=%n) return %y, %n)",
                                         op);
    for (const double a : {-7, -6, 0, 3, 7}) {
      for (const double b : {-3, -1, 2, 3}) {
        const std::vector inputs{tensor(i64, {}, {a}), tensor(i64, {}, {b})};
        const auto results = ir::interpret(*lower(text, {.example = inputs}), inputs);
        EXPECT_EQ(results[0].numel(), numbers(results[1])[0]) << op << " " << a << " " << b;
      }
    }
  }
}

TEST(Shapes, ChecksThatAFloatHoldsASizeExactly) {
  const auto graph = with_sizes(R"(%f = cast(%w, dtype=float32) %n = cast(%f, dtype=int64)
                                   %y = expand(%x, shape=[%b, %n]) return %y)");
  EXPECT_THAT(error_of([&] { run(*graph, {counting(f32, {0, (1 << 24) + 1})}); }),
              HasSubstr("the limit of a size held in float32"));
}

TEST(Shapes, ObservesASizeThatDependsOnData) {
  const auto graph = lower(R"(input %x: float32[1] %n = cast(%x, dtype=int64)
                              %y = tile(%x, repeat_times=%n) return %y)");
  EXPECT_THAT(numbers(run(*graph, {tensor(f32, {1}, {3.5})})), ElementsAre(3.5, 3.5, 3.5));
}

TEST(Shapes, FollowsALongChainThatSharesItsWork) {
  std::string text = "%n0 = assign(%w)\n";
  constexpr int kLength = 20000;
  for (int i = 0; i < kLength; ++i)
    text += fmt::format("%n{} = maximum(%n{}, %n{})\n", i + 1, i, i);
  text += fmt::format("%y = arange(start=0, end=%n{}) return %y", kLength);
  EXPECT_EQ(output_type(*with_sizes(text)), "int64[w]");
}

TEST(Shapes, OneGraphServesEveryShapeGivenAsAnInput) {
  const auto graph = lower(R"(input %x: float32[n] input %shape: int32[2]
                              %y = reshape(%x, shape=%shape) return %y)");
  const auto reshape_to = [&](const Numbers& shape) {
    return run(*graph, {counting(f32, {12}), tensor(i32, {2}, shape)}).shape();
  };
  EXPECT_THAT(reshape_to({3, 4}), ElementsAre(3, 4));
  EXPECT_THAT(reshape_to({2, 6}), ElementsAre(2, 6));
  EXPECT_THAT(error_of([&] { reshape_to({5, 2}); }), HasSubstr("element 0 of input 'shape'"));
}

TEST(Shapes, AnAxisGivenAsAnInputNeedsAnExampleAndIsGuarded) {
  const std::string text = R"(input %x: float32[b, w] input %axis: int64[1]
                              %y = sum(%x, axis=%axis) return %y)";
  EXPECT_THROW(lower(text), ir::NeedsExample);
  std::vector inputs{counting(f32, {2, 3}), tensor(i64, {1}, {-1})};
  const auto graph = lower(text, {.example = inputs});
  EXPECT_THAT(numbers(run(*graph, inputs)), ElementsAre(3, 12));
  inputs[1] = tensor(i64, {1}, {0});
  EXPECT_FALSE(graph->signature().bind(inputs));
}

TEST(Shapes, OneGraphSlicesEveryLengthAsPythonDoes) {
  const Ints bounds{INT64_MIN, INT32_MIN, -5, -2, -1, 0, 1, 3, INT32_MAX, INT64_MAX};
  for (const std::int64_t start : bounds) {
    for (const std::int64_t end : bounds) {
      for (const std::int64_t step : {-3, -1, 1, 2}) {
        const std::string op = fmt::format(
            "strided_slice(%x, axes=[0], starts=[{}], ends=[{}], strides=[{}])", start, end, step);
        const auto graph = lower("input %x: float32[n] %y = " + op + " return %y");
        for (std::int64_t n = 0; n < 7; ++n) {
          ASSERT_EQ(numbers(run(*graph, {counting(f32, {n})})), python_slice(n, start, end, step))
              << op << " of " << n;
        }
      }
    }
  }
}

TEST(Shapes, OneGraphSlicesByAnyBoundsGivenAsInputs) {
  const std::string text = R"(input %x: float32[n] input %a: int64[1] input %b: int64[1]
      input %c: int64[1] %y = strided_slice(%x, axes=[0], starts=%a, ends=%b, strides=%c)
      %z = set_value(%x, axes=[0], starts=%a, ends=%b, steps=%c, shape=[1], values=[-1])
      return %y, %z)";
  const auto inputs = [](std::int64_t n, const Ints& bounds) {
    std::vector tensors{counting(f32, {n})};
    for (const std::int64_t bound : bounds) {
      *tensors.emplace_back(ir::make_literal(i64, {1})).data<std::int64_t>() = bound;
    }
    return tensors;
  };
  const Ints bounds{INT64_MIN, -5, -2, -1, 0, 1, 3, INT64_MAX};
  for (const std::int64_t direction : {-1, 1}) {
    const auto graph = lower(text, {.example = inputs(3, {0, 1, direction})});
    EXPECT_EQ(guards(*graph), 1);
    for (const std::int64_t start : bounds) {
      for (const std::int64_t end : bounds) {
        for (const std::int64_t stride : {1, 2, 3, INT32_MAX}) {
          for (const std::int64_t n : {0, 1, 6}) {
            const auto results = ir::interpret(*graph, inputs(n, {start, end, stride * direction}));
            const Numbers picked = python_slice(n, start, end, stride * direction);
            Numbers written = numbers(counting(f32, {n}));
            for (const double i : picked) written[static_cast<std::size_t>(i)] = -1;
            ASSERT_EQ(numbers(results[0]), picked) << start << ":" << end << ":" << stride;
            ASSERT_EQ(numbers(results[1]), written) << start << ":" << end << ":" << stride;
          }
        }
      }
    }
  }
}

TEST(Shapes, AnElementAtAChangingPositionIsNotGuarded) {
  const std::string text = R"(input %x: float32[n] input %all: int64[m] input %i: int64[1]
      %last = slice(%all, axes=[0], starts=[-1], ends=[9223372036854775807])
      %both = concat([%all, %last])
      %k = gather(%both, %i)
      %y = roll(%x, shifts=%k) return %y)";
  const auto graph = lower(text);
  EXPECT_EQ(guards(*graph), 0);
  const auto rolled_by = [&](double i) {
    return numbers(
        run(*graph, {counting(f32, {3}), tensor(i64, {2}, {1, -1}), tensor(i64, {1}, {i})}));
  };
  EXPECT_THAT(rolled_by(0), ElementsAre(2, 0, 1));
  EXPECT_THAT(rolled_by(2), ElementsAre(1, 2, 0));
  EXPECT_THAT(error_of([&] { rolled_by(3); }), HasSubstr("element 0 of input 'i'"));
}

TEST(Shapes, AnAxisAtAChangingPositionIsGuarded) {
  const std::string text = R"(input %x: float32[2, 3] input %i: int64[1]
      %axes = full_int_array(value=[1, 0]) %axis = gather(%axes, %i)
      %y = sum(%x, axis=%axis) return %y)";
  const std::vector inputs{counting(f32, {2, 3}), tensor(i64, {1}, {1})};
  EXPECT_THAT(numbers(run(*lower(text, {.example = inputs}), inputs)), ElementsAre(3, 5, 7));
}

TEST(Shapes, AChainOfDivisionsOfEitherSignIsNotGuarded) {
  std::string text = R"(input %n0: int64[] %two = full(shape=[], value=2, dtype=int64))";
  for (int i = 0; i < 12; ++i) text += fmt::format(" %n{} = floor_divide(%n{}, %two)", i + 1, i);
  const auto graph = lower(text + " %y = arange(start=%n12, end=3) return %y");
  EXPECT_EQ(guards(*graph), 0);
  EXPECT_THAT(numbers(run(*graph, {tensor(i64, {}, {-4097})})), ElementsAre(-2, -1, 0, 1, 2));
  EXPECT_THAT(numbers(run(*graph, {tensor(i64, {}, {4097})})), ElementsAre(1, 2));
}

TEST(Shapes, APaddingOfEitherSignIsNotGuarded) {
  const auto graph = lower(R"(input %x: float32[1, 1, 1, 1, w] input %p: int64[6]
                              %y = pad3d(%x, paddings=%p, pad_value=9) return %y)");
  EXPECT_EQ(guards(*graph), 0);
  const auto padded_by = [&](double left, double right) {
    return numbers(
        run(*graph, {counting(f32, {1, 1, 1, 1, 3}), tensor(i64, {6}, {left, right, 0, 0, 0, 0})}));
  };
  EXPECT_THAT(padded_by(2, -1), ElementsAre(9, 9, 0, 1));
  EXPECT_THAT(padded_by(-2, 1), ElementsAre(2, 9));
}

TEST(Shapes, RepeatedSlicingKeepsSizesSmall) {
  std::string text = "input %x0: float32[n]\n";
  for (int i = 0; i < 40; ++i) {
    text += fmt::format(R"(%a{0} = slice(%x{0}, axes=[0], starts=[1], ends=[2147483647])
                           %b{0} = slice(%x{0}, axes=[0], starts=[0], ends=[-1])
                           %x{1} = maximum(%a{0}, %b{0}) )",
                        i, i + 1);
  }
  const auto graph = lower(text + "return %x40");
  EXPECT_EQ(output_type(*graph), "float32[max(n - 40, 0)]");
  EXPECT_THAT(numbers(run(*graph, {counting(f32, {42})})), ElementsAre(40, 41));
  EXPECT_EQ(run(*graph, {counting(f32, {3})}).numel(), 0);
}

TEST(Shapes, AZeroInAReshapeCopiesASizeUnlessTheTensorIsEmpty) {
  const std::string text = R"(input %x: float32[b, w] input %other: float32[n]
                              %n = shape64(%other) %rest = full_int_array(value=[-1])
                              %y = reshape(%x, shape=[%n, %rest]) return %y)";
  const auto shape_for = [&](const Ints& x, std::int64_t n) {
    const std::vector inputs{counting(f32, x), counting(f32, {n})};
    return run(*lower(text, {.example = inputs}), inputs).shape();
  };
  EXPECT_THAT(shape_for({4, 3}, 2), ElementsAre(2, 6));
  EXPECT_THAT(shape_for({4, 3}, 0), ElementsAre(4, 3));
  EXPECT_THAT(shape_for({3, 0}, 0), ElementsAre(0, 3));
  EXPECT_FALSE(lower(text)->signature().bind({{counting(f32, {4, 3}), counting(f32, {0})}}));
}

TEST(Shapes, SqueezeExpectsANamedAxisToBeOne) {
  const std::string text = "input %x: float32[b, w] %y = squeeze(%x, axis=[0]) return %y";
  const std::vector wide{counting(f32, {2, 3})};
  EXPECT_EQ(output_type(*lower(text)), "float32[w]");
  EXPECT_FALSE(lower(text)->signature().bind(wide));
  EXPECT_EQ(output_type(*lower(text, {.example = wide})), "float32[b, w]");
}

TEST(Shapes, AnOpenBroadcastIsGuardedOrGeneral) {
  const std::string text = "input %x: float32[n] input %y: float32[m] %z = add(%x, %y) return %z";
  const Tensor one = tensor(f32, {1}, {10});
  const Tensor three = counting(f32, {3});
  const auto guarded = lower(text, {.example = std::vector{three, one}});
  EXPECT_THAT(numbers(run(*guarded, {three, one})), ElementsAre(10, 11, 12));
  EXPECT_FALSE(guarded->signature().bind({{three, three}}));

  const auto general = lower(text, {.general_broadcasts = true});
  EXPECT_EQ(guards(*general), 0);
  EXPECT_THAT(numbers(run(*general, {one, three})), ElementsAre(10, 11, 12));
  EXPECT_THAT(numbers(run(*general, {three, three})), ElementsAre(0, 2, 4));
  EXPECT_EQ(run(*general, {counting(f32, {0}), one}).numel(), 0);
  EXPECT_THAT(error_of([&] { run(*general, {three, counting(f32, {2})}); }),
              HasSubstr("add: the size of axis 0: expected 3 (n) or 1, got 2 (m)"));
}

TEST(Shapes, RulesAddNoGuardOfTheirOwn) {
  for (const std::string op :
       {"softmax(%x)", "layer_norm(%x)", "group_norm(%x, groups=2)", "flatten(%x)", "tril(%x)",
        "reshape(%x, shape=[-1, 2])", "tile(%x, repeat_times=[2, 3])", "roll(%x, shifts=[3])",
        "pad(%x, paddings=[1, 0, 0, 2])", "concat([%x, %x])", "logsumexp(%x)", "flip(%x, axis=[0])",
        "slice(%x, axes=[1], starts=[-3], ends=[9])", "expand(%x, shape=[2, -1, -1])"}) {
    const auto graph = lower("input %x: float32[b, w] %y = " + op + " return %y");
    EXPECT_EQ(guards(*graph), 0) << op;
    EXPECT_EQ(count_live(*graph, OpKind::prim_gather), 0) << op;
  }
}

}  // namespace
}  // namespace canela::test
