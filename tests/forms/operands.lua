-- The values that forms compute on. The recorded answers depend on every bit of them.
--
-- A kind of operand has a register size, and a value for each row (a thread) of each column (an
-- operand). The first rows of columns 0 and 1 hold every pair of a kind's edge values.
local mix = require("tests.cases.inputs").mix

local operands = {}

-- Bits of exponent and of fraction.
operands.FLOATS = { f16 = { 5, 10 }, bf16 = { 8, 7 }, f32 = { 8, 23 }, f64 = { 11, 52 } }

local function low(value, bits) return value & (1 << bits) - 1 end

-- A repeatable stream: draw() is 64 bits, draw(n) is below n, and draw(list) is an item.
function operands.stream(row, salt)
  local state = mix(row, salt)
  return function(choices)
    state = state + 1
    local value = mix(state, salt)
    if type(choices) == "table" then return choices[value % #choices + 1] end
    return choices and value % choices or value << 32 | mix(state, ~salt)
  end
end

-- Random bits whose last `cut` lie at or beside a point where rounding them off changes direction.
local function near_tie(draw, cut)
  return (draw() >> cut << cut) + draw({ 0, 1, 1, 1 }) * (1 << cut - 1) + draw({ -1, 0, 0, 1 })
end

local function with_edges(bits, edges, random)
  local function value(row, column, draw)
    if row < #edges * #edges and column < 2 then return edges[(column == 0 and row // #edges or row) % #edges + 1] end
    if row < #edges * #edges or draw(12) == 0 then return draw(edges) end
    if column == 0 or draw(6) > 0 then return random(draw) end
    return random(operands.stream(row, 0)) + draw({ 0, 0, 1, -1, 1 << bits - 1 })
  end
  return { bits = bits, value = value }
end

local function integer(bits)
  local top, half = 1 << bits - 1, 1 << bits // 2
  return with_edges(bits, { 0, 1, -1, 2, -7, top, top - 1, top + 1, half, half - 1, half >> 1, -128 }, function(draw)
    local style, length = draw(5), 1 + draw(bits)
    if style < 2 then return draw() end
    local size = style == 2 and low(draw(), length) or (1 << length - 1) + draw(3) - 1
    if style == 4 then
      size = low(near_tie(draw, math.max(1, length - draw({ 8, 11, 24, 53 }))), length) | 1 << length - 1
    end
    return draw({ size, size, -size })
  end)
end

-- Where some integer or narrower float overflows, loses its fraction, or turns subnormal or zero.
local EXPONENTS = { -150, -149, -134, -133, -127, -126, -75, -64, -63, -25, -24, -17, -15, -14, -10, -7, -1, -1, 0, 0,
  1, 6, 7, 7, 8, 8, 14, 15, 15, 16, 22, 23, 30, 31, 31, 32, 51, 52, 62, 63, 63, 64, 126, 127, 128 }

local function float(exponent_bits, fraction_bits)
  local bias, unit = (1 << exponent_bits - 1) - 1, 1 << fraction_bits
  local sign, one, infinity = unit << exponent_bits, bias * unit, (2 * bias + 1) * unit
  local edges = { 0, sign, infinity, sign | infinity, infinity | unit >> 1 | 3, sign | infinity | unit >> 2 | 5, 1,
    sign | unit - 1, unit, infinity - 1, one, one - 1, sign | one | unit >> 1 }
  return with_edges(1 + exponent_bits + fraction_bits, edges, function(draw)
    local exponent = bias + draw({ draw(12) - 4, draw(12) - 4, draw(EXPONENTS), draw(EXPONENTS), draw(2 * bias) - bias,
      draw({ -bias, -bias, 1 - bias, -bias // 2, bias }) })
    if exponent < 0 or exponent > 2 * bias then exponent = bias + draw(8) - 2 end
    local kept = math.min(draw({ 2, 3, 7, 10, 10, 23, math.max(exponent - bias, 0) }), fraction_bits - 1)
    local fraction = draw({ draw(), draw(), near_tie(draw, fraction_bits - kept), near_tie(draw, fraction_bits - kept),
      draw({ 0, 1, -1, -1 << fraction_bits - kept - 1 }) })
    return draw(2) * sign | exponent * unit | low(fraction, fraction_bits)
  end)
end

-- Fills a register with values of a narrower kind.
local function packed(kind, bits)
  return { bits = bits, value = function(row, column)
    local word = 0
    for part = 0, bits // kind.bits - 1 do
      local shifted = row ~ part * 171
      word = word << kind.bits | low(kind.value(shifted, column, operands.stream(shifted, column)), kind.bits)
    end
    return word
  end }
end

-- Whole numbers from -4 to 4, whose sums are exact in any order.
local function whole(exponent_bits, fraction_bits)
  local bits = 1 + exponent_bits + fraction_bits
  local one = (1 << exponent_bits - 1) - 1 << fraction_bits
  local half = 1 << fraction_bits - 1
  return { bits = bits, value = function(_, _, draw)
    local size = draw({ 0, one, one + 2 * half, one + 3 * half, one + 4 * half })
    return size == 0 and 0 or size | draw(2) << bits - 1
  end }
end

local function kind(bits, value) return { bits = bits, value = value } end

-- Each warp has one of four habits: all 0, all 1, one lane apart, or mixed.
local function by_warp(choices)
  return function(row, column, draw)
    local habit = (row // 32 + column) % 4
    return habit < 2 and habit or habit == 2 and (row % 32 == row // 32 * 3 % 32 and 0 or 1) or draw(choices)
  end
end

local KINDS = {
  i8 = integer(8), i16 = integer(16), i32 = integer(32), i64 = integer(64),
  pred = kind(1, function(_, _, draw) return draw(2) end),
  count = kind(32, function(_, _, draw)
    return draw({ draw(33), draw(33), draw(70), draw({ 0, 31, 32, 64, 255 }) })
  end),
  lane = kind(32, function(_, _, draw) return draw(32) end),
  step = kind(32, function(_, _, draw) return draw(17) - 8 end),
  bytes = kind(16, function(row) return low(row, 8) << 8 | low(row * 7 + row // 256, 8) end),
  rough = kind(64, function(_, _, draw) return draw() & ~(0x7fc << 52) | 0x3fc << 52 end),
  noise = kind(32, function(_, _, draw) return draw() end),
  ballot = kind(1, by_warp(2)), few32 = kind(32, by_warp(5)), few64 = kind(64, by_warp({ 0, 1, 1 << 32, -1 })),
  wholee4m3 = packed(whole(4, 3), 32), wholee5m2 = packed(whole(5, 2), 32),
}
for name, format in pairs(operands.FLOATS) do
  KINDS[name] = float(table.unpack(format))
  KINDS["whole" .. name] = packed(whole(table.unpack(format)), math.max(32, KINDS[name].bits))
end
for _, name in ipairs({ "i16", "f16", "bf16" }) do KINDS[name .. "x2"] = packed(KINDS[name], 32) end
KINDS.i8x4 = packed(KINDS.i8, 32)
-- A sparse matrix's metadata: which two of four places are kept, or for tf32 which half of them.
KINDS.places = packed(kind(4, function(_, _, draw) return draw({ 4, 8, 9, 12, 13, 14 }) end), 32)
KINDS.halves = packed(kind(4, function(_, _, draw) return draw({ 4, 14 }) end), 32)

function operands.bits(name) return assert(KINDS[name], name).bits end

function operands.value(name, column, row)
  return low(KINDS[name].value(row, column, operands.stream(row, column)), KINDS[name].bits)
end

return operands
