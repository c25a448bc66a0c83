--- Draws a buffer.
local args = require("cush.base.args")
local builtin = require("cush.cuda.builtin")
local cells = require("cush.plot.cells")
local chart = require("cush.plot.chart")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")
local heatmap = require("cush.plot.heatmap")
local histogram = require("cush.histogram")
local layout = require("cush.base.layout")
local results = require("cush.base.results")
local svg = require("cush.base.svg")

local plot = {}

---@class cush.PlotOptions
---@field title? string
---@field width? integer in characters; the terminal's by default
---@field height? integer in lines, of the picture itself
---@field bars? boolean in place of a line; by default, for the result of `histogram`
---@field svg? string a file to write it to

---@class cush.Plot
---@field kind "line"|"heatmap"
---@field title? string
---@field names? string[] of several series, each of which is a row of `cells`
---@field has_bars? boolean
---@field bins? {low: number, high: number} of a histogram
---@field dtype string
---@field shape integer[] the buffer's
---@field rows integer as drawn: 1 for a line
---@field columns integer as drawn
---@field depth integer the channels that make one point
---@field min? number of the finite values, if there are any
---@field max? number
---@field mean? number
---@field not_finite integer how many values are NaN or infinite
---@field cells cush.Cell[][] by row and column: at most 1,024 for a line, and 256 x 256 for a map
---@field width? integer
---@field height? integer
---@field svg fun(self: cush.Plot, path?: string): string?
---@field save fun(self: cush.Plot, path: string)
local Plot = { __name = "cush.plot", noun = "a plot" }
Plot.__index = Plot

local DRAWERS = { line = chart, heatmap = heatmap }

---@param p cush.Plot
---@return string
local function show(p)
  local lines, width = {}, p.width or layout.width()
  for _, text in ipairs(cells.captions(p)) do
    local wrapped = layout.wrap(layout.clean(text), width, "  ")
    table.move(wrapped, 1, #wrapped, #lines + 1, lines)
  end
  if #p.cells > 0 then DRAWERS[p.kind].show(p, width, lines) end
  return table.concat(lines, "\n")
end
results.printable(Plot, show)

svg.add_methods(Plot, function(p)
  local drawing, captions, y = svg.new(), cells.captions(p), 8
  for i, text in ipairs(captions) do
    y = y + svg.LINE_HEIGHT
    drawing:text(20, y, text, { is_bold = i == 1 })
  end
  if #p.cells > 0 then y = DRAWERS[p.kind].draw(p, drawing, y + svg.LINE_HEIGHT) end
  return drawing:finish(captions[1], y + svg.LINE_HEIGHT)
end)

local MAX_CHANNELS, LINE_CELLS, MAP_SIDE = 4, 1024, 256
local MAX_THREADS, LEAST_PER_THREAD, FIELDS = 1 << 19, 256, 5

--- Axes of length 1 count for nothing, a short third axis holds channels, and leading axes stack.
---@param b cush.Buffer
---@return integer rows
---@return integer columns
---@return integer depth
local function arrange(b)
  local axes = {}
  for _, length in ipairs(b.shape) do axes[#axes + 1] = length ~= 1 and length or nil end
  local depth = #axes > 2 and axes[#axes] <= MAX_CHANNELS and table.remove(axes) or 1
  local columns = axes[#axes] or 1
  return b.count // math.max(columns * depth, 1), columns, depth
end

--- Returns the numbers of each cell's Summary, as kernels/plot.cu makes them.
---@param b cush.Buffer
---@param p cush.Plot
---@param grid_rows integer
---@param grid_columns integer
---@return number[]
local function reduce(b, p, grid_rows, grid_columns)
  local count = grid_rows * grid_columns
  local parts = math.max(math.min(b.count // count // LEAST_PER_THREAD, MAX_THREADS // count), 1)
  local partial <close> = core.empty({ count * parts * FIELDS }, "f64")
  builtin.cover(builtin.kernel("plot.cu", "summarise", { dtypes.of(b) }), count * parts)(
    partial, b, p.rows, p.columns, p.depth, grid_rows, grid_columns, parts)
  if parts == 1 then return core.to_table(partial) end
  local merged <close> = core.empty({ count * FIELDS }, "f64")
  builtin.cover(builtin.kernel("plot.cu", "merge", { "int" }), count)(merged, partial, count, parts)
  return core.to_table(merged)
end

--- Adds a buffer's rows to the plot's.
---@param b cush.Buffer
---@param p cush.Plot
---@param whole cush.Cell of all that the plot holds
local function measure(b, p, whole)
  local grid_rows = math.min(p.rows, MAP_SIDE)
  local grid_columns = math.min(p.columns, p.kind == "line" and LINE_CELLS or MAP_SIDE)
  local numbers, at = reduce(b, p, grid_rows, grid_columns), 1
  for r = 1, grid_rows do
    local row, height = {}, r * p.rows // grid_rows - (r - 1) * p.rows // grid_rows
    for c = 1, grid_columns do
      local width = c * p.columns // grid_columns - (c - 1) * p.columns // grid_columns
      row[c], at = cells.new(height * width * p.depth, table.unpack(numbers, at, at + FIELDS - 1)), at + FIELDS
      cells.add(whole, row[c])
    end
    p.cells[#p.cells + 1] = row
  end
end

--- The series in a list of buffers, or in a table of them by name; or else the one buffer.
---@param value any
---@return cush.Buffer[] series
---@return string[]? names
local function series_of(value)
  local keys = {}
  if args.is_plain_table(value) and (args.is_buffer(value[1]) or value[1] == nil) then
    for key in pairs(value) do keys[#keys + 1] = key end
  end
  if #keys == 0 then return { args.buffer(value, "plot: the first argument") } end
  args.integer(#keys, "plot: the number of series", 1, #cells.SERIES)
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  local series, names = {}, {}
  for i, key in ipairs(keys) do
    series[i], names[i] = args.buffer_of_axes(value[key], "plot: series " .. tostring(key), 1), tostring(key)
    if series[i].count ~= series[1].count then
      args.fail("plot: series %s has %d values, and %s has %d", names[1], series[1].count, names[i], series[i].count)
    end
  end
  return series, names
end

--- Returns a line chart of a buffer with one axis, or a heat map of one with more, which prints in
--- the terminal. Its `save(path)` writes SVG. A buffer of any size keeps its spikes. A table of buffers,
--- such as {sin = a, cos = b}, gives a line for each.
---
---     gpu.array({3, 1, 4, 1, 5}):plot().max  --> 5.0
---@param b cush.Buffer|table|string
---@param options? cush.PlotOptions
---@return cush.Plot
function plot.plot(b, options)
  if args.is_buffer(options) then args.fail("plot: give several series in one table, as in gpu.plot{a, b}") end
  local series, names = series_of(b)
  b, options = series[1], args.options(options, "plot", { "title", "width", "height", "bars", "svg" })
  local p = setmetatable({ dtype = b.dtype, shape = b.shape, cells = {}, not_finite = 0 }, Plot --[[@as metatable]])
  if options.title ~= nil then p.title = args.string(options.title, "plot: title") end
  if options.width ~= nil then p.width = args.integer(options.width, "plot: width", 30, 1000) end
  if options.height ~= nil then p.height = args.integer(options.height, "plot: height", 2, 1000) end
  if options.svg ~= nil then args.text(options.svg, "plot: svg") end
  p.rows, p.columns, p.depth = arrange(b)
  p.kind = p.rows > 1 and "heatmap" or "line"
  p.names, p.bins = names, not names and histogram.bins_of[b] or nil
  p.has_bars = args.flag(options.bars, "plot: bars") or options.bars == nil and p.bins ~= nil or nil
  if p.has_bars and (p.rows > 1 or #series > 1) then args.fail("plot: bars take one buffer with one axis") end
  local whole = { count = 0 }
  for _, one in ipairs(b.count > 0 and series or {}) do
    p.dtype = dtypes.promote(dtypes.of(p.dtype), dtypes.of(one)).name
    measure(one, p, whole)
  end
  p.min, p.max, p.mean, p.not_finite = whole.min, whole.max, whole.mean, #series * b.count - whole.count
  if options.svg then p:save(options.svg) end
  return p
end

return plot
