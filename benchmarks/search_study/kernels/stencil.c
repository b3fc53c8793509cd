// A star of 25 points over Z x Y x X, inside a halo. Compiled for tiles of UNROLL_Z x UNROLL_Y x UNROLL_X vectors.
enum { RADIUS = 4, ROW = X + 2 * RADIUS, PLANE = (Y + 2 * RADIUS) * ROW };
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));

#define AT(offset) (*(const vector *)(centre + (offset)))

static void tile(const float *restrict in, float *restrict out) {
  for (int z = 0; z < UNROLL_Z; z++)
    for (int y = 0; y < UNROLL_Y; y++)
      for (int x = 0; x < UNROLL_X * LANES; x += LANES) {
        const float *centre = in + z * PLANE + y * ROW + x;
        vector sum = AT(0);
        for (int r = 1; r <= RADIUS; r++)
          sum += (AT(r) + AT(-r) + AT(r * ROW) + AT(-r * ROW) + AT(r * PLANE) + AT(-r * PLANE)) * (1.0f / r);
        *(vector *)(out + (z * Y + y) * X + x) = sum;
      }
}

void kernel(const float *in, float *out, long block_z, long block_y, long block_x, long z_inside) {
  in += RADIUS * (PLANE + ROW + 1);
  long deep = block_z / UNROLL_Z, down = block_y / UNROLL_Y;
  for (long z0 = 0; z0 < Z; z0 += block_z)
    for (long y0 = 0; y0 < Y; y0 += block_y)
      for (long x0 = 0; x0 < X; x0 += block_x)
        for (long outer = 0; outer < (z_inside ? down : deep); outer++)
          for (long inner = 0; inner < (z_inside ? deep : down); inner++) {
            long z = z0 + UNROLL_Z * (z_inside ? inner : outer), y = y0 + UNROLL_Y * (z_inside ? outer : inner);
            for (long x = x0; x < x0 + block_x; x += UNROLL_X * LANES)
              tile(in + z * PLANE + y * ROW + x, out + (z * Y + y) * X + x);
          }
}
