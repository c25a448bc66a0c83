/* Launches: a userdata whose call takes Lua values to the kernel with no Lua code in between. */
#include <stdio.h>
#include <string.h>

#include "base/interrupt.h"
#include "bind/debugger.h"
#include "bind/inspect.h"

#define LAUNCH_TYPE "cush.launch"
#define WORDS_TYPE "cush.words"

/* Its user values are the kernel's Lua object and the program's. A finaliser can still hold a launch
 * whose program has been released. */
typedef struct {
  Launch launch;
  Context *context;
  Program *const *program;
} BoundLaunch;

/* One call's arguments. They start at stack index 2, and temporary buffers pile up above them. */
typedef struct {
  lua_State *L;
  bool is_rehearsal, simulates;

  Arguments arguments;
} Call;

static const Param *param_of(const Call *call, int index) {
  return &call->arguments.kernel->signature->params[index];
}

/* Pushes "argument 3 (int side)". */
static const char *push_subject(const Call *call, int index) {
  const char *declaration = param_of(call, index)->declaration;
  return lua_pushfstring(call->L, *declaration ? "%s: argument %d (%s)" : "%s: argument %d",
                         call->arguments.kernel->signature->name, index + 1, declaration);
}

static bool expected(const Call *call, int at, const char *wanted, Diag *diag) {
  return diag_fail(diag, 0, "expected %s; got %s", wanted, bind_describe(call->L, at));
}

static const View *view_at(lua_State *L, int at, Diag *diag) {
  const Buffer *buffer = luaL_testudata(L, at, BUFFER_TYPE);
  if (buffer && !buffer->view.memory) diag_fail(diag, 0, "the buffer was freed");
  return buffer && buffer->view.memory ? &buffer->view : NULL;
}

/* Pushes a buffer that holds the table or string at `at`. A string keeps its terminator. */
static const View *push_temporary(const Call *call, int index, int at) {
  lua_State *L = call->L;
  const Param *param = param_of(call, index);
  luaL_checkstack(L, LUA_MINSTACK, "too many arguments");
  if (lua_istable(L, at)) {
    const char *subject = push_subject(call, index);
    return &bind_push_array(L, at, param->has_dtype ? &param->dtype : NULL, subject)->view;
  }
  const int64_t bytes = (int64_t)lua_rawlen(L, at) + (param->element_bytes <= 1);
  const View *view = &bind_push_buffer(L, DTYPE_CHAR, 1, &bytes)->view;
  bind_write(L, view, 0, lua_tostring(L, at), view->bytes);
  return view;
}

static bool is_words(lua_State *L, int at) {
  if (!lua_istable(L, at) || luaL_getmetafield(L, at, "__name") == LUA_TNIL) return false;
  const bool is = lua_isstring(L, -1) && span_is(span_of(lua_tostring(L, -1)), WORDS_TYPE);
  lua_pop(L, 1);
  return is;
}

static bool set_pointer(Call *call, int index, Diag *diag) {
  lua_State *L = call->L;
  const int at = index + 2, type = lua_type(L, at);
  if (type == LUA_TNIL) return arguments_set_view(&call->arguments, index, NULL, diag);
  if (lua_isinteger(L, at) && param_of(call, index)->is_untyped)
    return arguments_set_address(&call->arguments, index, (uint64_t)lua_tointeger(L, at), diag);
  if (is_words(L, at))
    return expected(call, at,
                    "a buffer (a word list goes to a cush::Words parameter, or through :matrix())",
                    diag);
  if (type == LUA_TTABLE || type == LUA_TSTRING) {
    if (!call->is_rehearsal && kernel_effect(call->arguments.kernel, index).writes)
      return diag_fail(diag, 0,
                       "the kernel writes to it, and a %s is read-only; pass gpu.array(...)",
                       lua_typename(L, type));
    return arguments_set_view(&call->arguments, index, push_temporary(call, index, at), diag);
  }
  if (!luaL_testudata(L, at, BUFFER_TYPE))
    return expected(
        call, at, param_of(call, index)->is_untyped ? "a buffer or an integer" : "a buffer", diag);
  const View *view = view_at(L, at, diag);
  return view && arguments_set_view(&call->arguments, index, view, diag);
}

static bool set_pointers(Call *call, int index, Diag *diag) {
  lua_State *L = call->L;
  const int at = index + 2;
  if (lua_isnil(L, at)) return arguments_set_view(&call->arguments, index, NULL, diag);
  if (!lua_istable(L, at) || is_words(L, at)) return expected(call, at, "a table of buffers", diag);
  const int64_t count = (int64_t)lua_rawlen(L, at);
  luaL_checkstack(L, LUA_MINSTACK, "too many arguments");
  uint64_t *addresses = bind_push_scratch(L, (size_t)count * sizeof *addresses);
  for (int64_t i = 0; i < count; i++) {
    Diag cause;
    const int type = lua_rawgeti(L, at, i + 1), entry = lua_gettop(L);
    const bool is_temporary = type == LUA_TTABLE || type == LUA_TSTRING;
    if (!is_temporary && !luaL_testudata(L, entry, BUFFER_TYPE))
      expected(call, entry, "a buffer", &cause);
    const View *view =
        is_temporary ? push_temporary(call, index, entry) : view_at(L, entry, &cause);
    if (!view || !arguments_view_fits(param_of(call, index), view, &cause))
      return diag_fail(diag, 0, "entry %lld: %s", (long long)i + 1, cause.message);
    addresses[i] = view->address;
    view->memory->is_fresh &= call->is_rehearsal || param_of(call, index)->is_const;
    if (is_temporary)
      lua_remove(L, entry);
    else
      lua_pop(L, 1);
  }
  const View *table = &bind_push_buffer(L, DTYPE_U64, 1, &count)->view;
  bind_write(L, table, 0, addresses, table->bytes);
  return arguments_set_view(&call->arguments, index, table, diag);
}

/* The layout is that of kernels/cush/words.cuh. */
static bool set_words(Call *call, int index, Diag *diag) {
  lua_State *L = call->L;
  if (!is_words(L, index + 2))
    return expected(call, index + 2, "a word list, as gpu.words makes", diag);
  uint64_t fields[3];
  for (int i = 0; i < 2; i++) {
    lua_pushstring(L, i ? "offsets" : "chars");
    lua_rawget(L, index + 2);
    diag_fail(diag, 0, "the word list is damaged");
    const View *view = view_at(L, -1, diag);
    if (!view || !memory_is_usable(view->memory, diag)) return false;
    fields[i] = view->address;
    fields[2] = view->bytes / sizeof(int64_t) - 1;
    lua_pop(L, 1);
  }
  return arguments_set_bytes(&call->arguments, index, (Span){(const char *)fields, sizeof fields},
                             diag);
}

/* Its PTX does not show it to be a pointer, so the kernel's accesses find the allocation by address. */
static bool set_buffer_as_number(Call *call, int index, Diag *diag) {
  const View *view = view_at(call->L, index + 2, diag);
  if (!view || !memory_is_usable(view->memory, diag)) return false;
  return arguments_set_integer(&call->arguments, index, (int64_t)view->address, diag);
}

/* A tensor map may also be passed in global memory. */
static bool set_descriptor(Call *call, int index, Diag *diag) {
  lua_State *L = call->L;
  Descriptor *descriptor = lua_touserdata(L, index + 2);
  if (!descriptor->view.memory)
    return diag_fail(diag, 0, "it was collected before this finaliser ran");
  if (!descriptor->is_map || param_of(call, index)->kind != PARAM_POINTER)
    return descriptor_pass(descriptor, &call->arguments, index, call->simulates, diag);
  uint8_t bytes[TENSOR_MAP_BYTES];
  luaL_checkstack(L, LUA_MINSTACK, "too many arguments");
  const View *view = &bind_push_buffer(L, DTYPE_U8, 1, &(int64_t){sizeof bytes})->view;
  if (!descriptor_encode(descriptor, call->simulates, bytes, diag)) return false;
  bind_write(L, view, 0, bytes, sizeof bytes);
  return arguments_set_view(&call->arguments, index, view, diag);
}

static Descriptor *descriptor_at(lua_State *L, int at) {
  return lua_type(L, at) == LUA_TUSERDATA && lua_rawlen(L, at) == sizeof(Descriptor)
             ? luaL_testudata(L, at, DESCRIPTOR_TYPE)
             : NULL;
}

static bool set_argument(Call *call, int index, Diag *diag) {
  lua_State *L = call->L;
  const Param *param = param_of(call, index);
  const int at = index + 2, type = lua_type(L, at);
  call->arguments.is_indirect[index] = false;
  if (descriptor_at(L, at)) return set_descriptor(call, index, diag);
  switch (param->kind) {
    case PARAM_POINTER: return set_pointer(call, index, diag);
    case PARAM_POINTERS: return set_pointers(call, index, diag);
    case PARAM_WORDS: return set_words(call, index, diag);
    case PARAM_STRUCT:
      if (type != LUA_TSTRING)
        return expected(call, at,
                        strstr(param->declaration, "CUtensorMap")
                            ? "what gpu.tensor_map makes"
                            : "a struct's bytes, as string.pack makes",
                        diag);
      return arguments_set_bytes(&call->arguments, index,
                                 (Span){lua_tostring(L, at), lua_rawlen(L, at)}, diag);
    default: break;
  }
  if (lua_isinteger(L, at))
    return arguments_set_integer(&call->arguments, index, lua_tointeger(L, at), diag);
  if (type == LUA_TNUMBER)
    return arguments_set_float(&call->arguments, index, lua_tonumber(L, at), diag);
  const bool holds_bits = param->is_untyped && !dtype_is_float(param->dtype);
  const bool may_point = holds_bits && param->bytes == sizeof(uint64_t);
  if (may_point && luaL_testudata(L, at, BUFFER_TYPE))
    return set_buffer_as_number(call, index, diag);
  if (type == LUA_TBOOLEAN && (param->kind == PARAM_BOOL || (holds_bits && param->bytes == 1)))
    return arguments_set_integer(&call->arguments, index, lua_toboolean(L, at), diag);
  if (type == LUA_TSTRING && param->bytes == 1 && lua_rawlen(L, at) == 1)
    return arguments_set_bytes(&call->arguments, index, (Span){lua_tostring(L, at), 1}, diag);
  return expected(call, at,
                  strstr(param->declaration, "cudaTextureObject_t")   ? "what gpu.texture makes"
                  : strstr(param->declaration, "cudaSurfaceObject_t") ? "what gpu.surface makes"
                  : param->kind == PARAM_BOOL                         ? "a boolean"
                  : may_point                                         ? "a buffer or an integer"
                                                                      : "a number",
                  diag);
}

/* Setting a table or a string can run a finaliser, which can free a buffer that is already set. */
static void confirm_buffers(const Call *call, int index) {
  lua_State *L = call->L;
  const int at = index + 2;
  Diag diag;
  const Descriptor *descriptor = descriptor_at(L, at);
  if (descriptor && !memory_is_usable(descriptor->view.memory, &diag))
    bind_fail(L, "%s", diag.message);
  if (!descriptor && lua_isuserdata(L, at)) bind_check_buffer(L, at);
  if (!lua_istable(L, at) || param_of(call, index)->kind == PARAM_POINTER) return;
  for (lua_pushnil(L); lua_next(L, at); lua_pop(L, 1))
    if (luaL_testudata(L, -1, BUFFER_TYPE)) bind_check_buffer(L, -1);
}

static void set_arguments(Call *call) {
  lua_State *L = call->L;
  const Signature *signature = call->arguments.kernel->signature;
  const int given = lua_gettop(L) - 1;
  if (given != signature->param_count) {
    lua_getiuservalue(L, 1, 1);
    bind_fail(L, "%s takes %d argument%s; got %d\n  %s", signature->name, signature->param_count,
              signature->param_count == 1 ? "" : "s", given, luaL_tolstring(L, -1, NULL));
  }
  bool may_have_collected = false;
  for (int i = 0; i < given; i++) {
    Diag diag;
    const int type = lua_type(L, i + 2);
    may_have_collected |= type == LUA_TTABLE || type == LUA_TSTRING || descriptor_at(L, i + 2);
    if (!set_argument(call, i, &diag)) bind_fail(L, "%s: %s", push_subject(call, i), diag.message);
  }
  for (int i = 0; may_have_collected && i < given; i++) confirm_buffers(call, i);
}

/* Frees the temporary buffers, and notes which of the others the kernel may have written. */
static bool finish_call(const Call *call, bool ok, Diag *diag) {
  lua_State *L = call->L;
  const int count = call->arguments.kernel->signature->param_count;
  for (int i = 0; i < count && !call->is_rehearsal; i++) {
    Descriptor *descriptor = descriptor_at(L, i + 2);
    if (descriptor) ok = ok && descriptor_settle(descriptor, call->simulates, diag);
    if (descriptor || lua_type(L, i + 2) != LUA_TUSERDATA) continue;
    Memory *memory = ((Buffer *)lua_touserdata(L, i + 2))->view.memory;
    if (memory && memory->is_fresh)
      memory->is_fresh =
          param_of(call, i)->is_const && !kernel_effect(call->arguments.kernel, i).writes;
  }
  for (int at = lua_gettop(L); at > count + 1; at--) {
    const Buffer *temporary = luaL_testudata(L, at, BUFFER_TYPE);
    if (temporary) memory_free(temporary->view.memory);
  }
  return ok;
}

static int push_findings(lua_State *L) {
  bind_push_findings(L, lua_touserdata(L, 1), lua_touserdata(L, 2));
  return 1;
}

/* Pushes the report of the launch at index 1. Frees the findings, even if it raises an error. */
static void push_report(lua_State *L, Findings *findings, LaunchShape *shape) {
  findings_sort(findings);
  lua_pushcfunction(L, push_findings);
  lua_pushlightuserdata(L, findings);
  lua_pushlightuserdata(L, shape);
  const int status = lua_pcall(L, 2, 1, 0);
  findings_free(findings);
  if (status != LUA_OK) lua_error(L);
  bind_push_hook(L, "report");
  lua_insert(L, -2);
  lua_pushvalue(L, 1);
  lua_call(L, 2, 1);
}

const char *bind_push_refusal(lua_State *L, const Diag *diag) {
  if (!diag->line) return lua_pushstring(L, diag->message);
  bind_push_hook(L, "refusal");
  lua_pushstring(L, diag->message);
  lua_pushvalue(L, 1);
  lua_call(L, 2, 1);
  return lua_tostring(L, -1);
}

static BoundLaunch *begin_call(lua_State *L, bool is_rehearsal, Call *call) {
  BoundLaunch *bound = luaL_testudata(L, 1, LAUNCH_TYPE);
  if (!bound)
    bind_fail(L, "expected a launch, as k{grid, block} makes; got %s", bind_describe(L, 1));
  if (!*bound->program) bind_fail(L, "the kernel was collected before this finaliser ran");
  call->L = L;
  call->is_rehearsal = is_rehearsal;
  call->simulates = is_rehearsal || bound->launch.check == CHECK_FULL;
  call->arguments.kernel = bound->launch.kernel;
  set_arguments(call);
  return bound;
}

/* Returns whether there is a report, which it then pushes. An inspection is a rehearsal. */
static bool run(lua_State *L, bool is_rehearsal, Inspection *inspection, double *elapsed_ms) {
  Call call;
  BoundLaunch *bound = begin_call(L, is_rehearsal, &call);
  Findings findings = {0};
  Launcher *launcher = &bound->context->launcher;
  launcher->heeds_unwritten = bound->context->settings.heeds_unwritten;
  Diag diag;

  bound->launch.elapsed_ms = elapsed_ms;
  const bool ok =
      inspection
          ? launch_inspect(launcher, &bound->launch, &call.arguments, inspection, &findings, &diag)
      : is_rehearsal ? launch_check(launcher, &bound->launch, &call.arguments, &findings, &diag)
                     : launch_run(launcher, &bound->launch, &call.arguments, &findings, &diag);
  if (!finish_call(&call, ok, &diag)) {
    findings_free(&findings);
    bind_fail(L, "%s: %s", call.arguments.kernel->signature->name, bind_push_refusal(L, &diag));
  }
  if (!is_rehearsal && !findings.list.count) return false;

  /* The report says that Ctrl-C stopped the kernel, so it need not stop Lua too. */
  bool interrupted = false;
  VEC_EACH (finding, findings.list) interrupted |= finding->cause == CAUSE_INTERRUPT;
  if (interrupted) interrupt_set(false);
  const bool raises =
      is_rehearsal ? interrupted && !inspection : interrupted || findings_have_error(&findings);
  push_report(L, &findings, &bound->launch.shape);
  if (raises) lua_error(L);
  if (!is_rehearsal) {
    bind_push_hook(L, "passed");
    lua_pushvalue(L, -2);
    lua_call(L, 1, 0);
  }
  return is_rehearsal;
}

/* launch(args...) */
static int launch_call(lua_State *L) { return run(L, false, NULL, NULL); }

/* core.kernel_time(launch, args...) -> milliseconds */
static int core_kernel_time(lua_State *L) {
  double elapsed_ms = 0;
  run(L, false, NULL, &elapsed_ms);
  lua_pushnumber(L, elapsed_ms);
  return 1;
}

/* core.check(launch, args...) -> report */
static int core_check(lua_State *L) { return run(L, true, NULL, NULL); }

/* core.inspect(tool, launch, args...) -> report, even after Ctrl-C */
static int core_inspect(lua_State *L) {
  Inspection *inspection = bind_check_tool(L, 1);
  lua_remove(L, 1); /* the caller holds it, to read the results */
  return run(L, true, inspection, NULL);
}

/* core.stepper(launch, args...) -> stepper */
static int core_stepper(lua_State *L) {
  Call call;
  const BoundLaunch *bound = begin_call(L, true, &call);
  Diag diag;
  luaL_checkstack(L, LUA_MINSTACK, "too many arguments");
  if (!finish_call(&call, bind_push_stepper(L, &bound->launch, &call.arguments, &diag), &diag))
    bind_fail(L, "%s: %s", call.arguments.kernel->signature->name, diag.message);
  return 1;
}

/* core.scopes(launch) -> scopes, of the build that a trace follows */
static int core_scopes(lua_State *L) {
  const BoundLaunch *bound = luaL_checkudata(L, 1, LAUNCH_TYPE);
  const DebugInfo *info =
      *bound->program ? program_debug_info(*bound->program, &(const PtxModule *){NULL}) : NULL;
  bind_push_scopes(L, info ? info : &(DebugInfo){0});
  return 1;
}

static void check_sizes(lua_State *L, int index, uint32_t sizes[3]) {
  luaL_checktype(L, index, LUA_TTABLE);
  for (int i = 0; i < 3; i++) {
    lua_rawgeti(L, index, i + 1);
    sizes[i] = (uint32_t)lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
}

/* core.launch(kernel, program, number, grid, block, shared, check, timeout, strict, cluster)
 * -> launch, unchecked */
static int core_launch(lua_State *L) {
  Program *program = bind_check_program(L, 2);
  const size_t number = (size_t)luaL_checkinteger(L, 3) - 1;
  luaL_argcheck(L, number < program->compiled->kernels.count, 3, "no such kernel");
  Launch launch = {.kernel = &program->kernels[number],
                   .shape.shared_bytes = (size_t)luaL_checkinteger(L, 6),
                   .strictness = lua_isnoneornil(L, 9) ? 0
                                 : lua_toboolean(L, 9) ? 1
                                                       : -1,
                   .timeout_s = luaL_optnumber(L, 8, 0)};
  check_sizes(L, 4, launch.shape.grid);
  check_sizes(L, 5, launch.shape.block);
  if (!lua_isnoneornil(L, 10)) check_sizes(L, 10, launch.shape.cluster);
  luaL_argcheck(L, shape_threads(&launch.shape) || launch.shape.block[0], 5, "an empty block");
  luaL_argcheck(L,
                lua_isnoneornil(L, 7) || launch_find_check(luaL_checkstring(L, 7), &launch.check),
                7, "unknown check");
  Context *context = bind_context(L);
  Diag diag;
  if (!launch_prepare(&context->launcher, &launch, &diag))
    bind_fail(L, "%s: %s", launch.kernel->signature->name, bind_push_refusal(L, &diag));

  *(BoundLaunch *)lua_newuserdatauv(L, sizeof(BoundLaunch), 2) =
      (BoundLaunch){launch, context, lua_touserdata(L, 2)};
  luaL_setmetatable(L, LAUNCH_TYPE);
  for (int i = 1; i <= 2; i++) {
    lua_pushvalue(L, i);
    lua_setiuservalue(L, -2, i);
  }
  const Span unchecked =
      launch.check == CHECK_GUARD ? guard_unchecked(program->guard, number) : (Span){0};
  if (unchecked.len) lua_pushlstring(L, unchecked.text, unchecked.len);
  return unchecked.len ? 2 : 1;
}

void bind_set_sizes(lua_State *L, const char *key, const uint32_t sizes[3]) {
  lua_createtable(L, 3, 0);
  for (int i = 0; i < 3; i++) {
    lua_pushinteger(L, sizes[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, key);
}

/* core.describe_launch(launch) -> {kernel, grid, block, cluster, shared, check, timeout} */
static int core_describe_launch(lua_State *L) {
  const Launch *launch = &((BoundLaunch *)luaL_checkudata(L, 1, LAUNCH_TYPE))->launch;
  lua_newtable(L);
  lua_getiuservalue(L, 1, 1);
  lua_setfield(L, -2, "kernel");
  bind_set_sizes(L, "grid", launch->shape.grid);
  bind_set_sizes(L, "block", launch->shape.block);
  if (launch->shape.cluster[0]) bind_set_sizes(L, "cluster", launch->shape.cluster);
  bind_set_integer(L, "shared", (int64_t)launch->shape.shared_bytes);
  bind_set_string(L, "check", launch_check_names[launch->check]);
  if (launch->strictness) bind_set_boolean(L, "strict", launch->strictness > 0);
  lua_pushnumber(L, launch->timeout_s);
  lua_setfield(L, -2, "timeout");
  return 1;
}

void bind_launches(lua_State *L) {
  static const luaL_Reg META[] = {{"__call", launch_call}, {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"launch", core_launch},
                                       {"describe_launch", core_describe_launch},
                                       {"check", core_check},
                                       {"stepper", core_stepper},
                                       {"scopes", core_scopes},
                                       {"inspect", core_inspect},
                                       {"kernel_time", core_kernel_time},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
  bind_tools(L);
  bind_debugger(L);
  bind_class(L, LAUNCH_TYPE, "Launch", META);
}
