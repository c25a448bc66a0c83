--- The cells of a plot: what each keeps of its values, and how values are worded and scaled.
local dtypes = require("cush.base.dtypes")

local cells = {}

---@class cush.Cell
---@field count integer of its finite values
---@field min? number of those, if there are any
---@field max? number
---@field mean? number
---@field has_nan? boolean
---@field has_inf? boolean
---@field has_minus_inf? boolean

--- Each kind of value that is not finite. Their order is that of the bits in kernels/plot.cu.
cells.ODDITIES = {
  { key = "has_nan", letter = "N", name = "NaN", colour = "#e7298a" },
  { key = "has_inf", letter = "^", name = "+inf", colour = "#d7191c" },
  { key = "has_minus_inf", letter = "v", name = "-inf", colour = "#000000" },
}

--- How each series is told from the others: by a mark and a style in a terminal, and by a colour in SVG.
cells.SERIES = {
  { mark = "*", paint = "blue", colour = "#2c7bb6" }, { mark = "o", paint = "yellow", colour = "#e66101" },
  { mark = "+", paint = "green", colour = "#1a9641" }, { mark = "x", paint = "magenta", colour = "#7b3294" },
  { mark = "#", paint = "cyan", colour = "#01a0a0" }, { mark = "@", paint = "red", colour = "#a6611a" },
}

--- Makes a cell from the size of its part of the buffer, and the fields of a Summary.
---@param size integer
---@param low number
---@param high number
---@param count number
---@param sum number
---@param oddities number
---@return cush.Cell
function cells.new(size, low, high, count, sum, oddities)
  if count == size then
    return { count = size, min = low, max = high, mean = math.max(low, math.min(sum, high)) }
  end
  local cell = { count = math.floor(count) }
  if count > 0 then cell.min, cell.max, cell.mean = low, high, math.max(low, math.min(sum * (size / count), high)) end
  for i, oddity in ipairs(cells.ODDITIES) do cell[oddity.key] = math.floor(oddities) >> i - 1 & 1 == 1 or nil end
  return cell
end

--- Adds a cell's values to another's.
---@param total cush.Cell
---@param cell cush.Cell
function cells.add(total, cell)
  total.has_nan, total.has_inf = total.has_nan or cell.has_nan, total.has_inf or cell.has_inf
  total.has_minus_inf = total.has_minus_inf or cell.has_minus_inf
  local low, high = cell.min, cell.max
  if not low or not high then return end
  total.count = total.count + cell.count
  total.min, total.max = math.min(total.min or low, low), math.max(total.max or high, high)
  local share = cell.count / total.count
  total.mean = math.max(total.min, math.min((total.mean or 0) * (1 - share) + cell.mean * share, total.max))
end

--- A plot's cells as a grid of another size: joined where that is smaller, and repeated where larger.
---@param grid cush.Cell[][]
---@param rows integer
---@param columns integer
---@return cush.Cell[][]
function cells.resize(grid, rows, columns)
  local resized, height, width = {}, #grid, #grid[1]
  for r = 0, rows - 1 do
    local row = {}
    for c = 0, columns - 1 do
      local total, top, left = { count = 0 }, r * height // rows + 1, c * width // columns + 1
      for y = top, math.max((r + 1) * height // rows, top) do
        for x = left, math.max((c + 1) * width // columns, left) do cells.add(total, grid[y][x]) end
      end
      row[c + 1] = total
    end
    resized[r + 1] = row
  end
  return resized
end

--- The kind of value that marks a cell, if it holds one that is not finite.
---@param cell cush.Cell
---@return {letter: string, name: string, colour: string}?
function cells.oddity(cell)
  for _, oddity in ipairs(cells.ODDITIES) do
    if cell[oddity.key] then return oddity end
  end
end

--- Where a value lies between the plot's extremes, from 0 to 1. Constant data lies in the middle.
---@param p cush.Plot
---@param value number
---@return number
function cells.fraction(p, value)
  if p.min == p.max then return 0.5 end
  local scale = p.max - p.min == math.huge and 0.5 or 1
  return (value * scale - p.min * scale) / (p.max * scale - p.min * scale)
end

--- A value in few digits, but enough to tell the plot's extremes apart.
---@param p cush.Plot
---@param value number
---@return string
function cells.label(p, value)
  local size = math.abs(value)
  local is_whole = dtypes.of(p.dtype).kind ~= "f" and value == math.floor(value) and size < 1e12
  if is_whole or size >= 1e3 and size < 1e7 and p.max - p.min >= 100 then return ("%.0f"):format(value) end
  local format
  for digits = 4, 17 do
    format = "%." .. digits .. "g"
    if p.min == p.max or format:format(p.min) ~= format:format(p.max) then break end
  end
  return format:format(value + 0.0 == 0 and 0 or value)
end

--- The value at a fraction of the way between the plot's extremes, as a label.
---@param p cush.Plot
---@param fraction number
---@return string
function cells.label_at(p, fraction)
  local value = p.min * (1 - fraction) + p.max * fraction
  local is_nearly_zero = fraction % 1 ~= 0 and p.min < 0 and math.abs(value) < 1e-3 * p.max
  return cells.label(p, is_nearly_zero and 0 or value)
end

--- The lines above a plot.
---@param p cush.Plot
---@return string[]
function cells.captions(p)
  local text = ("%s[%s]"):format(p.dtype, table.concat(p.shape, "]["))
  if #p.cells == 0 then
    text = text .. " is empty"
  elseif p.min and p.min == p.max then
    text = ("%s, all %s%s"):format(text, p.not_finite > 0 and "finite values " or "", cells.label(p, p.min))
  elseif p.min then
    text = ("%s, min %s, mean %s, max %s"):format(text, cells.label(p, p.min), cells.label(p, p.mean),
      cells.label(p, p.max))
  end
  local captions = p.title and { p.title, text } or { text }
  if p.bins then captions[#captions + 1] = ("%d bins from %g to %g"):format(p.columns, p.bins.low, p.bins.high) end
  if p.depth > 1 then captions[#captions + 1] = ("each point is the mean of %d channels"):format(p.depth) end
  if p.kind == "heatmap" and p.rows ~= p.shape[1] and p.shape[1] > 1 then
    captions[#captions + 1] = ("its matrices are stacked, to make %d rows"):format(p.rows)
  end
  if p.not_finite > 0 then
    local whole, marks = cells.resize(p.cells, 1, 1)[1][1], {}
    for _, oddity in ipairs(cells.ODDITIES) do
      marks[#marks + 1] = whole[oddity.key] and oddity.letter .. " marks " .. oddity.name or nil
    end
    captions[#captions + 1] = ("%d not finite: %s"):format(p.not_finite, table.concat(marks, ", "))
  end
  return captions
end

return cells
