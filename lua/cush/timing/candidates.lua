--- Reads the options of `k:tune`: the combinations that they ask for, and the launch of each.
local args = require("cush.base.args")
local module = require("cush.module")

local candidates = {}

--- Each define is also a field of its own, as in `c.TILE`.
---@class cush.Combination
---@field block? integer|integer[]
---@field defines table<string, string|number|boolean>

---@alias cush.Tuned integer|integer[]|fun(combination: cush.Combination): (integer|integer[])

---@class cush.TuneOptions
---@field block? (integer|integer[])[]|cush.Tuned the blocks to try; 64 to 1024 threads by default
---@field defines? table<string, any> for each macro, the values to try
---@field threads? cush.Tuned threads in all; one for each element of the first output by default
---@field grid? cush.Tuned blocks, in place of `threads`
---@field cluster? cush.Tuned blocks in a cluster
---@field shared? cush.Tuned bytes of dynamic shared memory
---@field args? table the kernel's arguments
---@field reference? cush.Combination the one whose result is right
---@field rtol? number how far a float may differ, relative to the right one
---@field atol? number and absolutely
---@field check? "guard"|"full"
---@field timeout? number seconds for each checked run, 10 by default

local OPTIONS = {
  "block", "defines", "threads", "grid", "cluster", "shared", "args", "reference", "rtol", "atol", "check", "timeout",
}
local DEFAULT_BLOCKS = { { 64, 128, 256, 512, 1024 }, { { 8, 8 }, { 16, 16 }, { 32, 8 }, { 32, 16 }, { 32, 32 } } }
local DEFAULT_TIMEOUT = 10

--- "256", or "32 x 8".
---@param block any
---@return string
function candidates.block_text(block)
  if not args.is_plain_table(block) then return tostring(math.type(block) and math.tointeger(block) or block) end
  ---@type any[]
  local sizes = { block[1] or block.x or 1, block[2] or block.y or 1, block[3] or block.z or 1 }
  while sizes[2] and sizes[#sizes] == 1 do sizes[#sizes] = nil end
  for i, size in ipairs(sizes) do sizes[i] = candidates.block_text(size) end
  return table.concat(sizes, " x ")
end

---@param map table<string, any>
---@return string[]
function candidates.sorted_names(map)
  local names = {}
  for name in pairs(map) do names[#names + 1] = name end
  table.sort(names)
  return names
end

--- A list of values to try; any other value stands for itself alone.
---@param value any
---@param subject string
---@return any[]
local function choices(value, subject)
  if not args.is_plain_table(value) then return { value } end
  if next(value) == nil then args.fail("%s lists nothing to try", subject) end
  return #value > 0 and value or { value }
end

---@param options table
---@return any[]
local function blocks_of(options)
  if options.block == nil then
    return DEFAULT_BLOCKS[args.is_plain_table(options.threads) and (options.threads[2] or options.threads.y) and 2 or 1]
  end
  local blocks, seen = choices(options.block, "tune: block"), {}
  for _, block in ipairs(blocks) do
    if type(block) ~= "function" and not args.is_plain_table(block) then args.integer(block, "tune: block") end
    local text = candidates.block_text(block)
    if seen[text] then args.fail("tune: block lists %s twice; a block of two axes is {{%s, %s}}", text, text, text) end
    seen[text] = true
  end
  return blocks
end

--- Every way of giving each macro one of its values.
---@param k cush.Kernel
---@param defines any
---@return table[]
local function define_sets(k, defines)
  if defines ~= nil and not args.is_plain_table(defines) then
    args.fail("tune: defines must be a table, such as {TILE = {8, 16}}; got %s", args.describe(defines))
  end
  local source, sets = k.unit.source, { {} }
  for name in pairs(defines or {}) do
    local word = type(name) == "string" and name:match("^[%a_][%w_]*")
    if not word then args.fail("tune: defines: %s is not a macro's name, as in {TILE = 8}", args.describe(name)) end
    if not source:find("%f[%w_]" .. word .. "%f[^%w_]") and not source:find("#%s*include") then
      args.fail("tune: defines: the source of %s never mentions %s", k.name, word)
    end
  end
  for _, name in ipairs(candidates.sorted_names(defines or {})) do
    local longer = {}
    for _, set in ipairs(sets) do
      for _, value in ipairs(choices(defines[name], "tune: defines." .. name)) do
        if not ({ number = true, string = true, boolean = true })[type(value)] then
          args.fail("tune: defines.%s must list numbers, strings or booleans; got %s", name, args.describe(value))
        end
        longer[#longer + 1] = { [name] = value }
        for other, chosen in pairs(set) do longer[#longer][other] = chosen end
      end
    end
    sets = longer
  end
  return sets
end

--- Checks the options, and lists the combinations. Those of one compilation share their `defines`.
---@param k cush.Kernel
---@param options any
---@return cush.TuneOptions options
---@return cush.Combination[] combinations
function candidates.list(k, options)
  options = args.options(options, "tune", OPTIONS)
  if options.grid ~= nil and options.threads ~= nil then args.fail("tune: give either grid or threads, not both") end
  if options.check ~= nil then args.choice(options.check, "tune: check", { "guard", "full" }) end
  for _, name in ipairs({ "rtol", "atol", "timeout" }) do
    if options[name] ~= nil and args.finite(options[name], "tune: " .. name) < 0 then
      args.fail("tune: %s must be 0 or more; got %s", name, options[name])
    end
  end
  if options.args ~= nil and not args.is_plain_table(options.args) then
    args.fail("tune: args must be a list of the kernel's arguments; got %s", args.describe(options.args))
  end
  args.options(options.reference, "tune: reference", { "block", "defines" })
  local required = k.unit.signatures[k.number].block
  local list, blocks = {}, options.block == nil and required and { required } or blocks_of(options)
  for _, defines in ipairs(define_sets(k, options.defines)) do
    for _, block in ipairs(blocks) do list[#list + 1] = { block = block, defines = defines } end
  end
  return options, list
end

--- Compiles a kernel with further defines. Macros that the source overrides are an error.
---@param k cush.Kernel
---@param defines table
---@return cush.Kernel
function candidates.compile(k, defines)
  if next(defines) == nil then return k end
  local variant = module.recompile(k, { defines = defines }, "tune")
  for name in variant.warnings:gmatch('redefinition of macro "([%w_]+)"') do
    if defines[name] ~= nil then args.fail("the source defines %s itself; put that inside #ifndef %s", name, name) end
  end
  return variant
end

--- Returns the options of a combination's launch. This calls the user's functions.
---@param options cush.TuneOptions
---@param combination cush.Combination
---@param default_threads? integer
---@return cush.LaunchOptions
function candidates.shape(options, combination, default_threads)
  local given = { defines = combination.defines }
  for name, value in pairs(combination.defines) do given[name] = given[name] or value end
  local function settle(value)
    if type(value) == "function" then return (value(given)) end
    return value
  end
  given.block = settle(combination.block)
  local shape = {
    block = given.block, grid = settle(options.grid), threads = settle(options.threads),
    cluster = settle(options.cluster),
    shared = settle(options.shared), check = options.check, timeout = options.timeout or DEFAULT_TIMEOUT,
  }
  if shape.timeout == 0 then shape.timeout = nil end
  if shape.grid == nil and shape.threads == nil then
    shape.threads = default_threads or args.fail("tune: give the size, as threads = n or grid = blocks")
  end
  return shape
end

return candidates
