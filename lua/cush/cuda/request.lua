--- What users ask the compiler for: a source and its options, checked and then compiled.
local args = require("cush.base.args")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local instances = require("cush.cuda.instances")
local script = require("cush.cuda.script")

local request = {}

---@class cush.Request
---@field text string as the user gave it
---@field names string[]
---@field defines? table
---@field flags string[]
---@field folders string[] where #include "..." looks after the flags' folders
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

--- The shortest literal that has the number's exact value.
---@param value number
---@return string
local function literal(value)
  local is_whole = math.type(value) == "integer" or math.tointeger(value) and math.abs(value) > 1
  if is_whole then return ("%d"):format(value) end
  local text = ("%.15g"):format(value)
  if tonumber(text) ~= value then text = ("%.17g"):format(value) end
  return text:find("[.e]") and text or text .. ".0"
end

--- Checks the option `defines`.
---@param defines any
---@param operation string
---@return [string, string][] macros each one's name and text, in order
function request.defines(defines, operation)
  if defines == nil then return {} end
  if not args.is_plain_table(defines) then
    args.fail("%s: defines must be a table, such as {N = 26}; got %s", operation, args.describe(defines))
  end
  local macros = {}
  for name, value in pairs(defines) do
    if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") and not name:find("^[%a_][%w_]*%b()$") then
      args.fail("%s: defines: %s is not a macro's name; write {N = 26}", operation, args.describe(name))
    end
    local subject = ("%s: defines.%s"):format(operation, name)
    if type(value) == "boolean" then value = value and 1 or 0 end
    if type(value) == "number" then value = literal(args.finite(value, subject)) end
    macros[#macros + 1] = { name, args.text(value, subject) }
  end
  table.sort(macros, function(a, b) return a[1] < b[1] end)
  return macros
end

--- Source to go before the user's. The compiler's -D would also reach its own header, where a
--- macro named T does harm.
---@param defines any
---@param operation string
---@return string
local function define_lines(defines, operation)
  if defines == nil then return "" end
  local lines = {}
  for i, macro in ipairs(request.defines(defines, operation)) do
    lines[i] = ("#define %s %s\n"):format(macro[1], (macro[2]:gsub("\r?\n", " \\\n")))
  end
  return ('%s#line 1 "%s"\n'):format(table.concat(lines), compile.SOURCE_FILE)
end

---@param text string
---@param options any
---@param operation string
---@param path? string the file that held the text
---@return cush.Request
function request.new(text, options, operation, path)
  options = args.options(options, operation, { "name", "defines", "include", "flags" })
  local flags, folders = {}, {}
  if path then
    flags[1] = "-I" .. (path:find("^/") and "" or "./") .. path:match("^(.-)[^/]*$")
  else
    folders[1] = script.folder()
  end
  folders[#folders + 1] = "."
  for _, folder in ipairs(request.strings(options.include, operation .. ": include")) do
    flags[#flags + 1] = "-I" .. folder
  end
  for _, flag in ipairs(request.strings(options.flags, operation .. ": flags")) do
    for word in flag:gmatch(type(options.flags) == "string" and "%S+" or ".+") do flags[#flags + 1] = word end
  end
  return {
    text = text, names = request.strings(options.name, operation .. ": name"), flags = flags, folders = folders,
    defines = args.is_plain_table(options.defines) and merged(options.defines) or options.defines,
    origin = path and { file = path, lines_before = 0, prefix = "", suffix = "" } or script.origin_of(text),
    is_file = path ~= nil, path = path,
  }
end

--- A request like another, for other kernels, and perhaps with another text or further defines.
---@param old cush.Request
---@param names string[]
---@param text? string
---@param defines? table
---@return cush.Request
function request.changed(old, names, text, defines)
  local new = merged(old, { names = names, text = text, defines = defines and merged(old.defines or {}, defines) })
  if new.text ~= old.text then new.origin = nil end
  return new
end

--- Compiles a unit again with the instances that its host code launches, or those of them that compile.
---@param unit cush.Unit
---@return cush.Unit
local function with_launched_instances(unit)
  local texts = {}
  for _, path in ipairs(unit.headers) do texts[#texts + 1] = core.read_regular_file(path) end
  texts[#texts + 1] = unit.source
  local guesses = instances.launched(table.concat(texts, "\n"), unit.templates)
  local function attempt(names) return compile.try(merged(unit, { instances = names })) end
  local all = #guesses > 0 and attempt(guesses)
  if all or #guesses < 2 then return all or unit end
  for _, guess in ipairs(guesses) do
    unit = attempt(merged(unit.instances, { [#unit.instances + 1] = guess })) or unit
  end
  return unit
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
  if #wanted.flags > (wanted.is_file and 1 or 0) or next(wanted.defines or {}) then
    args.fail("%s: PTX is compiled already, so it takes no defines, include or flags", operation)
  end
  return compile.unit({
    source = text, flags = {}, instances = {}, request = wanted, origin = wanted.origin, is_ptx = true,
    folder = wanted.path and wanted.path:match("^(.-)[^/]*$"),
  }, operation)
end

---@param wanted cush.Request
---@param operation string
---@return cush.Unit
function request.compile(wanted, operation)
  local text = wanted.text:gsub("^\239\187\191", "")
  if not text:find("\n.") and text:find("\r[^\r\n]") then text = text:gsub("\r", "\n") end
  text = unwrap(text)
  local source = define_lines(wanted.defines, operation) .. text
  if request.is_ptx(text, wanted.path) then return load_ptx(wanted, text, operation) end
  local has_own_headers = source:find("include", 1, true) and source:find('#%s*include%s*"')
  local flags, named = merged(wanted.flags), {}
  for _, folder in ipairs(has_own_headers and wanted.folders or {}) do
    flags[#flags + 1] = "-I" .. folder
  end
  for _, name in ipairs(wanted.names) do named[#named + 1] = name:find("^[^(]*<") and name or nil end
  local unit = compile.unit({
    source = source, flags = flags, instances = named, request = wanted, origin = wanted.origin,
    is_file = wanted.is_file,
  }, operation)
  return #named == 0 and #unit.templates > 0 and with_launched_instances(unit) or unit
end

return request
