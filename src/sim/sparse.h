/* sparse.h: where the kept half of a sparse matrix's 16 rows belongs in the whole. */
#ifndef CUSH_SIM_SPARSE_H
#define CUSH_SIM_SPARSE_H

#include <stdint.h>

typedef struct {
  const uint32_t *words; /* each lane's metadata */
  unsigned selector;     /* says which of each four lanes have it */
  unsigned bits, depth;  /* of an element, and of the whole matrix */
} Sparsity;

/* Each four bits say which two of four units are kept. A unit has 16 bits, or 8 for narrower elements. */
static inline unsigned sparse_column(const Sparsity *s, unsigned row, unsigned kept) {
  const unsigned unit_bits = s->bits >= 16 ? 16 : 8, unit = kept * s->bits / unit_bits;
  const unsigned group = unit / 2, lanes = s->depth * s->bits / unit_bits / 16;
  const unsigned lane = unit_bits == 16 ? group / 4 : group / 8 * 2 + row / 8;
  const unsigned shift = unit_bits == 16 ? 16 * (row / 8) + 4 * (group % 4) : 4 * (group % 8);
  const uint32_t word = s->words[4 * (row % 8) + (s->selector * lanes + lane) % 4];
  return ((4 * group + (word >> (shift + 2 * (unit % 2)) & 3)) * unit_bits +
          kept * s->bits % unit_bits) /
         s->bits;
}

#endif
