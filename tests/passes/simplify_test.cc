#include "passes/passes.h"

#include <fmt/format.h>

#include "ir/interpreter/interpreter.h"
#include "ir/prim.gen.h"
#include "passes/partition/extract.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;
using passes::simplify;
using testing::HasSubstr;

// The ops that remain, without the prefix "prim.".
std::string ops_of(const Graph& graph) {
  std::string names;
  for (const Node* node : graph.nodes()) {
    names += (names.empty() ? "" : " ") + std::string(node->info().name.substr(5));
  }
  return names;
}

// Simplifies a program of `%x: DTYPE[2, n]` that returns `%y`, and checks its value.
std::string remains(const std::string& body, DType dtype = f32) {
  const auto source = parse(fmt::format("input %x: {}[2, n] {} return %y", name_of(dtype), body));
  const auto simple = simplify(*source);
  verify(*simple);
  const Tensor x = tensor(dtype, {2, 3}, {1, -2, 3, 5, 8, -13});
  EXPECT_EQ(numbers(interpret(*simple, {{x}})[0]), numbers(interpret(*source, {{x}})[0])) << body;
  return ops_of(*simple);
}

// Defines `%c` as `value` in the type of `%x`.
std::string splat(const std::string& value, DType dtype = f32) {
  return fmt::format(R"(%s = prim.scalar(value={}, dtype={})
                        %r = prim.reshape(%s, shape=[1, 1])
                        %c = prim.broadcast(%r, shape=[2, n]) )",
                     value, name_of(dtype));
}

TEST(Simplify, RemovesDeadAndRepeatedNodesAndUnifiesSymbols) {
  const auto graph = simplify(*parse(R"(input %a: float32[n] input %b: float32[m]
      %i = prim.iota(size=m) from "arange" 0
      %j = prim.iota(size=n) from "arange" 1
      %dead = prim.add(%a, %b) from "add" 2
      %y = prim.mul(%i, %j) from "multiply" 3
      return %y)"));
  EXPECT_EQ(to_text(*graph), R"(canela 1
input %a: float32[n]
input %b: float32[m]
check m == n "add: the size of axis 0"
%0: int64[n] = prim.iota(size=n) from "arange" 0
%1: int64[n] = prim.mul(%0, %0) from "multiply" 3
return %1
)");
  EXPECT_THAT(error_of([&] { interpret(*graph, {{counting(f32, {2}), counting(f32, {3})}}); }),
              HasSubstr("add: the size of axis 0"));
}

TEST(Simplify, DropsExactIdentities) {
  EXPECT_EQ(remains(splat("1") + "%y = prim.mul(%c, %x)"), "");
  EXPECT_EQ(remains(splat("1") + "%y = prim.div(%x, %c)"), "");
  EXPECT_EQ(remains(splat("0") + "%y = prim.sub(%x, %c)"), "");
  EXPECT_EQ(remains(splat("-0.0") + "%y = prim.add(%x, %c)"), "");
  EXPECT_EQ(remains(splat("0", i32) + "%y = prim.add(%c, %x)", i32), "");
  EXPECT_EQ(remains("%m = prim.neg(%x) %y = prim.neg(%m)"), "");
  EXPECT_EQ(remains(splat("0", boolean) + "%m = prim.neg(%x) %y = prim.select(%c, %m, %x)"), "");
}

TEST(Simplify, KeepsWhatIsNotExact) {
  const std::string constant = "scalar reshape broadcast ";
  EXPECT_EQ(remains(splat("0") + "%y = prim.mul(%x, %c)"), constant + "mul");
  EXPECT_EQ(remains(splat("0") + "%y = prim.add(%x, %c)"), constant + "add");
  EXPECT_EQ(remains(splat("-0.0") + "%y = prim.sub(%x, %c)"), constant + "sub");
  EXPECT_EQ(remains(splat("3") + "%z = prim.add(%x, %c) %y = prim.add(%z, %c)"),
            constant + "add add");
  EXPECT_EQ(remains("%h = prim.cast(%x, dtype=float16) %y = prim.cast(%h, dtype=float32)"),
            "cast cast");
}

TEST(Simplify, MultipliesOnlyByAnExactReciprocal) {
  const auto last_op = [](const std::string& divisor, DType dtype) {
    const std::string ops = remains(splat(divisor, dtype) + "%y = prim.div(%x, %c)", dtype);
    return ops.substr(ops.rfind(' ') + 1);
  };
  EXPECT_EQ(last_op("-8", f32), "mul");
  EXPECT_EQ(last_op("3", f32), "div");
  EXPECT_EQ(last_op("8", i32), "div");
  EXPECT_EQ(last_op("1.7014118346046923e38", f32), "div");
  EXPECT_EQ(last_op("9.5367431640625e-07", f16), "div");
}

TEST(Simplify, CollapsesMovement) {
  EXPECT_EQ(remains("%a = prim.cast(%x, dtype=float64) %y = prim.cast(%a, dtype=float32)"), "");
  EXPECT_EQ(remains("%a = prim.reshape(%x, shape=[2*n]) %y = prim.reshape(%a, shape=[2, n])"), "");
  EXPECT_EQ(remains("%y = prim.slice(%x, starts=[0, 0], steps=[1, 1], shape=[2, n])"), "");
  EXPECT_EQ(remains("%y = prim.slice(%x, starts=[1, 0], steps=[-1, 1], shape=[2, n])"), "slice");
  EXPECT_EQ(remains("%y = prim.broadcast(%x, shape=[2, n], open_axes=[1])"), "");
  EXPECT_EQ(remains(R"(%a = prim.reshape(%x, shape=[2, 1, n])
                       %b = prim.transpose(%a, perm=[2, 0, 1])
                       %y = prim.transpose(%b, perm=[0, 2, 1]))"),
            "reshape transpose");
  EXPECT_EQ(remains(R"(%e = prim.slice(%x, starts=[0, 0], steps=[1, 1], shape=[2, 0])
                       %y = prim.concat([%e, %x, %e], axis=1))"),
            "");
}

TEST(Simplify, SlicesOneOperandOutOfAConcat) {
  const auto slice_at = [](const std::string& start) {
    return remains(
        "%m = prim.neg(%x) %c = prim.concat([%x, %m, %x], axis=1)" +
        fmt::format("%y = prim.slice(%c, starts=[0, {}], steps=[1, 1], shape=[2, n])", start));
  };
  EXPECT_EQ(slice_at("n"), "neg");
  EXPECT_EQ(slice_at("2*n"), "");
  EXPECT_EQ(slice_at("1"), "neg concat slice");
}

TEST(Simplify, TurnsWindowsOfOneElementIntoASlice) {
  const auto window = [](const std::string& attributes) {
    return remains("%y = prim.window(%x, axes=[1], dilations=[1], fill=7, " + attributes + ")");
  };
  EXPECT_EQ(window("starts=[0], steps=[1], counts=[n], sizes=[1]"), "reshape");
  EXPECT_EQ(window("starts=[0], steps=[2], counts=[floordiv(n + 1, 2)], sizes=[1]"),
            "slice reshape");
  EXPECT_EQ(window("starts=[-1], steps=[1], counts=[n], sizes=[1]"), "window");
  EXPECT_EQ(window("starts=[1], steps=[1], counts=[n], sizes=[1]"), "window");
  EXPECT_EQ(window("starts=[0], steps=[1], counts=[1], sizes=[n]"), "window");
}

TEST(Simplify, SharesLargeConstantsOnlyIfTheyShareMemory) {
  Graph graph;
  const Tensor data = counting(f32, {100, 100});
  graph.set_outputs({prim::constant(graph, data), prim::constant(graph, data),
                     prim::constant(graph, counting(f32, {100, 100}))});
  EXPECT_EQ(ops_of(*simplify(graph)), "constant constant");
}

TEST(Simplify, MergesReductions) {
  const std::string rows = "%a = prim.reduce_max(%x, axes=[0]) %b = prim.reshape(%a, shape=[n]) ";
  EXPECT_EQ(remains(rows + "%y = prim.reduce_max(%b, axes=[0])"), "reduce_max reshape");
  EXPECT_EQ(remains(rows + "%y = prim.reduce_min(%b, axes=[0])"), "reduce_max reshape reduce_min");
  EXPECT_EQ(remains(rows + "%y = prim.reduce_min(%a, axes=[0])"), "reduce_max");
  EXPECT_EQ(remains(rows + "%c = prim.reduce_max(%b, axes=[0]) %y = prim.concat([%b, %c], axis=0)"),
            "reduce_max reshape reduce_max concat");
}

TEST(Simplify, FoldsSplatsOfAnySizeAndOnlySmallTensors) {
  EXPECT_EQ(remains(splat("4") + "%a = prim.sqrt(%c) %b = prim.add(%a, %c)" +
                    "%y = prim.transpose(%b, perm=[1, 0])"),
            "scalar reshape broadcast");
  const std::string pair = "%c = prim.constant(data=float32[1, 2]{4, 9}) ";
  EXPECT_EQ(remains(pair + "%y = prim.sqrt(%c)"), "constant");
  EXPECT_EQ(remains(pair + "%b = prim.broadcast(%c, shape=[9999, 2]) %y = prim.sqrt(%b)"),
            "constant broadcast sqrt");
}

TEST(Simplify, LeavesADivisionByZeroToTheCall) {
  const auto graph = simplify(
      *parse("input %x: int32[2, n]" + splat("0", i32) + "%y = prim.div(%c, %c) return %y"));
  EXPECT_EQ(interpret(*graph, {{counting(i32, {2, 0})}})[0].numel(), 0);
  EXPECT_THAT(error_of([&] { interpret(*graph, {{counting(i32, {2, 1})}}); }),
              HasSubstr("division by zero"));
}

TEST(Simplify, HandlesALongChain) {
  Graph graph;
  Value x = graph.add_input("x", {i32, {}});
  const Value one = prim::scalar(graph, 1.0, i32);
  for (int i = 0; i < 10000; ++i) x = prim::mul(prim::add(x, one), one);
  graph.set_outputs({x});
  const auto simple = simplify(*parse_text(to_text(graph)));
  verify(*simple);
  EXPECT_EQ(simple->nodes().size(), 10001);
  const auto whole = passes::extract(*simple, simple->inputs(), simple->outputs(), {});
  EXPECT_EQ(numbers(interpret(*whole, {{tensor(i32, {}, {5})}})[0]), Numbers{10005});
}

TEST(Extract, MakesAProgramOfConstantSizes) {
  const auto graph = parse(R"(input %x: float32[n, 2]
      %e = prim.exp(%x)
      %sum = prim.add(%e, %x)
      %flat = prim.reshape(%sum, shape=[2*n]) from "flatten" 4
      %y = prim.neg(%flat)
      return %y)");
  const auto& nodes = graph->nodes();
  const auto part = passes::extract(*graph, {nodes[0]->result(), graph->inputs()[0]},
                                    {nodes[2]->result()}, {{"n", 3}});
  verify(*part);
  EXPECT_EQ(to_text(*part), R"(canela 1
input %in0: float32[3, 2]
input %x: float32[3, 2]
%0: float32[3, 2] = prim.add(%in0, %x)
%1: float32[6] = prim.reshape(%0, shape=[6]) from "flatten" 4
return %1
)");
}

}  // namespace
}  // namespace canela::test
