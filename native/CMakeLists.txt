cmake_minimum_required(VERSION 3.18)
project(tunery LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(TUNERY_BUILDS all CACHE STRING "all, host, or some of portable,avx2,avx512")
option(TUNERY_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP REQUIRED)

include_directories(src)
add_compile_options(-Wall -Wextra -fno-math-errno)
if(TUNERY_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=undefined)
  add_link_options(-fsanitize=address,undefined)
endif()

# core/ and geometry/ are compiled once, and every other folder once per instruction set, each into its own namespace.
file(GLOB core_sources CONFIGURE_DEPENDS src/core/*.cpp src/geometry/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB amx_sources CONFIGURE_DEPENDS src/amx/*.cpp)
list(REMOVE_ITEM kernel_sources ${core_sources} ${amx_sources})

set(isas portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isas avx2 avx512)
endif()
if(TUNERY_BUILDS STREQUAL host)
  # Of the builds that this processor runs, only the newest.
  file(STRINGS /proc/cpuinfo cpu_flags REGEX "^flags" LIMIT_COUNT 1)
  if(cpu_flags MATCHES " avx512vl")
    set(isas avx512)
  elseif(cpu_flags MATCHES " avx2")
    set(isas avx2)
  else()
    set(isas portable)
  endif()
elseif(NOT TUNERY_BUILDS STREQUAL all)
  string(REPLACE "," "|" wanted "${TUNERY_BUILDS}")
  list(JOIN isas ", " known)
  list(FILTER isas INCLUDE REGEX "^(${wanted})$")
  if(NOT isas)
    message(FATAL_ERROR "TUNERY_BUILDS is all, host, or some of ${known}; not '${TUNERY_BUILDS}'")
  endif()
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC would hoist a step's loads before it allocates registers, and then spill the sums.
  set_source_files_properties(src/gemm/float_tiles.cpp src/gemm/integer_tiles.cpp
                              PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
endif()
set(avx2_flags -mavx2 -mfma -mf16c -mbmi2)
# Skylake and Cascade Lake decode a jump that crosses 32 bytes anew each time, which slows an inner loop by up to 8%.
include(CheckCXXCompilerFlag)
set(aligned_jumps -mbranches-within-32B-boundaries)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  string(PREPEND aligned_jumps -Wa,)
endif()
check_cxx_compiler_flag(${aligned_jumps} can_align_jumps)
if(can_align_jumps)
  list(APPEND avx2_flags ${aligned_jumps})
endif()
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# The linker keeps the first copy of a standard-library template that several objects instantiate. Linking from the
# oldest instruction set to the newest, without link-time optimization, makes that a copy that every caller can run.
foreach(isa IN LISTS isas)
  add_library(${isa} OBJECT ${kernel_sources})
  if(NOT isa STREQUAL portable)
    target_sources(${isa} PRIVATE ${amx_sources})  # Under AVX2 only for the model of its instructions.
  endif()
  target_compile_definitions(${isa} PRIVATE TUNERY_ISA=${isa})
  target_compile_options(${isa} PRIVATE ${${isa}_flags})
  # Parsing these is most of compiling a short file. By default, ccache stores nothing that is compiled with them.
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${isa} PRIVATE <algorithm> <array> <cmath> <memory> <optional> <stdexcept> <string>
                              <vector> $<$<NOT:$<STREQUAL:${isa},portable>>:<immintrin.h$<ANGLE-R>>)
    # A precompiled header forgets the pragmas of isa/intrinsics.h.
    target_compile_options(${isa} PRIVATE -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endif()
endforeach()

pybind11_add_module(_core NO_EXTRAS ${core_sources})
target_link_libraries(_core PRIVATE ${isas} OpenMP::OpenMP_CXX)
install(TARGETS _core DESTINATION tunery/native)
