local gpu = require("cush")
local helpers = require("tests.helpers")

local function run(name, ...)
  local output, status = helpers.cush("scripts/examples/" .. name .. ".lua", ...)
  assert.equal(0, status, output)
  return helpers.lines(output)
end

-- The words of lines such as "3: fox", in the order of their numbers.
local function numbered(lines)
  local words = {}
  for _, line in ipairs(lines) do
    local index, word = line:match("^(%d+): (.*)")
    if index then words[index + 1] = word end
  end
  return words
end

describe("the example", function()
  it("last_column gets the same column from the built-in and from its own kernel", function()
    local column = 'char[53] "zyxwvutsrqponmlkjihgfedcbazyxwvutsrqponmlkjihgfedcba$"'
    assert.same({ column, 'char[4] "abc$"', column }, run("last_column"))
  end)

  it("all_pairs lists pairs, finds the closest, and goes past 2^32", function()
    local lines = run("all_pairs")
    assert.same({ "i32[6] 12 13 14 23 24 34", "i32[6][2]", "  1 2" }, { table.unpack(lines, 1, 3) })
    assert.equal("points 2 and 4 are closest, 0.25 apart", lines[#lines - 1])
    assert.equal("4949964997\ti64[3] 90000099998 90000099999 90001090002", lines[#lines])
  end)

  it("stencil gets 24 sevens from the built-in and from its own kernel", function()
    local sevens = "i32[24]" .. (" 7"):rep(24)
    assert.same({ sevens, "i32[8] 3 4 4 5 9 9 9 6", "i32[8] -5 1 0 1 8 -3 -3 1", sevens }, run("stencil"))
  end)

  it("random_words shows the seed's words, and draws others with cuRAND", function()
    local lines, words = run("random_words"), gpu.words(gpu.random_words(1000, 10, { seed = 1 }))
    assert.same({ "char[1000][10]", ('  "%s"'):format(words[0]) }, { lines[1], lines[2] })
    assert.equal(('words[2] "%s" "%s"'):format(words[998], words[999]), lines[#lines - 2])
    assert.matches('^char%[40%] "[ACGT]+"$', lines[#lines - 1])
    assert.matches("^words%[4%]" .. (' "' .. ("%l"):rep(10) .. '"'):rep(4) .. "$", lines[#lines])
  end)

  it("word_list prints each word of its own sentence", function()
    local lines = run("word_list")
    assert.equal("i32[9] 3 5 5 3 5 4 3 4 3", lines[2])
    assert.equal("the quick brown fox jumps over the lazy dog", table.concat(numbered(lines), " "))
  end)

  it("word_list prints each word of a file", function()
    local file <close> = helpers.file("one\r\ntwo three\n")
    assert.same({ "one", "two", "three" }, numbered(run("word_list", file.path)))
  end)
end)
