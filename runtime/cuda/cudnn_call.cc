#include <cudnn.h>

#include <algorithm>
#include <array>

#include "runtime/cuda/library_support.h"

namespace canela::cuda {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::size_t kMostConvolutionWorkspace = std::size_t{1} << 30;
// These algorithms sum the products directly. An FFT or Winograd's method is less exact, and
// spreads a NaN or an infinity to results that do not depend on it.
constexpr std::array kDirectAlgorithms{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                       CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                                       CUDNN_CONVOLUTION_FWD_ALGO_GEMM};

struct Cudnn {
  static void check(cudnnStatus_t status, const char* function);

  SharedLibrary library{"libcudnn.so.9", "cuDNN"};

  CANELA_SYMBOL(cudnnGetErrorString);
  CANELA_SYMBOL(cudnnCreate);
  CANELA_SYMBOL(cudnnSetStream);
  CANELA_SYMBOL(cudnnCreateTensorDescriptor);
  CANELA_SYMBOL(cudnnDestroyTensorDescriptor);
  CANELA_SYMBOL(cudnnSetTensorNdDescriptor);
  CANELA_SYMBOL(cudnnCreateFilterDescriptor);
  CANELA_SYMBOL(cudnnDestroyFilterDescriptor);
  CANELA_SYMBOL(cudnnSetFilterNdDescriptor);
  CANELA_SYMBOL(cudnnCreateConvolutionDescriptor);
  CANELA_SYMBOL(cudnnDestroyConvolutionDescriptor);
  CANELA_SYMBOL(cudnnSetConvolutionNdDescriptor);
  CANELA_SYMBOL(cudnnSetConvolutionGroupCount);
  CANELA_SYMBOL(cudnnSetConvolutionMathType);
  CANELA_SYMBOL(cudnnCreateActivationDescriptor);
  CANELA_SYMBOL(cudnnDestroyActivationDescriptor);
  CANELA_SYMBOL(cudnnSetActivationDescriptor);
  CANELA_SYMBOL(cudnnGetConvolutionForwardAlgorithm_v7);
  CANELA_SYMBOL(cudnnGetConvolutionForwardWorkspaceSize);
  CANELA_SYMBOL(cudnnConvolutionForward);
  CANELA_SYMBOL(cudnnConvolutionBiasActivationForward);
};

const Cudnn& cudnn() { return *opened<Cudnn>(); }

void Cudnn::check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail("{} failed: {}", function, cudnn().cudnnGetErrorString.unchecked(status));
}

// False if cuDNN does not support what it is asked. Any other failure throws.
template <class Function, class... Arguments>
bool supports(const Function& function, Arguments... arguments) {
  const cudnnStatus_t status = function.unchecked(arguments...);
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  Cudnn::check(status, function.name);
  return true;
}

// A cuDNN handle holds a stream, so it serves one thread at a time.
struct CudnnHandle {
  CudnnHandle() { cudnn().cudnnCreate(&handle); }
  cudnnHandle_t handle = nullptr;
  std::mutex mutex;
};

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == f16) return CUDNN_DATA_HALF;
  if (dtype == bf16) return CUDNN_DATA_BFLOAT16;
  return dtype == f32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

cudnnMathType_t math_type(const Convolution& call) {
  if (call.dtype == f16 || call.dtype == bf16) return CUDNN_TENSOR_OP_MATH;
  // The default permits TF32.
  return call.dtype == f32 && !call.allow_tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

std::vector<int> as_ints(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

// A call's numbers at one set of sizes. cuDNN lists channels second, wherever they lie in memory.
struct ConvolutionProblem {
  ConvolutionProblem(const Convolution& call, const ir::Bindings& sizes)
      : groups(evaluate(call.groups, sizes)),
        input(ir::evaluate({call.images, call.groups * call.inputs}, sizes)),
        filter(ir::evaluate({call.groups * call.outputs, call.inputs}, sizes)),
        result{input[0], filter[0]} {
    for (const Convolution::Axis& axis : call.axes) {
      input.push_back(evaluate(axis.input, sizes));
      filter.push_back(evaluate(axis.taps, sizes));
      result.push_back(evaluate(axis.result, sizes));
      paddings.push_back(evaluate(axis.padding, sizes));
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
    }
  }

  // cuDNN counts elements and positions in an int.
  static bool fits(const Sizes& shape) {
    std::int64_t count = 1;
    return std::ranges::all_of(shape, [&](std::int64_t size) {
      return is_positive_int(size) && is_positive_int(count *= size);
    });
  }

  bool is_valid() const {
    for (std::size_t i = 0; i < paddings.size(); ++i) {
      if (paddings[i] < 0 || !is_positive_int(input[2 + i] + (2 * paddings[i])) ||
          !is_positive_int(strides[i]) || !is_positive_int(dilations[i])) {
        return false;
      }
    }
    return fits(input) && fits(filter) && fits(result);
  }

  std::int64_t groups;
  Sizes input;
  Sizes filter;
  Sizes result;
  Sizes paddings;
  Sizes strides;
  Sizes dilations;
};

Owned<cudnnTensorStruct> channels_last(DType dtype, const Sizes& shape) {
  Sizes strides(shape.size(), 1);
  std::int64_t stride = shape[1];
  for (std::size_t axis = shape.size() - 1; axis > 1; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  strides[0] = stride;
  auto tensor = created(cudnn().cudnnCreateTensorDescriptor, cudnn().cudnnDestroyTensorDescriptor);
  cudnn().cudnnSetTensorNdDescriptor(tensor.get(), cudnn_type(dtype),
                                     static_cast<int>(shape.size()), as_ints(shape).data(),
                                     as_ints(strides).data());
  return tensor;
}

Owned<cudnnTensorStruct> bias_of(DType dtype, const ConvolutionProblem& problem) {
  Sizes shape(problem.result.size(), 1);
  shape[1] = problem.result[1];
  return channels_last(dtype, shape);
}

Owned<cudnnFilterStruct> filter_of(DType dtype, const Sizes& shape) {
  auto filter = created(cudnn().cudnnCreateFilterDescriptor, cudnn().cudnnDestroyFilterDescriptor);
  cudnn().cudnnSetFilterNdDescriptor(filter.get(), cudnn_type(dtype), CUDNN_TENSOR_NHWC,
                                     static_cast<int>(shape.size()), as_ints(shape).data());
  return filter;
}

Owned<cudnnConvolutionStruct> convolution_descriptor(const Convolution& call,
                                                     const ConvolutionProblem& problem) {
  auto operation =
      created(cudnn().cudnnCreateConvolutionDescriptor, cudnn().cudnnDestroyConvolutionDescriptor);
  cudnn().cudnnSetConvolutionNdDescriptor(
      operation.get(), static_cast<int>(call.axes.size()), as_ints(problem.paddings).data(),
      as_ints(problem.strides).data(), as_ints(problem.dilations).data(), CUDNN_CROSS_CORRELATION,
      cudnn_type(call.dtype == f64 ? f64 : f32));
  cudnn().cudnnSetConvolutionGroupCount(operation.get(), static_cast<int>(problem.groups));
  cudnn().cudnnSetConvolutionMathType(operation.get(), math_type(call));
  return operation;
}

Owned<cudnnActivationStruct> identity() {
  auto activation =
      created(cudnn().cudnnCreateActivationDescriptor, cudnn().cudnnDestroyActivationDescriptor);
  cudnn().cudnnSetActivationDescriptor(activation.get(), CUDNN_ACTIVATION_IDENTITY,
                                       CUDNN_PROPAGATE_NAN, 0);
  return activation;
}

class BoundConvolution final : public BoundCall {
 public:
  BoundConvolution(const Convolution& call, const ConvolutionProblem& problem, int device)
      : call_(call),
        handle_(handle_of<CudnnHandle>(device)),
        input_(channels_last(call.dtype, problem.input)),
        filter_(filter_of(call.dtype, problem.filter)),
        result_(channels_last(call.dtype, problem.result)),
        bias_(bias_of(call.dtype, problem)),
        operation_(convolution_descriptor(call, problem)),
        activation_(identity()) {}

  bool choose_algorithm() {
    const std::scoped_lock lock(handle_.mutex);
    // cuDNN fuses a bias with the identity as activation only in this algorithm.
    if (call_.bias) return take(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
    // Each algorithm may be listed with and without tensor cores.
    std::array<cudnnConvolutionFwdAlgoPerf_t, std::size_t{2} * CUDNN_CONVOLUTION_FWD_ALGO_COUNT>
        ranking{};
    int count = 0;
    if (!supports(cudnn().cudnnGetConvolutionForwardAlgorithm_v7, handle_.handle, input_.get(),
                  filter_.get(), operation_.get(), result_.get(), static_cast<int>(ranking.size()),
                  &count, ranking.data())) {
      return false;
    }
    return std::any_of(ranking.begin(), ranking.begin() + count, [&](const auto& entry) {
      return entry.status == CUDNN_STATUS_SUCCESS && entry.determinism == CUDNN_DETERMINISTIC &&
             std::ranges::count(kDirectAlgorithms, entry.algo) > 0 && take(entry.algo);
    });
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void enqueue(std::span<const std::uintptr_t> buffers, std::uintptr_t workspace,
               Stream stream) const override {
    const auto at = [&](std::size_t buffer) { return pointer_to(buffers[buffer]); };
    void* const scratch = workspace_bytes_ > 0 ? pointer_to(workspace) : nullptr;
    const Scale one(1, call_.dtype);
    const Scale beta(call_.addend ? 1 : 0, call_.dtype);
    const std::scoped_lock lock(handle_.mutex);
    cudnn().cudnnSetStream(handle_.handle, handle_of(stream));
    if (!call_.bias) {
      cudnn().cudnnConvolutionForward(handle_.handle, one.get(), input_.get(), at(call_.input),
                                      filter_.get(), at(call_.filter), operation_.get(), algorithm_,
                                      scratch, workspace_bytes_, beta.get(), result_.get(),
                                      at(call_.result));
      return;
    }
    cudnn().cudnnConvolutionBiasActivationForward(
        handle_.handle, one.get(), input_.get(), at(call_.input), filter_.get(), at(call_.filter),
        operation_.get(), algorithm_, scratch, workspace_bytes_, beta.get(), result_.get(),
        at(call_.addend.value_or(call_.result)), bias_.get(), at(*call_.bias), activation_.get(),
        result_.get(), at(call_.result));
  }

 private:
  // The ranking may speak of another math type than ours, so the workspace is asked for again.
  bool take(cudnnConvolutionFwdAlgo_t algorithm) {
    algorithm_ = algorithm;
    return supports(cudnn().cudnnGetConvolutionForwardWorkspaceSize, handle_.handle, input_.get(),
                    filter_.get(), operation_.get(), result_.get(), algorithm, &workspace_bytes_) &&
           workspace_bytes_ <= kMostConvolutionWorkspace;
  }

  Convolution call_;
  CudnnHandle& handle_;
  Owned<cudnnTensorStruct> input_;
  Owned<cudnnFilterStruct> filter_;
  Owned<cudnnTensorStruct> result_;
  Owned<cudnnTensorStruct> bias_;
  Owned<cudnnConvolutionStruct> operation_;
  Owned<cudnnActivationStruct> activation_;
  cudnnConvolutionFwdAlgo_t algorithm_ = {};
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

bool has_cudnn() { return opened<Cudnn>() != nullptr; }

std::unique_ptr<BoundCall> bind_convolution(const Convolution& call, const ir::Bindings& sizes,
                                            int device, bool aligned) {
  const ConvolutionProblem problem(call, sizes);
  // cuDNN chooses an algorithm without knowing the alignment, so it gets only aligned buffers.
  if (!aligned || !problem.is_valid() || !has_cudnn()) return nullptr;
  auto bound = std::make_unique<BoundConvolution>(call, problem, device);
  return bound->choose_algorithm() ? std::move(bound) : nullptr;
}

}  // namespace canela::cuda
