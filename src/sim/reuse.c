/* Lets short-lived registers share slots, so that a frame stays in the processor's cache.
 *
 * Most registers live within one stretch: ops that a path runs through with no other path of its
 * frame running in between. Such a register needs its slot only from its first write to its last
 * use, and lanes that are idle then have nothing in it to keep. */
#include "sim/lowering.h"

enum { UNSEEN, PINNED = -1 };

typedef struct {
  int stretch;    /* in which it lives, from 1; or UNSEEN or PINNED */
  size_t last_op; /* the first op of the last instruction that names it */
  int reads;
  bool is_wide, is_placed;
  uint32_t offset_bytes;
} Life;

typedef struct {
  Life *lives; /* by unit of the old frame */
  size_t frame_bytes;
  VEC(uint32_t) vacant[2]; /* offsets of narrow slots, and of wide ones */
  int stretch;
  size_t at;
} Reuse;

/* `overwrites` says that no lane of the path keeps what the slot held. */
typedef void Visit(Reuse *reuse, Slot *slot, bool overwrites);

static void visit_slot(Reuse *reuse, Visit *visit, Slot *slot, bool overwrites) {
  if (slot->bits && slot->bank == BANK_FRAME) visit(reuse, slot, overwrites);
}

/* What an instruction reads comes before what it writes. */
static void visit_op(Reuse *reuse, Visit *visit, Op *op) {
  const bool overwrites = !op->predicate.bits;
  visit_slot(reuse, visit, &op->predicate, false);
  for (int i = 0; i < op->address_count; i++) {
    visit_slot(reuse, visit, &op->addresses[i].base, false);
    visit_slot(reuse, visit, &op->addresses[i].tag, false);
    visit_slot(reuse, visit, &op->addresses[i].shape, false);
    visit_slot(reuse, visit, &op->addresses[i].index, false);
  }
  for (int i = 0; op->in && i < MAX(op->in_count, PADDED_INS); i++)
    visit_slot(reuse, visit, &op->in[i], false);
  for (int i = 0; i < 3; i++) visit_slot(reuse, visit, &op->stage.in[i], false);
  for (int i = 0; op->out && i < MAX(op->out_count, PADDED_OUTS); i++)
    visit_slot(reuse, visit, &op->out[i], overwrites);
  visit_slot(reuse, visit, &op->stage.out, overwrites);
}

static Life *life_of(const Reuse *reuse, Slot slot) {
  return &reuse->lives[slot.offset_bytes / UNIT_BYTES];
}

static void note(Reuse *reuse, Slot *slot, bool overwrites) {
  Life *life = life_of(reuse, *slot);
  const bool is_local = life->stretch == UNSEEN ? overwrites : life->stretch == reuse->stretch;
  life->stretch = is_local ? reuse->stretch : PINNED;
  life->last_op = reuse->at;
  life->is_wide |= slot->bits > 32;
}

static void place(Reuse *reuse, Slot *slot, bool overwrites) {
  (void)overwrites;
  Life *life = life_of(reuse, *slot);
  if (life->is_placed) return;
  life->is_placed = true;
  if (life->stretch != PINNED && reuse->vacant[life->is_wide].count) {
    life->offset_bytes = reuse->vacant[life->is_wide].items[--reuse->vacant[life->is_wide].count];
  } else {
    life->offset_bytes = (uint32_t)reuse->frame_bytes;
    reuse->frame_bytes += life->is_wide ? MAX_SLOT_BYTES : UNIT_BYTES;
  }
}

static void move(Reuse *reuse, Slot *slot, bool overwrites) {
  place(reuse, slot, overwrites);
  Life *life = life_of(reuse, *slot);
  if (life->stretch != PINNED && life->last_op == reuse->at) {
    VEC_PUSH(reuse->vacant[life->is_wide], life->offset_bytes);
    life->last_op = SIZE_MAX;
  }
  slot->offset_bytes = life->offset_bytes;
}

/* The slots that outlive every stretch. The scratch slot is first, so it stays at the start. */
static void visit_pinned(Reuse *reuse, Visit *visit, Lowering *l) {
  SimFunction *function = l->function;
  reuse->stretch = PINNED;
  visit_slot(reuse, visit, &l->scratch, false);
  for (int i = 0; i < function->param_count; i++)
    visit_slot(reuse, visit, &function->params[i], false);
  for (int i = 0; i < function->result_count; i++)
    visit_slot(reuse, visit, &function->results[i], false);
  VEC_EACH (op, l->prologue) visit_op(reuse, visit, op);
}

static void count_read(Reuse *reuse, Slot *slot, bool overwrites) {
  life_of(reuse, *slot)->reads += !overwrites;
}
static void forget_read(Reuse *reuse, Slot *slot, bool overwrites) {
  life_of(reuse, *slot)->reads -= !overwrites;
}

/* Backward, so that what only a dropped instruction read is dropped too. Its step remains. */
static void drop_unread(Reuse *reuse, Lowering *l) {
  visit_pinned(reuse, count_read, l);
  VEC_EACH (op, l->ops) visit_op(reuse, count_read, op);
  for (Op *op = l->ops.items + l->ops.count; op-- > l->ops.items;) {
    if (op->run != exec_stages || op->length != 1 || op->predicate.bits ||
        life_of(reuse, op->stage.out)->reads)
      continue;
    visit_op(reuse, forget_read, op);
    op->run = exec_nothing;
    op->instr = NULL;
    op->stage = (Stage){0};
    op->in = op->out = NULL;
    op->in_count = op->out_count = 0;
    op->keeps_idle_lanes = false;
  }
}

/* A matrix instruction reads every lane, whether or not it is on the path, and waits for them. */
static bool ends_stretch(const Op *op) {
  return op->run == exec_call || op->run == exec_collective ||
         (op->instr && ptx_does(op->instr, DOES_SYNC | DOES_MATRIX | DOES_GATHER));
}

void reuse_slots(Lowering *l, const bool *starts_block) {
  Reuse reuse = {.lives = mem_alloc(l->function->frame_bytes / UNIT_BYTES, sizeof(Life))};
  Op *ops = l->ops.items;
  drop_unread(&reuse, l);
  visit_pinned(&reuse, note, l);
  for (int stretch = 1; reuse.at < l->ops.count; reuse.at += ops[reuse.at].length) {
    const bool is_end = ends_stretch(&ops[reuse.at]);
    stretch += starts_block[reuse.at] || is_end;
    reuse.stretch = is_end ? PINNED : stretch;
    for (size_t i = 0; i < ops[reuse.at].length; i++) visit_op(&reuse, note, &ops[reuse.at + i]);
  }
  visit_pinned(&reuse, move, l);
  for (reuse.at = 0; reuse.at < l->ops.count; reuse.at += ops[reuse.at].length) {
    Op *first = &ops[reuse.at], *end = first + first->length;
    /* All are placed before any is given up, so that no result overwrites an operand. */
    for (Op *op = first; op < end; op++) visit_op(&reuse, place, op);
    for (Op *op = first; op < end; op++) {
      const Slot out = op->stage.out;
      if (out.bits && out.bank == BANK_FRAME && !op->predicate.bits &&
          life_of(&reuse, out)->stretch != PINNED)
        op->keeps_idle_lanes = false;
      visit_op(&reuse, move, op);
    }
  }
  l->function->frame_bytes = reuse.frame_bytes;
  free(reuse.lives);
  for (size_t i = 0; i < COUNT_OF(reuse.vacant); i++) free(reuse.vacant[i].items);
}
