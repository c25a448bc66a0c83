/* Buffers: making them, viewing them, indexing them and moving their bytes. */
#include <inttypes.h>
#include <string.h>

#include "bind/bind.h"

#define LEAST_COLLECT_BYTES ((size_t)256 << 20)
/* A collection takes time in proportion to Lua's own heap, so a large one earns more slack. */
enum { SLACK_PER_HEAP_BYTE = 16 };

static const DeviceOps *ops_of(const View *view) { return view->memory->device->ops; }

static void check(lua_State *L, bool ok, const Diag *diag) {
  if (!ok) bind_fail(L, "%s", diag->message);
}

Buffer *bind_check_buffer(lua_State *L, int index) {
  Buffer *buffer = luaL_testudata(L, index, BUFFER_TYPE);
  if (!buffer) bind_fail(L, "expected a buffer; got %s", bind_describe(L, index));
  if (!buffer->view.memory) bind_fail(L, "the buffer was freed");
  Diag diag;
  check(L, memory_is_usable(buffer->view.memory, &diag), &diag);
  return buffer;
}

Dtype bind_check_dtype(lua_State *L, int index) {
  Dtype dtype;
  luaL_argcheck(L, dtype_find(luaL_checkstring(L, index), &dtype), index, "unknown dtype");
  return dtype;
}

Buffer *bind_push_header(lua_State *L, Dtype dtype, int axes, const int64_t *shape) {
  int64_t count = 1, extent = (int64_t)dtype_bytes(dtype);
  for (int i = 0; i < axes; i++) {
    if (shape[i] < 0 || __builtin_mul_overflow(extent, MAX(shape[i], 1), &extent))
      bind_fail(L, "the shape is too large: its size in bytes overflows 64 bits");
    count *= shape[i];
  }
  Buffer *buffer = lua_newuserdatauv(L, sizeof *buffer + (size_t)axes * sizeof *shape, 1);
  *buffer = (Buffer){.view = {.bytes = (size_t)count * dtype_bytes(dtype), .dtype = dtype},
                     .axes = axes,
                     .count = count};
  memcpy(buffer->shape, shape, (size_t)axes * sizeof *shape);
  luaL_setmetatable(L, BUFFER_TYPE);
  return buffer;
}

static void collect(lua_State *L, Context *context, size_t wanted_bytes) {
  lua_gc(L, LUA_GCCOLLECT);
  const size_t heap_bytes = (size_t)MAX(lua_gc(L, LUA_GCCOUNT), 0) << 10;
  const size_t needed_bytes =
      context->device->live_bytes + MIN(wanted_bytes, context->device->info.total_bytes);
  context->collect_at_bytes = 2 * needed_bytes + SLACK_PER_HEAP_BYTE * heap_bytes;
}

/* The collector cannot see device memory, so it runs whenever that has doubled. */
Buffer *bind_push_buffer(lua_State *L, Dtype dtype, int axes, const int64_t *shape) {
  Context *context = bind_context(L);
  Buffer *buffer = bind_push_header(L, dtype, axes, shape);
  View *view = &buffer->view;
  if (context->device->live_bytes + view->bytes >
      MAX(context->collect_at_bytes, LEAST_COLLECT_BYTES))
    collect(L, context, view->bytes);
  Diag diag;
  if (!(view->memory = device_allocate(context->device, view->bytes, &diag))) {
    collect(L, context, 0);
    check(L, (view->memory = device_allocate(context->device, view->bytes, &diag)) != NULL, &diag);
  }
  view->address = view->memory->address;
  return buffer;
}

static void push_view(lua_State *L, int parent, size_t offset_bytes, Dtype dtype, int axes,
                      const int64_t *shape) {
  Buffer *buffer = bind_push_header(L, dtype, axes, shape);
  const View *whole = &bind_check_buffer(L, parent)->view;
  luaL_argcheck(L,
                offset_bytes <= whole->bytes && buffer->view.bytes <= whole->bytes - offset_bytes,
                parent, "the view does not fit");
  buffer->is_view = true;
  buffer->view.memory = whole->memory;
  buffer->view.memory->references++;
  buffer->view.address = whole->address + offset_bytes;
  lua_getiuservalue(L, parent, 1); /* the program that owns a variable */
  lua_setiuservalue(L, -2, 1);
}

void bind_write(lua_State *L, const View *view, size_t offset_bytes, const void *from,
                size_t bytes) {
  Diag diag;
  if (!bytes) return;
  check(L,
        ops_of(view)->write(view->memory->device, view->address + offset_bytes, from, bytes, &diag),
        &diag);
  view->memory->is_fresh = false;
}

void bind_read(lua_State *L, const View *view, size_t offset_bytes, void *to, size_t bytes) {
  Diag diag;
  if (bytes)
    check(L,
          ops_of(view)->read(view->memory->device, to, view->address + offset_bytes, bytes, &diag),
          &diag);
}

const void *bind_peek(lua_State *L, const View *view, size_t offset_bytes, size_t bytes) {
  const void *bytes_at = "";
  Diag diag;
  if (bytes)
    check(L,
          ops_of(view)->peek(view->memory->device, &bytes_at, view->address + offset_bytes, bytes,
                             &diag),
          &diag);
  return bytes_at;
}

static int check_shape(lua_State *L, int index, int64_t shape[MAX_AXES]) {
  luaL_checktype(L, index, LUA_TTABLE);
  const size_t axes = lua_rawlen(L, index);
  if (axes < 1 || axes > MAX_AXES)
    bind_fail(L, "a buffer has 1 to %d axes; got %zu", MAX_AXES, axes);
  for (size_t i = 0; i < axes; i++) {
    lua_rawgeti(L, index, (lua_Integer)i + 1);
    shape[i] = lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  return (int)axes;
}

/* core.empty(shape, dtype) -> buffer */
static int core_empty(lua_State *L) {
  int64_t shape[MAX_AXES];
  const int axes = check_shape(L, 1, shape);
  bind_push_buffer(L, bind_check_dtype(L, 2), axes, shape);
  return 1;
}

/* core.view(buffer, offset_bytes, shape, dtype) -> buffer */
static int core_view(lua_State *L) {
  int64_t shape[MAX_AXES];
  const int axes = check_shape(L, 3, shape);
  const Dtype dtype = bind_check_dtype(L, 4);
  const size_t offset_bytes = (size_t)luaL_checkinteger(L, 2);
  const size_t past = (bind_check_buffer(L, 1)->view.address + offset_bytes) % dtype_bytes(dtype);
  if (past)
    bind_fail(L,
              "a view of %s must be aligned to %zu bytes, and this one starts %zu past that "
              "(:copy() aligns it)",
              dtype_info[dtype].name, dtype_bytes(dtype), past);
  push_view(L, 1, offset_bytes, dtype, axes, shape);
  return 1;
}

/* core.truncate(buffer, count) -> buffer. It is flat, has no views, and keeps its memory. */
static int core_truncate(lua_State *L) {
  Buffer *buffer = bind_check_buffer(L, 1);
  const lua_Integer count = luaL_checkinteger(L, 2);
  luaL_argcheck(L, buffer->axes == 1 && count >= 0 && count <= buffer->shape[0], 2, "too many");
  buffer->shape[0] = count;
  buffer->view.bytes = (size_t)count * dtype_bytes(buffer->view.dtype);
  lua_settop(L, 1);
  return 1;
}

/* core.write(buffer, bytes) */
static int core_write(lua_State *L) {
  size_t len;
  const char *bytes = luaL_checklstring(L, 2, &len);
  const View *view = &bind_check_buffer(L, 1)->view;
  luaL_argcheck(L, len == view->bytes, 2, "the sizes differ");
  bind_write(L, view, 0, bytes, len);
  return 0;
}

/* core.copy(to, from) */
static int core_copy(lua_State *L) {
  const View *to = &bind_check_buffer(L, 1)->view, *from = &bind_check_buffer(L, 2)->view;
  luaL_argcheck(L, to->bytes == from->bytes, 2, "the sizes differ");
  if (!to->bytes || to->address == from->address) return 0;
  Device *device = to->memory->device;
  Diag diag;
  if (to->address < from->address + from->bytes && from->address < to->address + to->bytes) {
    const int64_t bytes = (int64_t)from->bytes;
    const View *between = &bind_push_buffer(L, DTYPE_U8, 1, &bytes)->view;
    bind_check_buffer(L, 1), bind_check_buffer(L, 2); /* a finaliser may have freed one */
    check(L,
          device->ops->copy(device, between->address, from->address, from->bytes, &diag) &&
              device->ops->copy(device, to->address, between->address, from->bytes, &diag),
          &diag);
    memory_free(between->memory);
  } else {
    check(L, device->ops->copy(device, to->address, from->address, from->bytes, &diag), &diag);
  }
  to->memory->is_fresh &= from->memory->is_fresh;
  return 0;
}

/* core.fill(buffer, byte) */
static int core_fill(lua_State *L) {
  const uint8_t byte = (uint8_t)luaL_checkinteger(L, 2);
  const View *view = &bind_check_buffer(L, 1)->view;
  Diag diag;
  if (!view->bytes) return 0;
  check(L, ops_of(view)->fill(view->memory->device, view->address, byte, view->bytes, &diag),
        &diag);
  view->memory->is_fresh = false;
  return 0;
}

/* core.unwritten(buffer) -> how many elements nothing has written, the first of them */
static int core_unwritten(lua_State *L) {
  const Buffer *buffer = bind_check_buffer(L, 1);
  const View *view = &buffer->view;
  size_t first = 0;
  const size_t count = buffer->count ? ops_of(view)->count_unwritten(
                                           view->memory, view->address, (size_t)buffer->count,
                                           dtype_bytes(view->dtype), &first)
                                     : 0;
  lua_pushinteger(L, (lua_Integer)count);
  lua_pushinteger(L, (lua_Integer)first);
  return 2;
}

/* core.heed_unwritten(): from now on, a launch that leaves such elements and a read of one are told of. */
static int core_heed_unwritten(lua_State *L) {
  bind_heed_unwritten(L);
  return 0;
}

/* core.unusable(buffer) -> reason or nil */
static int core_unusable(lua_State *L) {
  const Buffer *buffer = luaL_checkudata(L, 1, BUFFER_TYPE);
  Diag diag = {.message = "the buffer was freed"};
  lua_pushstring(
      L, buffer->view.memory && memory_is_usable(buffer->view.memory, &diag) ? NULL : diag.message);
  return 1;
}

/* Serves as __gc, so it may run after `free`. */
static int buffer_release(lua_State *L) {
  Buffer *buffer = luaL_checkudata(L, 1, BUFFER_TYPE);
  memory_release(buffer->view.memory);
  buffer->view.memory = NULL;
  return 0;
}

/* core.free(buffer). Freeing a view leaves the buffer that it views. */
static int buffer_free(lua_State *L) {
  Buffer *buffer = luaL_checkudata(L, 1, BUFFER_TYPE);
  if (buffer->view.memory && !buffer->is_view) memory_free(buffer->view.memory);
  return buffer_release(L);
}

/* Returns the offset of the element or row that the key at index 2 names. */
static size_t check_index(lua_State *L, const Buffer *buffer) {
  int whole = 0;
  const lua_Integer index = lua_type(L, 2) == LUA_TNUMBER ? lua_tointegerx(L, 2, &whole) : 0;
  const int64_t length = buffer->shape[0];
  if (!whole)
    bind_fail(L, "an index must be an integer; got %s%s", bind_describe(L, 2),
              lua_type(L, 2) == LUA_TNUMBER ? " (// divides and rounds down)" : "");
  if (index >= -length && index < length)
    return (size_t)(index < 0 ? index + length : index) * (buffer->view.bytes / (size_t)length);
  const char *advice = index == length || !length
                           ? "; indices start at 0, so loop with pairs(b), or take b:totable()"
                           : "";
  if (!length) bind_fail(L, "index %lld is out of range: the buffer is empty%s", index, advice);
  bind_fail(L, "index %lld is out of range: the buffer has %" PRId64 " %s%s (0 to %" PRId64 ")%s",
            index, length, buffer->axes > 1 ? "row" : "element", length == 1 ? "" : "s", length - 1,
            advice);
}

static bool push_property(lua_State *L, const Buffer *buffer, const char *key) {
  if (!strcmp(key, "dtype")) {
    lua_pushstring(L, dtype_info[buffer->view.dtype].name);
  } else if (!strcmp(key, "count")) {
    lua_pushinteger(L, buffer->count);
  } else if (!strcmp(key, "nbytes")) {
    lua_pushinteger(L, (lua_Integer)buffer->view.bytes);
  } else if (!strcmp(key, "address")) {
    bind_check_buffer(L, 1)->view.memory->is_fresh = false; /* any kernel may be given it */
    lua_pushinteger(L, (lua_Integer)buffer->view.address);
  } else if (!strcmp(key, "shape")) {
    lua_createtable(L, buffer->axes, 0);
    for (int i = 0; i < buffer->axes; i++) {
      lua_pushinteger(L, buffer->shape[i]);
      lua_rawseti(L, -2, i + 1);
    }
    if (luaL_getmetafield(L, 1, "Shape")) lua_setmetatable(L, -2);
  } else {
    return false;
  }
  return true;
}

static int buffer_index(lua_State *L) {
  if (lua_type(L, 2) == LUA_TSTRING) {
    if (push_property(L, luaL_checkudata(L, 1, BUFFER_TYPE), lua_tostring(L, 2))) return 1;
    luaL_getmetafield(L, 1, "methods");
    lua_pushvalue(L, 2);
    lua_gettable(L, -2);
    return 1;
  }
  const Buffer *buffer = bind_check_buffer(L, 1);
  const size_t offset_bytes = check_index(L, buffer);
  if (buffer->axes > 1) {
    push_view(L, 1, offset_bytes, buffer->view.dtype, buffer->axes - 1, buffer->shape + 1);
    return 1;
  }
  const Dtype dtype = buffer->view.dtype;
  const View *view = &buffer->view;
  bind_push_element(L, dtype, bind_peek(L, view, offset_bytes, dtype_bytes(dtype)));
  if (bind_settings(L)->heeds_unwritten &&
      ops_of(view)->count_unwritten(view->memory, view->address + offset_bytes, 1,
                                    dtype_bytes(dtype), &(size_t){0})) {
    bind_push_hook(L, "unwritten");
    lua_pushvalue(L, 2);
    lua_call(L, 1, 0);
  }
  return 1;
}

static int buffer_newindex(lua_State *L) {
  const Buffer *buffer = bind_check_buffer(L, 1);
  if (lua_type(L, 2) == LUA_TSTRING)
    bind_fail(L, "cannot set the field '%s' of a buffer", lua_tostring(L, 2));
  const size_t offset_bytes = check_index(L, buffer);
  if (buffer->axes > 1) {
    bind_push_hook(L, "assign");
    push_view(L, 1, offset_bytes, buffer->view.dtype, buffer->axes - 1, buffer->shape + 1);
    lua_pushvalue(L, 3);
    lua_call(L, 2, 0);
    return 0;
  }
  uint64_t element;
  Diag diag;
  if (!bind_to_element(L, 3, buffer->view.dtype, &element, &diag))
    bind_fail(L, "cannot set element %lld: %s", lua_tointeger(L, 2), diag.message);
  bind_write(L, &buffer->view, offset_bytes, &element, dtype_bytes(buffer->view.dtype));
  return 0;
}

static int buffer_length(lua_State *L) {
  lua_pushinteger(L, bind_check_buffer(L, 1)->shape[0]);
  return 1;
}

void bind_buffers(lua_State *L) {
  static const luaL_Reg META[] = {{"__index", buffer_index}, {"__newindex", buffer_newindex},
                                  {"__len", buffer_length},  {"__gc", buffer_release},
                                  {"__close", buffer_free},  {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"empty", core_empty},
                                       {"view", core_view},
                                       {"truncate", core_truncate},
                                       {"write", core_write},
                                       {"read", bind_read_bytes},
                                       {"copy", core_copy},
                                       {"fill", core_fill},
                                       {"unwritten", core_unwritten},
                                       {"heed_unwritten", core_heed_unwritten},
                                       {"unusable", core_unusable},
                                       {"free", buffer_free},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
  bind_class(L, BUFFER_TYPE, "Buffer", META);
}
