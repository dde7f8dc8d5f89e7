// The part of DLPack 1's C exchange API that reads a tensor without copying or owning it. Its
// layout is a public standard, where that of PyTorch's own structs changes with each release.
#pragma once

#include "python.h"

namespace absa {

struct Tensor {  // DLTensor
  static constexpr int32_t kCpu = 1;

  char* data;
  int32_t device_type, device_index;
  int32_t rank;
  uint32_t dtype;  // its code, bits and lanes
  const int64_t *shape, *strides;
  uint64_t offset;  // in bytes
};

struct Exchange {  // DLPackExchangeAPI
  uint32_t major, minor;
  void *older, *allocate, *to_managed, *from_managed;
  int (*read)(Object*, Tensor*);  // nonzero if it raised; may be null
};

}  // namespace absa
