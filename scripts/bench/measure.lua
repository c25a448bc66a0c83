-- What the benchmarks share: timing, the card's ceilings, and the table that they print.
local core = require("cush.core")
local gpu = require("cush")

local measure = {}

---@param values number[]
---@return number
function measure.median(values)
  table.sort(values)
  return values[(#values + 1) // 2]
end

--- The median of seven calls after two warm-ups, in milliseconds. Allocating the result and
--- waiting for it are included, and it is freed outside the timed part.
---@param f fun(): cush.Buffer?
---@param prepare? function runs before each call, untimed
---@return number
function measure.milliseconds(f, prepare)
  local times = {}
  for run = -1, 7 do
    if prepare then prepare() end
    gpu.sync()
    local start = gpu.clock()
    local _ <close> = f()
    gpu.sync()
    times[math.max(run, 1)] = 1e3 * (gpu.clock() - start)
  end
  return measure.median(times)
end

--- The least time of some launches, in seconds of `clock`. Each gets new arguments, made untimed.
---@param launch cush.Launch
---@param arguments fun(): ...
---@param runs integer
---@param clock fun(): number
---@return number
function measure.least(launch, arguments, runs, clock)
  local least = math.huge
  for _ = 1, runs do
    collectgarbage()
    local args = table.pack(arguments())
    local start = clock()
    launch(table.unpack(args))
    least = math.min(least, clock() - start)
  end
  return least
end

--- Milliseconds for each byte that cudaMemcpy moves (read plus written) and that cudaMemset writes.
---@param bytes integer
---@return number copy
---@return number fill
function measure.ceilings(bytes)
  local from <close> = gpu.random(bytes // 4)
  local to <close> = gpu.empty(bytes // 4)
  local copy_ms = measure.milliseconds(function() to:copy_from(from) end)
  local fill_ms = measure.milliseconds(function() to:fill(0) end)
  return copy_ms / (2 * bytes), fill_ms / bytes
end

--- Wall-clock milliseconds for a shell command: the median of `runs`, after one warm-up.
---@param command string
---@param runs integer
---@return number
function measure.command(command, runs)
  local times = {}
  for run = 0, runs do
    local start = gpu.clock()
    assert(os.execute(command), "failed: " .. command)
    times[math.max(run, 1)] = 1e3 * (gpu.clock() - start)
  end
  return measure.median(times)
end

--- What a shell command prints. It must succeed.
---@param command string
---@return string
function measure.output(command)
  local pipe = assert(io.popen(command))
  local output = pipe:read("a")
  assert(pipe:close(), "failed: " .. command)
  return output
end

--- Quotes a word for a shell.
---@param word string
---@return string
function measure.quote(word) return "'" .. word:gsub("'", "'\\''") .. "'" end

--- The absolute path of the running cush, quoted for a shell.
---@return string
function measure.cush() return measure.quote(assert(core.real_path((core.own_file())))) end

--- Unless this process simulates on one core, runs the script again in one that does, and exits.
function measure.on_one_simulated_core()
  if os.getenv("CUSH_THREADS") == "1" and gpu.device().kind == "sim" then return end
  local words = { "CUSH_THREADS=1", measure.cush(), "--device sim" }
  for i = 0, #arg do words[#words + 1] = measure.quote(arg[i]) end
  os.exit(os.execute(table.concat(words, " ")) == true)
end

return measure
