/* Compiled programs: their kernels' signatures, and their variables. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "bind/bind.h"
#include "compile/import.h"
#include "compile/names.h"
#include "compile/toolkit.h"
#include "source/tokens.h"

#define PROGRAM_TYPE "cush.program"

Program *bind_check_program(lua_State *L, int index) {
  Program **owner = luaL_checkudata(L, index, PROGRAM_TYPE);
  luaL_argcheck(L, *owner, index, "the program was released");
  return *owner;
}

static int program_release(lua_State *L) {
  Program **owner = luaL_checkudata(L, 1, PROGRAM_TYPE);
  program_free(*owner);
  *owner = NULL;
  return 0;
}

/* The strings stay in the table, which the caller holds. */
static const char **check_strings(lua_State *L, int index, size_t *count) {
  luaL_checktype(L, index, LUA_TTABLE);
  *count = lua_rawlen(L, index);
  const char **strings = bind_push_scratch(L, *count * sizeof *strings);
  for (size_t i = 0; i < *count; i++) {
    luaL_argcheck(L, lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TSTRING, index,
                  "expected strings");
    strings[i] = lua_tostring(L, -1);
    lua_pop(L, 1);
  }
  return strings;
}

static const char *const ROUTES[] = {[ROUTE_ANY] = "any",
                                     [ROUTE_QUICK] = "quick",
                                     [ROUTE_NVCC] = "nvcc",
                                     [ROUTE_LENIENT] = "lenient",
                                     NULL};

/* core.compile(source, flags, instances, kind, route, is_draft) -> program or nil, log, reason, line, refusal */
static int core_compile(lua_State *L) {
  static const char *const KINDS[] = {[SOURCE_DEVICE] = "builtin",
                                      [SOURCE_ANY] = "text",
                                      [SOURCE_FILE] = "file",
                                      [SOURCE_PTX] = "ptx",
                                      NULL};
  CompileJob job = {.source = luaL_checkstring(L, 1)};
  job.kind = (SourceKind)luaL_checkoption(L, 4, "text", KINDS);
  job.route = (CompileRoute)luaL_checkoption(L, 5, "any", ROUTES);
  job.is_draft = lua_toboolean(L, 6);
  job.nvcc = bind_nvcc(L);
  job.flags = check_strings(L, 2, &job.flag_count);
  job.instances = check_strings(L, 3, &job.instance_count);
  Device *device = bind_context(L)->device;
  CompileLogs logs = {0};
  logs.last = bind_push_text(L);
  logs.refusal = bind_push_text(L);
  Program **owner = lua_newuserdatauv(L, sizeof(Program *), 0);
  *owner = NULL;
  luaL_setmetatable(L, PROGRAM_TYPE);

  Diag diag = {0};
  if (!(*owner = program_new(device, &job, job.kind == SOURCE_DEVICE, &logs, &diag)))
    lua_pushnil(L);
  lua_pushstring(L, text_span(logs.last).text);
  lua_pushstring(L, diag.message);
  lua_pushinteger(L, diag.line);
  lua_pushstring(L, text_span(logs.refusal).text);
  return 5;
}

static void set_required(lua_State *L, const char *key, const unsigned sizes[3]) {
  if (sizes[0]) bind_set_sizes(L, key, sizes);
}

static void push_signature(lua_State *L, const PtxModule *ptx, const Signature *signature) {
  static const char *const KINDS[] = {
      [PARAM_STRUCT] = "struct",   [PARAM_NUMBER] = "number",     [PARAM_BOOL] = "bool",
      [PARAM_POINTER] = "pointer", [PARAM_POINTERS] = "pointers", [PARAM_WORDS] = "words"};
  lua_newtable(L);
  bind_set_string(L, "name", signature->name);
  bind_set_string(L, "symbol", signature->symbol);
  const PtxFunction *kernel = &ptx->functions.items[ptx_find_function(ptx, signature->symbol)];
  set_required(L, "block", kernel->required_threads);
  set_required(L, "cluster", kernel->cluster);
  bind_set_string(L, "file", signature->start.file);
  if (signature->start.line) bind_set_integer(L, "line", signature->start.line);
  lua_newtable(L);
  for (int i = 0; i < signature->param_count; i++) {
    const Param *param = &signature->params[i];
    lua_newtable(L);
    bind_set_string(L, "name", param->name);
    bind_set_string(L, "declaration", param->declaration);
    bind_set_string(L, "kind", KINDS[param->kind]);
    bind_set_string(L, "dtype", param->has_dtype ? dtype_info[param->dtype].name : NULL);
    bind_set_integer(L, "element_bytes", (int64_t)param->element_bytes);
    bind_set_boolean(L, "is_const", param->is_const);
    bind_set_string(L, "source_type", param->source_type);
    if (param->source_type) bind_set_integer(L, "source_bytes", (int64_t)param->source_bytes);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "params");
}

void bind_push_strings(lua_State *L, const char *const *strings, size_t count) {
  lua_newtable(L);
  for (size_t i = 0; i < count; i++) {
    lua_pushstring(L, strings[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
}

/* core.signatures(program) -> signatures, names of templates, paths of headers, route */
static int core_signatures(lua_State *L) {
  const Compiled *compiled = bind_check_program(L, 1)->compiled;
  lua_newtable(L);
  for (size_t i = 0; i < compiled->kernels.count; i++) {
    push_signature(L, compiled->ptx, &compiled->kernels.items[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  bind_push_strings(L, compiled->templates.items, compiled->templates.count);
  bind_push_strings(L, compiled->headers.items, compiled->headers.count);
  lua_pushstring(L, ROUTES[compiled->route]);
  return 4;
}

/* core.describe_source(program, arch, read): `read(file)` gives the text of each of the user's files. */
static int core_describe_source(lua_State *L) {
  Program *program = bind_check_program(L, 1);
  program->arch = (int)luaL_optinteger(L, 2, 0);
  VEC_EACH (file, program->compiled->ptx->files) {
    if (!*file || ptx_is_library_file(*file, toolkit_headers())) continue;
    lua_pushvalue(L, 3);
    lua_pushstring(L, *file);
    lua_call(L, 1, 1);
    size_t len;
    const char *text = luaL_checklstring(L, -1, &len);
    sources_add(&program->sources, *file, (Span){text, len});
    lua_pop(L, 1);
  }
  return 0;
}

/* core.waives(line, kind) -> whether its comment does */
static int core_waives(lua_State *L) {
  lua_pushboolean(L, sources_line_waives(luaL_checkstring(L, 1), luaL_checkstring(L, 2)));
  return 1;
}

/* core.globals(program) -> {[name] = id}, {[name] = the dtype that the PTX declares} */
static int core_globals(lua_State *L) {
  const PtxModule *ptx = bind_check_program(L, 1)->compiled->ptx;
  Text *name = bind_push_text(L);
  lua_newtable(L);
  lua_newtable(L);
  VEC_EACH (variable, ptx->variables) {
    if (!program_is_global(variable)) continue;
    free(name->data);
    *name = (Text){.data = names_of_variable(variable->name)};
    lua_pushinteger(L, variable - ptx->variables.items);
    lua_setfield(L, -3, name->data);
    Dtype dtype;
    if (import_dtype(variable->type, &dtype))
      bind_set_string(L, name->data, dtype_info[dtype].name);
  }
  return 2;
}

/* core.variable(program, id) -> buffer of bytes */
static int core_variable(lua_State *L) {
  Program *program = bind_check_program(L, 1);
  const PtxModule *ptx = program->compiled->ptx;
  const lua_Integer id = luaL_checkinteger(L, 2);
  luaL_argcheck(L,
                (size_t)id < ptx->variables.count && program_is_global(&ptx->variables.items[id]),
                2, "no such variable");
  const int64_t bytes = (int64_t)ptx->variables.items[id].bytes;
  View *view = &bind_push_header(L, DTYPE_U8, 1, &bytes)->view;
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  Diag diag;
  if (!(view->memory = program_variable(program, (int)id, &diag))) bind_fail(L, "%s", diag.message);
  view->address = view->memory->address;
  return 1;
}

/* core.constant(program, name) -> the first bytes of a variable's initial value */
static int core_constant(lua_State *L) {
  const PtxModule *ptx = bind_check_program(L, 1)->compiled->ptx;
  const int id = ptx_find_variable(ptx, luaL_checkstring(L, 2));
  luaL_argcheck(L, id >= 0, 2, "no such variable");
  lua_pushlstring(L, (const char *)ptx->variables.items[id].initial,
                  ptx->variables.items[id].initial_bytes);
  return 1;
}

/* core.ptx(program, guarded) -> text */
static int core_ptx(lua_State *L) {
  Program *program = bind_check_program(L, 1);
  const bool guarded = lua_toboolean(L, 2);
  Diag diag;
  if (guarded && !program_load(program, true, &diag)) bind_fail(L, "%s", diag.message);
  const Span text = (guarded ? guard_ptx(program->guard) : program->compiled->ptx)->text;
  lua_pushlstring(L, text.text, text.len);
  return 1;
}

/* core.read_regular_file(path) -> bytes or nil */
static int core_read_regular_file(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  Text *bytes = bind_push_text(L);
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode) || !file_read(path, bytes)) return 0;
  lua_pushlstring(L, text_span(bytes).text, bytes->len);
  return 1;
}

/* core.code_tokens(source) -> strings */
static int core_code_tokens(lua_State *L) {
  const char *source = luaL_checkstring(L, 1);
  Text *packed = bind_push_text(L);
  const Tokens tokens = tokens_read(source);
  for (const Token *token = tokens.first_code; token < tokens.end; token = token->next) {
    text_add(packed, token->text.text, token->text.len);
    text_add(packed, "", 1);
  }
  free(tokens.items);
  lua_newtable(L);
  lua_Integer count = 0;
  for (size_t at = 0; at < packed->len; at += strlen(packed->data + at) + 1) {
    lua_pushstring(L, packed->data + at);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

void bind_programs(lua_State *L) {
  static const luaL_Reg META[] = {{"__gc", program_release}, {NULL, NULL}};
  static const luaL_Reg FUNCTIONS[] = {{"compile", core_compile},
                                       {"signatures", core_signatures},
                                       {"describe_source", core_describe_source},
                                       {"waives", core_waives},
                                       {"globals", core_globals},
                                       {"variable", core_variable},
                                       {"constant", core_constant},
                                       {"ptx", core_ptx},
                                       {"code_tokens", core_code_tokens},
                                       {"read_regular_file", core_read_regular_file},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
  bind_class(L, PROGRAM_TYPE, "Program", META);
}
