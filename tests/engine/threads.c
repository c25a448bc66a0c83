/* Two host threads share one memory and one module. Each allocates arrays, runs the kernel `count`
 * on them, whole or with pauses, and frees them. The second always starts one thread too many. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "sim/memory.h"

enum { ROUNDS = 200, BLOCKS = 8, THREADS = 64 };

typedef struct {
  SimMemory *memory;
  SimModule *module;
  int function;
  uint64_t total_address;
  size_t count; /* of the elements of each array */
  size_t right_values, findings;
} Host;

static void launch(Host *host, uint64_t steps) {
  Diag diag;
  Findings findings = {0};
  SimRegion *array = sim_allocate(host->memory, host->count * sizeof(uint32_t), &diag);
  if (!array) return;
  uint64_t params[] = {array->address, host->total_address};
  const LaunchRequest request = {
      .shape = {{BLOCKS, 1, 1}, {THREADS, 1, 1}}, .params = params, .findings = &findings};
  const SimOptions options = {.watchers = checkers_for_errors, .finds_undefined = true};
  SimRun *run = sim_start(host->module, host->function, &request, &options, &diag);
  while (run && sim_advance(run, steps)) continue;
  if (!run || !sim_end(run, &diag)) puts(diag.message);
  for (size_t i = 0; i < host->count; i++) host->right_values += ((uint32_t *)array->data)[i] == i;
  host->findings += findings.list.count;
  findings_free(&findings);
  sim_free(host->memory, array);
}

static void *work(void *host) {
  for (int round = 0; round < ROUNDS; round++)
    launch(host, round % 2 ? SIM_TO_THE_END : round + 1u);
  return NULL;
}

int main(int argc, char **argv) {
  Diag diag;
  uint32_t total = 0;
  PtxModule *ptx = ptx_parse_strictly(argv[argc - 1], strlen(argv[argc - 1]), &diag);
  SimMemory *memory = sim_memory_new(0);
  if (!ptx || !sim_map(memory, &total, sizeof total, &diag)) return puts(diag.message), 1;
  SimModule *module = sim_module_new(memory, ptx, NULL);
  const size_t free_bytes = sim_free_bytes(memory);
  Host hosts[2];
  pthread_t threads[2];
  for (size_t i = 0; i < 2; i++) {
    hosts[i] = (Host){memory, module, ptx_find_function(ptx, "count"), (uintptr_t)&total,
                      .count = (size_t)BLOCKS * THREADS - i};
    pthread_create(&threads[i], NULL, work, &hosts[i]);
  }
  for (size_t i = 0; i < 2; i++) {
    pthread_join(threads[i], NULL);
    printf("%zu right values, %zu findings\n", hosts[i].right_values, hosts[i].findings);
  }
  printf("total %u, %zu bytes lost\n", total, free_bytes - sim_free_bytes(memory));
  sim_module_free(module);
  sim_memory_free(memory);
  ptx_free(ptx);
}
