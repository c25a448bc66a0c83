/* collectives.h: what the lanes of a warp get when they meet to exchange values. */
#ifndef CUSH_LANES_COLLECTIVES_H
#define CUSH_LANES_COLLECTIVES_H

#include "sim/lanes/atomics.h"
#include "sim/lanes/moves.h"

/* `b` is the lane or the distance, and `c` holds the last lane of a segment and the segments' mask. */
INLINE void shuffle(Meeting *restrict m, PtxModifier mode) {
  const u32 mask = m->mask;
  u32 flags = 0, misses = 0;
  for (s32 own = 0; own < WARP_LANES; own++) {
    const s32 b = (s32)m->in[1].narrow[own] & 31, c = (s32)m->in[2].narrow[own];
    const s32 segment = c >> 8 & 31, limit = (own & segment) | (c & 31 & ~segment);
    const s32 wanted = mode == M_up     ? own - b
                       : mode == M_down ? own + b
                       : mode == M_bfly ? own ^ b
                                        : (own & segment) | (b & ~segment);
    const u32 is_in_range = -(u32)(mode == M_up ? wanted >= limit : wanted <= limit);
    const u32 source = ((u32)wanted & is_in_range) | ((u32)own & ~is_in_range);
    const u32 is_absent = (mask >> source & 1) - 1;
    m->sources[own] = source;
    m->out.narrow[own] = m->in[0].narrow[source] & ~is_absent;
    flags |= LANE_BITS[own] & is_in_range;
    misses |= LANE_BITS[own] & is_absent;
  }
  m->flags = flags;
  m->misses = misses & mask;
}

static void match(const PtxInstr *instr, Meeting *m) {
  const unsigned bits = ptx_bits(instr->types[0]);
  for (u32 left = m->mask, group; left; left &= ~group) {
    group = left & holding(&m->in[0], bits, lanes_get(&m->in[0], bits, first_lane(left)));
    m->flags = group == m->mask ? group : 0;
    EACH_LANE (lane, group) m->out.narrow[lane] = ptx_has(instr, M_all) ? m->flags : group;
  }
}

static u32 reduce(const PtxInstr *instr, const Meeting *m) {
  const u64 sign = sign_of(instr->types[0]);
  u32 total = m->in[0].narrow[first_lane(m->mask)];
  EACH_LANE (lane, m->mask & (m->mask - 1))
    total = (u32)combine_integers(instr->operation, sign, total, m->in[0].narrow[lane], 0);
  return total;
}

static u32 vote(const PtxInstr *instr, const Meeting *m) {
  const u32 ayes = m->in[0].mask & m->mask;
  if (ptx_has(instr, M_ballot)) return ayes;
  return -(u32)(ptx_has(instr, M_any) ? ayes != 0
                                      : ayes == m->mask || (ptx_has(instr, M_uni) && !ayes));
}

static void meet(const PtxInstr *instr, Meeting *m) {
  if (instr->op == OP_SHFL)
    return ptx_has(instr, M_up)     ? shuffle(m, M_up)
           : ptx_has(instr, M_down) ? shuffle(m, M_down)
           : ptx_has(instr, M_bfly) ? shuffle(m, M_bfly)
                                    : shuffle(m, M_idx);
  if (instr->op == OP_MATCH) return match(instr, m);
  const u32 value = instr->op == OP_VOTE    ? vote(instr, m)
                    : instr->op == OP_REDUX ? reduce(instr, m)
                                            : first_lane(m->mask);
  ALL_LANES_DO (lane) m->out.narrow[lane] = value;
  m->flags = m->mask & -m->mask;
}

#endif
