--- CUDA at the prompt: a kernel's definition, and a launch with <<< >>>. Each becomes Lua, which is shown.
local entry = require("cush.prompt.entry")
local tokens = require("cush.base.tokens")

local cuda = {}

--- How a source may begin. None of these begins any Lua.
local OPENINGS = {
  "^__global__%s*$", "^__%l+__%s+[%a_]", "^#%s*include%s*[<\"]", "^#%s*define%s+[%a_]", "^#%s*pragma%s+%a",
  "^template%s*<%s*[%w_]+%s+[%a_]", '^extern%s+"C"%s*[_{]', "^static%s+__%l+__", "^inline%s+__%l+__",
  "^struct%s+[%a_][%w_]*%s*{", "^typedef%s+%a", "^using%s+%a", "^constexpr%s+%a",
}

--- The source without its comments, and with its strings and characters empty.
---@param source string
---@return string
local function bare(source)
  local pieces, at = {}, 1
  source = source:gsub("\\.", "")
  while at <= #source do
    local skipped = source:match("^//[^\n]*", at) or source:match("^/%*.-%*/", at) or source:match("^'[^'\n]'", at)
    local piece = skipped or source:match('^"[^"\n]*"', at) or source:match("^.[^/\"']*", at)
    local is_text = piece:find('^".*"$') and piece ~= '"C"'
    pieces[#pieces + 1], at = skipped and " " or is_text and '""' or piece, at + #piece
  end
  return table.concat(pieces)
end

--- Helpers, macros and types wait for the kernel that uses them.
---@param text string
---@return cush.Entry?
local function parse_definition(text)
  local code, is_cuda = bare(text):match("^%s*(.*)"), false
  for _, opening in ipairs(OPENINGS) do is_cuda = is_cuda or code:find(opening) ~= nil end
  if not is_cuda then return nil end
  local outline = code:gsub("#[^\n]*", ""):gsub("%b{}", "@"):gsub("__[%l_]+__%s*%b()", "")
  local names, kernels = {}, {}
  for before, name in outline:gmatch("([^;@]-__global__[^(;@]-)([%a_][%w_]*)%s*%b()%s*@") do
    names[#names + 1] = tokens.is_name(name) and name or nil
    kernels[#names] = before:find("%f[%w_]template%s*<") and "m" or "m." .. name
  end
  if #names == 0 or outline:find("{") or not outline:find("[@;]%s*$") then
    return { problem = "this CUDA source ends before a whole __global__ function", is_unfinished = true }
  end
  local level = "="
  while (text .. "]"):find("]" .. level .. "]", 1, true) do level = level .. "=" end
  local head, tail = ("do local m = gpu.module[%s["):format(level), ("]%s]; %s = %s end"):format(level,
    table.concat(names, ", "), table.concat(kernels, ", ", 1, #names))
  if #names == 1 then
    head, tail = ("%s = gpu.%s[%s["):format(names[1], kernels[1] == "m" and "module" or "kernel", level),
      ("]%s]"):format(level)
  end
  local parsed = entry.parse(head .. "\n" .. text .. tail)
  parsed.stands_for, parsed.is_command = head .. " ... " .. tail, true
  return parsed
end

--- Some tokens as Lua: a float loses its `f`; and in a launch's shape, `/` is C's and `dim3` is a table.
---@param text string
---@param list cush.Token[]
---@param first integer
---@param last integer
---@param is_shape? boolean
---@return string
local function translate(text, list, first, last, is_shape)
  local pieces, new, commas = {}, {}, 0
  for at = first, last do
    local token = list[at]
    local word = new[at] or token.kind == "number" and token.text:match("^([%d.eE+-]+)[fFuUlL]+$") or token.text
    local closer = is_shape and word == "dim3" and list[at + 1].text == "(" and tokens.partner(list, at + 1)
    if closer then word, new[at + 1], new[closer] = "", "{", "}" end
    if is_shape and word == "/" then word = "//" end
    if is_shape and word == "," and token.depth == list[first].depth then
      commas = commas + 1
      if commas == 2 then word = ", shared =" end
      if commas == 3 then break end -- the shell has one stream
    end
    pieces[#pieces + 1] = (at > first and text:sub(list[at - 1].to + 1, token.from - 1) or "") .. word
  end
  return table.concat(pieces)
end

--- The text with its first launch as Lua, if it has one.
---@param text string
---@return string?
local function without_launch(text)
  local list, opener = tokens.split(text), nil
  for at, token in ipairs(list) do
    if text:find("^<<<", token.from) and at > 1 then opener = opener or at end
    if opener and at > opener + 2 and text:find("^>>>", token.from) then
      local head, tail = text:sub(1, list[opener - 1].to), text:sub(token.from + #">>>")
      head = head:gsub("([%a_][%w_]*)%s*(%b<>)$", '%1["%1%2"]')
      local closer = list[at + 2] and list[at + 2].text == "(" and tokens.partner(list, at + 2)
      if closer then tail = translate(text, list, at + 2, closer) .. text:sub(list[closer].to + 1) end
      return ("%s{%s}%s"):format(head, translate(text, list, opener + 2, at - 1, true), tail)
    end
  end
end

--- Returns the entry for CUDA, or nil if the text is none.
---@param text string
---@return cush.Entry?
function cuda.parse(text)
  local parsed, lua = parse_definition(text), text
  if parsed then return parsed end
  for translated in function() return without_launch(lua) end do lua = translated end
  if lua == text then return nil end
  parsed = entry.parse(lua)
  parsed.stands_for = lua:gsub("\n", "\n-- ")
  return parsed
end

return cuda
