/* Tensor-core instructions: wmma, mma, and the moves of 8 x 8 matrices.
 *
 * Fragments have the layout that PTX documents for mma. That of wmma is left open by PTX, and is
 * the same here, repeated where a fragment has more registers than its matrix needs. */
#include <math.h>

#include "sim/eval.h"

enum { MAX_ELEMENTS = 16 * 256, LINE_ALIGN_BYTES = 16 };

typedef struct {
  char role; /* 'a', 'b' or 'c' */
  PtxType type;
  unsigned rows, cols, bits, per_register, registers;
} Fragment;

static Fragment fragment_of(const PtxInstr *instr, char role, PtxType type) {
  const unsigned m = instr->shape[0], n = instr->shape[1],
                 k = instr->shape[2] ? instr->shape[2] : 256, bits = MAX(ptx_bits(type), 1);
  const Fragment f = {
      role, type, MAX(role == 'b' ? k : m, 1), MAX(role == 'a' ? k : n, 1), bits, MAX(32 / bits, 1),
      0};
  const bool is_repeated = instr->op != OP_MMA && role != 'c' && type == T_F16;
  return (Fragment){f.role,
                    type,
                    f.rows,
                    f.cols,
                    bits,
                    f.per_register,
                    is_repeated ? 8 : f.rows * f.cols / (WARP_LANES * f.per_register)};
}

/* The place, in row-major order, of a lane's element `e`. */
static unsigned place_of(const Fragment *f, unsigned lane, unsigned e) {
  const unsigned run = f->role == 'c' ? 2 : f->per_register, along = lane % 4 * run + e % run,
                 across = lane / 4;
  const unsigned tile = e / run, down = MAX(f->rows / (f->role == 'b' ? 4 * run : 8), 1);
  const unsigned row = f->role == 'b' ? along + tile % down * 4 * run : across + tile % down * 8;
  const unsigned col = f->role == 'b' ? across + tile / down * 8 : along + tile / down * 4 * run;
  return (row % f->rows * f->cols + col % f->cols) % MAX_ELEMENTS;
}

static uint64_t get_element(const Exec *x, const Fragment *f, const Slot *slots, unsigned lane,
                            unsigned e) {
  return low_bits(
      slot_get(x->banks, slots[e / f->per_register], lane) >> e % f->per_register * f->bits,
      f->bits);
}

static void set_element(const Exec *x, const Fragment *f, const Slot *slots, unsigned lane,
                        unsigned e, uint64_t value) {
  const Slot slot = slots[e / f->per_register];
  const unsigned shift = e % f->per_register * f->bits;
  slot_set(x->banks, slot, lane,
           low_bits(slot_get(x->banks, slot, lane), shift) | low_bits(value, f->bits) << shift);
}

static void read_matrix(const Exec *x, const Fragment *f, const Slot *slots, double *matrix) {
  for (unsigned e = 0; e < f->registers * f->per_register; e++) {
    EACH_LANE (lane, ALL_LANES) {
      const uint64_t bits =
          get_element(x, f, slots, lane, e) & (f->type == T_TF32 ? ~0x1fffull : ~0ull);
      matrix[place_of(f, lane, e)] = ptx_is_float(f->type) ? eval_decode(bits, f->type, false)
                                                           : (double)integer_of(bits, f->type);
    }
  }
}

/* Tensor cores add exact products and truncate. This sums in double and then truncates, so the
 * last bit of an inexact sum may differ from a GPU's. */
static uint64_t dot(const PtxInstr *instr, const Fragment *a, const Fragment *d,
                    const double *matrices, unsigned place) {
  const double *left = matrices, *right = left + MAX_ELEMENTS;
  double sum = right[MAX_ELEMENTS + place];
  for (unsigned k = 0; k < a->cols; k++) {
    const double p = left[(place / d->cols * a->cols + k) % MAX_ELEMENTS],
                 q = right[(k * d->cols + place % d->cols) % MAX_ELEMENTS];
    sum = ptx_has(instr, M_xor) ? sum + (p != q) : fma(p, q, sum);
  }
  if (ptx_is_float(d->type))
    return eval_encode(sum, d->type, d->type == T_F32 ? ROUND_ZERO : ROUND_NEAREST, false);
  return ptx_has(instr, M_satfinite) ? saturate((__int128)sum, 32, true) : (uint64_t)(__int128)sum;
}

static void multiply(Exec *x, const Op *op) {
  const PtxInstr *instr = op->instr;
  const bool is_half = !instr->types[2]; /* wmma names only the accumulators' types then */
  const Fragment a = fragment_of(instr, 'a', is_half ? T_F16 : instr->types[1]),
                 b = fragment_of(instr, 'b', is_half ? T_F16 : instr->types[2]);
  const Fragment c = fragment_of(instr, 'c', instr->types[is_half ? 1 : 3]),
                 d = fragment_of(instr, 'c', instr->types[0]);
  if (a.registers + b.registers + c.registers > op->in_count || d.registers > op->out_count) return;
  double *matrices = mem_alloc(3, MAX_ELEMENTS * sizeof(double));
  read_matrix(x, &a, op->in, matrices);
  read_matrix(x, &b, op->in + a.registers, matrices + MAX_ELEMENTS);
  read_matrix(x, &c, op->in + a.registers + b.registers, matrices + (size_t)2 * MAX_ELEMENTS);
  for (unsigned e = 0; e < d.registers * d.per_register; e++)
    EACH_LANE (lane, ALL_LANES)
      set_element(x, &d, op->out, lane, e, dot(instr, &a, &d, matrices, place_of(&d, lane, e)));
  free(matrices);
}

static void move_elements(Exec *x, const Op *op, Pointers *pointers, uint32_t mask, unsigned bytes,
                          unsigned align_bytes, uint8_t *values) {
  const Attempt attempt = {.actor = actor_of(x, op, mask),
                           .site = &op->site,
                           .bytes = bytes,
                           .align_bytes = align_bytes};
  if (ptx_has(op->instr, M_load))
    access_read(x, pointers, attempt, values);
  else
    access_write(x, pointers, attempt, values);
}

/* Each row or column must start at an aligned address. */
static void move_fragment(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  const bool loads = ptx_has(instr, M_load), by_rows = instr->layouts[0] == 'r';
  const Fragment f = fragment_of(instr,
                                 (char)(ptx_has(instr, M_a)   ? 'a'
                                        : ptx_has(instr, M_b) ? 'b'
                                                              : 'c'),
                                 instr->types[0]);
  const unsigned data_count = loads ? 0 : f.registers, bytes = MAX(f.bits / 8, 1);
  if (f.registers > (loads ? op->out_count : op->in_count)) return;
  const uint64_t stride = op->in_count > data_count
                              ? (uint32_t)slot_get(x->banks, op->in[data_count], first_lane(mask))
                          : by_rows ? f.cols
                                    : f.rows;
  Pointers start, pointers;
  access_pointers(x, op->addresses, &start);
  pointers = start;
  for (unsigned e = 0; e < f.registers * f.per_register; e++) {
    uint8_t values[WARP_LANES * sizeof(uint64_t)];
    uint64_t first_bits[WARP_LANES];
    uint32_t strays = 0;
    EACH_LANE (lane, mask) {
      const unsigned place = place_of(&f, lane, e), row = place / f.cols, col = place % f.cols;
      first_bits[lane] = (by_rows ? row * stride + col : col * stride + row) * f.bits;
      pointers.addresses[lane] = start.addresses[lane] + first_bits[lane] / 8;
      strays |= (uint32_t)(!(by_rows ? col : row) && pointers.addresses[lane] % LINE_ALIGN_BYTES)
                << lane;
      if (!loads)
        memcpy(values + (size_t)lane * bytes, &(uint64_t){get_element(x, &f, op->in, lane, e)},
               bytes);
    }
    if (strays) move_elements(x, op, &pointers, strays, bytes, LINE_ALIGN_BYTES, values);
    if (strays != mask) move_elements(x, op, &pointers, mask & ~strays, bytes, bytes, values);
    EACH_LANE (lane, loads ? mask : 0) {
      uint64_t value = 0;
      memcpy(&value, values + (size_t)lane * bytes, bytes);
      set_element(x, &f, op->out, lane, e, value >> first_bits[lane] % 8);
    }
  }
}

/* Lanes 8i to 8i + 7 point at the rows of matrix i, of which each lane holds two elements. */
static void move_matrices(Exec *x, const Op *op, uint32_t mask) {
  const PtxInstr *instr = op->instr;
  const unsigned count = ptx_has(instr, M_x4) ? 4 : ptx_has(instr, M_x2) ? 2 : 1;
  const Fragment halves = {.bits = 16, .per_register = 2};
  const Attempt attempt = {.actor = actor_of(x, op, (uint32_t)low_bits(mask, 8 * count)),
                           .site = &op->site,
                           .bytes = 16,
                           .align_bytes = 16};
  uint16_t rows[WARP_LANES][8] = {0};
  Pointers pointers;
  if (instr->op != OP_MOVMATRIX) access_pointers(x, op->addresses, &pointers);
  if (instr->op == OP_LDMATRIX) access_read(x, &pointers, attempt, rows);
  for (int loads = 0; loads < 2; loads++) {
    const bool is_transposed = ptx_has(instr, M_trans) && (loads || instr->op != OP_MOVMATRIX);
    for (unsigned e = 0; e < 2 * MIN(count, loads ? op->out_count : op->in_count); e++) {
      EACH_LANE (lane, mask) {
        const unsigned row = lane / 4, col = lane % 4 * 2 + e % 2;
        uint16_t *element =
            &rows[e / 2 * 8 + (is_transposed ? col : row)][is_transposed ? row : col];
        if (loads)
          set_element(x, &halves, op->out, lane, e, *element);
        else
          *element = (uint16_t)get_element(x, &halves, op->in, lane, e);
      }
    }
  }
  if (instr->op == OP_STMATRIX) access_write(x, &pointers, attempt, rows);
}

static void check_whole(Exec *x, const Op *op, uint32_t mask) {
  if (mask != ALL_LANES)
    announce_mistake(
        x, &(Mistake){actor_of(x, op, mask), {.cause = CAUSE_PARTIAL}, .is_refusal = false});
}

void exec_matrix_product(Exec *x, const Op *op, uint32_t mask) {
  check_whole(x, op, mask);
  multiply(x, op);
}

/* The lanes meet before and after, since each moves what others own. */
static void move_together(Exec *x, const Op *op, uint32_t mask, Handler *move) {
  const Sync met = {.kind = SYNC_WARP, .actor = actor_of(x, op, mask)};
  check_whole(x, op, mask);
  announce_sync(x, met);
  move(x, op, mask);
  announce_sync(x, met);
}

void exec_matrix_fragment(Exec *x, const Op *op, uint32_t mask) {
  move_together(x, op, mask, move_fragment);
}

void exec_matrix_rows(Exec *x, const Op *op, uint32_t mask) {
  move_together(x, op, mask, move_matrices);
}
