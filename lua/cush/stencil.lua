--- Sliding windows along one axis.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local stencil = {}

local OPTIONS = { "radius", "weights", "op", "edge", "axis", "dtype" }
local OPS = { "sum", "mean", "min", "max" }
local OP_TYPES = {
  sum = "Sum<%s, false>", mean = "Sum<%s, true>", min = "Extreme<%s, false>", max = "Extreme<%s, true>",
}
local EDGES = { "valid", "zero", "clamp", "wrap", "reflect" } -- in the order of kernels/cush/window.cuh
local MAX_RADIUS = 1 << 60

--- The widest windows for the kernels `narrow` and `tiled`, and the shortest line for a block.
local NARROW_WIDTH, NARROW_WEIGHTS, TILED_WIDTH, LONG_LINE = 9, 33, 4097, 512
local WIDE_TILE, VAST_TILE, CHUNK_ITEMS = 4096, 2048, 8

--- One call, once its options are settled.
---@class cush.Window
---@field input cush.Buffer
---@field out cush.Buffer
---@field op string C++ for the operation
---@field total cush.Dtype in which it combines
---@field width integer
---@field lines integer
---@field length integer
---@field stride integer
---@field outputs integer
---@field geometry string a packed cush::Geometry
---@field weights? cush.Buffer
---@field divisor number

--- The dtype of the result when none is named, and the one in which a window is combined.
---@param element cush.Dtype
---@param op string
---@param weights? cush.Dtype
---@param chosen? cush.Dtype
---@param width integer
---@return cush.Dtype result
---@return cush.Dtype total
local function types_for(element, op, weights, chosen, width)
  local function at_least_32_bits(dtype) return dtypes.sized(dtype.kind, math.max(dtype.bytes, 4)) end
  if op == "min" or op == "max" then
    if element.kind == "f" then return chosen or element, at_least_32_bits(element) end
    return chosen or element, dtypes.sized(element.kind, element.bytes)
  end
  local natural = weights and dtypes.promote(element, weights) or element
  local total, f64 = at_least_32_bits(natural), dtypes.of("f64")
  if natural.kind == "f" then return chosen or natural, chosen == f64 and f64 or total end
  local result = chosen or (op == "mean" and f64 or total)
  if result.kind == "f" or op == "mean" then
    -- The sum must not wrap before it is divided or converted.
    if not weights and natural.bytes < 4 and width < 1 << (31 - 8 * natural.bytes) then return result, total end
    if natural.bytes < 8 and width < 1 << 31 then return result, dtypes.of("i64") end
    return result, f64
  end
  return result, dtypes.sized(total.kind, math.max(total.bytes, result.bytes))
end

--- The weights as f64 or i64, the dtype that they count as, and their sum. Those of a table take
--- the input's dtype where they can, as Python's numbers do in NumPy.
---@param given any
---@param element cush.Dtype
---@return cush.Buffer weights
---@return cush.Dtype dtype
---@return number sum
local function read_weights(given, element)
  local subject, is_table = "stencil: weights", args.is_plain_table(given)
  local weights = args.buffer_of_axes(is_table and core.from_table(given, "f64", subject) or given, subject, 1)
  if #weights % 2 == 0 then
    args.fail("%s must be odd in number, so that one is the centre; got %d", subject, #weights)
  end
  local sum, is_whole, least, greatest = 0.0, true, 0, 0
  for _, weight in ipairs(is_table and given or core.to_table(weights)) do
    sum, is_whole = sum + weight, is_whole and math.type(weight) == "integer"
    least, greatest = math.min(least, weight), math.max(greatest, weight)
  end
  if not is_table then return weights, dtypes.of(weights), sum end
  if element.kind == "f" then return weights, element, sum end
  if not is_whole then return weights, dtypes.of("f32"), sum end
  weights = core.from_table(given, "i64", subject)
  if least < -(1 << 31) or greatest >= 1 << 31 then return weights, dtypes.of("i64"), sum end
  return weights, least < 0 and dtypes.of("i8") or element, sum
end

---@param w cush.Window
---@param name string
---@param ... any the template's parameters after the types
---@return cush.Kernel
local function kernel_for(w, name, ...)
  return builtin.kernel("stencil.cu", name, { dtypes.of(w.input), dtypes.of(w.out), w.op, ... })
end

---@param w cush.Window
local function run_narrow(w)
  local rounds = w.lines == 1 and w.width <= NARROW_WIDTH and 2 or 1
  local k = kernel_for(w, "narrow", w.width, w.weights ~= nil, rounds)
  local launch = builtin.cover(k, w.out.count, builtin.per_block(dtypes.of(w.out), rounds))
  launch(w.out, w.input, w.geometry, w.weights, w.divisor)
end

---@param w cush.Window
local function run_tiled(w)
  local per_vector = 16 // dtypes.of(w.out).bytes
  local rounds = 16 // per_vector
  local threads = w.width > 1537 and 512 or 256
  if w.width <= 257 and w.outputs < 4096 then threads = 64 end
  local tile = threads * rounds * per_vector
  local outputs = (tile - (w.width - 1) - per_vector) // (8 * per_vector) * (8 * per_vector)
  local total_bytes = w.total.bytes
  if total_bytes < 4 and w.out.dtype == w.input.dtype then
    w.op, total_bytes, outputs = w.op:gsub("^Extreme", "Paired"), 4, 2 * outputs
  end
  local tiles = (w.outputs + per_vector - 2) // outputs + 1
  local k = kernel_for(w, "tiled", w.width, threads, rounds)
  builtin.cover(k, w.lines * tiles, 1, threads, tile * total_bytes)(w.out, w.input, w.geometry, tiles)
end

---@param w cush.Window
local function run_wide(w)
  local per_vector = 16 // dtypes.of(w.out).bytes
  local tiles = (w.width - 1) // WIDE_TILE + (w.outputs + per_vector - 2) // WIDE_TILE + 1
  local posts <close> = buffer.fill(core.empty({ w.lines * tiles, 3, (w.total.bytes + 3) // 4 }, "u64"), 0)
  local k = kernel_for(w, "wide", WIDE_TILE // 256 // per_vector)
  builtin.cover(k, w.lines * tiles, 1)(w.out, w.input, w.geometry, tiles, posts)
end

---@param w cush.Window
local function run_vast(w)
  local totals <close> = core.empty({ w.lines * (w.length // VAST_TILE) }, w.total.name)
  local k = builtin.kernel("stencil.cu", "tile_totals", { dtypes.of(w.input), w.op })
  builtin.cover(k, #totals, 1)(totals, w.input, w.geometry)
  local tiles = (w.outputs - 1) // VAST_TILE + 1
  builtin.cover(kernel_for(w, "vast"), w.lines * tiles, 1)(w.out, w.input, w.geometry, tiles, totals)
end

---@param w cush.Window
local function run_chunks(w)
  local items = w.weights and CHUNK_ITEMS or math.min(w.width, CHUNK_ITEMS)
  local threads = w.lines * w.stride * ((w.outputs - 1) // items + 1)
  if w.weights then
    builtin.cover(kernel_for(w, "weighted", items), threads)(w.out, w.input, w.geometry, w.weights, w.divisor)
  else
    builtin.cover(kernel_for(w, "strided", items), threads)(w.out, w.input, w.geometry)
  end
end

---@param w cush.Window
---@return fun(w: cush.Window)
local function choose_kernel(w)
  if w.stride > 1 or w.lines > 1 and w.length < LONG_LINE then return run_chunks end
  if w.weights then return w.width <= NARROW_WEIGHTS and run_narrow or run_chunks end
  if w.width <= math.max(NARROW_WIDTH, 16 // dtypes.of(w.out).bytes) then return run_narrow end
  return w.width <= TILED_WIDTH and run_tiled or w.width <= 2 * w.length and run_wide or run_vast
end

---@class cush.StencilOptions
---@field radius? integer a window has 2 x radius + 1 elements
---@field weights? number[]|cush.Buffer odd in number, and not flipped
---@field op? "sum"|"mean"|"min"|"max"
---@field edge? "valid"|"zero"|"clamp"|"wrap"|"reflect" with `valid`, the result is 2 x radius shorter
---@field axis? integer the last by default
---@field dtype? string of the result

--- Combines the window around each element.
---
---     gpu.stencil({1, 2, 3, 4, 5}, {radius = 1})  --> i32[3] 6 9 12
---@param b cush.Buffer|table|string
---@param options cush.StencilOptions
---@return cush.Buffer
function stencil.stencil(b, options)
  b = args.buffer(b, "stencil: the buffer")
  options = args.options(options, "stencil", OPTIONS)
  local op = args.choice(options.op, "stencil: op", OPS)
  local edge, edge_number = args.choice(options.edge, "stencil: edge", EDGES)
  local shape, element = b.shape, dtypes.of(b)
  local axis = args.index(options.axis == nil and -1 or options.axis, "stencil: axis", #shape, "axes") + 1
  if (options.radius == nil) == (options.weights == nil) then
    args.fail("stencil: give either radius or weights, as in {radius = 3} or {weights = {1, 2, 1}}")
  end

  local weights, weights_dtype, divisor
  if options.weights ~= nil then
    if op == "min" or op == "max" then args.fail("stencil: weights go with op sum or mean, not %s", op) end
    weights, weights_dtype, divisor = read_weights(options.weights, element)
    if op == "mean" and divisor == 0 then args.fail("stencil: the weights of a mean must not add up to 0") end
  end
  local radius = weights and #weights // 2 or args.integer(options.radius, "stencil: radius", 0, MAX_RADIUS)
  local width, length = 2 * radius + 1, shape[axis]
  local chosen = options.dtype ~= nil and dtypes.check(options.dtype, "stencil: dtype") or nil
  local result, total = types_for(element, op, weights_dtype, chosen, width)
  shape[axis] = edge == "valid" and math.max(length - 2 * radius, 0) or length
  local out = core.empty(shape, result.name)
  if out.count == 0 then return out end

  local stride = 1
  for later = axis + 1, #shape do stride = stride * shape[later] end
  local lines = b.count // length // stride
  local converted <close> = weights and buffer.astype(weights, total.name)
  local start = edge == "valid" and 0 or -radius
  local window = {
    input = b, out = out, total = total, width = width, weights = converted, divisor = divisor or width,
    lines = lines, length = length, stride = stride, outputs = shape[axis],
    op = OP_TYPES[op]:format(total.ctype),
    geometry = ("<jjjjjjj"):pack(lines, length, stride, shape[axis], start, width, edge_number - 1),
  }
  choose_kernel(window)(window)
  return out
end

return stencil
