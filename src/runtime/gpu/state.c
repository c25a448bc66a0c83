#include "runtime/gpu/state.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "runtime/gpu/calling.h"
#include "runtime/gpu/spaces.h"
#include "runtime/launch_report.h"

/* Far more launches are remembered than a GPU queues, and a fault is collected long before its launch goes. */
enum { REMEMBERED = 1 << 16, COLLECTED_EVERY = 1 << 12 };
#define GRAPH_TAG ((uint32_t)1 << 31)
/* A launch that has faulted gets this long to end, so that its finding counts all of its threads. */
enum { PATIENCE_S = 1, EXIT_PATIENCE_S = 10 };
#define LOOK_S 0.25
/* A table stays where it is until this many times its size has been written after it. */
enum { TABLE_ROOM_RATIO = 16, LEAST_TABLE_ROOM_BYTES = 1 << 20 };

typedef struct {
  Tagged *slots[REMEMBERED];
  uint32_t count;
} Ring;

static struct {
  DeviceState *device;
  volatile uint32_t *signal; /* mapped; the word after it is 1 */
  char *table_room;
  size_t table_room_bytes, table_used_bytes, table_bytes;
  Extent *table;
  uint64_t table_generation;
  bool is_lenient;
} on_gpu;

static struct {
  Ring rings[2]; /* by whether they are graphs' */
  int captures;
  pid_t process; /* once there has been a state */
  sem_t stop_request;
  Call interrupted, printer;
  bool has_stopped_kernel;
} state;

/* Captures */

void state_count_captures(int change) { state.captures = MAX(state.captures + change, 0); }

bool state_has_captures(void) { return state.captures; }

bool state_is_capturing(cudaStream_t stream) {
  enum cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (!stream && streams_are_per_thread()) stream = cudaStreamPerThread;
  return state.captures && nvidia_succeeds(REAL(cudaStreamIsCapturing)(stream, &status)) && status;
}

/* Launches */

static void collect(bool waits);

void state_remember(Tagged *tagged, bool is_graphs) {
  Ring *ring = &state.rings[is_graphs];
  if (++ring->count == GRAPH_TAG) ring->count = 1;
  if (ring->count % COLLECTED_EVERY == 0) collect(true);
  Tagged **slot = &ring->slots[ring->count % REMEMBERED];
  /* A kernel's latest stands in for those that are forgotten. */
  if (*slot && (*slot)->launch->kernel->latest != *slot) free((*slot)->launch), free(*slot);
  tagged->tag = ring->count | (is_graphs ? GRAPH_TAG : 0);
  *slot = tagged->launch->kernel->latest = tagged;
}

Tagged *state_recall(uint32_t tag) {
  Tagged *tagged = state.rings[tag >= GRAPH_TAG].slots[tag % REMEMBERED];
  return tagged && tagged->tag == tag ? tagged : NULL;
}

void state_note_printer(Call call) { state.printer = call; }

/* Findings */

/* The guard knows only bounds. The host knows whose they are, and what has been freed. */
static void complete(const LaunchRequest *request, const FaultRecord *record, Finding *finding) {
  uint64_t full_heap_tag = 0;
  if (finding->cause == CAUSE_NULL && !finding->has_array && modules_allocate())
    nvidia_copy(&full_heap_tag, &on_gpu.device->header.full_heap_tag, sizeof full_heap_tag);
  if (full_heap_tag == record->tag) finding->cause = CAUSE_FULL_HEAP;
  if (full_heap_tag == record->tag || !finding->has_offset || finding->array.space != SPACE_GLOBAL)
    return;
  const int param = launch_report_named_param(finding);
  const uint64_t base = param >= 0            ? request->arrays[param].address
                        : finding->array.name ? 0
                                              : record->base;
  if (finding->array.bytes) finding->array.region = base;
  if (finding->array.bytes || finding->cause == CAUSE_NULL || finding->cause == CAUSE_MISALIGNED)
    return;
  const uint64_t address = base + (uint64_t)finding->offset_bytes;
  const Allocation *allocation = allocations_near(base ? base : address);
  finding->cause = allocation && !allocation->is_live ? CAUSE_FREED : CAUSE_WILD;
  finding->offset_bytes += (int64_t)base, finding->least_offset_bytes += (int64_t)base,
      finding->greatest_offset_bytes += (int64_t)base;
  finding->has_array = false;
  finding->array = (ArrayLabel){0};
}

static void find(const Tagged *tagged, size_t number, const FaultRecord *record, Findings *out) {
  const Kernel *kernel = tagged->launch->kernel;
  const GuardedKernel *twin = state_twin(kernel);
  ArrayArgument arrays[kernel->source->header.param_count + 1];
  memcpy(arrays, kernel->arrays, (size_t)kernel->source->header.param_count * sizeof *arrays);
  for (size_t i = 0; i < twin->pointers.count; i++) {
    ArrayArgument *array = &arrays[twin->pointers.items[i].param];
    array->address = tagged->bounds[i].address, array->label.bytes = tagged->bounds[i].bytes;
  }
  Findings own = {.sources = out->sources};
  const LaunchRequest request = {
      .shape = tagged->launch->shape, .arrays = arrays, .findings = &own};
  records_add_finding(kernel->module->guard, twin, &request, number, *record);
  VEC_EACH (finding, own.list) complete(&request, record, finding), findings_add(out, finding);
  findings_free(&own);
}

/* Returns whether any finding of that launch is new. With `tells` it sends them, and strikes its records out. */
static bool report_launch(FaultRecord *records, size_t first, bool tells) {
  const uint32_t tag = records[first].tag;
  const Tagged *tagged = state_recall(tag);
  if (!tagged) tagged = modules_guess_launch(tag, first);
  Findings findings = {.sources = tagged ? &tagged->launch->kernel->module->sources : NULL};
  uint32_t others = 0;
  for (size_t i = first; i < 2 * MAX_SITES; i++) {
    if (records[i].tag != tag) continue;
    if (tagged && records[i].count) find(tagged, i, &records[i], &findings);
    others = MAX(others, records[i].others);
    if (tells) records[i].tag = 0;
  }
  if (!tagged) return false;
  findings_sort(&findings);
  bool has_news = false;
  VEC_EACH (finding, findings.list) has_news |= launch_report_is_new(tagged->launch, finding);
  Text snapshot = {0};
  if (tells && has_news) backups_describe(&snapshot, tagged);
  for (size_t i = 0; tells && i < findings.list.count; i++) {
    const Finding *finding = &findings.list.items[i];
    const int id = launch_report_finding(tagged->launch, finding, &snapshot);
    for (uint32_t k = 0; k < others; k++) report_repeat(id);
    state.has_stopped_kernel |= finding_kind(finding) == FINDING_TIMEOUT;
  }
  free(snapshot.data);
  findings_free(&findings);
  return has_news;
}

/* The record of the earliest launch that has one, or the end. */
static size_t earliest(const FaultRecord *records) {
  size_t found = 2 * MAX_SITES;
  for (size_t i = 0; i < 2 * MAX_SITES; i++)
    if (records[i].tag && (found == 2 * MAX_SITES || records[i].tag < records[found].tag))
      found = i;
  return found;
}

static void collect(bool waits) {
  static FaultRecord records[2 * MAX_SITES];
  static bool is_collecting;
  if (!on_gpu.signal || !*on_gpu.signal || is_collecting) return;
  is_collecting = true;
  *on_gpu.signal = 0;
  bool ok = nvidia_copy(records, on_gpu.device->records, sizeof records), has_news = false;
  for (size_t i = 0; ok && waits && !has_news && i < COUNT_OF(records); i++)
    has_news = records[i].tag && report_launch(records, i, false);
  /* Waiting for the whole device would spoil a capture. */
  if (has_news && !state.captures)
    nvidia_wait(PATIENCE_S), ok = nvidia_copy(records, on_gpu.device->records, sizeof records);
  for (size_t i = 0; ok && i < COUNT_OF(records); i++)
    if (records[i].tag)
      nvidia_copy(&on_gpu.device->records[i / 2][i % 2], &(FaultRecord){0}, sizeof *records);
  if (ok) nvidia_copy(&on_gpu.device->header.faulted_tag, &(uint32_t){0}, sizeof(uint32_t));
  for (size_t first; ok && (first = earliest(records)) < COUNT_OF(records);)
    report_launch(records, first, true);
  is_collecting = false;
}

void state_collect(void) {
  state.printer = (Call){0};
  collect(true);
}

void gpu_conclude(void) { collect(false); }

/* The end */

void state_yield_to_stop(void) {
  while (interrupt_pending()) calls_sleep(1);
}

/* NVIDIA's runtime is still there, as it is not once this library's destructor runs. */
static void at_exit(void) {
  if (getpid() != state.process) return;
  LOCKED("exit");
  for (double waited_s = 0;
       on_gpu.device && !state.captures && waited_s < EXIT_PATIENCE_S && !nvidia_wait(LOOK_S);
       waited_s += LOOK_S)
    state_yield_to_stop();
  if (state.printer.name) launch_report_lost_output(state.printer);
  collect(false);
  if (report_settings()->keeps_arguments) report_finish(true);
  on_gpu.signal = NULL;
}

static void *stop_when_asked(void *unused) {
  while (sem_wait(&state.stop_request)) continue;
  LOCKED(NULL);
  if (on_gpu.signal && nvidia_copy(&on_gpu.device->header.stop, (const void *)(on_gpu.signal + 1),
                                   sizeof(uint32_t))) {
    nvidia_wait(PATIENCE_S);
    collect(false);
  }
  if (!state.has_stopped_kernel) signals_report_stop(state.interrupted);
  signals_end_stopped();
  return unused;
}

bool gpu_stop(Call interrupted) {
  state.interrupted = interrupted;
  return state.process == getpid() && !sem_post(&state.stop_request);
}

/* Signals must find the program's own threads. */
static void start_watching(void) {
  sigset_t all, before;
  pthread_t thread;
  sem_init(&state.stop_request, 0, 0);
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (!pthread_create(&thread, NULL, stop_when_asked, NULL)) state.process = getpid();
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  atexit(at_exit);
}

/* The state */

uint64_t state_prepare(void) {
  if (on_gpu.device) return (uintptr_t)on_gpu.device;
  RELAXED;
  void *memory = NULL, *mapped = NULL;
  int reaches_host = 0;
  if (!nvidia_succeeds(REAL(cudaMalloc)(&memory, sizeof(DeviceState))) ||
      !nvidia_succeeds(REAL(cudaHostAlloc)(&mapped, 2 * sizeof(uint32_t), cudaHostAllocMapped)))
    return 0;
  DeviceState *first = mem_alloc(1, sizeof *first);
  first->header.signal_address = (uintptr_t)mapped;
  memcpy(mapped, (uint32_t[]){0, 1}, 2 * sizeof(uint32_t));
  if (nvidia_copy(memory, first, sizeof *first)) on_gpu.device = memory, on_gpu.signal = mapped;
  free(first);
  /* On such a system a kernel may use any of the host's memory. */
  if (nvidia_succeeds(
          REAL(cudaDeviceGetAttribute)(&reaches_host, cudaDevAttrPageableMemoryAccess, 0)) &&
      reaches_host)
    spaces_expect_unknown();
  if (!state.process) start_watching();
  return (uintptr_t)on_gpu.device;
}

bool state_is_asleep(void) { return !on_gpu.device; }

void state_reset(void) {
  free(on_gpu.table);
  memset(&on_gpu, 0, sizeof on_gpu);
  state.captures = 0;
  backups_reset();
  modules_reset();
}

/* Kernels may be searching the old table, so the new one goes elsewhere, and then one word changes. */
static bool send_table(const Extent *table, size_t bytes) {
  if (on_gpu.table_room_bytes < TABLE_ROOM_RATIO * bytes) {
    RELAXED;
    const size_t room_bytes = MAX(2 * TABLE_ROOM_RATIO * bytes, LEAST_TABLE_ROOM_BYTES);
    void *room;
    if (!nvidia_succeeds(REAL(cudaMalloc)(&room, room_bytes))) return false;
    on_gpu.table_room = room, on_gpu.table_room_bytes = room_bytes, on_gpu.table_used_bytes = 0;
  }
  if (on_gpu.table_used_bytes + bytes > on_gpu.table_room_bytes) on_gpu.table_used_bytes = 0;
  char *place = on_gpu.table_room + on_gpu.table_used_bytes;
  on_gpu.table_used_bytes += ROUND_UP(bytes, 128);
  const uint64_t words[] = {(uintptr_t)place, gpu_has_unknown_memory() ? UNBOUNDED_BYTES : 0};
  return nvidia_copy(place, table, bytes) &&
         nvidia_copy(&on_gpu.device->header.table_address, words, sizeof words);
}

void state_update_table(void) {
  if (!state_prepare() || (on_gpu.table && on_gpu.table_generation == spaces_generation())) return;
  size_t count;
  Extent *table = spaces_list(&count);
  const size_t bytes = words_finish_table(table, count);
  const bool is_same = on_gpu.table && bytes == on_gpu.table_bytes &&
                       !memcmp(table, on_gpu.table, bytes) &&
                       on_gpu.is_lenient == gpu_has_unknown_memory();
  if (!is_same && !send_table(table, bytes))
    calls_refuse("the GPU has no room for the guard's table of allocations");
  free(on_gpu.table);
  on_gpu.table = table, on_gpu.table_bytes = bytes, on_gpu.table_generation = spaces_generation();
  on_gpu.is_lenient = gpu_has_unknown_memory();
}

bool state_is_in_heap(uint64_t address, Extent *heap) {
  uint64_t ends[2];
  if (!modules_allocate() ||
      !nvidia_copy(ends, &on_gpu.device->header.inverted_heap_start, sizeof ends))
    return false;
  *heap = (Extent){~ends[0], ends[1] - ~ends[0]};
  return address >= ~ends[0] && address <= ends[1];
}
