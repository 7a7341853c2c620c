// Which sizes get a variant of their own for the sake of speed.
#include <canela/canela.h>

#include "driver/api/compiled.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

class RowSums {
 public:
  explicit RowSums(const CompileOptions& options = {.shapes = {{"x", {2000, 1000}}}})
      : executable_(compile(
            Program::from_text("canela 1 input %x: float32[m, n] %y = sum(%x, axis=[1]) return %y"),
            options)) {}

  Numbers of(std::int64_t rows, std::int64_t columns) const {
    const Tensor x = ir::make_literal(f32, {rows, columns});
    for (std::int64_t i = 0; i < x.numel(); ++i)
      x.data<float>()[i] = 0.1F * static_cast<float>(i % 7);
    return numbers(executable_.run({x})[0]);
  }

  std::string explanation() const { return Access::compiled(executable_).report().text; }
  int compilations() const { return Access::compiled(executable_).report().compilations; }

 private:
  Executable executable_;
};

TEST(Buckets, OrdinarySizesAndSmallCallsCompileNothing) {
  const RowSums sums;
  for (const auto& [rows, columns] :
       {std::pair(2000, 1000), {64, 4096}, {5000, 300}, {3, 2}, {0, 9}})
    EXPECT_EQ(sums.of(rows, columns).size(), rows);
  EXPECT_EQ(sums.compilations(), 1);
}

TEST(Buckets, ShortRowsGetOneMoreCompilation) {
  const RowSums sums;
  for (const int rows : {500'000, 600'000, 100'000}) EXPECT_NEAR(sums.of(rows, 2)[1], 0.5, 1e-6);
  EXPECT_EQ(sums.compilations(), 2);
  EXPECT_THAT(sums.explanation(), testing::HasSubstr("the earlier schedules are too slow"));
}

TEST(Buckets, CompilationsAreBoundedAndARepeatedCallKeepsItsBits) {
  const RowSums sums;
  const Numbers before = sums.of(9, 100'003);
  for (int columns = 1; columns < 9; ++columns) sums.of(200'000, columns);
  sums.of(1, 2'000'000);
  // More sizes than the bindings that are kept.
  for (int rows = 1; rows < 100; ++rows) sums.of(rows, 3);
  EXPECT_EQ(sums.compilations(), 5);
  EXPECT_EQ(sums.of(9, 100'003), before);
}

TEST(Buckets, NothingCompilesWhereThatIsForbidden) {
  const RowSums sums({.compile_in_run = false});
  EXPECT_NEAR(sums.of(500'000, 2)[1], 0.5, 1e-6);
  EXPECT_EQ(sums.compilations(), 1);
}

}  // namespace
}  // namespace canela::test
