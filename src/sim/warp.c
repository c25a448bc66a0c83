/* Runs one warp: its paths, their branches and their calls.
 *
 * Of the paths that are ready, the one in the deepest call and then the one furthest behind runs,
 * until it catches up with another and they merge. A path that spins yields to the others. */
#include <assert.h>

#include "base/room.h"
#include "sim/state.h"

/* A slice is this many backward branches. A path that keeps running yields after some number of
 * them even if it is not seen to spin. */
enum { SLICE_FUEL = 64, WARP_SLICES = 256, PATH_SLICES = 16384 };
enum { STACK_ALIGN = 64 };

void warp_banks(const Exec *x, const Path *path, uint8_t *banks[BANK_COUNT]) {
  memcpy(banks, x->banks, sizeof x->banks);
  banks[BANK_FRAME] = path->frame->registers;
}

static bool reserve_stack(Warp *warp, uint32_t mask, size_t from, size_t to) {
  if (to > warp->stack_bytes) {
    const size_t bytes = ROUND_UP(MAX(to, 2 * warp->stack_bytes), STACK_ALIGN);
    const size_t rows = (size_t)2 * WARP_LANES;
    uint8_t *stack = room_has(rows * bytes) ? calloc(1, rows * bytes + OVERREAD_BYTES) : NULL;
    if (!stack) return false;
    for (size_t row = 0; warp->stack && row < rows; row++)
      memcpy(stack + row * bytes, warp->stack + row * warp->stack_bytes, warp->stack_bytes);
    free(warp->stack);
    warp->stack = stack;
    warp->stack_written = stack + WARP_LANES * bytes;
    warp->stack_bytes = bytes;
  }
  EACH_LANE (lane, to > from ? mask : 0) {
    memset(warp->stack + lane * warp->stack_bytes + from, 0, to - from);
    memset(warp->stack_written + lane * warp->stack_bytes + from, 0, to - from);
  }
  return true;
}

/* Ends the launch, and returns NULL, when there is no memory for the stack. */
static Frame *new_frame(Exec *x, const SimFunction *function, Frame *parent, uint32_t mask) {
  const size_t start = parent ? ROUND_UP(parent->local_end, STACK_ALIGN) : 0;
  if (function->local_bytes &&
      !reserve_stack(x->warp, mask, start, start + function->local_bytes)) {
    run_starve(x->run, "the threads' stacks");
    return NULL;
  }
  Frame *frame = x->free_frames[function->id];
  if (frame) {
    x->free_frames[function->id] = frame->parent;
  } else {
    const size_t head_bytes = ROUND_UP(sizeof *frame, UNIT_BYTES);
    frame = mem_aligned(head_bytes + function->frame_bytes);
    frame->registers = memset((uint8_t *)frame + head_bytes, 0, function->frame_bytes);
  }
  *frame = (Frame){
      .function = function,
      .parent = parent,
      .lanes = mask,
      .depth = parent ? parent->depth + 1 : 0,
      .local_start = start,
      .local_end = start + function->local_bytes,
      .serial = parent && !x->run->options.stop ? (uint32_t)(x->warp->calls++ % MAX_SERIAL) + 1 : 0,
      .line = x->run->kernel->kernel_line,
      .trail.place = x->run->kernel->kernel_place,
      .registers = frame->registers};
  return frame;
}

static void leave_frame(Exec *x, Warp *warp, Frame *frame, uint32_t mask) {
  if (frame->lanes &= ~mask) return;
  if (frame->taint) undefined_forget(warp, frame);
  if (frame->scars) numbers_forget(frame);
  frame->parent = x->free_frames[frame->function->id];
  x->free_frames[frame->function->id] = frame;
}

static void leave_frames(Exec *x, Warp *warp, Frame *frame, uint32_t mask) {
  while (frame) {
    Frame *parent = frame->parent;
    leave_frame(x, warp, frame, mask);
    frame = parent;
  }
}

void warp_abandon(Exec *x, Warp *warp) {
  for (int i = 0; i < warp->path_count; i++)
    if (warp->paths[i].mask) leave_frames(x, warp, warp->paths[i].frame, warp->paths[i].mask);
  warp->path_count = 0;
}

void warp_free_frames(Exec *x) {
  for (size_t id = 0; id < x->run->kernel->function_count; id++) {
    while (x->free_frames[id]) {
      Frame *frame = x->free_frames[id];
      x->free_frames[id] = frame->parent;
      free(frame);
    }
  }
}

/* Moves lanes of the current path into a path of their own, and hands over to the scheduler. */
static Path *split(Exec *x, uint32_t mask, const Op *pc, Frame *frame, PathState state) {
  assert(mask && !(mask & ~x->mask));
  x->mask &= ~mask;
  x->limit = NULL;
  Path *path = x->mask || !x->path ? &x->warp->paths[x->warp->path_count++] : x->path;
  *path = (Path){.pc = pc, .frame = frame, .mask = mask, .state = state};
  if (!x->mask) x->path = NULL;
  return path;
}

Path *warp_suspend(Exec *x, uint32_t mask, PathState state) {
  return split(x, mask, x->pc, x->frame, state);
}

/* Lanes that were parted by a spin need not be at one place yet, as they would be on a GPU. */
bool warp_gather(Exec *x, const Op *op, uint32_t mask) {
  if (mask == ALL_LANES) return true;
  Warp *warp = x->warp;
  bool has_company = false, may_come = false;
  for (Path *path = warp->paths; mask == x->mask && path < warp->paths + warp->path_count; path++) {
    if (path == x->path || !path->mask || path->state > PATH_YIELDED) continue;
    if (path->pc == op && path->frame == x->frame) path->state = PATH_READY, has_company = true;
    may_come |= !path->is_parked;
  }
  if (has_company || may_come)
    return split(x, mask, op, x->frame, has_company ? PATH_READY : PATH_YIELDED)->is_parked = true,
                                                                   false;
  announce_mistake(
      x, &(Mistake){actor_of(x, op, mask), {.cause = CAUSE_PARTIAL}, .is_refusal = false});
  return true;
}

void exec_exit(Exec *x, const Op *op, uint32_t mask) {
  (void)op;
  if (x->warp->copies.count) async_flush(x, mask);
  leave_frames(x, x->warp, x->frame, mask);
  x->warp->live &= ~mask;
  x->block->live_warps -= !x->warp->live;
  x->mask &= ~mask;
  x->limit = NULL;
  x->block_has_advanced = true;
}

void warp_fail(Exec *x, const Op *op, uint32_t mask, Finding finding) {
  announce_mistake(x, &(Mistake){actor_of(x, op, mask), finding, .is_refusal = true});
  exec_exit(x, op, mask);
}

void exec_trap(Exec *x, const Op *op, uint32_t mask) {
  warp_fail(x, op, mask, (Finding){.cause = CAUSE_TRAP});
}

void exec_mark(Exec *x, const Op *op, uint32_t mask) {
  x->warp->marked[op->mark] |= mask;
  x->warp->has_marks = true;
}

/* Burns fuel, and when it runs out ends the slice: warp_run decides what follows. */
static void burn(Exec *x, const Op *op) {
  if (--x->fuel > 0) return;
  if (x->path) x->path->loop = op;
  x->limit = NULL;
}

static void jump(Exec *x, const Op *op, uint32_t mask, const Op *target) {
  if (target <= op) burn(x, op);
  if (mask == x->mask) {
    x->pc = target;
    return;
  }
  const Op *loop = x->path ? x->path->loop : NULL;
  if (x->path && target <= op) x->path->loop = NULL;
  split(x, mask, target, x->frame, PATH_READY)->loop = loop;
}

void exec_bra(Exec *x, const Op *op, uint32_t mask) { jump(x, op, mask, op->target); }

static uint32_t lanes_with_value(const Exec *x, Slot slot, uint32_t mask, uint64_t value) {
  return mask & x->lanes->holding(slot_in(x->banks, slot), slot.bits, value ^ slot.negated);
}

void exec_brx(Exec *x, const Op *op, uint32_t mask) {
  for (uint32_t group; mask; mask &= ~group) {
    const uint64_t index = slot_get(x->banks, op->in[0], first_lane(mask));
    group = lanes_with_value(x, op->in[0], mask, index);
    if (index < (uint64_t)op->instr->operands[1].count)
      jump(x, op, group, op->targets[index]);
    else
      warp_fail(x, op, group, (Finding){.cause = CAUSE_JUMP});
  }
}

/* Parameters and results are whole 64-bit slots of a frame. */
static void pass(Exec *x, Frame *to, const Slot *to_slots, const Frame *from,
                 const Slot *from_slots, int count, uint32_t mask) {
  for (int i = 0; i < count; i++) {
    x->lanes->blend(to->registers + to_slots[i].offset_bytes,
                    from->registers + from_slots[i].offset_bytes, 64, mask);
    EACH_LANE (lane, x->warp->tainted_slots && i % 2 == 0 ? mask : 0)
      undefined_copy(x, to, to_slots[i], lane, from, from_slots[i], lane);
    EACH_LANE (lane, (from->scars || to->scars) && i % 2 == 0 ? mask : 0)
      numbers_copy(to, to_slots[i], lane, from, from_slots[i], lane);
  }
}

static Finding overflow(const Frame *frame, size_t more_bytes) {
  return (Finding){
      .cause = CAUSE_STACK_OVERFLOW,
      .stack = {frame ? frame->depth + 1 : 0, (frame ? frame->local_end : 0) + more_bytes}};
}

static void enter(Exec *x, const Op *op, uint32_t mask, const SimFunction *callee) {
  Frame *caller = x->frame;
  const bool fits =
      caller->depth < MAX_CALL_DEPTH && caller->local_end + callee->local_bytes <= MAX_STACK_BYTES;
  Frame *frame = fits ? new_frame(x, callee, caller, mask) : NULL;
  if (!frame) return warp_fail(x, op, mask, overflow(caller, callee->local_bytes));
  frame->call = op;
  frame->line = line_in(caller, op);
  frame->trail = (Trail){op->line ? op->place : caller->trail.place, &caller->trail};
  frame->outer_line = caller->parent ? caller->outer_line : op->outer_line;
  pass(x, frame, callee->params, caller, op->in, MIN(callee->param_count, op->in_count), mask);
  split(x, mask, callee->ops, frame, PATH_READY)->loop = --x->fuel > 0 ? NULL : op;
}

void exec_call(Exec *x, const Op *op, uint32_t mask) {
  if (op->callee) return enter(x, op, mask, op->callee);
  const SimKernel *kernel = x->run->kernel;
  const Slot pointer = op->in[op->in_count - 1];
  for (uint32_t group; mask; mask &= ~group) {
    const uint64_t address = slot_get(x->banks, pointer, first_lane(mask)),
                   id = (address - function_address(0)) / 16;
    group = lanes_with_value(x, pointer, mask, address);
    const SimFunction *callee = id < kernel->function_count && address == function_address((int)id)
                                    ? &kernel->functions[id]
                                    : NULL;
    if (callee && callee->ops && callee != kernel->entry &&
        callee->param_count == op->in_count - 1 && callee->result_count == op->out_count)
      enter(x, op, group, callee);
    else
      warp_fail(x, op, group, (Finding){.cause = CAUSE_CALL});
  }
}

void exec_ret(Exec *x, const Op *op, uint32_t mask) {
  Frame *frame = x->frame;
  if (!frame->parent) return exec_exit(x, op, mask);
  const Op *call = frame->call;
  pass(x, frame->parent, call->out, frame, frame->function->results,
       MIN(frame->function->result_count, call->out_count), mask);
  if (x->follows_numbers && frame->function->maths_name) numbers_return(x, frame, mask);
  split(x, mask, call + 1, frame->parent, PATH_READY);
  leave_frame(x, x->warp, frame, mask);
}

/* Every lane gets the room that the greediest asks for. */
void exec_alloca(Exec *x, const Op *op, uint32_t mask) {
  uint64_t bytes = 0;
  EACH_LANE (lane, mask)
    bytes = MAX(bytes, MIN(slot_get(x->banks, op->in[0], lane), MAX_STACK_BYTES + 1));
  const size_t start = ROUND_UP(x->frame->local_end, STACK_ALIGN);
  if (start + bytes > MAX_STACK_BYTES) return warp_fail(x, op, mask, overflow(x->frame, bytes));
  if (reserve_stack(x->warp, mask, start, start + bytes))
    x->frame->local_end = start + bytes;
  else
    run_starve(x->run, "the threads' stacks");
  slot_fill(x, x->banks, op->out[0], frame_stack_address(x->frame) + start, mask);
}

void exec_stack_save(Exec *x, const Op *op, uint32_t mask) {
  slot_fill(x, x->banks, op->out[0], x->frame->local_end, mask);
}

/* The frame's other lanes may still need what they have. */
void exec_stack_restore(Exec *x, const Op *op, uint32_t mask) {
  Frame *frame = x->frame;
  uint64_t end = frame->local_start + frame->function->local_bytes;
  EACH_LANE (lane, mask) end = MAX(end, slot_get(x->banks, op->in[0], lane));
  if (mask == frame->lanes) frame->local_end = MIN(end, frame->local_end);
}

static bool precedes(const Path *a, const Path *b) {
  return a->frame->depth != b->frame->depth ? a->frame->depth > b->frame->depth : a->pc < b->pc;
}

/* Merges and drops paths, and makes the first that is ready current. */
static bool pick(Exec *x) {
  Warp *warp = x->warp;
  Path *best = NULL;
  int kept = 0;
  for (int i = 0; i < warp->path_count; i++) {
    Path *path = &warp->paths[i];
    if (!path->mask) continue;
    if (path->state == PATH_READY && best && path->pc == best->pc && path->frame == best->frame) {
      best->mask |= path->mask;
      continue;
    }
    if (kept != i) warp->paths[kept] = *path;
    path = &warp->paths[kept++];
    if (path->state == PATH_READY && (!best || precedes(path, best))) best = path;
  }
  warp->path_count = kept;
  if (!best) return false;
  best->loop = NULL;
  best->is_parked = false;
  x->path = best;
  x->pc = best->pc;
  x->mask = best->mask;
  x->frame = best->frame;
  x->banks[BANK_FRAME] = best->frame->registers;
  x->limit = (const Op *)UINTPTR_MAX; // NOLINT(performance-no-int-to-ptr)
  for (const Path *other = warp->paths; other < warp->paths + kept; other++)
    if (other != best && other->state == PATH_READY && other->frame == best->frame &&
        other->pc > best->pc)
      x->limit = MIN(x->limit, other->pc);
  return true;
}

static uint32_t active_lanes(const Exec *x, const Op *op, uint32_t mask) {
  return op->predicate.bits ? mask & slot_mask(x->banks, op->predicate) : mask;
}

/* The usual way through a path. A handler that changes the path's lanes ends it, by its limit. */
static void run_quickly(Exec *x) {
  const Op *op = x->pc, *limit = x->limit;
  const uint32_t mask = x->spare[1].mask = x->mask;
  const bool has_idle_lanes = mask != x->frame->lanes;
  do {
    const Stage *chain = op->chains[has_idle_lanes];
    if (chain) {
      chain->kernel(chain, x->banks);
      op += op->chain_length;
      if (op >= limit) break;
      if (op->chains[0]) continue;
    }
    const uint32_t active = active_lanes(x, op, mask);
    if (!active) {
      op += op->length;
    } else if (op->target && active == mask && (op->target > op || x->fuel > 1)) {
      x->fuel -= op->target <= op;
      op = op->target;
    } else {
      x->pc = op + op->length;
      op->run(x, op, active);
      op = x->pc;
      limit = x->warp->tainted_slots ? NULL : x->limit;
    }
  } while (op < limit);
  x->pc = op;
}

/* One instruction, for a path whose steps are counted or whose values are followed. */
static void run_carefully(Exec *x) {
  const Op *op = x->pc;
  if (x->counts_steps && op->is_step) {
    const bool is_heard = x->run->announces_steps || x->run->options.pauses;
    if ((x->is_paused = !x->steps_left || (is_heard && !announce_step(x, op)))) return;
    x->steps_left--;
  }
  const uint32_t active = active_lanes(x, op, x->mask);
  x->pc = op + op->length;
  if (x->warp->tainted_slots) undefined_step(x, op, active);
  if (x->follows_numbers)
    numbers_run(x, op, active);
  else if (active)
    op->run(x, op, active);
}

static void run_path(Exec *x) {
  x->is_paused = false;
  do {
    if (x->counts_steps || x->follows_numbers || x->warp->tainted_slots)
      run_carefully(x);
    else
      run_quickly(x);
  } while (x->pc < x->limit && !x->is_paused);
  if (!x->path) return;
  x->path->pc = x->pc;
  x->path->mask = x->mask;
}

/* Returns whether the warp may keep running. */
static bool end_slice(Exec *x) {
  Warp *warp = x->warp;
  const bool spins = x->has_polled && !x->has_changed;
  x->block_has_advanced |= !spins;
  x->has_polled = x->has_changed = false;
  x->fuel = SLICE_FUEL;
  if (!crew_tick(x)) return false;
  if (spins || ++warp->long_slices % PATH_SLICES == 0) {
    for (int i = 0; i < warp->path_count; i++)
      if (warp->paths[i].loop && warp->paths[i].state == PATH_READY)
        warp->paths[i].state = PATH_YIELDED;
    return true;
  }
  return warp->long_slices % WARP_SLICES != 0 && !x->block->doubt.is_on;
}

static void start(Exec *x, Warp *warp) {
  const SimFunction *entry = x->run->kernel->entry;
  warp->has_started = true;
  Frame *frame =
      entry->local_bytes <= MAX_STACK_BYTES ? new_frame(x, entry, NULL, warp->live) : NULL;
  if (!frame) {
    const SimKernel *kernel = x->run->kernel;
    const Actor actor = {x->block->number,    warp->index,          warp->live,
                         kernel->kernel_line, kernel->kernel_place, NULL};
    announce_mistake(x, &(Mistake){actor, overflow(NULL, entry->local_bytes), .is_refusal = true});
    warp->live = 0;
    x->block->live_warps--;
    return;
  }
  warp->paths[0] = (Path){.pc = entry->ops, .frame = frame, .mask = warp->live};
  warp->path_count = 1;
}

void warp_select(Exec *x, Warp *warp) {
  x->warp = warp;
  x->banks[BANK_WARP] = x->run->warp_banks + warp->index * x->run->kernel->bank_bytes[BANK_WARP];
}

static void wake(Exec *x, Warp *warp) {
  warp_select(x, warp);
  x->has_polled = x->has_changed = false;
  if (x->fuel <= 0) x->fuel = SLICE_FUEL;
  if (!warp->has_started) return start(x, warp);
  for (int i = 0; i < warp->path_count; i++)
    if (warp->paths[i].state == PATH_YIELDED) warp->paths[i].state = PATH_READY;
}

void warp_run(Exec *x, Warp *warp) {
  if (!x->is_paused) wake(x, warp);
  while (x->is_paused || pick(x) || (warp->path_count && collective_release_any(x) && pick(x))) {
    run_path(x);
    if (x->is_paused) return;
    if (x->fuel <= 0 && !end_slice(x)) break;
  }
  x->block_has_advanced |= x->has_changed;
}
