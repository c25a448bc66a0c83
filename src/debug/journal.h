/* journal.h: what some blocks of a rehearsal did, instruction by instruction, for reading backward. */
#ifndef CUSH_DEBUG_JOURNAL_H
#define CUSH_DEBUG_JOURNAL_H

#include "debug/rehearsal.h"

/* A warp's instruction. Its `extra` holds, for each active lane in turn:
 *   a load or an atomic   a JournalRead
 *   a store               its address
 *   a copy                a JournalRead of its source, its destination and its bytes
 *   a shuffle             the lane that it reads */
typedef struct {
  uint64_t block;
  size_t extra; /* in words */
  int function, at;
  uint32_t mask;
  uint16_t depth;
  LineId line;
  uint8_t warp;
} JournalEntry;

typedef struct {
  uint64_t address;
  uint64_t is_written;
  uint8_t value[16]; /* its start */
} JournalRead;

enum { JOURNAL_READ_WORDS = sizeof(JournalRead) / sizeof(uint64_t) };

typedef struct {
  uint64_t first_block, end_block;
  VEC(JournalEntry) entries;
  VEC(uint64_t) words;
  bool is_full;
  bool awaits_updates; /* the last entry is an atomic that is about to run */
} Journal;

/* Runs the rehearsal, and records the journal's blocks. If those take too much room, it is full. */
bool journal_record(Journal *journal, Rehearsal *rehearsal, Diag *diag);
void journal_release(Journal *journal);

static inline bool journal_is_copy(const PtxInstr *instr) {
  return ptx_does(instr, DOES_COPY) && !ptx_has(instr, M_reduce);
}

#endif
