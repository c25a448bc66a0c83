#include "sim/family.h"

#include <math.h>

#include "base/interrupt.h"
#include "sim/access.h"

Family *family_new(SimRun *root) {
  Family *family = mem_alloc(1, sizeof *family);
  *family = (Family){.root = root, .grid.label = {root->request.name, root->request.shape}};
  root->grid = &family->grid;
  return family;
}

void family_free(Family *family) {
  if (!family) return;
  for (size_t i = 0; i < COUNT_OF(family->texts); i++) {
    SimRegion *text = sim_region_at(family->root->memory, family->texts[i]);
    if (text) sim_free(family->root->memory, text);
  }
  map_free(&family->lasts);
  free(family->errands.items);
  free(family->waiting.items);
  arena_free(&family->arena);
  free(family);
}

/* Queueing */

static const Grid *last_at(const Family *family, uint64_t key) {
  const int number = map_get(&family->lasts, (Span){0}, key);
  return number < 0 ? NULL : &family->errands.items[number]->grid;
}

static Party party_of(const Exec *x, const Op *op, unsigned lane) {
  return (Party){.at = x->run->watched.lines[line_in(x->frame, op)],
                 .has_thread = true,
                 .who = {x->block->number, x->warp->index * WARP_LANES + lane}};
}

Errand *family_queue(Exec *x, const Op *op, unsigned lane, uint64_t stream) {
  Family *family = x->run->family;
  const Party launcher = party_of(x, op, lane);
  const uint64_t own =
      launcher.who.block << 11 | (stream == STREAM_OF_THREAD ? launcher.who.thread + 1 : 0);
  const uint64_t key = stream <= STREAM_OF_THREAD ? ~own : stream;
  Errand *errand = arena_alloc(&family->arena, sizeof *errand);
  *errand = (Errand){.grid = {.label = {.shape = x->run->request.shape, .launched_at = launcher.at},
                              .parent = x->run->grid,
                              .after = {stream == STREAM_OF_ITS_OWN ? NULL : last_at(family, key)},
                              .launcher = launcher.who,
                              .number = ++family->handles,
                              .depth = x->run->grid->depth + 1,
                              .is_tail = stream == STREAM_TAIL},
                     .function = -1};
  map_set(&family->lasts, (Span){0}, key, (int)family->errands.count);
  VEC_PUSH(family->errands, errand);
  announce_sync(x, (Sync){SYNC_LAUNCH, actor_of(x, op, 1u << lane), .child = &errand->grid});
  x->has_changed = x->has_updated = true;
  return errand;
}

void family_record(Exec *x, uint64_t event) {
  Family *family = x->run->family;
  map_set(&family->lasts, (Span){0}, event, (int)family->errands.count - 1);
}

void family_await(Exec *x, uint64_t event, Errand *errand) {
  errand->grid.after[1] = last_at(x->run->family, event);
}

/* Running */

static void line_up(Family *family) {
  for (int takes_tails = 1; takes_tails >= 0; takes_tails--)
    for (size_t i = family->errands.count; i--;)
      if (family->errands.items[i]->grid.is_tail == takes_tails)
        VEC_PUSH(family->waiting, family->errands.items[i]);
  family->errands.count = 0;
  map_free(&family->lasts);
  family->lasts = (Map){0};
}

/* The call was checked when it was made, but its memory may have been freed since. */
static RegionUse *open_rows(Family *family, const Errand *errand, Rows rows, size_t *offset) {
  RegionUse *use = uses_find(&family->root->first_worker, rows.address);
  if (!use || use->is_freed) return NULL;
  *offset = rows.address - use->whole.address;
  return *offset + (errand->rows - 1) * rows.pitch_bytes + errand->row_bytes <= use->bytes ? use
                                                                                           : NULL;
}

static void copy_rows(Family *family, const Errand *errand) {
  size_t to_offset = 0, from_offset = 0;
  RegionUse *to = open_rows(family, errand, errand->to, &to_offset);
  const RegionUse *from =
      errand->from.address ? open_rows(family, errand, errand->from, &from_offset) : NULL;
  if (!to || (errand->from.address && !from)) return;
  SimRun *root = family->root;
  to->is_dirty = true;
  for (uint64_t row = 0; row < errand->rows; row++) {
    const size_t at = to_offset + row * errand->to.pitch_bytes, bytes = errand->row_bytes,
                 source = from_offset + row * errand->from.pitch_bytes;
    if (root->undoes && !undo_save_bytes(&root->first_worker, to, at, bytes))
      return run_starve(root, "what a kernel's copy overwrites");
    if (from)
      memmove(to->data + at, from->data + source, bytes);
    else
      memset(to->data + at, errand->fill, bytes);
    if (to->written && from && from->written)
      memmove(to->written + at, from->written + source, bytes);
    else if (to->written)
      memset(to->written + at, 1, bytes);
  }
}

static void take_findings(SimRun *root, const Grid *grid, Findings *found) {
  VEC_EACH (finding, found->list) {
    if (!finding->first.grid) finding->first.grid = &grid->label;
    if (!finding->second.grid && finding->second.has_thread) finding->second.grid = &grid->label;
    findings_add(root->request.findings, finding);
  }
  findings_free(found);
}

static void run_child(Family *family, const Errand *errand) {
  SimRun *root = family->root;
  const double left_s = root->allowed_s - (clock_seconds() - root->start_s);
  const Watcher *watchers[MAX_WATCHERS] = {0};
  for (int i = 0, count = 0; root->options.watchers[i]; i++)
    if (root->options.watchers[i]->follows_children) watchers[count++] = root->options.watchers[i];
  Findings found = {.sources = root->request.findings->sources};
  const LaunchRequest request = {.name = errand->grid.label.name,
                                 .shape = errand->grid.label.shape,
                                 .params = errand->params,
                                 .timeout_s = isinf(left_s) ? 0 : fmax(left_s, 1e-9),
                                 .console = root->request.console,
                                 .findings = &found};
  const SimOptions options = {.watchers = watchers,
                              .finds_undefined = root->options.finds_undefined,
                              .follows_numbers = root->options.follows_numbers,
                              .is_strict = root->options.is_strict,
                              .has_other_writers = true,
                              .is_uncooperative = true};
  Diag diag;
  SimRun *run =
      run_start(root->module, errand->function, &request, &options, family, &errand->grid, &diag);
  if (run) {
    sim_advance(run, SIM_TO_THE_END);
    if (run->state != RUN_ABANDONED) root->state = run->state;
    if (root->state == RUN_GOING && left_s < 0) root->state = RUN_TIMED_OUT;
  }
  if (!run || !sim_end(run, &diag)) run_abandon(root, &diag);
  take_findings(root, &errand->grid, &found);
}

void family_run(Family *family) {
  for (line_up(family); family->waiting.count && family->root->state == RUN_GOING;
       line_up(family)) {
    const Errand *errand = family->waiting.items[--family->waiting.count];
    if (errand->function >= 0) run_child(family, errand);
    if (errand->rows && errand->row_bytes) copy_rows(family, errand);
  }
}

void family_take_output(Family *family, Text text) {
  SimRun *root = family->root;
  VEC_PUSH(root->outputs, (BlockOutput){root->block_count + family->outputs++, text});
}
