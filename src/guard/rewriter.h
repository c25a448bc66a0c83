/* rewriter.h: the state that the files of the rewriter share.
 *
 * Each kernel gets a guarded twin, with its own twins of the functions that it calls. The names
 * that the rewriter adds end in $gN for kernel N, and its registers start with %g_:
 *
 *   %g_state            the DeviceState
 *   %g_context          a Context in the thread's local memory, untouched until a call or a fault
 *   %g_faults           FAULT_UNIT times 1 more than the record of the thread's first fault, plus its count
 *                       of looks. It is in the Context during a call
 *   %g_fuel             what loops may spend before the next look at the stop flag
 *   %g_baseN, %g_sizeN  the generic bounds that travel with register N
 *   %g_a, %g_b, %g_s    during a check: the offset, and the base and size that it is checked against
 *   %g_ok               its result */
#ifndef CUSH_GUARD_REWRITER_H
#define CUSH_GUARD_REWRITER_H

#include "guard/layout.h"
#include "ptx/flow.h"

/* Once its launch has faulted, a thread counts its looks at the stop flag, and ends after so many: that ends
 * a loop whose bound was a refused load. Each counts for more if the thread has faulted itself. */
enum { MAX_POLLS = 4096, OWN_FAULT_POLLS = 16, FAULT_UNIT = 1 << 16 };
/* In instructions. */
enum { FIRST_FUEL = 2048, POLL_FUEL = 8192 };
/* Threads that the host stops are counted up to about this many. */
enum { MAX_STOPPED_COUNT = 1 << 20 };
/* Of accesses, in one stretch. */
enum { MAX_GROUPS = 32 };

typedef struct {
  const PtxModule *module;
  const GuardOptions *options;
  const bool *is_pointed_at; /* by variable: some function of the module takes its address */
  GuardedKernel *kernel;
  int number; /* of the kernel */
  PtxReach reach;
  bool has_context;
  PtxOrigins **origins; /* by function */
  Text *out;
  Arena *arena;

  /* For the function at hand: */
  const PtxFunction *function;
  const PtxOrigins *traced;
  PtxFlow flow;
  uint8_t *zero_bits;    /* by register: how many low bits of its offset from its array are 0 */
  int *sole_definitions; /* by register: the one instruction that always writes it, or below 0 */
  Text cold;             /* code that runs only after a fault, kept out of the way at the end */
  /* In the copy of a stretch that runs only after its test has failed. There %g_zero is a 0 that the assembler cannot
   * see through, which keeps it from moving tests into code that runs. */
  bool is_cold;
  /* The first fault's offset waits in %g_where: a store for each access doubles the assembler's time. */
  bool holds_offset;
  int labels;
  /* The branch back round a loop that has a quick copy, and where it goes in place of that copy's test. */
  const PtxInstr *latch;
  const char *latch_target, *after_latch;
} Rewriter;

/* emit.c */
__attribute__((format(printf, 2, 3))) void emit(Rewriter *r, const char *format, ...);
/* Returns a string that lasts as long as the guard. */
__attribute__((format(printf, 2, 3))) const char *emit_string(Rewriter *r, const char *format, ...);
const char *emit_label(Rewriter *r);
/* Branches to `label` unless the instruction's predicate lets it run. */
void emit_skip(Rewriter *r, const PtxInstr *instr, const char *label);
/* Calls one of the kernel's helpers. `result` is NULL, or "{a, b}" for two 64-bit registers; the
 * arguments are 64-bit operands, and end with NULL. */
void emit_helper_call(Rewriter *r, const char *name, const char *result, ...);
/* Returns the site's number. */
int emit_site(Rewriter *r, const PtxInstr *instr, GuardSite site);
/* Writes the place to which a thread branches to end, GUARD_LEAVE, and to record its fault. That
 * waits until then so that no call costs the kernel's loops any registers. */
void emit_leave(Rewriter *r);
#define GUARD_LEAVE "$guard_leave"
/* Keeps the thread's fault, if it is its first, from %g_a, %g_b and %g_s. `record` has 32 bits. */
void emit_fault(Rewriter *r, const char *record);
/* The same unless the predicate `good` holds. The bounds may be NULL, if the host knows them. */
void emit_fault_unless(Rewriter *r, const char *good, const char *record, const char *base,
                       const char *size);
/* These move %g_faults to the Context, and back. */
void emit_share_faults(Rewriter *r);
void emit_take_faults(Rewriter *r);
/* Records a fault that has no address, and ends the thread. */
void emit_stop(Rewriter *r, const PtxInstr *instr, GuardSite site);
/* Ends the thread if the host asks, or if the launch has faulted and it has gone on too long. */
void emit_poll(Rewriter *r, const PtxInstr *instr);
/* The same, and then the thread has fuel again. */
void emit_refuel(Rewriter *r, const PtxInstr *instr);
void emit_unchecked(Rewriter *r, const PtxInstr *instr);

/* Copies the text between two instructions. */
void emit_gap(Rewriter *r, const char *from, const char *to);
/* Sets a 64-bit register to the launch's tag. */
void emit_tag(Rewriter *r, const char *to);

/* words.c. Only a kernel can load its words. */
void words_choose_home(Rewriter *r);
void words_load(Rewriter *r, const char *to, GuardWord word);
void words_param_base(Rewriter *r, int param, const char *base);
void words_param_size(Rewriter *r, int param, const char *size);
/* These two return false, having written nothing, if the host does not supply that. The second is for a
 * value that the instruction loads. */
bool words_param_limit(Rewriter *r, int param, uint64_t extent_bytes, unsigned align_bytes,
                       const char *limit);
bool words_held_bounds(Rewriter *r, const PtxInstr *instr, const PtxOperand *value,
                       const char *base, const char *size);

/* helpers.c: the functions that record a fault, look up an address and measure a string. */
void helpers_emit(Rewriter *r);

/* bounds.c */
/* Sets two registers to the generic bounds of an origin other than ORIGIN_UNKNOWN. */
void bounds_of_origin(Rewriter *r, PtxOrigin origin, const char *base, const char *size);
/* Sets them to the bounds of what %g_a, a generic address, points into. */
void bounds_look_up(Rewriter *r, const char *base, const char *size);
/* Widens the range from %g_b to %g_s to hold this function's local arrays. */
void bounds_widen_to_locals(Rewriter *r);
unsigned bounds_operand_bits(const Rewriter *r, const PtxOperand *operand);
/* Moves bounds along with what the instruction has just computed. */
void bounds_follow(Rewriter *r, const PtxInstr *instr);

/* checks.c: writes an instruction so that it runs only if each of its addresses is good. Returns
 * false, having written nothing, for one that has no address to check. */
bool checks_emit(Rewriter *r, const PtxInstr *instr);
/* Writes the instruction under that predicate in place of its own. Where that fails, its results are 0. */
void checks_emit_if(Rewriter *r, const PtxInstr *instr, const char *good);
AccessKind checks_action(const PtxInstr *instr);
/* Whether it is a load, store or atomic that needs a check. */
bool checks_is_plain_access(const Rewriter *r, const PtxInstr *instr);

/* quick.c: tests with no branch, for plain accesses whose arrays are known. */

/* The bytes from `low` up to `high` past the base of one of an instruction's addresses. */
typedef struct {
  const PtxInstr *instr;
  const PtxOperand *address;
  PtxSpace space;
  unsigned align_bytes;
  PtxOrigin origin;
  int64_t low, high;
} AccessRange;

/* Whether that address's array is known, and is this block's. */
bool quick_knows(const Rewriter *r, const PtxInstr *instr, const PtxOperand *address,
                 PtxSpace space, bool writes);
/* For a load, a store or an atomic. */
bool quick_is_possible(const Rewriter *r, const PtxInstr *instr);
AccessRange quick_range(const Rewriter *r, const PtxInstr *instr);
/* Widens the range to hold an access through the same address, if it is alike. */
bool quick_widen(AccessRange *range, const PtxInstr *instr);
/* Whether its accesses are aligned whenever their array is. */
bool quick_keeps_alignment(const Rewriter *r, const AccessRange *range);
/* Clears %g_ok unless all of the range is good. */
void quick_test(Rewriter *r, const AccessRange *range, const char *address);
/* Keeps a fault unless the range is good, or `is_exempt` is a predicate that holds. Returns a predicate for that. */
const char *quick_check(Rewriter *r, const AccessRange *range, AccessKind action,
                        const char *is_exempt);
/* Writes the access with a test of its own. */
void quick_emit_access(Rewriter *r, const PtxInstr *instr);
/* The same, for one of a group that quick_widen has joined. The `leader` comes first, and leaves its offset and
 * limit for the others. */
bool quick_can_share(const Rewriter *r, const PtxInstr *instr);
void quick_emit_shared(Rewriter *r, const PtxInstr *instr, const PtxInstr *leader, int group);
/* Whether it only computes an integer, and can do so again at any time. */
bool quick_is_repeatable(const PtxInstr *instr);
const char *quick_operand(Rewriter *r, const PtxOperand *operand);

/* hoist.c: if a loop starts at this instruction and its range can be tested before it, writes that test and
 * a copy of the loop with no checks, and sets the rewriter's `latch`. */
void hoist_emit(Rewriter *r, int first, const int *fuel);

/* stretch.c: if a stretch of straight code starts at this instruction, writes it, and returns the
 * instruction after it. Otherwise returns `first`. */
int stretch_emit(Rewriter *r, int first, const int *fuel);
/* Returns `zero_bits` for the function at hand; the caller frees it. */
uint8_t *stretch_find_alignments(const Rewriter *r);

/* ranges.c: whether the range is always inside its variable, and aligned. */
bool ranges_prove(const Rewriter *r, const AccessRange *range);
/* Whether the operand is always the same modest number. */
bool ranges_is_constant(const Rewriter *r, const PtxOperand *operand, int64_t *value);
/* Returns `sole_definitions` for the function at hand; the caller frees it. */
int *ranges_find_definitions(const Rewriter *r);

/* loops.c: returns the fuel that each instruction burns, which is 0 except where it goes back round a loop
 * that must poll. The caller frees it. */
int *loops_fuel(const Rewriter *r);

/* calls.c */
void calls_emit_header(Rewriter *r, const PtxFunction *function);
void calls_emit_entry(Rewriter *r);
/* Writes the call, with the stores before it and the loads after it that these two count. */
void calls_emit_call(Rewriter *r, const PtxInstr *instr, const PtxCall *call);
int calls_argument_stores(const Rewriter *r, const PtxInstr *instr, const PtxCall *call);
int calls_result_loads(const Rewriter *r, const PtxInstr *instr, const PtxCall *call);
void calls_emit_return(Rewriter *r);

#endif
