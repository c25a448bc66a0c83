--- Tries a test on the sizes where kernels break, and shrinks a failure to the least.
local args = require("cush.base.args")
local core = require("cush.core")
local errors = require("cush.base.errors")
local results = require("cush.base.results")

local forall = {}

local DEFAULT_TRIES = 100
--- So many values are tried one by one, from the start of a range and then below a failure.
local FIRST_VALUES, NEAR_VALUES = 2048, 300
local EDGES = { 32, 64, 96, 128, 256, 512, 768, 1024, 2048, 4096, 65536 }
local ODDITIES = { 0, 1, 2, 3, 5, 7, 13, 17, 37, 97, 251, 509, 1021, 4099 }

--- A parameter takes the integers from `low` to `high`, or the choices with those numbers.
---@class cush.Range
---@field name string
---@field low integer
---@field high integer
---@field choices? any[]
---@field awkward integer[] rising

--- What `gpu.forall` raises.
---@class cush.Counterexample
---@field case table<string, any> the least that fails
---@field cause any the body's error for it
---@field seed integer
---@field message string
local Counterexample = { __name = "cush.counterexample", noun = "a counterexample" }
results.printable(Counterexample, function(failure) return failure.message end)

--- Lua's own generator belongs to the user, so this is SplitMix64.
---@param state integer
---@return fun(low: integer, high: integer): integer
local function new_generator(state)
  return function(low, high)
    state = state + 0x9e3779b97f4a7c15
    local bits = (state ~ state >> 30) * 0xbf58476d1ce4e5b9
    bits = (bits ~ bits >> 27) * 0x94d049bb133111eb
    return low + ((bits ~ bits >> 31) >> 1) % (high - low + 1)
  end
end

---@param low integer
---@param high integer
---@return integer[]
local function awkward_values(low, high)
  local list, is_listed = {}, {}
  local function add(from, to)
    for value = math.max(from, low), math.min(to, high) do
      if not is_listed[value] then list[#list + 1], is_listed[value] = value, true end
    end
  end
  add(low, low + 1)
  add(high - 1, high)
  for _, value in ipairs(ODDITIES) do add(value, value) end
  for _, edge in ipairs(EDGES) do add(edge - 1, edge + 1) end
  for _, step in ipairs({ 32, 256 }) do
    for _, edge in ipairs({ low + -low % step, high - high % step }) do add(edge - 1, edge + 1) end
  end
  table.sort(list)
  return list
end

---@param name any
---@param given any
---@return cush.Range
local function range_of(name, given)
  if type(name) ~= "string" or not args.is_plain_table(given) or #given == 0 then
    args.fail("forall: each range needs a name and two ends, as in {n = {1, 5000}}; got %s for %s",
      args.describe(given), args.describe(name))
  end
  if #given ~= 2 or type(given[1]) ~= "number" then
    return { name = name, low = 1, high = #given, choices = given, awkward = { 1, #given } }
  end
  local limit = 1 << 61
  local low = args.integer(given[1], ("forall: the start of %s"):format(name), -limit, limit)
  local high = args.integer(given[2], ("forall: the end of %s"):format(name), low, limit)
  return { name = name, low = low, high = high, awkward = awkward_values(low, high) }
end

--- The first tries take every awkward value once: in rising order for one parameter, so that they start
--- cheap, and mixed for the others. The rest are random, and half of them small.
---@param ranges cush.Range[]
---@param tries integer
---@param random fun(low: integer, high: integer): integer
---@return fun(): integer[]?
local function cases_of(ranges, tries, random)
  local lists, try = {}, 0
  for i, range in ipairs(ranges) do
    local list = { table.unpack(range.awkward) }
    for k = (i > 1 or #list > tries) and #list or 0, 3, -1 do
      local other = random(2, k)
      list[k], list[other] = list[other], list[k]
    end
    lists[i] = list
  end
  return function()
    try = try + 1
    local values = {}
    for i, range in ipairs(ranges) do
      local way, span = random(1, 4), range.high - range.low
      values[i] = lists[i][try] or way == 1 and #ranges > 1 and lists[i][random(1, #lists[i])]
        or range.low + random(0, way == 2 and not range.choices and span >> random(1, 6) or span)
    end
    return try <= tries and values or nil
  end
end

--- The least value of one parameter that still fails. Past the first values, which are all tried, it is
--- one below which the near ones pass.
---@param range cush.Range
---@param value integer that fails
---@param fails fun(value: integer): boolean
---@return integer
local function shrink(range, value, fails)
  local passing = math.min(value - 1, range.low + FIRST_VALUES - 1)
  for less = range.low, passing do
    if fails(less) then return less end
  end
  for _, less in ipairs(range.awkward) do
    if less < value and fails(less) then value = less end
  end
  local floor = passing
  repeat
    while value - passing > 1 do
      local middle = passing + (value - passing) // 2
      if fails(middle) then value = middle else passing = middle end
    end
    local before = value
    for less = math.max(value - NEAR_VALUES, floor + 1), value - 1 do
      if less < value and fails(less) then value = less end
    end
    passing = floor
  until value == before
  return value
end

---@param ranges cush.Range[]
---@param values integer[]
---@return table<string, any> case
---@return string text
local function case_of(ranges, values)
  local case, texts = {}, {}
  for i, range in ipairs(ranges) do
    local value = values[i]
    if range.choices then value = range.choices[value] end
    case[range.name] = value
    texts[i] = ("%s = %s"):format(range.name, type(value) == "string" and ("%q"):format(value) or tostring(value))
  end
  return case, "{" .. table.concat(texts, ", ") .. "}"
end

--- Calls `body{n = ...}` with values from each range: its ends, 1, the neighbours of multiples of 32 and
--- of 256, primes, and random ones. A list that is not two numbers gives choices. If the body raises an
--- error, so does `forall`: its `case` is the least that fails, its `cause` the body's error, and its
--- `seed` repeats the search.
---
---     ok, failure = pcall(gpu.forall, {n = {1, 5000}}, function(case) assert(case.n <= 256) end)
---     failure.case.n  --> 257
---@param ranges table<string, any[]>
---@param body fun(case: table<string, any>)
---@param options? {tries: integer?, seed: integer?} by default 100 tries, and a new seed
function forall.forall(ranges, body, options)
  if not args.is_plain_table(ranges) or not next(ranges) then
    args.fail("forall: the first argument names the ranges, as in {n = {1, 5000}}; got %s", args.describe(ranges))
  end
  if type(body) ~= "function" then args.fail("forall: the body must be a function; got %s", args.describe(body)) end
  options = args.options(options, "forall", { "tries", "seed" })
  local tries = args.integer_or(options.tries, DEFAULT_TRIES, "forall: tries", 1)
  local seed = args.integer_or(options.seed, core.entropy() & 0x7fffffff, "forall: seed")
  local list, outcomes = {}, {}
  for name, given in pairs(ranges) do list[#list + 1] = range_of(name, given) end
  table.sort(list, function(a, b) return a.name < b.name end)

  local function outcome_of(values)
    local key = table.concat(values, " ")
    if not outcomes[key] then
      local ok, cause = pcall(body, (case_of(list, values)))
      if not ok and errors.is_interrupt(cause) then error(cause, 0) end
      outcomes[key] = { fails = not ok, cause = cause }
    end
    return outcomes[key]
  end

  for values in cases_of(list, tries, new_generator(seed)) do
    if outcome_of(values).fails then
      repeat
        local before = table.concat(values, " ")
        for i, range in ipairs(list) do
          values[i] = shrink(range, values[i], function(value)
            local other = { table.unpack(values) }
            other[i] = value
            return outcome_of(other).fails
          end)
        end
      until table.concat(values, " ") == before
      local case, text = case_of(list, values)
      local cause = outcome_of(values).cause
      local message = ("forall: the least case that fails is %s (seed %d):\n%s"):format(text, seed, tostring(cause))
      local failure = { case = case, cause = cause, seed = seed, message = message }
      error(setmetatable(failure, Counterexample --[[@as metatable]]))
    end
  end
end

return forall
