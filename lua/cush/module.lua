--- Compiles users' CUDA: one kernel, or a module of them with its variables.
local args = require("cush.args")
local compile = require("cush.compile")
local core = require("cush.core")
local dtypes = require("cush.dtypes")
local kernel = require("cush.kernel")

local module = {}

---@class cush.CompileOptions
---@field name? string|string[] the kernel; for a template, with its arguments
---@field defines? table<string, string|number|boolean>
---@field include? string|string[] folders
---@field flags? string|string[] NVRTC's options

---@param value any
---@param subject string
---@return string[]
local function strings(value, subject)
  if value == nil then return {} end
  if not args.is_plain_table(value) then return { args.text(value, subject) } end
  local list = {}
  for i, item in ipairs(value) do list[i] = args.text(item, ("%s[%d]"):format(subject, i)) end
  if #list == 0 and next(value) then args.fail("%s must be a string or a list of strings", subject) end
  return list
end

--- The shortest literal that has the number's exact value.
---@param value number
---@return string
local function literal(value)
  local is_whole = math.type(value) == "integer" or math.tointeger(value) and math.abs(value) > 1
  if is_whole then return ("%d"):format(value) end
  local text = ("%.15g"):format(value)
  if tonumber(text) ~= value then text = ("%.17g"):format(value) end
  return text:find("[.e]") and text or text .. ".0"
end

--- Source to go before the user's. The compiler's -D would also reach its own header, where a
--- macro named T does harm.
---@param defines any
---@param operation string
---@return string
local function define_lines(defines, operation)
  if defines == nil then return "" end
  if not args.is_plain_table(defines) then
    args.fail("%s: defines must be a table, such as {N = 26}; got %s", operation, args.describe(defines))
  end
  local lines = {}
  for name, value in pairs(defines) do
    if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") and not name:find("^[%a_][%w_]*%b()$") then
      args.fail("%s: defines: %s is not a macro's name; write {N = 26}", operation, args.describe(name))
    end
    local subject = ("%s: defines.%s"):format(operation, name)
    if type(value) == "boolean" then value = value and 1 or 0 end
    if type(value) == "number" then value = literal(args.finite(value, subject)) end
    lines[#lines + 1] = ("#define %s %s\n"):format(name, (args.text(value, subject):gsub("\r?\n", " \\\n")))
  end
  table.sort(lines)
  return ('%s#line 1 "%s"\n'):format(table.concat(lines), compile.SOURCE_FILE)
end

--- The folder of the script that is calling the library, if it is a file.
---@return string?
local function callers_folder()
  for level = 2, 20 do
    local frame = debug.getinfo(level, "S")
    if frame and frame.what ~= "C" and not frame.source:find("^@%[cush%]") then return frame.source:match("^@(.*)/") end
  end
end

---@param source any
---@param options any
---@param operation string
---@return cush.Unit unit
---@return string[] names
local function compile_source(source, options, operation)
  source = args.text(source, operation .. ": the source"):gsub("^\239\187\191", "")
  options = args.options(options, operation, { "name", "defines", "include", "flags" })
  source = define_lines(options.defines, operation) .. source
  local flags, folders = {}, strings(options.include, operation .. ": include")
  if source:find('#%s*include%s*"') then
    folders[#folders + 1] = callers_folder()
    folders[#folders + 1] = "."
  end
  for _, folder in ipairs(folders) do flags[#flags + 1] = "-I" .. folder end
  local own = strings(options.flags, operation .. ": flags")
  for _, flag in ipairs(own) do
    for word in flag:gmatch(type(options.flags) == "string" and "%S+" or ".+") do flags[#flags + 1] = word end
  end
  local names, instances = strings(options.name, operation .. ": name"), {}
  for _, name in ipairs(names) do instances[#instances + 1] = name:find("^[^(]*<") and name or nil end
  return compile.unit({ source = source, flags = flags, instances = instances }, operation), names
end

--- The number of the kernel with this name, whatever its spacing.
---@param unit cush.Unit
---@param name string
---@return integer?
local function find(unit, name)
  local wanted = name:gsub("%s", "")
  for _, pattern in ipairs({ "%s", "^[%w_:]*::" }) do
    for number, signature in ipairs(unit.signatures) do
      if signature.name:gsub("%s", ""):gsub(pattern, "") == wanted then return number end
    end
  end
end

---@param unit cush.Unit
---@return string[]
local function kernel_names(unit)
  local names = {}
  for i, signature in ipairs(unit.signatures) do names[i] = signature.name end
  for _, name in ipairs(unit.templates) do names[#names + 1] = name .. "<...>" end
  return names
end

---@param unit cush.Unit
---@param name string
---@param operation string
local function fail_to_find(unit, name, operation)
  local names = kernel_names(unit)
  for _, template in ipairs(unit.templates) do
    if template == name then
      args.fail('%s: %s is a template; name it with its arguments, as in {name = "%s<float>"}', operation, name, name)
    end
  end
  local listed = #names > 0 and table.concat(names, ", ") or "none"
  args.fail("%s: no kernel is named '%s'%s; the source has %s", operation, name, args.suggest(name, names), listed)
end

--- Compiles CUDA source and returns its one kernel, or the one named.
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
  local unit, names = compile_source(source, options, "kernel")
  if #names > 1 then args.fail("kernel: name must be one name; gpu.module takes several") end
  local name, found = names[1], kernel_names(unit)
  if not name then
    if #unit.signatures == 1 then return kernel.new(unit, 1) end
    if #found == 0 then args.fail("kernel: the source has no __global__ function") end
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

--- Compiles the source again with a variable that describes a type (kernels/cush/probe.cuh).
---@param unit cush.Unit
---@param type_name string
---@param operation string
---@return {dtype: cush.Dtype?, bytes: integer, shape: integer[]}
local function probe(unit, type_name, operation)
  local source = ('%s\n#line 1 "/cush/type"\nCUSH_PROBE_TYPE(%s)\n'):format(unit.source, type_name)
  local probed = compile.unit({ source = source, flags = unit.flags, instances = unit.instances }, operation)
  local fields = { ("<I8I8I8I8I8I8I8I8"):unpack(core.constant(probed.program, "cush_probe_type") .. ("\0"):rep(64)) }
  local shape = {}
  for i = 3, 8 do shape[#shape + 1] = fields[i] > 0 and fields[i] or nil end
  return { bytes = fields[1], dtype = dtypes.by_number(fields[2]), shape = shape }
end

--- A module's __device__ and __constant__ variables, each as a buffer. Assigning copies into one.
---@param unit cush.Unit
---@return table<string, cush.Buffer>
local function globals_of(unit)
  local ids, types, names = core.globals(unit.program), {}, {}
  for name in pairs(ids) do
    if not name:find("^cuda::") then names[#names + 1] = name end -- libcu++ brings constants of its own
  end
  table.sort(names)

  local function get(_, name)
    if not ids[name] then
      args.fail("globals: no __device__ or __constant__ variable is named '%s'%s", name, args.suggest(name, names))
    end
    types[name] = types[name] or probe(unit, ("decltype(%s)"):format(name), "globals")
    local bytes, dtype = core.variable(unit.program, ids[name]), types[name].dtype
    if not dtype then return bytes end
    local shape, rest = { table.unpack(types[name].shape) }, bytes.nbytes // dtype.bytes
    for _, length in ipairs(shape) do rest = rest // length end
    if rest > 1 or #shape == 0 then shape[#shape + 1] = rest end
    return core.view(bytes, 0, shape, dtype.name)
  end

  return setmetatable({}, {
    __index = get,
    __newindex = function(_, name, value) core.hooks.assign(get(nil, name), value, "globals." .. name) end,
    __pairs = function()
      local i = 0
      return function()
        i = i + 1
        return names[i], names[i] and get(nil, names[i])
      end
    end,
    __tostring = function() return "globals: " .. (#names > 0 and table.concat(names, ", ") or "none") end,
  })
end

--- Compiles CUDA source and returns all of its kernels by name. They share `m.globals`, and
--- `m:sizeof("curandState")` gives the size of a type. An instance of a template that `name` did
--- not list, such as m["sum<float>"], is compiled on its own, with variables of its own.
---@param source string
---@param options? cush.CompileOptions
---@return table<string, cush.Kernel>|{globals: table<string, cush.Buffer>, sizeof: fun(self, type: string): integer}
function module.module(source, options)
  local unit = compile_source(source, options, "module")
  local kernels, instances = {}, {}
  for number, signature in ipairs(unit.signatures) do kernels[signature.name] = kernel.new(unit, number) end
  local members = { globals = globals_of(unit) }

  function members.sizeof(self, type_name)
    if self ~= kernels then args.fail('sizeof: call it with a colon, as in m:sizeof("float")') end
    return probe(unit, args.text(type_name, "sizeof: the type"), "sizeof").bytes
  end

  local function look_up(_, name)
    if members[name] or type(name) ~= "string" then return members[name] end
    local number = find(unit, name)
    if number then return kernels[unit.signatures[number].name] end
    if not name:find("<") then fail_to_find(unit, name, "module") end
    if not instances[name] then
      local own = compile.unit({ source = unit.source, flags = unit.flags, instances = { name } }, "module")
      instances[name] = kernel.new(own, find(own, name) --[[@as integer]])
    end
    return instances[name]
  end

  return setmetatable(kernels, {
    noun = "a module",
    __index = look_up,
    __tostring = function() return "module: " .. table.concat(kernel_names(unit), ", ") end,
  })
end

return module
