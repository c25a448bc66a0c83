/* The engine alone: runs the kernel `fill` of some PTX on the host's own array, a step at a time. */
#include <stdio.h>
#include <string.h>

#include "sim/sim.h"

int main(int argc, char **argv) {
  int values[4] = {0}, *params[] = {values}, steps = 1;
  Diag diag = {0};
  Findings findings = {0};
  PtxModule *ptx = ptx_parse_strictly(argv[argc - 1], strlen(argv[argc - 1]), &diag);
  SimMemory *memory = sim_memory_new(0);
  if (!ptx || !sim_map(memory, values, sizeof values, &diag)) return puts(diag.message), 1;
  SimModule *module = sim_module_new(memory, ptx, NULL);
  LaunchRequest request = {
      .shape = {{1, 1, 1}, {6, 1, 1}}, .params = params, .findings = &findings};
  SimOptions options = {.watchers = checkers_for_errors};
  SimRun *run = sim_start(module, ptx_find_function(ptx, "fill"), &request, &options, &diag);
  for (; run && sim_advance(run, 1); steps++)
    printf("line %d: %d, %zu found\n", sim_place(run).at.line, values[3], findings.list.count);
  if (!run || !sim_end(run, &diag)) return puts(diag.message), 1;
  VEC_EACH (f, findings.list)
    printf("%s on line %d at byte %d, by %d threads, in %d steps\n",
           finding_kind_names[finding_kind(f)], f->first.at.line, (int)f->offset_bytes,
           (int)f->count, steps);
  findings_free(&findings), sim_module_free(module), sim_memory_free(memory), ptx_free(ptx);
}
