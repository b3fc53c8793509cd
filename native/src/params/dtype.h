// Written by native/tools/generate_params.py from tunery/native/params/dtype.py. Do not edit.
// clang-format off
#pragma once

namespace tunery {

enum class DType { f32, bf16, f16, s32, s8, u8 };
constexpr const char* member_names(DType) { return "f32 bf16 f16 s32 s8 u8"; }

}  // namespace tunery
