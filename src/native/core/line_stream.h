#pragma once

#include <cstring>

#include "core/scratch.h"

namespace tilefill {

// Gathers short rows in the first-level cache and streams them out as whole lines. Streaming part
// of a line is slower than not streaming at all.
class LineStream {
 public:
  LineStream(const Kernels& kernels, Byte* out)
      : kernels_(kernels),
        begin_(reinterpret_cast<uintptr_t>(out) % kCacheLine),
        end_(begin_),
        line_(out - begin_) {}

  // Room for Scratch::kStageBytes, and where in the output they will go.
  Byte* free_space() { return buffer_ + end_; }
  const Byte* place() const { return line_ + end_; }

  void commit(Size bytes) {
    end_ += bytes;
    const Size whole = end_ & -kCacheLine;
    if (whole == 0) return;
    const Size head = begin_ ? kCacheLine : 0;
    if (head) std::memcpy(line_ + begin_, buffer_ + begin_, head - begin_);
    kernels_.stream_lines(line_ + head, buffer_ + head, whole - head);
    std::memcpy(buffer_, buffer_ + whole, kCacheLine);
    line_ += whole;
    begin_ = 0;
    end_ -= whole;
  }

  void finish() { std::memcpy(line_ + begin_, buffer_ + begin_, end_ - begin_); }

 private:
  const Kernels& kernels_;
  Size begin_, end_;
  Byte* line_;  // where buffer_[0] belongs
  Byte* const buffer_ = thread_scratch().lines;
};

}  // namespace tilefill
