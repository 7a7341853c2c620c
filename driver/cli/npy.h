// NumPy's .npy files. bfloat16 is stored as uint16, as Paddle does it.
#pragma once

#include <filesystem>

#include "canela/tensor.h"

namespace canela::cli {

Tensor read_npy(const std::filesystem::path& path);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace canela::cli
