/* slice.h: reads a journal from its end, and keeps what the value of one element came from. */
#ifndef CUSH_DEBUG_SLICE_H
#define CUSH_DEBUG_SLICE_H

#include "debug/journal.h"
#include "debug/why.h"

/* Fills in `reads` and `lost_line`. */
void slice_journal(const Journal *journal, const PtxModule *ptx, Why *why);

#endif
