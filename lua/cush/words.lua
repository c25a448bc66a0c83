--- Word lists: byte strings of any length on the device.
local args = require("cush.args")
local buffer = require("cush.buffer")
local builtin = require("cush.builtin")
local core = require("cush.core")
local format = require("cush.format")
local textfile = require("cush.textfile")

--- A kernel takes one as a cush::Words parameter (kernels/cush/words.cuh). Indices start at 0.
---@class cush.Words
---@field chars cush.Buffer each word, followed by a zero byte
---@field offsets cush.Buffer where each word starts, and where the last ends
---@field [integer] string
local Words = {}
local meta = { __name = "cush.words", noun = "a word list" }

local words = {}

---@param list string[]
---@return cush.Words
local function from_list(list)
  local offsets = { 0 }
  for i = 1, #list do
    if type(list[i]) ~= "string" then
      args.fail("words: table[%d] must be a string; got %s", i, args.describe(list[i]))
    end
    offsets[i + 1] = offsets[i] + #list[i] + 1
  end
  local chars = #list > 0 and table.concat(list, "\0") .. "\0" or ""
  return setmetatable({ chars = args.buffer(chars, "words"), offsets = core.from_table(offsets, "i64", "words") }, meta)
end

local PATTERNS = { word = "[^ \t-\r]+", line = "[^ \t-\r][^\r\n]*" }

---@param text string
---@param by string
---@return string[]
local function split(text, by)
  local list = {}
  for word in text:gmatch(PATTERNS[by]) do list[#list + 1] = by == "line" and word:match("^.*[^ \t-\r]") or word end
  return list
end

---@param options any
---@param operation string
---@return string
local function unit_of(options, operation)
  return (args.choice(args.options(options, operation, { "by" }).by, operation .. ": by", { "word", "line" }))
end

--- Makes a word list from a table of strings, from text, or from the rows of a char matrix, each
--- without the zeros that pad it.
---
---     gpu.words("the quick fox")[1]  --> quick
---@param source string[]|string|cush.Buffer
---@param options? {by: "word"|"line"?} how to split text: at ASCII white space, or into trimmed lines
---@return cush.Words
function words.words(source, options)
  local by = unit_of(options, "words")
  if args.is_plain_table(source) then
    if #source == 0 and next(source --[[@as table]]) then
      args.fail("words: the table must be a list that starts at 1")
    end
    return from_list(source --[[@as table]])
  end
  if type(source) == "string" then return from_list(split(source, by)) end
  local b = args.buffer(source, "words: the source")
  if b.nbytes ~= b.count or #b.shape > 2 then
    args.fail("words: a buffer must be text or a matrix of char; got %s[%s]", b.dtype, table.concat(b.shape, "]["))
  end
  local text, width = core.read(b), b.shape[2]
  if not width then return from_list(split(text, by)) end
  local list = {}
  for i = 1, #b do list[i] = text:sub((i - 1) * width + 1, i * width):match("^.*[^\0]") or "" end
  return from_list(list)
end

--- Reads a text file into a word list; "-" is standard input.
---@param path string
---@param options? {by: "word"|"line"?} at ASCII white space, or into trimmed lines with blank ones skipped
---@return cush.Words
function words.read_words(path, options)
  local by = unit_of(options, "read_words")
  return from_list(split(textfile.read(args.text(path, "read_words: the path"), "read_words"), by))
end

---@param w any
---@param operation string
---@return integer count
local function count_of(w, operation)
  if getmetatable(w) ~= meta then
    args.fail("%s: expected a word list; got %s (call it with a colon)", operation, args.describe(w))
  end
  local reason = core.unusable(w.offsets)
  if reason then args.fail("%s: %s", operation, (reason:gsub("buffer", "word list"))) end
  return #w.offsets - 1
end

--- Words `from` up to `to`, as a Lua list.
---@param w cush.Words
---@param from integer
---@param to integer
---@return string[]
local function read(w, from, to)
  local offsets, list = core.to_table(buffer.slice(w.offsets, from, to + 1)), {}
  local chars = core.read(buffer.slice(w.chars, offsets[1], offsets[#offsets]))
  for i = 1, to - from do list[i] = chars:sub(offsets[i] - offsets[1] + 1, offsets[i + 1] - offsets[1] - 1) end
  return list
end

--- Returns the words as a Lua list, which starts at 1.
---@return string[]
function Words:totable() return read(self, 0, count_of(self, "totable")) end

--- Returns each word's length in bytes: i32, or i64 for a list of over 2 GB.
---@return cush.Buffer
function Words:lengths()
  local count = count_of(self, "lengths")
  local is_small = #self.chars <= 1 << 31
  local out = core.empty({ count }, is_small and "i32" or "i64")
  builtin.cover(builtin.kernel("words.cu", "lengths", { is_small and "int" or "i64" }), count)(out, self)
  return out
end

--- Returns a char matrix with a zero-padded slot for each word. By default, the longest word and
--- its terminator just fit.
---@param options? {width: integer?, layout: "rows"|"columns"?}
---@return cush.Buffer
function Words:matrix(options)
  local count = count_of(self, "matrix")
  options = args.options(options, "matrix", { "width", "layout" })
  local is_columns = args.choice(options.layout, "matrix: layout", { "rows", "columns" }) == "columns"
  local found <close> = buffer.fill(core.empty({ 1 }, "i64"), 0)
  builtin.cover(builtin.kernel("words.cu", "measure", { "i64" }), count)(found, self)
  local needed = found[0] + 1
  local width = args.integer_or(options.width, needed, "matrix: width", 1)
  if width < needed then
    found[0] = count
    builtin.cover(builtin.kernel("words.cu", "find_long", { "i64" }), count)(found, self, width)
    local word = self[found[0]]
    args.fail("matrix: word %d, %s, has %d bytes, and does not fit a width of %d with its terminator; "
      .. "%d would fit them all", found[0], args.describe(word), #word, width, needed)
  end
  local out = core.empty(is_columns and { width, count } or { count, width }, "char")
  builtin.cover(builtin.kernel("words.cu", "matrix", { is_columns }), out.count)(out, self, width)
  return out
end

--- Frees the memory now; later use is an error.
function Words:free()
  if getmetatable(self) ~= meta then count_of(self, "free") end
  core.free(self.chars)
  core.free(self.offsets)
end

meta.__close = Words.free

function meta.__len(w) return count_of(w, "words") end

function meta.__index(w, key)
  if type(key) == "string" then return Words[key] end
  if key == #w then
    args.fail("words: index %d is out of range: there are %d words; "
      .. "indices start at 0, so loop with pairs(w), or take w:totable()", key, #w)
  end
  local index = args.index(key, "words: index", #w, "words")
  return read(w, index, index + 1)[1]
end

function meta.__newindex() args.fail("a word list cannot be changed; make another with gpu.words") end

local WORDS_PER_READ = 4096

function meta.__pairs(w)
  local i, count, ahead = -1, #w, {}
  return function()
    i = i + 1
    if i >= count then return end
    if i % WORDS_PER_READ == 0 then ahead = read(w, i, math.min(i + WORDS_PER_READ, count)) end
    return i, ahead[i % WORDS_PER_READ + 1]
  end
end

local SHOWN_WHOLE, SHOWN_ENDS, SHOWN_BYTES = 10, 3, 24

function meta.__tostring(w)
  if core.unusable(w.offsets) then return "words (freed)" end
  local count, shown = #w, {}
  local function show(from, to)
    for i = from, to - 1 do
      local start, stop = w.offsets[i], w.offsets[i + 1] - 1
      local word = core.read(buffer.slice(w.chars, start, math.min(stop, start + SHOWN_BYTES)))
      shown[#shown + 1] = '"' .. format.escape(word) .. (stop - start > SHOWN_BYTES and '"...' or '"')
    end
  end
  show(0, count > SHOWN_WHOLE and SHOWN_ENDS or count)
  if count > SHOWN_WHOLE then
    shown[#shown + 1] = "..."
    show(count - SHOWN_ENDS, count)
  end
  return table.concat({ ("words[%d]"):format(count), table.unpack(shown) }, " ")
end

return words
