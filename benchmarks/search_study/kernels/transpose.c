// out = the transpose of in, which is M x N. Compiled for square tiles of TILE, which are turned in registers.
#include <string.h>

typedef float vector __attribute__((vector_size(4 * TILE), aligned(4)));
typedef int indices __attribute__((vector_size(4 * TILE)));

static float staged[N * (M + 16)] __attribute__((aligned(64)));

static void tile(const float *in, float *out, long out_stride) {
  vector rows[TILE], next[TILE];
  indices zip;
  for (int i = 0; i < TILE; i++) rows[i] = *(const vector *)(in + i * N), zip[i] = i / 2 + i % 2 * TILE;
  for (int round = 1; round < TILE; round *= 2) {
    for (int i = 0; i < TILE; i++) next[i] = __builtin_shuffle(rows[i / 2], rows[(i + TILE) / 2], zip + i % 2 * TILE / 2);
    for (int i = 0; i < TILE; i++) rows[i] = next[i];
  }
  for (int i = 0; i < TILE; i++) *(vector *)(out + i * out_stride) = rows[i];
}

void kernel(const float *in, float *out, long block_m, long block_n, long blocks_down, long tiles_down, long stage,
            long prefetch) {
  long blocks_m = M / block_m, blocks_n = N / block_n, stride = stage ? block_m + 16 : M;
  for (long block = 0; block < blocks_m * blocks_n; block++) {
    long i0 = block_m * (blocks_down ? block % blocks_m : block / blocks_n);
    long j0 = block_n * (blocks_down ? block / blocks_m : block % blocks_n);
    float *to = stage ? staged : out + j0 * M + i0;
    for (long outer = 0; outer < (tiles_down ? block_n : block_m); outer += TILE)
      for (long inner = 0; inner < (tiles_down ? block_m : block_n); inner += TILE) {
        long i = tiles_down ? inner : outer, j = tiles_down ? outer : inner;
        for (int r = 0; prefetch && r < TILE; r++) __builtin_prefetch(to + (j + r) * stride + i + 16 * prefetch, 1);
        tile(in + (i0 + i) * N + j0 + j, to + j * stride + i, stride);
      }
    for (long j = 0; stage && j < block_n; j++) memcpy(out + (j0 + j) * M + i0, staged + j * stride, 4 * block_m);
  }
}
