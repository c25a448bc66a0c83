local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises = helpers.holds, helpers.list, helpers.raises

local LOW = 0xFFFFFFFF
local LETTERS, VALUES = 0, 1
local A_TO_Z = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

before_each(function() math.randomseed(6) end)

-- Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
local function philox(a, b, c, d, key0, key1)
  for _ = 1, 10 do
    local left, right = 0xD2511F53 * a, 0xCD9E8D57 * c
    a, b, c, d = (right >> 32) ~ b ~ key0, right & LOW, (left >> 32) ~ d ~ key1, left & LOW
    key0, key1 = (key0 + 0x9E3779B9) & LOW, (key1 + 0xBB67AE85) & LOW
  end
  return a, b, c, d
end

-- The k-th 64 bits of a stream.
local function bits_at(seed, stream, k)
  local a, b, c, d = philox((k >> 1) & LOW, k >> 33, stream, 0, seed & LOW, seed >> 32)
  if k % 2 == 0 then return b << 32 | a end
  return d << 32 | c
end

-- The whole part of bits / 2^64 x factor, for a factor below 2^31.
local function scale(bits, factor) return ((bits >> 32) * factor + ((bits & LOW) * factor >> 32)) >> 32 end

-- Each 64 bits are a fraction, whose first eight digits are letters; four for over 45 letters.
local function letter_at(seed, alphabet, k)
  local digits = #alphabet <= 45 and 8 or 4
  local fraction = bits_at(seed, LETTERS, k // digits)
  for _ = 1, k % digits do fraction = fraction * #alphabet end
  return alphabet:byte(scale(fraction, #alphabet) + 1)
end

local function check_words(count, length, options)
  local is_columns = options.layout == "columns"
  local out = gpu.random_words(count, length, options)
  assert.same({ "char", is_columns and { length, count } or { count, length } }, { out.dtype, out.shape })
  local expected = list(count * length, function(k)
    local place = is_columns and k % count * length + k // count or k
    return letter_at(options.seed, options.alphabet or A_TO_Z, (options.first or 0) * length + place)
  end)
  holds(expected, out, ("%d x %d from %d"):format(count, length, options.first or 0))
end

local function bytes_from(first, count)
  return string.char(table.unpack(list(count, function(i) return first + i end)))
end

describe("the reference generator", function()
  it("gives Philox's published answers", function()
    assert.same({ 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 }, { philox(0, 0, 0, 0, 0, 0) })
    assert.same({ 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd }, { philox(LOW, LOW, LOW, LOW, LOW, LOW) })
  end)
end)

describe("gpu.random_words", function()
  it("gives the stream's letters, A to Z by default", function() check_words(1000, 10, { seed = 1 }) end)

  it("uses all 64 bits of the seed", function()
    for _, seed in ipairs({ 0, -1, 1 << 32, math.mininteger }) do check_words(4, 10, { seed = seed }) end
  end)

  it("is right at every size", function()
    for _, count in ipairs(helpers.sizes_around(16, 512, 4096, 32768)) do check_words(count, 1, { seed = count }) end
    check_words(5, 0, { seed = 1 })
  end)

  it("starts at any word of the same stream", function()
    for first = 1, 16 do check_words(80, 7, { seed = 2, first = first }) end
    for count = 31743, 31745 do check_words(count, 1, { seed = 2, first = 5 }) end
    check_words(50, 11, { seed = 2, first = (1 << 55) + 3 })
  end)

  it("takes any alphabet of 1 to 256 bytes", function()
    for _, alphabet in ipairs({
      "x", "01", "ACGT", "aab\0\255", bytes_from(48, 45), bytes_from(200, 46), bytes_from(1, 255):reverse(),
      bytes_from(0, 256),
    }) do
      check_words(300, 9, { seed = 3, alphabet = alphabet })
    end
  end)

  it("gives the transpose with layout = columns", function()
    for _, count in ipairs(helpers.sizes_around(4, 2048)) do
      check_words(count, 10, { seed = 4, layout = "columns", first = count % 7 })
    end
    check_words(4112, 10, { seed = 4, layout = "columns", first = 32 })
    check_words(3968, 10, { seed = 4, layout = "columns", first = 15 })
    for _, length in ipairs({ 1, 3, 21, 127, 128, 129, 200 }) do
      check_words(163, length, { seed = 4, layout = "columns", first = 3 })
      check_words(5, length, { seed = 4, layout = "columns", alphabet = "ACGT" })
    end
  end)

  it("gives that transpose for words of any length, whether or not its rows are aligned", function()
    for _, length in ipairs({ 22, 32, 64, 65, 130, 256, 257, 500, 1003 }) do
      for _, case in ipairs({ { 272, 16 }, { 531, 5, bytes_from(48, 10) .. bytes_from(65, 52) } }) do
        local options = { seed = 4, first = case[2], alphabet = case[3] }
        local rows = gpu.random_words(case[1], length, options)
        options.layout = "columns"
        assert(rows:transpose():bytes() == gpu.random_words(case[1], length, options):bytes(), length)
      end
    end
  end)

  it("gives the same letters on a GPU whose doubles are slow", function()
    local source = "#include <cuda_bf16.h>\n" .. require("cush.core").kernel_file("random.cu")
    for _, size in ipairs({ 26, 200 }) do
      local name, out = ("word_rows<%d, true, 0, 8>"):format(size), gpu.empty(4000, "char")
      local k = gpu.module(source .. ("auto *instance = %s;"):format(name), { arch = 75 })[name]
      k({ 1, 256 })(out, #out, 9, 0, nil, 33)
      assert.equal(gpu.random_words(400, 10, { seed = 9, alphabet = bytes_from(33, size) }):bytes(), out:bytes())
    end
  end)

  it("gives fresh words when there is no seed", function()
    assert.not_equal(gpu.random_words(4, 10):bytes(), gpu.random_words(4, 10):bytes())
  end)

  it("makes each pair of neighbours as likely as any other", function()
    local text, counts = gpu.random_words(20000, 10, { seed = 5 }):bytes(), {}
    for pair in text:gmatch("..") do counts[pair] = (counts[pair] or 0) + 1 end
    local chi_square, mean = 0, #text / 2 / 676
    for first in A_TO_Z:gmatch(".") do
      for second in A_TO_Z:gmatch(".") do
        chi_square = chi_square + ((counts[first .. second] or 0) - mean) ^ 2 / mean
      end
    end
    assert.near(675, chi_square, 4 * math.sqrt(2 * 675))
  end)

  it("names a bad argument", function()
    raises(function() gpu.random_words(-1, 1) end, "random_words: count")
    raises(function() gpu.random_words(1) end, "random_words: length", "nil")
    raises(function() gpu.random_words(1, 1, { alphabet = "" }) end, "alphabet", "1 to 256")
    raises(function() gpu.random_words(1, 1, { alphabet = ("a"):rep(257) }) end, "alphabet", "257")
    raises(function() gpu.random_words(1, 1, { layout = "column" }) end, "layout", "did you mean 'columns'")
    raises(function() gpu.random_words(1, 1, { seed = 0.5 }) end, "random_words: seed")
    raises(function() gpu.random_words(1, 1, { first = -1 }) end, "random_words: first")
    raises(function() gpu.random_words(1 << 40, 1 << 40) end, "too large")
  end)

  it("is right past letter 2^32 in both layouts #gpu #vast", function()
    local count = (1 << 32) // 10 + 1001
    local expected = list(10, function(k) return letter_at(7, A_TO_Z, (count - 1) * 10 + k) end)
    local rows <close> = gpu.random_words(count, 10, { seed = 7 })
    local columns <close> = gpu.random_words(count, 10, { seed = 7, layout = "columns" })
    holds(expected, rows[-1])
    holds(expected, columns:column(-1))
  end)
end)

describe("gpu.random", function()
  for dtype, digits in pairs({ f16 = 11, bf16 = 8, f32 = 24, f64 = 53 }) do
    it("gives the stream's fractions as " .. dtype, function()
      for _, n in ipairs(helpers.sizes_around(4096 // helpers.bytes_of(dtype))) do
        holds(list(n, function(k)
          local bits = dtype == "f64" and bits_at(n, VALUES, k) or bits_at(n, VALUES, k // 2) << (32 - k % 2 * 32)
          return (bits >> (64 - digits)) / 2 ^ digits
        end), gpu.random(n, dtype, { seed = n }))
      end
    end)
  end

  for _, dtype in ipairs({ "i8", "u16", "i32", "i64" }) do
    it("scales the stream to a range of " .. dtype, function()
      for _, n in ipairs(helpers.sizes_around(4096 // helpers.bytes_of(dtype))) do
        local expected = list(n, function(k) return 5 + scale(bits_at(n, VALUES, k), 95) end)
        holds(expected, gpu.random(n, dtype, { seed = n, low = 5, high = 100 }))
      end
    end)
  end

  it("covers an integer dtype's whole range by default", function()
    holds(list(99, function(k) return (bits_at(1, VALUES, k) >> 56) - 128 end), gpu.random(99, "i8", { seed = 1 }))
    holds(list(99, function(k) return bits_at(1, VALUES, k) end), gpu.random(99, "u64", { seed = 1 }):view("i64"))
  end)

  it("stays from low up to but not including high, also after rounding", function()
    for _, dtype in ipairs({ "f16", "f32" }) do
      local values = gpu.random(200, dtype, { seed = 1, low = 1000, high = 1002 }):totable()
      assert.is_true(math.min(table.unpack(values)) >= 1000)
      assert.is_true(math.max(table.unpack(values)) < 1002)
    end
  end)

  it("gives fresh f32 values by default", function()
    local a, b = gpu.random({ 2, 8 }), gpu.random({ 2, 8 })
    assert.same({ "f32", { 2, 8 } }, { a.dtype, a.shape })
    assert.not_equal(a:bytes(), b:bytes())
  end)

  it("names a bad range", function()
    raises(function() gpu.random(1, "i32", { low = 3, high = 3 }) end, "high must be above low")
    raises(function() gpu.random(1, "u8", { high = 257 }) end, "high is 257", "u8")
    raises(function() gpu.random(1, "u8", { low = -1 }) end, "random: low")
    raises(function() gpu.random(1, "f32", { high = math.huge }) end, "random: high", "finite")
    raises(function() gpu.random(1, "f16", { high = 1e9 }) end, "random: high", "f16")
    raises(function() gpu.random(1, "f32", { sead = 1 }) end, "did you mean 'seed'")
  end)
end)
