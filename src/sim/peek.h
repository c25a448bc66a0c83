/* peek.h: looks into a run that is paused, or that is announcing a step. It changes nothing.
 *
 * Registers can be read only in a build with `named_registers`. */
#ifndef CUSH_SIM_PEEK_H
#define CUSH_SIM_PEEK_H

#include "sim/events.h"

/* A call that some lanes of a warp are in. It lasts until the run goes on. */
typedef struct {
  const SimRun *run;
  const struct Block *block;
  const struct Frame *frame;
  uint32_t warp;
  int function, at; /* the instruction that comes next, or at which they wait */
  int depth;        /* 0 in the kernel's own */
  LineId line;
  bool is_library; /* as for a step */
} Peek;

typedef enum { THREAD_ELSEWHERE, THREAD_UNSTARTED, THREAD_RUNNING, THREAD_ENDED } ThreadState;

Peek peek_step(const Step *step);
/* A thread is elsewhere if its block has ended or not begun. Only one that runs gets `out`. */
ThreadState peek_thread(const SimRun *run, ThreadId who, Peek *out);
/* Moves to the call's caller, if it has one. */
bool peek_caller(Peek *peek);

const WatchedLaunch *peek_launch(const SimRun *run);
const PtxModule *peek_module(const Peek *peek);
const PtxInstr *peek_instr(const Peek *peek);

/* Of the lanes of `mask`, those that the instruction's predicate lets run. */
uint32_t peek_active(const Peek *peek, uint32_t mask);
/* The value of a register or a literal, or the address of a variable. */
uint64_t peek_operand(const Peek *peek, const PtxOperand *operand, unsigned lane);
/* The instruction's nth address, as a generic one. */
uint64_t peek_address(const Peek *peek, int nth, unsigned lane);
/* A variable's generic address, or 0 if this kernel or call does not have it. */
uint64_t peek_variable(const Peek *peek, int id);

bool peek_is_named(const Peek *peek, int id);
/* For a named register: greater for a later write in this call, and 0 if there was none. */
uint32_t peek_written_at(const Peek *peek, int id, unsigned lane);
/* Whether a register's value comes from what nothing wrote. */
bool peek_is_undefined(const Peek *peek, int id, unsigned lane);

/* Finds the local variable of the PTX that holds an address, in this call or a caller. */
bool peek_local(const Peek *peek, uint64_t address, int *variable, size_t *offset_bytes);
/* The first of the launch's arrays that holds an address, or NULL. */
const SimArray *peek_array(const Peek *peek, uint64_t address);
/* Copies memory as the lane sees it, and a 1 for each byte that was written. Fails outside any. */
bool peek_memory(const Peek *peek, unsigned lane, uint64_t address, size_t bytes, uint8_t *values,
                 uint8_t *written);

#endif
