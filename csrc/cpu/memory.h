// Scratch memory, and what an entry point does when there is none.
#pragma once

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>

namespace absa {

// Asks for huge pages under memory that is about to be filled. Where the system leaves that to
// programs, faulting in a long batch's buffers 4 KB at a time takes as long as computing them.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHuge = 2 << 20;
  if (!data || bytes < int64_t{2 * kHuge}) return;
  const uintptr_t first = (reinterpret_cast<uintptr_t>(data) + kHuge - 1) / kHuge * kHuge;
  const uintptr_t end = (reinterpret_cast<uintptr_t>(data) + bytes) / kHuge * kHuge;
  madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

// Uninitialised floats on a cache-line boundary. Growing discards the contents.
class Buffer {
 public:
  float* reserve(int64_t count) {
    if (count > capacity_) {
      release();
      data_.reset(static_cast<float*>(::operator new(count * sizeof(float), kAlignment)));
      capacity_ = count;
      prefer_huge_pages(data_.get(), count * sizeof(float));
    }
    return data_.get();
  }

  void release() { data_.reset(), capacity_ = 0; }
  int64_t capacity() const { return capacity_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(float* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<float, Free> data_;
  int64_t capacity_ = 0;
};

// One of the calling thread's buffers, for one call. Up to 32 MB of it is kept for the next, since
// faulting in fresh pages can take longer than a kernel does.
template <class Purpose>
class Kept {
 public:
  explicit Kept(int64_t count) : data(buffer().reserve(count)) {}
  Kept(const Kept&) = delete;
  ~Kept() {
    if (buffer().capacity() > (8 << 20)) buffer().release();
  }

  float* const data;

 private:
  static Buffer& buffer() {
    static thread_local Buffer buffer;
    return buffer;
  }
};

using Scratch = Kept<struct WithinAStage>;
using Handover = Kept<struct BetweenStages>;

// What every kernel's entry point returns.
enum Result : int { kSuccess, kOutOfMemory, kStale };

template <class Body>
Result guarded(Body body) noexcept {
  try {
    body();
    return kSuccess;
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::length_error&) {
    return kOutOfMemory;
  }
}

}  // namespace absa
