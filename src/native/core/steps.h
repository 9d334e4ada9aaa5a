// How a program is written. The choice is made here and nowhere else.
#pragma once

#include <optional>
#include <string>

#include "reorder/shuffle.h"

namespace tilefill {

struct Operands;
struct Program;

enum class Step {
  Runs,      // in the output's order, a block of rows or a shuffle table at a time (runs.cpp)
  Boxes,     // as straight boxes, which the reorder engine cuts into tiles (boxes.cpp)
  Buffered,  // boxes into a buffer, and then runs from there (buffered.cpp)
};

// A table for the loops inside `level`.
struct InnerTable {
  int level;
  ShuffleTable table;
};

// Only with `counts` can the table take in a loop that has them.
std::optional<InnerTable> choose_table(const Program& program, const Counts* counts);
// For a batch, `loops` are the program's, fitted to one item.
Step choose_step(const Program& program, const Loop* loops);
// A batch's strides come with each run. Returns the first item that needs boxes, if there is one.
std::optional<Size> item_for_boxes(const Program& program, const Items& items);

std::string describe_loops(const Program& program);

void write_runs(const Program& program, const Operands& operands, const Schedule& schedule);
// A batch's windows are cut to suit the layout of one `item`.
void write_boxes(const Program& program, const Operands& operands, const Schedule& schedule,
                 Size item = 0);
// False if there was no memory for it. Part of the output may then be written.
bool write_buffered(const Program& program, const Operands& operands, const Schedule& schedule);

}  // namespace tilefill
