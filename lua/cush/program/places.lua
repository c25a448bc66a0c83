--- Finds the host's calls in the user's own files, and reads what those lines say.
local core = require("cush.core")
local system = require("cush.base.system")

local places = {}

---@class cush.HostPlace
---@field file string
---@field line integer
---@field name string of the function
---@field source? string that line's text

--- The file that holds some code, which is "" for the program's own, and the place in it.
---@alias cush.Frame [string, integer]

--- What is known of one program.
---@class cush.Places
---@field program string its path
---@field known table<string, cush.HostPlace[]> by frame, with the functions that were inlined there
---@field texts table<string, string[]>
local Places = {}
Places.__index = Places

---@param program string
---@return cush.Places
function places.new(program) return setmetatable({ program = program, known = {}, texts = {} }, Places) end

--- A path from the current folder, if it is under that or beside it.
---@param path string
---@return string
function places.shorten(path)
  local here = (core.real_path(".") or "") .. "/"
  local parent = here:match("^(.+/)[^/]+/$") or here
  path = path:find("/%.%.?/") and core.real_path(path) or path
  return path:sub(1, #here) == here and path:sub(#here + 1)
    or path:sub(1, #parent) == parent and "../" .. path:sub(#parent + 1) or path
end

---@param file string
---@return string[]
function Places:lines_of(file)
  if not self.texts[file] then
    self.texts[file] = {}
    for line in ((core.read_regular_file(file) or "") .. "\n"):gmatch("(.-)\r?\n") do
      table.insert(self.texts[file], line)
    end
  end
  return self.texts[file]
end

--- Asks addr2line, once for each file of code.
---@param stacks cush.Frame[][]
function Places:learn(stacks)
  local wanted = {}
  for _, frames in ipairs(stacks) do
    for _, frame in ipairs(frames) do
      local key = frame[2] .. frame[1]
      if not self.known[key] and not frame[1]:find("^/usr/l[io]") and not frame[1]:find("^/lib") then
        wanted[frame[1]] = system.extend(wanted[frame[1]] or {}, { ("%x"):format(frame[2]) })
      end
      self.known[key] = self.known[key] or {}
    end
  end
  for object, addresses in pairs(wanted) do
    local words = { "addr2line", "-afiC", "-e", object == "" and self.program or object }
    local _, listing = system.run({ words = system.extend(words, addresses) })
    local list, name = {}, nil
    for line in listing:gmatch("[^\n]+") do
      if line:find("^0x%x+$") then
        list, name = self.known[tonumber(line) .. object] or {}, nil
      elseif name then
        local file, number = line:match("^(.*):(%d+)")
        list[#list + 1], name = { file = file or "??", line = tonumber(number) or 0, name = name }, nil
      else
        name = line
      end
    end
  end
end

---@param file string
---@return boolean
local function is_users(file)
  return not (file:find("^%?%?") or file:find("^/usr/include/") or file:find("^/usr/lib/") or file:find("/bin/%.%./")
    or file:find("/tmpxft_") or file:find("/include/cccl/") or file:find(core.toolkit().include, 1, true))
end

--- nvcc turns a kernel's own definition into a function that calls its stub, and that is no call of the user's.
---@param frames? cush.Frame[]
---@return cush.HostPlace[] stack innermost first
function Places:stack_of(frames)
  self:learn({ frames })
  local stack, follows_stub = {}, false
  for _, frame in ipairs(frames or {}) do
    for _, place in ipairs(self.known[frame[2] .. frame[1]]) do
      local is_stub = place.name:find("__device_stub") ~= nil
      if is_users(place.file) and place.line > 0 and not is_stub and not follows_stub then
        local file = places.shorten(place.file)
        local name = place.name:gsub("%(anonymous namespace%)::", ""):gsub("%b<>", ""):match("([^%s(]*)[^%s(]*%(")
          or place.name
        stack[#stack + 1] = { file = file, line = place.line, name = name, source = self:lines_of(file)[place.line] }
      end
      follows_stub = is_stub
    end
  end
  return stack
end

local NEAR_LINES = 6

--- The text around a place with no comments or directives, and where that line starts and ends in it.
---@param place cush.HostPlace
---@return string text
---@return integer first
---@return integer last
function Places:around(place)
  local lines, parts, first, last = self:lines_of(place.file), {}, 1, 0
  for number = math.max(place.line - NEAR_LINES, 1), math.min(place.line + NEAR_LINES, #lines) do
    local line = lines[number]:gsub('"[^"]*"', '""'):gsub("/%*.-%*/", " "):gsub("//.*", ""):gsub("^%s*#.*", "")
    if number == place.line then first, last = #table.concat(parts) + 1, #table.concat(parts) + #line end
    parts[#parts + 1] = line .. "\n"
  end
  return table.concat(parts), first, last
end

--- Finds the call whose parentheses reach that line.
---@param place cush.HostPlace
---@param name string
---@return {before: string, name: string, arguments: string}[] calls of functions whose names start so
function Places:calls_at(place, name)
  local text, first, last = self:around(place)
  local calls = {}
  for start, whole, arguments, stop in text:gmatch("()%f[%w_](" .. name .. "[%w_]*)%s*(%b())()") do
    if start <= last and stop > first then
      calls[#calls + 1] = { before = text:sub(1, start - 1), name = whole, arguments = arguments }
    end
  end
  return calls
end

--- Whether the statement drops what the call returns, or puts it in a variable that is never named again.
---@param place? cush.HostPlace
---@param name string
---@return boolean
function Places:drops_result(place, name)
  local calls = place and self:calls_at(place, name) or {}
  for _, call in ipairs(calls) do
    local before = call.before:gsub("%s*:?:?%s*$", "")
    local variable = before:match("([%w_]+)%s*=$")
    local is_dropped = before == "" or before:find("[;{})]$") or before:find("%f[%w_]else$") or before:find("%*/$")
    if variable then
      ---@cast place cush.HostPlace
      local rest = table.concat(self:lines_of(place.file), "\n", place.line):gsub("//[^\n]*", "")
      is_dropped = select(2, rest:gsub("%f[%w_]" .. variable .. "%f[^%w_]%s*[^%s=]", "")) == 0
        and not rest:find(variable .. "%s*==") and not before:find("[(,]%s*" .. variable .. "%s*=$")
    end
    if not is_dropped or before:find("%(%s*void%s*%)$") then return false end
  end
  return #calls > 0
end

local LVALUE = "[%a_][%w_.>%[%]%s*+-]-"

--- What the program calls an allocation: the variable whose address the call takes, or that is assigned
--- or declared on the nearest line that has one.
---@param stack cush.HostPlace[]
---@param call? string the function that made it
---@return string?
function Places:name_of(stack, call)
  for depth, place in ipairs(stack) do
    local calls = depth == 1 and call and self:calls_at(place, call:match("^cuda%u%l+") or call) or {}
    for i = #calls, 1, -1 do
      if #calls > 1 and calls[i].name ~= call then table.remove(calls, i) end
    end
    local text, first, last = self:around(place)
    local line = text:sub(first, last)
    local arguments = calls[1] and calls[1].arguments or line
    local name = arguments:match("[(),]%s*&%s*%(?%s*(" .. LVALUE .. ")%s*%)?%s*[,)]")
      or call == "cudaHostRegister" and arguments:match("^%(%s*([%w_.]+)")
      or not calls[1] and (line:match("([%a_][%w_.]*)%s*=[^=]")
        or line:match("^%s*[%w_:]+%s*%b<>%s*([%a_][%w_]*)%s*[({][^,]*$"))
    if #calls > 1 then return nil end
    if name then return name end
  end
end

return places
