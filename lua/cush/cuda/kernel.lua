--- A compiled kernel, and its launches.
local args = require("cush.base.args")
local core = require("cush.core")
require("cush.cuda.report")

---@class cush.Kernel
---@field name string
---@field params cush.Param[]
---@field warnings string the compiler's
---@field unit cush.Unit
---@field number integer among the unit's signatures
---@field has_warned? boolean
---@overload fun(options: cush.LaunchOptions): cush.Launch
local Kernel = { __name = "cush.kernel", noun = "a kernel" }
Kernel.__index = Kernel

---@class cush.LaunchOptions
---@field grid? integer|integer[] blocks; also the first entry
---@field block? integer|integer[] threads in a block; also the second entry. By default, any that PTX requires
---@field threads? integer|integer[] threads in all, in place of `grid`
---@field cluster? integer|integer[] blocks in a cluster. By default, the kernel's `__cluster_dims__`
---@field shared? integer bytes of dynamic shared memory
---@field check? "off"|"guard"|"full"
---@field timeout? number seconds
---@field strict? boolean no idiom excuses a race

local kernel = {}

---@param unit cush.Unit
---@param number integer
---@return cush.Kernel
function kernel.new(unit, number)
  local signature = unit.signatures[number]
  local fields = {
    name = signature.name, params = signature.params, warnings = unit.warnings, unit = unit, number = number,
  }
  return setmetatable(fields, Kernel --[[@as metatable]])
end

--- Makes a launch from sizes that are known to be integers.
---@param k cush.Kernel
---@param grid integer[]
---@param block integer[]
---@param shared_bytes integer
---@param more? {check: string?, timeout: number?, strict: boolean?, cluster: integer[]?}
---@return cush.Launch
function kernel.launch(k, grid, block, shared_bytes, more)
  more = more or {}
  local launch, unchecked = core.launch(k, k.unit.program, k.number, grid, block, shared_bytes, more.check,
    more.timeout, more.strict, more.cluster)
  if unchecked and not k.has_warned then
    io.stderr:write(("warning: the guard cannot check %s in %s, which runs as it is\n"):format(unchecked, k.name))
    k.has_warned = true
  end
  return launch
end

local AXES = { "x", "y", "z" }
local LIMITS = {
  grid = { 2147483647, 65535, 65535 }, block = { 1024, 1024, 64 }, cluster = { 16, 16, 16 }, threads = {},
}

--- Rounding a grid down would leave elements out.
---@param size any
---@param subject string
---@param option string
local function refuse_fraction(size, subject, option)
  if option == "grid" and math.type(size) == "float" and size > 0 and size % 1 > 0 then
    args.fail("%s must be an integer; got %s (a grid must round up, here to %d: write (n + block - 1) // block, "
      .. "or give {threads = n})", subject, size, math.ceil(size))
  end
end

--- A number, {x, y, z} or {x = , y = , z = }. Returns three sizes, and how many were given.
---@param value any
---@param k cush.Kernel
---@param option "grid"|"block"|"threads"|"cluster"
---@return integer[] sizes
---@return integer axes
local function sizes(value, k, option)
  local subject = k.name .. ": " .. option
  local least, limits = option == "threads" and 0 or 1, LIMITS[option]
  refuse_fraction(value, subject, option)
  if type(value) ~= "table" then return { args.integer(value, subject, least, limits[1]), 1, 1 }, 1 end
  args.options(value, subject, AXES, 3)
  local result, axes = {}, 0
  for i, axis in ipairs(AXES) do
    local size = value[i]
    if size == nil then size = value[axis] end
    if size ~= nil then axes = i end
    refuse_fraction(size, subject .. "." .. axis, option)
    result[i] = args.integer_or(size, 1, subject .. "." .. axis, least, limits[i])
  end
  if axes == 0 then args.fail("%s must be a number or {x, y, z}; got an empty table", subject) end
  return result, axes
end

--- The sizes of the grid and of the block, however the options give them.
---@param k cush.Kernel
---@param options table
---@param cluster? integer[] a grid that follows from `threads` is rounded up to these
---@return integer[] grid
---@return integer[] block
local function shape_of(k, options, cluster)
  local grid, block = options.grid, options.block
  if options[1] ~= nil and grid ~= nil or options[2] ~= nil and block ~= nil then
    args.fail("%s: the grid or the block is given twice, by position and by name", k.name)
  end
  if grid == nil then grid = options[1] end
  if block == nil then block = options[2] end
  if block == nil then block = k.unit.signatures[k.number].block end
  if options.threads == nil then
    if block == nil then
      args.fail("%s: a launch needs a block, as in k{grid = 1, block = 256}, "
        .. "or a number of threads, as in k{threads = n}", k.name)
    end
    return sizes(grid == nil and 1 or grid, k, "grid"), (sizes(block, k, "block"))
  end

  if grid ~= nil then args.fail("%s: give either grid or threads, not both", k.name) end
  local threads, axes = sizes(options.threads, k, "threads")
  if block == nil then block = axes == 1 and 256 or { 16, 16 } end
  grid, block = {}, sizes(block, k, "block")
  for i, axis in ipairs(AXES) do
    local subject = ("%s: the grid for these threads, along %s,"):format(k.name, axis)
    local unit = cluster and cluster[i] or 1
    grid[i] = args.integer(((threads[i] - 1) // (block[i] * unit) + 1) * unit, subject, 0, LIMITS.grid[i])
  end
  return grid, block
end

local OPTIONS = { "grid", "block", "threads", "cluster", "shared", "check", "timeout", "strict" }
--- Other names for the options, in lower case and without underscores.
local MEANT = {
  blocks = "grid", nblocks = "grid", numblocks = "grid", blockspergrid = "grid", griddim = "grid", gridsize = "grid",
  blockdim = "block", blocksize = "block", threadsperblock = "block",
}
local CHECKS = { "off", "guard", "full" }

--- Returns a launch, which runs the kernel when it is called with the kernel's arguments.
---
---     k = gpu.kernel("__global__ void count(int *total) { atomicAdd(total, 1); }")
---     total = gpu.zeros(1, "i32")
---     k{grid = 3, block = 32}(total)
---     total[0]  --> 96
---@param options cush.LaunchOptions
---@param ... any
---@return cush.Launch
function Kernel:__call(options, ...)
  if not args.is_plain_table(options) or select("#", ...) > 0 then
    args.fail("%s: give the launch's shape first, "
      .. "as in k{grid = 1, block = 256}(arguments) or k{threads = n}(arguments)", self.name)
  end
  for key in pairs(options) do
    local meant = type(key) == "string" and MEANT[key:lower():gsub("_", "")]
    if meant then
      args.fail("%s: unknown option '%s' (did you mean '%s'?); `grid` counts blocks, and `block` the threads in one",
        self.name, key, meant)
    end
  end
  args.options(options, self.name, OPTIONS, 2)
  local cluster = options.cluster ~= nil and sizes(options.cluster, self, "cluster") or nil
  local grid, block = shape_of(self, options, cluster or self.unit.signatures[self.number].cluster)
  local timeout = options.timeout
  if timeout ~= nil and not (type(timeout) == "number" and timeout > 0) then
    args.fail("%s: timeout must be a number of seconds above 0; got %s", self.name, args.describe(timeout))
  end
  local shared = args.integer_or(options.shared, 0, self.name .. ": shared", 0)
  local check = options.check ~= nil and args.choice(options.check, self.name .. ": check", CHECKS) or nil
  args.flag(options.strict, self.name .. ": strict")
  return kernel.launch(self, grid, block, shared,
    { check = check, timeout = timeout, strict = options.strict, cluster = cluster })
end

--- Fails unless a method was called on a kernel.
---@param self any
---@param method string
function kernel.check_self(self, method)
  if getmetatable(self) ~= Kernel then args.fail("%s: call it with a colon, as in k:%s()", method, method) end
end

--- Returns the PTX of the kernel's source: as compiled, or with `guarded` as the guard rewrites it.
---@param options? {guarded: boolean?}
---@return string
function Kernel:ptx(options)
  kernel.check_self(self, "ptx")
  return core.ptx(self.unit.program, args.options(options, "ptx", { "guarded" }).guarded)
end

--- Returns what the kernel takes when it runs unguarded: `registers`, `spill_bytes` and
--- `local_bytes` for each thread, the `shared_bytes` that it declares, and `max_threads` in a block.
---
---     local k = gpu.kernel"__global__ void __launch_bounds__(128) small() {}"
---     k:resources().max_threads  --> 128
---@return cush.Resources
function Kernel:resources()
  kernel.check_self(self, "resources")
  return core.resources(self.unit.program, self.number)
end

---@return string
function Kernel:__tostring()
  local params = {}
  for i, param in ipairs(self.params) do
    params[i] = param.declaration
    if params[i] == "" then params[i] = param.dtype or param.kind end
  end
  return ("kernel %s(%s)"):format(self.name, table.concat(params, ", "))
end

--- A kernel with its shape. Calling it runs the kernel, and raises the report if that holds an
--- error; the kernel's valid writes stay.
---@class cush.Launch
---@field kernel cush.Kernel
---@field grid integer[]
---@field block integer[]
---@field cluster? integer[]
---@field shared integer bytes
---@overload fun(...: any)
local Launch = {}

--- Runs the launch under every checker and returns the report, warnings included. The arguments
--- stay as they were, and the kernel prints nothing.
---
---     k = gpu.kernel("__global__ void clash(int *out) { *out = threadIdx.x; }")
---     k{1, 2}:check(gpu.zeros(1, "i32")).findings[1].kind  --> race
---@param ... any the kernel's arguments
---@return cush.Report
function Launch:check(...) return core.check(self, ...) end

--- The methods of kernels and of launches, to which the modules of tools add.
kernel.Kernel, kernel.Launch = Kernel, Launch

core.Launch.__index = function(launch, key) return Launch[key] or core.describe_launch(launch)[key] end

core.Launch.__tostring = function(launch)
  local about = core.describe_launch(launch)
  local shape = ("grid {%s}, block {%s}"):format(table.concat(about.grid, ", "), table.concat(about.block, ", "))
  if about.cluster then shape = ("%s, cluster {%s}"):format(shape, table.concat(about.cluster, ", ")) end
  if about.shared > 0 then shape = ("%s, %d bytes shared"):format(shape, about.shared) end
  return ("launch of %s: %s; call it with the arguments"):format(about.kernel.name, shape)
end

return kernel
