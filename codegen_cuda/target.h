#pragma once

namespace canela::cuda {

/// What generated code may rely on.
struct Target {
  /// Ten times the major version, plus the minor: 90 for sm_90.
  int architecture = 90;
  bool has_cublaslt = true;
  bool has_cudnn = true;
  bool allow_tf32 = false;
};

}  // namespace canela::cuda
