--- Counts elements into bins.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local reduce = require("cush.reduce")

local histogram = {}

--- Up to this many bins are counted in shared memory.
local PRIVATE_BINS = 8192
local MAX_BINS, BLOCKS, LEAST_PER_BLOCK = 1 << 30, 8192, 1 << 14

---@param b cush.Buffer
---@param options table
---@return number low
---@return number high
local function range_of(b, options)
  local element, low, high = dtypes.of(b), options.low, options.high
  if low ~= nil then low = args.finite(low, "histogram: low") end
  if high ~= nil then high = args.finite(high, "histogram: high") end
  if element.bytes == 1 then
    local least = element.kind == "i" and -128 or 0
    low, high = low or least, high or least + 256
  elseif b.count == 0 then
    low, high = low or math.min(high or 0, 0), high or math.max(low or 1, 1)
  end
  local function found(extreme)
    local value = extreme(b) + 0.0
    if value - value ~= 0 then
      args.fail("histogram: the buffer holds NaN or an infinity, so give the range as {low = , high = }")
    end
    return element.name == "u64" and value % 2 ^ 64 or value
  end
  low, high = (low or found(reduce.min)) + 0.0, (high or found(reduce.max)) + 0.0
  if high < low then args.fail("histogram: high must not be below low; got low = %s, high = %s", low, high) end
  if low == high then low, high = low - 0.5, high + 0.5 end
  args.finite(high - low, "histogram: high - low")
  return low, high
end

--- The bits of a significand, and the exponent of the least step.
local PRECISIONS = { f16 = { 11, -24 }, bf16 = { 8, -133 }, f32 = { 24, -149 } }

--- Whether several edges would round to one value of the dtype.
---@param dtype string
---@param low number
---@param high number
---@param step number
---@return boolean
local function is_too_coarse(dtype, low, high, step)
  local precision = PRECISIONS[dtype]
  if not precision then return false end
  local exponent = math.floor(math.log(math.max(-low, high), 2))
  return step < 2.0 ^ math.max(exponent - precision[1] + 1, precision[2])
end

--- Where NumPy takes the range from the elements, it works out the edges in their own type. Returns its step.
---@param dtype string
---@param low number
---@param high number
---@param bins integer
---@return number?
local function narrow_step(dtype, low, high, bins)
  local function rounded(value) return value and select(2, core.encode(value, dtype)) end
  if dtype ~= "f32" and dtype ~= "f16" or bins > 1 << PRECISIONS[dtype][1] then return nil end
  local width = rounded(rounded(high) - rounded(low))
  local step = type(width) == "number" and width < math.huge and rounded(width / bins)
  return step and step > 0 and step or nil
end

--- The range of each result's bins, for its plot. It is reached through the metatable, so `gpu` does not get it.
---@type table<cush.Buffer, {low: number, high: number}>
local bins_of = setmetatable({}, { __mode = "k" })

--- Returns how many elements fall in each of some equal bins, as i64. A bin holds its lower edge,
--- and the last holds `high` too. By default the bins run from the least element to the greatest,
--- but 8-bit buffers are binned over their whole range.
---
---     gpu.histogram({1, 2, 2, 3, 9}, 4, {low = 0, high = 4})  --> i64[4] 0 1 2 1
---@param b cush.Buffer|table|string
---@param bins? integer 10 by default, or 256 for an 8-bit buffer
---@param options? {low: number?, high: number?}
---@return cush.Buffer
function histogram.histogram(b, bins, options)
  b = args.buffer(b, "histogram: the buffer")
  local element = dtypes.of(b)
  bins = args.integer_or(bins, element.bytes == 1 and 256 or 10, "histogram: bins", 1, MAX_BINS)
  options = args.options(options, "histogram", { "low", "high" })
  local low, high = range_of(b, options)
  local step = (high - low) / bins
  if low + step == low or high - step == high or 1 / step == math.huge then
    args.fail("histogram: %d bins from %.17g to %.17g are too narrow for doubles to tell apart", bins, low, high)
  end
  local widened <close> = is_too_coarse(b.dtype, low, high, step) and buffer.astype(b, "f64") or nil
  b, element = widened or b, dtypes.of(widened or b)
  local own_step = not (options.low or options.high) and narrow_step(b.dtype, low, high, bins)
  local slots = element.bytes == 1 and 256 or bins <= PRIVATE_BINS and bins or 0
  local copies = slots == 0 and 0 or slots <= 256 and 16 or slots <= 1024 and 4 or 1
  local per_block = (b.count // BLOCKS // LEAST_PER_BLOCK + 1) * LEAST_PER_BLOCK
  local counts = buffer.fill(core.empty({ bins }, "i64"), 0)
  local k = builtin.kernel("histogram.cu", "histogram", { element, copies, own_step and true or false })
  local launch = builtin.cover(k, b.count, per_block, nil, 4 * slots * copies)
  launch(counts, b, b.count, per_block, bins, low, high, own_step or step)
  bins_of[counts] = { low = low, high = high }
  return counts
end

return setmetatable(histogram, { __index = { bins_of = bins_of } })
