#include "shell/survey.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "bind/bind.h"
#include "compile/cache.h"
#include "compile/toolkit.h"
#include "source/debuginfo.h"

static void add_driver(lua_State *L) {
  int version = 0, count = 0;
  cudaDriverGetVersion(&version);
  bind_set_integer(L, "driver_version", version);
  bind_set_integer(L, "runtime_version", CUDART_VERSION);
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error) bind_set_string(L, "gpu_problem", cudaGetErrorString(error));
  lua_newtable(L);
  for (int i = 0; !error && i < count; i++) {
    struct cudaDeviceProp gpu;
    if (cudaGetDeviceProperties(&gpu, i)) break;
    lua_pushfstring(L, "%s, compute capability %d.%d, %d MiB", gpu.name, gpu.major, gpu.minor,
                    (int)(gpu.totalGlobalMem >> 20));
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "gpus");
}

static void add_compiler(lua_State *L) {
  Diag diag;
  const Toolkit *toolkit = toolkit_find(&diag);
  if (!toolkit) {
    bind_set_string(L, "nvrtc_problem", diag.message);
    return;
  }
  bind_set_string(L, "nvrtc", toolkit->nvrtc_path);
  bind_set_string(L, "include", toolkit->include_folder);
  void *library = dlopen(toolkit->nvrtc_path, RTLD_LAZY);
  int (*get_version)(int *, int *) = library ? dlsym(library, "nvrtcVersion") : NULL;
  int major, minor;
  if (!get_version)
    bind_set_string(L, "nvrtc_problem", dlerror());
  else if (!get_version(&major, &minor))
    bind_set_integer(L, "nvrtc_version", 1000 * major + 10 * minor);
}

static void add_cache(lua_State *L) {
  Text *owner = bind_push_text(L);
  const char *folder = owner->data = cache_folder();
  lua_insert(L, -2);
  bind_set_string(L, "cache", folder);
  if (folder && (!file_make_folders(folder) || access(folder, W_OK | X_OK)))
    bind_set_string(L, "cache_problem", strerror(errno));
  lua_remove(L, -2);
}

void survey_push(lua_State *L) {
  lua_newtable(L);
  add_driver(L);
  add_compiler(L);
  add_cache(L);
  bind_set_boolean(L, "has_libdw", debuginfo_is_available());
}
