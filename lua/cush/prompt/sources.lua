--- Keeps the kernels, modules and launches in the prompt's variables up to date with their files.
local core = require("cush.core")
local locals = require("cush.prompt.locals")
local notices = require("cush.base.notices")

local sources = {}

--- The text of each of a unit's files, by path, as it was first seen.
---@type table<cush.Unit, table<string, string>>
local texts = setmetatable({}, { __mode = "k" })

---@param value any
---@return cush.Kernel?
local function kernel_of(value)
  local meta = debug.getmetatable(value)
  if rawequal(meta, core.Launch) then return core.describe_launch(value).kernel end
  return meta and rawget(meta, "__name") == "cush.kernel" and value or nil
end

---@param value any
---@return cush.Unit?
local function unit_of(value)
  local k, meta = kernel_of(value), debug.getmetatable(value)
  return k and k.unit or meta and rawget(meta, "noun") == "a module" and meta.unit or nil
end

--- An imported file with its headers, or the sources of a whole program's kernel.
---@param unit cush.Unit
---@return table<string, string>
local function files_of(unit)
  local files, path = {}, unit.request and unit.request.path
  if unit.request and not path then return files end
  for _, file in ipairs(require("cush.cuda.compile").users_files(unit)) do
    files[file] = not file:find("^/usr/") and core.read_regular_file(file) or nil
  end
  if path then files[path] = unit.request.text end
  return files
end

--- Remembers the files of whatever the variables have come to hold.
function sources.note()
  for _, name in ipairs(locals.names()) do
    local unit = unit_of(locals.value_of(name))
    if unit then texts[unit] = texts[unit] or files_of(unit) end
  end
end

--- A kernel or a launch like this one, with another kernel.
---@param value any
---@param k cush.Kernel
---@return any
local function with_kernel(value, k)
  if kernel_of(value) == value then return k end
  local about = core.describe_launch(value)
  return require("cush.cuda.kernel").launch(k, about.grid, about.block, about.shared, about)
end

--- Gives each variable that holds a kernel, or a launch of it, the new kernel. Returns that.
---@param old any
---@param new? cush.Kernel
---@return cush.Kernel ...
function sources.replace(old, new)
  if not new then return end
  old = kernel_of(old)
  for _, name in ipairs(locals.names()) do
    local value = locals.value_of(name)
    if kernel_of(value) == old then locals.set(name, with_kernel(value, new)) end
  end
  return new
end

---@param unit cush.Unit
---@return string? path
local function changed_file(unit)
  for path, text in pairs(texts[unit] or {}) do
    if (core.read_regular_file(path) or text) ~= text then return path end
  end
end

--- Compiles again what has changed. An entry that names a variable whose file no longer compiles does not run.
---@param entry string
function sources.refresh(entry)
  local modules = {}
  for _, name in ipairs(locals.names()) do
    local value = locals.value_of(name)
    local unit, k = unit_of(value), kernel_of(value)
    local path = unit and changed_file(unit)
    if unit and path and not unit.request then
      notices.tell(("warning: %s has changed, and `%s` is of the program as it was; gpu.run runs it anew")
        :format(path, name))
    elseif unit and path then
      modules[unit] = modules[unit] or { pcall(require("cush.module").reimport, unit) }
      local ok, result = table.unpack(modules[unit])
      if ok and k then ok, result = pcall(function() return with_kernel(value, result[k.name]) end) end
      local is_used = entry:find("%f[%w_]" .. name .. "%f[^%w_]") and not entry:find("^%s*" .. name .. "%s*=")
      if ok then
        if not modules[unit].is_told then print(core.plain(path .. " has changed, and was compiled again")) end
        modules[unit].is_told = true
        locals.set(name, result)
      elseif is_used and not entry:find("%f[%w_]edit%f[^%w_]") and not entry:find("^%s*!") then
        error(result, 0)
      else
        notices.tell(("warning: %s has changed, but `%s` cannot be compiled from it"):format(path, name))
      end
    end
  end
end

return sources
