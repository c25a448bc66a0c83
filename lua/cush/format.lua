--- Prints buffers and tables, reading no more of a buffer than is shown.
local core = require("cush.core")
local dtypes = require("cush.dtypes")

local format = {}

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
    local form = byte > "\127" and "\\x%02X" or text:find("^%d", at + 1) and "\\%03d" or "\\%d"
    return ESCAPES[byte] or form:format(byte:byte())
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

--- The stretches {first, count} of an axis that are shown.
---@param length integer
---@param whole integer the longest that is shown whole
---@param edge integer
---@return integer[][]
local function stretches(length, whole, edge)
  return length <= math.max(whole, 2 * edge) and { { 0, length } } or { { 0, edge }, { length - edge, edge } }
end

--- The cells of a row, with "..." for what is left out and "?" for what was never written.
---@param row cush.Buffer
---@param shown integer[][]
---@return string[]
local function read_cells(row, shown)
  local cells, dtype = {}, row.dtype
  for i, stretch in ipairs(shown) do
    cells[#cells + 1] = i > 1 and "..." or nil
    local part = core.view(row, stretch[1] * dtypes.of(row).bytes, { stretch[2] }, dtype)
    local values = core.to_table(part)
    for k = 1, #values do
      local is_written = core.is_written(part, k - 1)
      if dtype == "char" then
        values[k] = is_written and string.char(values[k]) or "?"
      else
        cells[#cells + 1] = is_written and format.number(values[k], dtype) or "?"
      end
    end
    cells[#cells + 1] = dtype == "char" and '"' .. format.escape(table.concat(values)) .. '"' or nil
  end
  return cells
end

--- Appends to `rows` a list of cells for each row shown, and a string for each line between them.
---@param b cush.Buffer
---@param is_small boolean
---@param rows (string[]|string)[]
---@param place string
local function read_rows(b, is_small, rows, place)
  local shape, is_text = b.shape, b.dtype == "char"
  if #shape == 1 then
    local whole = is_text and (is_small and WHOLE_TEXT or WIDTH - 8) or is_small and WHOLE_COUNT or 0
    rows[#rows + 1] = read_cells(b, stretches(#b, whole, is_text and EDGE_TEXT or EDGE_ITEMS))
    return
  end
  rows[#rows + 1] = #shape == 2 and place ~= "" and place or nil
  local shown = is_text and stretches(#b, WHOLE_TEXT_ROWS, EDGE_TEXT_ROWS) or stretches(#b, is_small and WHOLE_ROWS or 0, EDGE_ITEMS)
  for i, stretch in ipairs(shown) do
    rows[#rows + 1] = i > 1 and "  ..." or nil
    for index = stretch[1], stretch[1] + stretch[2] - 1 do
      if #rows >= MAX_ROWS then
        rows[#rows + 1] = rows[#rows] ~= "  ..." and "  ..." or nil
        return
      end
      read_rows(b[index], is_small, rows, ("%s[%d]"):format(place, index))
    end
  end
end

---@param cells string[]
---@param width integer of a cell
---@return string
local function align(cells, width)
  local lines, per_line = {}, math.max((WIDTH - 1) // (width + 1), 1)
  for i, cell in ipairs(cells) do
    lines[i] = (i > 1 and (i - 1) % per_line == 0 and "\n " or "") .. (" "):rep(cell == "..." and 1 or width + 1 - #cell) .. cell
  end
  return " " .. table.concat(lines)
end

--- Returns a buffer as text, under its dtype and shape.
---@param b cush.Buffer
---@return string
function format.buffer(b)
  local title = ("%s[%s]"):format(b.dtype, table.concat(b.shape, "]["))
  local reason = core.unusable(b)
  if reason then return ("%s (%s)"):format(title, reason:match("freed") or "lost") end
  if b.count == 0 then return b.dtype == "char" and #b.shape == 1 and title .. ' ""' or title end

  local rows, width = {}, 0
  read_rows(b, b.count <= WHOLE_COUNT, rows, "")
  if #b.shape == 1 then
    local line = title .. " " .. table.concat(rows[1], " ")
    if #line <= WIDTH or b.dtype == "char" then return line end
  end
  for _, row in ipairs(rows) do
    for _, cell in ipairs(type(row) == "table" and row or {}) do width = math.max(width, cell == "..." and 0 or #cell) end
  end
  for i, row in ipairs(rows) do
    rows[i] = type(row) == "string" and row or b.dtype == "char" and "  " .. table.concat(row --[[@as table]], " ") or align(row --[[@as table]], width)
  end
  return title .. "\n" .. table.concat(rows, "\n")
end

local MAX_ENTRIES, MAX_DEPTH, MAX_VALUES = 40, 4, 400

---@param value any
---@param indent string
---@param state {open: table<table, boolean>, left: integer}
---@return string
local function show(value, indent, state)
  local meta = getmetatable(value)
  state.left = state.left - 1
  if type(value) == "string" then return '"' .. format.escape(value:sub(1, WHOLE_TEXT)) .. (#value > WHOLE_TEXT and '" ...' or '"') end
  if type(value) ~= "table" or type(meta) == "table" and meta.__tostring then return (tostring(value):gsub("\n", "\n" .. indent)) end
  if state.open[value] then return "<cycle>" end
  if #indent >= 2 * MAX_DEPTH or state.left <= 0 then return "{...}" end

  local keys, length = {}, 0
  while rawget(value, length + 1) ~= nil do length = length + 1 end
  for key in pairs(value) do
    keys[#keys + 1] = not (math.type(key) == "integer" and key >= 1 and key <= length) and key or nil
  end
  table.sort(keys, function(a, b)
    if type(a) == "number" and type(b) == "number" then return a < b end
    return type(a) .. tostring(a) < type(b) .. tostring(b)
  end)
  local entries, inner = {}, indent .. "  "
  state.open[value] = true
  for i = 1, math.min(length + #keys, MAX_ENTRIES) do
    local key = i <= length and i or keys[i - length]
    local label = i <= length and "" or type(key) == "string" and key:match("^[%a_][%w_]*$") or "[" .. show(key, inner, state) .. "]"
    entries[i] = (i <= length and "" or label .. " = ") .. show(value[key], inner, state)
  end
  state.open[value] = nil
  entries[#entries + 1] = length + #keys > MAX_ENTRIES and ("... %d more"):format(length + #keys - MAX_ENTRIES) or nil

  local line = "{" .. table.concat(entries, ", ") .. "}"
  if #indent + #line <= WIDTH and not line:find("\n") then return line end
  local lines = {}
  for i, entry in ipairs(entries) do
    local joins = i > 1 and #keys == 0 and #inner + #lines[#lines] + #entry + 3 <= WIDTH and not entry:find("[{\n]")
    lines[#lines + (joins and 0 or 1)] = joins and lines[#lines] .. ", " .. entry or entry
  end
  return "{\n" .. inner .. table.concat(lines, ",\n" .. inner) .. "\n" .. indent .. "}"
end

--- Returns any value as the prompt shows it. A string is itself, and a table shows its entries.
---@param value any
---@return string
function format.value(value) return type(value) == "string" and value or show(value, "", { open = {}, left = MAX_VALUES }) end

return format
