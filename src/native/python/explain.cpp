// Collects what this thread's calls report, for tilefill.explain.
#include <utility>

#include "core/report.h"
#include "core/scratch.h"
#include "python/bindings.h"

namespace tilefill {
namespace {

nb::list report_of(nb::handle function) {
  struct Listening {
    Report report;
    Report* const outer = std::exchange(thread_scratch().report, &report);
    ~Listening() { thread_scratch().report = outer; }
  } listening;
  call(function);
  nb::list lines;
  for (const std::string& line : listening.report.lines()) lines.append(line.c_str());
  return lines;
}

void report(const char* line) {
  if (Report* report = thread_scratch().report) report->add([=] { return line; });
}

}  // namespace

void bind_explain(nb::module_& module) {
  module.def("report_of", report_of);
  module.def("report", report);
}

}  // namespace tilefill
