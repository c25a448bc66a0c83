--- Assertions for users' own specs: `require "cush.busted"` adds assert.clean, assert.finds and
--- assert.allclose to busted, each with its negation.
local args = require("cush.base.args")
local explain = require("cush.cuda.explain")
local gpu = require("cush")
local luassert = require("luassert")
local say = require("say")

--- Takes an assertion's arguments. Returns whether it holds, and what to show if that is unexpected.
---@alias cush.Assertion fun(...: any): boolean, string

--- A wrong argument is an error, so that it fails a negation too.
---@param name string
---@param arity integer a further argument is the user's own message
---@param assertion cush.Assertion
local function register(name, arity, assertion)
  luassert:register("assertion", name, function(state, arguments, level)
    local ran, holds, text = pcall(assertion, table.unpack(arguments, 1, arity))
    if not ran then error(type(holds) == "string" and holds:gsub("^[^\n]-%.lua:%d+: ", "") or holds, level + 1) end
    state.failure_message = arguments[arity + 1] or rawget(state, "failure_message")
    arguments[1], arguments.n, arguments.nofmt = text, 1, { true }
    return holds
  end, "assertion.cush", "assertion.cush")
end
say:set("assertion.cush", "%s")

---@param report any
---@param usage string
local function check_report(report, usage)
  if type(report) ~= "table" or type(report.findings) ~= "table" then
    error(("%s takes the report of launch:check(...) or gpu.run(...); got %s"):format(usage, args.describe(report)), 0)
  end
end

register("clean", 1, function(report)
  check_report(report, "assert.clean(report)")
  return report.ok, ("Expected %s, but the report is:\n%s"):format(report.ok and "an error" or "no error", report)
end)

register("finds", 2, function(kind, report)
  check_report(report, "assert.finds(kind, report)")
  args.choice(args.string(kind, "assert.finds: the kind"), "assert.finds: the kind", explain.KINDS)
  local is_found = false
  for _, finding in ipairs(report.findings) do is_found = is_found or finding.kind == kind end
  local expected = (is_found and "no" or "a") .. " finding of kind " .. kind
  return is_found, ("Expected %s, but the report is:\n%s"):format(expected, report)
end)

register("allclose", 3, function(a, b, options)
  local is_close, reason = gpu.allclose(a, b, options)
  if is_close then return true, "Expected the values to differ, but all are close" end
  return false, "Expected close values: " .. reason
end)
