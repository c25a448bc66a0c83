/* wgmma: four warps multiply, each its own 16 rows.
 *
 * A warp has its sums at once, but they and its tiles count as busy until a wait covers their group. The
 * four meet at each commit, since a GPU's work in step: one warp's wait speaks for all. */
#include "sim/access.h"
#include "sim/sparse.h"

enum { ROWS = 16, ROW_BYTES = 32, PIECE_BYTES = 16, MAX_COLUMNS = 256, MAX_DEPTH = 256 };
enum { WINDOW_BYTES = 1 << 18, FILE_REGISTERS = 1 << 16, LEAST_REGISTERS = 24 };

static const Site TILE = {.kind = ACCESS_READ,
                          .is_piece = true,
                          .is_bulk = true,
                          .is_tile = true,
                          .used_bytes = UINT32_MAX};

/* Where an instruction's operands are in its op's list. One that it lacks is -1. */
typedef struct {
  int a, b, metadata, keeps, signs, a_across, b_across, sums;
  bool is_a_in_registers;
} Layout;

static Layout layout_of(const PtxInstr *instr) {
  Layout at = {.is_a_in_registers = instr->operands[1].kind == OPERAND_LIST};
  const bool may_cross = ptx_bits(instr->types[1]) == 16;
  int next = ptx_item_count(&instr->operands[1]);
  at.b = next++;
  at.metadata = ptx_has(instr, M_sp) ? (next += 2) - 2 : -1;
  at.keeps = next++;
  at.signs = ptx_is_float(instr->types[1]) ? (next += 2) - 2 : -1;
  at.a_across = may_cross && !at.is_a_in_registers ? next++ : -1;
  at.b_across = may_cross ? next++ : -1;
  at.sums = next;
  return at;
}

bool warpgroup_is_supported(const PtxInstr *instr) {
  const PtxType *types = instr->types;
  const unsigned bits = ptx_bits(types[1]), n = instr->shape[1];
  const Layout at = layout_of(instr);
  int items = 0;
  for (int i = 1; i < instr->operand_count - 1; i++) items += ptx_item_count(&instr->operands[i]);
  return (types[0] == T_F32 || types[0] == T_F16 || types[0] == T_S32) && items == at.sums &&
         ptx_parts(types[1]) == 1 && ptx_parts(types[2]) == 1 && bits == ptx_bits(types[2]) &&
         (bits == 1 ? at.metadata < 0 : bits >= 8 && bits <= 32) &&
         instr->shape[0] == GROUP_WARPS * ROWS && n && n % 8 == 0 && n <= MAX_COLUMNS &&
         instr->shape[2] * bits == 8u * ROW_BYTES << (at.metadata >= 0) &&
         at.b == (at.is_a_in_registers ? 4 : 1) &&
         ptx_item_count(instr->operands) == (int)(n * ptx_bits(types[0]) / 64);
}

bool warpgroup_ignores(const Exec *x, const Op *op, unsigned i) {
  const Layout at = layout_of(op->instr);
  return (int)i >= at.sums && !slot_get(x->banks, op->in[at.keeps], 0);
}

/* Tiles */

/* Lines of A's rows or B's columns. `across` says that neighbours in memory are of different lines. */
typedef struct {
  uint64_t descriptor;
  unsigned first_line, lines, line_bytes;
  bool across;
} Tile;

/* Lists the place in shared memory of each 16 bytes: line by line, or if `across` depth by depth. */
static unsigned place_pieces(const Tile *tile, uint32_t *offsets) {
  const uint64_t d = tile->descriptor;
  const uint32_t start = (d & 0x3fff) << 4, leading = (d >> 16 & 0x3fff) << 4,
                 stride = (d >> 32 & 0x3fff) << 4, base = d >> 49 & 7;
  const unsigned shift = d >> 62 ? 4 - (unsigned)(d >> 62) : 0, last = (1u << shift) - 1;
  const bool trades = tile->across && !shift;
  const uint32_t of_eight = trades ? leading : stride, of_span = trades ? stride : leading;
  const unsigned outers = tile->across ? tile->line_bytes / 2 : tile->lines,
                 inners = tile->across ? tile->lines / 8 : tile->line_bytes / PIECE_BYTES;
  for (unsigned i = 0; i < outers; i++) {
    const unsigned outer = i + (tile->across ? 0 : tile->first_line);
    const uint32_t line = start + outer / 8 * of_eight + (outer % 8 * PIECE_BYTES << shift);
    for (unsigned k = 0; k < inners; k++) {
      const unsigned inner = k + (tile->across ? tile->first_line / 8 : 0);
      const uint32_t plain = line + (inner >> shift) * of_span + (inner & last) * PIECE_BYTES;
      *offsets++ = (plain ^ (((plain >> 7) - base) & last) << 4) % WINDOW_BYTES;
    }
  }
  return outers * inners;
}

static void check_written(Exec *x, const Access *access, const void *context) {
  (void)context;
  undefined_check(x, access);
}

/* The whole tile is held to the array that its first piece is in. All four warps read all of B, but
 * two are enough to race with whoever writes it, so each tells only of every `every`th access. */
static void read_tile(Exec *x, const Op *op, const Tile *tile, unsigned every, uint8_t *bytes) {
  uint32_t offsets[MAX_COLUMNS * 2 * ROW_BYTES / PIECE_BYTES];
  const unsigned count = place_pieces(tile, offsets);
  const uint64_t window = x->arrays[x->run->kernel->first_shared].address;
  Lanes tags;
  lanes_fill(&tags, 64, access_lookup(x, window + ((tile->descriptor & 0x3fff) << 4)));
  every = count > WARP_LANES ? every : 1;
  for (unsigned first = x->warp->index % every * WARP_LANES; first < count;
       first += every * WARP_LANES) {
    const uint32_t mask = (uint32_t)low_bits(ALL_LANES, count - first);
    Pointers pointers;
    pointers.tags = tags.wide;
    EACH_LANE (lane, mask) pointers.addresses[lane] = window + offsets[first + lane];
    Access access;
    access_begin(&access, actor_of(x, op, mask), &TILE, PIECE_BYTES, PIECE_BYTES);
    access_run(x, &pointers, &access, check_written, NULL);
  }
  const uint32_t last = (uint32_t)x->run->watched.shared_bytes - PIECE_BYTES;
  for (size_t i = 0; i < count; i++)
    memcpy(bytes + i * PIECE_BYTES, x->block->shared + MIN(offsets[i], last), PIECE_BYTES);
}

/* Products */

static uint64_t uniform(const Exec *x, const Op *op, int at) {
  return at < 0 ? 0 : slot_get(x->banks, op->in[at], 0);
}

/* Leaves A with its 16 rows side by side for each depth. */
static void read_a(Exec *x, const Op *op, const Layout *at, float *a) {
  const PtxInstr *instr = op->instr;
  const unsigned bits = ptx_bits(instr->types[1]), kept = 8 * ROW_BYTES / bits;
  const Tile tile = {uniform(x, op, at->a), x->warp->index % GROUP_WARPS * ROWS, ROWS, ROW_BYTES,
                     uniform(x, op, at->a_across) != 0};
  _Alignas(64) uint32_t words[ROWS][ROW_BYTES / 4];
  _Alignas(64) float values[ROWS * MAX_DEPTH];
  Lanes spare;
  if (!at->is_a_in_registers) read_tile(x, op, &tile, 1, (uint8_t *)words);
  for (int i = 0; at->is_a_in_registers && i < 4; i++) {
    const uint32_t *lanes = slot_view(x->banks, op->in[i], 32, &spare);
    for (int lane = 0; lane < WARP_LANES; lane++)
      words[lane / 4 + 8 * (i % 2)][4 * (i / 2) + lane % 4] = lanes[lane];
  }
  x->lanes->decode(values, (const uint8_t *)words, (size_t)ROWS * kept, instr->types[1]);
  const bool negates =
      at->signs >= 0 && (uint32_t)(uniform(x, op, at->signs) ^ uniform(x, op, at->signs + 1));
  const Sparsity sparsity = {
      at->metadata < 0 ? NULL : slot_view(x->banks, op->in[at->metadata], 32, &spare),
      at->metadata < 0 ? 0 : (unsigned)uniform(x, op, at->metadata + 1), bits, instr->shape[2]};
  if (sparsity.words) memset(a, 0, sizeof *a * ROWS * sparsity.depth);
  const size_t of_row = tile.across ? 1 : kept, of_depth = tile.across ? ROWS : 1;
  for (unsigned i = 0; negates && i < ROWS * kept; i++) values[i] = -values[i];
  for (unsigned k = 0; k < kept; k++) {
    const float *from = values + k * of_depth;
    if (sparsity.words)
      for (unsigned row = 0; row < ROWS; row++)
        a[sparse_column(&sparsity, row, k) * ROWS + row] = from[row * of_row];
    else
      for (unsigned row = 0; row < ROWS; row++) a[k * ROWS + row] = from[row * of_row];
  }
}

static uint64_t group_number(const Warp *warp, uint64_t group) {
  return group * MAX_WARPS + warp->index / GROUP_WARPS;
}

static void tell(Exec *x, const Op *op, FlightStage stage, uint64_t group) {
  announce_flight(x, &(Flight){stage, actor_of(x, op, ALL_LANES), group_number(x->warp, group),
                               .wait = WAIT_WARPGROUP});
}

static bool meet(Exec *x, const Op *op, uint32_t mask) {
  if (!warp_gather(x, op, mask)) return false;
  announce_sync(x, (Sync){.kind = SYNC_WARP, .actor = actor_of(x, op, mask)});
  return true;
}

void exec_group_product(Exec *x, const Op *op, uint32_t mask) {
  if (!warp_gather(x, op, mask)) return;
  const PtxInstr *instr = op->instr;
  const Layout at = layout_of(instr);
  if (!x->warp->products.has_fenced)
    announce_mistake(x, &(Mistake){actor_of(x, op, mask),
                                   {.cause = CAUSE_INVALID,
                                    .is_warning = true,
                                    .text = "started a wgmma with no wgmma.fence before it"},
                                   .is_refusal = false});
  const size_t columns = instr->shape[1], depth = instr->shape[2];
  const Tile tile = {uniform(x, op, at.b), 0, instr->shape[1],
                     depth * ptx_bits(instr->types[2]) / 8, uniform(x, op, at.b_across) != 0};
  if (!x->tiles) x->tiles = mem_aligned(sizeof *x->tiles * (ROWS + MAX_COLUMNS) * MAX_DEPTH);
  float *a = x->tiles, *b = a + ROWS * depth;
  _Alignas(64) uint8_t bytes[MAX_COLUMNS * 2 * ROW_BYTES];
  tell(x, op, FLIGHT_STARTS, x->warp->products.commits);
  read_a(x, op, &at, a);
  read_tile(x, op, &tile, 2, bytes);
  x->lanes->decode(b, bytes, columns * depth, instr->types[2]);
  x->lanes->multiply_rows(x, &(RowProduct){a, b, tile.across ? 1 : depth, tile.across ? columns : 1,
                                           uniform(x, op, at.keeps) ? op->in + at.sums : NULL, op});
  accumulators_note(x, op);
}

void exec_group_fence(Exec *x, const Op *op, uint32_t mask) {
  if (!meet(x, op, mask)) return;
  x->warp->products.has_fenced = true;
  sync_meet_group(x, op, mask);
}

void exec_group_commit(Exec *x, const Op *op, uint32_t mask) {
  if (!meet(x, op, mask)) return;
  x->warp->products.commits++;
  sync_meet_group(x, op, mask);
}

void exec_group_wait(Exec *x, const Op *op, uint32_t mask) {
  if (!meet(x, op, mask)) return;
  Products *products = &x->warp->products;
  while (products->commits - products->done > (uint32_t)uniform(x, op, 0))
    tell(x, op, FLIGHT_LANDS, products->done++);
}

static bool has_one_release(const PtxFunction *kernel) {
  int count = 0;
  VEC_EACH (instr, kernel->instrs) count += instr->op == OP_SETMAXNREG && ptx_has(instr, M_dec);
  return count == 1;
}

/* Nothing waits for registers here. Where no other release can come, the wait would never end. */
void exec_set_registers(Exec *x, const Op *op, uint32_t mask) {
  const Block *block = x->block;
  x->warp->products.registers = (uint16_t)uniform(x, op, 0);
  unsigned total = 0;
  for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
    total += WARP_LANES * MAX(warp->products.registers, LEAST_REGISTERS);
  if (total > FILE_REGISTERS && has_one_release(x->run->kernel->source))
    announce_invalid(
        x, op, mask,
        "ran a setmaxnreg after which warps wait for ever: they ask for more than the %d "
        "registers that a multiprocessor has",
        FILE_REGISTERS);
}
