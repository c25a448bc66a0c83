/* Tensor-core instructions: wmma, mma, and the moves of 8 x 8 matrices.
 *
 * Fragments have the layout that PTX documents for mma. That of wmma is left open by PTX, and is
 * the same here, repeated where a fragment has more registers than its matrix needs. */
#include "sim/access.h"
#include "sim/sparse.h"

enum { MAX_ELEMENTS = 16 * 256, MAX_SUMS = 16 * 16, MAX_LINES = 256, LINE_ALIGN_BYTES = 16 };
enum { FRAGMENT_A, FRAGMENT_B, FRAGMENT_C, FRAGMENT_D, FRAGMENT_COUNT };

/* A matrix, spread over the registers of a warp. */
typedef struct {
  int role; /* that of D is FRAGMENT_C */
  PtxType type;
  unsigned rows, cols, bits, per_register;
  unsigned registers, distinct_registers; /* the later ones repeat the earlier */
  uint16_t (*places)[WARP_LANES];         /* of each lane's nth element, in row-major order */
  struct {
    uint32_t lines[WARP_LANES], bits_along[WARP_LANES];
  } * spots; /* and in memory, for a load or a store: its row or column, and how far along that */
} Fragment;

/* A product has all four. A load or a store has only the first, whatever its role. */
struct MatrixForm {
  Fragment fragments[FRAGMENT_COUNT];
  unsigned shape[3];
  unsigned products; /* one, or four whose matrices lie one below another */
};

static bool is_product(const PtxInstr *instr) {
  return instr->op == OP_MMA || instr->op == OP_MMA_SPARSE || instr->op == OP_WMMA_MMA;
}
static bool moves_rows(const PtxInstr *instr) {
  return !is_product(instr) && instr->op != OP_WMMA_LOAD && instr->op != OP_WMMA_STORE;
}

/* Each eight lanes of this one have a product of their own. */
static bool is_fourfold(const PtxInstr *instr) {
  return instr->op == OP_MMA && instr->shape[0] == 8 && instr->types[1] == T_F16;
}

static Fragment fragment_of(const PtxInstr *instr, const unsigned shape[3], int role,
                            PtxType type) {
  Fragment f = {.role = role,
                .type = type,
                .rows = shape[role == FRAGMENT_B ? 2 : 0] * (is_fourfold(instr) ? 4 : 1),
                .cols = role == FRAGMENT_A ? shape[2] >> (instr->op == OP_MMA_SPARSE) : shape[1],
                .bits = MAX(ptx_bits(type), 1)};
  f.per_register = MAX(32 / f.bits, 1);
  f.distinct_registers = f.rows * f.cols / (WARP_LANES * f.per_register);
  const bool is_repeated = *instr->name.text == 'w' && role != FRAGMENT_C && type == T_F16;
  f.registers = is_repeated ? 8 : f.distinct_registers;
  return f;
}

static MatrixForm outline(const PtxInstr *instr) {
  MatrixForm form = {.shape = {instr->shape[0], instr->shape[1], instr->shape[2]},
                     .products = is_fourfold(instr) ? 4 : 1};
  const PtxType *types = instr->types;
  if (!is_product(instr)) {
    const int role = ptx_has(instr, M_a)   ? FRAGMENT_A
                     : ptx_has(instr, M_b) ? FRAGMENT_B
                                           : FRAGMENT_C;
    form.fragments[0] = fragment_of(instr, form.shape, role, types[0]);
    return form;
  }
  const bool is_half = !types[2]; /* wmma names only the accumulators' types then */
  const PtxType by_role[] = {is_half ? T_F16 : types[1], is_half ? T_F16 : types[2],
                             types[is_half ? 1 : 3], types[0]};
  for (int i = 0; i < FRAGMENT_COUNT; i++)
    form.fragments[i] = fragment_of(instr, form.shape, MIN(i, FRAGMENT_C), by_role[i]);
  return form;
}

/* Whether the operand is a list of registers that hold the fragment. */
static bool holds(const PtxOperand *operand, const Fragment *f) {
  const unsigned elements = f->rows * f->cols;
  const bool is_sum = f->role == FRAGMENT_C;
  return f->type && ptx_parts(f->type) == 1 && !(f->cols & (f->cols - 1)) && elements &&
         elements <= (is_sum ? MAX_SUMS : MAX_ELEMENTS) && (!is_sum || f->bits >= 16) &&
         elements == f->distinct_registers * WARP_LANES * f->per_register &&
         f->registers >= f->distinct_registers && ptx_item_count(operand) == (int)f->registers;
}

bool matrix_is_supported(const PtxInstr *instr) {
  if (moves_rows(instr)) return instr->types[0] == T_B16;
  const MatrixForm form = outline(instr);
  if (form.shape[0] % 8 || form.shape[1] % 8 || form.shape[2] > 256) return false;
  if (instr->op == OP_MMA_SPARSE &&
      (form.shape[0] != 16 || form.fragments[0].bits < 4 || form.fragments[0].bits > 32))
    return false;
  if (!is_product(instr))
    return holds(&instr->operands[instr->op == OP_WMMA_STORE], &form.fragments[0]);
  for (int i = 0; i < FRAGMENT_COUNT; i++)
    if (!holds(&instr->operands[(i + 1) % FRAGMENT_COUNT], &form.fragments[i])) return false;
  return instr->rounding == ROUND_NEAREST || instr->types[0] == T_F64;
}

static unsigned place_of(const Fragment *f, unsigned lane, unsigned element) {
  const bool is_b = f->role == FRAGMENT_B;
  const unsigned run = f->role == FRAGMENT_C ? 2 : f->per_register;
  const unsigned along = lane % 4 * run + element % run, across = lane / 4, tile = element / run;
  const unsigned down = MAX(f->rows / (is_b ? 4 * run : 8), 1);
  const unsigned row = is_b ? along + tile % down * 4 * run : across + tile % down * 8;
  const unsigned col = is_b ? across + tile / down * 8 : along + tile / down * 4 * run;
  return row % f->rows * f->cols + col % f->cols;
}

static unsigned fourfold_place(const PtxInstr *instr, const Fragment *f, unsigned lane,
                               unsigned element) {
  const unsigned upper = lane / 16 * 4;
  unsigned side = lane % 4 + upper,
           depth = element; /* the first is a row of A or C, or a column of B */
  if (f->role != FRAGMENT_C && instr->layouts[f->role] == (f->role == FRAGMENT_A ? 'c' : 'r'))
    side = element + upper, depth = lane % 4;
  if (f->type == T_F32)
    side = (lane & 1) + (element & 2) + upper, depth = (element & 5) + (lane & 2);
  return lane / 4 % 4 * (f->rows / 4 * f->cols) +
         (f->role == FRAGMENT_B ? depth * f->cols + side : side * f->cols + depth);
}

const MatrixForm *matrix_form(const PtxInstr *instr, Arena *arena) {
  if (moves_rows(instr)) return NULL;
  MatrixForm form = outline(instr);
  for (Fragment *f = form.fragments; f < form.fragments + FRAGMENT_COUNT; f++) {
    const unsigned elements = f->distinct_registers * f->per_register;
    f->places = arena_alloc(arena, elements * sizeof *f->places);
    f->spots = arena_alloc(arena, elements * sizeof *f->spots);
    for (unsigned element = 0; element < elements; element++) {
      for (unsigned lane = 0; lane < WARP_LANES; lane++) {
        const unsigned place = form.products > 1
                                   ? fourfold_place(instr, f, lane, element) % (f->rows * f->cols)
                                   : place_of(f, lane, element),
                       row = place / f->cols, col = place % f->cols;
        const bool by_rows = instr->layouts[0] == 'r';
        f->places[element][lane] = (uint16_t)place;
        f->spots[element].lines[lane] = by_rows ? row : col;
        f->spots[element].bits_along[lane] = (by_rows ? col : row) * f->bits;
      }
    }
  }
  return arena_copy(arena, &form, sizeof form);
}

static unsigned register_bits(const Fragment *f) { return MAX(f->bits, 32); }

/* Products */

static void read_matrix(const Exec *x, const Fragment *f, const Slot *slots, double *matrix) {
  for (unsigned i = 0; i < f->distinct_registers; i++) {
    Lanes spare;
    const void *lanes = slot_view(x->banks, slots[i], register_bits(f), &spare);
    for (unsigned k = 0; k < f->per_register; k++)
      x->lanes->read_elements(matrix, f->places[i * f->per_register + k], lanes, f->type,
                              k * f->bits);
  }
}

/* `slots` are the metadata and its selector. */
static void widen(const Exec *x, const Fragment *f, const Slot *slots, const double *kept,
                  double *whole) {
  Lanes spare;
  const Sparsity sparsity = {slot_view(x->banks, slots[0], 32, &spare),
                             (unsigned)slot_get(x->banks, slots[1], 0), f->bits, 2 * f->cols};
  memset(whole, 0, sizeof *whole * f->rows * sparsity.depth);
  for (unsigned row = 0; row < f->rows; row++)
    for (unsigned col = 0; col < f->cols; col++)
      whole[row * sparsity.depth + sparse_column(&sparsity, row, col) % sparsity.depth] = *kept++;
}

void exec_matrix_product(Exec *x, const Op *op, uint32_t mask) {
  if (!warp_gather(x, op, mask)) return;
  if (!x->matrices) x->matrices = mem_alloc(3 * MAX_ELEMENTS + MAX_SUMS, sizeof(double));
  const Fragment *fragments = op->matrix->fragments, *d = &fragments[FRAGMENT_D];
  double *matrices[FRAGMENT_D], *next = x->matrices;
  const Slot *slots = op->in;
  for (int i = 0; i < FRAGMENT_D; i++) {
    read_matrix(x, &fragments[i], slots, matrices[i] = next);
    slots += fragments[i].registers;
    next += (size_t)fragments[i].rows * fragments[i].cols;
  }
  if (op->instr->op == OP_MMA_SPARSE) {
    widen(x, &fragments[FRAGMENT_A], slots, matrices[FRAGMENT_A], next);
    matrices[FRAGMENT_A] = next;
  }
  const unsigned *shape = op->matrix->shape;
  if (op->instr->rounding) float_mode_set(float_mode_for(op->instr->rounding));
  for (size_t i = 0; i < op->matrix->products; i++)
    x->lanes->multiply(matrices[FRAGMENT_C] + i * shape[0] * shape[1],
                       matrices[FRAGMENT_A] + i * shape[0] * shape[2],
                       matrices[FRAGMENT_B] + i * shape[2] * shape[1], shape,
                       ptx_has(op->instr, M_xor));
  if (op->instr->rounding) float_mode_set(float_mode_for(ROUND_NEAREST));
  for (unsigned i = 0; i < d->registers; i++) {
    Lanes sums;
    for (unsigned k = 0; k < d->per_register; k++)
      x->lanes->write_elements(&sums, matrices[FRAGMENT_C], d->places[i * d->per_register + k],
                               d->type, k * d->bits, ptx_has(op->instr, M_satfinite));
    slot_put(x, x->banks, op->out[i], &sums, register_bits(d), ALL_LANES);
  }
}

/* Fragments in memory */

typedef struct {
  const Op *op;
  uint32_t mask;
  uint64_t line_bytes[MAX_LINES]; /* from the start to each row or column */
  Pointers start;
} FragmentMove;

/* Moves one element of each lane. Each row or column must start at an aligned address. */
static void move_element(Exec *x, const FragmentMove *move, unsigned element, Lanes *lanes) {
  const Op *op = move->op;
  const Fragment *f = &op->matrix->fragments[0];
  const bool loads = op->site.kind == ACCESS_READ;
  const unsigned bytes = MAX(f->bits / 8, 1);
  const uint32_t *lines = f->spots[element].lines, *bits_along = f->spots[element].bits_along;
  Pointers pointers;
  pointers.tags = move->start.tags;
  uint32_t strays = 0;
  uint64_t unaligned = 0;
  for (int lane = 0; lane < WARP_LANES; lane++) {
    const uint64_t line = move->start.addresses[lane] + move->line_bytes[lines[lane]];
    pointers.addresses[lane] = line + bits_along[lane] / 8;
    unaligned |= line;
  }
  EACH_LANE (lane, unaligned % LINE_ALIGN_BYTES ? move->mask : 0)
    strays |= (uint32_t)(!bits_along[lane] && pointers.addresses[lane] % LINE_ALIGN_BYTES) << lane;

  _Alignas(64) uint8_t values[WARP_LANES * sizeof(uint64_t)];
  if (!loads) x->lanes->pack(values, (const void *[]){lanes}, bytes, 1);
  for (int is_stray = 1; is_stray >= 0; is_stray--) {
    Access access;
    access_begin(&access, actor_of(x, op, is_stray ? strays : move->mask & ~strays), &op->site,
                 bytes, is_stray ? LINE_ALIGN_BYTES : bytes);
    if (!access.actor.mask) continue;
    if (loads)
      access_read(x, &pointers, &access, values);
    else
      access_write(x, &pointers, &access, values);
  }
  if (loads) x->lanes->unpack((void *[]){lanes}, values, bytes, 1);
  for (int lane = 0; loads && f->bits < 8 && lane < WARP_LANES; lane++)
    lanes->narrow[lane] = (uint32_t)low_bits(lanes->narrow[lane] >> bits_along[lane] % 8, f->bits);
}

static void load_fragment(Exec *x, const FragmentMove *move, const Fragment *f) {
  for (unsigned i = 0; i < f->distinct_registers; i++) {
    Lanes whole, part;
    move_element(x, move, i * f->per_register, &whole);
    for (unsigned k = 1; k < f->per_register; k++) {
      move_element(x, move, i * f->per_register + k, &part);
      for (int lane = 0; lane < WARP_LANES; lane++)
        whole.narrow[lane] |= part.narrow[lane] << k * f->bits;
    }
    for (unsigned copy = i; copy < f->registers; copy += f->distinct_registers)
      slot_put(x, x->banks, move->op->out[copy], &whole, register_bits(f), move->mask);
  }
}

static void store_fragment(Exec *x, const FragmentMove *move, const Fragment *f) {
  for (unsigned i = 0; i < f->distinct_registers; i++) {
    Lanes spare, part;
    const void *whole = slot_view(x->banks, move->op->in[i], register_bits(f), &spare);
    memcpy(&part, whole, (size_t)WARP_LANES * register_bits(f) / 8);
    for (unsigned k = 0; k < f->per_register; k++) {
      for (int lane = 0; k && lane < WARP_LANES; lane++) part.narrow[lane] >>= f->bits;
      move_element(x, move, i * f->per_register + k, &part);
    }
  }
}

static void move_fragment(Exec *x, const Op *op, uint32_t mask) {
  const Fragment *f = &op->matrix->fragments[0];
  const bool loads = op->site.kind == ACCESS_READ;
  const unsigned data_count = loads ? 0 : f->registers;
  const bool by_rows = op->instr->layouts[0] == 'r';
  const uint64_t stride = op->in_count > data_count
                              ? (uint32_t)slot_get(x->banks, op->in[data_count], first_lane(mask))
                          : by_rows ? f->cols
                                    : f->rows;
  FragmentMove move;
  move.op = op, move.mask = mask;
  for (unsigned line = 0; line < (by_rows ? f->rows : f->cols); line++)
    move.line_bytes[line] = line * stride * f->bits / 8;
  access_pointers(x, op->addresses, &move.start);
  (loads ? load_fragment : store_fragment)(x, &move, f);
}

/* 8 x 8 matrices */

/* Row by row, which is also two elements for each lane in turn. */
typedef uint16_t Square[8][8];

static void transpose(Square square) {
  for (int row = 0; row < 8; row++) {
    for (int col = 0; col < row; col++) {
      const uint16_t element = square[row][col];
      square[row][col] = square[col][row];
      square[col][row] = element;
    }
  }
}

/* Lanes 8i to 8i + 7 point at the rows of matrix i. */
static void move_rows(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  const unsigned count = ptx_has(instr, M_x4) ? 4 : ptx_has(instr, M_x2) ? 2 : 1;
  _Alignas(64) Square squares[4];
  if (mask != ALL_LANES) memset(squares, 0, sizeof squares);
  Access access;
  access_begin(&access, actor_of(x, op, (uint32_t)low_bits(mask, 8 * count)), &op->site,
               sizeof **squares, sizeof **squares);
  Pointers pointers;
  if (op->address_count) access_pointers(x, op->addresses, &pointers);
  if (instr->op == OP_LDMATRIX) access_read(x, &pointers, &access, squares);
  for (unsigned i = 0; i < count; i++) {
    Lanes spare;
    if (instr->op != OP_LDMATRIX)
      x->lanes->blend(squares[i], slot_view(x->banks, op->in[i], 32, &spare), 32, mask);
    if (ptx_has(instr, M_trans)) transpose(squares[i]);
    if (i < op->out_count) slot_put(x, x->banks, op->out[i], squares[i], 32, mask);
  }
  if (instr->op == OP_STMATRIX) access_write(x, &pointers, &access, squares);
}

/* The lanes meet before and after, since each moves what others own. */
static void move_together(Exec *x, const Op *op, uint32_t mask, Handler *move) {
  const Sync met = {.kind = SYNC_WARP, .actor = actor_of(x, op, mask)};
  if (!warp_gather(x, op, mask)) return;
  announce_sync(x, met);
  move(x, op, mask);
  announce_sync(x, met);
}

void exec_matrix_fragment(Exec *x, const Op *op, uint32_t mask) {
  move_together(x, op, mask, move_fragment);
}

void exec_matrix_rows(Exec *x, const Op *op, uint32_t mask) {
  move_together(x, op, mask, move_rows);
}
