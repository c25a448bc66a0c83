/* slot.h: where the interpreter keeps a warp's values.
 *
 * Every operand is a slot: 32 lanes' values at a fixed place in a bank of memory. Registers,
 * literals, parameters and special registers differ only in their bank, so all are read alike. */
#ifndef CUSH_SIM_SLOT_H
#define CUSH_SIM_SLOT_H

#include "base/map.h"
#include "sim/events.h"

enum {
  BANK_FRAME,   /* the registers of a call */
  BANK_STAGE,   /* what the stages of one instruction hand on */
  BANK_SPARE,   /* a result that is not to reach its register whole, and the mask of the path */
  BANK_LITERAL, /* never changes */
  BANK_LAUNCH,  /* the parameters, and special registers such as %ntid */
  BANK_WARP,    /* such as %tid */
  BANK_BLOCK,   /* and such as %ctaid */
  BANK_COUNT
};

/* A slot takes one unit, or two when it has 64 bits. A predicate is one word, a bit for each lane. */
enum { UNIT_BYTES = WARP_LANES * sizeof(uint32_t), MAX_SLOT_BYTES = 2 * UNIT_BYTES };

typedef struct {
  uint32_t offset_bytes;
  uint8_t bank;
  uint8_t bits; /* those above are zero. With none, there is no such operand */
  bool negated;
} Slot;

/* The slots of the spare bank. */
#define SPARE_RESULT(bits) ((Slot){0, BANK_SPARE, bits, false})
#define SPARE_MASK ((Slot){MAX_SLOT_BYTES, BANK_SPARE, 1, false})

/* Room for any slot. */
typedef union {
  _Alignas(64) uint64_t wide[WARP_LANES];
  uint32_t narrow[WARP_LANES], mask;
} Lanes;

/* The size of the lanes that hold so many bits. */
static inline unsigned lane_bits(unsigned bits) { return bits == 1 ? 1 : bits > 32 ? 64 : 32; }

static inline void *slot_in(uint8_t *const banks[BANK_COUNT], Slot slot) {
  return banks[slot.bank] + slot.offset_bytes;
}

static inline bool slot_is(Slot a, Slot b) {
  return a.bank == b.bank && a.offset_bytes == b.offset_bytes;
}

static inline uint32_t slot_mask(uint8_t *const banks[BANK_COUNT], Slot slot) {
  return *(const uint32_t *)slot_in(banks, slot) ^ -(uint32_t)slot.negated;
}

static inline uint64_t low_bits(uint64_t value, unsigned bits) {
  return bits >= 64 ? value : value & (((uint64_t)1 << bits) - 1);
}
static inline int64_t sign_extend(uint64_t value, unsigned bits) {
  return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static inline uint64_t lanes_get(const void *lanes, unsigned bits, unsigned lane) {
  if (bits == 1) return *(const uint32_t *)lanes >> lane & 1;
  return bits > 32 ? ((const uint64_t *)lanes)[lane] : ((const uint32_t *)lanes)[lane];
}

static inline void lanes_set(void *lanes, unsigned bits, unsigned lane, uint64_t value) {
  uint32_t *words = lanes;
  if (bits == 1)
    *words = (*words & ~(1u << lane)) | (uint32_t)(value & 1) << lane;
  else if (bits > 32)
    ((uint64_t *)lanes)[lane] = value;
  else
    words[lane] = (uint32_t)low_bits(value, bits);
}

static inline uint64_t slot_get(uint8_t *const banks[BANK_COUNT], Slot slot, unsigned lane) {
  return lanes_get(slot_in(banks, slot), slot.bits, lane) ^ slot.negated;
}

static inline void slot_set(uint8_t *const banks[BANK_COUNT], Slot slot, unsigned lane,
                            uint64_t value) {
  lanes_set(slot_in(banks, slot), slot.bits, lane, value);
}

/* The slot's values in lanes that suit `bits`. If its own do not, they are copied into `spare`. */
static inline const void *slot_view(uint8_t *const banks[BANK_COUNT], Slot slot, unsigned bits,
                                    Lanes *spare) {
  if (lane_bits(slot.bits) == lane_bits(bits) && !slot.negated) return slot_in(banks, slot);
  spare->mask = 0;
  for (unsigned lane = 0; lane < WARP_LANES; lane++)
    lanes_set(spare, bits, lane, slot_get(banks, slot, lane));
  return spare;
}

/* Gives every lane the same value. */
void lanes_fill(void *lanes, unsigned bits, uint64_t value);

/* A kernel's bank of literals while it grows. A zeroed one is empty. */
typedef struct {
  Text bank;
  Map known;
} Literals;

Slot literals_add(Literals *literals, uint64_t value, unsigned bits);

#endif
