// The whole public API.
#pragma once

#include "canela/builder.h"
#include "canela/device.h"
#include "canela/dtype.h"
#include "canela/error.h"
#include "canela/executable.h"
#include "canela/ops.gen.h"
#include "canela/program.h"
#include "canela/resources.h"
#include "canela/size.h"
#include "canela/tensor.h"
