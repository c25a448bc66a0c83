--- Checks what users pass. Each check returns the value in its plain form, or raises an error at
--- the caller's line. `subject` names the argument, as in "stencil: radius".
local core = require("cush.core")

local args = {}

--- Raises an error at the line of the nearest caller outside the library.
---@param format string
---@param ... any
function args.fail(format, ...) core.raise(format:format(...)) end

---@param value any
---@return boolean
function args.is_buffer(value) return getmetatable(value) == core.Buffer end

--- Whether a value is a table that is none of the library's objects.
---@param value any
---@return boolean
function args.is_plain_table(value)
  local meta = getmetatable(value)
  return type(value) == "table" and not (type(meta) == "table" and meta.noun)
end

--- Names a value for an error message: `2.5`, `"abc"`, `a table`.
---@param value any
---@return string
function args.describe(value)
  local kind, meta = type(value), getmetatable(value)
  if kind == "string" then
    local quoted = ("%q"):format(value:sub(1, 40)):gsub("\\\n", "\\n")
    return #value > 40 and quoted .. "..." or quoted
  end
  if kind == "nil" or kind == "number" or kind == "boolean" then return tostring(value) end
  return type(meta) == "table" and meta.noun or "a " .. kind
end
core.hooks.describe = args.describe
core.Buffer.noun, core.Launch.noun = "a buffer", "a launch"

--- A float with a whole value counts as an integer.
---@param value any
---@param subject string
---@param least? integer
---@param greatest? integer
---@return integer
function args.integer(value, subject, least, greatest)
  local integer = type(value) == "number" and math.tointeger(value)
  if not integer then
    local is_number = type(value) == "number" and value == value
    if is_number and math.abs(value) >= 2 ^ 63 then
      args.fail("%s is too large: %s overflows 64 bits", subject, value)
    end
    local hint = is_number and " (// divides and rounds down)" or ""
    args.fail("%s must be an integer; got %s%s", subject, args.describe(value), hint)
  end
  if greatest and (integer < least or integer > greatest) then
    args.fail("%s must be %d to %d; got %d", subject, least, greatest, integer)
  elseif least and integer < least then
    args.fail("%s must be %d or more; got %d", subject, least, integer)
  end
  return integer --[[@as integer]]
end

--- Likewise, for an argument that may be left out.
---@param value any
---@param default integer
---@param subject string
---@param least? integer
---@param greatest? integer
---@return integer
function args.integer_or(value, default, subject, least, greatest)
  if value == nil then return default end
  return args.integer(value, subject, least, greatest)
end

--- An index into `length` things, from 0; a negative one counts from the end.
---@param value any
---@param subject string
---@param length integer
---@param things string
---@return integer
function args.index(value, subject, length, things)
  local index = args.integer(value, subject)
  if index < -length or index >= length then
    local range = length > 0 and (" (0 to %d)"):format(length - 1) or ""
    args.fail("%s %d is out of range: there are %d %s%s", subject, index, length, things, range)
  end
  return index % length
end

---@param value any
---@param subject string
---@return number
function args.finite(value, subject)
  if type(value) ~= "number" or value - value ~= 0 then
    args.fail("%s must be a finite number; got %s", subject, args.describe(value))
  end
  return value
end

--- True or false; nil is false.
---@param value any
---@param subject string
---@return boolean
function args.flag(value, subject)
  if value ~= nil and type(value) ~= "boolean" then
    args.fail("%s must be true or false; got %s", subject, args.describe(value))
  end
  return value == true
end

---@param value any
---@param subject string
---@return string
function args.string(value, subject)
  if type(value) ~= "string" then args.fail("%s must be a string; got %s", subject, args.describe(value)) end
  return value
end

--- A string that C will see, so one with no zero byte.
---@param value any
---@param subject string
---@return string
function args.text(value, subject)
  if args.string(value, subject):find("\0", 1, true) then args.fail("%s holds a zero byte", subject) end
  return value
end

--- Insertions, deletions, changes and swaps between two short strings.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local rows = { [0] = {} }
  for j = 0, #b do rows[0][j] = j end
  for i = 1, #a do
    local row, above = { [0] = i }, rows[i - 1]
    rows[i] = row
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + change)
      if i > 1 and j > 1 and a:sub(i - 1, i) == b:sub(j - 1, j):reverse() then
        row[j] = math.min(row[j], rows[i - 2][j - 2] + 1)
      end
    end
  end
  return rows[#a][#b]
end

--- Returns " (did you mean 'x'?)" for the known word that is nearest, or "" if none is near.
---@param word any
---@param known string[]
---@return string
function args.suggest(word, known)
  if type(word) ~= "string" or #word > 64 then return "" end
  local best, least = nil, math.max(#word // 3, 1) + 1
  for _, candidate in ipairs(known) do
    local edits = distance(word:lower(), candidate:lower())
    if edits < least then best, least = candidate, edits end
  end
  return best and (" (did you mean '%s'?)"):format(best) or ""
end

--- One of some words, the first by default. Returns it and its position.
---@param value any
---@param subject string
---@param choices string[]
---@return string choice
---@return integer position
function args.choice(value, subject, choices)
  for i, choice in ipairs(choices) do
    if value == choice or value == nil then return choice, i end
  end
  local listed = table.concat(choices, ", ")
  args.fail("%s must be one of %s; got %s%s", subject, listed, args.describe(value), args.suggest(value, choices))
  return "", 0
end

--- A table of options, or nil for none. `positional` is how many may come without a name.
---@param options any
---@param operation string
---@param known string[]
---@param positional? integer
---@return table
function args.options(options, operation, known, positional)
  if options == nil then return {} end
  if not args.is_plain_table(options) then
    args.fail("%s: options must be a table, such as {%s = ...}; got %s", operation, known[1], args.describe(options))
  end
  for key in pairs(options) do
    local is_known = math.type(key) == "integer" and key >= 1 and key <= (positional or 0)
    for i = 1, #known do is_known = is_known or key == known[i] end
    if not is_known then
      local name = type(key) == "string" and "'" .. key .. "'" or "[" .. args.describe(key) .. "]"
      local listed = table.concat(known, ", ")
      args.fail("%s: unknown option %s%s; the options are %s", operation, name, args.suggest(key, known), listed)
    end
  end
  return options
end

--- Refuses options where an operation has none, so that they are not silently ignored.
---@param options any
---@param operation string
---@param behaviour string what it does instead
function args.no_options(options, operation, behaviour)
  if options ~= nil then args.fail("%s: it takes no options, and %s", operation, behaviour) end
end

--- A length, or a list of lengths. Returns a new list.
---@param value any
---@param subject string
---@param least? integer 0 by default
---@return integer[]
function args.shape(value, subject, least)
  if type(value) == "number" then return { args.integer(value, subject, least or 0) } end
  if not args.is_plain_table(value) or #value == 0 then
    args.fail("%s must be a length or a list of lengths; got %s", subject, args.describe(value))
  end
  local shape = {}
  for i = 1, #value do shape[i] = args.integer(value[i], ("%s[%d]"):format(subject, i), least or 0) end
  return shape
end

--- A buffer that can be used. A table or a string is copied into a new one.
---@param value any
---@param subject string
---@return cush.Buffer
function args.buffer(value, subject)
  if type(value) == "string" then
    local text = core.empty({ #value }, "char")
    core.write(text, value)
    return text
  end
  if args.is_plain_table(value) then return core.from_table(value, nil, subject) end
  if not args.is_buffer(value) then
    args.fail("%s must be a buffer, a table or a string; got %s", subject, args.describe(value))
  end
  local reason = core.unusable(value)
  if reason then args.fail("%s: %s", subject, reason) end
  return value
end

--- Where `made` holds a table's floats as f32, returns them unrounded, as f64. Otherwise returns it.
---@param made cush.Buffer what args.buffer gave for the value
---@param value any
---@return cush.Buffer
function args.unrounded(made, value)
  return type(value) == "table" and made.dtype == "f32" and core.from_table(value, "f64", "array") or made
end

--- A buffer of integers. A table's get 64 bits.
---@param value any
---@param subject string
---@return cush.Buffer
function args.indices(value, subject)
  if args.is_plain_table(value) then return core.from_table(value, "i64", subject) end
  local buffer = args.buffer(value, subject)
  if buffer.dtype:find("f") then args.fail("%s must be integers; got a buffer of %s", subject, buffer.dtype) end
  return buffer
end

--- A buffer with exactly this many axes.
---@param value any
---@param subject string
---@param axes integer
---@return cush.Buffer
function args.buffer_of_axes(value, subject, axes)
  local buffer = args.buffer(value, subject)
  if #buffer.shape ~= axes then
    local noun = axes == 1 and "axis" or "axes"
    args.fail("%s must have %d %s; its shape is {%s}", subject, axes, noun, table.concat(buffer.shape, ", "))
  end
  return buffer
end

return args
