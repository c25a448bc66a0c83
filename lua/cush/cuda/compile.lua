--- Runs the compiler, and words its errors.
local args = require("cush.base.args")
local core = require("cush.core")
local errors = require("cush.base.errors")

--- How a source is compiled: by NVRTC where that means the same, by nvcc, or by NVRTC with host code left out.
---@alias cush.Route "quick"|"nvcc"|"lenient"

---@class cush.Job
---@field route? cush.Route the only one to try
---@field is_draft? boolean if it has templates, it will be compiled again with their instances
---@field source string
---@field flags string[]
---@field instances string[] of templates
---@field is_builtin? boolean
---@field is_file? boolean
---@field is_ptx? boolean
---@field folder? string from which the files that PTX names may be reached
---@field request? cush.Request what the user asked for
---@field origin? cush.Origin

--- A compiled source.
---@class cush.Unit: cush.Job
---@field program userdata
---@field signatures cush.Signature[]
---@field templates string[]
---@field headers string[] the paths of the user's own
---@field warnings string
---@field route cush.Route
---@field apology? string the warning that nvcc could not build it

local compile = { SOURCE_FILE = "/cush/kernel.cu", PTX_FILE = "/cush/module.ptx", EXPRESSION_FILE = "/cush/expression" }

--- The name under which the compiler and the engine know a job's own text.
---@param job cush.Job
---@return string
function compile.own_file(job) return job.is_ptx and compile.PTX_FILE or compile.SOURCE_FILE end

--- Runs nvcc for the core, and packs the result as src/compile/backend.h says.
---@param job cush.NvccJob
---@return string packed
---@return string? signal that ended the compiler
function core.hooks.nvcc(job)
  local ok, output = pcall(require("cush.nvcc.ptx").compile, job)
  if not ok then
    local reason = tostring(output):gsub("^[^\n]-:%d+: ", "")
    if reason == "interrupted" then error(reason, 0) end
    output = { log = reason, headers = {} }
  end
  local symbols, parts = {}, { output.log:gsub("%z", " "), table.concat(output.headers, "\n") .. "\n" }
  if output.ptx then
    parts[4] = output.ptx:gsub("( cush_probe_symbol_(%d+)) = ([^;]*)", function(head, number, symbol)
      symbols[tonumber(number) + 1] = symbol .. "\n"
      return head
    end)
    parts[3] = table.concat(symbols)
  end
  return table.concat(parts, "\0") .. "\0", output.signal
end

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

--- The name that an error is about, if that may only lack its declaration.
---@param message string
---@param text string the line that it is about
---@return string?
local function unknown_name(message, text)
  if message:find("must be a .*namespace name") then
    return text:match("namespace%s+[%w_]+%s*=%s*([%w_]+)") or text:match("namespace%s+([%w_]+)")
      or text:match("([%w_]+)%s*::")
  end
  if message:find("incomplete .*type") then
    return message:match('incomplete type "([%w_]+)') or text:match("cush") or text:match("__nv_bfloat16")
      or text:match("__half")
  end
  return message:match('^identifier "([%w_]+)" is undefined')
end

---@param message string
---@param text string the line that it is about
---@return string?
local function hint_for(message, text)
  local name = unknown_name(message, text) or ""
  for _, row in ipairs(HEADERS) do
    if name:find(row[1]) then return ("add #include <%s>"):format(row[2]) end
  end
  if name == "rand" then return "rand is the host's; use cuRAND (curand_kernel.h), or pass in a gpu.random buffer" end
  if name:find("^%u[%u%d_]*$") then
    return ("if %s is a constant, pass {defines = {%s = ...}}, or #define it"):format(name, name)
  end
  if message:find("^device%-side kernel launch") then return 'pass {flags = "-rdc=true"}, in the simulator' end
  if message:find("open source file") then
    return 'for a header of your own, pass {include = {"folder"}}'
  end
end

--- The path of a file that the compiler names. src/compile/extract.h spells some in hexadecimal.
---@param file string
---@return string
local function path_of(file)
  local digits = file:match("^/cush/header/(%x+)$")
  return digits and digits:gsub("..", function(pair) return string.char(tonumber(pair, 16)) end) or file
end

---@param job cush.Job
---@param file string
---@return string
local function text_of(job, file)
  local text
  local _, marked = job.source:find('#line 1 "' .. file .. '"\n', 1, true)
  if marked or file == compile.own_file(job) then
    text = job.source:sub((marked or 0) + 1)
  else
    text = job.folder and not file:find("^/") and core.read_regular_file(job.folder .. file)
      or core.read_regular_file(path_of(file))
  end
  return text and text:gsub("\r\n?", "\n") .. "\n" or ""
end

---@param job cush.Job
---@param file string
---@return string[]
local function split_lines(job, file)
  local lines = {}
  for line in text_of(job, file):gmatch("(.-)\n") do lines[#lines + 1] = line end
  return lines
end

--- For each job, the lines of each file that was asked about.
---@type table<cush.Job, table<string, string[]>>
local known_lines = setmetatable({}, { __mode = "k" })

--- Returns a line of a file that the compiler saw, without its end.
---@param job cush.Job
---@param file string
---@param line integer
---@return string?
function compile.source_line(job, file, line)
  local files = known_lines[job] or {}
  known_lines[job], files[file] = files, files[file] or split_lines(job, file)
  return files[file][line]
end

--- The files that a unit has code from, other than cush's own and the toolkit's.
---@param unit cush.Unit
---@return string[]
function compile.users_files(unit)
  local files, toolkit = {}, core.toolkit().include
  for file in core.ptx(unit.program):gmatch('%.file%s+%d+%s+"([^"\n]*)"') do
    files[#files + 1] = not file:find("^/cush/") and file:sub(1, #toolkit) ~= toolkit and file or nil
  end
  return files
end

--- The name under which users see a file.
---@param file string
---@return string
function compile.file_name(file) return (path_of(file):gsub("^/cush/include/", ""):gsub("^/cush/", "")) end

--- Turns a place as the compiler and the PTX give it into the place that the user knows: for a
--- kernel that stands in a script or a file, that file's name and line.
---@param job cush.Job
---@param file string
---@param line integer
---@return string file
---@return integer line
---@return string? text of that line
function compile.locate(job, file, line)
  local text, origin = compile.source_line(job, file, line), job.origin
  if file ~= compile.own_file(job) or not origin then return compile.file_name(file), line, text end
  if text and origin.suffix ~= "" and not compile.source_line(job, file, line + 1) then text = text .. origin.suffix end
  return origin.file, origin.lines_before + line, text and line == 1 and origin.prefix .. text or text
end

--- One of the compiler's errors, with the source and a caret under it.
---@class cush.CompileError
---@field file string
---@field line integer 0 at the end of the source
---@field message string
---@field text string
---@field caret? string

---@param paragraph string of the compiler's log
---@return cush.CompileError?
local function parse_error(paragraph)
  local place, message, rest = paragraph:match("^([^\n]-): [%a ]*error[^:\n]*: ([^\n]*)(.*)")
  if place == "At end of source" then place = compile.SOURCE_FILE .. "(0)" end
  local file, line = (place or ""):match("^(.*)%((%d+)%)$")
  if not file then return nil end
  local notes, text, caret = rest:match("^(.-)\n  ([^\n]*)\n  ([ \t]*%^)")
  message = message .. (notes or ""):gsub("/cush/", "")
  return { file = file, line = tonumber(line), message = message, text = text or "", caret = caret }
end

---@param entry cush.CompileError
---@return boolean
local function is_about_a_name(entry)
  return entry.message:find("^identifier .* undefined") ~= nil or entry.message:find("namespace name") ~= nil
end

--- One mistake draws several errors. Keeps one a line: an unknown name, if there is one.
---@param log string
---@return cush.CompileError[]
local function parse_errors(log)
  local found = {}
  for paragraph in (log .. "\n\n"):gmatch("(.-)\n\n+") do
    local entry, last = parse_error(paragraph), found[#found]
    if entry and not (last and last.file == entry.file and last.line == entry.line) then
      found[#found + 1] = entry
    elseif entry and is_about_a_name(entry) and not is_about_a_name(last) then
      found[#found] = entry
    end
  end
  return found
end

--- A hint for an unknown name, if it is that of host code, which was left out.
---@param job cush.Job
---@param entry cush.CompileError
---@param log string
---@return string?
local function hint_for_left_out(job, entry, log)
  local name = unknown_name(entry.message, entry.text) or entry.message:match('has no member "([%w_]+)"$')
  local file, line = log:match('%f[^\n\0](/cush/[%w/.]+)%((%d+)%): note: "' .. (name or "") .. '" is host code')
  if not file then return nil end
  local shown_file, shown_line = compile.locate(job, file, tonumber(line) --[[@as integer]])
  return ("%s (%sline %d) is host code; mark it __device__, or pass it to the kernel")
    :format(name, file == entry.file and "" or shown_file .. ", ", shown_line)
end

--- Whether the compiler's line is the user's, but for what was left out. Expanded macros move its columns.
---@param text string
---@param whole string
---@return boolean
local function is_part_of(text, whole)
  for at, word in text:gmatch("()(%S+)") do
    if whole:sub(at --[[@as integer]], at + #word - 1) ~= word then return false end
  end
  return true
end

--- An error in the user's own text, with its line and perhaps a hint.
---@param job cush.Job
---@param entry cush.CompileError
---@param log string
---@param is_expression boolean
---@return string
local function show_error(job, entry, log, is_expression)
  local line, text, caret = entry.line, entry.text, entry.caret
  -- A mistake at the end of an expression is noticed just after it.
  if is_expression and (text == ");" or text == ";}") then
    line, text, caret = line - 1, compile.source_line(job, entry.file, line - 1) or "", nil
  end
  local file, shown_line, whole = compile.locate(job, entry.file, line)
  if whole and not is_expression then
    local prefix = line == 1 and entry.file == compile.SOURCE_FILE and job.origin and job.origin.prefix or ""
    local is_same = is_part_of(text, whole:sub(#prefix + 1))
    text, caret = whole, caret and is_same and prefix:gsub("[^\t]", " ") .. caret or nil
  end
  local place = file == compile.file_name(compile.SOURCE_FILE) and "" or file .. ", "
  local shown = ("%sline %d: %s\n%5d | %s"):format(place, shown_line, entry.message, shown_line, text)
  if caret then shown = shown .. "\n      | " .. caret end
  local hint = not is_expression and (hint_for_left_out(job, entry, log) or hint_for(entry.message, entry.text))
  return hint and shown .. "\n  hint: " .. hint or shown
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
    local is_final = is_expression or found[1].message:find("never closed")
    if i > MAX_ERRORS or i > 1 and (is_ours or is_final) then break end
    if is_ours then
      local place = #job.instances > 0 and table.concat(job.instances, ", ") or "at the end of the source"
      lines[i] = place .. ": " .. entry.message
    else
      lines[i] = show_error(job, entry, log, is_expression)
    end
  end
  if #lines == 0 then lines[1] = log:match("^%s*(.-)%s*$") end
  for header in log:gmatch("\n  #%s*warning left out, as it was not found: +([^\n\r]*)") do
    lines[#lines + 1] = ('  hint: %s was not found; to say where it is, pass {include = "folder"}'):format(header)
  end
  if errors.is_cut_short(job.source) then lines[#lines + 1] = errors.CUT_SHORT_HINT end
  return table.concat(lines, "\n")
end

--- The compiler's warnings, at the places that the user knows.
---@param job cush.Job
---@param log string
---@return string
local function show_warnings(job, log)
  log = log:gsub("\r\n", "\n"):gsub("Remark: The warnings can be suppressed[^\n]*\n+", "")
  return (core.plain(log):gsub("%f[^\n\0](/cush/[%w/._]+)%((%d+)%)", function(file, line)
    return core.plain(("%s(%d)"):format(compile.locate(job, file, tonumber(line) --[[@as integer]])))
  end):gsub("/cush/kernel%.cu", "kernel.cu"))
end

local MAX_QUOTED = 200

--- A mistake in PTX, with its line.
---@param job cush.Job
---@param line integer
---@param reason string
---@return string
local function show_ptx_error(job, line, reason)
  local file, shown_line, text = compile.locate(job, compile.PTX_FILE, line)
  local shown = ("%sline %d: %s"):format(job.origin and file .. ", " or "", shown_line, reason)
  local is_quoted = text and text:find("%S") and #text <= MAX_QUOTED and utf8.len(text) and not text:find("[^%C\t]")
  return is_quoted and ("%s\n%5d | %s"):format(shown, shown_line, text) or shown
end

--- What a unit's warnings start with when it may not mean what it would to nvcc.
---@param job cush.Job
---@param refusal string nvcc's log
---@return string
local function apologise(job, refusal)
  local line = refusal:match("[^\n]*error[^\n]*") or refusal:match("[^\n]+") or "it gave no reason"
  return ("warning: nvcc cannot build this source, so any host code was left out, and stand-ins serve for headers\n"
    .. "  %s\n\n"):format(show_warnings(job, (line:gsub("^(/cush/[%w.]+):(%d+):%d+", "%1(%2)"))))
end

--- nvcc's errors are the truth, unless it lacked a header. But if the kernels have one of them even without
--- the host's code, that is all that needs mending.
---@param log string
---@param refusal string
---@return string
local function choose_log(log, refusal)
  local first, truths = parse_errors(log)[1], parse_errors(refusal)
  if #truths == 0 or first and first.message:find("never closed") then return log end
  for _, truth in ipairs(first and truths or {}) do
    if truth.line == first.line and truth.file == path_of(first.file) then return log end
  end
  return refusal
end

--- Compiles a job, which becomes the unit.
---@param job cush.Job
---@return cush.Unit? unit
---@return string log
---@return string reason why there is no unit
function compile.try(job)
  local kind = job.is_ptx and "ptx" or job.is_builtin and "builtin" or job.is_file and "file" or "text"
  local program, log, reason, line, refusal =
    core.compile(job.source, job.flags, job.instances, kind, job.route, job.is_draft)
  if not program and job.is_ptx and line > 0 then reason = "invalid PTX: " .. show_ptx_error(job, line, reason) end
  if not program then return nil, log == "" and refusal or choose_log(log, refusal), reason end
  if not job.is_builtin then
    core.describe_source(program, job.request and job.request.arch, function(file) return text_of(job, file) end)
  end
  local unit = job --[[@as cush.Unit]]
  unit.signatures, unit.templates, unit.headers, unit.route = core.signatures(program)
  unit.apology = unit.apology or refusal ~= "" and apologise(job, refusal) or nil
  unit.program, unit.warnings = program, (unit.apology or "") .. show_warnings(job, log)
  return unit, log, reason
end

--- Compiles a job, or raises its errors at the caller's line.
---@param job cush.Job
---@param operation string
---@return cush.Unit
function compile.unit(job, operation)
  local unit, log, reason = compile.try(job)
  if not unit and log:find("error") then args.fail("%s: compile error: %s", operation, explain(job, log)) end
  if not unit then args.fail("%s: %s%s", operation, reason, log == "" and "" or "\n" .. log) end
  return unit --[[@as cush.Unit]]
end

return compile
