// The cells that have kernels. Each back end has a struct with the arithmetic of each.
#pragma once

#include "arguments.h"

namespace absa {

// `Cell.kind` in absa_kernels/ops/recurrent/cell.py.
ABSA_ENUM(CellKind, int64_t, kLstm, kGru)

}  // namespace absa
