--- Where a program runs and how it is checked, and the environment that tells its runtime so.
local args = require("cush.base.args")
local core = require("cush.core")
local library = require("cush.program.library")
local system = require("cush.base.system")

local setting = {}

---@class cush.RunSetting
---@field check "off"|"guard"|"full"
---@field strict boolean
---@field timeout? number
---@field gpu? cush.FoundGpu none for the simulator
---@field is_check_chosen boolean

---@param name string
---@return string?
local function variable(name) return os.getenv(name) ~= "" and os.getenv(name) or nil end

--- Fills in what the command line and the environment chose. Only the simulator finds races.
---@param given {check: string?, strict: boolean?, timeout: number?}
---@return cush.RunSetting
function setting.settle(given)
  local settings, limit = core.settings(), variable("CUSH_TIMEOUT")
  if limit and (tonumber(limit) or 0) <= 0 then
    args.fail("CUSH_TIMEOUT must be a number of seconds above 0; got '%s'", limit)
  end
  local chosen = given.check or settings.check or variable("CUSH_CHECK")
  local check, strict = args.choice(chosen, "CUSH_CHECK", { "full", "guard", "off" }), given.strict
  if strict == nil then strict = settings.strict end
  local gpu = (chosen and check ~= "full" or not chosen and not strict) and core.find_gpu() or nil
  return {
    check = gpu and not chosen and "guard" or check, strict = strict, gpu = gpu, is_check_chosen = chosen ~= nil,
    timeout = given.timeout or settings.timeout > 0 and settings.timeout or tonumber(limit),
  }
end

--- A binary that was built for another generation goes to the simulator. Returns why, if it does.
---@param s cush.RunSetting
---@param bytes string the binary's
---@return string?
function setting.suit(s, bytes)
  for digits, suffix in bytes:gmatch(s.gpu and "\n%.target sm_(%d+)(a?)" or "$^") do
    if tonumber(digits) > s.gpu.arch or suffix == "a" and tonumber(digits) ~= s.gpu.arch then
      local why = ("it was built for sm_%s%s, which this GPU cannot run; -arch=sm_%d would suit that")
        :format(digits, suffix, s.gpu.arch)
      if s.gpu.is_needed then args.fail("%s", why) end
      s.gpu, s.check = nil, s.is_check_chosen and s.check or "full"
      return why .. "; using the simulator"
    end
  end
end

--- The loader splits its list at spaces and colons, so a library with one in its path is copied.
---@param name string
---@param temporary string
---@return string
local function preloadable(name, temporary)
  local path = library.folder() .. "/" .. name
  if not path:find("[%s:]") then return path end
  system.write(temporary .. "/" .. name, system.read(path) or "")
  return temporary .. "/" .. name
end

--- The program sees only the chosen GPU.
---@param index integer
---@return string
local function visible_gpu(index)
  local listed = {}
  for name in (variable("CUDA_VISIBLE_DEVICES") or ""):gmatch("[^,]+") do listed[#listed + 1] = name end
  return "CUDA_VISIBLE_DEVICES=" .. (listed[index + 1] or index)
end

---@param options cush.WatchOptions
---@return string[]
function setting.variables(options)
  local s, runtime, own = options.setting, library.path(), variable("LD_PRELOAD")
  local preloads = { s.gpu and preloadable("libcush_gpu.so", options.temporary) }
  if options.is_foreign and not own and not runtime:find("[%s:]") then preloads[#preloads + 1] = runtime end
  preloads[#preloads + 1] = own
  local modes = s.check .. (options.keeps_arguments and " arguments" or "") .. (s.strict and " strict" or "")
    .. (s.gpu and " gpu" or "")
  return {
    "CUSH_RUN_CHANNEL=3", "CUSH_RUN_FOLDER=" .. options.temporary, "CUSH_RUN_OPTIONS=" .. modes,
    "CUSH_RUN_LIBRARIES=" .. core.toolkit().nvrtc:match("^(.*)/"), "CUSH_RUN_PRELOADS=" .. (own or ""),
    "LD_PRELOAD=" .. table.concat(preloads, " "), s.gpu and visible_gpu(s.gpu.index),
  }
end

return setting
