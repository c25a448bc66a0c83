/* What a kernel takes of a device: its resources, its time, and the memory that it reaches. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bind/bind.h"
#include "device/meter.h"
#include "ptx/effects.h"

/* The kernel that the first two arguments name: a program, and a number among its signatures. */
static Kernel *check_kernel(lua_State *L) {
  Program *program = bind_check_program(L, 1);
  const size_t number = (size_t)luaL_checkinteger(L, 2) - 1;
  luaL_argcheck(L, number < program->compiled->kernels.count, 2, "no such kernel");
  return &program->kernels[number];
}

/* core.resources(program, number) -> {registers, spill_bytes, shared_bytes, local_bytes, max_threads} */
static int core_resources(lua_State *L) {
  Kernel *kernel = check_kernel(L);
  Diag diag;
  if (!kernel_ask_assembler(kernel, &diag))
    bind_fail(L, "%s: %s", kernel->signature->name, diag.message);
  const KernelLimits *limits = &kernel->limits;
  lua_newtable(L);
  if (limits->registers) bind_set_integer(L, "spill_bytes", (int64_t)kernel->needs.spill_bytes);
  if (limits->registers) bind_set_integer(L, "registers", limits->registers);
  bind_set_integer(L, "shared_bytes", (int64_t)limits->shared_bytes);
  bind_set_integer(L, "local_bytes", (int64_t)limits->local_bytes);
  bind_set_integer(L, "max_threads", limits->max_threads);
  return 1;
}

/* core.assembler_log(ptx, symbol, arch, flags...) -> what ptxas says of that kernel */
static int core_assembler_log(lua_State *L) {
  size_t len;
  const char *ptx = luaL_checklstring(L, 1, &len), *symbol = luaL_checkstring(L, 2),
             *arch = luaL_checkstring(L, 3);
  const size_t count = (size_t)lua_gettop(L) - 3;
  const char **flags = bind_push_scratch(L, count * sizeof *flags);
  for (size_t i = 0; i < count; i++) flags[i] = luaL_checkstring(L, (int)i + 4);
  const AssembleOptions options = assemble_options(flags, count);
  Text *log = bind_push_text(L);
  Diag diag;
  if (!assemble_log((Span){ptx, len}, symbol, arch, &options, log, &diag))
    bind_fail(L, "%s", diag.message);
  lua_pushstring(L, text_span(log).text);
  return 1;
}

/* core.reset_heap(bytes) */
static int core_reset_heap(lua_State *L) {
  Device *device = bind_context(L)->device;
  Diag diag;
  if (!device->ops->reset_heap(device, (size_t)luaL_checkinteger(L, 1), &diag))
    bind_fail(L, "reset_heap: %s", diag.message);
  return 0;
}

/* core.occupancy(program, number, threads, shared_bytes) -> fraction, blocks; or nothing */
static int core_occupancy(lua_State *L) {
  const Kernel *kernel = check_kernel(L);
  const Program *program = kernel->program;
  const LaunchShape shape = {.block = {(uint32_t)luaL_checkinteger(L, 3), 1, 1},
                             .shared_bytes = (size_t)luaL_checkinteger(L, 4)};
  luaL_argcheck(L, program->module, 1, "the program is not loaded");
  Occupancy occupancy;
  Diag diag;
  if (!meter_occupancy(program->device, program->module, kernel->function, &shape, &occupancy,
                       &diag))
    bind_fail(L, "%s: %s", kernel->signature->name, diag.message);
  if (!occupancy.blocks) return 0;
  lua_pushnumber(L, occupancy.fraction);
  lua_pushinteger(L, occupancy.blocks);
  return 2;
}

static void push_effect(lua_State *L, PtxEffect effect) {
  lua_newtable(L);
  bind_set_boolean(L, "reads", effect.reads);
  bind_set_boolean(L, "writes", effect.writes);
}

/* core.effects(program, number) -> an effect for each parameter, the untraced effect */
static int core_effects(lua_State *L) {
  const Kernel *kernel = check_kernel(L);
  const PtxModule *ptx = kernel->program->compiled->ptx;
  const int count = kernel->signature->param_count;
  PtxEffect *effects = bind_push_scratch(L, (size_t)count * sizeof *effects);
  memset(effects, 0, (size_t)count * sizeof *effects);
  const PtxEffect untraced = ptx_effects(ptx, ptx_find_function(ptx, kernel->signature->symbol),
                                         kernel->is_pointer, effects);
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    push_effect(L, effects[i]);
    lua_rawseti(L, -2, i + 1);
  }
  push_effect(L, untraced);
  return 2;
}

/* core.extent(buffer) -> address, is_fresh */
static int core_extent(lua_State *L) {
  const View *view = &bind_check_buffer(L, 1)->view;
  lua_pushinteger(L, (lua_Integer)view->address);
  lua_pushboolean(L, view->memory->is_fresh);
  return 2;
}

/* core.set_fresh(buffer, is_fresh) */
static int core_set_fresh(lua_State *L) {
  bind_check_buffer(L, 1)->view.memory->is_fresh = lua_toboolean(L, 2);
  return 0;
}

/* core.pointees(bytes) -> {[address] = buffer} */
static int core_pointees(lua_State *L) {
  size_t len;
  const char *bytes = luaL_checklstring(L, 1, &len);
  const Device *device = bind_context(L)->device;
  uint64_t least = UINT64_MAX, greatest = 0;
  for (const Memory *memory = device->allocations; memory; memory = memory->next) {
    least = MIN(least, memory->address);
    greatest = MAX(greatest, memory->address + memory->bytes);
  }
  lua_newtable(L);
  for (uint64_t at = 0, word; at + sizeof word <= len; at += sizeof word) {
    memcpy(&word, bytes + at, sizeof word);
    const Memory *found =
        word < least || word > greatest ? NULL : device_allocation_at(device, word);
    if (!found) continue;
    const lua_Integer key = (lua_Integer)found->address;
    const int64_t count = (int64_t)found->bytes;
    if (lua_rawgeti(L, -1, key) == LUA_TNIL) {
      Buffer *whole = bind_push_header(L, DTYPE_U8, 1, &count);
      whole->is_view = true;
      whole->view.address = (uint64_t)key;
      whole->view.memory = device_allocation_at(device, word); /* the collector may have taken it */
      if (whole->view.memory) whole->view.memory->references++;
      lua_rawseti(L, -3, key);
    }
    lua_pop(L, 1);
  }
  return 1;
}

typedef struct {
  lua_State *L;
  int status;
} Work;

/* Calls the function that starts the stack, with the rest as its arguments. */
static void do_work(void *context) {
  Work *work = context;
  work->status = lua_pcall(work->L, lua_gettop(work->L) - 1, LUA_MULTRET, 0);
}

/* core.elapsed(f, ...) -> milliseconds */
static int core_elapsed(lua_State *L) {
  luaL_checkany(L, 1);
  Work work = {L, LUA_OK};
  double elapsed_ms;
  Diag diag;
  const bool ok = meter_time(bind_context(L)->device, do_work, &work, &elapsed_ms, &diag);
  if (work.status != LUA_OK) lua_error(L);
  lua_settop(L, 0); /* the results may fill the stack */
  if (!ok) bind_fail(L, "%s", diag.message);
  lua_pushnumber(L, elapsed_ms);
  return 1;
}

/* core.muted(f, ...) -> its results. The CUDA runtime prints straight to the descriptor. */
static int core_muted(lua_State *L) {
  luaL_checkany(L, 1);
  Work work = {L, LUA_OK};
  fflush(stdout);
  const int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int nowhere = output < 0 ? -1 : open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere >= 0) dup2(nowhere, STDOUT_FILENO), close(nowhere);
  do_work(&work);
  fflush(stdout);
  if (output >= 0) dup2(output, STDOUT_FILENO), close(output);
  return work.status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

void bind_resources(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"resources", core_resources},
                                       {"occupancy", core_occupancy},
                                       {"effects", core_effects},
                                       {"extent", core_extent},
                                       {"set_fresh", core_set_fresh},
                                       {"pointees", core_pointees},
                                       {"elapsed", core_elapsed},
                                       {"muted", core_muted},
                                       {"assembler_log", core_assembler_log},
                                       {"reset_heap", core_reset_heap},
                                       {NULL, NULL}};
  luaL_setfuncs(L, FUNCTIONS, 0);
}
