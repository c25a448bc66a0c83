--- Reports: what the checkers or the guard found in a launch.
local args = require("cush.base.args")
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local explain = require("cush.cuda.explain")
local json = require("cush.base.json")
local results = require("cush.base.results")

---@alias cush.Place {x: integer, y: integer, z: integer}

--- One side of a mistake.
---@class cush.Party
---@field file? string
---@field line? integer
---@field source? string that line's text
---@field action? "read"|"write"|"atomic"
---@field thread? cush.Place
---@field block? cush.Place
---@field calls? cush.Party[] the user's calls that led to that line, innermost first
---@field child? cush.ReportedLaunch the thread's grid, if a kernel launched that; the line is of that launch
---@field caller? cush.Party of threads that wait at one barrier by different calls: the call

---@class cush.ReportedArray
---@field space string
---@field element_type? string
---@field element_bytes integer
---@field bytes integer
---@field is_dynamic boolean
---@field start_bytes? integer where its allocation starts, if that is before the kernel's pointer

---@class cush.ReportedRace
---@field within "warp"|"block"|"cluster"|"grid"
---@field has_two_writers boolean
---@field has_copy boolean
---@field has_wgmma? boolean
---@field is_of_parent? boolean the other side is in a grid that launched this one
---@field wait? string what would end the copy or the wgmma

--- There is one for each kind, line and buffer, and it names the lowest thread.
---@class cush.Finding: cush.Party
---@field kind string
---@field severity "error"|"warning"
---@field message string
---@field kernel? string
---@field found_by "simulator"|"guard"|"runtime"
---@field buffer? string its name in the kernel
---@field index? integer in the elements of the kernel's pointer
---@field count? integer of threads
---@field other? cush.Party the other side of a race or a barrier
---@field declared? cush.Party where the kernel is, for a finding that has no line
---@field cause? string which mistake of its kind
---@field text? string an assertion's condition, an operation, what was indexed, or an alias's other parameter
---@field via? cush.Party a third line: a signal, a lock, or where a number was used
---@field race? cush.ReportedRace
---@field certain? boolean no thread can ever go on
---@field value? integer what such a thread keeps reading
---@field operands? number[] of a NaN or an overflow
---@field result? number
---@field number_type? string as PTX names it
---@field subscript? integer that left its row or member
---@field rank? integer that its cluster lacks
---@field coordinate? integer that left its surface
---@field length? integer of what one of those three left
---@field is_waived? boolean
---@field array? cush.ReportedArray
---@field offset_bytes? integer
---@field least_offset_bytes? integer
---@field greatest_offset_bytes? integer
---@field access_bytes? integer
---@field align_bytes? integer what the access needs
---@field mask? integer the lanes that a warp's collective names
---@field source_lane? integer the absent one that a shuffle read
---@field depth? integer of calls, at a stack overflow
---@field stack_bytes? integer
---@field done_blocks? integer when a launch was stopped with no thread in a loop
---@field total_blocks? integer
---@field written_elements? integer of an output with unwritten ones
---@field total_elements? integer
---@field cost? number sectors or passes for each request
---@field least_cost? number
---@field busy_threads? integer of a launch with idle ones
---@field total_threads? integer
---@field within? string in a whole program, the host's function of a finding that is about no kernel
---@field call? string the API's function
---@field stack? cush.HostPlace[] the host's calls, innermost first
---@field launched_at? cush.HostPlace
---@field allocated? {name: string?, file: string?, line: integer?, bytes: integer, address: integer?}
---@field times? integer how often it happened
---@field launch? cush.Launch
---@field args? any[] that launch's, as they were before it
---@field figures number[] the fields from `align_bytes` on that it has, or its callers' lines, and then zeros
local finding_methods = {}

---@class cush.Report
---@field ok boolean whether no finding is an error
---@field findings cush.Finding[] errors first
---@field waived integer how many others comments have waived
local report_methods = {}

local Report = { __name = "cush.report", noun = "a report", __index = report_methods, is_report = true }
local Finding = { __name = "cush.finding", noun = "a finding" }

--- For each finding of a program, its `launch` and `args`, or the function that makes them.
---@type table<cush.Finding, table|fun(): table>
local replays = setmetatable({}, { __mode = "k" })

function Finding.__index(finding, key)
  local replay = (key == "launch" or key == "args") and replays[finding]
  if type(replay) == "function" then replays[finding] = replay() end
  return replay and replays[finding][key] or finding_methods[key]
end

---@param finding cush.Finding
---@return string
local function title(finding)
  local within = finding.within or finding.child and finding.child.name or finding.kernel
  return ("%s: %s%s"):format(finding.severity, explain.title(finding), within and " in " .. within or "")
end

---@param party cush.Party
---@return string
local function quote(party)
  return party.source and ("\n%5d | %s"):format(party.line, party.source) or ""
end

---@param finding cush.Finding
---@return string
local function show_finding(finding)
  local is_own = not finding.file or finding.file == compile.file_name(compile.SOURCE_FILE)
  local place = finding.line and (", %sline %d"):format(is_own and "" or finding.file .. " ", finding.line)
  local lines, other = quote(finding), finding.other
  if other and other.line and other.line ~= finding.line then
    lines = other.line < (finding.line or 0) and quote(other) .. lines or lines .. quote(other)
  end
  local head = (title(finding) .. (place or "")):gsub("\n", "\\x0A")
  return core.plain(head .. lines .. "\n  " .. finding.message:gsub("\n", "\n  "))
end
results.printable(Finding, show_finding)

---@param report cush.Report
---@return string
local function show_report(report)
  local texts = {}
  for i, finding in ipairs(report.findings) do texts[i] = tostring(finding) end
  local waived = (report.waived or 0) > 0 and ("%d waived"):format(report.waived) or nil
  if #texts == 0 then return waived and "no findings, and " .. waived or "no findings" end
  texts[#texts + 1] = waived
  return table.concat(texts, "\n")
end
results.printable(Report, show_report)

---@param self any
---@param class table
---@param method string
---@param form fun(self: any): string
---@return string
local function render(self, class, method, form)
  local meta = getmetatable(self)
  if meta ~= class and not (class.is_report and type(meta) == "table" and meta.is_report) then
    args.fail("%s: call it with a colon, as in report:%s()", method, method)
  end
  return results.render(form, self)
end

---@param finding cush.Finding
---@return string
local function finding_line(finding)
  local message = finding.message:gsub("\nhint: [^\n]*", ""):gsub(",\n", ", "):gsub("\n", "; ")
  local at = finding.line and finding or finding.declared
  local place = at and ("%s:%d: "):format(at.file, at.line) or ""
  return core.plain((("%s%s: %s"):format(place, title(finding), message):gsub("%c", " ")))
end

---@param report cush.Report
---@return string
local function report_lines(report)
  local lines = {}
  for i, finding in ipairs(report.findings) do lines[i] = finding_line(finding) end
  return table.concat(lines, "\n")
end

--- Returns the finding as `file:line: error: ...` on one line, the form that editors jump to. One
--- that is about the whole launch has no line of its own, and stands at its kernel's.
---
---     local k = gpu.kernel("__global__ void k(int *x) { x[2] = 1; }")
---     local finding = k{1, 1}:check(gpu.zeros(1, "i32")).findings[1]
---     print(finding:oneline())
---@return string
function finding_methods:oneline() return render(self, Finding, "oneline", finding_line) end

--- Returns a line for each finding, as `finding:oneline()` gives it.
---
---     #gpu.kernel("__global__ void k() {}"){1, 1}:check():oneline()  --> 0
---@return string
function report_methods:oneline() return render(self, Report, "oneline", report_lines) end

--- Returns the report as JSON, on one line: `ok`, `findings` with all their fields, and any `waived`.
---
---     print(gpu.kernel("__global__ void k() {}"){1, 1}:check():json())
---@return string
function report_methods:json()
  return render(self, Report, "json", function()
    return json.encode({ ok = self.ok, findings = self.findings, waived = self.waived ~= 0 and self.waived or nil })
  end)
end

--- Returns the finding as a JSON object, on one line.
---
---     local k = gpu.kernel("__global__ void k(int *x) { x[2] = 1; }")
---     print(k{1, 1}:check(gpu.zeros(1, "i32")).findings[1]:json())
---@return string
function finding_methods:json() return render(self, Finding, "json", json.encode) end

---@param party cush.Party
---@param unit cush.Job
local function locate(party, unit)
  for _, inner in pairs({ party.caller, party.child }) do locate(inner --[[@as cush.Party]], unit) end
  if unit.is_builtin then party.calls = nil end
  for _, call in ipairs(party.calls or {}) do locate(call, unit) end
  if not (party.file and party.line) then return end
  party.file, party.line, party.source = compile.locate(unit, party.file, party.line)
end

---@param f cush.Finding
---@return number[]
local function figures_of(f)
  if f.caller and f.other.caller then return { f.caller.line, f.other.caller.line, 0.0 } end
  local first = f.align_bytes or f.mask or f.source_lane or f.depth or f.done_blocks or f.written_elements or f.cost
    or f.busy_threads
  local second = f.stack_bytes or f.total_blocks or f.total_elements or f.least_cost or f.total_threads
  return { (first or 0) + 0.0, (second or 0) + 0.0, 0.0 }
end

--- The launch that some findings are about.
---@class cush.ReportedLaunch
---@field name string the kernel's
---@field grid integer[] three sizes
---@field block integer[] three sizes
---@field cluster? integer[] three sizes
---@field shared? integer bytes
---@field timeout? number seconds
---@field file? string where the kernel starts
---@field line? integer
---@field unit? cush.Job that holds its source; with none, lines are quoted from their files
---@field is_programs? boolean it was made by C++, so hints speak that

local reports = { methods = report_methods }

--- Makes a finding of a table that is complete.
---@param finding cush.Finding
function reports.adopt(finding) setmetatable(finding, Finding) end

--- Says how to make a finding's `launch` and `args`, when they are first asked for.
---@param finding cush.Finding
---@param make fun(): table
function reports.defer(finding, make) replays[finding] = make end

--- Makes a report of findings as the engine gives them, and completes them.
---@param findings cush.Finding[]
---@param subject cush.ReportedLaunch
---@return cush.Report
function reports.new(findings, subject)
  local unit, ok = subject.unit or { source = "", flags = {}, instances = {} }, true
  local kept = {}
  for _, finding in ipairs(findings) do kept[#kept + 1] = not finding.is_waived and finding or nil end
  for _, finding in ipairs(kept) do
    finding.kernel = subject.name
    finding.declared = not finding.line and subject.file and { file = subject.file, line = subject.line or 1 } or nil
    for _, party in pairs({ finding, finding.other, finding.declared, finding.via }) do locate(party, unit) end
    finding.figures = figures_of(finding)
    explain.complete(finding, subject, kept)
    setmetatable(finding, Finding)
    ok = ok and finding.severity ~= "error"
  end
  return setmetatable({ ok = ok, findings = kept, waived = #findings - #kept }, Report --[[@as metatable]])
end

---@param findings cush.Finding[]
---@param launch cush.Launch
---@return cush.Report
function core.hooks.report(findings, launch)
  local about = core.describe_launch(launch)
  local k = about.kernel
  local signature = k.unit.signatures[k.number]
  return reports.new(findings, {
    name = k.name, grid = about.grid, block = about.block, shared = about.shared, timeout = about.timeout,
    file = signature.file or compile.own_file(k.unit), line = signature.line, unit = k.unit,
  })
end

--- A launch that raises nothing still tells why its output would be wrong on a GPU, and at the prompt its
--- other warnings too.
---@param report cush.Report
function core.hooks.passed(report)
  local notices = require("cush.base.notices")
  for _, finding in ipairs(report.findings) do
    if finding.kind == "printf" or notices.is_at_prompt then notices.tell(tostring(finding)) end
  end
end

return reports
