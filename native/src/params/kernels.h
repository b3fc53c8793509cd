// Written by native/tools/generate_params.py from tunery/native/params/. Do not edit.
// clang-format off
#pragma once

#include <variant>

#include "params/amx.h"
#include "params/attention.h"
#include "params/binary.h"
#include "params/byte_pairs.h"
#include "params/compressed.h"
#include "params/depthwise.h"
#include "params/depthwise_gradient.h"
#include "params/direct.h"
#include "params/eltwise.h"
#include "params/few_columns.h"
#include "params/gemm.h"
#include "params/gradient.h"
#include "params/group_norm.h"
#include "params/norm.h"
#include "params/pointwise.h"
#include "params/pool.h"
#include "params/quantized_rows.h"
#include "params/reduction.h"
#include "params/softmax.h"
#include "params/winograd.h"

namespace tunery {

struct AnyKernelParams {
  std::variant<
      AmxParams,
      AmxGradientParams,
      AmxWinogradParams,
      AmxPeakParams,
      AttentionPanelsParams,
      AttentionRowsParams,
      RotaryParams,
      AppendParams,
      BinaryParams,
      BytePairsParams,
      CompressedParams,
      QuantizerParams,
      DepthwiseParams,
      DepthwiseGradientParams,
      DirectParams,
      EltwiseParams,
      FewColumnsParams,
      PeakParams,
      DirectGradientParams,
      GroupNormParams,
      LayerNormParams,
      BatchNormParams,
      LrnParams,
      PointwiseParams,
      PoolParams,
      QuantizedRowsParams,
      ReductionParams,
      SoftmaxRowsParams,
      SoftmaxColumnsParams,
      WinogradParams,
      WinogradGradientParams
  > params;
};

constexpr const char* kKernelParamsNames =
    "AmxParams "
    "AmxGradientParams "
    "AmxWinogradParams "
    "AmxPeakParams "
    "AttentionPanelsParams "
    "AttentionRowsParams "
    "RotaryParams "
    "AppendParams "
    "BinaryParams "
    "BytePairsParams "
    "CompressedParams "
    "QuantizerParams "
    "DepthwiseParams "
    "DepthwiseGradientParams "
    "DirectParams "
    "EltwiseParams "
    "FewColumnsParams "
    "PeakParams "
    "DirectGradientParams "
    "GroupNormParams "
    "LayerNormParams "
    "BatchNormParams "
    "LrnParams "
    "PointwiseParams "
    "PoolParams "
    "QuantizedRowsParams "
    "ReductionParams "
    "SoftmaxRowsParams "
    "SoftmaxColumnsParams "
    "WinogradParams "
    "WinogradGradientParams "
    "";

}  // namespace tunery
