local gpu = require("cush")
local helpers = require("tests.helpers")
local holds, list, raises = helpers.holds, helpers.list, helpers.raises

local ENABLE = "../shared/data/text/enable1.txt"

before_each(function() math.randomseed(7) end)

local function random_list(count)
  return list(count, function() return string.char(table.unpack(helpers.values(math.random(0, 12), 1, 255))) end)
end

local function read(bytes, options)
  local file <close> = helpers.file(bytes)
  local words = gpu.read_words(file.path, options)
  return words:totable()
end

describe("gpu.words", function()
  it("keeps any bytes from a table", function()
    local strings = { "", "two words", "a\0b", "\255", ("long"):rep(10000) }
    local w = gpu.words(strings)
    assert.same(strings, w:totable())
    assert.same({ 5, "", "a\0b", strings[5] }, { #w, w[0], w[2], w[-1] })
  end)

  it("splits text at ASCII white space", function()
    assert.same({ "a", "b\u{A0}c", "d", "e" }, gpu.words(" a\tb\u{A0}c\r\n\vd\fe "):totable())
    assert.same({ "x", "y" }, gpu.words(gpu.array("x y")):totable())
  end)

  it("splits text into trimmed lines, and skips blank ones", function()
    assert.same({ "a b", "c", "d" }, gpu.words(" a b \r\n\n \t\nc\rd", { by = "line" }):totable())
  end)

  it("takes the rows of a char matrix, without their padding", function()
    assert.same({ "ab", "", "cde" }, gpu.words(gpu.reshape("ab\0\0\0\0cde", { 3, 3 })):totable())
  end)

  it("may be empty", function()
    local w = gpu.words(" \n")
    assert.same({ 0, {}, { 0 }, { 0, 1 } }, { #w, w:totable(), w:lengths().shape, w:matrix().shape })
  end)

  it("spends memory on a long word only once", function()
    local strings = list(1000, function(i) return i == 0 and ("x"):rep(100000) or "y" end)
    collectgarbage()
    local before = gpu.device().used_bytes
    local _ <close> = gpu.words(strings)
    assert.is_true(gpu.device().used_bytes - before < 120000)
  end)

  it("visits every word with pairs", function()
    local strings, seen = random_list(5000), {}
    for i, word in pairs(gpu.words(strings)) do seen[i + 1] = word end
    assert.same(strings, seen)
  end)

  it("prints its size and its ends", function()
    assert.equal('words[2] "a" "b\\n"', tostring(gpu.words({ "a", "b\n" })))
    assert.equal('words[99] "0" "1" "2" ... "96" "97" "98"', tostring(gpu.words(list(99, tostring))))
  end)

  it("names a bad source or index", function()
    local w = gpu.words("a b")
    raises(function() gpu.words({ "a", 2 }) end, "table[2] must be a string")
    raises(function() gpu.words({ a = true }) end, "starts at 1")
    raises(function() gpu.words(gpu.zeros(2)) end, "matrix of char", "f32[2]")
    raises(function() gpu.words() end, "words: the source", "nil")
    raises(function() gpu.words("a", { by = "lines" }) end, "did you mean 'line'")
    raises(function() return w[2] end, "index 2", "pairs", "totable")
    raises(function() return w[-3] end, "index -3", "0 to 1")
    raises(function() w[0] = "c" end, "cannot be changed")
    raises(function() w.totable() end, "colon")
    w:free()
    raises(function() return w[0] end, "freed")
  end)
end)

describe("a word list's lengths and matrix", function()
  it("are right at every size, in both layouts", function()
    for _, count in ipairs(helpers.sizes_around(32, 256, 600)) do
      local strings = random_list(count)
      local w = gpu.words(strings)
      holds(list(count, function(i) return #strings[i + 1] end), w:lengths())
      local function byte(word, k) return strings[word + 1]:byte(k + 1) or 0 end
      holds(list(count * 13, function(k) return byte(k // 13, k % 13) end), w:matrix({ width = 13 }))
      holds(list(count * 16, function(k) return byte(k % count, k // count) end),
        w:matrix({ width = 16, layout = "columns" }))
    end
  end)

  it("by default just fit the longest word and its terminator", function()
    local matrix = gpu.words("a bcd"):matrix()
    assert.same({ { 2, 4 }, "a\0\0\0bcd\0" }, { matrix.shape, matrix:bytes() })
  end)

  it("name the first word that does not fit", function()
    local w = gpu.words("a bcd efghi")
    raises(function() w:matrix({ width = 3 }) end, 'word 1, "bcd"', "width of 3", "6 would fit")
    raises(function() w:matrix({ width = 0 }) end, "matrix: width")
  end)
end)

describe("gpu.read_words", function()
  it("reads words or lines, whatever the line ends", function()
    for _, ending in ipairs({ "\n", "\r\n", "\r" }) do
      local text = "New York" .. ending .. ending .. "Oslo "
      assert.same({ "New", "York", "Oslo" }, read(text))
      assert.same({ "New York", "Oslo" }, read(text, { by = "line" }))
    end
    assert.same({}, read(""))
  end)

  it("drops a byte-order mark, and turns UTF-16 into UTF-8", function()
    local expected = { "\u{E9}", "\u{1F600}" }
    assert.same(expected, read("\u{FEFF}\u{E9} \u{1F600}"))
    for _, order in ipairs({ "<", ">" }) do
      assert.same(expected, read((order .. ("I2"):rep(5)):pack(0xFEFF, 0xE9, 0x20, 0xD83D, 0xDE00)))
    end
  end)

  it("is not written with a word that would read back as two", function()
    local file <close> = helpers.file("old")
    raises(function() gpu.words({ "a", "", "b\nc" }):write(file.path) end, "word 2 holds a newline")
    assert.same({ "old" }, gpu.read_words(file.path):totable())
  end)

  it("keeps bytes that are not UTF-8", function() assert.same({ "caf\233" }, read("caf\233\n")) end)

  it("names a file that it cannot read, and why", function()
    raises(function() gpu.read_words("no/such/file.txt") end, "no/such/file.txt", "No such file")
    raises(function() gpu.read_words(".") end, "read_words", "directory")
    raises(function() gpu.read_words() end, "read_words: the path")
    for bytes, cause in pairs({
      ["\31\139\8\0"] = "gzip", ["a\0b\0 \0c\0"] = "UTF-16", ["\255\254a"] = "UTF-16",
      ["\255\254\0\0a\0\0\0"] = "UTF-32",
    }) do
      local file <close> = helpers.file(bytes)
      raises(function() gpu.read_words(file.path) end, file.path, cause)
    end
  end)
end)

describe("cush::Words", function()
  it("gives a kernel each word's size, bytes and order", function()
    local k = gpu.kernel([=[
      #include <cush/words.cuh>
      __global__ void inspect(int (*out)[4], cush::Words words) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i >= words.size()) return;
        out[i][0] = words[i].size();
        out[i][1] = (unsigned char)words[i][0];
        out[i][2] = words[i] == words[0];
        out[i][3] = words[i] < words[0];
      }]=])
    local w, out = gpu.words({ "ab", "a", "abc", "ab", "", "\200", "aa" }), gpu.empty({ 7, 4 }, "i32")
    k({ threads = #w })(out, w)
    assert.same({
      { 2, 97, 1, 0 }, { 1, 97, 0, 1 }, { 3, 97, 0, 0 }, { 2, 97, 1, 0 }, { 0, 0, 0, 1 }, { 1, 200, 0, 0 },
      { 2, 97, 0, 1 },
    }, out:totable())
    raises(function() k({ threads = 1 })(out, { "a" }) end, "argument 2", "gpu.words")
    raises(function() k({ threads = 1 })(w, w) end, "argument 1", ":matrix()")
    w:free()
    raises(function() k({ threads = 1 })(out, w) end, "argument 2", "freed")
  end)

  local function assert_prints_all(path)
    local script <close> = helpers.file([==[
      local w = gpu.read_words(arg[1])
      gpu.kernel([=[
        #include <cush/words.cuh>
        __global__ void show(cush::Words words) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < words.size()) printf("%s\n", words[i].c_str());
        }]=]){threads = #w}(w)]==])
    local expected, printed = {}, helpers.lines(helpers.cush(script.path, path))
    for line in io.lines(path) do expected[#expected + 1] = line:match("%S+") end
    table.sort(expected)
    table.sort(printed)
    assert.equal(#expected, #printed, printed[1])
    assert.is_true(table.concat(expected, " ") == table.concat(printed, " "))
  end

  it("prints one word a thread, and loses none", function()
    local file <close> = helpers.file(table.concat(list(50000, function(i) return "word" .. i end), "\n"))
    assert_prints_all(file.path)
  end)

  local has_enable <close> = io.open(ENABLE)
  local it_if_present = has_enable and it or pending
  it_if_present("prints all 172,823 words of the ENABLE list", function()
    assert.equal(172823, #gpu.read_words(ENABLE))
    assert_prints_all(ENABLE)
  end)
end)
