/// @file
/// Layers, with PyTorch's names, defaults and initial weights. They are made on the CPU in float32,
/// unless an nn::ConstructionGuard says otherwise.
#pragma once

#include <weft/functional.h>
#include <weft/module.h>
#include <weft/nn/activations.h>
#include <weft/nn/attention.h>
#include <weft/nn/basic.h>
#include <weft/nn/conv.h>
#include <weft/nn/copies.h>
#include <weft/nn/hooks.h>
#include <weft/nn/init.h>
#include <weft/nn/losses.h>
#include <weft/nn/norms.h>
#include <weft/nn/pool.h>
#include <weft/nn/quantize.h>
#include <weft/nn/recurrent.h>
#include <weft/nn/sequential.h>
#include <weft/nn/transformer.h>
#include <weft/nn/upsample.h>
