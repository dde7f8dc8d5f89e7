// Where each sentence's rows lie in a padded or ragged tensor. The shape letters used throughout
// csrc/ are listed in absa_kernels/__init__.py.
#pragma once

#include "arguments.h"

namespace absa {

// Sentence b starts at row b * stride, or straight after sentence b - 1 when ragged. All rows
// outside a sentence are padding.
ABSA_STRUCT(Spans, {
  const int64_t* lengths;  // [sentences]; null when each has `stride` rows
  int64_t sentences;
  int64_t rows;
  int64_t stride;   // -1 when ragged
  int64_t longest;  // an upper bound on the lengths
})

}  // namespace absa
