// A stand-in `libcudnn.so.9`: the forward convolutions of packed channels-last tensors. It refuses
// what the documentation forbids, and what it does not model.
#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <optional>

#include "tests/cuda_host/library_parts.h"

#pragma GCC visibility push(default)
#include <cudnn.h>
#pragma GCC visibility pop

using Ints = std::vector<int>;

// NOLINTBEGIN(readability-identifier-naming)
struct cudnnContext {
  CUcontext context;
  cudaStream_t stream = nullptr;
  std::atomic<bool> is_in_use = false;
};

struct cudnnTensorStruct {
  cudnnDataType_t type;
  /// N, C, then the spatial axes.
  Ints sizes;
  Ints strides;

  bool operator==(const cudnnTensorStruct&) const = default;
};

struct cudnnFilterStruct {
  cudnnDataType_t type;
  cudnnTensorFormat_t format;
  /// K, C of a group, then the spatial axes, whatever the format.
  Ints sizes;
};

struct cudnnConvolutionStruct {
  Ints paddings;
  Ints strides;
  Ints dilations;
  cudnnConvolutionMode_t mode;
  cudnnDataType_t compute;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct cudnnActivationStruct {
  cudnnActivationMode_t mode;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace cuda_host;

constexpr std::size_t kAlignment = 16;
constexpr std::size_t kWorkspaceBytes = 700;

class Use {
 public:
  explicit Use(cudnnHandle_t handle) : handle_(handle) {
    if (handle->is_in_use.exchange(true)) fault("two threads share a cuDNN handle");
    if (handle->context != current_context()) fault("a cuDNN handle was used on another device");
  }
  Use(const Use&) = delete;
  ~Use() { handle_->is_in_use = false; }

 private:
  cudnnHandle_t handle_;
};

template <class Descriptor>
cudnnStatus_t create(const char* function, Descriptor** out) {
  if (is_chosen_to_fail(function)) return CUDNN_STATUS_INTERNAL_ERROR;
  *out = new_descriptor<Descriptor>();
  return CUDNN_STATUS_SUCCESS;
}

template <class Descriptor>
cudnnStatus_t destroy(Descriptor* descriptor) {
  delete_descriptor(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

template <class Field>
cudnnStatus_t assign(const char* function, bool is_valid, Field& field, const Field& value) {
  if (is_chosen_to_fail(function)) return CUDNN_STATUS_INTERNAL_ERROR;
  if (!is_valid) return CUDNN_STATUS_BAD_PARAM;
  field = value;
  return CUDNN_STATUS_SUCCESS;
}

bool at_least(int least, const int* values, int count) {
  return std::all_of(values, values + count, [&](int value) { return value >= least; });
}

std::int64_t product(const Ints& sizes, int first = 0) {
  return std::accumulate(sizes.begin() + first, sizes.end(), std::int64_t{1}, std::multiplies());
}

bool is_channels_last(const cudnnTensorStruct& x) {
  for (std::size_t i = 2; i < x.sizes.size(); ++i) {
    if (x.strides[i] != x.sizes[1] * product(x.sizes, static_cast<int>(i) + 1)) return false;
  }
  return x.strides[1] == 1 && x.strides[0] == product(x.sizes, 1);
}

struct Forward {
  cudnnTensorStruct x;
  cudnnFilterStruct w;
  cudnnConvolutionStruct how;
  cudnnTensorStruct y;

  Format format() const {
    if (y.type == CUDNN_DATA_HALF) return Format::f16;
    if (y.type == CUDNN_DATA_BFLOAT16) return Format::bf16;
    return y.type == CUDNN_DATA_FLOAT ? Format::f32 : Format::f64;
  }

  cudnnStatus_t check() const {
    const std::size_t rank = how.paddings.size() + 2;
    if (x.sizes.size() != rank || w.sizes.size() != rank || y.sizes.size() != rank ||
        x.type != y.type || w.type != y.type || x.sizes[0] != y.sizes[0] ||
        x.sizes[1] != w.sizes[1] * how.groups || y.sizes[1] != w.sizes[0] ||
        w.sizes[0] % how.groups != 0) {
      return CUDNN_STATUS_BAD_PARAM;
    }
    for (std::size_t i = 2; i < rank; ++i) {
      const int room =
          x.sizes[i] + (2 * how.paddings[i - 2]) - ((w.sizes[i] - 1) * how.dilations[i - 2]) - 1;
      if (room < 0 || y.sizes[i] != 1 + (room / how.strides[i - 2])) return CUDNN_STATUS_BAD_PARAM;
    }
    const bool is_double = y.type == CUDNN_DATA_DOUBLE;
    const bool is_supported = (rank == 4 || (rank == 5 && !is_double)) && is_channels_last(x) &&
                              is_channels_last(y) && w.format == CUDNN_TENSOR_NHWC &&
                              how.mode == CUDNN_CROSS_CORRELATION &&
                              how.compute == (is_double ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
    return is_supported && !declines_all() ? CUDNN_STATUS_SUCCESS
                                           : CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  }

  // Nothing if the algorithm does not serve.
  std::optional<std::size_t> workspace(cudnnConvolutionFwdAlgo_t algorithm) const {
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) return kWorkspaceBytes;
    const bool serves =
        algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT ||
        (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM && x.sizes.size() == 4);
    return serves ? std::optional(0) : std::nullopt;
  }

  // Where a tap of a result's window lies in an image, unless in the padding.
  std::optional<std::int64_t> source(std::int64_t pixel, std::int64_t tap) const {
    std::int64_t offset = 0;
    for (std::size_t i = x.sizes.size() - 1; i >= 2; --i) {
      const std::int64_t position = (pixel % y.sizes[i] * how.strides[i - 2]) +
                                    (tap % w.sizes[i] * how.dilations[i - 2]) - how.paddings[i - 2];
      if (position < 0 || position >= x.sizes[i]) return std::nullopt;
      offset += position * x.strides[i];
      pixel /= y.sizes[i];
      tap /= w.sizes[i];
    }
    return offset;
  }

  std::vector<double> sums(const void* at_x, const void* at_w) const {
    const bool permits_tf32 = how.math != CUDNN_FMA_MATH;
    const auto xs = Elements(at_x, format(), product(x.sizes)).factors(permits_tf32);
    const auto ws = Elements(at_w, format(), product(w.sizes)).factors(permits_tf32);
    const std::int64_t pixels = product(y.sizes, 2);
    const std::int64_t taps = product(w.sizes, 2);
    const std::int64_t outputs = w.sizes[0];
    const std::int64_t inputs = w.sizes[1];
    std::vector<double> ys(product(y.sizes));
    for (std::int64_t place = 0; place < y.sizes[0] * pixels; ++place) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const auto offset = source(place % pixels, tap);
        for (std::int64_t k = 0; offset && k < outputs; ++k) {
          const std::int64_t group = k / (outputs / how.groups);
          const auto first = xs.begin() + place / pixels * x.strides[0] + *offset + group * inputs;
          ys[(place * outputs) + k] += std::inner_product(
              first, first + inputs, ws.begin() + (k * taps + tap) * inputs, 0.0);
        }
      }
    }
    return ys;
  }

  // y = alpha * conv(x, w) + beta * z + bias
  cudnnStatus_t launch(cudnnHandle_t handle, cudnnConvolutionFwdAlgo_t algorithm, void* scratch,
                       std::size_t scratch_bytes, const void* at_alpha, const void* at_x,
                       const void* at_w, const void* at_beta, const void* at_z, const void* at_bias,
                       void* at_y) const {
    const Use use(handle);
    if (check() != CUDNN_STATUS_SUCCESS) return check();
    if (!workspace(algorithm)) return CUDNN_STATUS_NOT_SUPPORTED;
    if (scratch_bytes < *workspace(algorithm) || at_y == at_x) return CUDNN_STATUS_BAD_PARAM;
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_FFT) fault("an FFT does not keep a NaN in place");
    for (const void* address :
         std::array<const void*, 6>{scratch, at_x, at_w, at_z, at_bias, at_y}) {
      if (!is_aligned(address, kAlignment)) return CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER;
    }
    const double alpha = scale_at(at_alpha, format() == Format::f64);
    const double beta = scale_at(at_beta, format() == Format::f64);
    const CUresult result = enqueue(handle->stream, [=, *this] {
      use_workspace(scratch, scratch_bytes);
      const std::vector<double> ys = sums(at_x, at_w);
      const Elements zs(at_z, format(), ys.size());
      const Elements out(at_y, format(), ys.size());
      const auto bias = at_bias != nullptr ? Elements(at_bias, format(), y.sizes[1]).factors(false)
                                           : std::vector<double>(y.sizes[1]);
      for (std::size_t i = 0; i < ys.size(); ++i) {
        out.set(i, (alpha * ys[i]) + (beta != 0 ? beta * zs.get(i) : 0) + bias[i % bias.size()]);
      }
    });
    return result == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
  }
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudnnGetErrorString(cudnnStatus_t status) {
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_BAD_PARAM) return "CUDNN_STATUS_BAD_PARAM";
  if (category == CUDNN_STATUS_NOT_SUPPORTED) return "CUDNN_STATUS_NOT_SUPPORTED";
  return "CUDNN_STATUS_INTERNAL_ERROR";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (is_chosen_to_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  *handle = new cudnnContext{current_context()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  const Use use(handle);
  return assign(__func__, true, handle->stream, stream);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* x) {
  return create(__func__, x);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t x) { return destroy(x); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* w) {
  return create(__func__, w);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t w) { return destroy(w); }

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* how) {
  return create(__func__, how);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t how) {
  return destroy(how);
}
cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* activation) {
  return create(__func__, activation);
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t activation) {
  return destroy(activation);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t x, cudnnDataType_t type, int rank,
                                         const int* sizes, const int* strides) {
  const cudnnTensorStruct value{type, {sizes, sizes + rank}, {strides, strides + rank}};
  return assign(__func__,
                rank >= 4 && at_least(1, sizes, rank) && at_least(1, strides, rank) &&
                    product(value.sizes) <= INT32_MAX,
                *x, value);
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t w, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int* sizes) {
  return assign(__func__, rank >= 4 && at_least(1, sizes, rank), *w,
                {type, format, {sizes, sizes + rank}});
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t how, int rank,
                                              const int* paddings, const int* strides,
                                              const int* dilations, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  return assign(
      __func__,
      at_least(0, paddings, rank) && at_least(1, strides, rank) && at_least(1, dilations, rank),
      *how,
      {{paddings, paddings + rank},
       {strides, strides + rank},
       {dilations, dilations + rank},
       mode,
       compute});
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t how, int groups) {
  return assign(__func__, groups >= 1, how->groups, groups);
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t how, cudnnMathType_t math) {
  return assign(__func__, true, how->math, math);
}

cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                           cudnnActivationMode_t mode, cudnnNanPropagation_t,
                                           double) {
  return assign(__func__, true, activation->mode, mode);
}

// It ranks first what must not be taken, and gives workspaces that suit another math type.
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t how, cudnnTensorDescriptor_t y, int wanted, int* found,
    cudnnConvolutionFwdAlgoPerf_t* ranking) {
  if (is_chosen_to_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  const Use use(handle);
  const Forward forward{*x, *w, *how, *y};
  if (wanted <= 0 || forward.check() == CUDNN_STATUS_BAD_PARAM) return CUDNN_STATUS_BAD_PARAM;
  std::array order{CUDNN_CONVOLUTION_FWD_ALGO_FFT, CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
                   CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                   CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM};
  if (w->sizes[1] % 2 == 0) std::swap(order[2], order[3]);
  *found = std::min(wanted, static_cast<int>(order.size()));
  for (int i = 0; i < *found; ++i) {
    ranking[i] = {};
    ranking[i].algo = order[i];
    ranking[i].status = forward.check();
    ranking[i].determinism = CUDNN_DETERMINISTIC;
    ranking[i].mathType = CUDNN_TENSOR_OP_MATH;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t how, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  if (is_chosen_to_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  const Use use(handle);
  const Forward forward{*x, *w, *how, *y};
  if (forward.check() != CUDNN_STATUS_SUCCESS) return forward.check();
  if (!forward.workspace(algorithm)) return CUDNN_STATUS_NOT_SUPPORTED;
  *bytes = *forward.workspace(algorithm);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* at_x,
                                      cudnnFilterDescriptor_t w, const void* at_w,
                                      cudnnConvolutionDescriptor_t how,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* at_y) {
  if (is_chosen_to_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  return Forward{*x, *w, *how, *y}.launch(handle, algorithm, workspace, workspace_bytes, alpha,
                                          at_x, at_w, beta, at_y, nullptr, at_y);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x, const void* at_x,
    cudnnFilterDescriptor_t w, const void* at_w, cudnnConvolutionDescriptor_t how,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t workspace_bytes, const void* beta,
    cudnnTensorDescriptor_t z, const void* at_z, cudnnTensorDescriptor_t bias, const void* at_bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y, void* at_y) {
  if (is_chosen_to_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  if (at_z == nullptr || at_bias == nullptr || bias->sizes.size() != y->sizes.size()) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  if (activation->mode != CUDNN_ACTIVATION_IDENTITY ||
      algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM || *z != *y ||
      bias->type != y->type || bias->sizes[1] != w->sizes[0] || bias->strides[1] != 1 ||
      product(bias->sizes) != bias->sizes[1]) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  return Forward{*x, *w, *how, *y}.launch(handle, algorithm, workspace, workspace_bytes, alpha,
                                          at_x, at_w, beta, at_z, at_bias, at_y);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
