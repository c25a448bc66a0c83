--- The commands `cush FILE.cu` and `cush-nvcc`.
local args = require("cush.base.args")
local build = require("cush.program.build")
local core = require("cush.core")
local findings = require("cush.program.findings")
local plan = require("cush.nvcc.plan")
local replay = require("cush.program.replay")
local result = require("cush.program.result")
local setting = require("cush.program.setting")
local steps = require("cush.program.steps")
local style = require("cush.base.style")
local system = require("cush.base.system")
local watch = require("cush.program.watch")

local command = {}

--- The values of --flags are its list.
---@class cush.CommandOptions
---@field format? string
---@field built? string the path of a binary that asked to be watched
---@field is_interactive boolean

--- A program's lines and names must not steer the terminal.
---@param text string
local function tell(text)
  text = core.plain(text)
  io.stderr:write((text:gsub("^(%l+): [^\n]*", function(severity)
    return (severity == "error" or severity == "warning") and style.paint(text:match("[^\n]*"), severity, io.stderr)
      or nil
  end)), "\n")
end

local ENDINGS = { cu = true, cpp = true, cc = true, cxx = true, c = true }

--- Splits the words into sources and the program's arguments.
---@param words string[]
---@return string[] sources
---@return string[] arguments
local function split_words(words)
  local count = 0
  while words[count + 1] and ENDINGS[words[count + 1]:match("%.(%w+)$")] do count = count + 1 end
  local first = math.max(count, 1) + 1
  return { table.unpack(words, 1, count) }, { table.unpack(words, words[first] == "--" and first + 1 or first) }
end

--- Makes globals of the kernels of a file that has no main.
---@param path string
---@param flags string[]
local function offer_kernels(path, flags)
  local kept, names = {}, {}
  for i, flag in ipairs(flags) do
    if flag:find("^%-[DI].") then kept[#kept + 1] = flag end
    if flag:find("^%-[DI]$") then kept[#kept + 1] = flag .. (flags[i + 1] or "") end
  end
  local module = require("cush").import(path, { flags = kept })
  for name, k in pairs(module) do
    if name:find("^[%a_][%w_]*$") and rawget(_G, name) == nil then _G[name], names[#names + 1] = k, name end
  end
  table.sort(names)
  _G.kernels = module
  tell(("cush: %s has no main; its kernels are in `kernels`%s")
    :format(path, #names > 0 and ", and the globals " .. table.concat(names, ", ") or ""))
end

local SHOWN_NAMES = 12

--- Sets the prompt's globals, and says what they are.
---@param w cush.Watch
local function offer_run(w)
  -- Buffers and launches get their methods when the library is first used.
  local _ = require("cush").version
  local run, known, names = result.of(w), {}, {}
  local finding = run.findings[1]
  for _, saved in ipairs(w.live or {}) do findings.place_allocation(w.places, saved) end
  if finding and finding.allocated and finding.allocated.address and finding.array then
    known[finding.allocated.address] = replay.dtype_of(finding.array.element_type)
  end
  _G.run, _G.finding, _G.vars = run, finding, replay.variables(w.live or {}, w.places, known)
  _G.launch, _G.args = finding and finding.launch, finding and finding.args
  for name in pairs(_G.vars) do names[#names + 1] = name end
  table.sort(names)
  local listed = table.concat(names, ", ", 1, math.min(#names, SHOWN_NAMES)) .. (#names > SHOWN_NAMES and ", ..." or "")
  tell(("cush: stopped %s; `run` is the report, and `vars` holds %s")
    :format(w.was_stopped and "at that error" or "at the end", #names > 0 and listed or "no live allocation"))
  if _G.launch and _G.args and finding.thread then
    tell("cush: try launch:trace(finding, table.unpack(args)), or :debug likewise; ?why asks about an element")
  end
end

---@param path string
---@param name string
---@param has_runtime boolean it is known to load cush's
---@param chosen cush.RunSetting
local function check_binary(path, name, has_runtime, chosen)
  local bytes = system.read(path) or ""
  if not has_runtime and not bytes:find("/libcush_runtime.", 1, true) then
    args.fail("%s was built without cush. Give cush its sources, as in cush main.cu, or build it again with "
      .. "cush-nvcc: make NVCC=cush-nvcc, or cmake -DCMAKE_CUDA_COMPILER=cush-nvcc", name)
  end
  if bytes:find("libcudart_static_", 1, true) then
    args.fail("%s holds NVIDIA's static runtime, which hides cush's; link it without cudart_static", name)
  end
  local note = setting.suit(chosen, bytes)
  if note then tell("cush: " .. note) end
end

--- Returns the path of the program, or nil once it has said why there is none.
---@param sources string[]
---@param options cush.CommandOptions
---@param temporary string
---@param gpu? cush.FoundGpu
---@return string?
local function prepare(sources, options, temporary, gpu)
  local flags = system.split(table.concat(options --[[@as string[] ]], " "))
  local product, reason, lacks_main = build.program(sources, flags, temporary, gpu)
  if lacks_main and options.is_interactive then return offer_kernels(sources[1], flags) end
  if not product then return tell(reason:find("\n") and reason .. "\ncush: the build failed" or "cush: " .. reason) end
  if product.warnings and product.warnings:find("%S") then tell((product.warnings:gsub("%s+$", ""))) end
  for _, note in ipairs(product.notes) do tell("cush: " .. note) end
  return product.path
end

---@param w cush.Watch
---@param format string
---@param again? string the command that would stop at the first error
local function conclude(w, format, again)
  if format == "json" then return io.stderr:write(result.of(w):json(), "\n") end
  for _, finding in ipairs(w.findings) do
    if (finding.times or 1) > 1 then
      tell(("cush: the %s on %s line %s happened %d times")
        :format(require("cush.cuda.explain").title(finding), finding.file, finding.line, finding.times))
    end
  end
  local offer = again and result.count_errors(w) > 0 and not w.stop_cause
    and ("; %s stops there, at the prompt"):format(again)
  tell("cush: " .. result.summary(w) .. (offer or ""))
end

--- Builds and runs a program, or runs one that cush-nvcc built.
---@param words string[] the files, and then the program's arguments
---@param options cush.CommandOptions
---@return integer status
function command.run(words, options)
  local chosen = options.format or os.getenv("CUSH_FORMAT")
  local format = args.choice(chosen ~= "" and chosen or nil, options.format and "--format" or "CUSH_FORMAT",
    { "text", "oneline", "json" })
  local _ <close>, temporary = system.temporary_folder()
  local sources, arguments = split_words(words)
  if options.built then sources, arguments = {}, { table.unpack(words, 2) } end
  local how = setting.settle({})
  local path = #sources == 0 and core.real_path(options.built or words[1])
    or prepare(sources, options, temporary, how.gpu)
  if not path then return 1 end
  if #sources == 0 then check_binary(path, words[1], options.built ~= nil, how) end
  -- A GPU's buffers would forget which of their elements the program had not written.
  if not how.gpu then core.prefer_simulator() end
  local w = watch.run({
    path = path, words = system.extend({ #sources > 0 and words[1]:gsub("%.%w+$", "") or words[1] }, arguments),
    temporary = temporary, setting = how, is_foreign = #sources == 0,
    stops = options.is_interactive, keeps_arguments = options.is_interactive,
    show = function(finding)
      if format ~= "json" then tell(format == "text" and tostring(finding) or finding:oneline()) end
    end,
  })
  local again = "cush -i " .. (#sources > 0 and table.concat(sources, " ") or words[1])
  conclude(w, format, not options.is_interactive and again or nil)
  if options.is_interactive then offer_run(w) end
  return w.status == 0 and math.min(result.count_errors(w), 1) or w.status
end

--- Does what nvcc would, but for a program that runs under the checkers.
---@param words string[]
---@return integer status
function command.nvcc(words)
  local parsed = plan.parse(words)
  if parsed.is_foreign then
    local process <close> = core.spawn({ words = system.extend({ plan.nvcc() }, words) })
    while true do
      local event, status = core.hear(process, 1)
      if event then return status or 1 end
    end
  end
  local _ <close>, temporary = system.temporary_folder()
  local ok, log = steps.take_all({ command = parsed, temporary = temporary })
  io.stderr:write(log)
  return ok and 0 or 1
end

return command
