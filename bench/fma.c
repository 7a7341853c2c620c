// Independent multiply-adds on the host's widest vectors, which no matrix product can outrun.

#if defined(__AVX512F__)
enum { kLanes = 16 };
#elif defined(__AVX__)
enum { kLanes = 8 };
#else
enum { kLanes = 4 };
#endif
// Enough to hide a latency of 5 cycles on 2 ports, and few enough for 16 registers.
enum { kChains = 12, kSteps = 20000 };

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

// Returns the number of floating-point operations that it made.
int multiply_add(void) {
  volatile Vector opaque = (Vector){0} + 0.5f;
  const Vector half = opaque;
  Vector chains[kChains];
  for (int chain = 0; chain < kChains; ++chain) chains[chain] = opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (int chain = 0; chain < kChains; ++chain) chains[chain] = chains[chain] * half + half;
  }
  for (int chain = 0; chain < kChains; ++chain) opaque = chains[chain];
  return 2 * kLanes * kChains * kSteps;
}
