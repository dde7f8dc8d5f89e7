// Rows in which a ReLU has left many zeros, times finite float32 panels. The other products are
// added in the order in which a whole tile adds them, so the sums are the same.
#pragma once

#include "matrix.h"

namespace absa {

constexpr int kSparseGroups = 4;  // that are multiplied together, with two accumulators each

// Whether skipping is the faster way for these contiguous rows, by a sample of them.
bool is_sparse(const Matrix& matrix, const float* rows, int64_t count);

// For the groups [begin, end). `output` starts at group 0.
void multiply_sparse(const Matrix& matrix, const float* rows, int64_t count, int64_t begin,
                     int64_t end, Matrix::Sums output);

}  // namespace absa
