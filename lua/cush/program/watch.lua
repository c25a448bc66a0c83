--- Runs a built program, and gathers what its runtime tells. src/runtime/report.c is the other end.
local assembly = require("cush.program.assembly")
local build = require("cush.program.build")
local core = require("cush.core")
local explain = require("cush.program.explain")
local findings = require("cush.program.findings")
local flags = require("cush.cuda.flags")
local link = require("cush.program.link")
local places = require("cush.program.places")
local plan = require("cush.nvcc.plan")
local replay = require("cush.program.replay")
local setting = require("cush.program.setting")
local system = require("cush.base.system")

local watch = {}

---@class cush.WatchOptions
---@field path string
---@field words string[] its name, and then its arguments
---@field temporary string a folder
---@field input? string a file; by default this process's own input
---@field captures? boolean
---@field setting cush.RunSetting
---@field keeps_arguments? boolean
---@field stops? boolean at the first error, with the live allocations
---@field is_foreign? boolean another linker may have put NVIDIA's libraries first
---@field show? fun(finding: cush.Finding) gets each as it is found

--- The state of one run, and in the end its result.
---@class cush.Watch
---@field options cush.WatchOptions
---@field process cush.Process
---@field places cush.Places
---@field findings cush.Finding[] in the order of finding
---@field by_place table<string, cush.Finding>
---@field waived table<string, true> by place
---@field by_id table<integer, cush.Finding>
---@field failures table[] that are not yet judged
---@field launches table[]
---@field unchecked {name: string, part: string?}[] kernels that the guard cannot check wholly
---@field ending table the runtime's last message, or an empty one
---@field stdout string[]
---@field stderr string[]
---@field output_bytes integer
---@field deadline_s number
---@field paused_s? number since when the time has not been the program's
---@field stop_cause? "interrupt"|"time"|"memory"|"output"
---@field was_stopped? boolean at an error, by `stops`
---@field live? cush.Saved[]
---@field status integer

--- As timeout(1) has it.
local EXIT_TIMED_OUT = 124
local MAX_OUTPUT_BYTES, GRACE_S, LOOK_S = 64 << 20, 2, 0.05

---@param w cush.Watch
---@return string
local function when_stopped(w)
  return w.stop_cause == "time" and ("after %g s"):format(w.options.setting.timeout)
    or w.stop_cause == "output" and ("when it had printed %d MiB"):format(MAX_OUTPUT_BYTES >> 20) or "at Ctrl-C"
end

--- The same mistake on one line is one finding, whoever called that line.
---@param w cush.Watch
---@param m table
local function add(w, m)
  if m.kind == "timeout" and not m.certain then
    -- Ctrl-C reaches each of the program's processes, and then cush asks too.
    if not m.launched and #w.findings > 0 and w.findings[#w.findings].kind == "timeout" then return end
    w.stop_cause = w.stop_cause or "interrupt"
    m.cause = w.stop_cause == "interrupt" and "interrupt" or m.thread and "loop" or "grid"
    m.reason = m.reason or ("the host was still %s %s")
      :format(m.call and "in " .. explain.call_name(m.call) or "running this line", when_stopped(w))
  end
  local id, is_waived = m.id, m.is_waived
  m.is_waived = nil
  local finding = findings.complete(m, w.places, w.options.setting.timeout)
  local key = table.concat({ finding.kind, finding.file or "", finding.line or id or "", finding.buffer or "",
    finding.kernel or "", finding.kind == "api" and finding.call or "", finding.severity }, "\0")
  local is_hosts = finding.found_by == "runtime" and finding.kind ~= "timeout"
  if is_waived or is_hosts and core.waives(finding.source or "", finding.kind) then
    w.waived[key] = true
    return
  end
  if id then w.by_id[id] = w.by_place[key] or finding end
  if w.by_place[key] then return end
  w.by_place[key], w.findings[#w.findings + 1] = finding, finding
  if w.options.show then w.options.show(finding) end
  w.was_stopped = w.was_stopped or w.options.stops and finding.severity == "error"
end

--- Makes findings of the failures whose status was dropped, and that no cudaGetLastError has returned since.
---@param w cush.Watch
---@param fatal? integer the id of one after which the program ended badly
local function judge_failures(w, fatal)
  local kept = {}
  for _, m in ipairs(w.failures) do
    local is_dropped = m.call == "__cudaLaunchKernel"
      or w.places:drops_result(w.places:stack_of(m.frames)[1], explain.call_name(m.call))
    local is_ignored = is_dropped and not m.was_noticed
    m.was_checked = not is_ignored
    if is_ignored or m.id == fatal then add(w, m) else kept[#kept + 1] = m end
  end
  w.failures = kept
end

--- Each returns whether the runtime waits for an answer.
---@type table<string, fun(w: cush.Watch, m: table): boolean?>
local HANDLERS = {}

--- An earlier failure may be the cause, so it is told first.
function HANDLERS.finding(w, m)
  judge_failures(w)
  -- A size with a sizeof in it does not count elements by mistake.
  local at = m.cause == "count" and w.places:stack_of(m.frames)[1]
  local call = at and w.places:calls_at(at, m.call)[1]
  if m.cause ~= "count" or call and not call.arguments:find("sizeof") then add(w, m) end
  return true
end

function HANDLERS.failure(w, m)
  w.failures[#w.failures + 1] = m
  return true
end

function HANDLERS.noticed(w, m)
  for _, failure in ipairs(w.failures) do failure.was_noticed = failure.was_noticed or failure.id == m.id end
end

function HANDLERS.launch(w, m) w.launches[#w.launches + 1] = m end

---@param m table
---@param text? string
---@return true
local function answer_with(m, text)
  system.write(m.answer_path, text or "")
  return true
end

function HANDLERS.rebuild(_, m) return answer_with(m, build.debug_module(m.recipes)) end

--- Returns the text of a file that the runtime wrote, and removes that.
---@param path? string
---@return string
local function take_file(path)
  local text = path and system.read(path) or ""
  if path then os.remove(path) end
  return text
end

function HANDLERS.link(_, m) return answer_with(m, link.join(take_file(m.ptx_path))) end

function HANDLERS.load(w, m)
  return answer_with(m, assembly.load(take_file(m.ptx_path), m.recipe, w.options.setting.gpu.arch))
end

function HANDLERS.pause(w) w.paused_s = w.paused_s or core.clock() end

function HANDLERS.resume(w)
  if w.paused_s and not w.stop_cause then w.deadline_s = w.deadline_s + core.clock() - w.paused_s end
  w.paused_s = nil
end

function HANDLERS.unchecked(w, m) w.unchecked[#w.unchecked + 1] = m end

function HANDLERS.assemble(_, m)
  local given = {}
  for i, flag in ipairs(m.recipe.flags) do given[i] = plan.reveal(flag) end
  local arch = m.recipe.arch == "90a" and "sm_90a" or "sm_90"
  return answer_with(m, core.assembler_log(m.ptx, m.symbol, arch, table.unpack(flags.read(given, false, "nvcc"))))
end

function HANDLERS.live(w, m)
  w.live = m.allocations
  replay.keep(m)
end

HANDLERS["end"] = function(w, m)
  w.ending = m
  judge_failures(w)
  return true
end

--- The time that this takes is not the program's.
---@param w cush.Watch
---@param line string
local function receive(w, line)
  local m, start_s = system.decode("{" .. line .. "}"), core.clock()
  local kind = m and m.type
  if HANDLERS[kind] and HANDLERS[kind](w, m) then
    local stops = not w.live and (w.was_stopped or w.options.stops and kind == "end")
    core.answer(w.process, stops and "s" or "c")
  end
  if not w.paused_s then w.deadline_s = w.deadline_s + core.clock() - start_s end
end

--- A program that does not answer the first request is killed.
---@param w cush.Watch
---@param cause "interrupt"|"time"|"memory"|"output"
local function stop(w, cause)
  core.stop(w.process, w.stop_cause ~= nil or cause == "memory")
  w.stop_cause, w.deadline_s = w.stop_cause or cause, core.clock() + GRACE_S
end

---@param w cush.Watch
---@return integer status
---@return string? signal
local function listen(w)
  local unread, measured_s = "", core.clock()
  while true do
    local event, value, signal = core.hear(w.process, LOOK_S)
    if event == "exit" then return value, signal end
    if event == "channel" then
      unread = unread .. value
      if value:find("\n", 1, true) then
        unread = unread:gsub("([^\n]*)\n", function(line) return receive(w, line) or "" end)
      end
    elseif event == "interrupt" then
      stop(w, "interrupt")
    elseif event and w.output_bytes < MAX_OUTPUT_BYTES then
      table.insert(w[event], value)
      w.output_bytes = w.output_bytes + #value
      if w.output_bytes >= MAX_OUTPUT_BYTES and not w.stop_cause then stop(w, "output") end
    end
    if core.clock() > w.deadline_s and (w.stop_cause or not w.paused_s) then stop(w, "time") end
    if core.clock() > measured_s + LOOK_S then
      measured_s = core.clock()
      if not core.has_room() then stop(w, "memory") end
    end
  end
end

--- Tells of an end that the runtime could not.
---@param w cush.Watch
---@param signal? string
local function explain_end(w, signal)
  for _, finding in ipairs(w.findings) do
    if finding.kind == "timeout" or finding.kind == "crash" or finding.kind == "host-access" then return end
  end
  if w.stop_cause and w.stop_cause ~= "memory" and w.status ~= 0 then
    add(w, { kind = "timeout", severity = "error", reason = "the program was stopped " .. when_stopped(w) })
  elseif signal and signal ~= "Broken pipe" then
    local reason = w.stop_cause and "the program took all of the machine's memory, and was stopped"
      or "a signal ended the program: " .. signal
    add(w, { kind = "crash", severity = "error", cause = w.stop_cause or "signal", reason = reason })
  end
end

---@param options cush.WatchOptions
---@return cush.Watch
function watch.run(options)
  local process <close> = core.spawn({
    path = options.path, words = options.words, variables = setting.variables(options), input = options.input,
    captures = options.captures, has_channel = true,
  })
  ---@type cush.Watch
  local w = {
    options = options, process = process, places = places.new(options.path), findings = {}, by_place = {}, by_id = {},
    waived = {}, failures = {}, launches = {}, unchecked = {}, ending = {}, stdout = {}, stderr = {},
    output_bytes = 0, status = 0, deadline_s = core.clock() + (options.setting.timeout or math.huge),
  }
  local status, signal = listen(w)
  w.status = status
  judge_failures(w, status ~= 0 and not w.was_stopped and not w.stop_cause and w.ending.last_failure or nil)
  explain_end(w, signal)
  if status ~= 0 and (w.stop_cause == "time" or w.stop_cause == "output") then w.status = EXIT_TIMED_OUT end
  for id, finding in pairs(w.by_id) do finding.times = (finding.times or 0) + ((w.ending.counts or {})[id + 1] or 1) end
  return w
end

--- One entry for each kernel, line and shape.
---@param w cush.Watch
---@return {name: string, grid: integer[], block: integer[], file: string?, line: integer?, count: integer}[]
function watch.launches(w)
  local stacks, list, by_key = {}, {}, {}
  for i, m in ipairs(w.launches) do stacks[i] = m.frames end
  w.places:learn(stacks)
  for i, m in ipairs(w.launches) do
    local at = w.places:stack_of(m.frames)[1] or {}
    local entry = { name = m.name, grid = m.grid, block = m.block, cluster = m.cluster, shared = m.shared,
      file = at.file, line = at.line }
    local key = system.encode(entry)
    local count = (w.ending.place_counts or {})[i] or 1
    if count > 0 then
      if not by_key[key] then by_key[key], list[#list + 1] = entry, entry end
      by_key[key].count = (by_key[key].count or 0) + count
    end
  end
  return list
end

return watch
