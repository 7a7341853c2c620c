#include "codegen_llvm/schedule/launches.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>

#include "ir/interrupt.h"

namespace canela::cpu {
namespace {

// A copy that runs once takes longer to vectorize than that saves, unless it only moves runs.
VectorNest schedule_once(KernelProgram& program, const Target& target, Nest nest) {
  const auto loads = nest.stages.front().loads();
  if (nest.has_loops() || nest.tile.empty() || loads.empty())
    return vectorize(program, target, nest);
  const Dim& source = loads.front()->dim;
  if (constant_stride(source, nest.tile.back()) != 1)
    return {Schedule::Kind::rows, std::move(nest)};
  std::ranges::sort(nest.tile, std::greater{}, [&](const Dim& index) {
    return constant_stride(source, index).value_or(std::numeric_limits<std::int64_t>::max());
  });
  return {Schedule::Kind::lanes, std::move(nest)};
}

// A weight and its packed form are both in memory for a moment, so the largest go first, while
// there is room. Nests that read what others have stored stay in order, at the end.
std::int64_t urgency(const KernelProgram& program, const Nest& nest) {
  std::int64_t bytes = 0;
  for (const Expr* load : nest.stages.front().loads()) {
    const Buffer& buffer = program.buffers[load->id];
    if (buffer.kind != Buffer::Kind::constant) return -1;
    bytes += bytes_of(buffer).constant_term();
  }
  return bytes;
}

}  // namespace

Launches schedule_launches(KernelProgram& program, const Target& target, const Choices& choices) {
  Launches scheduled{program, target};
  Scheduler scheduler(program, target);
  for (std::size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
    if (const auto& routine = program.kernels[kernel].routine)
      scheduled.steps.push_back({{}, kernel, &*routine});
    for (const std::vector<Nest>* nests : program.kernels[kernel].steps()) {
      scheduled.steps.push_back({{}, kernel});
      if (nests == &program.kernels[kernel].nests)
        scheduled.steps.back().bands = program.kernels[kernel].bands;
      for (const Nest& nest : *nests) {
        check_interrupt();
        const Schedule schedule =
            choices.schedule ? choices.schedule(scheduler, nest) : scheduler.preferred(nest);
        scheduled.steps.back().launches.push_back(scheduler.apply(nest, schedule));
        scheduled.schedules.push_back(schedule);
      }
    }
  }
  std::multimap<std::int64_t, const Nest*, std::greater<>> setup;
  for (const Nest& nest : program.setup) setup.emplace(urgency(program, nest), &nest);
  for (const auto& [bytes, nest] : setup) {
    scheduled.setup.push_back({{schedule_once(program, target, *nest)}, 0});
  }
  return scheduled;
}

std::string schedules_as_text(const Launches& launches) {
  Scheduler scheduler(launches.program, launches.target);
  auto chosen = launches.schedules.begin();
  return fusion::annotated_nests(launches.program, [&](const Nest& nest) {
    const std::vector<Candidate> candidates = scheduler.candidates(nest);
    std::vector<std::string> lines;
    if (*chosen != candidates.front().schedule)
      lines.push_back(to_text(*chosen, nest) + ": measured");
    ++chosen;
    for (const auto& [schedule, cost] : candidates)
      lines.push_back(fmt::format("{}: {:.0f} cycles", to_text(schedule, nest), cost));
    return lines;
  });
}

}  // namespace canela::cpu
