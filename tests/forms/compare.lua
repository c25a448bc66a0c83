-- Compares two answers to a form, and allows only the differences that PTX itself does.
local generate = require("tests.generate")
local operands = require("tests.forms.operands")

local compare = {}

-- A float's value, and the step from it to the next of its format.
local function decode(bits, format)
  local exponent_bits, fraction_bits = table.unpack(operands.FLOATS[format])
  local top = (1 << exponent_bits) - 1
  local exponent, fraction = bits >> fraction_bits & top, bits & (1 << fraction_bits) - 1
  local sign = bits >> exponent_bits + fraction_bits & 1 == 1 and -1 or 1
  if exponent == top then return fraction == 0 and sign * math.huge or 0 / 0, 0 end
  local ulp = 2.0 ^ (math.max(exponent, 1) - top // 2 - fraction_bits)
  return sign * (fraction + math.min(exponent, 1) * (1 << fraction_bits)) * ulp, ulp
end

local function ulps(count) return function(_, _, ulp) return count * ulp end end
local function absolute(power) return function() return 2 ^ power end end
local function relative(power) return function(_, y) return math.abs(y) * 2 ^ power end end

local function circular(x)
  return math.abs(x) <= 2 * math.pi and 2 ^ -20.5 or math.abs(x) <= 100 * math.pi and 2 ^ -14.7 or 2
end

-- The errors that the PTX ISA allows, given the first operand, the result and its last place. The first
-- match counts. It gives no figure for doubles, of which the .ftz forms compute only the upper word.
local ERRORS = {
  { "^sin", circular }, { "^cos", circular },
  { "^lg2", function(x, y) return 2 ^ -22 * (x > 0.5 and x < 2 and 1 or math.abs(y)) end },
  { "^ex2.*%.f32", ulps(2) }, { "^ex2.*%.f16", relative(-9.9) }, { "^ex2.*%.bf16", relative(-7) },
  { "^tanh.*%.f32", relative(-11) }, { "^tanh.*%.f16", absolute(-10.987) }, { "^tanh.*%.bf16", absolute(-8) },
  { "approx%.ftz%.f64", ulps(2 ^ 32) }, { "^rsqrt%.approx%.f64", ulps(1) },
  { "^rcp%.approx", ulps(1) }, { "^sqrt%.approx", relative(-23) }, { "^rsqrt", relative(-22.9) },
  { "^div%.approx", ulps(2) }, { "^div%.full", ulps(2) },
}

-- One more last place allows for the simulator's own rounding. Zeros, infinities and NaNs are exact.
local function is_within(allowed, kind, source, got, want)
  local format = kind:gsub("x2$", "")
  local bits = operands.bits(format)
  for shift = 0, operands.bits(kind) - 1, bits do
    local y, ulp = decode(want >> shift, format)
    local distance = math.abs(decode(got >> shift, format) - y)
    local is_near = distance > 0 and distance <= allowed(decode(source >> shift, format), y, ulp) + ulp
    if (got ~ want) >> shift << 64 - bits ~= 0 and not is_near then return false end
  end
  return true
end

local function is_nan(bits) return bits & math.maxinteger > 0x7FF << 52 end

-- What PTX leaves unspecified, by a pattern for the form and a test of its operands and results.
local UNSPECIFIED = {
  -- Which of several NaNs gives its payload depends on the order that the assembler puts them in.
  { "f64", function(values, got, want)
    local count = 0
    for _, value in ipairs(values) do count = count + (is_nan(value) and 1 or 0) end
    return count > 1 and is_nan(got) and is_nan(want)
  end },
}

local function is_allowed(form, result, values, got, want)
  for _, rule in ipairs(UNSPECIFIED) do
    if form.name:find(rule[1]) and rule[2](values, got, want) then return true end
  end
  for _, rule in ipairs(ERRORS) do
    if form.name:match("%S+"):find(rule[1]) then return is_within(rule[2], result.kind, values[1], got, want) end
  end
  return false
end

local function hexadecimal(values) return (" %x"):rep(#values):format(table.unpack(values)) end

-- Describes the first difference, if there is one. `answer` holds every `options.step`th of the `rows`
-- of `expected`. With `options.is_strict`, no difference is allowed.
function compare.difference(form, answer, expected, rows, options)
  if answer == expected then return nil end
  local row_bytes, before, step = 0, 0, options.step or 1
  for _, result in ipairs(generate.results(form)) do row_bytes = row_bytes + result.bytes end
  if #expected ~= rows * row_bytes then return "no such answer is recorded; scripts/record does that" end
  local count = #answer // row_bytes
  for number, result in ipairs(generate.results(form)) do
    local format = "<I" .. result.bytes
    for slot = 0, count - 1 do
      local got = format:unpack(answer, before * count + slot * result.bytes + 1)
      local want = format:unpack(expected, before * rows + slot * step * result.bytes + 1)
      if got ~= want then
        local values = {}
        for i, source in ipairs(generate.sources(form)) do
          values[i] = ("<j"):unpack(generate.column(source, rows), 8 * slot * step + 1)
        end
        if options.is_strict or not is_allowed(form, result, values, got, want) then
          return ("row %d, operands%s: result %d is %x, not %x")
            :format(slot * step, hexadecimal(values), number, got, want)
        end
      end
    end
    before = before + result.bytes
  end
end

return compare
