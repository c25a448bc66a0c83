--- Runs the compiler, and words its errors.
local args = require("cush.args")
local core = require("cush.core")
local errors = require("cush.errors")

---@class cush.Job
---@field source string
---@field flags string[]
---@field instances string[] of templates
---@field is_builtin? boolean

--- A compiled source.
---@class cush.Unit: cush.Job
---@field program userdata
---@field signatures cush.Signature[]
---@field templates string[]
---@field warnings string

local compile = { SOURCE_FILE = "/cush/kernel.cu", EXPRESSION_FILE = "/cush/expression" }

--- The header that declares names of each pattern.
local HEADERS = {
  { "^curand", "curand_kernel.h" }, { "^u?int%d+_t$", "stdint.h" }, { "^u?intptr_t$", "stdint.h" },
  { "^U?INT%d+_M[AI][XN]$", "stdint.h" }, { "^SIZE_MAX$", "stdint.h" }, { "^FLT_", "float.h" }, { "^DBL_", "float.h" },
  { "^U?INT_M[AI][XN]$", "limits.h" }, { "^U?L?LONG_M[AI][XN]$", "limits.h" }, { "^U?SHRT_", "limits.h" },
  { "^U?CHAR_", "limits.h" }, { "^M_[%u%d_]+$", "math.h" }, { "^INFINITY$", "math.h" }, { "^NAN$", "math.h" },
  { "^HUGE_VAL", "math.h" }, { "^uint$", "stdlib.h" }, { "^ushort$", "stdlib.h" }, { "bfloat16", "cuda_bf16.h" },
  { "^_*half2?$", "cuda_fp16.h" }, { "^__.*half", "cuda_fp16.h" }, { "^__h%l+2?$", "cuda_fp16.h" },
  { "^cooperative_groups$", "cooperative_groups.h" }, { "^nvcuda$", "mma.h" }, { "^wmma$", "mma.h" },
  { "^__pipeline_", "cuda_pipeline.h" }, { "^CUDART_", "math_constants.h" }, { "^cu%u?%a*Complex$", "cuComplex.h" },
  { "^cush$", "cush/words.cuh" }, { "^Words?$", "cush/words.cuh" }, { "^cub$", "cub/block/block_reduce.cuh" },
}

---@param message string
---@param text string the line that it is about
---@return string?
local function hint_for(message, text)
  local name = message:match('^identifier "([%w_]+)" is undefined')
    or message:find("must be a .*namespace name") and (text:match("namespace%s+[%w_]+%s*=%s*([%w_]+)") or text:match("namespace%s+([%w_]+)") or text:match("([%w_]+)%s*::"))
    or message:match('incomplete type "([%w_]+)') or message:find("incomplete .*type") and (text:match("cush") or text:match("__nv_bfloat16") or text:match("__half"))
  for _, row in ipairs(name and HEADERS or {}) do
    if name:find(row[1]) then return ("add #include <%s>"):format(row[2]) end
  end
  if name and name:find("^%u[%u%d_]*$") then return ("if %s is a constant, pass {defines = {%s = ...}}, or #define it"):format(name, name) end
  if message:find("open source file") then
    return "for a header of your own, pass {include = {\"folder\"}}; host headers cannot be used in a kernel"
  end
  if message:find("host function") then return "mark a function that a kernel calls as __device__, and leave out host code" end
end

--- Returns a line of a file that the compiler saw, without its end.
---@param job cush.Job
---@param file string
---@param line integer
---@return string?
function compile.source_line(job, file, line)
  local text
  local _, marked = job.source:find('#line 1 "' .. file .. '"\n', 1, true)
  if marked or file == compile.SOURCE_FILE then
    text = job.source:sub((marked or 0) + 1)
  else
    local opened <close> = io.open(file, "rb")
    text = opened and opened:read("a")
  end
  for found in (text and text .. "\n" or ""):gmatch("(.-)\r?\n") do
    line = line - 1
    if line == 0 then return found end
  end
end

--- The name under which users see a file.
---@param file string
---@return string
function compile.file_name(file) return (file:gsub("^/cush/include/", ""):gsub("^/cush/", "")) end

--- Splits the compiler's log into its errors. Each has its text, the source and a caret under it.
---@param log string
---@return {file: string, line: integer, message: string, text: string, caret: string?}[]
local function parse_errors(log)
  local found = {}
  for paragraph in (log .. "\n\n"):gmatch("(.-)\n\n+") do
    local file, line, message, rest = paragraph:match("^([^\n]-)%((%d+)%): [%a ]*error[^:\n]*: ([^\n]*)(.*)")
    if not file then file, line, message, rest = compile.SOURCE_FILE, 0, paragraph:match("^At end of source: [%a ]*error[^:\n]*: ([^\n]*)(.*)") end
    if message then
      local notes, text, caret = rest:match("^(.-)\n  ([^\n]*)\n  ([ \t]*%^)")
      local entry = { file = file, line = tonumber(line), message = message .. (notes or ""), text = text or "", caret = caret }
      -- One mistake draws several errors. Keep one a line: an unknown name, if there is one.
      local last = found[#found]
      if not (last and last.file == file and last.line == entry.line) then
        found[#found + 1] = entry
      elseif message:find("^identifier .* undefined") and not last.message:find("^identifier") and not last.message:find("namespace name") then
        found[#found] = entry
      end
    end
  end
  return found
end

local MAX_ERRORS = 5

---@param job cush.Job
---@param log string
---@return string
local function explain(job, log)
  local lines, found = {}, parse_errors(log)
  for i, entry in ipairs(found) do
    local is_ours = entry.line == 0 or entry.file:find("^/cush/include/probes") or entry.file:find("^__nv_name_map")
    local is_expression = found[1].file == compile.EXPRESSION_FILE
    if i > MAX_ERRORS or i > 1 and (is_ours or is_expression) then break end
    if is_ours then
      lines[#lines + 1] = (#job.instances > 0 and table.concat(job.instances, ", ") or "at the end of the source") .. ": " .. entry.message
    else
      local place = entry.file == compile.SOURCE_FILE and "" or compile.file_name(entry.file) .. ", "
      -- A mistake at the end of an expression is noticed just after it.
      local line = is_expression and entry.text == ");" and entry.line - 1 or entry.line
      lines[#lines + 1] = ("%sline %d: %s"):format(place, line, entry.message)
      lines[#lines + 1] = ("%5d | %s"):format(line, line == entry.line and entry.text or compile.source_line(job, entry.file, line))
      lines[#lines + 1] = line == entry.line and entry.caret and "      | " .. entry.caret or nil
      local hint = not is_expression and hint_for(entry.message, entry.text)
      lines[#lines + 1] = hint and "  hint: " .. hint or nil
    end
  end
  if #lines == 0 then lines[1] = log:match("^%s*(.-)%s*$") end
  if errors.is_cut_short(job.source) then lines[#lines + 1] = errors.CUT_SHORT_HINT end
  return table.concat(lines, "\n")
end

--- Compiles a job, or raises its errors at the caller's line.
---@param job cush.Job
---@param operation string
---@return cush.Unit
function compile.unit(job, operation)
  local program, log, reason = core.compile(job.source, job.flags, job.instances, job.is_builtin)
  if not program then
    args.fail("%s: %s", operation, log:find("error") and "compile error: " .. explain(job, log) or reason .. "\n" .. log)
  end
  local unit = job --[[@as cush.Unit]]
  unit.program, unit.warnings = program --[[@as userdata]], log:gsub("/cush/", "")
  unit.signatures, unit.templates = core.signatures(unit.program)
  return unit
end

return compile
