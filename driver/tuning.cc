#include "driver/tuning.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "canela/resources.h"
#include "codegen_llvm/generate.h"
#include "driver/debug/diagnostics.h"
#include "driver/debug/progress.h"
#include "driver/storage.h"
#include "ir/error.h"
#include "ir/interpreter/scalar_eval.h"
#include "ir/shapes/estimate.h"

namespace canela::driver {
namespace {

using Clock = std::chrono::steady_clock;
using Times = std::vector<double>;

// An alternative must take less than this share of the default's time, or noise would pick it.
constexpr double kWinningShare = 0.97;
// A round runs both programs in turn, at least and at most so often, until this time has passed.
constexpr int kFewestRuns = 5;
constexpr int kMostRuns = 200;
constexpr double kSecondsPerRound = 0.4;

// A compiled file has an entry of this key if it has any winners.
runtime::Digest mark_of_tuning() { return runtime::digest_of({"tuned"}); }

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Kernels rely on the signature, so the sizes must pass all of it. Nothing if one comes from data.
std::optional<ir::Bindings> likely_bindings(const ir::ShapeEnv& shapes) {
  const ir::Signature& signature = shapes.signature();
  ir::Bindings bindings;
  for (const auto& [name, type] : signature.inputs) {
    for (const ir::Dim& size : type.shape) {
      if (shapes.level_of(size) > 0) return std::nullopt;
      if (size.as_atom() != nullptr && size.as_atom()->kind == ir::Atom::Kind::symbol)
        bindings[size.str()] = ir::likely_size(size, shapes);
    }
  }
  for (const auto& element : signature.elements)
    bindings[element.symbol.str()] = shapes.likely_value(element.symbol).value_or(1);
  try {
    for (const ir::Signature::Clause& clause : signature.clauses) {
      const bool is_known =
          clause.level == 0 && clause.kind != ir::Signature::Clause::Kind::observe;
      if (is_known && !signature.apply(clause, bindings)) return std::nullopt;
    }
  } catch (const Error& error) {
    fail("tune: give `shapes` that the program takes, since the likely ones fail: {}",
         error.what());
  }
  return bindings;
}

bool has_observed_sizes(const fusion::KernelProgram& program) {
  return std::ranges::any_of(program.buffers, [&](const fusion::Buffer& buffer) {
    return !buffer.is_private() && program.graph->shapes().level_of(buffer.size) > 0;
  });
}

// Floats lie in [0, 1). Integers are 1, which is a valid divisor, and nearly always a valid index.
std::vector<Tensor> made_up_inputs(const ir::Graph& graph, const ir::Bindings& bindings) {
  std::minstd_rand bits;
  std::uniform_real_distribution<double> uniform;
  std::vector<Tensor> inputs;
  for (const ir::Value input : graph.inputs()) {
    const Tensor& tensor =
        inputs.emplace_back(Tensor::empty(input.dtype(), evaluate(input.shape(), bindings)));
    for (std::int64_t i = 0; i < tensor.numel(); ++i)
      ir::store(tensor, i, ir::is_float(input.dtype()) ? uniform(bits) : 1.0);
  }
  return inputs;
}

cpu::Choices picking(std::vector<cpu::Schedule> schedules) {
  return {.schedule = [schedules = std::move(schedules), next = std::size_t{0}](
                          cpu::Scheduler&, const fusion::Nest&) mutable {
    return schedules.at(next++);
  }};
}

// The position past a nest's last alternative stands for its default.
std::vector<cpu::Schedule> picked(const std::vector<std::vector<cpu::Schedule>>& alternatives,
                                  std::string_view positions) {
  std::vector<cpu::Schedule> schedules;
  for (std::size_t i = 0; i < alternatives.size(); ++i) {
    const std::size_t position = i < positions.size() ? positions[i] : 0;
    schedules.push_back(alternatives[i][position < alternatives[i].size() ? position : 0]);
  }
  return schedules;
}

// One compiled program, and the least time that each of its steps has taken.
class Trial {
 public:
  Trial(std::unique_ptr<fusion::KernelProgram> program, const cpu::Target& target,
        const cpu::Choices& choices, const ir::Bindings& bindings) {
    const cpu::Launches launches = cpu::schedule_launches(*program, target, choices);
    for (std::size_t step = 0; step < launches.steps.size(); ++step)
      step_of_nest.insert(step_of_nest.end(), launches.steps[step].launches.size(), step);
    times.resize(launches.steps.size());
    plan_ = runtime::load(storage_for(*program), link(cpu::generate(launches, {})));
    bound_ = plan_->bind(bindings);
    outputs_ = bound_->allocate_outputs({});
  }

  void forget_times() { std::ranges::fill(times, HUGE_VAL); }

  void run(std::span<const Tensor> inputs, int max_threads) {
    Clock::time_point start = Clock::now();
    const auto note_time = [&](std::size_t step, std::span<void* const> /*buffers*/) {
      times[step] = std::min(times[step], seconds_since(start));
      start = Clock::now();
    };
    try {
      bound_->run(inputs, outputs_, {.max_threads = max_threads, .observer = note_time});
    } catch (const Error& error) {
      log_info(fmt::format("tuning leaves out the kernels after this: {}", error.what()));
    }
  }

  std::vector<std::size_t> step_of_nest;
  Times times;

 private:
  std::unique_ptr<runtime::Plan> plan_;
  std::unique_ptr<runtime::BoundPlan> bound_;
  std::vector<Tensor> outputs_;
};

}  // namespace

Tuner::Tuner(const Settings& settings, cpu::Target target)
    : target_(std::move(target)),
      options_(settings.options),
      cache_{settings.code.bundled, settings.code.collected},
      seconds_left_(options_.tune_seconds) {
  if (options_.tune && cache_.collected) cache_.collected->emplace(mark_of_tuning(), "");
}

bool Tuner::is_wanted() const {
  return options_.tune || (cache_.bundled && cache_.bundled->contains(mark_of_tuning()));
}

cpu::Choices Tuner::choices_for(const MakeKernels& make_kernels) const {
  const auto program = make_kernels();
  // The key covers every alternative, so stored positions never outlive their meaning.
  std::string text = fusion::to_text(*program);
  cpu::Scheduler scheduler(*program, target_);
  Alternatives alternatives;
  for (const fusion::Kernel& kernel : program->kernels) {
    for (const std::vector<fusion::Nest>* step : kernel.steps()) {
      for (const fusion::Nest& nest : *step) {
        text += fmt::format("\n{}", program->estimate_trips(nest.tile));
        for (const cpu::Schedule& each : alternatives.emplace_back(scheduler.alternatives(nest)))
          text += "; " + to_text(each, nest);
      }
    }
  }
  const runtime::Digest key = runtime::digest_of({"winners", name_of(target_.isa), text});
  const bool is_stored = cache_.bundled && cache_.bundled->contains(key);
  if (!is_stored && (!options_.tune || seconds_left_ <= 0 || has_observed_sizes(*program)))
    return {};
  const std::string method = fmt::format("{} {} {} {}", target_.tune_cpu, num_threads(),
                                         options_.max_threads, options_.tune_seconds);
  const auto time_them = [&] { return measure(make_kernels, alternatives); };
  return picking(picked(alternatives, cache_.get({key, time_them}, method)));
}

// In round r every nest takes its r-th alternative, so the rounds are as many as one nest needs.
// The nests of one step run together, and so win or lose together.
std::string Tuner::measure(const MakeKernels& make_kernels,
                           const Alternatives& alternatives) const {
  const Clock::time_point start = Clock::now();
  std::string winners(alternatives.size(), 0);
  std::size_t rounds = 0;
  for (const auto& each : alternatives) rounds = std::max(rounds, each.size() - 1);
  auto program = make_kernels();
  const std::optional<ir::Bindings> bindings = likely_bindings(program->graph->shapes());
  if (rounds == 0 || !bindings) return winners;

  const std::vector<Tensor> inputs = made_up_inputs(*program->graph, *bindings);
  Trial usual(std::move(program), target_, {}, *bindings);
  const auto show = progress_printer("timed", "rounds of schedules");
  Times best_share(usual.times.size(), kWinningShare);
  for (std::size_t round = 1; round <= rounds && seconds_since(start) < seconds_left_; ++round) {
    show(round - 1, rounds);
    const std::string positions(alternatives.size(), static_cast<char>(round));
    Trial trial(make_kernels(), target_, picking(picked(alternatives, positions)), *bindings);
    for (Trial* each : {&usual, &trial}) each->forget_times();
    const Clock::time_point first_run = Clock::now();
    for (int runs = 0;
         runs < kFewestRuns || (runs < kMostRuns && seconds_since(first_run) < kSecondsPerRound);
         ++runs) {
      for (Trial* each : {&usual, &trial}) each->run(inputs, options_.max_threads);
    }
    const Times to_beat = best_share;
    for (std::size_t nest = 0; nest < alternatives.size(); ++nest) {
      const std::size_t step = usual.step_of_nest[nest];
      const double share = trial.times[step] / usual.times[step];
      if (round < alternatives[nest].size() && share < to_beat[step]) best_share[step] = share;
    }
    for (std::size_t nest = 0; nest < alternatives.size(); ++nest) {
      const std::size_t step = usual.step_of_nest[nest];
      if (best_share[step] < to_beat[step]) winners[nest] = positions[nest];
    }
  }
  show(rounds, rounds);
  seconds_left_ -= seconds_since(start);
  log_info(fmt::format("tuned in {:.1f} s: {} of {} nests have another schedule",
                       seconds_since(start), std::ssize(winners) - std::ranges::count(winners, 0),
                       winners.size()));
  return winners;
}

}  // namespace canela::driver
