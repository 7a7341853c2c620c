#include "tests/fuzz/random_check.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>

#include "decomp/decompose.h"
#include "ir/error.h"
#include "ir/graph_copier.h"
#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/scalar_eval.h"
#include "ir/text/text.h"
#include "tests/fuzz/guarded_call.h"

namespace canela::fuzz {
namespace {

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

std::string report(const Check& check, std::uint64_t seed, const RandomGraph& random) {
  const auto attempt = [&](const std::vector<Term>& outputs) -> std::string {
    const std::string failure =
        failure_of([&](const Log& log) { check(seed, random, outputs, log); });
    if (failure.empty()) return "";
    const auto file = std::filesystem::temp_directory_path() / fmt::format("seed{}.canela", seed);
    std::ofstream(file) << ir::to_text(*graph_of(random, outputs));
    return fmt::format("seed {} {}\nthe program is in {}", seed, failure, file.string());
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

}  // namespace

int failed_seeds(const Check& check, std::uint64_t default_count, Generator generate) {
  const std::uint64_t first = setting("CANELA_FUZZ_FIRST", 0);
  const std::uint64_t count = setting("CANELA_FUZZ_COUNT", default_count);
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const std::string failure = report(check, seed, generate(seed));
    if (failure.empty()) continue;
    ++failures;
    dprintf(STDOUT_FILENO, "%s\n", failure.c_str());
  }
  return failures;
}

std::shared_ptr<ir::Graph> graph_of(const RandomGraph& random, const std::vector<Term>& outputs) {
  ir::Values values;
  for (const Term& output : outputs) values.push_back(output.value);
  random.graph->set_outputs(values);
  auto graph = std::make_shared<ir::Graph>(random.graph->shapes());
  ir::GraphCopier(*graph, ir::Liveness(*random.graph, values)).copy_graph(*random.graph);
  return graph;
}

std::vector<Tensor> expected_of(const ir::Graph& graph, const std::vector<Tensor>& inputs) {
  const auto is_primitive = [](const ir::Node* node) { return node->info().is_primitive; };
  if (std::ranges::all_of(graph.nodes(), is_primitive)) return ir::interpret(graph, inputs);
  return ir::interpret(*decomp::decompose(graph, {.example = inputs}), inputs);
}

bool is_exact(const RandomGraph& random) {
  return std::ranges::all_of(random.terms, [](const Term& term) { return term.error == 0; });
}

std::string sizes_of(const std::vector<Tensor>& inputs) {
  std::string text;
  for (const Tensor& input : inputs) text += " " + ir::type_of(input).str();
  return text;
}

std::vector<Tensor> noise_like(const std::vector<Tensor>& tensors) {
  std::minstd_rand random;
  std::vector<Tensor> noise;
  for (const Tensor& like : tensors) {
    noise.push_back(Tensor::empty(like.dtype(), like.shape()));
    std::generate_n(noise.back().data<std::uint8_t>(), like.nbytes(), std::ref(random));
  }
  return noise;
}

std::vector<Tensor> with_special_values(const RandomGraph& random, std::size_t call) {
  std::vector<Tensor> inputs = random.calls[call];
  const Tensor original = inputs.front();
  if (!ir::is_float(original.dtype()) || original.numel() == 0) return inputs;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> values{std::numeric_limits<double>::quiet_NaN(), -0.0};
  // Times what is only nearly zero, an infinity may have either sign.
  if (is_exact(random)) {
    values.insert(values.end(), {kInfinity, -kInfinity});
  }
  inputs.front() = Tensor::empty(original.dtype(), original.shape());
  std::copy_n(original.data<char>(), original.nbytes(), inputs.front().data<char>());
  std::minstd_rand position(original.numel());
  for (const double value : values) {
    ir::store(inputs.front(), static_cast<std::int64_t>(position()) % original.numel(), value);
  }
  return inputs;
}

std::vector<Tensor> run_in_place(const Executable& executable, std::vector<Tensor> inputs,
                                 std::vector<Tensor> outputs) {
  for (Tensor& input : inputs) input = input.to(executable.device());
  std::vector<Tensor> unused = inputs;
  for (Tensor& output : outputs) {
    const auto twin = std::ranges::find(unused, ir::type_of(output), ir::type_of);
    output = twin == unused.end() ? output.to(executable.device()) : *twin;
    if (twin != unused.end()) unused.erase(twin);
  }
  executable.run_into(inputs, outputs);
  return outputs;
}

void require_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                   const std::vector<Term>& outputs) {
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const Tensor result = actual.at(k).to(Device::cpu());
    const std::string fault = difference(result, expected[k], outputs[k].error);
    if (!fault.empty()) fail("output {}: {}", k, fault);
  }
}

}  // namespace canela::fuzz
