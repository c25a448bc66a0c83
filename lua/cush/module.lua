--- Compiles users' CUDA, or takes their PTX: one kernel, or a module of them with its variables.
local args = require("cush.base.args")
local kernel = require("cush.cuda.kernel")
local request = require("cush.cuda.request")
local textfile = require("cush.base.textfile")
local variables = require("cush.cuda.variables")

local module = {}

---@class cush.CompileOptions
---@field name? string|string[] the kernel; for a template, with its arguments
---@field defines? table<string, string|number|boolean>
---@field include? string|string[] folders
---@field flags? string|string[] the compiler's options

--- The numbers of the instances of a template.
---@param unit cush.Unit
---@param template string
---@return integer[]
local function instances_of(unit, template)
  local numbers = {}
  for number, signature in ipairs(unit.signatures) do
    local name = signature.name:match("^([^(<]*)<")
    if name and (name == template or name:match("[^:]*$") == template) then numbers[#numbers + 1] = number end
  end
  return numbers
end

--- The number of the kernel with this symbol or name, whatever its spacing, or of this template's one instance.
---@param unit cush.Unit
---@param name string
---@return integer?
local function find(unit, name)
  local wanted = name:gsub("%s", "")
  for _, pattern in ipairs({ "%s", "^[%w_:]*::" }) do
    for number, signature in ipairs(unit.signatures) do
      if signature.name:gsub("%s", ""):gsub(pattern, "") == wanted or signature.symbol == name then return number end
    end
  end
  local numbers, named = instances_of(unit, wanted), {}
  for _, number in ipairs(numbers) do
    for _, given in ipairs(unit.request and unit.request.names or {}) do
      named[#named + 1] = unit.signatures[number].name == given and number or nil
    end
  end
  numbers = #named > 0 and named or numbers
  return #numbers == 1 and numbers[1] or nil
end

---@param unit cush.Unit
---@return string[]
local function kernel_names(unit)
  local names = {}
  for i, signature in ipairs(unit.signatures) do names[i] = signature.name end
  for _, name in ipairs(unit.templates) do
    if #instances_of(unit, name) == 0 then names[#names + 1] = name .. "<...>" end
  end
  return names
end

---@param unit cush.Unit
---@param name string
---@param operation string
local function fail_to_find(unit, name, operation)
  local names = kernel_names(unit)
  for _, template in ipairs(unit.templates) do
    if template == name or template:match("[^:]*$") == name then
      local known = unit.signatures[instances_of(unit, template)[1]]
      local usage = operation == "kernel" and '{name = "%s"}' or 'm["%s"]'
      local example = usage:format(known and known.name or template .. "<float>")
      args.fail("%s: %s is a template; name it with its arguments, as in %s", operation, name, example)
    end
  end
  local listed = #names > 0 and table.concat(names, ", ") or "none"
  args.fail("%s: no kernel is named '%s'%s; the source has %s", operation, name, args.suggest(name, names), listed)
end

--- Compiles CUDA source and returns its one kernel, or the one named. The source may be a whole
--- program, whose host code is never run, or PTX.
---
---     local double = gpu.kernel[=[
---     __global__ void twice(float *x, int n) {
---       int i = blockIdx.x * blockDim.x + threadIdx.x;
---       if (i < n) x[i] *= 2;
---     }]=]
---@param source string
---@param options? cush.CompileOptions
---@return cush.Kernel
function module.kernel(source, options)
  local wanted = request.new(args.text(source, "kernel: the source"), options, "kernel")
  local unit, names = request.compile(wanted, "kernel"), wanted.names
  if #names > 1 then args.fail("kernel: name must be one name; gpu.module takes several") end
  local name, found = names[1], kernel_names(unit)
  if not name then
    if #unit.signatures == 1 then return kernel.new(unit, 1) end
    if #found == 0 then
      args.fail("kernel: the source has no %s", unit.is_ptx and ".entry" or "__global__ function")
    end
    if #found > 1 then
      args.fail('kernel: the source has several kernels (%s); choose one with {name = "..."}, or use gpu.module',
        table.concat(found, ", "))
    end
    name = unit.templates[1]
  end
  local number = find(unit, name)
  if not number then fail_to_find(unit, name, "kernel") end
  return kernel.new(unit, number --[[@as integer]])
end

--- A source's kernels by name, with its variables.
---@class cush.Module: {[string]: cush.Kernel}
---@field globals table<string, cush.Buffer>
---@field sizeof fun(self: cush.Module, type: string): integer

---@param unit cush.Unit
---@param operation string
---@return cush.Module
local function module_of(unit, operation)
  local kernels, instances = {}, {}
  for number, signature in ipairs(unit.signatures) do kernels[signature.name] = kernel.new(unit, number) end
  local members = { globals = variables.of(unit) }

  --- Returns the size of one of the source's types, in bytes.
  ---
  ---     gpu.module("struct Pair { char tag; double value; };"):sizeof("Pair")  --> 16
  ---@param self cush.Module
  ---@param type_name string
  ---@return integer
  function members.sizeof(self, type_name)
    if self ~= kernels then args.fail('sizeof: call it with a colon, as in m:sizeof("float")') end
    if unit.is_ptx then args.fail("sizeof: this module is PTX, which has no names of types") end
    return variables.probe(unit, args.text(type_name, "sizeof: the type"), "sizeof").bytes
  end

  local function look_up(_, name)
    if members[name] or type(name) ~= "string" then return members[name] end
    local number = find(unit, name)
    if number then return kernels[unit.signatures[number].name] end
    if not name:find("<") or unit.is_ptx then fail_to_find(unit, name, operation) end
    if not instances[name] then
      local own = request.compile(request.changed(unit.request, { name }), operation)
      local own_number = find(own, name) --[[@as integer]]
      number = find(unit, own.signatures[own_number].symbol)
      instances[name] = number and kernels[unit.signatures[number].name] or kernel.new(own, own_number)
    end
    return instances[name]
  end

  return setmetatable(kernels, {
    noun = "a module",
    methods = members,
    unit = unit,
    __index = look_up,
    __tostring = function()
      local names = kernel_names(unit)
      return "module: " .. (#names > 0 and table.concat(names, ", ") or "no kernels")
    end,
  })
end

--- Compiles CUDA source and returns all of its kernels by name. They share `m.globals`, and
--- `m:sizeof("curandState")` gives the size of a type. An instance of a template that `name` did
--- not list, such as m["sum<float>"], is compiled on its own, with variables of its own.
--- The source may also be PTX, whose parameters are checked by size.
---
---     local m = gpu.module[=[
---     __device__ int calls;
---     __global__ void count() { atomicAdd(&calls, 1); }]=]
---     m.count{1, 32}()
---     m.globals.calls[0]  --> 32
---@param source string
---@param options? cush.CompileOptions
---@return cush.Module
function module.module(source, options)
  local wanted = request.new(args.text(source, "module: the source"), options, "module")
  return module_of(request.compile(wanted, "module"), "module")
end

--- Compiles the kernels of a CUDA file, and returns them as gpu.module does. The file may be a
--- whole program: its host code is never run, and findings give its own name and lines. It may also be
--- PTX, such as Triton's or Numba's, whose findings give the lines that it was compiled from.
---
---     local path = os.tmpname()
---     io.open(path, "w"):write[=[
---     #include <iostream>
---     __global__ void fill(int *x) { x[threadIdx.x] = 7; }
---     int main() { fill<<<1, 1>>>(0); std::cout << "done"; }]=]:close()
---     gpu.import(path).fill  --> kernel fill(int *x)
---     os.remove(path)
---@param path string
---@param options? cush.CompileOptions
---@return cush.Module
function module.import(path, options)
  if args.text(path, "import: the path"):find("__global__.*[({]") or path:find("%.version.*\n") then
    args.fail("import: takes a file's path; for source in a string, use gpu.module")
  end
  local file <close> = textfile.load(path, "import")
  local text = file:bytes()
  local zero = text:find("\0", 1, true)
  if zero and request.is_ptx(text, path) then
    args.fail("import: invalid PTX: %s, line %d: it holds a zero byte, so it is not text", path,
      select(2, text:sub(1, zero):gsub("\n", "")) + 1)
  end
  if zero then args.fail("import: %s is not CUDA source: it holds a zero byte", path) end
  return module_of(request.compile(request.new(text, options, "import", path), "import"), "import")
end

--- For the library's own tools. They are reached through the metatable, so `gpu` does not get them.
local internal = {}

--- Returns a kernel's source as the user gave it.
---@param k cush.Kernel
---@return string
function internal.source_of(k) return k.unit.request and k.unit.request.text or k.unit.source end

--- Compiles the same kernel with the same options, but for another source or further defines. If a
--- new source has one kernel only, that one may have another name.
---@param k cush.Kernel
---@param changes {source: string?, defines: table?}
---@param operation? string
---@return cush.Kernel
function internal.recompile(k, changes, operation)
  operation = operation or "kernel"
  local old, name = k.unit.request, k.unit.signatures[k.number].name
  if not old then args.fail("%s: %s is built in, and cannot be compiled again", operation, k.name) end
  ---@cast old cush.Request
  local text = changes.source and args.text(changes.source, operation .. ": the source")
  local unit = request.compile(request.changed(old, { name }, text, changes.defines), operation)
  local number = find(unit, name) or #unit.signatures == 1 and 1
  if not number then fail_to_find(unit, name, operation) end
  return kernel.new(unit, number --[[@as integer]])
end

--- Imports a unit's file again, with the same options.
---@param unit cush.Unit
---@return cush.Module
function internal.reimport(unit)
  local old = unit.request --[[@as cush.Request]]
  local file <close> = textfile.load(old.path --[[@as string]], "import")
  local new = request.changed(old, old.names, args.text(file:bytes(), "import: " .. old.path))
  new.origin = old.origin
  return module_of(request.compile(new, "import"), "import")
end

--- Returns the variables of a kernel's source, as `m.globals` does.
---@param k cush.Kernel
---@return table<string, cush.Buffer>
function internal.globals(k) return variables.of(k.unit) end

return setmetatable(module, { __index = internal })
