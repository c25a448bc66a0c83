/* The meaning of every instruction that computes, as loops over the lanes that the compiler
 * vectorises. The build compiles this file once for each instruction set, and names the result
 * LANE_SET; so its parts are headers, and all that they define is static. */
#include "sim/lanes/choices.h"
#include "sim/lanes/collectives.h"
#include "sim/lanes/loads.h"
#include "sim/lanes/matrices.h"
#include "sim/lanes/products.h"

static void plan(Recipe *recipe) {
#define C(id, name, operands, types, effects, planner) [id] = (planner),
#define X(...)
  static void (*const PLANNERS[OP_UNKNOWN])(Recipe *) = {PTX_OPS(C, X)};
#undef X
#undef C
  PLANNERS[recipe->instr->op](recipe);
}

const LaneSet LANE_SET = {.plan = plan,
                          .selects = {select1, select32, select64},
                          .copies = {copy1, copy32, copy64},
                          .mover = mover,
                          .blend = blend,
                          .holding = holding,
                          .shapes = {shape32, shape64},
                          .spread = spread,
                          .place = place,
                          .locate = locate,
                          .gather = gather,
                          .scatter = scatter,
                          .is_written = is_written,
                          .mark_written = mark_written,
                          .unpack = unpack,
                          .pack = pack,
                          .update = update,
                          .meet = meet,
                          .read_elements = read_elements,
                          .write_elements = write_elements,
                          .multiply = multiply,
                          .decode = decode_all,
                          .multiply_rows = multiply_rows};
