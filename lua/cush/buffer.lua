--- What every buffer can do: views, copies, and reading it back.
local args = require("cush.base.args")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local format = require("cush.base.format")
local unwritten = require("cush.base.unwritten")

--- Contiguous, row-major device memory. Indices start at 0, and negative ones count from the end.
---@class cush.Buffer
---@field shape integer[]
---@field dtype string
---@field count integer elements in all
---@field nbytes integer
---@field address integer
---@field [integer] any an element, or a view of a row
local buffer = {}

---@param shape integer[]
---@return string
local function braced(shape) return "{" .. table.concat(shape, ", ") .. "}" end

--- Returns a view of rows `from` up to but not including `to`. As in NumPy, negative bounds count
--- from the end, and bounds past an end stop there.
---
---     gpu.arange(5):slice(1, -1)  --> i32[3] 1 2 3
---@param b cush.Buffer|table|string
---@param from? integer 0 by default
---@param to? integer the length by default
---@param step? 1 a view is contiguous
---@return cush.Buffer
function buffer.slice(b, from, to, step)
  b = args.buffer(b, "slice: the buffer")
  if type(step) == "number" and step ~= 1 then args.fail("slice: it has no step; gather picks any elements") end
  local shape, length = b.shape, #b
  local function bound(value, name, default)
    value = args.integer_or(value, default, "slice: " .. name)
    return value < 0 and math.max(value + length, 0) or math.min(value, length)
  end
  from = bound(from, "from", 0)
  shape[1] = math.max(bound(to, "to", length) - from, 0)
  return core.view(b, from * (b.nbytes // math.max(length, 1)), shape, b.dtype)
end

--- Returns a view of the same elements in another shape. One length may be -1, for what is left.
---
---     gpu.arange(6):reshape(-1, 2)[1]  --> i32[2] 2 3
---@param b cush.Buffer|table|string
---@param shape integer|integer[]
---@param ... integer more lengths
---@return cush.Buffer
function buffer.reshape(b, shape, ...)
  b = args.buffer(b, "reshape: the buffer")
  shape = args.shape(select("#", ...) > 0 and { shape, ... } or shape, "reshape: shape", -1)
  local asked, product, free = braced(shape), 1.0, nil
  for axis, length in ipairs(shape) do
    if length == -1 and free then args.fail("reshape: only one length may be -1; got %s", asked) end
    if length == -1 then free = axis else product = product * length end
  end
  if free and product > 0 then
    shape[free] = math.floor(b.count // product)
    product = product * shape[free]
  end
  if product ~= b.count or free and shape[free] == -1 then
    args.fail("reshape: shape %s does not hold the buffer's %d elements", asked, b.count)
  end
  return core.view(b, 0, shape, b.dtype)
end

--- Returns a view of the same bytes as another dtype. The last axis changes its length to suit.
---
---     gpu.array("AB"):view("u8")  --> u8[2] 65 66
---@param b cush.Buffer|table|string
---@param dtype string
---@return cush.Buffer
function buffer.view(b, dtype)
  b = args.buffer(b, "view: the buffer")
  local shape, element = b.shape, dtypes.check(dtype, "view: dtype")
  local row_bytes = shape[#shape] * dtypes.of(b).bytes
  if row_bytes % element.bytes ~= 0 then
    args.fail("view: the last axis has %d bytes, which is no multiple of the %d of %s",
      row_bytes, element.bytes, element.name)
  end
  shape[#shape] = row_bytes // element.bytes
  return core.view(b, 0, shape, element.name)
end

--- Returns a new buffer with the same contents.
---
---     gpu.arange(3):copy()  --> i32[3] 0 1 2
---@param b cush.Buffer|table|string
---@return cush.Buffer
function buffer.copy(b)
  b = args.buffer(b, "copy: the buffer")
  local out = core.empty(b.shape, b.dtype)
  core.copy(out, b)
  return out
end

--- Returns a new buffer with each element converted as a C cast would: integers wrap, and floats
--- lose their fraction.
---
---     gpu.array({1.9, -1.9}):astype("i32")  --> i32[2] 1 -1
---@param b cush.Buffer|table|string
---@param dtype string
---@return cush.Buffer
function buffer.astype(b, dtype)
  b = args.unrounded(args.buffer(b, "astype: the buffer"), b)
  local to, from = dtypes.check(dtype, "astype: dtype"), dtypes.of(b)
  local out = core.empty(b.shape, to.name)
  if to == from or to.bytes == from.bytes and to.kind ~= "f" and from.kind ~= "f" then
    core.copy(out, b)
  else
    local per_block = builtin.per_block(to.bytes > from.bytes and to or from)
    builtin.cover(builtin.kernel("elements.cu", "astype", { to, from }), b.count, per_block)(out, b, b.count)
  end
  return out
end

--- No kernel can write to __constant__ memory, so a buffer that might be there is filled by a copy.
local CONSTANT_BYTES = 64 << 10

--- Sets every element, and returns the buffer.
---
---     gpu.empty(3, "u8"):fill(7)  --> u8[3] 7 7 7
---@param b cush.Buffer|table|string
---@param value number|string a string of one byte, for char
---@return cush.Buffer
function buffer.fill(b, value)
  b = args.buffer(b, "fill: the buffer")
  local bytes, reason = core.encode(value, b.dtype)
  if not bytes then args.fail("fill: the value: %s", reason) end
  ---@cast bytes string
  if bytes == bytes:sub(1, 1):rep(#bytes) then
    core.fill(b, bytes:byte())
  elseif b.nbytes <= CONSTANT_BYTES then
    core.write(b, bytes:rep(b.count))
  else
    local bits = dtypes.sized("u", #bytes)
    local launch = builtin.cover(builtin.kernel("elements.cu", "fill", { bits }), b.count + 16, builtin.per_block(bits))
    launch(b, b.count, (("<I" .. #bytes):unpack(bytes)))
  end
  return b
end

---@param b cush.Buffer
---@param source any
---@param operation string
local function copy_into(b, source, operation)
  if type(source) == "string" and dtypes.of(b).bytes == 1 then
    source = buffer.view(source, b.dtype)
  elseif args.is_plain_table(source) then
    source = core.from_table(source, b.dtype, operation)
  end
  source = args.buffer(source, operation .. ": the source")
  local is_flat = #source.shape == 1 or #b.shape == 1
  if source.count ~= b.count or not is_flat and braced(source.shape) ~= braced(b.shape) then
    args.fail("%s: the source's shape is %s, but the buffer's is %s", operation, braced(source.shape), braced(b.shape))
  end
  local converted <close> = source.dtype ~= b.dtype and buffer.astype(source, b.dtype) or nil
  core.copy(b, converted or source)
end

--- Copies a buffer, table or string into this one, and returns this one. The two have the same
--- shape, or one is flat and they have as many elements. Another dtype is converted as by astype.
---
---     gpu.empty(2):copy_from({3, 4})  --> f32[2] 3.0 4.0
---@param b cush.Buffer
---@param source cush.Buffer|table|string
---@return cush.Buffer
function buffer.copy_from(b, source)
  b = args.buffer(b, "copy_from: the buffer")
  copy_into(b, source, "copy_from")
  return b
end

--- Returns the elements as nested Lua tables, which start at 1.
---
---     gpu.arange(3):totable()[1]  --> 0
---@param b cush.Buffer|table|string
---@return table
function buffer.totable(b) return core.to_table(unwritten.heed(args.buffer(b, "totable: the buffer"), "totable")) end

--- Returns the raw bytes as a string.
---
---     gpu.array({104, 105}, "u8"):bytes()  --> hi
---@param b cush.Buffer|table|string
---@return string
function buffer.bytes(b) return core.read(unwritten.heed(args.buffer(b, "bytes: the buffer"), "bytes")) end

--- Frees the memory now, after which the buffer and its views raise an error when used. Freeing a
--- view ends only that view.
---@param b cush.Buffer
function buffer.free(b)
  if not args.is_buffer(b) then args.fail("free: expected a buffer; got %s", args.describe(b)) end
  core.free(b)
end

--- What assigning to a row or to a module's variable does.
---@param b cush.Buffer
---@param value any
---@param subject? string
function core.hooks.assign(b, value, subject)
  subject = subject or "assigning to a row"
  if type(value) == "boolean" then value = value and 1 or 0 end
  if type(value) == "number" then
    local fits, reason = core.encode(value, b.dtype)
    if not fits then args.fail("%s: %s", subject, reason) end
    buffer.fill(b, value)
  elseif type(value) == "string" and #value < b.count and b.dtype == "char" then
    core.write(b, value .. ("\0"):rep(b.count - #value))
  else
    copy_into(b, value, subject)
  end
end

local ELEMENTS_PER_READ = 4096

--- `for i, value in pairs(b)` counts from 0. It reads some thousands of elements ahead.
---@param b cush.Buffer
---@return fun(): integer?, any
function core.Buffer.__pairs(b)
  local i, length, is_flat, ahead = -1, #b, #b.shape == 1, {}
  if is_flat then unwritten.heed(b, "pairs") end
  return function()
    i = i + 1
    if i >= length then return end
    if not is_flat then return i, b[i] end
    if i % ELEMENTS_PER_READ == 0 then ahead = core.to_table(buffer.slice(b, i, i + ELEMENTS_PER_READ)) end
    return i, ahead[i % ELEMENTS_PER_READ + 1]
  end
end

core.Buffer.__tostring = format.buffer

return buffer
