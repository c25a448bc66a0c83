--- Makes one module of the PTX of files that were compiled with -rdc, so that the guard can follow calls
--- from one to another.
local link = {}

--- As src/ptx/ptx.h spells it.
link.SEPARATOR = '\n.pragma "cush_link";\n'

local NAME = "[%a_$][%w_$]*"

---@class cush.PtxItem
---@field text string
---@field head string up to its body or its first value
---@field name string
---@field linkage? string
---@field is_function boolean
---@field is_defined boolean

---@param head string
---@param rest string
---@return cush.PtxItem
local function item_of(head, rest)
  local plain = head:gsub("%.attribute%s*%b()", "")
  local called = plain:match("%.func%s*%b()%s*(" .. NAME .. ")") or plain:match("%.func%s+(" .. NAME .. ")")
    or plain:match("%.entry%s+(" .. NAME .. ")")
  local linkage = head:match("^%.(%a+)")
  linkage = (linkage == "visible" or linkage == "weak" or linkage == "extern" or linkage == "common") and linkage or nil
  return {
    text = head .. rest, head = head, linkage = linkage, is_function = called ~= nil,
    name = called or plain:gsub("%b[]", ""):match("%f[%w_$](" .. NAME .. ")%s*$"),
    is_defined = linkage ~= "extern" and (not called or rest ~= ";"),
  }
end

---@class cush.PtxFile
---@field items cush.PtxItem[]
---@field strings string the body of its .debug_str

--- Its source files are numbered after those in `files`, and added there.
---@param text string
---@param files string[]
---@param number integer
---@return cush.PtxFile
local function read(text, files, number)
  local before, file = #files, { items = {}, strings = "" }
  local function moved(head, digits) return head .. tonumber(digits) + before end
  text = text:gsub("%f[^\n]%s*(%.file%s+)(%d+)([^\n]*)", function(head, digits, rest)
    files[#files + 1] = moved(head, digits) .. rest
    return ""
  end):gsub("//[^\n]*", ""):gsub("(%.loc%s+)(%d+)", moved):gsub("(inlined_at%s+)(%d+)", moved)
    :gsub("%$L__info_string", "%0" .. number .. "_")
    :gsub("%.section%s+(%S+)%s*(%b{})", function(name, body)
      if name == ".debug_str" then file.strings = body:sub(2, -2) end
      return ""
    end)
  local at = select(2, text:find("%.address_size%s+%d+")) + 1
  while true do
    local start = text:find("%S", at)
    local stop = start and text:find("[;{=]", start)
    if not (start and stop) then return file end
    local mark = text:sub(stop, stop)
    local last = mark == "{" and select(2, text:find("%b{}", stop)) or text:find(";", stop, true)
    if not text:find("^%.pragma", start) then
      table.insert(file.items, item_of(text:sub(start, stop - 1), text:sub(stop, last)))
    end
    at = last + 1
  end
end

--- A name that is private to a file gets that file's number, if another has it too.
---@param parts cush.PtxFile[]
local function separate(parts)
  local owners = {}
  for _, part in ipairs(parts) do
    for _, item in ipairs(part.items) do owners[item.name] = item.linkage and parts or owners[item.name] or part end
  end
  for number, part in ipairs(parts) do
    local names = {}
    for _, item in ipairs(part.items) do
      if not item.linkage and owners[item.name] ~= part then names[item.name] = item.name .. "$" .. number end
    end
    for _, item in ipairs(next(names) and part.items or {}) do
      for _, field in ipairs({ "text", "head", "name" }) do item[field] = item[field]:gsub("%%?" .. NAME, names) end
    end
  end
end

---@param item cush.PtxItem
---@return number
local function strength_of(item)
  if not item.is_defined then return -1 / (tonumber(item.head:match("%.align%s+(%d+)") or "1")) end
  return (item.linkage == "weak" or item.linkage == "common") and 1 or 2
end

--- Functions are declared before the variables, whose values may name them, and defined after those.
---@param text string files with the separator between them
---@return string
function link.join(text)
  local parts, files, strings, target = {}, {}, {}, ""
  for own in (text .. link.SEPARATOR):gmatch("(.-)" .. link.SEPARATOR:gsub("%p", "%%%0")) do
    local own_target = own:match("\n%.target%s+([%w_]+)")
    parts[#parts + 1] = read(own, files, #parts + 1)
    strings[#parts] = parts[#parts].strings
    local arch, known = tonumber(own_target:match("%d+")), tonumber(target:match("%d+") or "0")
    if arch > known or arch == known and #own_target > #target then target = own_target end
  end
  separate(parts)

  local chosen, names = {}, {}
  for _, part in ipairs(parts) do
    for _, item in ipairs(part.items) do
      local known = chosen[item.name]
      if not known then names[#names + 1] = item.name end
      if not known or strength_of(item) > strength_of(known) then chosen[item.name] = item end
    end
  end
  local declared, plain, pointing, defined = {}, {}, {}, {}
  for _, name in ipairs(names) do
    local item = chosen[name]
    if item.is_function then declared[#declared + 1] = item.head .. ";" end
    local list = item.is_function and (item.is_defined and defined or {})
      or item.text:find("[%a_$]", #item.head + 1) and pointing or plain
    list[#list + 1] = item.text
  end
  local lines = { text:match("\n(%.version[^\n]*)"), ".target " .. target, ".address_size 64" }
  for _, list in ipairs({ declared, plain, pointing, defined, files }) do
    lines[#lines + 1] = table.concat(list, "\n")
  end
  local all_strings = table.concat(strings)
  if all_strings:find("%S") then lines[#lines + 1] = (".section .debug_str\n{%s}"):format(all_strings) end
  return "\n" .. table.concat(lines, "\n") .. "\n"
end

return link
