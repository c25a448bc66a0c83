/* bind.h: the Lua module `cush.core`, and what its files share.
 *
 * lua/cush/ wraps this module, and checks whatever a user passes before it gets here, except for
 * indices, elements and a launch's arguments. lua/types/core.lua describes each function. */
#ifndef CUSH_BIND_H
#define CUSH_BIND_H

#include <lauxlib.h>
#include <lua.h>

#include "base/progress.h"
#include "launch/descriptor.h"
#include "launch/launch.h"

enum { MAX_AXES = 32 };
#define BUFFER_TYPE "cush.buffer"
#define DESCRIPTOR_TYPE "cush.descriptor"
/* Starts the name of each of the library's chunks. */
#define LIBRARY_CHUNK "@[cush]/"

/* What the command line chose. NULL leaves the choice to the environment, and then the default. */
typedef struct {
  const char *device, *check;
  double timeout_s;
  bool is_strict;
  bool heeds_unwritten; /* at the prompt */
} BindSettings;

/* Makes `require` find the embedded library, and pushes the table `cush`, which loads on first
 * use. The strings of `settings` must outlast the state, and only the first call's count. */
void bind_install(lua_State *L, BindSettings settings);

/* The state of one shell. */
typedef struct {
  BindSettings settings;
  Device *device; /* NULL until something needs it */
  Launcher launcher;
  size_t collect_at_bytes;
} Context;

const BindSettings *bind_settings(lua_State *L);
void bind_heed_unwritten(lua_State *L);
/* By --strict, or by $CUSH_STRICT. */
bool bind_is_strict(lua_State *L);
/* Opens the device if it is not open yet. */
Context *bind_context(lua_State *L);

/* Raises an error at the line of the nearest caller outside the library. */
__attribute__((format(printf, 2, 3), noreturn)) void bind_fail(lua_State *L, const char *format,
                                                               ...);

/* Pushes a list of them. */
void bind_push_strings(lua_State *L, const char *const *strings, size_t count);
/* Pushes a function that lua/cush/ stored in core.hooks. */
void bind_push_hook(lua_State *L, const char *name);
/* Pushes "nil", "2.5", "a table" or the like, and returns it. */
const char *bind_describe(lua_State *L, int index);
/* Pushes an empty Text that Lua frees. */
Text *bind_push_text(lua_State *L);
/* Fails, after a collection, if using that much more of the host's memory could end the process. */
void bind_need_room(lua_State *L, size_t bytes);
__attribute__((noreturn)) void bind_refuse_memory(lua_State *L, size_t bytes);
/* Pushes `bytes` of memory that Lua frees, or says that there is no room. */
void *bind_push_scratch(lua_State *L, size_t bytes);

/* These set a field of the table on top of the stack. A NULL string sets nothing. */
void bind_set_string(lua_State *L, const char *key, const char *value);
void bind_set_integer(lua_State *L, const char *key, int64_t value);
void bind_set_boolean(lua_State *L, const char *key, bool value);
void bind_set_bytes(lua_State *L, const char *key, const void *bytes, size_t len);
/* Moves the value on top of the stack to the end of the list below it. */
void bind_append(lua_State *L);

/* Makes a metatable, and stores it in the module, which is on top of the stack, as `field`. */
void bind_class(lua_State *L, const char *type, const char *field, const luaL_Reg *metamethods);

typedef struct {
  View view; /* `memory` is NULL once this buffer was freed */
  bool is_view;
  int axes;
  int64_t count;
  int64_t shape[];
} Buffer;

/* nvcc.c */
Backend bind_nvcc(lua_State *L);

/* buffer.c */
void bind_buffers(lua_State *L);
/* Fails for a buffer whose bytes are gone. */
Buffer *bind_check_buffer(lua_State *L, int index);
/* Pushes a buffer that has no memory yet. */
Buffer *bind_push_header(lua_State *L, Dtype dtype, int axes, const int64_t *shape);
Buffer *bind_push_buffer(lua_State *L, Dtype dtype, int axes, const int64_t *shape);
void bind_write(lua_State *L, const View *view, size_t offset_bytes, const void *from,
                size_t bytes);
void bind_read(lua_State *L, const View *view, size_t offset_bytes, void *to, size_t bytes);
/* Returns the bytes, until the device is next used; or NULL, and then bind_read must copy them. */
const void *bind_peek(lua_State *L, const View *view, size_t offset_bytes, size_t bytes);
Dtype bind_check_dtype(lua_State *L, int index);

/* bytes.c: core.read(buffer) -> bytes */
int bind_read_bytes(lua_State *L);

/* library.c */
void bind_embedded_files(lua_State *L);
/* Sets `require` up if it is not yet, and pushes the table `cush`. */
void bind_push_library(lua_State *L, lua_CFunction open_core);

/* values.c */
void bind_values(lua_State *L);
/* Converts the Lua value to one element, or says why it cannot. */
bool bind_to_element(lua_State *L, int index, Dtype dtype, void *element, Diag *diag);
void bind_push_element(lua_State *L, Dtype dtype, const void *element);
/* Pushes a buffer of the nested table's numbers; with a NULL `dtype`, picks one. On a bad element,
 * fails with `subject` before the cause. */
Buffer *bind_push_array(lua_State *L, int index, const Dtype *dtype, const char *subject);

/* program.c */
void bind_programs(lua_State *L);
Program *bind_check_program(lua_State *L, int index);

/* launch.c */
void bind_launches(lua_State *L);
void bind_set_sizes(lua_State *L, const char *key, const uint32_t sizes[3]);

/* descriptors.c */
void bind_descriptors(lua_State *L);

/* findings.c: pushes a list of plain tables. */
void bind_push_findings(lua_State *L, const Findings *findings, const LaunchShape *shape);

/* files.c */
void bind_files(lua_State *L);

/* process.c */
void bind_processes(lua_State *L);

/* resources.c */
void bind_resources(lua_State *L);

/* algorithms.c */
void bind_algorithms(lua_State *L);

/* console.c */
extern const LaunchConsole bind_console;
/* The last resort, on any thread, when not even the reserve of base/mem.h was enough. */
__attribute__((noreturn)) void bind_exit_starved(void);
void bind_show_progress(const Progress *progress, bool is_over);

#endif
