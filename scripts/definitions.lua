-- Writes the LuaLS definitions of the public interface, from the library's own comments. The table
-- `gpu` is put together at run time, so an editor cannot learn it from the sources.
-- Usage: cush scripts/definitions.lua OUTPUT SOURCE...
local core = require("cush.core")
local gpu = require("cush")
local kernel = require("cush.cuda.kernel")
local wordlist = require("cush.parts.wordlist")

---@param map table<string, any>
---@return string[]
local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do keys[#keys + 1] = key end
  table.sort(keys)
  return keys
end

--- By chunk name, as the debug library gives it: the comment that ends just above each line.
---@type table<string, table<integer, string>>
local comments = {}
--- By name: the comments that declare a class or an alias, and the functions of a class.
---@type table<string, string[]>, table<string, table<string, {comment: string, params: string}>>
local declarations, methods = {}, {}

---@param path string
local function read_source(path)
  local above, classes, comment, number = {}, {}, "", 0
  comments["@[cush]/" .. (path:match(".*/lua/cush/(.*)") or path)] = above
  for line in io.lines(path) do
    number = number + 1
    local initial, rest, index = line:match('__name = "cush%.(%l)(%w+)".*__index = ([%w_]+)')
    if index then classes[index] = "cush." .. initial:upper() .. rest end
    if line:find("^%s*%-%-%-") then
      comment = comment .. line:match("%-%-%-.*") .. "\n"
    elseif comment ~= "" then
      above[number] = comment
      for name in comment:gsub("@alias", "@class"):gmatch("%-%-%-@class (cush%.%u%w*)") do
        declarations[name], methods[name] = declarations[name] or {}, methods[name] or {}
        table.insert(declarations[name], comment)
        classes[line:match("^local ([%w_]+)") or ""] = name
      end
      local owner, colon, name, params = line:match("^function ([%w_]+)([.:])(%a[%w_]*)%((.-)%)")
      if methods[classes[owner]] then
        params = colon == ":" and ("self, " .. params):gsub(", $", "") or params
        methods[classes[owner]][name] = { comment = comment, params = params }
      end
      comment = ""
    end
  end
end

---@param f function
---@return {comment: string, params: string}
local function describe(f)
  local about, params = debug.getinfo(f, "Su"), {}
  for i = 1, about.nparams do params[i] = debug.getlocal(f, i) end
  if about.isvararg then params[#params + 1] = "..." end
  return { comment = (comments[about.source] or {})[about.linedefined] or "", params = table.concat(params, ", ") }
end

for i = 2, #arg do read_source(arg[i]) end
local names = sorted_keys(gpu) -- which loads the library
---@type table<string, any>
local classes = {
  Buffer = core.Buffer.methods, Kernel = kernel.Kernel, Launch = kernel.Launch, Words = wordlist.Words,
}
for class, functions in pairs(classes) do
  for name, f in pairs(functions) do
    if type(f) == "function" and not name:find("^_") then methods["cush." .. class][name] = describe(f) end
  end
end

local parts, is_written = {}, {}

---@param owner string
---@param name string
---@param about {comment: string, params: string}
local function write_function(owner, name, about)
  local rest = about.params:match("^self,? ?(.*)")
  parts[#parts + 1] = ("%sfunction %s%s%s(%s) end\n"):format(
    about.comment, owner, rest and ":" or ".", name, rest or about.params)
end

---@param name string of a class or an alias
local function write_type(name)
  if is_written[name] or not declarations[name] then return end
  is_written[name] = true
  for _, comment in ipairs(declarations[name]) do
    if not is_written[comment] then parts[#parts + 1], is_written[comment] = comment, true end
  end
  if not next(methods[name]) then return end
  local owner = name:match("%w+$")
  parts[#parts + 1] = ("---@class %s\nlocal %s = {}\n"):format(name, owner)
  for _, method in ipairs(sorted_keys(methods[name])) do write_function(owner, method, methods[name][method]) end
end

parts[1] = ("---@meta cush\n-- LuaLS definitions of cush %s.\n"):format(gpu.version)
parts[2] = "--- The library: a global in the shell, and `require \"cush\"` anywhere.\n---@class cush\ngpu = {}\n"
for _, name in ipairs(names) do
  local value = gpu[name]
  if type(value) == "function" then
    write_function("gpu", name, describe(value))
  else
    local kind = math.type(value) == "integer" and "integer" or type(value)
    parts[#parts + 1] = ("---@type %s\ngpu.%s = nil\n"):format(kind, name)
  end
end
for _, part in ipairs(parts) do -- which grows by the types that it names
  for name in part:gmatch("cush%.%u%w*") do write_type(name) end
end
parts[#parts + 1] = "return gpu\n"

local output <close> = assert(io.open(arg[1], "w"))
assert(output:write(table.concat(parts, "\n")))
assert(output:flush())
