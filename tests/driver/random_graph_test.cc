// Compiled random graphs against the interpreter. CANELA_FUZZ_FIRST and CANELA_FUZZ_COUNT choose
// the seeds.
#include "tests/driver/random_graph.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <random>

#include "canela/resources.h"
#include "codegen_llvm/target.h"
#include "driver/compiled.h"
#include "ir/error.h"
#include "ir/graph_copier.h"
#include "ir/interpreter.h"
#include "ir/text.h"
#include "tests/driver/guarded_call.h"

namespace canela::fuzz {
namespace {

// About 25 s.
constexpr std::uint64_t kDefaultSeeds = 72;

using Log = std::function<void(const std::string&)>;

/// The last thing that `body` logged and how it failed, or nothing. A child process runs it, so
/// that a fault or a hang is a failure like any other.
std::string failure_of(const std::function<void(const Log&)>& body) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail("cannot open a pipe");
  const auto send = [&](const std::string& text) { dprintf(ends[1], "%s", text.c_str()); };
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    try {
      body([&](const std::string& step) { send("\r" + step); });
    } catch (const std::exception& error) {
      send(std::string(": ") + error.what());
      _exit(1);
    }
    _exit(0);
  }
  close(ends[1]);
  std::string log;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) > 0;) {
    log.append(buffer.data(), count);
  }
  close(ends[0]);
  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0) return "";
  if (WIFSIGNALED(status)) log += std::string(": ") + strsignal(WTERMSIG(status));
  return "failed " + log.substr(log.rfind('\r') + 1);
}

std::shared_ptr<ir::Graph> graph_of(const RandomGraph& random, const std::vector<Term>& outputs) {
  ir::Values values;
  for (const Term& output : outputs) values.push_back(output.value);
  random.graph->set_outputs(values);
  auto graph = std::make_shared<ir::Graph>(random.graph->shapes());
  ir::GraphCopier(*graph, ir::Liveness(*random.graph, values)).copy_graph(*random.graph);
  return graph;
}

std::string sizes_of(const std::vector<Tensor>& inputs) {
  std::string text;
  for (const Tensor& input : inputs) text += " " + ir::type_of(input).str();
  return text;
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy = Tensor::empty(tensor.dtype(), tensor.shape());
  std::copy_n(tensor.data<char>(), tensor.nbytes(), copy.data<char>());
  return copy;
}

/// Each output takes the memory of an input of its type, where there is one.
std::vector<Tensor> run_in_place(const Executable& executable, std::vector<Tensor> inputs,
                                 std::vector<Tensor> outputs) {
  std::ranges::transform(inputs, inputs.begin(), copy_of);
  std::vector<Tensor> unused = inputs;
  for (Tensor& output : outputs) {
    const auto twin = std::ranges::find(unused, ir::type_of(output), ir::type_of);
    output = twin == unused.end() ? copy_of(output) : *twin;
    if (twin != unused.end()) unused.erase(twin);
  }
  executable.run_into(inputs, outputs);
  return outputs;
}

/// With NaNs and wild indices in its inputs a call may refuse, but must stay within its memory.
void run_on_noise(const Executable& executable, std::vector<Tensor> inputs,
                  const std::vector<Tensor>& outputs) {
  std::minstd_rand random;
  for (Tensor& input : inputs) {
    input = copy_of(input);
    std::generate_n(input.data<std::uint8_t>(), input.nbytes(), std::ref(random));
  }
  try {
    run_guarded(executable, inputs, outputs, Guard::after);
  } catch (const Error& error) {
    if (std::strstr(error.what(), "an index is out of range") == nullptr) throw;
  }
}

void check(std::uint64_t seed, const RandomGraph& random, const std::vector<Term>& outputs,
           const Log& log) {
  set_num_threads(3);
  log("interpreting");
  const std::shared_ptr<const ir::Graph> graph = graph_of(random, outputs);
  std::vector<std::vector<Tensor>> expected;
  expected.reserve(random.calls.size());
  for (const auto& inputs : random.calls) expected.push_back(ir::interpret(*graph, inputs));

  if (cpu::host_isas().back() != cpu::Isa::avx512 && seed % 4 == 0) {
    log("compiling for avx512");
    driver::emit(Access::program(graph), "asm", {.cpu_isa = "avx512"});
  }
  // For the same time, more graphs find more faults than every graph at every vector width.
  const auto isas = cpu::host_isas();
  const cpu::Isa isa = isas[seed % isas.size()];
  const CompileOptions options = {.cpu_isa = std::string(name_of(isa))};
  // As from Python, where the sizes of the first call guide the schedules.
  const bool waits = (seed / isas.size()) % 2 == 0;
  log("compiling for " + options.cpu_isa);
  const Executable executable =
      waits ? Access::executable(std::make_shared<driver::Compiled>(
                  graph, driver::Settings{.options = options, .wait_for_call = true}))
            : compile(Access::program(graph), options);
  for (std::size_t i = 0; i < random.calls.size(); ++i) {
    const std::size_t call = (seed / 2 + i) % random.calls.size();
    const std::vector<Tensor>& inputs = random.calls[call];
    log(fmt::format("in call {} for {}{} on{}", i, options.cpu_isa,
                    waits ? " (compiled at call 0)" : "", sizes_of(inputs)));
    run_on_noise(executable, inputs, expected[call]);
    for (const std::vector<Tensor>& actual :
         {run_guarded(executable, inputs, expected[call], Guard::after),
          run_guarded(executable, inputs, expected[call], Guard::before),
          run_in_place(executable, inputs, expected[call]), executable.run(inputs)}) {
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        const std::string fault = difference(actual.at(k), expected[call][k], outputs[k].error);
        if (!fault.empty()) fail("output {}: {}", k, fault);
      }
    }
  }
}

/// The failure with its program, cut down to the earliest value that fails alone if one does.
std::string report(std::uint64_t seed) {
  const RandomGraph random = random_graph(seed);
  const auto attempt = [&](const std::vector<Term>& outputs) -> std::string {
    const std::string failure =
        failure_of([&](const Log& log) { check(seed, random, outputs, log); });
    if (failure.empty()) return "";
    return fmt::format("seed {} {}\n{}", seed, failure, ir::to_text(*graph_of(random, outputs)));
  };
  std::string whole = attempt(random.outputs);
  if (whole.empty()) return "";
  for (const Term& term : random.terms) {
    if (std::string part = attempt({term}); !part.empty()) return part;
  }
  return whole;
}

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

TEST(RandomGraphTest, CompiledCodeMatchesTheInterpreter) {
  const std::uint64_t first = setting("CANELA_FUZZ_FIRST", 0);
  const std::uint64_t count = setting("CANELA_FUZZ_COUNT", kDefaultSeeds);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const std::string failure = report(seed);
    EXPECT_TRUE(failure.empty()) << failure;
  }
}

TEST(RandomGraphTest, TheDefaultSeedsReachEveryKindOfPrimitive) {
  std::set<ir::OpKind> ops;
  std::set<DType> dtypes;
  for (std::uint64_t seed = 0; seed < kDefaultSeeds; ++seed) {
    const RandomGraph random = random_graph(seed);
    const std::shared_ptr<ir::Graph> graph = graph_of(random, random.outputs);
    for (const ir::Node* node : graph->nodes()) {
      ops.insert(node->kind);
      dtypes.insert(node->result().dtype());
    }
  }
  EXPECT_EQ(dtypes.size(), 10);
  for (const ir::OpInfo& info : ir::all_ops()) {
    if (info.is_primitive && !info.elementwise && info.regions == 0) {
      EXPECT_TRUE(ops.contains(info.kind)) << info.name;
    }
  }
}

}  // namespace
}  // namespace canela::fuzz
