/* Sorting, scanning and multiplying, which each device does for itself. */
#include "bind/bind.h"

static const Buffer *check_like(lua_State *L, int index, Dtype dtype, int64_t count) {
  const Buffer *buffer = bind_check_buffer(L, index);
  luaL_argcheck(L, buffer->view.dtype == dtype && buffer->count == count, index,
                "the wrong dtype or size");
  return buffer;
}

static uint64_t check_output(lua_State *L, int index, Dtype dtype, int64_t count) {
  const View *view = &check_like(L, index, dtype, count)->view;
  view->memory->is_fresh = false;
  return view->address;
}

/* Scratch memory may be lacking only because garbage holds it. */
static void make_room(lua_State *L, int attempt, const Diag *diag) {
  if (attempt || !span_starts(span_of(diag->message), "out of memory"))
    bind_fail(L, "%s", diag->message);
  lua_gc(L, LUA_GCCOLLECT);
}

/* core.sort(keys, other_keys [, values, other_values, bits]) -> whether the others hold the result */
static int core_sort(lua_State *L) {
  for (int attempt = 0;; attempt++) {
    const Buffer *keys = bind_check_buffer(L, 1);
    const Dtype dtype = keys->view.dtype;
    const int all_bits = 8 * (int)dtype_bytes(dtype);
    SortJob job = {.dtype = dtype,
                   .count = (size_t)keys->count,
                   .keys = {keys->view.address, check_output(L, 2, dtype, keys->count)},
                   .bits = all_bits,
                   .result = 1};
    if (!lua_isnoneornil(L, 3)) {
      const lua_Integer bits = luaL_checkinteger(L, 5);
      luaL_argcheck(L, (dtype == DTYPE_U32 || dtype == DTYPE_U64) && job.count <= UINT32_MAX, 1,
                    "the wrong dtype or size");
      luaL_argcheck(L, bits >= 1 && bits <= all_bits, 5, "out of range");
      job.bits = (int)bits;
      for (int i = 0; i < 2; i++) job.values[i] = check_output(L, 3 + i, DTYPE_U32, keys->count);
    }
    Device *device = keys->view.memory->device;
    Diag diag;
    if (!job.count || device->ops->sort(device, &job, &diag)) {
      lua_pushboolean(L, job.result);
      return 1;
    }
    make_room(L, attempt, &diag);
  }
}

/* core.scan(buffer, is_exclusive) -> sums */
static int core_scan(lua_State *L) {
  const Buffer *in = bind_check_buffer(L, 1);
  const bool is_exclusive = lua_toboolean(L, 2);
  const View *out = &bind_push_buffer(L, scan_result(in->view.dtype), 1, &in->count)->view;
  out->memory->is_fresh = false;
  for (int attempt = 0;; attempt++) {
    bind_check_buffer(L, 1); /* a finaliser may have freed it */
    const ScanJob job = {in->view.dtype, (size_t)in->count, out->address, in->view.address,
                         is_exclusive};
    Device *device = out->memory->device;
    Diag diag;
    if (!job.count || device->ops->scan(device, &job, &diag)) return 1;
    make_room(L, attempt, &diag);
  }
}

/* core.multiply(c, a, b), for matrices of f64 */
static int core_multiply(lua_State *L) {
  const Buffer *a = bind_check_buffer(L, 2), *b = bind_check_buffer(L, 3);
  luaL_argcheck(L,
                a->axes == 2 && b->axes == 2 && a->count && b->count &&
                    MAX(MAX(a->shape[0], a->shape[1]), b->shape[1]) <= INT32_MAX,
                2, "the wrong shape");
  const ProductJob job = {(int)a->shape[0],
                          (int)a->shape[1],
                          (int)b->shape[1],
                          check_output(L, 1, DTYPE_F64, a->shape[0] * b->shape[1]),
                          check_like(L, 2, DTYPE_F64, a->count)->view.address,
                          check_like(L, 3, DTYPE_F64, a->shape[1] * b->shape[1])->view.address};
  Device *device = a->view.memory->device;
  Diag diag;
  if (!device->ops->multiply(device, &job, &diag)) bind_fail(L, "matmul: %s", diag.message);
  return 0;
}

void bind_algorithms(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {
      {"sort", core_sort}, {"scan", core_scan}, {"multiply", core_multiply}, {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
}
