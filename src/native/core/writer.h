// Walks a program's loops on one thread and hands blocks to the row kernels.
#pragma once

#include "core/program.h"

namespace tilefill {

// Rows that a transposition needs together to use the source's cache lines whole.
constexpr Size kTransposedRows = 64;

class Writer {
 public:
  struct Cursor {
    Byte* out;
    const Byte* source;  // null inside padding
    const Byte* constant;
    Size side;  // inside padding: the offset of its constant
    const Byte* factors;

    Cursor at_out(Byte* other) const { return {other, source, constant, side, factors}; }
  };

  // `shuffle` may be null, and `converter` is unless the program has a conversion.
  Writer(const Program& program, const Operands& operands, const Kernels& kernels,
         const Shuffle* shuffle, Converter* converter, bool stream);

  // Index 0 of loop `level`, at the `row`-th combination of the indices of the loops outside it.
  Cursor locate(int level, Size row);
  // Writes indices `first` up to `end` of loop `level`. at.out is the address of index `first`; the
  // other pointers are those of index 0.
  void write(int level, Size first, Size end, const Cursor& at);

 private:
  // Rows that the last loop writes together, with the distance between them in each operand.
  struct Rows {
    Size count, out, source, constant, factors;
  };
  static constexpr Rows kOneRow{1, 0, 0, 0, 0};

  Run next_run(const Loop& loop, Size i, Size end);
  Run packed_run(Size i, Size end);
  Cursor enter(int level, const Cursor& at, Byte* out, Size i, const Run& run);
  void write_vectors(Size first, Size end, const Cursor& at);
  void write_then_copy_borders(int level, Size first, Size end, const Cursor& at);
  void write_run(int level, const Run& run, const Cursor& at);
  void write_rows(Size first, Size end, const Cursor& at, const Rows& rows);
  void write_padding(const Cursor& at, const Byte* constant, Size columns, const Rows& rows);
  void write_repeats(Size first, Size end, const Cursor& at);
  void write_counts(Size first, Size end, const Cursor& at);
  bool has_short_period(int level, Size indices) const;
  bool has_many_runs() const;
  bool is_cheaper_copied(int level) const;
  bool copies_borders(int level, Size first, Size end) const;
  void spread(Byte* out, const Byte* source, Size unit, Size copies) const;

  const Program& program_;
  const Operands& operands_;
  const Kernels& kernels_;
  const Shuffle* shuffle_;
  Converter* converter_;
  const bool stream_;
  const int last_;
  const Loop* loops_;
  CountCursor counts_cursor_;
  Size packed_item_ = 0;  // that of the latest run of a Packed loop
  // In a batch: the loops, fitted to the current item. Other calls do not pay to initialise them.
  union {
    Loop item_loops_[kMaxLoops];
  };
};

}  // namespace tilefill
