--- Warnings that are told once, on standard error.
local core = require("cush.core")
local style = require("cush.base.style")

--- The prompt sets `is_at_prompt`.
local notices = { is_at_prompt = false }

local MAX_REMEMBERED = 1000
local told, told_count = {}, 0

---@param text string
function notices.tell(text)
  text = text:gsub("%s+$", "")
  if text == "" or told[text] then return end
  if told_count == MAX_REMEMBERED then told, told_count = {}, 0 end
  told[text], told_count = true, told_count + 1
  io.stdout:flush()
  local first, rest = core.plain(text):match("^([^\n]*)(.*)")
  io.stderr:write(first:find("^warning: ") and style.paint(first, "warning", io.stderr) or first, rest, "\n")
end

--- For what a script can ask for, and does not want among its output.
---@param text string
function notices.tell_at_prompt(text)
  if notices.is_at_prompt then notices.tell(text) end
end

return notices
