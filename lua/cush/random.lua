--- Random values and words that a seed makes the same on every device.
local args = require("cush.base.args")
local builtin = require("cush.cuda.builtin")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local random = {}

---@param seed any
---@param operation string
---@return integer
local function seed_for(seed, operation)
  if seed == nil then return core.entropy() end
  return args.integer(seed, operation .. ": seed")
end

--- The least value, and how many there are: 0 stands for 2^64.
---@param element cush.Dtype
---@param options table
---@return integer low
---@return integer span
local function integer_range(element, options)
  local bits = 8 * element.bytes
  local least = element.kind == "i" and -(1 << (bits - 1)) or 0
  local greatest = bits == 64 and math.maxinteger or least + (1 << bits) - 1
  local low = args.integer_or(options.low, options.high == nil and least or 0, "random: low", least, greatest)
  if options.high == nil then return low, least + (1 << bits) - low end
  local high = args.integer(options.high, "random: high")
  if high <= low then args.fail("random: high must be above low; got low = %d, high = %d", low, high) end
  if high - 1 > greatest then args.fail("random: high is %d, but %s holds at most %d", high, element.name, greatest) end
  return low, high - low
end

---@param element cush.Dtype
---@param options table
---@return number low
---@return number high
local function float_range(element, options)
  local low = args.finite(options.low == nil and 0 or options.low, "random: low")
  local high = args.finite(options.high == nil and 1 or options.high, "random: high")
  if high <= low then args.fail("random: high must be above low; got low = %s, high = %s", low, high) end
  for name, bound in pairs({ low = low, high = high }) do
    local fits, reason = core.encode(bound, element.name)
    if not fits then args.fail("random: %s: %s", name, reason) end
  end
  args.finite(high + 0.0 - low, "random: high - low")
  return low, high
end

--- Returns uniform values from `low` up to but not including `high`. Floats run from 0 to 1 by
--- default, and integers over their dtype's whole range, or from 0 when only `high` is given.
---
---     gpu.random(10, "i32", {seed = 1, low = 1, high = 7})
---@param shape integer|integer[]
---@param dtype? string f32 by default
---@param options? {seed: integer?, low: number?, high: number?} with no seed, the values are fresh
---@return cush.Buffer
function random.random(shape, dtype, options)
  if args.is_plain_table(dtype) and options == nil then dtype, options = nil, dtype --[[@as table]] end
  local element = dtypes.check(dtype, "random: dtype", "f32")
  options = args.options(options, "random", { "seed", "low", "high" })
  local seed = seed_for(options.seed, "random")
  local low, high_or_span = (element.kind == "f" and float_range or integer_range)(element, options)
  local out = core.empty(args.shape(shape, "random: shape"), element.name)
  local k = builtin.kernel("random.cu", "random_values", { element })
  builtin.cover(k, out.count, builtin.per_block(element))(out, out.count, seed, low, high_or_span)
  return out
end

local A_TO_Z = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
local ROUNDS = 8
--- A tile of `word_columns` has up to TILE_BYTES letters, of at least FEW_WORDS words.
local SHORT_WORD, TILE_BYTES, FEW_WORDS = 20, 32768, 128

---@class cush.RandomWordsOptions
---@field alphabet? string 1 to 256 bytes; A to Z by default
---@field seed? integer with none, the words are fresh
---@field layout? "rows"|"columns" `columns` gives the transpose
---@field first? integer the word of the stream to start at

--- Returns `count` words of `length` letters, as the rows of a char matrix.
---
---     gpu.random_words(1000, 10, {seed = 1})
---@param count integer
---@param length integer
---@param options? cush.RandomWordsOptions
---@return cush.Buffer
function random.random_words(count, length, options)
  count, length = args.integer(count, "random_words: count", 0), args.integer(length, "random_words: length", 0)
  options = args.options(options, "random_words", { "alphabet", "seed", "layout", "first" })
  local alphabet = options.alphabet == nil and A_TO_Z or args.string(options.alphabet, "random_words: alphabet")
  if #alphabet < 1 or #alphabet > 256 then
    args.fail("random_words: alphabet must have 1 to 256 bytes; got %d", #alphabet)
  end
  local layout = args.choice(options.layout, "random_words: layout", { "rows", "columns" })
  local first = args.integer_or(options.first, 0, "random_words: first", 0)
  local seed = seed_for(options.seed, "random_words")
  if (first + 0.0 + count) * length > 2 ^ 62 then
    args.fail("random_words: (first + count) x length is too large: the stream ends after 2^62 letters")
  end
  local out = core.empty(layout == "rows" and { count, length } or { length, count }, "char")
  if out.count == 0 then return out end

  local size, lowest, is_range = #alphabet, alphabet:byte(), true
  for i = 2, size do is_range = is_range and alphabet:byte(i) == lowest + i - 1 end
  local letters = not is_range and alphabet or nil
  if layout == "rows" then
    local skew = first * length % 16
    local k = builtin.kernel("random.cu", "word_rows", { size, is_range, skew, ROUNDS })
    local launch = builtin.cover(k, out.count, 8 * ROUNDS * 16 * (skew > 0 and 31 or 32))
    launch(out, out.count, seed, first * length, letters, lowest)
    return out
  end
  local is_skewed = first % 16 ~= 0 or count % 16 ~= 0
  local words, lost = count + (is_skewed and 32 or 0), is_skewed and 1 or 0
  if length <= SHORT_WORD then
    local k = builtin.kernel("random.cu", "short_word_columns", { size, is_range, is_skewed, length })
    builtin.cover(k, words, 8 * 16 * (32 - lost))(out, count, seed, first, letters, lowest)
  elseif count >= FEW_WORDS then
    local batches, longest = length <= 64 and 32 or length <= 128 and 16 or 8, TILE_BYTES // FEW_WORDS
    local parts = length <= longest and 1 or (length - 1) // (longest - 16) + 1
    local pitch = parts == 1 and length or ((length - 1) // (16 * parts) + 2) * 16
    local tiles, slip = (words - 1) // (16 * (batches - lost)) + 1, parts == 1 and -1 or length % 16
    local k = builtin.kernel("random.cu", "word_columns", { size, is_range, is_skewed, batches, pitch, slip })
    builtin.cover(k, tiles * parts, 1)(out, count, length, parts, seed, first, letters, lowest)
  else
    local k = builtin.kernel("random.cu", "few_word_columns", { size, is_range })
    builtin.cover(k, count * (length // 16 + 2))(out, count, length, seed, first, letters, lowest)
  end
  return out
end

return random
