// c = a b, for a of M x K and b of K x N. Compiled for a register tile of ROWS by VECTORS.
#include <string.h>

enum { LANES = __BIGGEST_ALIGNMENT__ / sizeof(float), COLUMNS = VECTORS * LANES };
typedef float vector __attribute__((vector_size(4 * LANES)));

static float packed[K * N] __attribute__((aligned(64)));

static void tile(const float *a, const float *b, long b_stride, float *c, long depth, int is_first) {
  vector sums[ROWS][VECTORS];
  for (int r = 0; r < ROWS; r++)
    for (int v = 0; v < VECTORS; v++) sums[r][v] = is_first ? (vector){0} : ((vector *)(c + r * N))[v];
  for (long p = 0; p < depth; p++)
    for (int r = 0; r < ROWS; r++)
      for (int v = 0; v < VECTORS; v++) sums[r][v] += a[r * K + p] * ((const vector *)(b + p * b_stride))[v];
  for (int r = 0; r < ROWS; r++)
    for (int v = 0; v < VECTORS; v++) ((vector *)(c + r * N))[v] = sums[r][v];
}

void kernel(const float *a, const float *b, float *c, long mc, long nc, long kc, long rows_inside, long pack) {
  for (long jc = 0; jc < N; jc += nc)
    for (long pc = 0; pc < K; pc += kc) {
      const float *block = b + pc * N + jc;
      for (long j = 0; pack && j < nc; j += COLUMNS)
        for (long p = 0; p < kc; p++) memcpy(packed + j * kc + p * COLUMNS, block + p * N + j, 4 * COLUMNS);
      long down = mc / ROWS, across = nc / COLUMNS;
      for (long ic = 0; ic < M; ic += mc)
        for (long outer = 0; outer < (rows_inside ? across : down); outer++)
          for (long inner = 0; inner < (rows_inside ? down : across); inner++) {
            long i = ic + ROWS * (rows_inside ? inner : outer), j = COLUMNS * (rows_inside ? outer : inner);
            tile(a + i * K + pc, pack ? packed + j * kc : block + j, pack ? COLUMNS : N, c + i * N + jc + j, kc, !pc);
          }
    }
}
