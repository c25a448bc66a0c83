local gpu = require("cush")
local helpers = require("tests.helpers")

local function by_definition(text)
  local doubled, last = text .. text, {}
  local rows = helpers.list(#text, function(i) return doubled:sub(i + 1, i + #text) end)
  table.sort(rows)
  local first
  for i, row in ipairs(rows) do last[i], first = row:sub(-1), first or row == text and i - 1 end
  return table.concat(last), first or 0
end

local function random_text(size, low, high)
  return table.concat(helpers.list(size, function() return string.char(math.random(low, high)) end))
end

local function fibonacci(size)
  local a, b = "a", "ab"
  while #b < size do a, b = b, b .. a end
  return b:sub(1, size)
end

describe("bwt", function()
  it("gives annb$aa for banana$", function()
    local last, row = gpu.bwt("banana$")
    assert.same({ "annb$aa", 4 }, { last:bytes(), row })
  end)

  local piece = random_text(90, 0, 255)
  for name, text in pairs({
    ["no text"] = "", ["one byte"] = "\0", ["two bytes"] = "\255\0", ["any bytes"] = random_text(1500, 0, 255),
    ["two letters"] = random_text(2000, 97, 98), ["one letter"] = ("a"):rep(1000), ["a short period"] = ("ab"):rep(3),
    ["a period"] = ("cab"):rep(700), ["a broken period"] = ("cab"):rep(700) .. "ca", ["Fibonacci"] = fibonacci(2500),
    ["long repeats"] = piece:rep(20, "x") .. piece:reverse(), ["runs"] = ("\0"):rep(700) .. piece .. ("\0"):rep(900),
  }) do
    it("equals the last column of the sorted rotations, and is undone, for " .. name, function()
      local last, row = gpu.bwt(text)
      assert.same({ by_definition(text) }, { last:bytes(), row })
      assert.equal(text, gpu.unbwt(last, row):bytes())
    end)
  end

  it("is undone for a text whose ranks overflow the cache #gpu #vast", function()
    local text = gpu.random((1 << 24) + 77, "u8", { seed = 1, high = 3 })
    text:slice(0, 1 << 20):copy_from(text:slice(-(1 << 20)))
    assert(gpu.allclose(gpu.unbwt(gpu.bwt(text)), text))
  end)

  it("takes a view of bytes", function()
    local last = gpu.array("..banana$."):slice(2, -1):view("i8"):bwt()
    assert.same({ "i8", "annb$aa" }, { last.dtype, last:bytes() })
  end)

  it("names what it cannot take", function()
    helpers.raises(function() local _ = gpu.bwt(gpu.array({ 1, 2 })) end, "must be bytes; got i32")
    helpers.raises(function() local _ = gpu.unbwt("abc", 3) end, "row must be 0 to 2")
  end)
end)

describe("a table in the text's place", function()
  it("holds bytes", function()
    assert.same({ 2, 200, 1 }, gpu.bwt({ 2, 1, 200 }):totable())
    assert.same({ 2, 1, 200 }, gpu.unbwt({ 2, 200, 1 }, 1):totable())
  end)
end)
