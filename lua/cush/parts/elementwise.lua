--- Runs a function over operands that broadcast, in one kernel (kernels/map.cu, kernels/filter.cu).
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local expression = require("cush.parts.expression")
local unwritten = require("cush.base.unwritten")

local elementwise = {}

---@class cush.Operand
---@field value cush.Buffer|cush.Words|number
---@field name string for messages
---@field scalar? cush.Dtype the type that a number is passed as

---@param operand cush.Operand
---@return integer[]
local function shape_of(operand) return operand.scalar and {} or operand.value.shape or { #operand.value } end

--- The shape that all of these broadcast to.
---@param operands cush.Operand[]
---@return integer[]? shape
---@return string? reason why there is none
function elementwise.shape(operands)
  local reversed, owners = {}, {}
  for _, operand in ipairs(operands) do
    local shape = shape_of(operand)
    for i = 1, #shape do
      local length, known = shape[#shape + 1 - i], reversed[i] or 1
      if known == 1 then
        reversed[i], owners[i] = length, operand
      elseif length ~= known and length ~= 1 then
        return nil, ("the shapes do not broadcast: %s is {%s}, and %s is {%s}"):format(owners[i].name,
          table.concat(shape_of(owners[i]), ", "), operand.name, table.concat(shape, ", "))
      end
    end
  end
  local shape = {}
  for i, length in ipairs(reversed) do shape[#reversed + 1 - i] = length end
  return shape
end

--- 2^64 / divisor, rounded up. Multiplying by it divides any number below 2^32 exactly.
---@param divisor integer 2 or more
---@return integer
local function reciprocal(divisor)
  local quotient = math.maxinteger // divisor * 2
  return quotient + (math.ult(-1 - quotient * divisor, divisor) and 1 or 2)
end

--- Packs a Layout. Neighbouring axes merge where the operand runs along both, or along neither.
---@param b cush.Buffer
---@param shape integer[]
---@return string layout
---@return integer axes
local function layout_of(b, shape)
  local own, axes, stride = b.shape, {}, 1
  for i = 0, #shape - 1 do
    local length, is_repeated, last = shape[#shape - i], (own[#own - i] or 1) == 1, axes[#axes]
    if last and (last.stride == 0) == is_repeated then
      last.length = last.length * length
    elseif length > 1 then
      axes[#axes + 1] = { length = length, stride = is_repeated and 0 or stride }
    end
    if not is_repeated then stride = stride * length end
  end
  local packed = { ("<i8"):pack(b.count) }
  for i, axis in ipairs(axes) do
    packed[i + 1] = ("<i8i8i8"):pack(axis.length, reciprocal(axis.length), axis.stride)
  end
  return table.concat(packed), #axes
end

local KERNEL = [[
template <int>
__global__ void __launch_bounds__(256) %s(%s *__restrict__ out, i64 count, %s) {
  elementwise<%d>(out, count, %s{}, %s);
}
]]

local KEEPING_KERNEL = [[

template <int>
__global__ void __launch_bounds__(256, 4)
%s(%s *__restrict__ out, i64 count, i64 room, u64 *totals, i64 spacing, %s) {
  keep<%d, %d, %d>(out, count, room, totals, spacing, %s{}, %s);
}
]]

--- A C++ function object, which takes an element of each operand and the index.
---@class cush.Definition
---@field type string
---@field result string the C++ type that is stored
---@field source? string defines the type
---@field is_guarded? boolean

---@class cush.Function
---@field operation string names the kernel
---@field subject? string starts a message, in place of the operation
---@field key string with the operands' types, tells it from every other
---@field define fun(): cush.Definition is called only when there is no kernel yet

--- C++ for each way of passing an operand: the kernel's parameters, and what makes an operand of
--- them. $T is its element type, $P its name, and $N its number of axes or its place among the words.
local PASSING = {
  scalar = { "$T $P", "Scalar<$T>{$P}" },
  dense = { "const $T *__restrict__ $P", "Dense<$T>{$P, count}" },
  broadcast = { "const $T *__restrict__ $P, Layout<$N> $P_layout", "Broadcast<$T, $N, false>{$P, $P_layout}" },
  huge = { "const $T *__restrict__ $P, Layout<$N> $P_layout", "Broadcast<$T, $N, true>{$P, $P_layout}" },
  words = { "Words $P", "WordOperand{$P, record, $N}" },
  word = { "Words $P", "OneWord{{$P, record, $N}}" },
}
local MAX_WORD_LISTS = 15

--- Returns the kernel's arguments for the operands, and three entries of `forms` for each: its way
--- of passing, its dtype and its number.
---@param operands cush.Operand[]
---@param shape integer[]
---@param count integer
---@param operation string
---@return any[] arguments
---@return (string|integer)[] forms
---@return cush.Indexed[] word_lists
local function arrange(operands, shape, count, operation)
  local arguments, forms, word_lists = {}, {}, {}
  for i, operand in ipairs(operands) do
    local value, way, dtype, number = operand.value, "dense", "char", 0
    arguments[#arguments + 1] = value
    if operand.scalar then
      way, dtype = "scalar", operand.scalar.name
    elseif args.is_buffer(value) then
      dtype = value.dtype
      if value.count ~= count and count > 0 then
        way = count > 1 << 32 and "huge" or "broadcast"
        arguments[#arguments + 1], number = layout_of(value --[[@as cush.Buffer]], shape)
      end
    elseif #value ~= count and #value ~= 1 then
      args.fail("%s: %s has %d words, but the result has %d elements", operation, operand.name, #value, count)
    else
      way = #value == count and "words" or "word"
      number = args.integer(#word_lists + 1, operation .. ": the word lists", 1, MAX_WORD_LISTS) - 1
      word_lists[number + 1] = { name = operand.name, items = value }
    end
    forms[3 * i - 2], forms[3 * i - 1], forms[3 * i] = way, dtype, number
  end
  return arguments, forms, word_lists
end

---@class cush.ElementwiseKernel: cush.Kernel
---@field per_block integer elements

---@param f cush.Function
---@param forms (string|integer)[]
---@param kept? integer the operand whose elements are listed, in place of the function's values
---@return cush.ElementwiseKernel
local function write_kernel(f, forms, kept)
  local about, parameters, makers, record, buffers = f.define(), {}, {}, "", 0
  local widest = about.is_guarded and 16 or 1
  for i = 1, #forms // 3 do
    local way, element = forms[3 * i - 2], dtypes.of(forms[3 * i - 1] --[[@as string]])
    local names = { T = element.ctype, P = "p" .. i, N = forms[3 * i] }
    parameters[i], makers[i] = PASSING[way][1]:gsub("%$(%u)", names), (PASSING[way][2]:gsub("%$(%u)", names))
    widest = math.max(widest, way == "scalar" and 1 or element.bytes)
    if way == "words" or way == "word" then widest, record = 16, ", u64 *record" end
    if way ~= "scalar" then buffers = buffers + 1 end
  end
  if kept then
    local rounds = buffers == 1 and 8 or buffers == 2 and 4 or 2
    local source = KEEPING_KERNEL:format(f.operation, dtypes.of(forms[3 * kept - 1] --[[@as string]]).ctype,
      table.concat(parameters, ", "), widest, rounds, kept - 1, about.type, table.concat(makers, ", "))
    local k = builtin.kernel("filter.cu", f.operation, { 0 }, about.source .. source) --[[@as cush.ElementwiseKernel]]
    k.per_block = 256 * rounds * 16 // widest
    return k
  end
  local source = KERNEL:format(f.operation, about.result, table.concat(parameters, ", ") .. record, widest,
    about.type, table.concat(makers, ", "))
  local k = builtin.kernel("map.cu", f.operation, { 0 }, (about.source or "") .. source, about.is_guarded)
  ---@cast k cush.ElementwiseKernel
  k.per_block = 256 * math.max(16 // math.max(widest, k.params[1].element_bytes), 1)
  return k
end

--- Writing a kernel's source takes longer than its launch, so it is found again by a short key.
---@type table<string, cush.ElementwiseKernel>
local kernels = setmetatable({}, { __mode = "v" })

--- One tile in SAMPLE_SPACING is counted first, to size the result. Under SMALL_BYTES, a copy costs less.
local SAMPLE_SPACING, SMALL_BYTES = 61, 1 << 22

---@param k cush.ElementwiseKernel
---@param b cush.Buffer whose elements are listed
---@param arguments any[]
---@return cush.Buffer
local function keep(k, b, arguments)
  local count, size = b.count, dtypes.of(b).bytes
  local function fill(out, spacing)
    local totals <close> = core.empty({ (count - 1) // (spacing * k.per_block) + 1 }, "u64")
    core.fill(totals, 0)
    builtin.cover(k, #totals, 1)(out, count, out and #out or 0, totals, spacing, table.unpack(arguments))
    return totals[-1] >> 2
  end
  local room = b.nbytes < SMALL_BYTES and count or fill(nil, SAMPLE_SPACING) * (SAMPLE_SPACING + 2) + k.per_block
  while count > 0 do
    local out = core.empty({ math.min(room, count) }, b.dtype)
    room = fill(out, 1)
    if room == #out or room < #out and room > #out - #out // 8 and room * size >= SMALL_BYTES then
      return core.truncate(out, room)
    end
    local _ <close> = out
    if room < #out then return buffer.copy(core.view(out, 0, { room }, b.dtype)) end
  end
  return core.empty({ 0 }, b.dtype)
end

--- Returns a new buffer of the function's values; or of the elements of the operand `kept` for which it is true.
---@param f cush.Function
---@param operands cush.Operand[] at least one is no number
---@param kept? integer of the result's size; the function then needs no guard, and no operand is a word list
---@return cush.Buffer
function elementwise.run(f, operands, kept)
  local shape, reason = elementwise.shape(operands)
  if not shape then args.fail("%s: %s", f.subject or f.operation, reason) end
  ---@cast shape integer[]
  local count = 1
  for _, length in ipairs(shape) do count = count * length end
  for _, operand in ipairs(operands) do
    if args.is_buffer(operand.value) then unwritten.heed(operand.value --[[@as cush.Buffer]], f.operation) end
  end
  local arguments, forms, word_lists = arrange(operands, shape, count, f.operation)
  local key = table.concat(forms, " ") .. ";" .. f.operation .. ";" .. f.key .. ";" .. (kept or "")
  local k = kernels[key] or write_kernel(f, forms, kept)
  kernels[key] = k
  if kept then return keep(k, operands[kept].value --[[@as cush.Buffer]], arguments) end
  local out = expression.output(k, shape, f.operation)
  if #word_lists > 0 then
    expression.run_indexed(k, count, word_lists, out, count, table.unpack(arguments))
  else
    builtin.cover(k, count, k.per_block)(out, count, table.unpack(arguments))
  end
  return out
end

return elementwise
