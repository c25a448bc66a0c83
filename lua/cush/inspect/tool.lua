--- What the tools share: running a launch under a watcher, naming its arrays and lines, and the
--- heading and the errors of what they print.
local args = require("cush.base.args")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local declarations = require("cush.inspect.declarations")
local dtypes = require("cush.base.dtypes")
local layout = require("cush.base.layout")
local results = require("cush.base.results")

local tool = {}

--- What every tool returns, beside its own fields.
---@class cush.Inspection
---@field kernel string its name
---@field grid integer[]
---@field block integer[]
---@field ok boolean whether the launch made no error
---@field findings cush.Finding[] its errors

---@param launch any
---@param name string of the tool
---@return cush.LaunchInfo
function tool.describe(launch, name)
  if getmetatable(launch) ~= core.Launch then
    args.fail("%s: call it with a colon, as in k{threads = n}:%s(...)", name, name)
  end
  return core.describe_launch(launch)
end

--- The shape of an argument, and the bytes of its elements if it is a buffer.
---@param value any
---@return integer[] shape
---@return integer? element_bytes
local function shape_of(value)
  if args.is_buffer(value) then return value.shape, dtypes.of(value).bytes end
  local shape = {}
  while type(value) == "table" and #shape < 32 do shape[#shape + 1], value = rawlen(value), rawget(value, 1) end
  return shape
end

local MAX_CHANNELS = 4

--- Describes the buffer behind a pointer, in the pointer's own elements.
---@param name string
---@param param {dtype: string?, element_bytes: integer}
---@param value any
---@return cush.ArrayHint
local function hint_for(name, param, value)
  local shape, own_bytes = shape_of(value)
  own_bytes = own_bytes or param.dtype and dtypes.of(param.dtype).bytes or 1
  local bytes = param.element_bytes > 0 and param.element_bytes or own_bytes
  local hint = { name = name, element_bytes = bytes, dtype = param.dtype }
  if args.is_buffer(value) and (param.dtype or param.element_bytes == 0) then hint.dtype = value.dtype end
  if param.dtype and dtypes.of(param.dtype).kind ~= dtypes.of(hint.dtype).kind then hint.dtype = param.dtype end
  local row_bytes = #shape > 1 and shape[#shape] * own_bytes or 0
  if #shape > 2 and (row_bytes == bytes or shape[#shape] <= MAX_CHANNELS) then
    row_bytes = row_bytes * shape[#shape - 1]
  end
  if row_bytes > bytes and row_bytes % bytes == 0 then hint.row_length = row_bytes // bytes end
  return hint
end

--- Describes a buffer that the kernel reaches through a pointer in memory.
---@param hints cush.ArrayHint[]
---@param name string
---@param param {dtype: string?, element_bytes: integer}
---@param value any
local function add_indirect(hints, name, param, value)
  if not args.is_buffer(value) or core.unusable(value) then return end
  local hint = hint_for(name, param, value)
  hint.address, hint.count = value.address, value.nbytes // hint.element_bytes
  hints[#hints + 1] = hint
end

--- The launch itself refuses wrong arguments, so this passes over them.
---@param k cush.Kernel
---@param values any[]
---@return cush.ArrayHint[]
local function hints_for(k, values)
  local hints = {}
  for i, param in ipairs(k.params) do
    local name, value = param.name ~= "" and param.name or "argument " .. i, values[i]
    local is_described = core.fields_of(value) ~= nil
    if is_described then value = value.buffer end
    if args.is_buffer(value) and core.unusable(value) then value = nil end
    if is_described and param.kind == "pointer" then
      add_indirect(hints, name, { element_bytes = 0 }, value)
    elseif is_described or param.kind == "pointer" then
      hints[#hints + 1] = hint_for(name, is_described and { element_bytes = 0 } or param, value)
      hints[#hints].param = i
    elseif param.kind == "pointers" and type(value) == "table" then
      hints[#hints + 1] = { param = i, name = name, dtype = "u64", is_table = true }
      for n = 1, rawlen(value) do add_indirect(hints, ("%s[%d]"):format(name, n - 1), param, rawget(value, n)) end
    elseif param.kind == "number" then
      add_indirect(hints, name, { element_bytes = 0 }, value)
    elseif param.kind == "words" and type(value) == "table" then
      for _, part in ipairs({ "offsets", "chars" }) do
        add_indirect(hints, name .. "." .. part, { element_bytes = 0 }, rawget(value, part))
      end
    end
  end
  local declared = declarations.of(k)
  return table.move(declared, 1, #declared, #hints + 1, hints)
end

--- Gives each array a name, what its hint knows, and a rank that does not depend on the run.
---@param arrays cush.ListedArray[]
---@param hints cush.ArrayHint[]
local function name_arrays(arrays, hints)
  for i, array in ipairs(arrays) do
    local hint = hints[array.hint] or {}
    array.name = hint.name or array.name or "(unnamed)"
    array.dtype, array.is_scalar, array.is_table = hint.dtype, hint.is_scalar, hint.is_table
    array.row_length = hint.variable and hint.row_length
    array.rank = hint.name and array.hint or array.name ~= "(unnamed)" and #hints + i or array.address
  end
end

--- Runs a launch under a tool. Returns what the tool saw, and the start of the user's result.
---@param name "profile"|"trace"|"accesses"
---@param launch cush.Launch
---@param who integer[] the numbers of the traced block and thread, or nothing
---@param ... any the kernel's arguments
---@return cush.ToolResults seen
---@return cush.Inspection result
function tool.run(name, launch, who, ...)
  local about = tool.describe(launch, name)
  local hints = hints_for(about.kernel, { ... })
  local watcher <close> = core.tool(name, hints, table.unpack(who))
  local report = core.inspect(watcher, launch, ...)
  local seen = core.tool_results(watcher)
  name_arrays(seen.arrays, hints)
  local result = { kernel = about.kernel.name, grid = about.grid, block = about.block }
  result.ok, result.findings = report.ok, report.findings
  return seen, result
end

--- A line as the user knows it.
---@param unit cush.Unit
---@param file string as the compiler gives it
---@param line integer
---@return {file: string, line: integer, source: string}
function tool.locate(unit, file, line)
  local shown_file, shown_line, text = compile.locate(unit, file, line)
  return { file = shown_file, line = shown_line, source = text or "" }
end

--- Returns the result; or after Ctrl-C raises it, so that it shows and a script still stops.
---@param result cush.Inspection
---@param class table
---@return any result
function tool.finish(result, class)
  setmetatable(result, class)
  for _, finding in ipairs(result.findings) do
    if finding.cause == "interrupt" then error(result) end
  end
  return result
end

--- Makes the metatable of a tool's results, which print and concatenate.
---@param name string
---@param noun string
---@param show fun(result: any, lines: string[])
---@return table
function tool.class(name, noun, show)
  local class = { __name = "cush." .. name, noun = noun }
  class.__index = class
  results.printable(class, function(result)
    local lines = {}
    show(result, lines)
    local errors = tool.errors(result)
    if #errors > 0 then lines[#lines + 1] = "" end
    for _, text in ipairs(errors) do layout.say(lines, text, "  ", "error") end
    return table.concat(lines, "\n")
  end)
  return class
end

local MAX_ERRORS = 5

--- A line for each of the launch's errors.
---@param result cush.Inspection
---@return string[]
function tool.errors(result)
  local texts = {}
  for i, finding in ipairs(result.findings) do
    if i > MAX_ERRORS then
      texts[i] = ("and %d more; :check tells them all"):format(#result.findings - MAX_ERRORS)
      break
    end
    local detail = finding.kind == "timeout" and "only what ran until then is shown" or finding.buffer
    texts[i] = tostring(finding):match("[^\n]*") .. (detail and " (" .. detail .. ")" or "")
  end
  return texts
end

--- "profile of k: 3 blocks of 16 x 16 threads"
---@param name string
---@param result cush.Inspection
---@return string
function tool.heading(name, result)
  local function counted(sizes, noun)
    local axes = sizes[3] > 1 and 3 or sizes[2] > 1 and 2 or 1
    return axes == 1 and layout.plural(sizes[1], noun) or ("%s %ss"):format(table.concat(sizes, " x ", 1, axes), noun)
  end
  return ("%s of %s: %s of %s"):format(name, result.kernel, counted(result.grid, "block"),
    counted(result.block, "thread"))
end

--- The spaces that all these lines start with.
---@param entries {source: string}[]
---@return integer
function tool.shared_indent(entries)
  local least = math.maxinteger
  for _, entry in ipairs(entries) do
    local spaces = entry.source:match("^([ \t]*)%S")
    if spaces then least = math.min(least, #layout.clean(spaces)) end
  end
  return least == math.maxinteger and 0 or least
end

--- A line of source in pieces of at most `width`.
---@param source string
---@param indent integer the spaces to leave out
---@param width integer
---@return string[]
function tool.source_lines(source, indent, width)
  local text = layout.clean(source):sub(indent + 1):match("^.*%S") or ""
  return layout.wrap(text, width, text:match("^ *") .. "    ", 4)
end

return tool
