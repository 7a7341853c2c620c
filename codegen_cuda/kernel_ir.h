// The names of the kernel IR that this back end uses throughout.
#pragma once

#include "fusion/kernel/indices.h"
#include "fusion/kernel/kernel.h"

namespace canela::cuda {

using fusion::Buffer;
using fusion::BufferId;
using fusion::dense_address;
using fusion::Expr;
using fusion::ExprPool;
using fusion::extent_of;
using fusion::includes;
using fusion::joined;
using fusion::Kernel;
using fusion::KernelProgram;
using fusion::Nest;
using fusion::Stage;
using fusion::Store;
using fusion::trip_count;
using fusion::without;
using ir::Dim;

}  // namespace canela::cuda
