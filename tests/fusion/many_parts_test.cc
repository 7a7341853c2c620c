// Ops with very many operands or results of unknown sizes compile to code that grows linearly.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "canela/canela.h"
#include "driver/api/compiled.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// `pattern` for each number from `first` up to `count`.
std::string each(const std::string& pattern, int count, int first = 0) {
  std::string text;
  for (int i = first; i < count; ++i) text += fmt::format(fmt::runtime(pattern), i, i - 1);
  return text;
}

std::string list(const std::string& name, int count) {
  return fmt::format("[%{}0{}]", name, each(", %" + name + "{0}", count, 1));
}

std::string rows(int count) { return each("input %x{0}: float32[n{0}, 2] ", count); }

std::string concat_of(int count) { return rows(count) + "%c = concat(" + list("x", count) + ") "; }

std::string scaled_concat(int count) {
  return concat_of(count) + "%y = scale(%c, scale=2) return %y";
}

std::string summed_concat(int count) {
  return concat_of(count) + "%y = sum(%c, axis=[0]) return %y";
}

std::string inner_concat(int count) {
  return rows(count) + each("%t{0} = transpose(%x{0}, perm=[1, 0]) ", count) + "%c = concat(" +
         list("t", count) + ", axis=1) %y = transpose(%c, perm=[1, 0]) return %y";
}

std::string growing_concat(int count) {
  return rows(count) + "%c0 = assign(%x0) " + each("%c{0} = concat([%c{1}, %x{0}]) ", count, 1) +
         fmt::format("return %c{}", count - 1);
}

std::string concat_gradient(int count) {
  return concat_of(count) + "%s = multiply(%c, %c) " + list("g", count) + " = grad(%s, " +
         list("x", count) + ") %y = concat(" + list("g", count) + ") return %y";
}

// Cuts the concat up again, by sizes that it reads from its operands.
std::string split_gradient(int count) {
  return concat_of(count) + "%d = scale(%c, scale=1) " +
         each("%s{0} = shape64(%x{0}) %n{0} = slice(%s{0}, axes=[0], starts=[0], ends=[1]) ",
              count) +
         list("p", count) + " = split(%d, sections=" + list("n", count) + ") " +
         each("%q{0} = multiply(%p{0}, %p{0}) ", count) + "%q = concat(" + list("q", count) +
         ") [%y] = grad(%q, [%d]) return %y";
}

Program program_of(const std::string& text) { return Program::from_text("canela 1\n" + text); }

TEST(ManyParts, TheCodeGrowsLinearly) {
  for (const auto write : {scaled_concat, summed_concat, inner_concat, growing_concat,
                           concat_gradient, split_gradient}) {
    for (const char* stage : {"primitives", "kernels"}) {
      const auto size = [&](int count) {
        return driver::emit(program_of(write(count)), stage, {}).size();
      };
      // Names get longer too. Quadratic growth would give 9.
      EXPECT_LT(size(216), 4.5 * size(72)) << stage << " of " << write(2);
    }
  }
}

TEST(ManyParts, NoPartIsSelected) {
  for (const auto write : {scaled_concat, summed_concat, inner_concat, growing_concat}) {
    EXPECT_THAT(driver::emit(program_of(write(60)), "kernels", {}), Not(HasSubstr("select(")));
  }
}

TEST(ManyParts, OneCompilationServesAllSizes) {
  constexpr int kCount = 60;
  const std::vector<std::pair<std::string (*)(int), double>> cases{{scaled_concat, 2},
                                                                   {inner_concat, 1},
                                                                   {growing_concat, 1},
                                                                   {concat_gradient, 2},
                                                                   {split_gradient, 2}};
  for (const auto& [write, factor] : cases) {
    const Executable executable = compile(program_of(write(kCount)), {.compile_in_run = false});
    for (const int period : {1, 4, 13}) {
      std::vector<Tensor> inputs;
      Numbers expected;
      for (int i = 0; i < kCount; ++i) {
        Numbers part;
        for (int j = 0; j < 2 * (i % period); ++j) part.push_back(100 * i + j);
        inputs.push_back(tensor(f32, {i % period, 2}, part));
        for (const double number : part) expected.push_back(number * factor);
      }
      EXPECT_EQ(numbers(executable.run(inputs)[0]), expected) << write(2);
    }
  }
}

}  // namespace
}  // namespace canela::test
