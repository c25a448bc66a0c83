--- What users ask the compiler for: a source and its options, checked and then compiled.
local args = require("cush.base.args")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local defines = require("cush.cuda.defines")
local flags = require("cush.cuda.flags")
local instances = require("cush.cuda.instances")
local notices = require("cush.base.notices")
local script = require("cush.cuda.script")

local request = {}

---@class cush.Request
---@field text string as the user gave it
---@field names string[]
---@field defines? table
---@field flags string[]
---@field folders string[] where #include "..." looks, in order
---@field arch? integer of the GPU whose limits hold
---@field has_options boolean it was given folders or flags
---@field origin? cush.Origin
---@field is_file? boolean
---@field path? string of the file

---@param value any
---@param subject string
---@return string[]
function request.strings(value, subject)
  if value == nil then return {} end
  if not args.is_plain_table(value) then return { args.text(value, subject) } end
  local list = {}
  for i, item in ipairs(value) do list[i] = args.text(item, ("%s[%d]"):format(subject, i)) end
  if #list == 0 and next(value) then args.fail("%s must be a string or a list of strings", subject) end
  return list
end

--- A copy of a table, with the entries of another put in.
---@param base table
---@param changes? table
---@return table
local function merged(base, changes)
  local result = {}
  for key, value in pairs(base) do result[key] = value end
  for key, value in pairs(changes or {}) do result[key] = value end
  return result
end

--- It is a number such as 80, or a name such as "sm_90a".
---@param value any
---@param given string[] flags
---@param operation string
---@return integer? arch
---@return string? suffix
local function arch_of(value, given, operation)
  if value == nil then return nil end
  local digits, suffix = tostring(value):gsub("^sm_", ""):gsub("^compute_", ""):match("^([1-9]%d%d?)([af]?)$")
  if not digits then
    args.fail('%s: arch must be like 80, for an A100, or "90a"; got %s', operation, args.describe(value))
  end
  for _, flag in ipairs(given) do
    if flag:find("^%-arch=") or flag:find("^%-%-gpu%-architecture=") then
      args.fail("%s: give either arch or the flag %s, not both", operation, flag)
    end
  end
  return tonumber(digits, 10), suffix
end

---@param text string
---@param options any
---@param operation string
---@param path? string the file that held the text
---@return cush.Request
function request.new(text, options, operation, path)
  options = args.options(options, operation, { "name", "defines", "include", "flags", "arch" })
  local included = request.strings(options.include, operation .. ": include")
  local given = flags.read(request.strings(options.flags, operation .. ": flags"), type(options.flags) == "string",
    operation)
  local arch, suffix = arch_of(options.arch, given, operation)
  given[#given + 1] = arch and ("-arch=compute_%d%s"):format(arch, suffix) or nil
  local all, folders = {}, {}
  local function search(option, folder) all[#all + 1], folders[#folders + 1] = option .. folder, folder end
  if path then search("-iquote", (path:find("^/") and "" or "./") .. path:match("^(.-)[^/]*$")) end
  for _, folder in ipairs(included) do search("-I", folder) end
  for _, flag in ipairs(given) do
    if flag:find("^%-I.") then search("-I", flag:match("^%-I=?(.*)")) else all[#all + 1] = flag end
  end
  local script_folder = not path and script.folder()
  if script_folder then search("-iquote", script_folder) end
  search("-iquote", ".")
  return {
    text = text, names = request.strings(options.name, operation .. ": name"), flags = all, folders = folders,
    defines = args.is_plain_table(options.defines) and merged(options.defines) or options.defines,
    origin = path and { file = path, lines_before = 0, prefix = "", suffix = "" } or script.origin_of(text),
    is_file = path ~= nil, path = path, arch = arch, has_options = #included + #given > 0,
  }
end

--- A request like another, for other kernels, and perhaps with another text or further defines.
---@param old cush.Request
---@param names string[]
---@param text? string
---@param macros? table
---@return cush.Request
function request.changed(old, names, text, macros)
  local new = merged(old, { names = names, text = text, defines = macros and merged(old.defines or {}, macros) })
  if new.text ~= old.text then new.origin = nil end
  return new
end

--- Compiles a draft again, with those of the instances that its host code seems to launch that compile. nvcc
--- makes the instances itself, so there the guesses only give them the names that the source has for them.
---@param draft cush.Unit
---@param operation string
---@return cush.Unit
local function with_launched_instances(draft, operation)
  local texts = {}
  for _, path in ipairs(draft.headers) do
    local text = core.read_regular_file(path) or ""
    texts[#texts + 1] = (draft.route ~= "nvcc" or text:find("<<<", 1, true) or text:find("__global__", 1, true))
      and text or nil
  end
  texts[#texts + 1] = draft.source
  local guesses = instances.launched(table.concat(texts, "\n"), draft.templates)
  local function job(names) return merged(draft, { instances = names, is_draft = false }) end
  while #guesses > 0 do
    local unit, log = compile.try(job(guesses))
    if unit then return unit end
    local is_wrong, kept = {}, {}
    for line in log:gmatch("/probes%((%d+)%): error") do is_wrong[tonumber(line)] = true end
    for line in log:gmatch("line (%d+) of [%w/]+/probes") do is_wrong[tonumber(line)] = true end
    for i, guess in ipairs(guesses) do kept[#kept + 1] = not is_wrong[i] and guess or nil end
    if #kept == #guesses then table.remove(kept) end
    guesses = draft.route == "nvcc" and not next(is_wrong) and {} or kept
  end
  return compile.unit(job({}), operation)
end

--- Blanks the lines that surround a posted program: a notebook's `%%cuda`, Markdown's fences, and
--- the commands and output of a terminal session that starts with `$ cat`. Lines keep their numbers.
---@param text string
---@return string
local function unwrap(text)
  local first = text:find("%S") or 1
  local closer = text:find("^```", first) and "\n[ \t]*```" or text:find("^%$ cat ", first) and "\n%$ "
  if not (closer or text:find("^%%%%%a", first)) then return text end
  local from = text:find("\n", first, true) or #text + 1
  return text:sub(1, first - 1) .. text:sub(from, closer and text:find(closer, from) or #text)
end

--- Whether a file's name says so, or the text starts with a directive, as no CUDA source can.
---@param text string
---@param path? string
---@return boolean
function request.is_ptx(text, path)
  if path and path:lower():find("%.ptx$") then return true end
  local at = text:find("%S")
  while at and text:find("^/[/*]", at) do
    local _, last = text:find(text:find("^//", at) and "\n" or "*/", at + 2, true)
    at = last and text:find("%S", last + 1)
  end
  return at ~= nil and text:find("^%.%a", at) ~= nil
end

---@param wanted cush.Request
---@param text string
---@param operation string
---@return cush.Unit
local function load_ptx(wanted, text, operation)
  if wanted.has_options or next(wanted.defines or {}) then
    args.fail("%s: PTX is compiled already, so it takes no defines, include, flags or arch", operation)
  end
  return compile.unit({
    source = text, flags = {}, instances = {}, request = wanted, origin = wanted.origin, is_ptx = true,
    folder = wanted.path and wanted.path:match("^(.-)[^/]*$"),
  }, operation)
end

--- A macro such as N breaks a header of the toolkit that uses that name, unless the header comes first.
---@param job cush.Job
---@param text string
---@param operation string
---@return cush.Unit? unit nil if the job is to be compiled as it is
local function compile_with_defines(job, text, operation)
  local wanted = job.request --[[@as cush.Request]]
  local first = defines.toolkit_headers(text, wanted.folders)
  local unit = #first > 0 and compile.try(merged(job)) or nil
  if #first == 0 or unit and not unit.apology then return unit end
  local other = merged(job, { source = defines.lines(wanted.defines, operation, first) .. text })
  local mended = compile.try(other)
  if mended and not (unit and mended.apology) then return mended end
  return unit or compile.unit(other, operation)
end

---@param wanted cush.Request
---@param operation string
---@return cush.Unit
function request.compile(wanted, operation)
  local text = wanted.text:gsub("^\239\187\191", "")
  if not text:find("\n.") and text:find("\r[^\r\n]") then text = text:gsub("\r", "\n") end
  text = unwrap(text)
  local source = defines.lines(wanted.defines, operation) .. text
  if request.is_ptx(text, wanted.path) then return load_ptx(wanted, text, operation) end
  local named = {}
  for _, name in ipairs(wanted.names) do named[#named + 1] = name:find("^[^(]*<") and name or nil end
  local job = {
    source = source, flags = wanted.flags, instances = named, request = wanted, origin = wanted.origin,
    is_file = wanted.is_file, is_draft = #named == 0,
  }
  local unit = wanted.defines and compile_with_defines(job, text, operation) or compile.unit(job, operation)
  if unit.is_draft and #unit.templates > 0 then unit = with_launched_instances(unit, operation) end
  notices.tell_at_prompt(unit.warnings)
  local doubts = defines.warnings(wanted.defines, unit)
  notices.tell(doubts)
  unit.warnings = doubts .. unit.warnings
  return unit
end

return request
