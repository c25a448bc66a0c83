--- Draws a chart of lines or of bars, as text and as SVG. Where a column stands for many values, it spans them all.
local cells = require("cush.plot.cells")
local layout = require("cush.base.layout")
local style = require("cush.base.style")

local chart = {}

local DEFAULT_HEIGHT = 11

--- For each column of dots, the lowest and highest fraction that the line passes through.
---@param p cush.Plot
---@param row cush.Cell[]
---@param columns integer
---@return table<integer, {low: number, high: number}> spans by column from 1; none where the line breaks
---@return table<integer, table> oddities likewise
local function trace_line(p, row, columns)
  local spans, oddities = {}, {}
  if #row > columns then row = cells.resize({ row }, 1, columns)[1] end
  local function column_of(i) return math.floor((i - 1) * (columns - 1) / math.max(#row - 1, 1) + 0.5) + 1 end
  for i, cell in ipairs(row) do
    local column, before = column_of(i), row[i - 1]
    oddities[column] = cells.oddity(cell)
    if cell.count > 0 then
      spans[column] = { low = cells.fraction(p, cell.min), high = cells.fraction(p, cell.max) }
      local start = before and before.count > 0 and column_of(i - 1)
      for between = start and start + 1 or column, column - 1 do
        local along = (between - start) / (column - start)
        local fraction = spans[start].low * (1 - along) + spans[column].low * along
        spans[between] = { low = fraction, high = fraction }
      end
    end
  end
  return spans, oddities
end

--- Likewise for bars, which reach from zero, and stand apart where there is room.
---@param p cush.Plot
---@param row cush.Cell[]
---@param columns integer
---@return table<integer, {low: number, high: number}> spans
---@return table<integer, table> oddities
local function trace_bars(p, row, columns)
  local spans, oddities = {}, {}
  for column, cell in ipairs(cells.resize({ row }, 1, columns)[1]) do
    local is_gap = columns >= 3 * #row and column * #row // columns > (column - 1) * #row // columns
    oddities[column] = cells.oddity(cell)
    local low, high = math.min(cell.min or 0, 0), math.max(cell.max or 0, 0)
    if low < high and not is_gap then
      spans[column] = { low = cells.fraction(p, low), high = cells.fraction(p, high) }
    end
  end
  return spans, oddities
end

--- The plot as it is scaled: that of bars includes zero.
---@param p cush.Plot
---@return cush.Plot
local function scaled(p)
  if not (p.has_bars and p.min) then return p end
  return setmetatable({ min = math.min(p.min, 0), max = math.max(p.max, 0) }, { __index = p }) --[[@as cush.Plot]]
end

--- The bit of each of a braille character's 2 x 4 dots, by column and then by row from the top.
local DOTS = { { 1, 2, 4, 64 }, { 8, 16, 32, 128 } }
local BRAILLE = 0x2800

--- Draws one series into rows of characters, which go from the top.
---@param p cush.Plot
---@param number integer
---@param grid table<integer, string>[]
---@param width integer
local function rasterise(p, number, grid, width)
  local across, down, height, series = 1, 1, #grid, cells.SERIES[number]
  -- Only colour tells series apart in dots.
  local has_dots = layout.has_graphics() and not p.has_bars and (not p.names or style.has_colour())
  if has_dots then across, down = #DOTS, #DOTS[1] end
  local spans, oddities = (p.has_bars and trace_bars or trace_line)(p, p.cells[number], width * across)
  local mark = p.has_bars and (layout.has_graphics() and "\u{2588}" or "#") or series.mark
  local bits, previous = {}, nil
  for row = 1, height do bits[row] = {} end
  local function dot_of(fraction) return math.floor((1 - fraction) * (height * down - 1) + 0.5) end
  for column = 1, width * across do
    local span, x = spans[column], (column - 1) // across + 1
    local dots = span and { top = dot_of(span.high), bottom = dot_of(span.low) }
    if dots then
      -- A steep line reaches to the column before, so that it has no gaps.
      local top = previous and math.min(dots.top, previous.bottom + 1) or dots.top
      for dot = top, previous and math.max(dots.bottom, previous.top - 1) or dots.bottom do
        local y = dot // down + 1
        bits[y][x] = (bits[y][x] or 0) | DOTS[(column - 1) % across + 1][dot % down + 1]
        grid[y][x] = down > 1 and utf8.char(BRAILLE + bits[y][x]) or mark
        if p.names then grid[y][x] = style.paint(grid[y][x], series.paint) end
      end
    end
    previous = not p.has_bars and dots or nil
  end
  for column = 1, width * across do
    local oddity = oddities[column]
    local y = oddity and (oddity.letter == "^" and 1 or oddity.letter == "v" and height or (height + 1) // 2)
    if y then grid[y][(column - 1) // across + 1] = style.paint(oddity.letter, "error") end
  end
end

---@param p cush.Plot
---@param width integer
---@param lines string[]
function chart.show(p, width, lines)
  p = scaled(p)
  local height, labels, label_width = p.height or (p.min == p.max and 3 or DEFAULT_HEIGHT), {}, 0
  if p.min and p.min < p.max then
    labels[1], labels[height] = cells.label(p, p.max), cells.label(p, p.min)
    if height > 2 and height % 2 == 1 then labels[(height + 1) // 2] = cells.label_at(p, 0.5) end
  elseif p.min then
    labels[height // 2 + 1] = cells.label(p, p.min)
  end
  for _, label in pairs(labels) do label_width = math.max(label_width, #label) end
  local columns = math.max(width - label_width - 2, 2)
  local grid, legend = {}, {}
  for y = 1, height do grid[y] = {} end
  for number = 1, #p.cells do rasterise(p, number, grid, columns) end
  for y, row in ipairs(grid) do
    for x = 1, columns do row[x] = row[x] or " " end
    local drawn = table.concat(row):gsub(" +$", "")
    lines[#lines + 1] = layout.right(labels[y] or "", label_width) .. style.paint(" |", "dim") .. drawn
  end
  local ticks, last = "0", tostring(p.columns - 1)
  if p.columns > 1 then
    local index = (p.columns - 1) // 2
    local start = math.floor(index / (p.columns - 1) * (columns - 1) + 0.5) - #tostring(index) // 2
    if index > 0 and start > 1 and start + #tostring(index) + #last < columns then
      ticks = ticks .. layout.right(tostring(index), start + #tostring(index) - 1)
    end
    ticks = ticks .. layout.right(" " .. last, columns - #ticks)
  end
  lines[#lines + 1] = (" "):rep(label_width + 1) .. style.paint("+" .. ("-"):rep(columns), "dim")
  lines[#lines + 1] = (" "):rep(label_width + 2) .. ticks
  for number, name in ipairs(p.names or {}) do
    legend[number] = style.paint(cells.SERIES[number].mark .. " " .. layout.clean(name), cells.SERIES[number].paint)
  end
  lines[#lines + 1] = p.names and (" "):rep(label_width + 2) .. table.concat(legend, "   ")
end

local LEFT, WIDTH, HEIGHT, TICKS, MOST_MARKERS = 110, 750, 360, 4, 64

--- Where a fraction of the way from the first value to the last is. Bars need room at both ends.
---@param p cush.Plot
---@param fraction number
---@return number
local function x_of(p, fraction)
  local margin = p.has_bars and WIDTH / #p.cells[1] / 2 or 0
  return LEFT + margin + (WIDTH - 2 * margin) * (p.columns > 1 and fraction or 0.5)
end

---@param p cush.Plot
---@param number integer
---@param drawing cush.Svg
---@param top number
local function draw_series(p, number, drawing, top)
  local row, colour = p.cells[number], cells.SERIES[number].colour
  local function y_of(value) return top + HEIGHT - HEIGHT * cells.fraction(p, value) end
  local path, labelled = {}, -math.huge
  for i, cell in ipairs(row) do
    local x, oddity = x_of(p, (i - 1) / math.max(#row - 1, 1)), cells.oddity(cell)
    if cell.count > 0 and p.has_bars then
      local high, width = y_of(math.max(cell.max, 0)), 0.9 * WIDTH / #row
      drawing:rect({ x = x - width / 2, y = high, width = width, height = y_of(math.min(cell.min, 0)) - high }, colour)
    elseif cell.count > 0 then
      local is_joined = i > 1 and row[i - 1].count > 0
      path[#path + 1] = ("%s%.1f %.1fV%.1f"):format(is_joined and "L" or "M", x, y_of(cell.min), y_of(cell.max))
      if #row <= MOST_MARKERS then
        drawing:add('<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>', x, y_of(cell.min), colour)
      end
    end
    if oddity then drawing:rect({ x = x - 0.5, y = top, width = 1, height = HEIGHT }, oddity.colour) end
    if oddity and x > labelled + 12 then
      drawing:text(x, top - 4, oddity.letter, { anchor = "middle", colour = oddity.colour })
      labelled = x
    end
  end
  if #path > 0 then
    drawing:add('<path fill="none" stroke="%s" stroke-width="1.5" stroke-linecap="round" stroke-linejoin="round" '
      .. 'd="%s"/>', colour, table.concat(path))
  end
end

--- Returns the height at which it ends.
---@param p cush.Plot
---@param drawing cush.Svg
---@param top number
---@return number
function chart.draw(p, drawing, top)
  local bottom = top + HEIGHT
  p = scaled(p)
  for tick = 0, TICKS do
    if p.min and (p.min < p.max or 2 * tick == TICKS) then
      local y = bottom - HEIGHT * tick / TICKS
      drawing:rect({ x = LEFT, y = y - 0.5, width = WIDTH, height = 1 }, "#e4e4e4")
      drawing:text(LEFT - 8, y + 4, cells.label_at(p, tick / TICKS), { anchor = "end" })
    end
    local index = (p.columns - 1) * tick // TICKS
    if tick == 0 or index > (p.columns - 1) * (tick - 1) // TICKS then
      drawing:text(x_of(p, index / math.max(p.columns - 1, 1)), bottom + 18, tostring(index), { anchor = "middle" })
    end
  end
  drawing:rect({ x = LEFT, y = top, width = WIDTH, height = HEIGHT }, nil, "#444444")
  for number = 1, #p.cells do draw_series(p, number, drawing, top) end
  for number, name in ipairs(p.names or {}) do
    drawing:text(LEFT, bottom + 18 + 18 * number, name, { colour = cells.SERIES[number].colour })
  end
  return bottom + 18 + 18 * #(p.names or {})
end

return chart
