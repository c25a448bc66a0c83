--- Word lists: byte strings of any length on the device.
local args = require("cush.base.args")
local buffer = require("cush.buffer")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local create = require("cush.create")
local histogram = require("cush.histogram")
local map = require("cush.map")
local marks = require("cush.parts.marks")
local pairing = require("cush.pairs")
local reduce = require("cush.reduce")
local textfile = require("cush.base.textfile")
local wordlist = require("cush.parts.wordlist")

---@class cush.Words
local Words = wordlist.Words

local words = {}

---@param text cush.Buffer of char
---@param by "word"|"line"
---@return cush.Words
local function split(text, by)
  local word_marks <close> = marks.new(builtin.kernel("spans.cu", "mark_edges", { "char" }), #text, text)
  local edges <close> = word_marks:places("i64")
  if by == "word" then return wordlist.from_spans(text, edges) end
  local line_marks <close> = marks.new(builtin.kernel("spans.cu", "mark_line_edges", { "char" }), #edges, edges, text)
  local line_edges <close> = line_marks:elements(edges)
  return wordlist.from_spans(text, line_edges)
end

---@param options any
---@param operation string
---@return "word"|"line"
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
    return wordlist.from_list(source --[[@as table]])
  end
  if wordlist.is(source) then return Words.slice(source --[[@as cush.Words]]) end
  local b = args.buffer(source, "words: the source")
  local _ <close> = b ~= source and b or nil
  if b.nbytes ~= b.count or #b.shape > 2 then
    args.fail("words: a buffer must be text or a matrix of char; got %s[%s]", b.dtype, table.concat(b.shape, "]["))
  end
  local text, width = buffer.view(b, "char"), b.shape[2]
  if not width then return split(text, by) end
  local spans <close> = core.empty({ #b, 2 }, "i64")
  builtin.cover(builtin.kernel("spans.cu", "row_spans", { "char" }), #b)(spans, #b, width, text)
  return wordlist.from_spans(text, spans)
end

--- Reads a text file into a word list; "-" is standard input. A byte-order mark is dropped, and
--- UTF-16 becomes UTF-8.
---
---     gpu.words("to be or not"):write("hamlet.txt")
---     gpu.read_words("hamlet.txt")  --> words[4] "to" "be" "or" "not"
---@param path string
---@param options? {by: "word"|"line"?} at ASCII white space, or into trimmed lines with blank ones skipped
---@return cush.Words
function words.read_words(path, options)
  local by = unit_of(options, "read_words")
  local text <close> = textfile.load(args.text(path, "read_words: the path"), "read_words")
  return split(text, by)
end

--- Returns each word's length in bytes: i32, or i64 for a list of over 2 GB.
---
---     gpu.words("a quick fox"):lengths()  --> i32[3] 1 5 3
---@return cush.Buffer
function Words:lengths()
  local count = wordlist.count(self, "lengths")
  local is_small = #self.chars <= 1 << 31
  local out = core.empty({ count }, is_small and "i32" or "i64")
  builtin.cover(builtin.kernel("words.cu", "lengths", { is_small and "int" or "i64" }), count)(out, self)
  return out
end

--- Returns a char matrix with a zero-padded slot for each word. By default, the longest word and
--- its terminator just fit.
---
---     gpu.words("a quick fox"):matrix().shape[2]  --> 6
---@param options? {width: integer?, layout: "rows"|"columns"?}
---@return cush.Buffer
function Words:matrix(options)
  local count = wordlist.count(self, "matrix")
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

--- Returns a list of the words at some indices.
---
---     gpu.words("a b c"):gather({2, 0, -1})  --> words[3] "c" "a" "c"
---@param indices cush.Buffer|table integers; a negative one counts from the end
---@return cush.Words
function Words:gather(indices)
  wordlist.count(self, "gather")
  return wordlist.take(self, args.indices(indices, "gather: indices"))
end

--- Returns a new list of the words from `from` up to but not including `to`.
---
---     gpu.words("a b c"):slice(1)  --> words[2] "b" "c"
---@param from? integer 0 by default; a negative bound counts from the end
---@param to? integer the length by default
---@param step? 1
---@return cush.Words
function Words:slice(from, to, step)
  local all <close> = create.arange(wordlist.count(self, "slice"))
  return wordlist.take(self, buffer.slice(all, from, to, step))
end

---@param w cush.Words
---@param operation string
---@param first string the first letter to change
---@return cush.Words
local function change_case(w, operation, first)
  wordlist.count(w, operation)
  local chars = map.map("unsigned(x - first) < 26 ? x ^ 32 : x", { x = w.chars, first = first:byte() }, "char")
  return wordlist.new(chars, buffer.copy(w.offsets))
end

--- Returns the list with A to Z in lower case. Other bytes stay as they are.
---
---     gpu.words("The Fox"):lower()  --> words[2] "the" "fox"
---@return cush.Words
function Words:lower() return change_case(self, "lower", "A") end

--- Returns the list with a to z in upper case. Other bytes stay as they are.
---
---     gpu.words("The Fox"):upper()  --> words[2] "THE" "FOX"
---@return cush.Words
function Words:upper() return change_case(self, "upper", "a") end

--- Writes each word on a line of its own; "-" is standard output. After a failure, the old file is whole.
---
---     gpu.words("a b"):write("two.txt")
---@param path string
---@param options? {} there are none
function Words:write(path, options)
  local count = wordlist.count(self, "write")
  if type(options) == "table" then args.no_options(options, "write", "replaces the file with a word on each line") end
  path = args.text(path, "write: the path")
  local text <close> = buffer.copy(self.chars)
  local counts <close> = histogram.histogram(buffer.view(text, "u8"))
  if counts[("\n"):byte()] > 0 then
    local is_newline <close> = map.map("x == 10", { x = text }, "u8")
    local is_before <close> = map.map("start <= at", { start = self.offsets, at = reduce.argmax(is_newline) }, "u8")
    args.fail("write: word %d holds a newline, so it would read back as several", reduce.sum(is_before) - 1)
  end
  builtin.cover(builtin.kernel("words.cu", "end_lines", { "char" }), count)(text, self.offsets, count)
  textfile.save(path, text, "write")
end

Words.map, Words.filter, Words.pairs = map.map, map.filter, pairing.pairs

return words
