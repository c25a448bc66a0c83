--- Words the simulator's or the assembler's refusal of a kernel with the line as the user knows it.
local compile = require("cush.cuda.compile")
local core = require("cush.core")

---@param message string which may start with a place as the compiler gives it
---@param subject cush.Launch|cush.Kernel
---@return string
function core.hooks.refusal(message, subject)
  local file, line, rest = message:match("^(.-):(%d+): (.*)")
  if not file then return message end
  file, line = compile.locate((subject.kernel or subject).unit, file, tonumber(line, 10))
  return ("%sline %d: %s"):format(file == compile.file_name(compile.SOURCE_FILE) and "" or file .. " ", line, rest)
end

return {}
