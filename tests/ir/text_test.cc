#include "ir/text/text.h"

#include <cstring>
#include <numeric>
#include <random>

#include "ir/prim.gen.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;
using testing::HasSubstr;
using testing::MatchesRegex;

constexpr std::string_view kDump = R"(canela 1
input %x: float32[batch, n]
input %0 "a \"b\"\x0a\xc3\xa9\\": int64[2]
input %1 "x": float32[m]
input %linear_0.w_0: bool[]
element value0 = %0[1]
check m == n "add: the size of axis 0"
guard value0 >= 1
check n divisible_by value0 "reshape: the size"
define size1 = floordiv(n, value0)
check batch expands_to 4 "expand"
check batch broadcasts_with n "add"
%2: float32[value0, size1] = prim.reshape(%1, shape=[value0, size1]) from "reshape" 3
%3: float32[4, n] = prim.broadcast(%x, shape=[4, n], open_axes=[0])
%4: int64[] = prim.dim(value=-2*batch*n + max(n - 3, 0) - 9223372036854775808)
%5: float64[] = prim.scalar(value=-0.0, dtype=float64)
%6: int64[] = prim.scalar(value=9007199254740993, dtype=int64)
%7: float32[2, 3] = prim.constant(data=float32[2, 3]{0.1, -inf, nan, nan(0xff800001), 1e-45, 3.0})
%8 = pow(%x, y=0.5)
%9 = prim.neg(%8)
[%10] = while(%linear_0.w_0, [%x]) (%11: float32[batch, n]) {
  [%12] = if(%linear_0.w_0) {
    %13: bool[] = prim.bit_not(%linear_0.w_0)
    yield %13
  } {
    yield %linear_0.w_0
  }
  yield %12, %11
}
write %x = %10
return %2, %9
)";

std::string complaint(const std::string& text) {
  return error_of([&] { parse("input %x: float32[n, 4]\n" + text); });
}

TEST(Text, RoundTripsADump) {
  const auto graph = parse_text(kDump);
  verify(*graph);
  EXPECT_EQ(to_text(*graph), kDump);
  EXPECT_EQ(graph->signature().inputs[1].name, "a \"b\"\n\xc3\xa9\\");
}

TEST(Text, FillsInTypesAndChecks) {
  EXPECT_EQ(to_text(*parse(R"(input %a: int8[n] input %b: int8[m]  # Two vectors.
                              %sum = prim.add(%a, %b,)
                              %half = prim.iota(size=min(mod(2*(m + 1), 2) + m, n))
                              return %sum)")),
            R"(canela 1
input %a: int8[n]
input %b: int8[m]
check m == n "prim.add: the size of axis 0"
%0: int8[n] = prim.add(%a, %b)
%1: int64[n] = prim.iota(size=m - max(m - n, 0))
return %0
)");
}

TEST(Text, ReadsAByteOrderMarkAndCrLf) {
  std::string saved = "\xef\xbb\xbf";
  for (const char c : kDump) saved += c == '\n' ? " # \xc3\xa9\r\n" : std::string(1, c);
  EXPECT_EQ(to_text(*parse_text(saved)), kDump);
}

TEST(Text, KeepsEveryBitOfAConstant) {
  std::mt19937 random(0);
  for (const DType dtype : {i8, i16, i32, i64, u8, f16, bf16, f32, f64}) {
    const Tensor data = make_literal(dtype, {size_of(dtype) == 2 ? 1 << 16 : 1 << 13});
    const std::span words(static_cast<std::uint16_t*>(data.data()), data.nbytes() / 2);
    std::iota(words.begin(), words.end(), 0);
    if (size_of(dtype) != 2) std::ranges::generate(words, random);
    Graph graph;
    prim::constant(graph, data);
    const auto parsed = parse_text(to_text(graph));
    const Tensor& copy = prim::ConstantOp{*parsed->nodes()[0]}.data();
    EXPECT_EQ(std::memcmp(copy.data(), data.data(), data.nbytes()), 0) << name_of(dtype);
  }
}

Attribute sample(AttributeType type) {
  const auto samples = std::to_array<Attribute>(
      {true, std::int64_t{-7}, -2.5e-30, std::string("a\"b"), bf16, Scalar(2.0), Ints{1, -2},
       Floats{1, 0.1}, Scalars{std::int64_t{1}, 1.0}, Dim::symbol("n"), Shape{-1, Dim::symbol("n")},
       counting(i8, {2})});
  return samples.at(static_cast<std::size_t>(type));
}

// With `full`, every optional part is there, and every attribute that may be a tensor is one.
void add_sample(Graph& graph, const OpInfo& info, Value x, bool full) {
  const auto count = [&](const SlotInfo& slot) -> std::size_t {
    if (slot.arity == SlotInfo::Arity::one) return 1;
    return !full ? 0 : slot.arity == SlotInfo::Arity::optional ? 1 : 2;
  };
  Operation operation{info.kind};
  for (const SlotInfo& slot : info.operands) operation.operands.emplace_back(count(slot), x);
  for (const AttributeInfo& attribute : info.attributes) {
    const bool absent = attribute.tensor_slot && full ? true : attribute.is_optional && !full;
    operation.attributes.push_back(absent ? Attribute() : sample(attribute.type));
  }
  std::vector<std::size_t> counts;
  counts.reserve(info.results.size());
  for (const SlotInfo& slot : info.results) counts.push_back(count(slot));
  graph.add(std::move(operation), counts);
}

TEST(Text, RoundTripsEveryComposite) {
  Graph graph;
  const Value x = graph.add_input("x", {f32, {Dim::symbol("n")}});
  for (const OpInfo& info : all_ops()) {
    if (info.is_primitive || info.regions > 0) continue;
    add_sample(graph, info, x, false);
    add_sample(graph, info, x, true);
  }
  const std::string text = to_text(graph);
  const auto parsed = parse_text(text);
  EXPECT_EQ(to_text(*parsed), text);
  EXPECT_EQ(parsed->value_count(), graph.value_count());
}

TEST(Text, SaysWhereAndWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%y = prim.nope(%x)", "3:6: expected the name of an op, got 'prim.nope'"},
      {"%y = prim.neg(%z)", "3:15: prim.neg: %z is not defined here"},
      {"%x = prim.neg(%x)", "3:1: prim.neg: %x is defined twice"},
      {"%y = prim.add(%x)", "3:6: prim.add: expected one value for 'y', got 0"},
      {"%y = prim.neg(%x, %x)",
       "3:19: prim.neg: expected only 1 operand, then attributes as name=value, got '%x'"},
      {"%y, %z = prim.neg(%x)", "3:5: prim.neg: expected 1 results, got 2"},
      {"%y = prim.cast(%x)", "3:6: prim.cast: the attribute 'dtype' is missing"},
      {"%y = prim.cast(%x, to=int8)", "3:20: prim.cast: expected an operand or dtype=, got 'to'"},
      {"%y = prim.cast(%x, dtype=f32)",
       "3:26: prim.cast: expected a dtype such as float32, got 'f32'"},
      {"%y = prim.concat(%x, axis=0)",
       "3:18: prim.concat: expected a list of values in brackets, got '%x'"},
      {"%y = prim.concat([%x], axis=1.5)", "3:29: prim.concat: expected an integer, got '1.5'"},
      {"%y = prim.bit_not(%x)",
       "3:6: prim.bit_not: expected an integer or bool operand, got float32[n, 4]"},
      {"%y: float32[4, n] = prim.neg(%x)",
       "3:1: prim.neg: the type of %y: expected float32[n, 4], got float32[4, n]"},
      {"%y = prim.iota(size=k)",
       "3:21: prim.iota: expected an integer or the name of a known size, got 'k'"},
      {"%y = prim.iota(size=floordiv(n, 0))",
       "3:33: prim.iota: expected a positive divisor, got 0"},
      {"%y = prim.constant(data=int8[1]{128})",
       "3:33: prim.constant: expected a value of int8, got 128"},
      {"%y = prim.constant(data=int8[2]{1})", "3:34: prim.constant: expected 2 elements, got 1"},
      {"%y = prim.neg(%x", "3:17: prim.neg: expected ',' or ')', got the end of the text"},
      {"%y = prim.neg(%x) write %y = %x", "3:25: expected an input, got %y"},
      {"write %x = %x write %x = %x", "3:26: input 'x' is written twice"},
      {"check n == n + 1", "3:1: n can never equal n + 1"},
      {"element v = %x[0]",
       "3:16: input 'x': expected integers with an element 0, got float32[n, 4]"},
      {"", "3:1: expected an op, 'write' or 'return', got the end of the text"},
      {"return %x %x", "3:11: expected the end of the text, got '%x'"},
  };
  for (const auto& [text, message] : cases) EXPECT_EQ(complaint(text), message);
}

TEST(Text, RefusesOtherVersionsAndEncodings) {
  EXPECT_EQ(error_of([] { parse_text("canela 2"); }),
            "1:8: expected version 1 of the text IR, got 2");
  EXPECT_EQ(error_of([] { parse_text({}); }),
            "1:1: expected 'canela 1' first, got the end of the text");
  EXPECT_THAT(error_of([] { parse_text({"\xff\xfe\x63\0", 4}); }), HasSubstr("UTF-8"));
}

TEST(Text, RefusesWhatExceedsItsLimits) {
  EXPECT_THAT(complaint("%y = prim.iota(size=" + std::string(100000, '(')),
              HasSubstr("limit of 64"));
  EXPECT_THAT(complaint("%y = prim.constant(data=float64[1000000000000]{})"),
              HasSubstr("too short to hold them"));
  std::string power = "n";
  for (int i = 0; i < 2000; ++i) power += "*n";
  EXPECT_THAT(complaint("%y = prim.iota(size=" + power + ")"), HasSubstr("limit of 1024"));
}

TEST(Text, ReportsAPositionForAnyDamage) {
  for (std::size_t i = 0; i < kDump.size(); ++i) {
    const std::string start(kDump.substr(0, i));
    for (const std::string& text : {start, start + std::string(kDump.substr(i + 1))}) {
      EXPECT_THAT(error_of([&] { verify(*parse_text(text)); }),
                  MatchesRegex("no error|[0-9]+:[0-9]+: .*"));
    }
  }
}

}  // namespace
}  // namespace canela::test
