// The names of the kernel IR that this back end uses throughout.
#pragma once

#include "fusion/kernel/indices.h"
#include "fusion/kernel/kernel.h"

namespace canela::cpu {

using fusion::at_zero;
using fusion::Buffer;
using fusion::BufferId;
using fusion::dense_address;
using fusion::Expr;
using fusion::extent_of;
using fusion::joined;
using fusion::KernelProgram;
using fusion::Nest;
using fusion::Stage;
using fusion::Store;
using fusion::trip_count;
using fusion::without;
using ir::Dim;

}  // namespace canela::cpu
