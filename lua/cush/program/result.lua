--- The report of a whole program.
local args = require("cush.base.args")
local json = require("cush.base.json")
local layout = require("cush.base.layout")
local reports = require("cush.cuda.report")
local results = require("cush.base.results")
local watch = require("cush.program.watch")

local result = {}

---@class cush.Run: cush.Report
---@field status integer the program's, or 128 and the number of the signal that ended it
---@field stdout string
---@field stderr string
---@field launches {name: string, grid: integer[], block: integer[], file: string?, line: integer?, count: integer}[]
---@field summary string one line
---@field device "cuda"|"sim" on which it ran
local methods = setmetatable({}, { __index = reports.methods })
local Run = { __name = "cush.run", noun = "a report", __index = methods, is_report = true }

--- Returns the report as JSON, on one line: `ok`, `status`, `findings` and `launches`.
---@return string
function methods:json()
  if getmetatable(self) ~= Run then args.fail("json: call it with a colon, as in run:json()") end
  return results.render(function()
    return json.encode({ ok = self.ok, status = self.status, findings = self.findings, launches = self.launches,
      summary = self.summary, waived = self.waived ~= 0 and self.waived or nil })
  end, self)
end

results.printable(Run, function(run)
  local texts = {}
  for i, finding in ipairs(run.findings) do texts[i] = tostring(finding) end
  texts[#texts + 1] = run.summary
  return table.concat(texts, "\n")
end)

---@param w cush.Watch
---@return integer
function result.count_errors(w)
  local errors = 0
  for _, finding in ipairs(w.findings) do errors = errors + (finding.severity == "error" and 1 or 0) end
  return errors
end

---@param w cush.Watch
---@return integer
local function count_waived(w)
  local count = 0
  for _ in pairs(w.waived) do count = count + 1 end
  return count
end

--- What was found, and what was not done as a GPU would do it.
---@param w cush.Watch
---@return string
function result.summary(w)
  local errors, ending, counts = result.count_errors(w), w.ending, {}
  counts[1] = errors > 0 and layout.plural(errors, "error") or nil
  counts[#counts + 1] = #w.findings > errors and layout.plural(#w.findings - errors, "warning") or nil
  local launches = ending.launch_count or #w.launches
  local parts = { ("%s in %d launch%s")
    :format(#counts > 0 and table.concat(counts, " and ") or "no findings", launches, launches == 1 and "" or "es") }
  local function say(is_so, format, ...) parts[#parts + 1] = is_so and format:format(...) or nil end
  say(next(w.waived), "%d waived", count_waived(w))
  say(w.status ~= 0 and not w.stop_cause and not w.live, "the program's status is %d", w.status)
  local setting, unchecked = w.options.setting, w.unchecked[1]
  say(not setting.gpu and setting.check ~= "full", "races and unwritten memory were not checked")
  say(setting.gpu, "on the GPU, %s were not checked, as they are with --check full",
    setting.check == "off" and "kernels" or "races, unwritten memory and unread results")
  say(unchecked, "the guard cannot check %s%s%s", unchecked and unchecked.part and unchecked.part .. " in " or "",
    unchecked and unchecked.name, #w.unchecked > 1 and (", nor all of %d more"):format(#w.unchecked - 1) or "")
  say((ending.skipped_count or 0) > 0, "skipped %s that could change nothing",
    layout.plural(ending.skipped_count or 0, "repeat"))
  say(ending.has_times, "event times are not a GPU's")
  local failure = w.failures[#w.failures]
  local at = failure and w.places:stack_of(failure.frames)[1]
  say(failure, "the program checked %s%s", layout.plural(#w.failures, "failed call"),
    at and (", the last on %s line %d"):format(at.file, at.line) or "")
  say((ending.live_count or 0) > 0, "%s not freed at exit", layout.plural(ending.live_count or 0, "allocation"))
  return table.concat(parts, "; ")
end

---@param w cush.Watch
---@return cush.Run
function result.of(w)
  local sorted = {}
  for _, severity in ipairs({ "error", "warning" }) do
    for _, finding in ipairs(w.findings) do sorted[#sorted + 1] = finding.severity == severity and finding or nil end
  end
  return setmetatable({
    ok = result.count_errors(w) == 0 and w.status == 0, findings = sorted, status = w.status,
    summary = result.summary(w), waived = count_waived(w), device = w.options.setting.gpu and "cuda" or "sim",
    stdout = table.concat(w.stdout), stderr = table.concat(w.stderr), launches = watch.launches(w),
  }, Run --[[@as metatable]])
end

return result
