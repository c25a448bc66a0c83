/* CUDA's device runtime: what a kernel calls to launch kernels of its own.
 *
 * Each argument of a call is a word and then its tag, and a dim3 takes two words. */
#include "model/h100.h"
#include "sim/access.h"
#include "sim/family.h"

enum { SUCCESS, INVALID_VALUE, NO_MEMORY, INVALID_CONFIGURATION = 9, NO_SUCH_FUNCTION = 98 };
enum { DEFAULT_SHARED_BYTES = 48 << 10, TEXT_BYTES = 40 };
enum { EVENT_WITHOUT_TIMING = 2 };

/* What lies before a buffer of parameters. */
typedef struct {
  _Alignas(64) LaunchShape shape;
  uint64_t function;
} Heading;

/* One lane's call. */
typedef struct {
  Exec *x;
  const Op *op;
  unsigned lane;
} Caller;

typedef uint64_t Service(const Caller *c);

static uint64_t word(const Caller *c, unsigned index) {
  return 2 * index < c->op->in_count ? slot_get(c->x->banks, c->op->in[2 * index], c->lane) : 0;
}

/* Stores a result where the argument at `index` points. */
static uint64_t give(const Caller *c, unsigned index, uint64_t value, unsigned bytes) {
  static const Site WRITE = {
      .kind = ACCESS_WRITE, .is_piece = true, .is_run = true, .used_bytes = UINT32_MAX};
  access_fetch(c->x, actor_of(c->x, c->op, 1u << c->lane), &WRITE, word(c, index), 0, &value, bytes,
               bytes);
  return SUCCESS;
}

/* Errors */

struct LastErrors {
  uint8_t statuses[WARP_LANES];
  uint32_t unseen; /* the lanes whose launch failed, and that have not asked since */
  Actor actor;     /* of the last such launch */
  Diag reason;
};

static uint64_t fail(const Caller *c, unsigned status) {
  Warp *warp = c->x->warp;
  if (!warp->errors) warp->errors = mem_alloc(1, sizeof *warp->errors);
  return warp->errors->statuses[c->lane] = (uint8_t)status;
}

static uint64_t fail_launch(const Caller *c, unsigned status, const Diag *reason) {
  fail(c, status);
  LastErrors *errors = c->x->warp->errors;
  if (errors->unseen && errors->actor.line != line_in(c->x->frame, c->op)) return status;
  if (!errors->unseen) errors->reason = *reason, errors->actor = actor_of(c->x, c->op, 0);
  errors->unseen |= 1u << c->lane;
  return status;
}

void children_conclude(Exec *x, Warp *warp) {
  LastErrors *errors = warp->errors;
  char *text = text_printf("launched a kernel that did not start, and never asked why: %s",
                           errors->reason.message);
  errors->actor.mask = errors->unseen, errors->actor.trail = NULL;
  if (errors->unseen)
    announce_mistake(
        x, &(Mistake){errors->actor, {.cause = CAUSE_INVALID, .text = text}, .is_refusal = true});
  free(text);
  free(errors);
  warp->errors = NULL;
}

static uint64_t peek_error(const Caller *c) {
  LastErrors *errors = c->x->warp->errors;
  if (errors) errors->unseen &= ~(1u << c->lane);
  return errors ? errors->statuses[c->lane] : SUCCESS;
}

static uint64_t take_error(const Caller *c) {
  const uint64_t status = peek_error(c);
  if (status) fail(c, SUCCESS);
  return status;
}

static uint64_t describe_error(const Caller *c, bool in_words) {
  static const char TEXTS[2][6][TEXT_BYTES] = {
      {"cudaSuccess", "cudaErrorInvalidValue", "cudaErrorMemoryAllocation",
       "cudaErrorInvalidConfiguration", "cudaErrorInvalidDeviceFunction",
       "unrecognized error code"},
      {"no error", "invalid argument", "out of memory", "invalid configuration argument",
       "invalid device function", "unrecognized error code"}};
  uint64_t *texts = &c->x->run->family->texts[in_words];
  Diag diag;
  SimRegion *region = *texts ? NULL : sim_allocate(c->x->run->memory, sizeof *TEXTS, &diag);
  if (region) {
    memcpy(region->data, TEXTS[in_words], sizeof *TEXTS);
    sim_mark_written(region, 0, sizeof *TEXTS);
    *texts = region->address;
  }
  const uint32_t status = (uint32_t)word(c, 0);
  const uint64_t nth = status <= NO_MEMORY               ? status
                       : status == INVALID_CONFIGURATION ? 3
                       : status == NO_SUCH_FUNCTION      ? 4
                                                         : 5;
  return *texts ? *texts + nth * TEXT_BYTES : 0;
}

static uint64_t error_name(const Caller *c) { return describe_error(c, false); }
static uint64_t error_string(const Caller *c) { return describe_error(c, true); }

/* Memory */

static uint64_t take_block(const Caller *c, uint64_t bytes) {
  uint64_t address;
  uses_allocate(c->x, &bytes, &address, 1);
  c->x->has_updated = true;
  c->x->run->has_found_heap_full |= !address;
  if (!address) fail(c, NO_MEMORY);
  return address;
}

static uint64_t allocate(const Caller *c) {
  const uint64_t address = take_block(c, word(c, 1));
  give(c, 0, address, sizeof address);
  return address ? SUCCESS : NO_MEMORY;
}

static uint64_t release(const Caller *c) {
  if (!word(c, 0) || uses_free(c->x, word(c, 0))) return SUCCESS;
  announce_mistake(
      c->x,
      &(Mistake){actor_of(c->x, c->op, 1u << c->lane), {.cause = CAUSE_FREE}, .is_refusal = true});
  return fail(c, INVALID_VALUE);
}

static bool holds(const Caller *c, Rows rows, uint64_t row_bytes, uint64_t count,
                  const char *action) {
  const RegionUse *use = uses_find(c->x, rows.address);
  const unsigned __int128 bytes = (unsigned __int128)(count - 1) * rows.pitch_bytes + row_bytes;
  const uint64_t offset = use ? rows.address - use->whole.address : 0;
  return (use && offset <= use->bytes && bytes <= use->bytes - offset) ||
         announce_invalid(
             c->x, c->op, 1u << c->lane,
             "queued a copy or a fill that would %s %llu bytes, where global memory has %llu",
             action, (unsigned long long)bytes,
             (unsigned long long)(use && offset <= use->bytes ? use->bytes - offset : 0));
}

static uint64_t queue_rows(const Caller *c, Errand wanted, bool copies, uint64_t stream) {
  if (!wanted.rows || !wanted.row_bytes) return SUCCESS;
  if (!holds(c, wanted.to, wanted.row_bytes, wanted.rows, "write") ||
      (copies && !holds(c, wanted.from, wanted.row_bytes, wanted.rows, "read")))
    return fail(c, INVALID_VALUE);
  Errand *errand = family_queue(c->x, c->op, c->lane, stream);
  wanted.grid = errand->grid, wanted.function = -1;
  *errand = wanted;
  return SUCCESS;
}

static uint64_t copy(const Caller *c) {
  return queue_rows(
      c,
      (Errand){.to = {word(c, 0), 0}, .from = {word(c, 1), 0}, .row_bytes = word(c, 2), .rows = 1},
      true, word(c, 4));
}

static uint64_t copy_2d(const Caller *c) {
  return queue_rows(c,
                    (Errand){.to = {word(c, 0), word(c, 1)},
                             .from = {word(c, 2), word(c, 3)},
                             .row_bytes = word(c, 4),
                             .rows = word(c, 5)},
                    true, word(c, 7));
}

static uint64_t fill(const Caller *c) {
  return queue_rows(
      c,
      (Errand){
          .to = {word(c, 0), 0}, .fill = (uint8_t)word(c, 1), .row_bytes = word(c, 2), .rows = 1},
      false, word(c, 3));
}

static uint64_t fill_2d(const Caller *c) {
  return queue_rows(c,
                    (Errand){.to = {word(c, 0), word(c, 1)},
                             .fill = (uint8_t)word(c, 2),
                             .row_bytes = word(c, 3),
                             .rows = word(c, 4)},
                    false, word(c, 5));
}

/* Launches */

/* From a kernel and the arguments after it: a grid, a block and the bytes of shared memory. */
static Heading heading_at(const Caller *c, unsigned first) {
  Heading heading = {.function = word(c, 0), .shape.shared_bytes = (uint32_t)word(c, first + 4)};
  for (unsigned i = 0; i < 3; i++) {
    heading.shape.grid[i] = (uint32_t)(word(c, first + i / 2) >> 32 * (i % 2));
    heading.shape.block[i] = (uint32_t)(word(c, first + 2 + i / 2) >> 32 * (i % 2));
  }
  return heading;
}

/* Returns the kernel, or NULL having failed the call. */
static const SimKernel *check_heading(const Caller *c, Heading *heading) {
  SimRun *run = c->x->run;
  const PtxModule *ptx = run->module->ptx;
  const uint64_t id = (heading->function - function_address(0)) / 16;
  Diag why;
  if (id >= ptx->functions.count || !ptx->functions.items[id].is_kernel ||
      !ptx->functions.items[id].is_defined) {
    diag_fail(&why, 0, "the function is no kernel of this module");
    return fail_launch(c, NO_SUCH_FUNCTION, &why), NULL;
  }
  const SimKernel *kernel = module_kernel(run->module, (int)id, NULL, &why);
  if (!kernel) return run_abandon(run, &why), NULL;
  const LaunchShape *shape = &heading->shape;
  const size_t shared_bytes =
      kernel->static_shared_bytes - RESERVED_SHARED_BYTES + shape->shared_bytes;
  const unsigned most = kernel->source->max_threads;
  if (run_check_shape(kernel, &heading->shape, false, &why) &&
      (shape_blocks(shape) || diag_fail(&why, 0, "its grid is empty")) &&
      (!most || shape_threads(shape) <= most ||
       diag_fail(&why, 0, "its __launch_bounds__ allow %u threads; got %u", most,
                 shape_threads(shape))) &&
      (shared_bytes <= DEFAULT_SHARED_BYTES ||
       diag_fail(&why, 0, "a block has at most %d bytes of shared memory; got %zu",
                 DEFAULT_SHARED_BYTES, shared_bytes)))
    return kernel;
  return fail_launch(c, INVALID_CONFIGURATION, &why), NULL;
}

static uint64_t take_buffer(const Caller *c, const Heading *heading, uint64_t bytes) {
  const uint64_t address = take_block(c, sizeof *heading + MIN(bytes, UINT32_MAX));
  const RegionUse *use = address ? uses_find(c->x, address) : NULL;
  if (!use) return 0;
  memcpy(use->data, heading, sizeof *heading);
  return address + sizeof *heading;
}

static uint64_t bare_buffer(const Caller *c) { return take_buffer(c, &(Heading){0}, word(c, 1)); }

static uint64_t headed_buffer(const Caller *c) {
  Heading heading = heading_at(c, 1);
  const SimKernel *kernel = check_heading(c, &heading);
  return kernel ? take_buffer(c, &heading, kernel->source->param_bytes) : 0;
}

static bool check_pointers(const Caller *c, const SimKernel *kernel, const uint8_t *params) {
  const PtxHeader *header = &kernel->source->header;
  for (int i = 0; i < header->param_count; i++) {
    const PtxVariable *param = &c->x->run->module->ptx->variables.items[header->first_param + i];
    uint64_t address = 0;
    if (kernel->is_pointer[i])
      memcpy(&address, params + param->offset_bytes, MIN(param->bytes, sizeof address));
    if (address >> SLOT_SHIFT == SLOT_SHARED || address >> SLOT_SHIFT == SLOT_LOCAL)
      return announce_invalid(
          c->x, c->op, 1u << c->lane,
          "gave a child kernel a pointer to %s memory as argument %d; a child reaches "
          "only global memory",
          address >> SLOT_SHIFT == SLOT_LOCAL ? "local" : "shared", i + 1);
  }
  return true;
}

static uint64_t launch(const Caller *c, Heading heading, uint64_t buffer, uint64_t stream) {
  const SimKernel *kernel = check_heading(c, &heading);
  if (!kernel) return c->x->warp->errors ? c->x->warp->errors->statuses[c->lane] : INVALID_VALUE;
  const RegionUse *use = uses_find(c->x, buffer);
  const size_t bytes = kernel->source->param_bytes;
  if (bytes && (!use || use->bytes < sizeof heading + bytes)) return fail(c, INVALID_VALUE);
  if (bytes && !check_pointers(c, kernel, use->data + sizeof heading)) return SUCCESS;
  Arena *arena = &c->x->run->family->arena;
  Errand *errand = family_queue(c->x, c->op, c->lane, stream);
  errand->function = kernel->entry->id;
  errand->params = arena_alloc(arena, bytes + 1);
  if (bytes) memcpy(errand->params, use->data + sizeof heading, bytes);
  char *name = ptx_demangle(kernel->source->name);
  const char *start = name + (span_starts(span_of(name), "void ") ? strlen("void ") : 0);
  errand->grid.label.name = arena_string(arena, start, strcspn(start + 1, "(") + 1);
  errand->grid.label.shape = heading.shape;
  free(name);
  uses_free(c->x, buffer - sizeof heading);
  return SUCCESS;
}

static uint64_t launch_bare(const Caller *c) {
  return launch(c, heading_at(c, 2), word(c, 1), word(c, 7));
}

static uint64_t launch_headed(const Caller *c) {
  const RegionUse *use = uses_find(c->x, word(c, 0));
  Heading heading;
  if (!use || use->is_freed || use->bytes < sizeof heading) return fail(c, INVALID_VALUE);
  memcpy(&heading, use->data, sizeof heading);
  return launch(c, heading, word(c, 0), word(c, 1));
}

/* Streams and events */

static uint64_t new_handle(const Caller *c) {
  return give(c, 0, FIRST_HANDLE + c->x->run->family->handles++, sizeof(uint64_t));
}

static uint64_t new_event(const Caller *c) {
  return word(c, 1) & EVENT_WITHOUT_TIMING ? new_handle(c) : fail(c, INVALID_VALUE);
}

static uint64_t record(const Caller *c) {
  family_queue(c->x, c->op, c->lane, word(c, 1));
  family_record(c->x, word(c, 0));
  return SUCCESS;
}

static uint64_t await(const Caller *c) {
  family_await(c->x, word(c, 1), family_queue(c->x, c->op, c->lane, word(c, 0)));
  return SUCCESS;
}

/* The device */

static uint64_t succeed(const Caller *c) { return (void)c, SUCCESS; }
static uint64_t give_zero(const Caller *c) { return give(c, 0, 0, sizeof(int)); }
static uint64_t give_one(const Caller *c) { return give(c, 0, 1, sizeof(int)); }

static uint64_t attribute(const Caller *c) {
  const uint32_t which = (uint32_t)word(c, 1);
  if (!which || which >= H100_ATTRIBUTE_COUNT) return fail(c, INVALID_VALUE);
  return give(c, 0, (uint32_t)h100_attributes[which], sizeof(int));
}

static uint64_t limit(const Caller *c) {
  const uint32_t which = (uint32_t)word(c, 1);
  return which < H100_LIMIT_COUNT ? give(c, 0, h100_limits[which], sizeof(size_t))
                                  : fail(c, INVALID_VALUE);
}

/* A name may also end in _ptsz. */
static const struct {
  const char *name;
  Service *service;
} SERVICES[] = {{"GetParameterBufferV2", headed_buffer},
                {"LaunchDeviceV2", launch_headed},
                {"GetParameterBuffer", bare_buffer},
                {"LaunchDevice", launch_bare},
                {"GetLastError", take_error},
                {"PeekAtLastError", peek_error},
                {"GetErrorName", error_name},
                {"GetErrorString", error_string},
                {"StreamCreateWithFlags", new_handle},
                {"StreamDestroy", succeed},
                {"EventCreateWithFlags", new_event},
                {"EventDestroy", succeed},
                {"EventRecord", record},
                {"EventRecordWithFlags", record},
                {"StreamWaitEvent", await},
                {"Malloc", allocate},
                {"Free", release},
                {"MemcpyAsync", copy},
                {"Memcpy2DAsync", copy_2d},
                {"MemsetAsync", fill},
                {"Memset2DAsync", fill_2d},
                {"GetDevice", give_zero},
                {"GetDeviceCount", give_one},
                {"DeviceGetCacheConfig", give_zero},
                {"DeviceGetAttribute", attribute},
                {"DeviceGetLimit", limit}};

int children_find_service(const char *name) {
  if (!span_starts(span_of(name), PTX_DEVICE_RUNTIME)) return -1;
  name += strlen(PTX_DEVICE_RUNTIME);
  for (size_t i = 0; i < COUNT_OF(SERVICES); i++)
    if (span_is((Span){name, strcspn(name, "_")}, SERVICES[i].name)) return (int)i;
  return -1;
}

void exec_service(Exec *x, const Op *op, uint32_t mask) {
  EACH_LANE (lane, mask) {
    slot_set(x->banks, op->out[0], lane, SERVICES[op->constant].service(&(Caller){x, op, lane}));
    slot_set(x->banks, op->out[1], lane, 0);
  }
}
