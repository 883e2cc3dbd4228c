// All of Weft.
#pragma once

#include <weft/autograd.h>
#include <weft/checkpoint.h>
#include <weft/custom_function.h>
#include <weft/device.h>
#include <weft/dtype.h>
#include <weft/error.h>
#include <weft/from_host.h>
#include <weft/functional.h>
#include <weft/guards.h>
#include <weft/io.h>
#include <weft/jit.h>
#include <weft/memory.h>
#include <weft/models.h>
#include <weft/module.h>
#include <weft/nn.h>
#include <weft/ops.h>
#include <weft/optim.h>
#include <weft/pool.h>
#include <weft/random.h>
#include <weft/settings.h>
#include <weft/shape.h>
#include <weft/tensor.h>
#include <weft/transforms.h>
