#include "runtime/cuda/sequence.h"

#include <limits>

namespace canela::cuda {
namespace {

constexpr std::size_t kStatusWords = std::tuple_size_v<Status>;

// A failure can cause others further on, so each launch has its own word and the first counts.
std::int32_t first_failure(const Status& status) {
  const auto* found = std::ranges::find_if(status, [](std::int32_t word) { return word != 0; });
  return found == status.end() ? 0 : *found;
}

}  // namespace

Sequence::Sequence(const LoadedSteps& code, const ir::Bindings& sizes,
                   std::vector<std::size_t> misaligned)
    : gpu_(code.gpu), misaligned_(std::move(misaligned)), arguments_(code.buffer_count) {
  const auto is_misaligned = [&](std::size_t id) {
    return std::ranges::binary_search(misaligned_, id);
  };
  for (const Step& step : code.steps) {
    for (const Launch& launch : step.launches) {
      add(code, launch, sizes, std::ranges::none_of(launch.buffers, is_misaligned));
    }
    step_ends_.push_back(work_.size());
  }
}

void Sequence::add(const LoadedSteps& code, const Launch& launch, const ir::Bindings& sizes,
                   bool aligned) {
  const auto holds = [&](const ir::Dim& condition) { return evaluate(condition, sizes) >= 0; };
  for (const Choice& choice : launch.choices) {
    if (choice.needs_alignment && !aligned) continue;
    if (!std::ranges::all_of(choice.conditions, holds)) continue;
    if (const auto* kernel = std::get_if<KernelCall>(&choice.call)) {
      return add(code, launch, *kernel, sizes);
    }
    if (auto call = cuda::bind(std::get<LibraryCall>(choice.call), sizes, gpu_.index(), aligned)) {
      workspace_bytes_ =
          std::max(workspace_bytes_,
                   runtime::round_up_to_alignment(call->workspace_bytes(), kWorkspaceAlignment));
      work_.emplace_back(std::move(call));
      return;
    }
  }
  internal_error("no choice of a launch serves this call");
}

void Sequence::add(const LoadedSteps& code, const Launch& launch, const KernelCall& call,
                   const ir::Bindings& sizes) {
  const std::int64_t blocks = evaluate(call.blocks, sizes);
  if (blocks <= 0) return;
  if (blocks > std::numeric_limits<std::int32_t>::max()) {
    internal_error("{} has a grid of {} blocks", call.function, blocks);
  }
  BoundKernel kernel{nullptr, static_cast<unsigned>(blocks), static_cast<unsigned>(call.threads),
                     launch.buffers};
  driver().cuModuleGetFunction(&kernel.function, code.modules[call.module].get(),
                               call.function.c_str());
  const auto pass = [&](std::int64_t value) {
    kernel.slots.push_back(arguments_.size());
    arguments_.push_back(value);
  };
  for (const ir::Dim& parameter : call.parameters) pass(evaluate(parameter, sizes));
  if (launch.can_fail) {
    pass(0);
    status_slots_.push_back(kernel.slots.back());
    fallible_end_ = work_.size() + 1;
  }
  has_adjacent_kernels_ |= !work_.empty() && std::holds_alternative<BoundKernel>(work_.back());
  work_.emplace_back(std::move(kernel));
}

std::int32_t Sequence::run(std::span<void* const> buffers, std::byte* scratch,
                           const runtime::RunOptions& options) const {
  const Stream stream = options.stream;
  const CUdeviceptr status = address_of(scratch) + workspace_bytes_;
  std::vector<std::uintptr_t> arguments = arguments_;
  std::ranges::transform(buffers, arguments.begin(), address_of);
  for (std::size_t i = 0; i < status_slots_.size(); ++i) {
    arguments[status_slots_[i]] = status + std::min(i, kStatusWords - 1) * sizeof(std::int32_t);
  }
  if (can_fail()) {
    refuse_capture(stream,
                   "run a program that checks indices or divisors, which waits for the GPU");
    driver().cuMemsetD32Async(status, 0, kStatusWords, handle_of(stream));
  }
  Call call{arguments, address_of(scratch), stream};
  if (options.observer) return run_observed(call, buffers, options.observer);

  std::shared_ptr<Gpu::Mailbox> mailbox;
  {
    std::shared_ptr<Replay> replay;
    std::unique_lock<std::mutex> lock;
    if (has_adjacent_kernels_ && !is_capturing(stream)) {
      const StreamId id = id_of(stream);
      replay = replays_.find_or_add([&](const Replay& each) { return each.stream == id; },
                                    [&] { return std::make_shared<Replay>(id); });
      lock = std::unique_lock(replay->mutex);
      // Building a graph pays only if the call is repeated.
      if (std::exchange(replay->has_run, true)) call.replay = replay.get();
    }
    enqueue(0, fallible_end_, call);
    if (can_fail()) mailbox = gpu_.send(status, stream);
    enqueue(fallible_end_, work_.size(), call);
  }
  return mailbox ? first_failure(gpu_.receive(mailbox)) : 0;
}

std::int32_t Sequence::run_observed(const Call& call, std::span<void* const> buffers,
                                    const runtime::Observer& observer) const {
  for (std::size_t step = 0; step < step_ends_.size(); ++step) {
    enqueue(step == 0 ? 0 : step_ends_[step - 1], step_ends_[step], call);
    if (can_fail()) {
      const Status status = gpu_.receive(gpu_.send(call.workspace + workspace_bytes_, call.stream));
      if (const std::int32_t failure = first_failure(status)) return failure;
    }
    observer(step, buffers);
  }
  return 0;
}

// Each run of two or more generated kernels is a graph. Library calls lie between the graphs.
void Sequence::enqueue(std::size_t begin, std::size_t end, const Call& call) const {
  const auto is_kernel = [&](std::size_t i) {
    return i < end && std::holds_alternative<BoundKernel>(work_[i]);
  };
  for (std::size_t i = begin; i < end;) {
    if (!is_kernel(i)) {
      std::get<1>(work_[i++])->enqueue(call.arguments, call.workspace, call.stream);
    } else if (call.replay == nullptr || !is_kernel(i + 1)) {
      std::get<BoundKernel>(work_[i++]).launch(call.arguments, call.stream);
    } else {
      const std::size_t first = i;
      std::vector<const BoundKernel*> kernels;
      while (is_kernel(i)) kernels.push_back(&std::get<BoundKernel>(work_[i++]));
      call.replay->graphs.try_emplace(first, gpu_.context(), kernels, call.arguments)
          .first->second.launch(call.arguments, call.stream);
    }
  }
}

}  // namespace canela::cuda
