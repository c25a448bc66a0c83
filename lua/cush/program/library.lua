--- Finds cush's runtime library: in a build folder, or where CMake or LuaRocks installed it.
local args = require("cush.base.args")
local core = require("cush.core")

local library = {}

---@return string
function library.folder()
  local own, installed = core.own_file()
  local own_folder = (core.real_path(own) or ""):match("^(.*)/")
  for _, relative in ipairs({ "runtime", installed, "../runtime", "cush" }) do
    local path = core.real_path(("%s/%s/libcush_runtime.so"):format(own_folder, relative))
    if path then return path:match("^(.*)/") end
  end
  args.fail("cannot find libcush_runtime.so, which whole programs need; it is built and installed with cush, on x86-64")
  return ""
end

---@return string
function library.path() return library.folder() .. "/libcush_runtime.so" end

return library
