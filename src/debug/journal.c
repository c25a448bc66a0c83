#include "debug/journal.h"

#include <string.h>

#include "base/room.h"

enum { MAX_JOURNAL_BYTES = 512 << 20, CHECK_EVERY = 1 << 16 };

static void add_read(Journal *journal, const Peek *peek, unsigned lane, uint64_t address,
                     size_t bytes) {
  JournalRead read = {.address = address};
  uint8_t written[sizeof read.value];
  bytes = MIN(bytes, sizeof read.value);
  read.is_written = address >> SLOT_SHIFT != SLOT_LOCAL &&
                    peek_memory(peek, lane, address, bytes, read.value, written) &&
                    memchr(written, 1, bytes);
  uint64_t words[JOURNAL_READ_WORDS];
  memcpy(words, &read, sizeof read);
  for (size_t i = 0; i < COUNT_OF(words); i++) VEC_PUSH(journal->words, words[i]);
}

/* As the PTX ISA gives it for shfl.sync. */
static uint64_t shuffle_source(const Peek *peek, const PtxInstr *instr, int lane) {
  const int b = (int)peek_operand(peek, &instr->operands[2], (unsigned)lane) & 31,
            c = (int)peek_operand(peek, &instr->operands[3], (unsigned)lane), segment = c >> 8 & 31,
            limit = (lane & segment) | (c & 31 & ~segment);
  const int source = ptx_has(instr, M_up)     ? lane - b
                     : ptx_has(instr, M_down) ? lane + b
                     : ptx_has(instr, M_bfly) ? lane ^ b
                                              : (lane & segment) | (b & ~segment);
  return (uint64_t)((ptx_has(instr, M_up) ? source >= limit : source <= limit) ? source : lane);
}

static void add_lane(Journal *journal, const Peek *peek, const PtxInstr *instr, unsigned lane) {
  if (instr->op == OP_SHFL) {
    VEC_PUSH(journal->words, shuffle_source(peek, instr, (int)lane));
  } else if (journal_is_copy(instr)) {
    const uint64_t bytes = peek_operand(peek, &instr->operands[2], lane);
    add_read(journal, peek, lane, peek_address(peek, 1, lane), bytes);
    VEC_PUSH(journal->words, peek_address(peek, 0, lane));
    VEC_PUSH(journal->words, bytes);
  } else if (instr->op == OP_ST) {
    VEC_PUSH(journal->words, peek_address(peek, 0, lane));
  } else {
    add_read(journal, peek, lane, peek_address(peek, 0, lane), ptx_access_bytes(instr));
  }
}

static bool record(void *context, const Step *step) {
  Journal *journal = context;
  journal->awaits_updates = false;
  if (step->actor.block - journal->first_block >= journal->end_block - journal->first_block)
    return false;
  const Peek peek = peek_step(step);
  const PtxInstr *instr = peek_instr(&peek);
  const uint32_t mask = peek_active(&peek, step->actor.mask);
  if (!mask || ptx_does(instr, DOES_BRANCH | DOES_LEAVE)) return false;
  VEC_PUSH(journal->entries,
           (JournalEntry){step->actor.block, journal->words.count, peek.function, peek.at, mask,
                          (uint16_t)peek.depth, peek.line, (uint8_t)peek.warp});
  const bool has_extra =
      instr->op == OP_SHFL || journal_is_copy(instr) ||
      (ptx_does(instr, DOES_MOVE) && !ptx_named_param(peek_module(&peek), instr));
  EACH_LANE (lane, has_extra ? mask : 0) add_lane(journal, &peek, instr, lane);
  journal->awaits_updates = instr->op == OP_ATOM || instr->op == OP_RED;
  if (journal->entries.count % CHECK_EVERY) return false;
  const size_t bytes =
      journal->entries.count * sizeof(JournalEntry) + journal->words.count * sizeof(uint64_t);
  return journal->is_full = bytes > MAX_JOURNAL_BYTES || !room_has(2 * bytes);
}

static void *start(WatchedLaunch *launch) { return launch->options->context; }

/* Updates are announced only where steps are. */
static void watch_step(void *state, const Step *step) { (void)state, (void)step; }

/* A lane's atomic finds what the lanes before it left. */
static void watch_update(void *state, const Update *update) {
  Journal *journal = state;
  if (!journal->awaits_updates) return;
  const JournalEntry *entry = &journal->entries.items[journal->entries.count - 1];
  const int before = __builtin_popcount(entry->mask & ((1u << update->lane) - 1));
  uint64_t *words = journal->words.items + entry->extra + before * JOURNAL_READ_WORDS;
  JournalRead read;
  memcpy(&read, words, sizeof read);
  memcpy(read.value, update->before, MIN(update->access->bytes, sizeof read.value));
  memcpy(words, &read, sizeof read);
}

bool journal_record(Journal *journal, Rehearsal *rehearsal, Diag *diag) {
  static const Watcher WATCHER = {.start = start, .step = watch_step, .update = watch_update};
  const Watcher *watchers[MAX_WATCHERS];
  checkers_after(&WATCHER, checkers_for_faults, watchers);
  const SimOptions options = {
      .watchers = watchers, .finds_undefined = true, .pauses = record, .context = journal};
  if (!rehearsal_start(rehearsal, options, diag)) return false;
  sim_advance(rehearsal->run, SIM_TO_THE_END - 1);
  return rehearsal_end(rehearsal, diag);
}

void journal_release(Journal *journal) {
  free(journal->entries.items);
  free(journal->words.items);
  *journal = (Journal){0};
}
