
#include "driver/compiled.h"
#include "frontend/pir_reader.h"
#include "ir/graph.h"

namespace canela::driver {

Program read_paddle_json(std::string_view json, const std::map<std::string, Tensor>& constants) {
  return Access::program(frontend::read_pir(json, constants));
}

bool has_paddle_op(std::string_view name) { return ir::find_paddle_op(name).has_value(); }

bool is_paddle_view(std::string_view name) {
  const auto op = ir::find_paddle_op(name);
  return op && op->info->is_view;
}

bool is_paddle_random(std::string_view name) {
  const auto op = ir::find_paddle_op(name);
  return op && frontend::is_random(*op->info);
}

bool takes_seed(const Program& program) {
  const auto& inputs = Access::graph(program)->signature().inputs;
  return !inputs.empty() && inputs.back().name == frontend::kSeedInput;
}

std::vector<std::size_t> written_inputs(const Program& program) {
  std::vector<std::size_t> inputs;
  for (const ir::Write& write : Access::graph(program)->writes()) inputs.push_back(write.input);
  return inputs;
}

}  // namespace canela::driver
