--- The option `defines`.
local args = require("cush.base.args")
local compile = require("cush.cuda.compile")
local core = require("cush.core")

local defines = {}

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
---@param given any
---@param operation string
---@return [string, string][] macros each one's name and text, in order
function defines.read(given, operation)
  if given == nil then return {} end
  if not args.is_plain_table(given) then
    args.fail("%s: defines must be a table, such as {N = 26}; got %s", operation, args.describe(given))
  end
  local macros = {}
  for name, value in pairs(given) do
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
---@param given any
---@param operation string
---@param first? string[] headers to include before all but the macros that are meant for headers
---@return string
function defines.lines(given, operation, first)
  if given == nil then return "" end
  local early, late = {}, {}
  for _, macro in ipairs(defines.read(given, operation)) do
    local is_for_headers = macro[1] == "NDEBUG" or macro[1]:find("^_") or macro[1]:find("^CU[DB]A?_")
    local line = ("#define %s %s\n"):format(macro[1], (macro[2]:gsub("\r?\n", " \\\n")))
    table.insert(is_for_headers and early or late, line)
  end
  -- Both compilers have declared assert already.
  if given.NDEBUG ~= nil then early[#early + 1] = "#include <assert.h>\n" end
  for _, name in ipairs(first or {}) do early[#early + 1] = ("#include <%s>\n"):format(name) end
  return ('%s%s#line 1 "%s"\n'):format(table.concat(early), table.concat(late), compile.SOURCE_FILE)
end

--- The toolkit's headers that a source includes, also through its own.
---@param text string
---@param folders string[]
---@return string[]
function defines.toolkit_headers(text, folders)
  local names, is_seen, toolkit = {}, {}, core.toolkit().include
  local function read(source, own_folder)
    for name in source:gmatch('#%s*include%s*[<"]([^>"\n]+)') do
      local path = own_folder and core.stamp(own_folder .. "/" .. name) and own_folder .. "/" .. name
      for _, folder in ipairs(folders) do path = path or core.stamp(folder .. "/" .. name) and folder .. "/" .. name end
      local key = path and core.real_path(path) or name
      if not is_seen[key] then
        is_seen[key] = true
        if path then read(core.read_regular_file(path) or "", path:match("^(.*)/")) end
        local is_toolkits = not path and (core.stamp(toolkit .. name) or core.stamp(toolkit .. "cccl/" .. name))
        names[#names + 1] = is_toolkits and name or nil
      end
    end
  end
  read(text)
  return names
end

local FLOAT = "%d%.%d*[fF]?"

--- Whether a macro is an operand of `/`, with no float in sight.
---@param code string without comments
---@param name string
---@return boolean
local function is_divided(code, name)
  for at, stop in code:gmatch("%f[%w_]()" .. name .. "()%f[^%w_]") do
    local before, after = code:sub(math.max(at - 40, 1), at - 1), code:sub(stop --[[@as integer]], stop + 40)
    local is_cast = before:find("float%s*[()]%s*$") or before:find("double%s*[()]%s*$") or before:find(">%s*%($")
    local is_divisor = before:find("/=?[%s(]*$") and not before:find(FLOAT .. "%s*/[%s(]*$")
    local is_dividend = after:find("^[%s)]*/") and not after:find("^[%s)]*/%s*" .. FLOAT .. "%f[^%w.]")
    if (is_divisor or is_dividend) and not is_cast then return true end
  end
  return false
end

--- A whole float, such as 2^10, becomes an integer, so that it can size an array. Returns a warning for each that
--- is divided, since that rounds.
---@param given any
---@param unit cush.Unit
---@return string
function defines.warnings(given, unit)
  local lines, code = {}, nil
  for name, value in pairs(given or {}) do
    if math.type(value) == "float" and not literal(value):find("[.e]") then
      if not code then
        local texts = { unit.source }
        for _, path in ipairs(unit.headers) do texts[#texts + 1] = core.read_regular_file(path) end
        code = table.concat(texts, "\n"):gsub("//[^\n]*", ""):gsub("/%*.-%*/", " ")
      end
      lines[#lines + 1] = is_divided(code, name:match("^[%w_]+")) and ('warning: defines.%s is the integer %d, and '
        .. 'the source divides with it, which may round; write %s = "%d.0" for a float, or %s = %d to mean that\n')
        :format(name, value, name, value, name, value) or nil
    end
  end
  table.sort(lines)
  return table.concat(lines)
end

return defines
