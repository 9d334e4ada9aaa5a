// Every call that depends on the operating system or the compiler.
#pragma once

#include <cstddef>

namespace tilefill::platform {

bool has_avx2();
// A hint inside a spin loop.
void relax();
void advise_huge_pages(void* address, size_t bytes);
// Any of the three may be null.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// PyTorch's OpenMP threads spin for milliseconds after each of its operations, on the cores that
// our own workers would need. Once allowed, `body(context, thread)` runs on them if they are
// spinning now; otherwise the result is false. The first call always runs, to get to know them.
void allow_openmp_team();
bool run_on_spinning_team(void (*body)(void*, int), void* context);

}  // namespace tilefill::platform
