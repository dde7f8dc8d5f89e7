// The OpenMP runtime that PyTorch loaded, found by name. Linking with -fopenmp would bring the
// compiler's own, and two runtimes fight over the cores.
#pragma once

namespace absa::openmp {

bool found();

// Runs body(data, thread) on up to `threads` of the runtime's threads, the caller's among them.
void parallel(int threads, void (*body)(void* data, int thread), void* data);

}  // namespace absa::openmp
