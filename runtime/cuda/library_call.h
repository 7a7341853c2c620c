// A contraction as cuBLASLt or cuDNN takes it. Plain data, with no CUDA type.
#pragma once

namespace canela::cuda {

struct LibraryCall {};

}  // namespace canela::cuda
