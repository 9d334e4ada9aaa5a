// Walks a program's loops on one thread, and cuts their maps into straight blocks or boxes.
#pragma once

#include "core/program.h"
#include "reorder/engine.h"

namespace tilefill {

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

  struct Table {
    int level;  // one index of this loop is a group
    Shuffle shuffle;
    Bounds bounds;
  };
  struct Range {
    Size first, end;
  };

  // `table` may be null.
  Writer(const Program& program, const Operands& operands, const Kernels& kernels,
         const Table* table, bool stream);

  // Index 0 of loop `level`, at the `row`-th combination of the indices of the loops outside it.
  Cursor locate(int level, Size row);
  // Writes indices `first` up to `end` of loop `level`. at.out is the address of index `first`; the
  // other pointers are those of index 0.
  void write(int level, Size first, Size end, const Cursor& at);
  void write_all();
  // Writes a range of each loop. All but the last Box::kMostAxes - 1 have one index.
  void write_window(const Range* ranges);

 private:
  // Rows that the last loop writes together, with the distance between them in each operand.
  struct Rows {
    Size count, out, source, constant, factors;
  };
  // What a box has of one loop.
  struct Stretch {
    Size size, slope;
  };
  static constexpr Rows kOneRow{1, 0, 0, 0, 0};

  Engine& engine();
  Run next_run(const Loop& loop, Size i, Size end);
  Run packed_run(Size i, Size end);
  Cursor enter(int level, const Cursor& at, Byte* out, Size i, const Run& run);
  void cut_into_boxes(int level, const Range* ranges, Stretch* stretches, const Cursor& at);
  void write_box(const Stretch* stretches, const Cursor& at);
  void write_block(const Block& block, const Byte* factors, Size factor_pitch, Size factor_step);
  void write_shuffled(const Cursor& at, Size groups, const Rows& rows) const;
  void write_vectors(Size first, Size end, const Cursor& at);
  void write_then_copy_borders(int level, Size first, Size end, const Cursor& at);
  void write_run(int level, const Run& run, const Cursor& at);
  void write_rows(Size first, Size end, const Cursor& at, const Rows& rows);
  void write_padding(const Cursor& at, const Byte* constant, Size columns, const Rows& rows);
  void write_repeats(Size first, Size end, const Cursor& at);
  void write_counts(Size first, Size end, const Cursor& at);
  bool fills_first(Size bytes) const;
  bool has_short_period(int level, Size indices) const;
  bool has_many_runs() const;
  bool is_cheaper_copied(int level) const;
  bool copies_borders(int level, Size first, Size end) const;
  void spread(Byte* out, const Byte* source, Size unit, Size copies) const;

  const Program& program_;
  const Operands& operands_;
  const Kernels& kernels_;
  const Table* table_;
  Engine::Owner engine_;  // from its first use
  const bool stream_;
  const int last_;
  const Loop* loops_;
  bool is_filled_ = false;  // the padding is there already
  CountCursor counts_cursor_;
  Size packed_item_ = 0;  // that of the latest run of a Packed loop
  // In a batch: the loops, fitted to the current item. Only a few fit on a small stack.
  static constexpr int kFewLoops = 12;
  Loop* item_loops_ = nullptr;
  Loop few_loops_[kFewLoops];
  std::vector<Loop> many_loops_;
};

}  // namespace tilefill
