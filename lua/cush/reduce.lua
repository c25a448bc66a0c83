--- Reductions, of a whole buffer or along an axis.
local args = require("cush.base.args")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local unwritten = require("cush.base.unwritten")

local reduce = {}

--- A pass is split until it has about this many threads, unless that leaves them too little each.
local ROW_THREADS, COLUMN_THREADS, LEAST_READS = 1 << 21, 1 << 18, 16
--- No reduction's partial result is larger.
local PARTIAL_BYTES = 16

--- One pass over outer x length x inner elements.
---@class cush.Pass
---@field kernel string
---@field width integer the kernel's last template parameter
---@field parts integer what is left of the length
---@field threads integer

---@param rows integer
---@param length integer
---@param per_read integer elements
---@return cush.Pass
local function plan_rows(rows, length, per_read)
  local reads = length // per_read
  local lanes = reads >= 1024 and 256 or reads >= 64 and 32 or reads >= 8 and 4 or 1
  local parts = math.max(math.min(ROW_THREADS // (rows * lanes), reads // (lanes * LEAST_READS)), 1)
  return { kernel = "reduce_rows", width = lanes, parts = parts, threads = rows * parts * lanes }
end

---@param columns integer of all slabs
---@param length integer
---@param per_read integer elements
---@return cush.Pass
local function plan_columns(columns, length, per_read)
  local threads = columns // per_read
  local parts = math.max(math.min((COLUMN_THREADS + threads - 1) // threads, length // LEAST_READS), 1)
  return { kernel = "reduce_columns", width = per_read, parts = parts, threads = threads * parts }
end

---@param out cush.Buffer outer x inner, and not empty
---@param b cush.Buffer
---@param reduction string its C++ type
---@param length integer
---@param inner integer
local function run(out, b, reduction, length, inner)
  local element, outer, left, from = dtypes.of(b), out.count // inner, length, b
  repeat
    local per_read = from == b and 16 // element.bytes or 1
    if inner > 1 and (inner % per_read ~= 0 or b.address % 16 ~= 0) then per_read = 1 end
    local pass = inner == 1 and plan_rows(outer, left, per_read) or plan_columns(out.count, left, per_read)
    if from ~= b and inner == 1 then pass.parts, pass.threads = 1, outer * pass.width end
    local to = pass.parts == 1 and out or core.empty({ out.count * pass.parts * PARTIAL_BYTES }, "u8")
    local k = builtin.kernel("reduce.cu", pass.kernel,
      { reduction, from == b and element or reduction, to == out and dtypes.of(out) or reduction, pass.width })
    if inner == 1 then
      builtin.cover(k, pass.threads)(to, from, outer, left, pass.parts, length)
    else
      builtin.cover(k, pass.threads)(to, from, outer, left, inner, pass.parts, length)
    end
    if from ~= b then core.free(from) end
    from, left = to, pass.parts
  until to == out
end

---@class cush.ReduceOptions
---@field axis? integer from 0; a negative one counts from the end. With none, the result is a number
---@field keepdims? boolean the axis stays, with a length of 1, so that the result broadcasts

local OPTIONS = { "axis", "keepdims" }

--- For each reduction: its struct in kernels/reduce.cu, and its result for an element type.
---@type table<string, {struct: string, result: (fun(element: cush.Dtype): cush.Dtype), adds: boolean?}>
local REDUCTIONS = {
  sum = { struct = "Sum", result = function(e) return e.kind == "f" and e or dtypes.sized(e.kind, 8) end, adds = true },
  mean = { struct = "Mean", result = function(e) return e.kind == "f" and e or dtypes.of("f64") end, adds = true },
  min = { struct = "Min", result = function(e) return e end },
  max = { struct = "Max", result = function(e) return e end },
  argmin = { struct = "ArgMin", result = function() return dtypes.of("i64") end },
  argmax = { struct = "ArgMax", result = function() return dtypes.of("i64") end },
}

---@param name string
---@param b any
---@param options any
---@return any
local function apply(name, b, options)
  b, options = args.buffer(b, name .. ": the buffer"), args.options(options, name, OPTIONS)
  local about, element, shape, length, inner = REDUCTIONS[name], dtypes.of(b), b.shape, b.count, 1
  local result, keeps_axes = about.result(element), args.flag(options.keepdims, name .. ": keepdims")
  if options.axis ~= nil then
    local axis = args.index(options.axis, name .. ": axis", #shape, "axes") + 1
    for i = axis + 1, #shape do inner = inner * shape[i] end
    length, shape[axis] = shape[axis], 1
    if not keeps_axes and #shape > 1 then table.remove(shape, axis) end
  else
    for i = 1, #shape do shape[i] = 1 end
  end
  local is_number = options.axis == nil and not keeps_axes
  if is_number and result.kind == "f" and about.adds then result = dtypes.of("f64") end
  if length == 0 and not about.adds then
    args.fail("%s: the %s is empty", name, options.axis and "axis" or "buffer")
  end
  unwritten.heed(b, name)
  local out = core.empty(is_number and { 1 } or shape, result.name)
  if out.count > 0 then run(out, b, ("%s<%s, %s>"):format(about.struct, element.ctype, result.ctype), length, inner) end
  if not is_number then return out end
  local number = out[0]
  core.free(out)
  return number
end

--- Returns the sum. Integers are added in 64 bits, and floats as doubles.
---
---     gpu.sum({{1, 2}, {3, 4}})  --> 10
---     gpu.sum({{1, 2}, {3, 4}}, {axis = 0})  --> i64[2] 4 6
---@param b cush.Buffer|table|string
---@param options? cush.ReduceOptions
---@return number|cush.Buffer
function reduce.sum(b, options) return apply("sum", b, options) end

--- Returns the mean, which is NaN if there are no elements.
---
---     gpu.mean({1, 2, 3, 4})  --> 2.5
---@param b cush.Buffer|table|string
---@param options? cush.ReduceOptions
---@return number|cush.Buffer
function reduce.mean(b, options) return apply("mean", b, options) end

--- Returns the least element, or NaN if there is one.
---
---     gpu.min({3, 1, 2})  --> 1
---@param b cush.Buffer|table|string
---@param options? cush.ReduceOptions
---@return number|cush.Buffer
function reduce.min(b, options) return apply("min", b, options) end

--- Returns the greatest element, or NaN if there is one.
---
---     gpu.max({{1, 5}, {7, 4}}, {axis = 1})  --> i32[2] 5 7
---@param b cush.Buffer|table|string
---@param options? cush.ReduceOptions
---@return number|cush.Buffer
function reduce.max(b, options) return apply("max", b, options) end

--- Returns the index of the first least element or NaN: along the axis, or among all the elements.
---
---     gpu.argmin({3, 1, 1})  --> 1
---@param b cush.Buffer|table|string
---@param options? cush.ReduceOptions
---@return integer|cush.Buffer
function reduce.argmin(b, options) return apply("argmin", b, options) end

--- Returns the index of the first greatest element or NaN: along the axis, or among all the elements.
---
---     gpu.argmax({3, 1, 3})  --> 0
---@param b cush.Buffer|table|string
---@param options? cush.ReduceOptions
---@return integer|cush.Buffer
function reduce.argmax(b, options) return apply("argmax", b, options) end

return reduce
