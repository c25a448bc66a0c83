/* flow.h: a function's control flow: its basic blocks, its loops and its post-dominators. */
#ifndef CUSH_PTX_FLOW_H
#define CUSH_PTX_FLOW_H

#include "ptx/ptx.h"

typedef struct {
  int first, end; /* instructions */
  VEC(int) successors;
  int rank;           /* its place in `order`, or -1 if nothing reaches it */
  int loop;           /* the block that heads its innermost loop (perhaps itself), or -1 */
  int outer_loop;     /* for the head of a loop, the head of the loop around that, or -1 */
  int post_dominator; /* the next block that every path to an exit passes, or -1 */
} PtxBlock;

typedef struct {
  VEC(PtxBlock) blocks; /* the last is empty, and stands for leaving the function */
  int *block_of;        /* by instruction, and one past the last */
  /* The blocks that can run, such that only a branch to the head of a loop goes backward and each
   * loop is contiguous. Lanes reconverge if the one that is earliest in it always runs first. */
  VEC(int) order;
} PtxFlow;

PtxFlow ptx_flow(const PtxFunction *function);
void ptx_flow_free(PtxFlow *flow);

/* Whether `block` is inside the loop that `head` heads, at any depth. */
bool ptx_in_loop(const PtxFlow *flow, int block, int head);

#endif
