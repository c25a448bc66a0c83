--- The variables and types of a compiled source.
local args = require("cush.base.args")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local variables = {}

--- These bring constants of their own.
local LIBRARIES = { cuda = true, cub = true, thrust = true }

--- Compiles the source again with a variable that describes a type (kernels/cush/probe.cuh).
---@param unit cush.Unit
---@param type_name string
---@param operation string
---@return {dtype: cush.Dtype?, bytes: integer, shape: integer[]}
function variables.probe(unit, type_name, operation)
  local source = ('%s\n__device__ cush_type<\n#line 1 "/cush/type"\n%s\n> cush_probe_type;\n')
    :format(unit.source, type_name)
  local job = { source = source, flags = unit.flags, instances = {}, is_file = unit.is_file }
  job.route, job.is_draft = unit.route, true
  local probed = compile.unit(job, operation)
  local fields = { ("<I8I8I8I8I8I8I8I8"):unpack(core.constant(probed.program, "cush_probe_type") .. ("\0"):rep(64)) }
  local shape = {}
  for i = 3, 8 do shape[#shape + 1] = fields[i] > 0 and fields[i] or nil end
  return { bytes = fields[1], dtype = dtypes.by_number(fields[2]), shape = shape }
end

--- A module's __device__ and __constant__ variables, each as a buffer. Assigning copies into one.
---@param unit cush.Unit
---@return table<string, cush.Buffer>
function variables.of(unit)
  local ids, declared = core.globals(unit.program)
  local types, names = {}, {}
  for name in pairs(ids) do
    names[#names + 1] = not LIBRARIES[name:match("^(%l+)::")] and name or nil
  end
  table.sort(names)

  local function get(_, name)
    if not ids[name] then
      args.fail("globals: no __device__ or __constant__ variable is named '%s'%s", name, args.suggest(name, names))
    end
    types[name] = types[name] or unit.is_ptx and { dtype = dtypes.of(declared[name] or "u8"), shape = {} }
      or variables.probe(unit, ("decltype((%s))"):format(name), "globals")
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

return variables
