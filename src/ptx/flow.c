#include "ptx/flow.h"

#include <string.h>

static const PtxOperand *branch_targets(const PtxInstr *instr) {
  return ptx_does(instr, DOES_BRANCH) ? &instr->operands[instr->operand_count - 1] : NULL;
}

static bool leaves(const PtxInstr *instr) { return ptx_does(instr, DOES_LEAVE); }

static void find_blocks(const PtxFunction *function, PtxFlow *flow) {
  const int count = (int)function->instrs.count;
  bool *starts = mem_alloc((size_t)count + 1, sizeof *starts);
  starts[0] = starts[count] = true;
  for (int at = 0; at < count; at++) {
    const PtxOperand *targets = branch_targets(&function->instrs.items[at]);
    starts[at + 1] |= targets || leaves(&function->instrs.items[at]);
    for (int i = 0; targets && i < ptx_item_count(targets); i++)
      if (ptx_item(targets, i)->kind == OPERAND_LABEL) starts[ptx_item(targets, i)->id] = true;
  }
  flow->block_of = mem_alloc((size_t)count + 1, sizeof *flow->block_of);
  for (int at = 0; at <= count; at++) {
    if (starts[at])
      VEC_PUSH(
          flow->blocks,
          (PtxBlock){.first = at, .rank = -1, .loop = -1, .outer_loop = -1, .post_dominator = -1});
    VEC_LAST(flow->blocks).end = MIN(at + 1, count);
    flow->block_of[at] = (int)flow->blocks.count - 1;
  }
  free(starts);

  for (size_t b = 0; b + 1 < flow->blocks.count; b++) {
    PtxBlock *block = &flow->blocks.items[b];
    const PtxInstr *last = &function->instrs.items[block->end - 1];
    const PtxOperand *targets = branch_targets(last);
    for (int i = 0; targets && i < ptx_item_count(targets); i++)
      if (ptx_item(targets, i)->kind == OPERAND_LABEL)
        VEC_PUSH(block->successors, flow->block_of[ptx_item(targets, i)->id]);
    if (leaves(last)) VEC_PUSH(block->successors, flow->block_of[count]);
    if (ptx_is_predicated(last) || !(targets || leaves(last)))
      VEC_PUSH(block->successors, (int)b + 1);
  }
}

/* Tarjan's search for strongly connected components, without recursion. */
typedef struct {
  int *number, *low, *next_edge;
  int numbered;
  VEC(int) path, open;
  VEC(int) found; /* each component's blocks with its head last, then its size; the last first */
} Search;

static void search_from(const PtxFlow *flow, int loop, int start, Search *s) {
  VEC_PUSH(s->path, start);
  while (s->path.count) {
    const int at = VEC_LAST(s->path);
    const PtxBlock *block = &flow->blocks.items[at];
    if (!s->number[at]) {
      s->number[at] = s->low[at] = ++s->numbered;
      s->next_edge[at] = 0;
      VEC_PUSH(s->open, at);
    }
    if ((size_t)s->next_edge[at] < block->successors.count) {
      const int to = block->successors.items[s->next_edge[at]];
      const bool inside = to != loop && flow->blocks.items[to].loop == loop;
      if (inside && !s->number[to]) {
        VEC_PUSH(s->path, to);
        continue;
      }
      if (inside) s->low[at] = MIN(s->low[at], s->low[to]);
      s->next_edge[at]++;
      continue;
    }
    s->path.count--;
    if (s->low[at] != s->number[at]) continue;
    int size = 0;
    for (int member = -1; member != at; size++) {
      member = s->open.items[--s->open.count];
      s->low[member] = INT32_MAX;
      VEC_PUSH(s->found, member);
    }
    VEC_PUSH(s->found, size);
  }
}

static bool follows(const PtxBlock *block, int successor) {
  VEC_EACH (to, block->successors)
    if (*to == successor) return true;
  return false;
}

/* Bourdoncle's weak topological order of one loop's body, or with -1 of the whole function. */
static void order_loop(PtxFlow *flow, int loop, Search *s) {
  const size_t base = s->found.count;
  if (loop < 0) {
    search_from(flow, loop, 0, s);
  } else {
    VEC_EACH (to, flow->blocks.items[loop].successors)
      if (*to != loop && flow->blocks.items[*to].loop == loop && !s->number[*to])
        search_from(flow, loop, *to, s);
  }
  while (s->found.count > base) {
    const int size = s->found.items[--s->found.count], head = VEC_LAST(s->found);
    PtxBlock *block = &flow->blocks.items[head];
    block->rank = (int)flow->order.count;
    VEC_PUSH(flow->order, head);
    const bool is_loop = size > 1 || follows(block, head);
    for (int i = 0; i < size; i++) {
      const int member = s->found.items[--s->found.count];
      if (is_loop) flow->blocks.items[member].loop = head, s->number[member] = 0;
    }
    if (!is_loop) continue;
    block->outer_loop = loop;
    order_loop(flow, head, s);
  }
}

/* Numbers the blocks in postorder of the reversed graph, from the exit. */
static int *number_backward(const PtxFlow *flow) {
  const size_t count = flow->blocks.count;
  VEC(int) *predecessors = mem_alloc(count, sizeof *predecessors);
  VEC_EACH (from, flow->order)
    VEC_EACH (to, flow->blocks.items[*from].successors) VEC_PUSH(predecessors[*to], *from);
  int *number = mem_alloc(count, sizeof *number), numbered = 0;
  VEC(int) path = {0};
  VEC_PUSH(path, (int)count - 1);
  while (path.count) {
    const int at = VEC_LAST(path);
    number[at] = -1;
    if (!predecessors[at].count) {
      number[path.items[--path.count]] = ++numbered;
      continue;
    }
    const int from = predecessors[at].items[--predecessors[at].count];
    if (!number[from]) VEC_PUSH(path, from);
  }
  for (size_t i = 0; i < count; i++) free(predecessors[i].items);
  free(predecessors);
  free(path.items);
  return number;
}

/* Cooper, Harvey and Kennedy's iteration. */
static void find_post_dominators(PtxFlow *flow) {
  PtxBlock *blocks = flow->blocks.items;
  const int exit = (int)flow->blocks.count - 1;
  int *number = number_backward(flow);
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t rank = flow->order.count; rank--;) {
      PtxBlock *block = &blocks[flow->order.items[rank]];
      int common = -1;
      VEC_EACH (to, block->successors) {
        int other = *to;
        if (other != exit && blocks[other].post_dominator < 0) continue;
        while (common >= 0 && common != other) {
          if (number[common] < number[other])
            common = blocks[common].post_dominator;
          else
            other = blocks[other].post_dominator;
        }
        common = other;
      }
      changed |= common != block->post_dominator;
      block->post_dominator = common;
    }
  }
  free(number);
}

PtxFlow ptx_flow(const PtxFunction *function) {
  PtxFlow flow = {0};
  find_blocks(function, &flow);
  Search search = {.number = mem_alloc(flow.blocks.count, sizeof(int)),
                   .low = mem_alloc(flow.blocks.count, sizeof(int)),
                   .next_edge = mem_alloc(flow.blocks.count, sizeof(int))};
  order_loop(&flow, -1, &search);
  free(search.number);
  free(search.low);
  free(search.next_edge);
  free(search.path.items);
  free(search.open.items);
  free(search.found.items);
  find_post_dominators(&flow);
  return flow;
}

void ptx_flow_free(PtxFlow *flow) {
  VEC_EACH (block, flow->blocks) free(block->successors.items);
  free(flow->blocks.items);
  free(flow->block_of);
  free(flow->order.items);
}

bool ptx_in_loop(const PtxFlow *flow, int block, int head) {
  int loop = flow->blocks.items[block].loop;
  while (loop >= 0 && loop != head) loop = flow->blocks.items[loop].outer_loop;
  return loop >= 0;
}
