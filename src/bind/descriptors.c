/* Textures, surfaces and tensor maps. Each holds a reference to its buffer's memory. */
#include "bind/bind.h"

/* Serves as __gc, after which a finaliser may still pass it to a kernel. */
static int descriptor_collect(lua_State *L) {
  Descriptor *descriptor = luaL_checkudata(L, 1, DESCRIPTOR_TYPE);
  descriptor_release(descriptor);
  memory_release(descriptor->view.memory);
  descriptor->view.memory = NULL;
  return 0;
}

/* These read the table at index 2: a field, or with `nth` from 1 an entry of it. What is absent is 0. */
static double number_of(lua_State *L, const char *key, int nth) {
  const int top = lua_gettop(L);
  if (lua_getfield(L, 2, key) == LUA_TTABLE) lua_rawgeti(L, -1, nth);
  const double value = lua_isboolean(L, -1) ? lua_toboolean(L, -1) : lua_tonumber(L, -1);
  lua_settop(L, top);
  return value;
}

static uint32_t word_of(lua_State *L, const char *key, int nth) {
  return (uint32_t)MIN(number_of(L, key, nth), UINT32_MAX);
}

static uint8_t byte_of(lua_State *L, const char *key, int nth) {
  return (uint8_t)MIN(number_of(L, key, nth), UINT8_MAX);
}

static int push_checked(lua_State *L, Descriptor made) {
  Descriptor *descriptor = lua_newuserdatauv(L, sizeof *descriptor, 1);
  made.view = bind_check_buffer(L, 1)->view;
  made.map.address = made.texture.image.address = made.view.address;
  Diag diag;
  if (!descriptor_check(&made, &diag)) return luaL_pushfail(L), lua_pushstring(L, diag.message), 2;
  *descriptor = made;
  made.view.memory->references++;
  luaL_setmetatable(L, DESCRIPTOR_TYPE);
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

/* core.texture(buffer, fields) -> descriptor | nil, reason */
static int core_texture(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  Texture texture = {.mark = byte_of(L, "is_surface", 0) ? SURFACE_MARK : TEXTURE_MARK,
                     .image = {.levels = 1,
                               .kind = byte_of(L, "kind", 0),
                               .bits = byte_of(L, "bits", 0),
                               .channels = byte_of(L, "channels", 0),
                               .is_layered = byte_of(L, "is_layered", 0),
                               .is_cube = byte_of(L, "is_cube", 0)},
                     .filters = byte_of(L, "filters", 0),
                     .has_unit_coordinates = byte_of(L, "has_unit_coordinates", 0),
                     .gives_unit_values = byte_of(L, "gives_unit_values", 0)};
  for (int i = 0; i < 3; i++)
    texture.image.sizes[i] = word_of(L, "sizes", i + 1),
    texture.edges[i] = byte_of(L, "edges", i + 1);
  for (int i = 0; i < 4; i++) texture.border[i] = (float)number_of(L, "border", i + 1);
  return push_checked(L, (Descriptor){.texture = texture});
}

/* core.tensor_map(buffer, fields) -> descriptor | nil, reason */
static int core_tensor_map(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  TensorMap map = {.mark = TENSOR_MAP_MARK,
                   .axes = byte_of(L, "axes", 0),
                   .type = byte_of(L, "type", 0),
                   .swizzle = byte_of(L, "swizzle", 0),
                   .fills_nan = byte_of(L, "fills_nan", 0)};
  for (int i = 0; i < MAX_TENSOR_AXES; i++) {
    map.sizes[i] = (uint64_t)number_of(L, "sizes", i + 1);
    map.box[i] = word_of(L, "box", i + 1), map.steps[i] = byte_of(L, "steps", i + 1);
    if (i) map.strides_bytes[i - 1] = (uint64_t)number_of(L, "strides_bytes", i);
  }
  return push_checked(L, (Descriptor){.is_map = true, .map = map});
}

/* core.fields_of(value) -> those that made it, if it is a descriptor */
static int core_fields_of(lua_State *L) {
  return luaL_testudata(L, 1, DESCRIPTOR_TYPE) && lua_getiuservalue(L, 1, 1);
}

void bind_descriptors(lua_State *L) {
  static const luaL_Reg META[] = {{"__gc", descriptor_collect}, {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"texture", core_texture},
                                       {"tensor_map", core_tensor_map},
                                       {"fields_of", core_fields_of},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
  bind_class(L, DESCRIPTOR_TYPE, "Descriptor", META);
}
