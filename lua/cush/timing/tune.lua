--- Tries a kernel's blocks and defines, and ranks those that give the right result.
local args = require("cush.base.args")
local candidates = require("cush.timing.candidates")
local compare = require("cush.compare")
local core = require("cush.core")
local errors = require("cush.base.errors")
local kernel = require("cush.cuda.kernel")
local module = require("cush.module")
local ranking = require("cush.timing.ranking")
local reach = require("cush.timing.reach")
local stopwatch = require("cush.timing.stopwatch")

local tune = {}

--- A combination on its way through the search.
---@class cush.Trial
---@field combination cush.Combination
---@field launch? cush.Launch
---@field uses? cush.Use[]
---@field rejection? cush.Rejected

--- Calls `f`, and rejects the trial if that fails. Ctrl-C is no fault of the trial's.
---@param trial cush.Trial
---@param stage "compile"|"launch"|"result"
---@param f fun()
local function attempt(trial, stage, f)
  if trial.rejection then return end
  local ok, problem = pcall(f)
  if ok then return end
  local report = type(problem) == "table" and problem.findings and problem or nil
  if errors.is_interrupt(problem) then error(problem, 0) end
  local reason = report and tostring(report) or tostring(problem):gsub("^[^\n]-:%d+: ", ""):gsub("^tune: ", "")
  trial.rejection = {
    block = trial.combination.block, defines = trial.combination.defines, stage = report and "finding" or stage,
    reason = reason, report = report,
  }
end

--- Gives a recompiled kernel's variables the values that the original's have now.
---@param variant cush.Kernel
---@param k cush.Kernel
local function inherit_variables(variant, k)
  local ids = core.globals(k.unit.program)
  for name, id in pairs(variant ~= k and core.globals(variant.unit.program) or {}) do
    local to, from = core.variable(variant.unit.program, id), ids[name] and core.variable(k.unit.program, ids[name])
    local shape = from and { math.min(to.nbytes, from.nbytes) }
    if shape then core.copy(core.view(to, 0, shape, "u8"), core.view(from, 0, shape, "u8")) end
  end
end

--- Compiles each combination and makes its launch.
---@param k cush.Kernel
---@param options cush.TuneOptions
---@param combinations cush.Combination[]
---@param arguments table
---@param default_threads? integer
---@return cush.Trial[]
local function prepare(k, options, combinations, arguments, default_threads)
  local trials, variants = {}, {}
  for i, combination in ipairs(combinations) do
    local shape, defines = candidates.shape(options, combination, default_threads), combination.defines
    local trial = { combination = { block = shape.block, defines = defines } }
    attempt(trial, "compile", function()
      if variants[defines] then return end
      local variant = candidates.compile(k, defines)
      inherit_variables(variant, k)
      variants[defines] = variant
    end)
    attempt(trial, "launch", function()
      trial.launch = variants[defines](shape)
      trial.uses = reach.uses(variants[defines], arguments)
    end)
    trials[i] = trial
  end
  return trials
end

--- The arguments that no trial reads. They are spoiled before a checked run, or else a result left
--- in them from before would cover for elements that a trial does not write.
---@param trials cush.Trial[]
---@return cush.Use[]
local function pure_outputs(trials)
  local outputs, inputs = {}, {}
  for _, trial in ipairs(trials) do
    for _, use in ipairs(trial.uses or {}) do
      if use.reads then inputs[use.address .. " " .. use.buffer.nbytes] = use else outputs[use.buffer] = use end
    end
  end
  local pure = {}
  for _, output in pairs(outputs) do
    local is_read = false
    for _, input in pairs(inputs) do
      is_read = is_read or output.address < input.address + input.buffer.nbytes
        and input.address < output.address + output.buffer.nbytes
    end
    if output.is_output and not is_read then
      output.writes, pure[#pure + 1] = true, output
    end
  end
  return pure
end

--- As any dtype, neither zero nor NaN, and as a float too small to matter.
local SPOILED_BYTE = 0xA5

--- Another block or tile adds in another order, so floats get some room.
local TOLERANCES = { f16 = 4e-3, bf16 = 3e-2, f32 = 1e-4, f64 = 1e-10 }
local SAMPLE_COUNT = 255

--- The median magnitude of some elements from the middle, which sets the scale of rounding errors.
---@param buffer cush.Buffer
---@return number
local function typical_magnitude(buffer)
  local count, sizes = math.min(buffer.count, SAMPLE_COUNT), {}
  local offset_bytes = (buffer.count - count) // 2 * (buffer.nbytes // buffer.count)
  for _, value in ipairs(core.to_table(core.view(buffer, offset_bytes, { count }, buffer.dtype))) do
    if value - value == 0 then sizes[#sizes + 1] = math.abs(value) end
  end
  table.sort(sizes)
  return sizes[(#sizes + 1) // 2] or 0
end

--- The same for the same buffer in every trial.
---@param use cush.Use
---@param position integer among the trial's uses
---@return string|integer
local function key_of(use, position) return use.source == "argument" and position or use.name end

--- Fails unless a trial's outputs are those of the reference.
---@param trial cush.Trial
---@param expected table<string|integer, cush.Buffer>
---@param options cush.TuneOptions
local function compare_outputs(trial, expected, options)
  for i, use in ipairs(trial.uses) do
    local actual, wanted = use.buffer, expected[key_of(use, i)]
    local is_variable = use.source == "variable"
    -- A variable's type takes a compilation to learn, so it is asked for only if the bytes differ.
    if wanted and wanted.nbytes == actual.nbytes and not (is_variable and core.read(actual) == core.read(wanted)) then
      if is_variable then
        actual = module.globals(trial.launch.kernel)[use.name]
        wanted = core.view(wanted, 0, actual.shape, actual.dtype)
      end
      local tolerance = TOLERANCES[actual.dtype]
      local rtol = tolerance and (options.rtol or tolerance) or 0
      local atol = tolerance and (options.atol or rtol * typical_magnitude(wanted)) or 0
      local same, reason = compare.allclose(actual, wanted, { rtol = rtol, atol = atol, equal_nan = true })
      if not same then error(("it changes %s: %s"):format(use.name, reason), 0) end
    end
  end
end

---@param trial cush.Trial
---@return table<string|integer, cush.Buffer>
local function copy_outputs(trial)
  local copies = {}
  for i, use in ipairs(trial.uses) do
    if use.is_output then copies[key_of(use, i)] = reach.copy(use.buffer) end
  end
  return copies
end

--- The combinations whose result may serve as the right one, ahead of those that are tried: the one
--- that the user names, or else the kernel as it is, with each block for which it has a shape.
---@param k cush.Kernel
---@param options cush.TuneOptions
---@param combinations cush.Combination[]
---@return cush.Combination[]
local function references(k, options, combinations)
  local first, given = combinations[1], options.reference
  if given then return { { block = given.block or first.block, defines = given.defines or {} } } end
  local list, own = {}, {}
  for name in pairs(first.defines) do
    own[name] = (k.unit.request.defines or {})[name]
    if own[name] == nil and type(first.block) == "function" then return {} end
  end
  for _, combination in ipairs(next(first.defines) and combinations or {}) do
    local plain = { block = combination.block, defines = own }
    if combination.defines == first.defines and pcall(candidates.shape, options, plain, 1) then
      list[#list + 1] = plain
    end
  end
  return list
end

--- Runs the search, on any device.
---@param k cush.Kernel
---@param options cush.TuneOptions
---@param combinations cush.Combination[]
---@param ... any the kernel's arguments
---@return cush.Ranking
local function search(k, options, combinations, ...)
  local arguments = reach.arguments(k, ...)
  local result = { kernel = k.name, ranked = {}, rejected = {} }
  local own_uses = reach.uses(k, arguments)
  -- A launch of no blocks checks the arguments, whose mistakes are no combination's.
  local empty = k({ threads = 0, block = k.unit.signatures[k.number].block or 1,
    cluster = k.unit.signatures[k.number].cluster or options.cluster and 1 })
  reach.preserve(own_uses, function() stopwatch.run_checked(empty, arguments) end)
  for _, use in ipairs(options.grid == nil and options.threads == nil and own_uses or {}) do
    if use.writes and use.source == "argument" then result.threads = result.threads or use.buffer.count end
  end

  local all = references(k, options, combinations)
  local reference_count = #all
  table.move(combinations, 1, #combinations, #all + 1, all)
  local trials = prepare(k, options, all, arguments, result.threads)
  local spoiled, expected = pure_outputs(trials), nil

  ---@param trial cush.Trial
  ---@param is_ranked boolean
  local function run(trial, is_ranked)
    reach.preserve(trial.uses, function(restore)
      for _, use in ipairs(spoiled) do core.fill(use.buffer, SPOILED_BYTE) end
      stopwatch.run_checked(trial.launch, arguments)
      if not expected then expected, result.reference = copy_outputs(trial), trial.combination end
      if not is_ranked then return end
      attempt(trial, "result", function() compare_outputs(trial, expected, options) end)
      if trial.rejection then return end
      local timing = stopwatch.time_launch(trial.launch, arguments, trial.uses, restore)
      local about = core.describe_launch(trial.launch)
      local launch = kernel.launch(about.kernel, about.grid, about.block, about.shared, { cluster = about.cluster })
      table.insert(result.ranked, ranking.entry(timing, trial.combination, launch))
    end)
  end

  reach.preserve(spoiled, function()
    for i, trial in ipairs(trials) do
      local is_ranked = i > reference_count
      if is_ranked or not expected then attempt(trial, "launch", function() run(trial, is_ranked) end) end
      if is_ranked then table.insert(result.rejected, trial.rejection) end
      if options.reference and not expected then args.fail("tune: the reference fails: %s", trial.rejection.reason) end
    end
  end)
  for _, copy in pairs(expected or {}) do core.free(copy) end
  return ranking.finish(result)
end

--- All of `k:tune` but its need for a GPU.
---@param k cush.Kernel
---@param given any the options
---@param ... any the kernel's arguments
---@return cush.Ranking|fun(...: any): cush.Ranking
function tune.start(k, given, ...)
  local options, combinations = candidates.list(k, given)
  local listed = options.args
  if listed then
    if select("#", ...) > 0 then args.fail("tune: the arguments are given twice, as args and after the options") end
    return search(k, options, combinations, table.unpack(listed, 1, listed.n or math.max(#listed, #k.params)))
  end
  if select("#", ...) > 0 or #k.params == 0 then return search(k, options, combinations, ...) end
  return setmetatable({}, {
    __call = function(_, ...) return search(k, options, combinations, ...) end,
    __tostring = function()
      return ("tuning of %s: %d combinations; call it with the arguments"):format(k.name, #combinations)
    end,
  }) --[[@as function]]
end

---@class cush.Kernel
local Kernel = kernel.Kernel

--- Tries each combination of a block and defines on a GPU, and ranks them by time. One is rejected,
--- with the reason, if it does not compile or launch, draws a finding, or changes the result.
--- `k:tune({block = {64, 256}, defines = {TILE = {8, 16}}, threads = n}, out, input, n)` gives
--- `{best, ranked, rejected}`, and `best.launch` is ready to call. The arguments may instead be the
--- option `args`, or follow as in `k:tune{...}(out, input, n)`; they stay as they were. `block`,
--- `grid`, `threads` and `shared` may be functions of the combination.
---
---     local twice = gpu.kernel"__global__ void twice(float *x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }"
---     if gpu.device().kind == "cuda" then print(twice:tune({block = {64, 256}, threads = 2^20}, gpu.random(2^20))) end
---@param options cush.TuneOptions
---@param ... any the kernel's arguments
---@return cush.Ranking|fun(...: any): cush.Ranking
function Kernel:tune(options, ...)
  kernel.check_self(self, "tune")
  if core.device().kind ~= "cuda" then
    args.fail("tune: needs a GPU, since the simulator's times are not a GPU's; launch:profile works without one")
  end
  return tune.start(self, options, ...)
end

return tune
