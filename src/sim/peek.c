#include "sim/peek.h"

#include "sim/state.h"

static Peek peek_at(const SimRun *run, const Block *block, uint32_t warp, const Frame *frame,
                    const Op *op) {
  return (Peek){
      run,      block, frame, warp, frame->function->id, op->at, frame->depth, line_in(frame, op),
      !op->line};
}

Peek peek_step(const Step *step) {
  const Exec *x = step->exec;
  return peek_at(x->run, x->block, x->warp->index, x->frame, x->pc);
}

/* What only completes the last instruction is passed over. */
static const Op *next_op(const Path *path) {
  if (path->state > PATH_YIELDED) return path_op(path);
  const Op *op = path->pc;
  while (!op->is_step && op->run != exec_ret) op = op->run == exec_bra ? op->target : op + 1;
  return op;
}

ThreadState peek_thread(const SimRun *run, ThreadId who, Peek *out) {
  const Exec *x = &run->first_worker;
  const uint32_t lane = 1u << who.thread % WARP_LANES;
  if (run->stage != STAGE_BEGUN) return THREAD_ELSEWHERE;
  VEC_EACH (first, x->schedule.resident) {
    EACH_PEER (block, x, *first) {
      if (block->number != who.block) continue;
      const Warp *warp = &block->warps[who.thread / WARP_LANES];
      if (!warp->has_started) return THREAD_UNSTARTED;
      if (warp == x->warp && x->mask & lane)
        return *out = peek_at(run, block, warp->index, x->frame, x->pc), THREAD_RUNNING;
      for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->mask & warp->live & lane && path != x->path)
          return *out = peek_at(run, block, warp->index, path->frame, next_op(path)),
                 THREAD_RUNNING;
      return THREAD_ENDED;
    }
  }
  return THREAD_ELSEWHERE;
}

bool peek_caller(Peek *peek) {
  const Frame *frame = peek->frame;
  if (frame->parent)
    *peek = peek_at(peek->run, peek->block, peek->warp, frame->parent, frame->call);
  return frame->parent != NULL;
}

const WatchedLaunch *peek_launch(const SimRun *run) { return &run->watched; }
const PtxModule *peek_module(const Peek *peek) { return peek->run->module->ptx; }

const PtxInstr *peek_instr(const Peek *peek) {
  return &peek_module(peek)->functions.items[peek->function].instrs.items[peek->at];
}

/* Registers */

static uint64_t slot_value(const Peek *peek, Slot slot, unsigned lane) {
  const SimRun *run = peek->run;
  uint8_t *const banks[BANK_COUNT] = {
      [BANK_FRAME] = peek->frame->registers,
      [BANK_LITERAL] = run->kernel->literals,
      [BANK_LAUNCH] = run->launch_bank,
      [BANK_WARP] = run->warp_banks + peek->warp * run->kernel->bank_bytes[BANK_WARP],
      [BANK_BLOCK] = peek->block->bank};
  return slot.bits ? slot_get(banks, slot, lane) : 0;
}

uint64_t peek_operand(const Peek *peek, const PtxOperand *operand, unsigned lane) {
  if (operand->kind == OPERAND_VARIABLE)
    return peek_variable(peek, operand->id) + (operand->is_address ? 0 : (uint64_t)operand->value);
  if (operand->kind != OPERAND_REGISTER) return operand->is_address ? 0 : (uint64_t)operand->value;
  return slot_value(peek, peek->frame->function->registers[operand->id], lane) ^ operand->negated;
}

uint32_t peek_active(const Peek *peek, uint32_t mask) {
  const PtxInstr *instr = peek_instr(peek);
  EACH_LANE (lane, ptx_is_predicated(instr) ? mask : 0)
    if (!peek_operand(peek, &instr->predicate, lane)) mask &= ~(1u << lane);
  return mask;
}

uint64_t peek_address(const Peek *peek, int nth, unsigned lane) {
  const PtxInstr *instr = peek_instr(peek);
  const PtxOperand *operand = ptx_address(instr, nth);
  const uint64_t address = peek_operand(peek, operand, lane) + (uint64_t)operand->value;
  return instr->spaces[ptx_space_number(instr, nth)] == SPACE_SHARED
             ? SLOT_ADDRESS(SLOT_SHARED) + (uint32_t)address
             : address;
}

bool peek_is_named(const Peek *peek, int id) { return peek->frame->function->stamps[id].bits; }

uint32_t peek_written_at(const Peek *peek, int id, unsigned lane) {
  return (uint32_t)slot_value(peek, peek->frame->function->stamps[id], lane);
}

bool peek_is_undefined(const Peek *peek, int id, unsigned lane) {
  return undefined_lanes(peek->frame, peek->frame->function->registers[id]) >> lane & 1;
}

/* Memory */

static const SimArray *arrays_of(const Peek *peek) {
  const SimRun *run = peek->run;
  return run->arrays + (run->watched.has_peers ? peek->block->rank : 0) * run->kernel->arrays.count;
}

uint64_t peek_variable(const Peek *peek, int id) {
  const SimKernel *kernel = peek->run->kernel;
  const PtxVariable *variable = &peek_module(peek)->variables.items[id];
  if (kernel->array_of[id] >= 0)
    return arrays_of(peek)[kernel->array_of[id]].address + variable->offset_bytes;
  VEC_EACH (local, kernel->locals)
    if (local->variable == variable && local->function == peek->frame->function)
      return frame_stack_address(peek->frame) + peek->frame->local_start + local->start_bytes;
  return 0;
}

bool peek_local(const Peek *peek, uint64_t address, int *variable, size_t *offset_bytes) {
  if (address >> SLOT_SHIFT != SLOT_LOCAL) return false;
  const size_t place = low_bits(address, SERIAL_SHIFT);
  const Frame *frame = peek->frame;
  while (frame->parent && frame->local_start > place) frame = frame->parent;
  VEC_EACH (local, peek->run->kernel->locals) {
    *offset_bytes = place - frame->local_start - local->start_bytes;
    *variable = (int)(local->variable - peek_module(peek)->variables.items);
    if (local->function == frame->function && *offset_bytes < local->variable->bytes) return true;
  }
  return false;
}

const SimArray *peek_array(const Peek *peek, uint64_t address) {
  const SimRun *run = peek->run;
  const size_t ranks = run->watched.has_peers ? run->request.shape.cluster_blocks : 1;
  for (const SimArray *array = run->arrays; array < run->arrays + ranks * run->kernel->arrays.count;
       array++)
    if (address - array->address < array->label.bytes) return array;
  return NULL;
}

static bool copy_out(const uint8_t *data, const uint8_t *marks, size_t limit, size_t offset,
                     size_t bytes, uint8_t *values, uint8_t *written) {
  if (offset > limit || bytes > limit - offset) return false;
  memcpy(values, data + offset, bytes);
  if (marks) return memcpy(written, marks + offset, bytes), true;
  return memset(written, 1, bytes), true;
}

bool peek_memory(const Peek *peek, unsigned lane, uint64_t address, size_t bytes, uint8_t *values,
                 uint8_t *written) {
  const SimRun *run = peek->run;
  if (address >> SLOT_SHIFT == SLOT_LOCAL) {
    const Warp *warp = &peek->block->warps[peek->warp];
    const size_t row = lane * warp->stack_bytes;
    return warp->stack && copy_out(warp->stack + row, warp->stack_written + row, warp->stack_bytes,
                                   low_bits(address, SERIAL_SHIFT), bytes, values, written);
  }
  const SimArray *array = peek_array(peek, address);
  if (array && address >> SLOT_SHIFT == SLOT_SHARED) {
    const Block *owner = run->watched.has_peers ? peek->block->peers[array->rank] : peek->block;
    return copy_out(owner->shared, owner->shared_written, array->start_bytes + array->label.bytes,
                    array->start_bytes + address - array->address, bytes, values, written);
  }
  if (array && array->use)
    return copy_out(array->use->data, array->use->written, array->start_bytes + array->label.bytes,
                    array->start_bytes + address - array->address, bytes, values, written);
  SimRegion *region = sim_region_at(run->memory, address);
  const size_t start = region ? address - region->address : 0;
  if (!region || !copy_out(region->data, NULL, region->bytes, start, bytes, values, written))
    return false;
  for (size_t at = start, len; (len = sim_find_stretch(region, false, &at, start + bytes));
       at += len)
    memset(written + at - start, 0, len);
  return true;
}
