#include "driver/control_flow/flow.h"

#include <algorithm>

#include "driver/control_flow/frame.h"
#include "driver/control_flow/plan.h"
#include "driver/control_flow/type_inference.h"
#include "ir/composite_kind.gen.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

void require_runnable_flow(const ir::Region& region) {
  for (const ir::Node* node : region.nodes) {
    if (node->kind == ir::op_grad || node->kind == ir::op_vjp) {
      throw Unsupported(
          node->origin.op + ": the program has control flow or arrays, which it cannot see through",
          node->origin.position);
    }
    const std::size_t carried = node->kind == ir::OpKind::op_while ? node->operands[1].size() : 0;
    const std::size_t results = node->all_results().size();
    const auto require = [&](std::string_view what, std::size_t got, std::size_t expected) {
      if (got != expected) fail("{}: expected {} {}, got {}", node->origin.op, expected, what, got);
    };
    for (const ir::Region& inner : node->regions) {
      const bool is_loop = node->kind == ir::OpKind::op_while;
      if (is_loop) require("results", results, carried);
      require("region arguments", inner.arguments.size(), carried);
      require("yields", inner.yields.size(), results + (is_loop ? 1 : 0));
      require_runnable_flow(inner);
    }
  }
}

void add_report(const FlowBlock& block, const std::string& indent, Report& total) {
  for (const Statement& statement : block.statements) {
    if (!statement.subprogram)
      total.text += fmt::format("{}{}\n", indent, statement.node->origin.op);
    for (const FlowBlock& inner : statement.regions) {
      if (&inner != &statement.regions.front()) total.text += indent + "else\n";
      add_report(inner, indent + "  ", total);
    }
    if (!statement.subprogram) continue;
    const Report own = statement.subprogram->report();
    total.kernels += own.kernels;
    total.compilations = std::max(total.compilations, own.compilations);
    total.compile_ms += own.compile_ms;
    for (std::size_t i = 0; i < own.text.size(); ++i) {
      if (i == 0 || own.text[i - 1] == '\n') total.text += indent;
      total.text += own.text[i];
    }
  }
}

void add_first_variants(const FlowBlock& block, std::vector<std::shared_ptr<const Variant>>& all) {
  for (const Statement& statement : block.statements) {
    for (const FlowBlock& inner : statement.regions) add_first_variants(inner, all);
    if (const auto variants = statement.subprogram ? statement.subprogram->latest() : nullptr) {
      std::ranges::copy(variants->first_variants(), std::back_inserter(all));
    }
  }
}

class Flow final : public Runner {
 public:
  Flow(std::shared_ptr<const ir::Graph> program, const Settings& settings,
       const std::shared_ptr<const Backend>& backend)
      : program_(std::move(program)),
        device_(backend->device()),
        plan_(plan_flow(*program_, settings, backend)) {}

  void compile_ahead(const ir::Bindings& likely) override {
    const ir::ShapeEnv shapes({.likely = likely});
    std::vector<FlowTensor> inputs;
    for (const auto& input : program_->signature().inputs)
      inputs.push_back(likely_flow_tensor(input.type, shapes));
    compile_subprograms(plan_, inputs);
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs, Stream stream) override {
    return results_of(run_to_last_subprogram(inputs, stream).run_subprogram(last()));
  }

  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                Stream stream) override {
    const FlowFrame frame = run_to_last_subprogram(inputs, stream);
    last().subprogram->run_into(frame.items(last().operands), outputs, stream);
  }

  Report report() const override {
    Report total;
    add_report(plan_.body, "", total);
    return total;
  }

  std::optional<std::vector<ir::Type>> output_types() const override {
    const auto variants = last().subprogram->latest();
    return variants ? variants->output_types() : std::nullopt;
  }

  std::vector<std::shared_ptr<const Variant>> first_variants() const override {
    std::vector<std::shared_ptr<const Variant>> all;
    add_first_variants(plan_.body, all);
    return all;
  }

 private:
  const Statement& last() const { return plan_.body.statements.back(); }

  static std::vector<Tensor> results_of(std::vector<FlowTensor> items) {
    std::vector<Tensor> results;
    results.reserve(items.size());
    for (FlowTensor& item : items) results.emplace_back(std::move(item.tensor));
    return results;
  }

  FlowFrame run_to_last_subprogram(std::span<const Tensor> inputs, Stream stream) const {
    const ir::Signature& signature = program_->signature();
    check_devices(*program_, inputs, device_);
    if (!signature.bind(HostInputs(inputs, stream).for_signature(signature))) {
      fail("these inputs fail a guard: the program was specialized for other sizes");
    }
    FlowFrame::Contents arguments;
    for (const Tensor& input : inputs)
      arguments.emplace_back(flow_tensor_of(input, signature.inputs[arguments.size()].type.shape));
    FlowFrame frame(plan_.slots, device_, stream);
    frame.run(plan_.body, std::move(arguments), plan_.body.statements.size() - 1);
    return frame;
  }

  std::shared_ptr<const ir::Graph> program_;
  Device device_;
  FlowPlan plan_;
};

}  // namespace

bool has_flow(const ir::Graph& program) {
  return std::ranges::any_of(program.nodes(),
                             [](const ir::Node* node) { return node->info().is_flow; });
}

std::unique_ptr<Runner> flow_runner(std::shared_ptr<const ir::Graph> program,
                                    const Settings& settings,
                                    const std::shared_ptr<const Backend>& backend) {
  require_runnable_flow(program->body());
  return std::make_unique<Flow>(std::move(program), settings, backend);
}

}  // namespace canela::driver
