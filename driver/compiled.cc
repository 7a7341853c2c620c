#include "driver/compiled.h"

#include "driver/flow.h"
#include "driver/variants.h"

namespace canela::driver {

Compiled::Compiled(std::shared_ptr<const ir::Graph> program, Settings settings) {
  std::shared_ptr<const Backend> backend = Backend::of(settings.options);
  backend->require_runnable();
  device_ = backend->device();
  if (has_flow(*program)) {
    runner_ = flow_runner(std::move(program), settings, backend);
  } else {
    runner_ =
        std::make_unique<Variants>(std::move(program), std::move(settings), std::move(backend));
  }
}

Compiled::~Compiled() = default;

std::vector<Result> Compiled::run(std::span<const Tensor> inputs, Stream stream) {
  return runner_->run(inputs, stream);
}

void Compiled::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                        Stream stream) {
  runner_->run_into(inputs, outputs, stream);
}

Report Compiled::report() const { return runner_->report(); }

void require_valid(const Program& program) {
  const ir::Graph& graph = *Access::graph(program);
  if (!has_flow(graph)) require_valid(graph);
}

}  // namespace canela::driver
