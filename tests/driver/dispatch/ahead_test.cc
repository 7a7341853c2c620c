// What is compiled before any call, and where its code comes from.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "driver/backend.h"
#include "driver/dispatch/runner.h"
#include "driver/model/model.h"
#include "driver/pipeline.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

Executable all_ahead(const std::string& text) {
  return compile(Program::from_text("canela 1\n" + text), {.compile_in_run = false});
}

TEST(Ahead, EveryCaseOfABroadcastRuns) {
  const Executable sum =
      all_ahead("input %x: float32[n] input %y: float32[m] %z = add(%x, %y) return %z");
  EXPECT_THAT(numbers(sum.run({counting(f32, {2}), counting(f32, {2})})[0]), ElementsAre(0, 2));
  EXPECT_THAT(numbers(sum.run({tensor(f32, {1}, {5}), counting(f32, {2})})[0]), ElementsAre(5, 6));
  EXPECT_THAT(numbers(sum.run({counting(f32, {2}), tensor(f32, {1}, {5})})[0]), ElementsAre(5, 6));
  EXPECT_EQ(Access::compiled(sum).report().compilations, 1);
}

TEST(Ahead, BranchesLoopsAndArraysRun) {
  const Executable grown = all_ahead(R"(input %c: bool[] input %x: float32[1] input %n: int64[]
      [%start] = if(%c) { yield %x } { %both = concat([%x, %x]) yield %both }
      %empty = create_array()
      %go = full(shape=[], value=1, dtype=bool)
      [%y, %totals] = while(%go, [%start, %empty]) (%v, %list) {
        %total = sum(%v, keepdim=true)
        %end = array_length(%list)
        %longer = array_write(%list, %total, %end)
        %next = concat([%v, %total])
        %count = numel(%next)
        %again = less_than(%count, %n)
        yield %again, %next, %longer
      }
      %all, _ = array_to_tensor(%totals, axis=0, use_stack=true)
      %twice = add(%all, %all)
      return %y, %twice)");
  const std::vector<TensorInfo> outputs = grown.outputs();
  EXPECT_EQ(outputs.at(1).shape.at(1), Size(1));
  const auto run = [&](double condition) {
    return grown.run(
        {tensor(boolean, {}, {condition}), tensor(f32, {1}, {1}), tensor(i64, {}, {4})});
  };
  EXPECT_THAT(numbers(run(1)[0]), ElementsAre(1, 1, 2, 4));
  EXPECT_THAT(numbers(run(0)[1]), ElementsAre(4, 8));
}

TEST(Ahead, WhatNeedsACallIsAnError) {
  EXPECT_THAT(
      error_of([] {
        all_ahead("input %x: float32[2, 3] input %a: int64[1] %y = sum(%x, axis=%a) return %y");
      }),
      HasSubstr("compile_in_run is off"));
  const Executable reshaped =
      all_ahead("input %x: float32[6] input %s: int64[2] %y = reshape(%x, shape=%s) return %y");
  EXPECT_THAT(reshaped.run({counting(f32, {6}), tensor(i64, {2}, {2, 3})})[0].shape(),
              ElementsAre(2, 3));
  EXPECT_THAT(error_of([&] { reshaped.run({counting(f32, {6}), tensor(i64, {2}, {-1, 3})}); }),
              HasSubstr("compile_in_run is off"));
}

TEST(Ahead, LikelyShapesAreChecked) {
  const Program program = Program::from_text("canela 1 input %x: float32[n, 3] return %x");
  EXPECT_THAT(error_of([&] { compile(program, {.shapes = {{"y", {1, 3}}}}); }),
              HasSubstr("no input is named 'y'; the inputs are 'x'"));
  EXPECT_THAT(error_of([&] { compile(program, {.shapes = {{"x", {1, 4}}}}); }),
              HasSubstr("input 'x' is float32[n, 3], got [1, 4]"));
}

// Sets a variable for the life of a test.
class Environment {
 public:
  Environment(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

class Stored : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(folder);
    std::ofstream(source) << R"(canela 1 input %x: float32[n, 2] input %y: float32[m, 2]
        %w = prim.constant(data=float32[2, 2]{1, 2, 3, 4})
        %product = matmul(%x, %w)
        %z = add(%product, %y)
        return %z)";
  }
  void TearDown() override { fs::remove_all(folder); }

  // Checks the results too.
  int functions_compiled_for(const fs::path& path, const CompileOptions& options = {}) const {
    int count = 0;
    auto [program, settings] = driver::read_model(path, options);
    settings.code.on_compiled = [&](std::size_t /*done*/, std::size_t /*total*/) { ++count; };
    const Executable executable =
        Access::executable(std::make_shared<driver::Compiled>(Access::graph(program), settings));
    EXPECT_THAT(numbers(executable.run({counting(f32, {2, 2}), counting(f32, {2, 2})})[0]),
                ElementsAre(3, 5, 13, 19));
    return count;
  }

  const fs::path folder = testing::TempDir() + "guardado " + std::to_string(getpid());
  const fs::path source = folder / "model.canela";
  const fs::path compiled = folder / "model.cnl";
  const Environment cache{"CANELA_CACHE_DIR", folder / "cache"};
};

TEST_F(Stored, TheCacheServesTheSameCodeAlone) {
  EXPECT_GT(functions_compiled_for(source), 0);
  EXPECT_EQ(functions_compiled_for(source), 0);
  if (driver::runs_here("avx2")) EXPECT_GT(functions_compiled_for(source, {.cpu_isa = "sse2"}), 0);
  for (const auto& entry : fs::recursive_directory_iterator(folder / "cache")) {
    if (entry.is_regular_file()) fs::resize_file(entry, 100);
  }
  EXPECT_GT(functions_compiled_for(source), 0);
  EXPECT_EQ(functions_compiled_for(source), 0);

  const Environment no_cache("CANELA_CACHE_MB", "0");
  EXPECT_GT(functions_compiled_for(source), 0);
  const Environment wrong("CANELA_CACHE_MB", "1G");
  EXPECT_THAT(error_of([&] { load(source); }), HasSubstr("CANELA_CACHE_MB: expected a whole"));
}

bool has_stored_plan(const driver::Model& model) {
  const auto runner = driver::make_runner(Access::graph(model.program), model.settings,
                                          driver::Backend::of(model.settings));
  return runner->first_variants().front()->phases.front().kernels == nullptr;
}

TEST_F(Stored, APlanServesTheSameSizesAndProcessorAlone) {
  for (const CompileOptions& options :
       {CompileOptions{.cpu_isa = "sse2"}, {.cpu_isa = "sse2", .shapes = {{"x", {999, 2}}}}}) {
    EXPECT_FALSE(has_stored_plan(driver::read_model(source, options)));
    EXPECT_TRUE(has_stored_plan(driver::read_model(source, options)));
  }
  EXPECT_EQ(has_stored_plan(driver::read_model(source, {})), !driver::runs_here("avx2"));

  const Environment no_cache("CANELA_CACHE_MB", "0");
  driver::write_compiled_file(driver::read_model(source, {}), compiled);
  EXPECT_TRUE(has_stored_plan(driver::read_model(compiled, {})));
  const Environment check("CANELA_CHECK", "1");
  EXPECT_FALSE(has_stored_plan(driver::read_model(compiled, {})));
}

TEST_F(Stored, APlanTakesTheWeightsThatItIsLoadedWith) {
  std::vector<std::string> reports;
  for (const int weight : {2, 3}) {
    std::ofstream(source) << fmt::format(R"(canela 1 input %x: float32[n] input %i: int64[1]
        %w = prim.constant(data=float32[2]{{1, {}}})
        %sums = cumsum(%x, axis=0)
        %last = gather(%sums, %i)
        %y = multiply(%last, %w)
        return %y)",
                                         weight);
    if (weight == 3) EXPECT_TRUE(has_stored_plan(driver::read_model(source, {})));
    const Executable executable = Access::executable(driver::load(source, {}).second);
    const auto run = [&](std::int64_t size, double index) {
      return numbers(executable.run({counting(f32, {size}), tensor(i64, {1}, {index})})[0]);
    };
    EXPECT_THAT(run(5, 4), ElementsAre(10, 10 * weight));
    EXPECT_THAT(run(100'000, 2), ElementsAre(3, 3 * weight));
    EXPECT_THAT(error_of([&] { run(5, 5); }), HasSubstr("out of range"));
    reports.push_back(Access::compiled(executable).report().text);
  }
  EXPECT_EQ(reports[0], reports[1]);
}

TEST_F(Stored, ACompiledFileNeedsNoCompiling) {
  const Environment no_cache("CANELA_CACHE_MB", "0");
  for (const char* isa : {"", "sse2"}) {
    driver::write_compiled_file(driver::read_model(source, {.cpu_isa = isa}), compiled);
    EXPECT_EQ(functions_compiled_for(compiled), 0);
    EXPECT_EQ(functions_compiled_for(compiled, {.compile_in_run = false}), 0);
  }
}

TEST_F(Stored, ACompiledFileForAnotherProcessorIsCompiledAgain) {
  const Environment no_cache("CANELA_CACHE_MB", "0");
  driver::write_compiled_file(driver::read_model(source, {.cpu_isa = "avx512"}), compiled);
  EXPECT_GT(functions_compiled_for(compiled, {.cpu_isa = "sse2"}), 0);
  EXPECT_EQ(functions_compiled_for(compiled) == 0, driver::runs_here("avx512"));
}

TEST_F(Stored, EveryDamageToACompiledFileIsNamed) {
  driver::write_compiled_file(driver::read_model(source, {}), compiled);
  std::stringstream whole;
  whole << std::ifstream(compiled).rdbuf();
  const std::string bytes = whole.str();
  const auto error_with = [&](const std::string& contents) {
    std::ofstream(compiled) << contents;
    const std::string message = error_of([&] { load(compiled); });
    EXPECT_THAT(message, HasSubstr("model.cnl"));
    return message;
  };
  const auto changed = [&](std::size_t position) {
    std::string copy = bytes;
    copy[position] ^= 2;
    return copy;
  };
  for (const std::size_t size : {std::size_t{20}, bytes.size() / 2, bytes.size() - 1})
    EXPECT_THAT(error_with(bytes.substr(0, size)), HasSubstr("is truncated"));
  EXPECT_THAT(error_with(changed(8)), HasSubstr("format version 3"));
  EXPECT_THAT(error_with(changed(22)), HasSubstr("is truncated"));
  EXPECT_THAT(error_with(changed(100)), HasSubstr("fail their checksum"));
  EXPECT_THAT(error_with(changed(bytes.size() - 1)), HasSubstr("weight 0 fails its checksum"));
  EXPECT_THAT(error_with(bytes + "\n"), HasSubstr("1 bytes follow its end"));
}

}  // namespace
}  // namespace canela::test
