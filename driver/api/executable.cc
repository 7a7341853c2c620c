#include "canela/executable.h"

#include "driver/model/model.h"

namespace canela {

Executable compile(const Program& program, const CompileOptions& options) {
  return Access::executable(
      std::make_shared<driver::Compiled>(Access::graph(program), driver::Settings{options}));
}

Executable load(const std::filesystem::path& path, const CompileOptions& options) {
  return Access::executable(driver::load(path, options).second);
}

std::vector<Tensor> Executable::run(const std::vector<Tensor>& inputs, Stream stream) const {
  return compiled_->run(inputs, stream);
}

void Executable::run_into(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                          Stream stream) const {
  compiled_->run_into(inputs, outputs, stream);
}

std::vector<TensorInfo> Executable::inputs() const { return compiled_->inputs(); }
std::vector<TensorInfo> Executable::outputs() const { return compiled_->outputs(); }
Device Executable::device() const { return compiled_->device(); }

std::string Executable::explain() const { return compiled_->report().text; }

}  // namespace canela
