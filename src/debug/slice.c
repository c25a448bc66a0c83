/* What is wanted is a set of registers and bytes. An instruction that writes any of those takes it out of the set,
 * and puts in what it computed that from. */
#include "debug/slice.h"

#include <string.h>

#include "base/map.h"

enum { NOT_WANTED = -1, ASKED = INT32_MAX };

typedef struct {
  const Journal *journal;
  const PtxModule *ptx;
  Why *why;
  int *positions; /* by variable: its place among a call's arguments from 1, or 0 for a result */
  Map lane_sets;  /* by register, or by byte of a parameter -> `lanes` */
  VEC(uint32_t) lanes;
  Map bytes; /* of memory -> the ingredient that read it, ASKED or NOT_WANTED */
  const JournalEntry *entry;
  const PtxInstr *instr;
} Slice;

static uint64_t hash_of(uint64_t a, uint64_t b, uint64_t c) {
  const uint64_t key[] = {a, b, c};
  return span_hash((Span){(const char *)key, sizeof key});
}

/* Registers */

static uint64_t key_of(const Slice *s, unsigned depth, uint64_t what) {
  return hash_of(s->entry->block, (uint64_t)s->entry->warp << 32 | depth, what);
}

static uint64_t register_key(const Slice *s, const PtxOperand *operand) {
  return key_of(s, s->entry->depth,
                (uint64_t)(s->entry->function + 1) << 32 | (uint32_t)operand->id);
}

static void want(Slice *s, uint64_t key, uint32_t mask) {
  const int number = mask ? map_get(&s->lane_sets, (Span){0}, key) : -1;
  if (number >= 0) s->lanes.items[number] |= mask;
  if (number >= 0 || !mask) return;
  map_set(&s->lane_sets, (Span){0}, key, (int)s->lanes.count);
  VEC_PUSH(s->lanes, mask);
}

/* Returns the instruction's lanes that wanted it. */
static uint32_t take(Slice *s, uint64_t key) {
  const int number = map_get(&s->lane_sets, (Span){0}, key);
  if (number < 0 || !s->lanes.items) return 0;
  const uint32_t taken = s->lanes.items[number] & s->entry->mask;
  s->lanes.items[number] &= ~taken;
  return taken;
}

static void want_operand(Slice *s, const PtxOperand *operand, uint32_t mask) {
  for (int i = 0; i < ptx_item_count(operand); i++)
    if (ptx_item(operand, i)->kind == OPERAND_REGISTER && !operand->is_address)
      want(s, register_key(s, ptx_item(operand, i)), mask);
}

static uint32_t take_operand(Slice *s, const PtxOperand *operand) {
  uint32_t taken = 0;
  for (int i = 0; operand && i < ptx_item_count(operand); i++)
    if (ptx_item(operand, i)->kind == OPERAND_REGISTER)
      taken |= take(s, register_key(s, ptx_item(operand, i)));
  return taken;
}

static void want_sources(Slice *s, uint32_t mask) {
  for (int i = ptx_destination(s->instr) != NULL; mask && i < s->instr->operand_count; i++)
    want_operand(s, &s->instr->operands[i], mask);
}

/* Calls. A caller and its callee know a parameter by its position, at the callee's depth. */

static void find_positions(Slice *s) {
  s->positions = mem_alloc(s->ptx->variables.count, sizeof *s->positions);
  VEC_EACH (function, s->ptx->functions) {
    for (int i = 0; i < function->header.param_count; i++)
      s->positions[function->header.first_param + i] = i + 1;
    VEC_EACH (instr, function->instrs) {
      PtxCall call;
      for (int i = 0; ptx_call(s->ptx, instr, &call) && i < call.args->count; i++)
        if (call.args->items[i].kind == OPERAND_VARIABLE)
          s->positions[call.args->items[i].id] = i + 1;
    }
  }
}

static void pass_param(Slice *s, const PtxVariable *param) {
  const PtxInstr *instr = s->instr;
  const int id = (int)(param - s->ptx->variables.items), position = s->positions[id];
  const bool loads = instr->op == OP_LD, is_own = loads == (position > 0);
  const PtxOperand *values = &instr->operands[!loads];
  const unsigned bytes = ptx_bits(instr->types[0]) / 8;
  for (int i = 0; i < ptx_item_count(values); i++) {
    uint32_t mask = loads ? take_operand(s, ptx_item(values, i)) : 0;
    for (unsigned at = 0; at < bytes; at++) {
      const uint64_t offset = (uint64_t)ptx_address(instr, 0)->value + (uint64_t)i * bytes + at,
                     key = key_of(s, s->entry->depth + !is_own, (uint64_t)position << 20 | offset);
      if (loads)
        want(s, key, mask);
      else
        mask |= take(s, key);
    }
    if (!loads) want_operand(s, ptx_item(values, i), mask);
  }
}

/* Memory */

static uint64_t byte_key(const Slice *s, unsigned lane, uint64_t address) {
  const uint64_t slot = address >> SLOT_SHIFT;
  if (slot == SLOT_LOCAL)
    return hash_of(s->entry->block, 1 + s->entry->warp * WARP_LANES + lane, address);
  return slot == SLOT_SHARED ? hash_of(s->entry->block, 0, address) : address;
}

static void want_bytes(Slice *s, unsigned lane, uint64_t address, size_t bytes, int reader) {
  for (size_t at = 0; at < bytes; at++)
    map_set(&s->bytes, (Span){0}, byte_key(s, lane, address + at), reader);
}

static bool take_bytes(Slice *s, unsigned lane, uint64_t address, size_t bytes) {
  bool was_wanted = false;
  for (size_t at = 0; at < bytes; at++) {
    const uint64_t key = byte_key(s, lane, address + at);
    const int reader = map_get(&s->bytes, (Span){0}, key);
    if (reader == NOT_WANTED) continue;
    if (reader != ASKED) s->why->reads.items[reader].was_passed_on = true;
    map_set(&s->bytes, (Span){0}, key, NOT_WANTED);
    was_wanted = true;
  }
  return was_wanted;
}

/* An element that several threads read, with no write between, is listed once. */
static void want_read(Slice *s, unsigned lane, const JournalRead *read, size_t offset,
                      size_t bytes) {
  const uint64_t address = read->address + offset;
  if (address >> SLOT_SHIFT == SLOT_LOCAL) return want_bytes(s, lane, address, bytes, ASKED);
  if (map_get(&s->bytes, (Span){0}, byte_key(s, lane, address)) != NOT_WANTED) return;
  Ingredient ingredient = {.address = address,
                           .who = {s->entry->block, s->entry->warp * WARP_LANES + lane},
                           .line = s->entry->line,
                           .type = s->instr->types[0],
                           .bytes = (uint32_t)bytes,
                           .has_value = offset + bytes <= sizeof read->value,
                           .is_unset = !read->is_written};
  if (ingredient.has_value) memcpy(ingredient.value, read->value + offset, bytes);
  want_bytes(s, lane, address, bytes, (int)s->why->reads.count);
  VEC_PUSH(s->why->reads, ingredient);
}

static const uint64_t *extra_of(const Slice *s, unsigned lane, size_t words) {
  return s->journal->words.items + s->entry->extra +
         words * (size_t)__builtin_popcount(s->entry->mask & ((1u << lane) - 1));
}

static JournalRead read_of(const uint64_t *extra) {
  JournalRead read;
  memcpy(&read, extra, sizeof read);
  return read;
}

/* Of a warp's lanes that write one place, the last prevails. */
#define EACH_LANE_DOWN(lane, mask)                                                                \
  for (uint32_t lane##_left = (mask), lane; lane##_left && (lane = last_lane(lane##_left), true); \
       lane##_left ^= 1u << lane)

static void pass_move(Slice *s) {
  const PtxInstr *instr = s->instr;
  const bool loads = instr->op == OP_LD;
  const PtxOperand *values = &instr->operands[!loads];
  const size_t bytes = ptx_bits(instr->types[0]) / 8;
  for (int i = ptx_item_count(values); i--;) {
    const PtxOperand *value = ptx_item(values, i);
    EACH_LANE_DOWN (lane, loads ? take_operand(s, value) : s->entry->mask) {
      if (loads) {
        const JournalRead read = read_of(extra_of(s, lane, JOURNAL_READ_WORDS));
        want_read(s, lane, &read, (size_t)i * bytes, bytes);
      } else if (take_bytes(s, lane, *extra_of(s, lane, 1) + (size_t)i * bytes, bytes)) {
        want_operand(s, value, 1u << lane);
      }
    }
  }
}

static void pass_atomic(Slice *s) {
  const uint32_t fetched = take_operand(s, ptx_destination(s->instr));
  const size_t bytes = ptx_access_bytes(s->instr);
  EACH_LANE_DOWN (lane, s->entry->mask) {
    const JournalRead read = read_of(extra_of(s, lane, JOURNAL_READ_WORDS));
    const bool counts = take_bytes(s, lane, read.address, bytes);
    if (counts) want_sources(s, 1u << lane);
    if (fetched >> lane & 1 || (counts && s->instr->operation != M_exch))
      want_read(s, lane, &read, 0, bytes);
  }
}

/* It is followed a word at a time, whatever its elements. */
static void pass_copy(Slice *s) {
  EACH_LANE_DOWN (lane, s->entry->mask) {
    const uint64_t *extra = extra_of(s, lane, JOURNAL_READ_WORDS + 2),
                   *more = extra + JOURNAL_READ_WORDS;
    const JournalRead read = read_of(extra);
    for (size_t at = MIN(more[1], SIM_MAX_SHARED_BYTES) / 4 * 4; at; at -= 4)
      if (take_bytes(s, lane, more[0] + at - 4, 4)) want_read(s, lane, &read, at - 4, 4);
  }
}

static void pass_instruction(Slice *s) {
  const PtxInstr *instr = s->instr;
  const PtxVariable *param = ptx_named_param(s->ptx, instr);
  if (param) return pass_param(s, param);
  if (journal_is_copy(instr)) return pass_copy(s);
  if (instr->op == OP_LD || instr->op == OP_ST) return pass_move(s);
  if (ptx_does(instr, DOES_MOVE)) return pass_atomic(s);
  const uint32_t taken = instr->op == OP_CALL ? 0 : take_operand(s, ptx_destination(instr));
  if (!taken) return;
  if (instr->op == OP_SHFL)
    EACH_LANE (lane, taken) want_operand(s, &instr->operands[1], 1u << *extra_of(s, lane, 1));
  else if (ptx_does(instr, DOES_MATRIX | DOES_SAMPLE) || instr->op == OP_WGMMA)
    s->why->lost_line = s->entry->line;
  else
    want_sources(s, ptx_does(instr, DOES_WAIT) ? s->entry->mask : taken);
}

void slice_journal(const Journal *journal, const PtxModule *ptx, Why *why) {
  Slice s = {journal, ptx, why, .entry = &(JournalEntry){0}};
  find_positions(&s);
  want_bytes(&s, 0, why->address, why->bytes, ASKED);
  for (size_t i = journal->entries.count; i--;) {
    s.entry = &journal->entries.items[i];
    s.instr = &ptx->functions.items[s.entry->function].instrs.items[s.entry->at];
    pass_instruction(&s);
  }
  /* Nothing that is followed made the last write. */
  if (map_get(&s.bytes, (Span){0}, why->address) == ASKED) why->lost_line = why->line;
  map_free(&s.lane_sets);
  map_free(&s.bytes);
  free(s.lanes.items);
  free(s.positions);
}
