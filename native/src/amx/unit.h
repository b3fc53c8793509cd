// AMX's tile instructions, and a model of them for processors without it. Kernels are templates over either.
//
// There are eight tiles of 16 rows of 64 bytes. dot<P, C, A, B> adds to C[m][n] the products of word k of A's row m
// with word n of B's row k, for every k. A word is two bf16 or four bytes.
#pragma once

#include "isa/vec.h"
#include "params/amx.h"

namespace tunery::TUNERY_ISA::amx {

using Product = TileProduct;

constexpr Index kTileRows = 16, kRowBytes = 64, kTileBytes = kTileRows * kRowBytes;

// Assembly, because GCC 12's intrinsics do not tell the optimizer which memory they touch.
struct Hardware {
  static void configure() {
    // Palette 1, then each tile's bytes per row, then its rows.
    alignas(64) static constexpr struct {
      std::uint8_t header[16];
      std::uint16_t bytes[16];
      std::uint8_t rows[16];
    } kShapes{{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }
  static void release() { asm volatile("tilerelease"); }

  template <int T>
  static TUNERY_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" : : "n"(T));
  }
  template <int T>
  static TUNERY_INLINE void load(const char* from, Index pitch) {
    asm volatile("tileloadd (%1,%2), %%tmm%c0" : : "n"(T), "r"(from), "r"(pitch) : "memory");
  }
  // For the operand that passes through L1, so that it does not evict the one that stays.
  template <int T>
  static TUNERY_INLINE void load_passing(const char* from, Index pitch) {
    asm volatile("tileloaddt1 (%1,%2), %%tmm%c0" : : "n"(T), "r"(from), "r"(pitch) : "memory");
  }
  template <int T>
  static TUNERY_INLINE void store(char* to, Index pitch) {
    asm volatile("tilestored %%tmm%c0, (%1,%2)" : : "n"(T), "r"(to), "r"(pitch) : "memory");
  }
  template <Product P, int C, int A, int B>
  static TUNERY_INLINE void dot() {
    if constexpr (P == Product::u8s8)
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(C), "n"(A), "n"(B));
    else if constexpr (P == Product::s8s8)
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(C), "n"(A), "n"(B));
    else
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(C), "n"(A), "n"(B));
  }
};

// Like the hardware, it traps on a thread whose tiles are not configured.
struct Model {
  static void configure();
  static void release();

  template <int T>
  static void zero() {
    zero(T);
  }
  template <int T>
  static void load(const char* from, Index pitch) {
    load(T, from, pitch);
  }
  template <int T>
  static void load_passing(const char* from, Index pitch) {
    load(T, from, pitch);
  }
  template <int T>
  static void store(char* to, Index pitch) {
    store(T, to, pitch);
  }
  template <Product P, int C, int A, int B>
  static void dot() {
    dot(P, C, A, B);
  }

 private:
  static void zero(int tile);
  static void load(int tile, const char* from, Index pitch);
  static void store(int tile, char* to, Index pitch);
  static void dot(Product product, int c, int a, int b);
};

}  // namespace tunery::TUNERY_ISA::amx
