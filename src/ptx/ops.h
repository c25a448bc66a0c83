/* ops.h: the vocabulary of PTX: opcodes, types, state spaces, modifiers and special registers. */
#ifndef CUSH_PTX_OPS_H
#define CUSH_PTX_OPS_H

#include <stdbool.h>
#include <stdint.h>

/* Name, bits in all, packed parts, and kind: b bits, u unsigned, s signed, f float, p predicate. */
// clang-format off
#define PTX_TYPES(X) \
  X(T_NONE, "", 0, 1, 'b') X(T_PRED, "pred", 1, 1, 'p') X(T_B1, "b1", 1, 1, 'b') \
  X(T_B8, "b8", 8, 1, 'b') X(T_B16, "b16", 16, 1, 'b') X(T_B32, "b32", 32, 1, 'b') \
  X(T_B64, "b64", 64, 1, 'b') X(T_B128, "b128", 128, 1, 'b') X(T_U2, "u2", 2, 1, 'u') \
  X(T_U4, "u4", 4, 1, 'u') X(T_U8, "u8", 8, 1, 'u') X(T_U16, "u16", 16, 1, 'u') \
  X(T_U32, "u32", 32, 1, 'u') X(T_U64, "u64", 64, 1, 'u') X(T_S2, "s2", 2, 1, 's') \
  X(T_S4, "s4", 4, 1, 's') X(T_S8, "s8", 8, 1, 's') X(T_S16, "s16", 16, 1, 's') \
  X(T_S32, "s32", 32, 1, 's') X(T_S64, "s64", 64, 1, 's') X(T_U16X2, "u16x2", 32, 2, 'u') \
  X(T_S16X2, "s16x2", 32, 2, 's') X(T_F16, "f16", 16, 1, 'f') X(T_F16X2, "f16x2", 32, 2, 'f') \
  X(T_BF16, "bf16", 16, 1, 'f') X(T_BF16X2, "bf16x2", 32, 2, 'f') X(T_TF32, "tf32", 32, 1, 'f') \
  X(T_F32, "f32", 32, 1, 'f') X(T_F64, "f64", 64, 1, 'f') X(T_E4M3, "e4m3", 8, 1, 'f') \
  X(T_E5M2, "e5m2", 8, 1, 'f') X(T_E4M3X2, "e4m3x2", 16, 2, 'f') \
  X(T_E5M2X2, "e5m2x2", 16, 2, 'f') X(T_F32X2, "f32x2", 64, 2, 'f')
// clang-format on

#define X(id, ...) id,
typedef enum { PTX_TYPES(X) T_COUNT } PtxType;
#undef X

/* Sets of types. */
#define TYPE_BIT(type) ((uint64_t)1 << (type))
#define TYPES_BETWEEN(first, last) (2 * TYPE_BIT(last) - TYPE_BIT(first))
#define TY_ANY (TYPES_BETWEEN(T_NONE, T_COUNT - 1) & ~TYPE_BIT(T_B128))
#define TY_INT \
  (TYPES_BETWEEN(T_B8, T_B64) | TYPES_BETWEEN(T_U8, T_U64) | TYPES_BETWEEN(T_S8, T_S64))
#define TY_INT32 (TYPE_BIT(T_B32) | TYPE_BIT(T_U32) | TYPE_BIT(T_S32))
#define TY_LOGIC (TY_INT | TYPE_BIT(T_PRED))
#define TY_WIDE TYPES_BETWEEN(T_F32, T_F64)
#define TY_FLOAT (TY_WIDE | TYPES_BETWEEN(T_F16, T_BF16X2) | TYPE_BIT(T_F32X2))
#define TY_NUMBER (TY_INT | TY_FLOAT | TYPES_BETWEEN(T_U16X2, T_S16X2))
#define TY_TYPED (TY_ANY & ~TYPES_BETWEEN(T_NONE, T_B1))
#define TY_STORED (TY_NUMBER | TYPE_BIT(T_B128))
#define TY_HELD (TY_STORED | TYPE_BIT(T_PRED))

/* What an instruction does, beside what its operands say. */
enum {
  DOES_COMPUTE = 1 << 0, /* nothing but give each lane a function of its own operands */
  DOES_CARRY = 1 << 1,   /* reads the carry flag */
  DOES_MOVE = 1 << 2,    /* each lane accesses one value of its type, or one vector */
  DOES_COPY = 1 << 3,    /* from its second address to its first */
  DOES_MATRIX = 1 << 4,  /* the whole warp works on one */
  DOES_WAIT = 1 << 5,    /* for other threads to reach it */
  DOES_SYNC = 1 << 6,    /* and then orders their accesses */
  DOES_ALIGN = 1 << 7,   /* and they must all reach the same one */
  DOES_SIGNAL = 1 << 8,  /* works on an mbarrier */
  DOES_FENCE = 1 << 9,
  DOES_BRANCH = 1 << 10, /* to its last operand */
  DOES_LEAVE = 1 << 11,  /* its function */
  DOES_TENSOR = 1 << 12, /* copies between shared memory and what a tensor map describes */
  DOES_SEND = 1 << 13,   /* a value to its first address, and then signals its second */
  DOES_SAMPLE = 1 << 14, /* reads a texture or a surface */
  DOES_PAINT = 1 << 15,  /* writes a surface */
  DOES_GATHER = 1 << 16, /* needs the whole warp, for anything but a matrix of its own */
};
#define DOES_BARRIER (DOES_WAIT | DOES_SYNC)

/* An instruction is a row: its name, its operands, the types that may come first in it, what else it
 * does, and its meaning in the simulator. That of a C row is a recipe in sim/lanes/, and that of an
 * X row a handler. A name's later words are modifiers, and the first row that fits is taken.
 *
 * Operands: d  destination              r  address that is read        l  label
 *           v  value of the first type  w  address that is written     t  table of labels
 *           s  of the second type       u  address that is updated     .  anything
 *           n  32-bit number            h  address that is only named  ?  the rest may be absent
 *           p  predicate                x  handle in brackets
 * A list of coordinates inside brackets is the next operand.
 * A capital marks a value whose bits are only moved about, so that each affects few of the result. */
// clang-format off
#define PTX_OPS(C, X) \
  C(OP_ABS,               "abs",                    "dv",      TY_NUMBER, 0,            plan_sign) \
  C(OP_ADD,               "add",                    "dvv",     TY_NUMBER, 0,            plan_add) \
  C(OP_ADDC,              "addc",                   "dvv",     TY_INT,    DOES_CARRY,   plan_add) \
  C(OP_AND,               "and",                    "dVV",     TY_LOGIC,  0,            plan_logic) \
  C(OP_BFE,               "bfe",                    "dVnn",    TY_INT,    0,            plan_bfe) \
  C(OP_BFI,               "bfi",                    "dVVnn",   TY_INT,    0,            plan_bfi) \
  C(OP_BFIND,             "bfind",                  "dv",      TY_INT,    0,            plan_count) \
  C(OP_BMSK,              "bmsk",                   "dnn",     TY_INT32,  0,            plan_bmsk) \
  C(OP_BREV,              "brev",                   "dv",      TY_INT,    0,            plan_brev) \
  C(OP_CLZ,               "clz",                    "dv",      TY_INT,    0,            plan_count) \
  C(OP_CNOT,              "cnot",                   "dv",      TY_INT,    0,            plan_logic) \
  C(OP_COPYSIGN,          "copysign",               "dvv",     TY_WIDE,   0,            plan_copysign) \
  C(OP_COS,               "cos",                    "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_CREATEPOLICY,      "createpolicy",           "d?hvv",   TY_ANY,    0,            plan_zero) \
  C(OP_CVT,               "cvt",                    "dS?Ss",   TY_TYPED,  0,            plan_cvt) \
  C(OP_CVTA,              "cvta",                   "dv",      TY_INT,    0,            plan_cvta) \
  C(OP_DIV,               "div",                    "dvv",     TY_NUMBER, 0,            plan_div) \
  C(OP_DP2A,              "dp2a",                   "dvsn",    TY_INT32,  0,            plan_dot) \
  C(OP_DP4A,              "dp4a",                   "dvsn",    TY_INT32,  0,            plan_dot) \
  C(OP_EX2,               "ex2",                    "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_FMA,               "fma",                    "dvvv",    TY_FLOAT,  0,            plan_float) \
  C(OP_FNS,               "fns",                    "dvnn",    TY_INT32,  0,            plan_fns) \
  C(OP_GETCTARANK,        "getctarank",             "dv",      TY_INT,    0,            plan_getctarank) \
  C(OP_ISSPACEP,          "isspacep",               "dv",      TY_ANY,    0,            plan_isspacep) \
  C(OP_LG2,               "lg2",                    "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_LOP3,              "lop3",                   "dVVVV?P", TY_INT32,  0,            plan_lop3) \
  C(OP_MAD,               "mad",                    "dvvv",    TY_NUMBER, 0,            plan_mul) \
  C(OP_MAD24,             "mad24",                  "dvvv",    TY_INT32,  0,            plan_mul24) \
  C(OP_MADC,              "madc",                   "dvvv",    TY_INT,    DOES_CARRY,   plan_mul) \
  C(OP_MAPA,              "mapa",                   "dvn",     TY_INT,    0,            plan_mapa) \
  C(OP_MAX,               "max",                    "dvv?v",   TY_NUMBER, 0,            plan_extreme) \
  C(OP_MIN,               "min",                    "dvv?v",   TY_NUMBER, 0,            plan_extreme) \
  C(OP_MOV,               "mov",                    "dV",      TY_HELD,   0,            plan_mov) \
  C(OP_MUL,               "mul",                    "dvv",     TY_NUMBER, 0,            plan_mul) \
  C(OP_MUL24,             "mul24",                  "dvv",     TY_INT32,  0,            plan_mul24) \
  C(OP_NEG,               "neg",                    "dv",      TY_NUMBER, 0,            plan_sign) \
  C(OP_NOT,               "not",                    "dV",      TY_LOGIC,  0,            plan_logic) \
  C(OP_OR,                "or",                     "dVV",     TY_LOGIC,  0,            plan_logic) \
  C(OP_POPC,              "popc",                   "dv",      TY_INT,    0,            plan_count) \
  C(OP_PRMT,              "prmt",                   "dVVn",    TY_INT32,  0,            plan_prmt) \
  C(OP_RCP,               "rcp",                    "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_REM,               "rem",                    "dvv",     TY_INT,    0,            plan_div) \
  C(OP_RSQRT,             "rsqrt",                  "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_SAD,               "sad",                    "dvvv",    TY_INT,    0,            plan_sad) \
  C(OP_SELP,              "selp",                   "dVVp",    TY_NUMBER, 0,            plan_selp) \
  C(OP_SET,               "set",                    "dss?p",   TY_NUMBER, 0,            plan_set) \
  C(OP_SETP,              "setp",                   "dvv?p",   TY_NUMBER, 0,            plan_set) \
  C(OP_SHF,               "shf",                    "dVVn",    TY_INT32,  0,            plan_shf) \
  C(OP_SHL,               "shl",                    "dVn",     TY_INT,    0,            plan_shift) \
  C(OP_SHR,               "shr",                    "dVn",     TY_INT,    0,            plan_shift) \
  C(OP_SIN,               "sin",                    "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_SLCT,              "slct",                   "dVVs",    TY_NUMBER, 0,            plan_slct) \
  C(OP_SQRT,              "sqrt",                   "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_SUB,               "sub",                    "dvv",     TY_NUMBER, 0,            plan_add) \
  C(OP_SUBC,              "subc",                   "dvv",     TY_INT,    DOES_CARRY,   plan_add) \
  C(OP_SZEXT,             "szext",                  "dvn",     TY_INT32,  0,            plan_szext) \
  C(OP_TANH,              "tanh",                   "dv",      TY_FLOAT,  0,            plan_float) \
  C(OP_TESTP,             "testp",                  "dv",      TY_WIDE,   0,            plan_testp) \
  C(OP_VABSDIFF2,         "vabsdiff2",              "dvs?n",   TY_INT32,  0,            plan_video2) \
  C(OP_VABSDIFF4,         "vabsdiff4",              "dvs?n",   TY_INT32,  0,            plan_video4) \
  C(OP_VADD2,             "vadd2",                  "dvs?n",   TY_INT32,  0,            plan_video2) \
  C(OP_VADD4,             "vadd4",                  "dvs?n",   TY_INT32,  0,            plan_video4) \
  C(OP_VAVRG2,            "vavrg2",                 "dvs?n",   TY_INT32,  0,            plan_video2) \
  C(OP_VAVRG4,            "vavrg4",                 "dvs?n",   TY_INT32,  0,            plan_video4) \
  C(OP_VMAX2,             "vmax2",                  "dvs?n",   TY_INT32,  0,            plan_video2) \
  C(OP_VMAX4,             "vmax4",                  "dvs?n",   TY_INT32,  0,            plan_video4) \
  C(OP_VMIN2,             "vmin2",                  "dvs?n",   TY_INT32,  0,            plan_video2) \
  C(OP_VMIN4,             "vmin4",                  "dvs?n",   TY_INT32,  0,            plan_video4) \
  C(OP_VSET2,             "vset2",                  "dvs?n",   TY_INT32,  0,            plan_video2) \
  C(OP_VSET4,             "vset4",                  "dvs?n",   TY_INT32,  0,            plan_video4) \
  C(OP_VSUB2,             "vsub2",                  "dvs?n",   TY_INT32,  0,            plan_video2) \
  C(OP_VSUB4,             "vsub4",                  "dvs?n",   TY_INT32,  0,            plan_video4) \
  C(OP_XOR,               "xor",                    "dVV",     TY_LOGIC,  0,            plan_logic) \
  X(OP_ACTIVEMASK,        "activemask",             "d",       TY_ANY,    0,            exec_activemask) \
  X(OP_ALLOCA,            "alloca",                 "dv?n",    TY_INT,    0,            exec_alloca) \
  X(OP_APPLYPRIORITY,     "applypriority",          "h?n",     TY_ANY,    0,            exec_nothing) \
  X(OP_ATOM,              "atom",                   "duv?vv",  TY_STORED, DOES_MOVE,    exec_atomic) \
  X(OP_BAR_WARP,          "bar.warp",               "n",       TY_ANY,    DOES_BARRIER, exec_collective) \
  X(OP_BAR_RED,           "bar.red",                "dn.?p",   TY_ANY,    DOES_BARRIER | DOES_ALIGN, exec_barrier) \
  X(OP_BAR,               "bar",                    "n?n",     TY_ANY,    DOES_BARRIER | DOES_ALIGN, exec_barrier) \
  X(OP_CLUSTER_ARRIVE,    "barrier.cluster.arrive", "",        TY_ANY,    DOES_SYNC,    exec_cluster_arrive) \
  X(OP_CLUSTER_WAIT,      "barrier.cluster.wait",   "",        TY_ANY,    DOES_SYNC,    exec_cluster_wait) \
  X(OP_BARRIER_RED,       "barrier.red",            "dn.?p",   TY_ANY,    DOES_BARRIER, exec_barrier) \
  X(OP_BARRIER,           "barrier",                "n?n",     TY_ANY,    DOES_BARRIER, exec_barrier) \
  X(OP_BRA,               "bra",                    "l",       TY_ANY,    DOES_BRANCH,  exec_bra) \
  X(OP_BRKPT,             "brkpt",                  "",        TY_ANY,    0,            exec_trap) \
  X(OP_BRX,               "brx",                    "nt",      TY_ANY,    DOES_BRANCH,  exec_brx) \
  X(OP_CALL,              "call",                   ".?...",   TY_ANY,    0,            exec_call) \
  X(OP_TENSOR_PREFETCH,   "cp.tensor.prefetch",     "hn?v",    TY_ANY,    0,            exec_nothing) \
  X(OP_TENSOR_LOAD,       "cp.tensor.mbarrier",     "wrnu?vv", TY_ANY,    DOES_TENSOR,  exec_copy_tensor) \
  X(OP_TENSOR_STORE,      "cp.tensor.bulk_group",   "rnr?v",   TY_ANY,    DOES_TENSOR,  exec_copy_tensor) \
  X(OP_CP_BULK_COMMIT,    "cp.bulk.commit_group",   "",        TY_ANY,    0,            exec_bulk_commit) \
  X(OP_CP_BULK_WAIT,      "cp.bulk.wait_group",     "n",       TY_ANY,    0,            exec_bulk_wait) \
  X(OP_CP_BULK_PREFETCH,  "cp.bulk.prefetch",       "hn?v",    TY_ANY,    0,            exec_nothing) \
  X(OP_CP_BULK_SIGNAL,    "cp.bulk.mbarrier",       "wrnu?..", TY_ANY,    DOES_COPY,    exec_copy_bulk) \
  X(OP_CP_BULK,           "cp.bulk",                "wrn?.",   TY_ANY,    DOES_COPY,    exec_copy_bulk) \
  X(OP_CP_COMMIT,         "cp.commit_group",        "",        TY_ANY,    0,            exec_copy_commit) \
  X(OP_CP_WAIT,           "cp.wait_group",          "n",       TY_ANY,    0,            exec_copy_wait) \
  X(OP_CP_WAIT_ALL,       "cp.wait_all",            "",        TY_ANY,    0,            exec_copy_wait) \
  X(OP_CP_ARRIVE,         "cp.arrive",              "u",       TY_ANY,    DOES_SIGNAL,  exec_copy_wait) \
  X(OP_CP,                "cp",                     "wrn?.v",  TY_ANY,    DOES_COPY,    exec_copy) \
  X(OP_DISCARD,           "discard",                "h?n",     TY_ANY,    0,            exec_nothing) \
  X(OP_ELECT,             "elect",                  "dn",      TY_ANY,    0,            exec_collective) \
  X(OP_EXIT,              "exit",                   "",        TY_ANY,    DOES_LEAVE,   exec_exit) \
  X(OP_FENCE_PROXY,       "fence.proxy",            "?hn",     TY_ANY,    0,            exec_proxy_fence) \
  X(OP_FENCE,             "fence",                  "",        TY_ANY,    DOES_FENCE,   exec_fence) \
  X(OP_GRIDDEPCONTROL,    "griddepcontrol",         "",        TY_ANY,    0,            exec_nothing) \
  X(OP_LD,                "ld",                     "dr?.",    TY_STORED, DOES_MOVE,    exec_move) \
  X(OP_LDMATRIX,          "ldmatrix",               "dr",      TY_ANY,    DOES_MATRIX,  exec_matrix_rows) \
  X(OP_LDU,               "ldu",                    "dr",      TY_STORED, DOES_MOVE,    exec_move) \
  X(OP_MATCH,             "match",                  "dvn",     TY_INT,    DOES_WAIT,    exec_collective) \
  X(OP_MBARRIER_ARRIVE,   "mbarrier.arrive",        "du?n",    TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MBARRIER_DROP,     "mbarrier.arrive_drop",   "du?n",    TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MBARRIER_COMPLETE, "mbarrier.complete_tx",   "un",      TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MBARRIER_EXPECT,   "mbarrier.expect_tx",     "un",      TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MBARRIER_INIT,     "mbarrier.init",          "un",      TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MBARRIER_INVAL,    "mbarrier.inval",         "u",       TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MBARRIER_COUNT,    "mbarrier.pending_count", "dv",      TY_ANY,    0,            exec_mbarrier_count) \
  X(OP_MBARRIER_TEST,     "mbarrier.test_wait",     "duv",     TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MBARRIER_TRY,      "mbarrier.try_wait",      "duv?n",   TY_ANY,    DOES_SIGNAL,  exec_mbarrier) \
  X(OP_MEMBAR_PROXY,      "membar.proxy",           "",        TY_ANY,    0,            exec_nothing) \
  X(OP_MEMBAR,            "membar",                 "",        TY_ANY,    DOES_FENCE,   exec_fence) \
  X(OP_MMA_SPARSE,        "mma.sp",                 "dvvvnn",  TY_TYPED,  DOES_MATRIX,  exec_matrix_product) \
  X(OP_MMA,               "mma",                    "dvvv",    TY_TYPED,  DOES_MATRIX,  exec_matrix_product) \
  X(OP_MOVMATRIX,         "movmatrix",              "dv",      TY_ANY,    DOES_MATRIX,  exec_matrix_rows) \
  X(OP_NANOSLEEP,         "nanosleep",              "n",       TY_ANY,    0,            exec_nothing) \
  X(OP_PMEVENT,           "pmevent",                "n",       TY_ANY,    0,            exec_nothing) \
  X(OP_PREFETCH,          "prefetch",               "h",       TY_ANY,    0,            exec_nothing) \
  X(OP_PREFETCHU,         "prefetchu",              "h",       TY_ANY,    0,            exec_nothing) \
  X(OP_RED_ASYNC,         "red.async.mbarrier",     "uvu",     TY_INT,    DOES_SEND,    exec_send) \
  X(OP_RED,               "red",                    "uv?.",    TY_STORED, DOES_MOVE,    exec_atomic) \
  X(OP_REDUX,             "redux",                  "dvn",     TY_INT32,  DOES_WAIT,    exec_collective) \
  X(OP_RET,               "ret",                    "",        TY_ANY,    DOES_LEAVE,   exec_ret) \
  X(OP_SETMAXNREG,        "setmaxnreg",             "n",       TY_ANY,    0,            exec_set_registers) \
  X(OP_SHFL,              "shfl",                   "dvnnn",   TY_INT32,  DOES_WAIT,    exec_collective) \
  X(OP_ST_ASYNC,          "st.async.mbarrier",      "wvu",     TY_STORED, DOES_SEND,    exec_send) \
  X(OP_ST,                "st",                     "wv?.",    TY_STORED, DOES_MOVE,    exec_move) \
  X(OP_STACKRESTORE,      "stackrestore",           "v",       TY_INT,    0,            exec_stack_restore) \
  X(OP_STACKSAVE,         "stacksave",              "d",       TY_INT,    0,            exec_stack_save) \
  X(OP_STMATRIX,          "stmatrix",               "wv",      TY_ANY,    DOES_MATRIX,  exec_matrix_rows) \
  X(OP_SULD,              "suld.b",                 "dxn",     TY_INT,    DOES_SAMPLE,  exec_surface) \
  X(OP_SUQ,               "suq",                    "dx",      TY_INT32,  0,            exec_texture_query) \
  X(OP_SURED,             "sured.b",                "xnv",     TY_INT,    DOES_PAINT,   exec_surface) \
  X(OP_SUST,              "sust.b",                 "xnv",     TY_INT,    DOES_PAINT,   exec_surface) \
  X(OP_TENSORMAP_COPY,    "tensormap.cp_fenceproxy", "wrn",     TY_ANY,    DOES_GATHER,  exec_map_copy) \
  X(OP_TENSORMAP_REPLACE, "tensormap.replace",      "uv?v",    TY_ANY,    0,            exec_map_replace) \
  X(OP_TEX,               "tex",                    "dxs?sss", TY_TYPED,  DOES_SAMPLE,  exec_texture) \
  X(OP_TLD4,              "tld4",                   "dxs?s",   TY_TYPED,  DOES_SAMPLE,  exec_texture) \
  X(OP_TRAP,              "trap",                   "",        TY_ANY,    DOES_LEAVE,   exec_trap) \
  X(OP_TXQ,               "txq",                    "dx?n",    TY_INT32,  0,            exec_texture_query) \
  X(OP_VABSDIFF,          "vabsdiff",               "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VADD,              "vadd",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VMAD,              "vmad",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VMAX,              "vmax",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VMIN,              "vmin",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VSET,              "vset",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VSHL,              "vshl",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VSHR,              "vshr",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VSUB,              "vsub",                   "dnn?n",   TY_INT32,  0,            exec_video) \
  X(OP_VOTE,              "vote",                   "dpn",     TY_LOGIC,  DOES_WAIT,    exec_collective) \
  X(OP_WGMMA_COMMIT,      "wgmma.commit_group",     "",        TY_ANY,    DOES_SYNC,    exec_group_commit) \
  X(OP_WGMMA_FENCE,       "wgmma.fence",            "",        TY_ANY,    DOES_GATHER,  exec_group_fence) \
  X(OP_WGMMA,             "wgmma.mma_async",        "d...?.......", TY_TYPED,  DOES_GATHER,  exec_group_product) \
  X(OP_WGMMA_WAIT,        "wgmma.wait_group",       "n",       TY_ANY,    DOES_SYNC,    exec_group_wait) \
  X(OP_WMMA_LOAD,         "wmma.load",              "dr?n",    TY_ANY,    DOES_MATRIX,  exec_matrix_fragment) \
  X(OP_WMMA_STORE,        "wmma.store",             "wv?n",    TY_ANY,    DOES_MATRIX,  exec_matrix_fragment) \
  X(OP_WMMA_MMA,          "wmma.mma",               "dvvv",    TY_TYPED,  DOES_MATRIX,  exec_matrix_product)
// clang-format on

#define X(id, ...) id,
typedef enum { PTX_OPS(X, X) OP_UNKNOWN } Opcode;
#undef X

typedef enum {
  SPACE_GENERIC,
  SPACE_GLOBAL,
  SPACE_SHARED,
  SPACE_LOCAL,
  SPACE_CONST,
  SPACE_PARAM
} PtxSpace;

/* Each is written as in PTX: M_ftz is `.ftz`. */
// clang-format off
#define PTX_MODIFIERS(X) \
  X(rn) X(rz) X(rm) X(rp) X(rna) X(rni) X(rzi) X(rmi) X(rpi) X(ftz) X(sat) X(satfinite) X(relu) \
  X(approx) X(full) X(lo) X(hi) X(wide) X(cc) X(NaN) X(xorsign) X(abs) X(pack) X(to) X(noftz) \
  X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(ls) X(hs) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) \
  X(num) X(nan) X(and) X(or) X(xor) X(add) X(inc) X(dec) X(min) X(max) X(cas) X(exch) X(popc) \
  X(finite) X(infinite) X(number) X(notanumber) X(normal) X(subnormal) X(shiftamt) X(clamp) \
  X(wrap) X(l) X(r) X(f4e) X(b4e) X(rc8) X(ecl) X(ecr) X(rc16) X(uni) X(idx) X(up) X(down) \
  X(bfly) X(all) X(any) X(ballot) X(sync) X(aligned) X(arrive) X(red) X(warp) X(cta) X(gpu) \
  X(sys) X(gl) X(sc) X(weak) X(relaxed) X(acquire) X(release) X(acq_rel) X(volatile) X(mmio) \
  X(nc) X(ca) X(cg) X(cs) X(lu) X(cv) X(wb) X(wt) X(L1) X(L2) X(fractional) X(range) X(proxy) \
  X(alias) X(async) X(bulk) X(bulk_group) X(commit_group) X(wait_group) X(wait_all) X(read) \
  X(prefetch) X(mbarrier) X(mbarrier_init) X(noinc) X(init) X(inval) X(arrive_drop) \
  X(noComplete) X(expect_tx) X(complete_tx) X(test_wait) X(try_wait) X(parity) X(pending_count) \
  X(load) X(store) X(mma) X(a) X(b) X(c) X(d) X(x1) X(x2) X(x4) X(trans) X(wait) \
  X(cache_hint) X(launch_dependents) X(cluster) X(multicast) X(sync_restrict) X(reduce) X(tensor) \
  X(tile) X(1d) X(2d) X(3d) X(4d) X(5d) X(a1d) X(a2d) X(cube) X(acube) X(base) X(level) X(grad) \
  X(g) X(trap) X(zero) X(width) X(height) X(depth) X(array_size) X(num_mipmap_levels) X(sp) \
  X(mma_async) X(fence) X(tensormap) X(cp_fenceproxy) X(replace) X(b1024) X(global_address) \
  X(rank) X(box_dim) X(global_dim) X(global_stride) X(element_stride) X(elemtype) \
  X(interleave_layout) X(swizzle_mode) X(fill_mode) X(po) X(shr7) X(shr15)
// clang-format on

#define X(name) M_##name,
typedef enum { PTX_MODIFIERS(X) M_COUNT } PtxModifier;
#undef X

// clang-format off
#define PTX_SPECIALS(X) \
  X(SR_TID_X, "%tid.x") X(SR_TID_Y, "%tid.y") X(SR_TID_Z, "%tid.z") X(SR_NTID_X, "%ntid.x") \
  X(SR_NTID_Y, "%ntid.y") X(SR_NTID_Z, "%ntid.z") X(SR_CTAID_X, "%ctaid.x") \
  X(SR_CTAID_Y, "%ctaid.y") X(SR_CTAID_Z, "%ctaid.z") X(SR_NCTAID_X, "%nctaid.x") \
  X(SR_NCTAID_Y, "%nctaid.y") X(SR_NCTAID_Z, "%nctaid.z") X(SR_LANEID, "%laneid") \
  X(SR_WARPID, "%warpid") X(SR_NWARPID, "%nwarpid") X(SR_SMID, "%smid") X(SR_NSMID, "%nsmid") \
  X(SR_GRIDID, "%gridid") X(SR_LANEMASK_EQ, "%lanemask_eq") X(SR_LANEMASK_LE, "%lanemask_le") \
  X(SR_LANEMASK_LT, "%lanemask_lt") X(SR_LANEMASK_GE, "%lanemask_ge") \
  X(SR_LANEMASK_GT, "%lanemask_gt") X(SR_CLOCK, "%clock") X(SR_CLOCK_HI, "%clock_hi") \
  X(SR_CLOCK64, "%clock64") X(SR_GLOBALTIMER, "%globaltimer") \
  X(SR_GLOBALTIMER_LO, "%globaltimer_lo") X(SR_GLOBALTIMER_HI, "%globaltimer_hi") \
  X(SR_DYNAMIC_SMEM_SIZE, "%dynamic_smem_size") X(SR_TOTAL_SMEM_SIZE, "%total_smem_size") \
  X(SR_RESERVED_SMEM_OFFSET_1, "%reserved_smem_offset_1") X(SR_ENVREG1, "%envreg1") \
  X(SR_ENVREG2, "%envreg2") X(SR_NCLUSTERID_X, "%nclusterid.x") X(SR_NCLUSTERID_Y, "%nclusterid.y") \
  X(SR_NCLUSTERID_Z, "%nclusterid.z") X(SR_CLUSTER_NCTAID_X, "%cluster_nctaid.x") \
  X(SR_CLUSTER_NCTAID_Y, "%cluster_nctaid.y") X(SR_CLUSTER_NCTAID_Z, "%cluster_nctaid.z") \
  X(SR_CLUSTER_NCTARANK, "%cluster_nctarank") X(SR_IS_EXPLICIT_CLUSTER, "%is_explicit_cluster") \
  X(SR_CLUSTERID_X, "%clusterid.x") X(SR_CLUSTERID_Y, "%clusterid.y") \
  X(SR_CLUSTERID_Z, "%clusterid.z") X(SR_CLUSTER_CTAID_X, "%cluster_ctaid.x") \
  X(SR_CLUSTER_CTAID_Y, "%cluster_ctaid.y") X(SR_CLUSTER_CTAID_Z, "%cluster_ctaid.z") \
  X(SR_CLUSTER_CTARANK, "%cluster_ctarank")
// clang-format on

#define X(id, name) id,
typedef enum { PTX_SPECIALS(X) SR_COUNT } PtxSpecial;
#undef X

/* How two values compare. A comparison holds for a set of these. */
enum { IS_LESS = 1, IS_EQUAL = 2, IS_GREATER = 4, IS_UNORDERED = 8 };

typedef struct {
  const char *name, *operands;
  uint64_t types;
  unsigned effects;
} PtxOpInfo;

typedef struct {
  const char *name;
  uint8_t bits, parts;
  char kind;
} PtxTypeInfo;

extern const PtxOpInfo ptx_op_info[OP_UNKNOWN + 1];
extern const PtxTypeInfo ptx_type_info[T_COUNT];
extern const char *const ptx_modifier_names[M_COUNT];
extern const char *const ptx_special_names[SR_COUNT];
extern const char *const ptx_space_names[SPACE_PARAM + 1];

static inline unsigned ptx_bits(PtxType type) { return ptx_type_info[type].bits; }
static inline bool ptx_is_float(PtxType type) { return ptx_type_info[type].kind == 'f'; }
static inline bool ptx_is_signed(PtxType type) { return ptx_type_info[type].kind == 's'; }
static inline unsigned ptx_parts(PtxType type) { return ptx_type_info[type].parts; }
static inline unsigned ptx_part_bits(PtxType type) { return ptx_bits(type) / ptx_parts(type); }

#endif
