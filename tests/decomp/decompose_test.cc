// What the decomposer does around the rules. Values are compared with Paddle in tests/python.
#include "ir/error.h"
#include "tests/decomp/support.h"

namespace canela::test {
namespace {

using ir::OpKind;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Decompose, GivesEachPrimitiveItsOpsOrigin) {
  const auto graph = lower(R"(input %x: float32[n] %y = silu(%x) from "silu_" 7 return %y)");
  ASSERT_EQ(graph->nodes().size(), 2);
  for (const ir::Node* node : graph->nodes()) {
    EXPECT_TRUE(node->info().is_primitive);
    EXPECT_EQ(node->origin.op, "silu_");
    EXPECT_EQ(node->origin.position, 7);
  }
}

TEST(Decompose, KeepsTheChecksOfItsSource) {
  const auto graph = lower(R"(input %x: float32[n] check n >= 3 "the length"
                              %y = exp(%x) return %y)");
  EXPECT_THAT(error_of([&] { run(*graph, {counting(f32, {2})}); }),
              HasSubstr("the length: expected at least 3, got 2"));
}

TEST(Decompose, HoldsAWriteToItsInputsType) {
  const std::string add = "input %x: float32[1] input %y: float32[4] %z = add(%x, %y)\n";
  EXPECT_EQ(lower(add + "write %y = %z return")->writes().size(), 1);
  EXPECT_EQ(complaint(add + "write %x = %z return"),
            "the size of axis 0 in the update of 'x': expected 1, got 4");
  EXPECT_EQ(complaint("input %x: float32[1] %z = isnan(%x) write %x = %z return"),
            "the update of 'x': expected float32[1], got bool[1]");
}

TEST(Decompose, LowersOneOpAtATime) {
  ir::Graph source;
  ir::Graph target;
  const ir::Type type{f32, {ir::Dim::symbol("n"), 3}};
  const ir::Value x = source.add_input("x", type);
  decomp::Decomposer decomposer(target);
  decomposer.bind(x, target.add_input("x", type));
  const auto results = decomposer.lower({ir::find_op("unbind")->kind, {{x}}, {std::int64_t{1}}});
  ASSERT_EQ(results.at(0).size(), 3);
  EXPECT_EQ(results[0][2].type().str(), "float32[n]");
}

TEST(Decompose, SaysWhichOpIsUnsupported) {
  try {
    lower(R"(input %x: float32[n] %y = dropout(%x, mode="other") from "dropout_" 4 return %y)");
    FAIL() << "no error";
  } catch (const Unsupported& error) {
    EXPECT_STREQ(error.what(), "dropout_: the mode 'other'");
    EXPECT_EQ(error.position(), 4);
  }
}

TEST(Decompose, NamesTheOpAndTheFault) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%y = add(%x, %v)", "add: the size of axis 1: expected 4 or 1, got 3"},
      {"%y = add(%v, %i)",
       "add: expected operands of one dtype, or floating-point ones, got float32 and int64"},
      {"%y = add_n([])", "add_n: expected at least one operand, got none"},
      {"%y = softmax(%x, axis=2)", "softmax: expected an axis in [-2, 2), got 2"},
      {"%y = sum(%x, axis=[1, -1])", "sum: expected distinct axes, got [1, -1]"},
      {"%y = reshape(%v, shape=[2, 2])", "reshape: the number of elements: expected 4, got 3"},
      {"%y = reshape(%v, shape=[-1, -1])",
       "reshape: expected at most one -1 in 'shape', got [-1, -1]"},
      {"%y = slice(%v, axes=[0], starts=[3], ends=[4], decrease_axis=[0])",
       "slice: the size of axis 0: expected at least 4, got 3"},
      {"%y = slice(%v, axes=[0], starts=[], ends=[4])",
       "slice: expected a start, an end and a step for each of 1 axes, got 0, 1 and 1"},
      {"%y = strided_slice(%v, axes=[0], starts=[0], ends=[2], strides=[0])",
       "strided_slice: expected a step other than 0 on axis 0"},
      {"[%y, %z] = split_with_num(%v, num=2)",
       "split_with_num: the size of axis 0: expected a multiple of 2, got 3"},
      {"[%y] = split_with_num(%v, num=3)", "split_with_num: expected 3 values in 'out', got 1"},
      {"%y = gather(%x, %v)", "gather: expected integer 'index', got float32[3]"},
      {"%y = layer_norm(%x, %v)", "layer_norm: the length of 'scale': expected 4, got 3"},
      {"%y = scale(%x, scale=%v)", "scale: the number of elements in 'scale': expected 1, got 3"},
      {"%y = clip(%x, min=3, max=1)", "clip: expected min <= max, got 3 and 1"},
      {"%y = arange(start=0, end=1, step=0)", "arange: expected a step other than 0"},
      {"%y = assign_value(shape=[3], dtype=bool, values=[1])",
       "assign_value: the number of values: expected 3, got 1"},
  };
  for (const auto& [op, message] : cases) {
    EXPECT_EQ(complaint("input %x: float32[n, 4] input %v: float32[3] input %i: int64[3]\n" + op +
                        " return %y"),
              message);
  }
}

TEST(Decompose, RejectsAnIndexOutOfRange) {
  for (const std::string op :
       {"gather(%x, %i)", "embedding(%i, %x)", "one_hot(%i, num_classes=3)"}) {
    const auto graph =
        lower("input %x: float32[3, 1] input %i: int64[1] %y = " + op + " return %y");
    const auto error_at = [&](double index) {
      return error_of([&] { run(*graph, {counting(f32, {3, 1}), tensor(i64, {1}, {index})}); });
    };
    EXPECT_EQ(error_at(2), "no error") << op;
    EXPECT_NE(error_at(3), "no error") << op;
    EXPECT_NE(error_at(-4), "no error") << op;
    EXPECT_EQ(error_at(-1) == "no error", op.starts_with("gather")) << op;
  }
}

TEST(Decompose, WidensAHalfTypeOnce) {
  const auto graph = lower("input %x: float16[n] %y = gelu(%x) return %y");
  EXPECT_EQ(output_type(*graph), "float16[n]");
  EXPECT_EQ(count_live(*graph, OpKind::prim_cast), 2);
}

TEST(Decompose, MultipliesOutASmallConstantPower) {
  const auto graph = lower(R"(input %x: float32[n] %three = full(shape=[], value=3)
                              %y = elementwise_pow(%x, %three) return %y)");
  EXPECT_EQ(count_live(*graph, OpKind::prim_pow), 0);
  EXPECT_THAT(numbers(run(*graph, {counting(f32, {4})})), ElementsAre(0, 1, 8, 27));
}

TEST(Decompose, NeverDividesAtFullSizeInANormalization) {
  for (const std::string op : {"softmax(%x)", "layer_norm(%x)", "group_norm(%x, groups=2)"}) {
    const auto graph = lower("input %x: float32[n, 4, 8] %y = " + op + " return %y");
    for (const ir::Node* node : graph->nodes()) {
      if (node->kind == OpKind::prim_div) EXPECT_EQ(node->result().shape().back(), 1) << op;
    }
  }
}

}  // namespace
}  // namespace canela::test
