--- Prints buffers and tables, reading no more of a buffer than is shown.
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local style = require("cush.base.style")
local tokens = require("cush.base.tokens")

local format = {}

--- `tostring` keeps to this width in a wider terminal too, so that it gives the same text there.
local WIDTH = 80
--- A buffer of up to this many elements is shown whole. Of a larger one, each long axis shows its ends.
local WHOLE_COUNT, WHOLE_ROWS, EDGE_ITEMS = 256, 20, 3
local WHOLE_TEXT, EDGE_TEXT, WHOLE_TEXT_ROWS, EDGE_TEXT_ROWS = 240, 30, 12, 5
local MAX_ROWS = 60

local ESCAPES = { ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t", ['"'] = '\\"', ["\\"] = "\\\\" }

--- Escapes control bytes as Lua would read them, and bytes that are not UTF-8.
---@param text string
---@return string
function format.escape(text)
  local is_utf8 = utf8.len(text) and not text:find("\194[\128-\159]")
  return (text:gsub(is_utf8 and '()([%c"\\])' or '()([%c"\\\128-\255])', function(at, byte)
    if ESCAPES[byte] then return ESCAPES[byte] end
    if byte:byte() > 127 then return ("\\x%02X"):format(byte:byte()) end
    return (text:find("^%d", at + 1) and "\\%03d" or "\\%d"):format(byte:byte())
  end))
end

--- The shortest text that reads back as the same element.
---@param value number
---@param dtype string
---@return string
function format.number(value, dtype)
  if math.type(value) == "integer" then
    if dtype ~= "u64" or value >= 0 then return tostring(value) end
    local tens = (value >> 1) // 5
    return ("%d%d"):format(tens, value - tens * 10)
  end
  if value ~= value then return "nan" end
  if math.abs(value) == math.huge then return value > 0 and "inf" or "-inf" end
  if value == math.floor(value) and math.abs(value) < 1e9 then return ("%.1f"):format(value) end
  local text
  for digits = 1, 17 do
    text = ("%." .. digits .. "g"):format(value)
    if select(2, core.encode(tonumber(text), dtype)) == value then break end
  end
  return text
end

--- The stretches {first, count} of a buffer's first axis that are shown.
---@param b cush.Buffer
---@param is_small boolean whether the buffer that it is part of is small
---@return integer[][]
local function stretches(b, is_small)
  local is_text, is_row = b.dtype == "char", #b.shape == 1
  local whole, edge = 0, EDGE_ITEMS
  if is_text and is_row then
    whole, edge = is_small and WHOLE_TEXT or WIDTH - 8, EDGE_TEXT
  elseif is_text then
    whole, edge = WHOLE_TEXT_ROWS, EDGE_TEXT_ROWS
  elseif is_small then
    whole = is_row and WHOLE_COUNT or WHOLE_ROWS
  end
  if #b <= math.max(whole, 2 * edge) then return { { 0, #b } } end
  return { { 0, edge }, { #b - edge, edge } }
end

--- The cells of a row, with "..." for what is left out and "?" for what was never written.
---@param row cush.Buffer
---@param shown integer[][]
---@return string[]
local function read_cells(row, shown)
  local cells, dtype = {}, row.dtype
  for i, stretch in ipairs(shown) do
    if i > 1 then cells[#cells + 1] = "..." end
    local part = core.view(row, stretch[1] * dtypes.of(row).bytes, { stretch[2] }, dtype)
    local values = core.to_table(part)
    for k = 1, #values do
      local is_written = core.unwritten(core.view(part, (k - 1) * (part.nbytes // part.count), { 1 }, part.dtype)) == 0
      if dtype == "char" then
        values[k] = is_written and string.char(values[k]) or "?"
      else
        cells[#cells + 1] = is_written and format.number(values[k], dtype) or "?"
      end
    end
    if dtype == "char" then cells[#cells + 1] = '"' .. format.escape(table.concat(values)) .. '"' end
  end
  return cells
end

--- Appends to `rows` a list of cells for each row shown, and a string for each line between them.
---@param b cush.Buffer
---@param is_small boolean
---@param rows (string[]|string)[]
---@param place string
local function read_rows(b, is_small, rows, place)
  local axes, shown = #b.shape, stretches(b, is_small)
  if axes == 1 then
    rows[#rows + 1] = read_cells(b, shown)
    return
  end
  if axes == 2 and place ~= "" then rows[#rows + 1] = place end
  for i, stretch in ipairs(shown) do
    if i > 1 and rows[#rows] ~= "  ..." then rows[#rows + 1] = "  ..." end
    for index = stretch[1], stretch[1] + stretch[2] - 1 do
      if #rows >= MAX_ROWS then
        if rows[#rows] ~= "  ..." then rows[#rows + 1] = "  ..." end
        return
      end
      read_rows(b[index], is_small, rows, ("%s[%d]"):format(place, index))
    end
  end
end

---@param cells string[]
---@param width integer of a cell
---@param columns integer
---@return string
local function align(cells, width, columns)
  local lines, per_line = {}, math.max((columns - 1) // (width + 1), 1)
  for i, cell in ipairs(cells) do
    lines[i] = (" "):rep(cell == "..." and 1 or width + 1 - #cell) .. cell
    if i > 1 and (i - 1) % per_line == 0 then lines[i] = "\n " .. lines[i] end
  end
  return " " .. table.concat(lines)
end

--- Returns a buffer's dtype and shape: `f32[2][3]`.
---@param b cush.Buffer
---@return string
function format.title(b) return ("%s[%s]"):format(b.dtype, table.concat(b.shape, "][")) end

---@param device cush.DeviceInfo
---@return string
function format.device(device) return device.kind == "sim" and "the simulator" or device.name end

--- Returns a size in the unit that suits it: `12 B`, `3.9 KiB`.
---@param bytes integer
---@return string
function format.bytes(bytes)
  local units, size, unit = { "KiB", "MiB", "GiB", "TiB" }, bytes, 0
  while size >= 1024 and unit < #units do size, unit = size / 1024, unit + 1 end
  return unit == 0 and bytes .. " B" or ("%.1f %s"):format(size, units[unit])
end

--- Returns a buffer as text, under its dtype and shape.
---@param b cush.Buffer
---@param columns? integer
---@return string
function format.buffer(b, columns)
  local title = format.title(b)
  columns = columns or math.min(style.width(), WIDTH)
  local reason = core.unusable(b)
  if reason then return ("%s (%s)"):format(title, reason:match("freed") or "lost") end
  if b.count == 0 then return b.dtype == "char" and #b.shape == 1 and title .. ' ""' or title end

  local rows, width = {}, 0
  read_rows(b, b.count <= WHOLE_COUNT, rows, "")
  if #b.shape == 1 then
    local line = title .. " " .. table.concat(rows[1], " ")
    if #line <= columns or b.dtype == "char" then return line end
  end
  for _, row in ipairs(rows) do
    for _, cell in ipairs(type(row) == "table" and row or {}) do
      if cell ~= "..." then width = math.max(width, #cell) end
    end
  end
  for i, row in ipairs(rows) do
    if type(row) == "table" then
      rows[i] = b.dtype == "char" and "  " .. table.concat(row, " ") or align(row, width, columns)
    end
  end
  return title .. "\n" .. table.concat(rows, "\n")
end

local MAX_ENTRIES, MAX_DEPTH, MAX_VALUES, MAX_TEXT = 40, 4, 400, 20000

--- Numbers in order, and then strings; other keys come as they were met.
---@param a any
---@param b any
---@return boolean
local function precedes(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  return (type(a) == "number" or type(a) == "string") and a < b
end

--- The length of a table's list, the first of its other entries in order, and how many those are.
---@param value table
---@return integer length
---@return {key: any, value: any}[] first
---@return integer count
local function survey(value)
  local length, first, count = 0, {}, 0
  while rawget(value, length + 1) ~= nil do length = length + 1 end
  for key, item in pairs(value) do
    if math.type(key) ~= "integer" or key < 1 or key > length then
      local at = #first + 1
      while at > 1 and precedes(key, first[at - 1].key) do at = at - 1 end
      if at <= MAX_ENTRIES then table.insert(first, at, { key = key, value = item }) end
      first[MAX_ENTRIES + 1], count = nil, count + 1
    end
  end
  return length, first, count
end

--- Puts entries in braces: on one line if they fit, or else one a line, but for a list's short ones.
---@param entries string[]
---@param indent string
---@param is_list boolean
---@param room integer columns for one line
---@param columns integer
---@return string
local function enclose(entries, indent, is_list, room, columns)
  local line = "{" .. table.concat(entries, ", ") .. "}"
  if #line <= room and not line:find("\n") then return line end
  local lines, inner = {}, indent .. "  "
  for i, entry in ipairs(entries) do
    local longer = is_list and i > 1 and lines[#lines] .. ", " .. entry
    if longer and #inner + #longer < columns and not longer:find("[{\n]") then
      lines[#lines] = longer
    else
      lines[#lines + 1] = entry
    end
  end
  return "{\n" .. inner .. table.concat(lines, ",\n" .. inner) .. "\n" .. indent .. "}"
end

--- At most this many bytes, and no half of a character.
---@param text string
---@param bytes integer
---@return string
local function start_of(text, bytes)
  return #text > bytes and text:sub(1, bytes):gsub("[\194-\244][\128-\191]*$", "") or text
end

--- A function of Lua shows its parameters.
---@param f function
---@return string
local function show_function(f)
  local info, names = debug.getinfo(f, "Su"), {}
  if info.what == "C" then return tostring(f) end
  for i = 1, info.nparams do names[i] = debug.getlocal(f, i) or "?" end
  names[#names + 1] = info.isvararg and "..." or nil
  return ("function(%s)"):format(table.concat(names, ", "))
end

---@param value any
---@param indent string
---@param label string what comes before it on its line
---@param state {open: table<table, boolean>, left: integer, columns: integer}
---@return string
local function show(value, indent, label, state)
  local meta = debug.getmetatable(value)
  state.left = state.left - 1
  if type(value) == "string" then
    return '"' .. format.escape(start_of(value, WHOLE_TEXT)) .. (#value > WHOLE_TEXT and '" ...' or '"')
  end
  if type(value) == "function" then return show_function(value) end
  if type(value) ~= "table" or meta and rawget(meta, "__tostring") then
    local text = rawequal(meta, core.Buffer) and format.buffer(value, state.columns - #indent) or tostring(value)
    return (text:gsub("\n", "\n" .. indent))
  end
  if state.open[value] then return "<cycle>" end
  if #indent >= 2 * MAX_DEPTH or state.left <= 0 then return "{...}" end

  local length, others, count = survey(value)
  local entries, inner = {}, indent .. "  "
  state.open[value] = true
  for i = 1, math.min(length + count, MAX_ENTRIES) do
    if state.left <= 0 then break end
    local other, name = others[i - length], ""
    if other then
      name = (tokens.is_name(other.key) and other.key or "[" .. show(other.key, inner, "", state) .. "]") .. " = "
    end
    entries[i] = name .. show((other or { value = rawget(value, i) }).value, inner, name, state)
  end
  state.open[value] = nil
  if length + count > #entries then entries[#entries + 1] = ("... %d more"):format(length + count - #entries) end
  local room = state.columns - #indent - #label - (indent == "" and 0 or #",")
  return enclose(entries, indent, count == 0, room, state.columns)
end

--- Returns a value on one short line.
---@param value any
---@return string
function format.brief(value)
  local text = show(value, "", "", { open = {}, left = MAX_ENTRIES, columns = WIDTH })
  return (text:gsub("\n.*", " ..."))
end

--- Returns any value as the prompt shows it. A table shows its entries. Text is itself, but for
--- the end of a very long one; other bytes are quoted, so that they cannot upset the terminal.
---@param value any
---@param columns? integer 80 by default
---@return string
function format.value(value, columns)
  if type(value) == "string" then
    local shown = start_of(value, MAX_TEXT)
    if utf8.len(shown) and not shown:find("[\0-\8\11\12\14-\31\127]") then
      return shown == value and value or ("%s\n... %d more bytes, which print(_) shows"):format(shown, #value - #shown)
    end
  end
  return show(value, "", "", { open = {}, left = MAX_VALUES, columns = columns or WIDTH })
end

return format
