#include "runtime/fence.h"

#include "runtime/cuda/devices.h"
#include "runtime/cuda/gpu.h"

namespace canela::cuda {
namespace {

class Event final : public runtime::Fence {
 public:
  Event(CUcontext context, std::optional<Stream> stream) : context_(context) {
    const Current current(context);
    CUevent event = nullptr;
    driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    event_ = own(context, event, driver().cuEventDestroy);
    if (stream) {
      driver().cuEventRecord(event, handle_of(*stream));
    } else {
      driver().cuCtxRecordEvent(context, event);
    }
  }

  bool is_passed() const override {
    const Current current(context_);
    const CUresult result = driver().cuEventQuery.unchecked(event_.get());
    if (result != CUDA_ERROR_NOT_READY) Driver::check(result, driver().cuEventQuery.name);
    return result == CUDA_SUCCESS;
  }

  void wait() const override {
    const Current current(context_);
    driver().cuEventSynchronize(event_.get());
  }

  void hold_back(Stream stream) const override {
    const Current current(context_);
    driver().cuStreamWaitEvent(handle_of(stream), event_.get(), CU_EVENT_WAIT_DEFAULT);
  }

 private:
  CUcontext context_;
  std::shared_ptr<CUevent_st> event_;
};

}  // namespace

std::unique_ptr<runtime::Fence> record_fence(int device, std::optional<Stream> stream) {
  return std::make_unique<Event>(Gpu::at(device).context(), stream);
}

}  // namespace canela::cuda
