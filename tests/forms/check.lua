-- Compares this device with the recorded answers, and prints a line for each form that differs.
-- Usage: cush tests/forms/check.lua CHECK [PATTERN], where the pattern chooses forms by name.
local gpu = require("cush")
local answers = require("tests.forms.answers")
local compare = require("tests.forms.compare")
local generate = require("tests.generate")

local check, pattern = arg[1], arg[2] or ""
-- The assembler gets some predicated instructions wrong, so a GPU runs the plain style alone.
local is_simulator = gpu.device().kind == "sim"
local compared = 0

for _, group in ipairs(generate.GROUPS) do
  local recorded, agreeing = answers.read(group), {}
  for _, form in ipairs(check == "guard" and group.is_slow_to_guard and {} or group.forms) do
    if form.name:find(pattern) then agreeing[#agreeing + 1] = form end
  end
  compared = compared + #agreeing
  for _, style in ipairs(is_simulator and group.is_pure and generate.STYLES or { "plain" }) do
    local step = style == "uniform" and generate.UNIFORM_STEP or 1
    group.forms, agreeing = agreeing, {}
    generate.run(group, { check = check, style = style }, function(form, answer, reason)
      reason = reason or compare.difference(form, answer, recorded[form.name] or "", group.rows, { step = step })
      if reason then return print(("%s: %s, %s"):format(form.name, style, reason)) end
      agreeing[#agreeing + 1] = form
    end)
  end
end
print(compared .. " forms compared")
