-- Builds the module alone, from a checkout: luarocks --lua-version 5.4 make
rockspec_format = "3.0"
package = "cush"
version = "dev-1"
source = { url = "git+file://." }
description = {
  summary = "CUDA from Lua, with checked kernels and a simulator",
  detailed = [[
Buffers, tuned operations and your own CUDA kernels. When a kernel is wrong, cush names the line,
the thread and the element. With no GPU, the same kernels run in its simulator. It needs CMake and
the CUDA toolkit, 12.8 or later; set CUDA_HOME if that is not in /usr/local/cuda.]],
  license = "GPL-3.0-or-later",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
build = {
  type = "cmake",
  variables = {
    CUSH_SHELL = "OFF",
    CUSH_MODULE_FOLDER = "$(LIBDIR)",
    CMAKE_INSTALL_LIBDIR = "lib", -- so that LuaRocks moves the runtime with the module
    CMAKE_INSTALL_PREFIX = "$(PREFIX)",
    LUA_INCLUDE_DIR = "$(LUA_INCDIR)",
  },
  copy_directories = {},
}
