/* The commonest instructions, 32 lanes at a time, as loops that the compiler vectorises.
 *
 * Each is a quicker way to what its eval function gives; tests/simulator_spec.lua compares the two.
 * The build compiles this file once for each instruction set, and names the result LANE_SET. */
#include <math.h>
#include <string.h>

#include "base/floats.h"
#include "sim/code.h"

typedef uint32_t u32;
typedef int32_t s32;
typedef uint64_t u64;
typedef int64_t s64;
typedef float f32;
typedef double f64;

#define ALL_LANES_DO(lane) for (int lane = 0; lane < WARP_LANES; lane++)

#define EIGHT(from)                                                                     \
  1u << (from), 2u << (from), 4u << (from), 8u << (from), 16u << (from), 32u << (from), \
      64u << (from), 128u << (from)
static const u32 LANE_BITS[WARP_LANES] = {EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)};

/* Every 32-bit NaN that arithmetic makes is this one. */
static inline u32 canonical(f32 value) { return value != value ? 0x7fffffffu : f32_bits(value); }

/* A 64-bit one keeps the payload of `first` or else of `second`, or else is the processor's. */
static inline f64 payload(f64 value, f64 first, f64 second) {
  const f64 source = first != first ? first : second != second ? second : value;
  return source != source ? f64_of(f64_bits(source) | (u64)1 << 51) : value;
}

static inline u32 f32_extreme(f32 a, f32 b, bool is_max) {
  const u32 tie = is_max ? f32_bits(a) & f32_bits(b) : f32_bits(a) | f32_bits(b);
  return a == b ? tie : canonical(b != b || (is_max ? a > b : a < b) ? a : b);
}

static inline u32 permute(u32 a, u32 b, u32 selector) {
  u32 result = 0;
  for (int i = 0; i < 4; i++, selector >>= 4) {
    const u32 byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

/* Name, instructions, sizes, the types of the result, of a and b, and of c, and the result. */
#define VALUE_KERNELS(X)                                                                           \
  X(mov32, "mov.u32 mov.s32 mov.b32 mov.f32 ", "44", u32, u32, u32, a)                             \
  X(mov16, "mov.u16 mov.b16 cvt.u16.u32 cvt.u32.u16 ", "44", u32, u32, u32, a & 0xffff)            \
  X(mov64,                                                                                         \
    "mov.u64 mov.s64 mov.b64 mov.f64 cvta.to.global.u64 cvta.global.u64 cvta.local.u64 "           \
    "cvta.to.local.u64 cvta.const.u64 ",                                                           \
    "88", u64, u64, u64, a)                                                                        \
  X(pack64, "mov.b64 ", "844", u64, u32, u32, a | (u64)b << 32)                                    \
  X(from_shared, "cvta.shared.u64 ", "88", u64, u64, u64, a + SLOT_ADDRESS(SLOT_SHARED))           \
  X(narrow, "cvt.u32.u64 ", "48", u32, u64, u64, (u32)a)                                           \
  X(zero_extend, "cvt.u64.u32 ", "84", u64, u32, u32, a)                                           \
  X(extend32, "cvt.s64.s32 ", "84", s64, s32, s32, a)                                              \
  X(extend16, "cvt.s32.s16 ", "44", s32, u32, u32, (int16_t)a)                                     \
  X(extend8, "cvt.s32.s8 ", "44", s32, u32, u32, (s32)(a << 24) >> 24)                             \
  X(float_of_s32, "cvt.rn.f32.s32 ", "44", f32, s32, s32, (f32)a)                                  \
  X(float_of_u32, "cvt.rn.f32.u32 ", "44", f32, u32, u32, (f32)a)                                  \
  X(double_of_s32, "cvt.rn.f64.s32 ", "84", f64, s32, s32, a)                                      \
  X(double_of_float, "cvt.f64.f32 ", "84", f64, f32, f32, a)                                       \
  X(float_of_double, "cvt.rn.f32.f64 ", "48", f32, f64, f64, (f32)a)                               \
  X(truncate, "cvt.rzi.s32.f32 ", "44", s32, f32, f32,                                             \
    a != a         ? 0                                                                             \
    : a >= 0x1p31f ? INT32_MAX                                                                     \
    : a < -0x1p31f ? INT32_MIN                                                                     \
                   : (s32)a)                                                                       \
  X(add16, "add.s16 add.u16 ", "444", u32, u32, u32, (a + b) & 0xffff)                             \
  X(add32, "add.s32 add.u32 ", "444", u32, u32, u32, a + b)                                        \
  X(add64, "add.s64 add.u64 ", "888", u64, u64, u64, a + b)                                        \
  X(sub32, "sub.s32 sub.u32 ", "444", u32, u32, u32, a - b)                                        \
  X(sub64, "sub.s64 sub.u64 ", "888", u64, u64, u64, a - b)                                        \
  X(neg32, "neg.s32 ", "44", u32, u32, u32, -a)                                                    \
  X(neg64, "neg.s64 ", "88", u64, u64, u64, -a)                                                    \
  X(mul32, "mul.lo.s32 mul.lo.u32 ", "444", u32, u32, u32, (a)*b)                                  \
  X(mul64, "mul.lo.s64 mul.lo.u64 ", "888", u64, u64, u64, (a)*b)                                  \
  X(mad32, "mad.lo.s32 mad.lo.u32 ", "4444", u32, u32, u32, (a)*b + c)                             \
  X(mad64, "mad.lo.s64 mad.lo.u64 ", "8888", u64, u64, u64, (a)*b + c)                             \
  X(wide_u16, "mul.wide.u16 ", "444", u32, u32, u32, (a & 0xffff) * (b & 0xffff))                  \
  X(wide_s32, "mul.wide.s32 ", "844", s64, s32, s32, (s64)a *b)                                    \
  X(wide_u32, "mul.wide.u32 ", "844", u64, u32, u32, (u64)a *b)                                    \
  X(high_s32, "mul.hi.s32 ", "444", s32, s32, s32, (s32)((s64)a * b >> 32))                        \
  X(high_u32, "mul.hi.u32 ", "444", u32, u32, u32, (u32)((u64)a * b >> 32))                        \
  X(high_u64, "mul.hi.u64 ", "888", u64, u64, u64, (u64)((unsigned __int128)a * b >> 64))          \
  X(div_u32, "div.u32 ", "444", u32, u32, u32, b ? a / b : ~0u)                                    \
  X(rem_u32, "rem.u32 ", "444", u32, u32, u32, b ? a % b : ~0u)                                    \
  X(div_s32, "div.s32 ", "444", u32, s32, s32, b ? (u32)((s64)a / b) : ~0u)                        \
  X(rem_s32, "rem.s32 ", "444", u32, s32, s32, b ? (u32)((s64)a % b) : ~0u)                        \
  X(min_s32, "min.s32 ", "444", s32, s32, s32, MIN(a, b))                                          \
  X(max_s32, "max.s32 ", "444", s32, s32, s32, MAX(a, b))                                          \
  X(min_u32, "min.u32 ", "444", u32, u32, u32, MIN(a, b))                                          \
  X(max_u32, "max.u32 ", "444", u32, u32, u32, MAX(a, b))                                          \
  X(min_s64, "min.s64 ", "888", s64, s64, s64, MIN(a, b))                                          \
  X(max_s64, "max.s64 ", "888", s64, s64, s64, MAX(a, b))                                          \
  X(and16, "and.b16 ", "444", u32, u32, u32, (a)&b & 0xffff)                                       \
  X(and32, "and.b32 ", "444", u32, u32, u32, (a)&b)                                                \
  X(and64, "and.b64 ", "888", u64, u64, u64, (a)&b)                                                \
  X(or32, "or.b32 ", "444", u32, u32, u32, a | b)                                                  \
  X(or64, "or.b64 ", "888", u64, u64, u64, a | b)                                                  \
  X(xor32, "xor.b32 ", "444", u32, u32, u32, a ^ b)                                                \
  X(xor64, "xor.b64 ", "888", u64, u64, u64, a ^ b)                                                \
  X(not32, "not.b32 ", "44", u32, u32, u32, ~a)                                                    \
  X(shl32, "shl.b32 ", "444", u32, u32, u32, b < 32 ? a << (b & 31) : 0)                           \
  X(shr_u32, "shr.u32 shr.b32 ", "444", u32, u32, u32, b < 32 ? a >> (b & 31) : 0)                 \
  X(shr_s32, "shr.s32 ", "444", s32, u32, u32, (s32)a >> MIN(b, 31))                               \
  X(funnel_left, "shf.l.wrap.b32 ", "4444", u32, u32, u32,                                         \
    (u32)(((u64)b << 32 | a) << (c & 31) >> 32))                                                   \
  X(funnel_right, "shf.r.wrap.b32 ", "4444", u32, u32, u32, (u32)(((u64)b << 32 | a) >> (c & 31))) \
  X(prmt, "prmt.b32 ", "4444", u32, u32, u32, permute(a, b, c))                                    \
  X(add_f32, "add.f32 add.rn.f32 ", "444", u32, f32, f32, canonical(a + b))                        \
  X(sub_f32, "sub.f32 sub.rn.f32 ", "444", u32, f32, f32, canonical(a - b))                        \
  X(mul_f32, "mul.f32 mul.rn.f32 ", "444", u32, f32, f32, canonical((a)*b))                        \
  X(div_f32, "div.rn.f32 ", "444", u32, f32, f32, canonical(a / b))                                \
  X(fma_f32, "fma.rn.f32 ", "4444", u32, f32, f32, canonical(fmaf(a, b, c)))                       \
  X(rcp_f32, "rcp.rn.f32 ", "44", u32, f32, f32, canonical(1 / a))                                 \
  X(sqrt_f32, "sqrt.rn.f32 ", "44", u32, f32, f32, canonical(sqrtf(a)))                            \
  X(neg_f32, "neg.f32 ", "44", u32, f32, f32, canonical(-a))                                       \
  X(abs_f32, "abs.f32 ", "44", u32, f32, f32, canonical(fabsf(a)))                                 \
  X(min_f32, "min.f32 ", "444", u32, f32, f32, f32_extreme(a, b, false))                           \
  X(max_f32, "max.f32 ", "444", u32, f32, f32, f32_extreme(a, b, true))                            \
  X(add_f64, "add.f64 add.rn.f64 ", "888", f64, f64, f64, payload(a + b, b, a))                    \
  X(sub_f64, "sub.f64 sub.rn.f64 ", "888", f64, f64, f64, payload(a - b, b, a))                    \
  X(mul_f64, "mul.f64 mul.rn.f64 ", "888", f64, f64, f64, payload((a)*b, b, a))                    \
  X(div_f64, "div.rn.f64 ", "888", f64, f64, f64, payload(a / b, b, a))                            \
  X(fma_f64, "fma.rn.f64 ", "8888", f64, f64, f64, payload(payload(fma(a, b, c), a, 0), b, c))

/* Operands that the expression does not name are never loaded. */
#define X(name, names, sizes, Result, Operand, Third, value)                                 \
  static void name(void *out, const void *first, const void *second, const void *third) {    \
    Result results[WARP_LANES];                                                              \
    ALL_LANES_DO (lane) {                                                                    \
      const Operand a = ((const Operand *)first)[lane], b = ((const Operand *)second)[lane]; \
      const Third c = ((const Third *)third)[lane];                                          \
      (void)b, (void)c;                                                                      \
      results[lane] = (value);                                                               \
    }                                                                                        \
    memcpy(out, results, sizeof results);                                                    \
  }
VALUE_KERNELS(X)
#undef X

/* These take a second operand, or a predicate, of another size than their first. */
#define MIXED_KERNELS(X)                                                                       \
  X(shl64, "shl.b64 ", "884", u64, u32, b < 64 ? a << (b & 63) : 0)                            \
  X(shr_u64, "shr.u64 shr.b64 ", "884", u64, u32, b < 64 ? a >> (b & 63) : 0)                  \
  X(shr_s64, "shr.s64 ", "884", s64, u32, a >> MIN(b, 63))                                     \
  X(selp16, "selp.b16 selp.u16 ", "444p", u32, u32, (mask & LANE_BITS[lane] ? a : b) & 0xffff) \
  X(selp32, "selp.b32 selp.u32 selp.s32 selp.f32 ", "444p", u32, u32,                          \
    mask &LANE_BITS[lane] ? a : b)                                                             \
  X(selp64, "selp.b64 selp.u64 selp.s64 selp.f64 ", "888p", u64, u64, mask &LANE_BITS[lane] ? a : b)

#define X(name, names, sizes, First, Second, value)                                       \
  static void name(void *out, const void *first, const void *second, const void *third) { \
    First results[WARP_LANES];                                                            \
    const u32 mask = *(const u32 *)third;                                                 \
    (void)mask;                                                                           \
    ALL_LANES_DO (lane) {                                                                 \
      const First a = ((const First *)first)[lane];                                       \
      const Second b = ((const Second *)second)[lane];                                    \
      results[lane] = (value);                                                            \
    }                                                                                     \
    memcpy(out, results, sizeof results);                                                 \
  }
MIXED_KERNELS(X)
#undef X

#define ORDERED(X, type, sizes, Held, Read)                     \
  X(lt_##type, "setp.lt." #type " ", sizes, Held, Read, a < b)  \
  X(le_##type, "setp.le." #type " ", sizes, Held, Read, a <= b) \
  X(gt_##type, "setp.gt." #type " ", sizes, Held, Read, a > b)  \
  X(ge_##type, "setp.ge." #type " ", sizes, Held, Read, a >= b) \
  X(eq_##type, "setp.eq." #type " ", sizes, Held, Read, a == b) \
  X(ne_##type, "setp.ne." #type " ", sizes, Held, Read, (a < b) | (a > b))
#define UNORDERED(X, type, sizes)                                    \
  X(ltu_##type, "setp.ltu." #type " ", sizes, type, type, !(a >= b)) \
  X(leu_##type, "setp.leu." #type " ", sizes, type, type, !(a > b))  \
  X(gtu_##type, "setp.gtu." #type " ", sizes, type, type, !(a <= b)) \
  X(geu_##type, "setp.geu." #type " ", sizes, type, type, !(a < b))  \
  X(neu_##type, "setp.neu." #type " ", sizes, type, type, a != b)
// clang-format off
#define COMPARISONS(X) \
  ORDERED(X, s16, "p44", u32, int16_t) ORDERED(X, u16, "p44", u32, uint16_t) \
  ORDERED(X, s32, "p44", s32, s32) ORDERED(X, u32, "p44", u32, u32) \
  ORDERED(X, s64, "p88", s64, s64) ORDERED(X, u64, "p88", u64, u64) \
  ORDERED(X, f32, "p44", f32, f32) ORDERED(X, f64, "p88", f64, f64) UNORDERED(X, f32, "p44") \
  UNORDERED(X, f64, "p88")
// clang-format on

#define X(name, names, sizes, Held, Read, test)                                                 \
  static void name(void *out, const void *first, const void *second, const void *third) {       \
    (void)third;                                                                                \
    u32 mask = 0;                                                                               \
    ALL_LANES_DO (lane) {                                                                       \
      const Read a = (Read)((const Held *)first)[lane], b = (Read)((const Held *)second)[lane]; \
      mask |= LANE_BITS[lane] & -(u32)(test);                                                   \
    }                                                                                           \
    *(u32 *)out = mask;                                                                         \
  }
COMPARISONS(X)
#undef X

// clang-format off
#define PREDICATE_KERNELS(X) \
  X(and_pred, "and.pred ", "ppp", (a)&b) \
  X(or_pred, "or.pred ", "ppp", a | b) \
  X(xor_pred, "xor.pred ", "ppp", a ^ b) \
  X(not_pred, "not.pred ", "pp", ~a) \
  X(mov_pred, "mov.pred ", "pp", a)
// clang-format on

#define X(name, names, sizes, value)                                                      \
  static void name(void *out, const void *first, const void *second, const void *third) { \
    const u32 a = *(const u32 *)first, b = *(const u32 *)second;                          \
    (void)b, (void)third;                                                                 \
    *(u32 *)out = (value);                                                                \
  }
PREDICATE_KERNELS(X)
#undef X

static void blend32(void *to, const void *from, u32 mask) { selp32(to, from, to, &mask); }
static void blend64(void *to, const void *from, u32 mask) { selp64(to, from, to, &mask); }

static u32 locate(u64 *restrict offsets, const u64 *restrict bases, u64 shift, u64 last, u64 phase,
                  u64 align, u64 start) {
  /* Offsets and `last` are far below 2^63, so a sign bit tells that an offset is outside. */
  u64 signs = 0, strays = 0;
  ALL_LANES_DO (lane) {
    const u64 offset = bases[lane] + shift;
    signs |= offset | (last - offset);
    strays |= offset + phase;
    offsets[lane] = offset + start;
  }
  if (!(signs >> 63) && !(strays & (align - 1))) return 0;
  u64 bad = 0;
  ALL_LANES_DO (lane) {
    const u64 offset = bases[lane] + shift;
    bad |= LANE_BITS[lane] &
           -(u64)(((offset | (last - offset)) >> 63 | ((offset + phase) & (align - 1))) != 0);
  }
  return (u32)bad;
}

static u32 off_line(const u64 *values, u64 first, u64 step) {
  u64 off = 0;
  ALL_LANES_DO (lane) {
    off |= LANE_BITS[lane] & -(u64)(values[lane] != first);
    first += step;
  }
  return (u32)off;
}

static void offset(u64 *restrict to, const u64 *restrict from, u64 shift) {
  ALL_LANES_DO (lane) to[lane] = from[lane] + shift;
}

static void widen(u64 *restrict to, const void *restrict from, unsigned bits, u32 shift,
                  u64 window) {
  if (bits > 32)
    ALL_LANES_DO (lane) to[lane] = window + (u32)(((const u64 *)from)[lane] + shift);
  else
    ALL_LANES_DO (lane) to[lane] = window + (u32)(((const u32 *)from)[lane] + shift);
}

#define X(name, names, sizes, ...) {names, sizes, name},
static const LaneEntry ENTRIES[] = {VALUE_KERNELS(X) MIXED_KERNELS(X) COMPARISONS(X)
                                        PREDICATE_KERNELS(X){0}};
#undef X

const LaneSet LANE_SET = {ENTRIES, blend32, blend64, locate, off_line, offset, widen};
