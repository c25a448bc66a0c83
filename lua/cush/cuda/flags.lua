--- The compiler's flags, as users write them and as the core takes them: each with its value in one word.
local args = require("cush.base.args")

local flags = {}

--- What joins an option to a value that was given as the next word.
local JOINTS = { ["-I"] = "", ["-D"] = "", ["-U"] = "" }
for option in ([[-arch --gpu-architecture -std --std -maxrregcount --maxrregcount -Xptxas --ptxas-options -include
  --pre-include --include-path --define-macro --undefine-macro -ftz --ftz -fmad --fmad -prec-div --prec-div -prec-sqrt
  --prec-sqrt -diag-suppress --diag-suppress]]):gmatch("%S+") do
  JOINTS[option] = "="
end

--- Each of the assembler's gets a `-Xptxas=` of its own.
---@param list string[]
---@param flag string
local function add(list, flag)
  local forwarded = flag:match("^%-Xptxas=(.*)") or flag:match("^%-%-ptxas%-options=(.*)")
  if not forwarded then return table.insert(list, flag) end
  for word in forwarded:gsub("(%-maxrregcount)[ ,]+", "%1="):gmatch("[^,%s\"']+") do
    list[#list + 1] = "-Xptxas=" .. word
  end
end

---@param given string[]
---@param is_text boolean they were one string, which spaces split
---@param operation string
---@return string[]
function flags.read(given, is_text, operation)
  local words, list, at = {}, {}, 1
  for _, flag in ipairs(given) do
    local option, value = flag:match("^(%S+)%s+(.+)")
    if not is_text and JOINTS[option] then flag = option .. JOINTS[option] .. value end
    for word in flag:gmatch(is_text and "%S+" or ".+") do words[#words + 1] = word end
  end
  while words[at] do
    local flag, joint = words[at], JOINTS[words[at]]
    if joint and not words[at + 1] then args.fail("%s: flags: %s needs a value", operation, flag) end
    add(list, joint and flag .. joint .. words[at + 1] or flag)
    at = at + (joint and 2 or 1)
  end
  return list
end

return flags
