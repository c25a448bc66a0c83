/* collectives.h: what the lanes of a warp get when they meet to exchange values. */
#ifndef CUSH_LANES_COLLECTIVES_H
#define CUSH_LANES_COLLECTIVES_H

#include "sim/lanes/atomics.h"
#include "sim/lanes/moves.h"

/* `b` is the lane or the distance, and `c` holds the last lane of a segment and the segments' mask. */
INLINE void shuffle(Meeting *restrict m, PtxModifier mode) {
  typedef s32 Signed __attribute__((vector_size(32)));
  Octet flags[OCTETS], misses[OCTETS];
  EACH_OCTET (i) {
    const Signed own = (Signed)(OCTET_LANES + 8 * (u32)i);
    const Signed b = (Signed)((const Octet *)&m->in[1])[i] & 31,
                 c = (Signed)((const Octet *)&m->in[2])[i];
    const Signed segment = c >> 8 & 31, limit = (own & segment) | (c & 31 & ~segment);
    const Signed wanted = mode == M_up     ? own - b
                          : mode == M_down ? own + b
                          : mode == M_bfly ? own ^ b
                                           : (own & segment) | (b & ~segment);
    flags[i] = (Octet)(mode == M_up ? wanted >= limit : wanted <= limit);
    const Octet source = ((Octet)wanted & flags[i]) | ((Octet)own & ~flags[i]);
    misses[i] = (octet_of(m->mask) >> source & 1) - 1;
    ((Octet *)m->sources)[i] = source;
    ((Octet *)&m->out)[i] = octets_shuffled((const Octet *)&m->in[0], source) & ~misses[i];
  }
  m->flags = mask_of_words(flags);
  m->misses = mask_of_words(misses) & m->mask;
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
