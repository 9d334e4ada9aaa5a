// The fastest plain write of a buffer: the yardstick, sharing no code with tilefill.
#include <omp.h>
#include <stddef.h>
#include <string.h>
#if defined(__SSE2__)
#include <immintrin.h>
#endif

typedef long long Line __attribute__((vector_size(64)));

static void write_lines(Line* lines, size_t count, int method) {
  const Line value = {1, 2, 3, 4, 5, 6, 7, 8};
  if (method == 0) {
    memset(lines, 1, count * sizeof(Line));
#if defined(__AVX__)
  } else if (method == 1) {
    for (size_t i = 0; i < 2 * count; ++i)
      _mm256_store_si256((__m256i*)lines + i, _mm256_set1_epi32(7));
  } else if (method == 2) {
    for (size_t i = 0; i < 2 * count; ++i)
      _mm256_stream_si256((__m256i*)lines + i, _mm256_set1_epi32(7));
    _mm_sfence();
#endif
  } else {
    for (size_t i = 0; i < count; ++i) lines[i] = value;
  }
}

double seconds_per_write(void* buffer, size_t bytes, int threads, int method, int repeats) {
  const size_t share = bytes / sizeof(Line) / threads;
  double start = 0;
  for (int i = -1; i < repeats; ++i) {
    if (i == 0) start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
    write_lines((Line*)buffer + share * omp_get_thread_num(), share, method);
  }
  return (omp_get_wtime() - start) / repeats;
}
