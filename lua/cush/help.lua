--- help(): the library, its functions and its objects, from the comments in their source.
local args = require("cush.base.args")
local core = require("cush.core")
local docs = require("cush.prompt.docs")
local format = require("cush.base.format")
local gpu = require("cush")
local members = require("cush.prompt.members")
local page = require("cush.base.page")
local subjects = require("cush.prompt.subjects")
local tokens = require("cush.base.tokens")

local TOOLS = { "help", "who", "edit" }
--- How the manual writes an object of each class.
local RECEIVERS = {
  ["cush.Buffer"] = "b", ["cush.Words"] = "w", ["cush.Kernel"] = "k", ["cush.Launch"] = "launch",
  ["cush.Debugger"] = "d",
}

--- The names of a table's functions, or of its other values, in order.
---@param of table<string, any>
---@param are_functions boolean
---@return string[]
local function names_in(of, are_functions)
  local names = {}
  for name, value in pairs(of) do names[#names + 1] = (type(value) == "function") == are_functions and name or nil end
  table.sort(names)
  return names
end

---@class cush.Topic
---@field name string such as "stencil"
---@field title string such as "gpu.stencil" or "launch:check"
---@field f function
---@field noun? string what it is a method of

--- Every function of the library, those of `gpu` first.
---@return cush.Topic[]
local function all_topics()
  local topics = {}
  local function add(prefix, owner)
    local holder, noun = members.all(owner), members.meta(owner, "noun")
    for _, name in ipairs(names_in(holder, true)) do
      topics[#topics + 1] = { name = name, title = prefix .. name, f = holder[name], noun = noun }
    end
  end
  add("gpu.", gpu)
  for _, class in ipairs(members.CLASSES) do add(RECEIVERS[class] .. ":", members.specimen(class)) end
  for _, name in ipairs(TOOLS) do add("", { [name] = require("cush." .. name) }) end
  return topics
end

--- A type as a user would say it: `buffer | table`, not `cush.Buffer|table`.
---@param kind string
---@param source string
---@return string
local function say_type(kind, source)
  local function plain(class) return class:gsub("(%l)(%u)", "%1 %2"):lower() end
  return (docs.expand(kind, source):gsub("cush%.(%a+)", plain):gsub(" *| *", " | "))
end

---@param rows string[][]
---@param items cush.Item[]
---@param source string
---@param indent string
local function add_items(rows, items, source, indent)
  for _, item in ipairs(items) do
    local options = indent == "" and docs.options(item.type, source) or {}
    local kind = #options > 0 and not item.type:gsub("%b{}", ""):find("|") and "a table" or say_type(item.type, source)
    local is_record = item.name == "returns" and item.type:find("^[%w.]+$") and not RECEIVERS[item.type]
    local record = is_record and docs.class(item.type, source)
    if record then options = record.fields end
    local about = kind .. (kind ~= "" and item.about ~= "" and ": " or "") .. item.about
    rows[#rows + 1] = about ~= "" and { indent .. item.name, about } or nil
    add_items(rows, options, source, "  ")
  end
end

--- `name(a, b [, c])`.
---@param title string
---@param params cush.Item[]
---@return string
local function signature(title, params)
  local pieces, closers = {}, ""
  for i, param in ipairs(params) do
    local opener = param.is_optional and (i > 1 and " [, " or "[") or i > 1 and ", " or ""
    pieces[i], closers = opener .. param.name, closers .. (param.is_optional and "]" or "")
  end
  return ("%s(%s%s)"):format(title, table.concat(pieces), closers)
end

---@param out cush.Page
---@param f function
---@param title? string
local function describe_function(out, f, title)
  local info, method = debug.getinfo(f, "S"), nil
  for _, topic in ipairs(all_topics()) do
    if topic.f == f then title, method = title or topic.title, method or topic.title:match("^b:.*") end
  end
  if info.what == "C" then
    return out:prose("This function is written in C. Lua's own are described at https://www.lua.org/manual/5.4/")
  end
  local block, rows = docs.of(f), {}
  title = title or block.name or "function"
  if title:find(":") then block.params = docs.method_params(f) end
  out:heading(signature(title, block.params))
  if method and method ~= title then out:heading(signature(method, docs.method_params(f))) end
  out:text(block.text)
  add_items(rows, block.params, block.source, "")
  for _, result in ipairs(block.returns) do result.name = "returns" end
  add_items(rows, block.returns, block.source, "")
  out:rows(rows)
  if not info.source:find("^@%[cush%]") then
    local lack = #block.text + #rows == 0 and " No --- comment stands above it." or ""
    out:prose(("Defined at %s:%d.%s"):format(info.short_src, info.linedefined, lack))
  end
end

--- Lists functions with the first sentence about each.
---@param out cush.Page
---@param prefix string
---@param holder table<string, any>
local function list_functions(out, prefix, holder)
  local rows = {}
  for i, name in ipairs(names_in(holder, true)) do rows[i] = { prefix .. name, docs.summary(docs.of(holder[name])) } end
  out:rows(rows)
end

---@param out cush.Page
---@param k cush.Kernel
local function describe_kernel(out, k)
  local used, names = k:resources(), {}
  for i, param in ipairs(k.params) do names[i] = param.name end
  out:rows({
    { "registers", used.registers and used.registers .. " a thread" or "known only on a GPU" },
    { "shared memory", used.shared_bytes .. " bytes a block" },
    { "local memory", used.local_bytes .. " bytes a thread" },
    { "threads", ("at most %d a block"):format(used.max_threads) },
  })
  out:prose(("Launch it as k{options}(%s), with these options:"):format(table.concat(names, ", ")))
  local rows, call = {}, docs.of(members.meta(k, "__call"))
  add_items(rows, docs.options(call.params[1].type, call.source), call.source, "")
  out:rows(rows)
end

--- Describes a value that is no function, and what can be done with it.
---@param out cush.Page
---@param value any
local function describe_object(out, value)
  local class, all = members.class_of(value), members.all(value)
  local is_library = type(members.meta(value, "noun")) == "string"
  out:heading(is_library and tostring(value):match("[^\n]*") or type(value) == "table" and "a table"
    or args.describe(value))
  local block, rows = class and docs.class(class), {}
  out:text(block and block.text or {})
  if class == "cush.Kernel" then
    describe_kernel(out, value)
  elseif class or not is_library then
    for i, name in ipairs(names_in(all, false)) do rows[i] = { "." .. name, format.brief(all[name]) } end
    out:rows(rows)
  end
  if class == "cush.Buffer" then
    out:prose("Its methods, which help(b.NAME) describes: " .. table.concat(names_in(all, true), ", "))
  else
    list_functions(out, class and RECEIVERS[class] .. ":" or "", all)
  end
end

--- Lists the functions of `gpu` under the headers of their files, and then the methods.
---@param out cush.Page
local function describe_library(out)
  local groups, headers, is_in_gpu = {}, {}, {}
  local is_method = members.all(members.specimen("cush.Buffer"))
  for _, topic in ipairs(all_topics()) do
    local header, title = topic.noun and ("Methods of %s."):format(topic.noun), topic.title
    if title:find("^gpu%.") then
      header, title = docs.summary(docs.of(topic.f).source), title .. (is_method[topic.name] and "*" or "")
    end
    if header and not (topic.noun == core.Buffer.noun and is_in_gpu[topic.f]) then
      if not groups[header] then groups[header], headers[#headers + 1] = {}, header end
      table.insert(groups[header], title)
    end
    is_in_gpu[topic.f] = is_in_gpu[topic.f] or not topic.noun
  end
  out:heading(("cush %s: a Lua shell for CUDA"):format(core.version))
  out:text(subjects.START)
  out:rows({
    { "help(x), ?x", "describes a function, a kernel, a buffer or a topic: ?tutorial, ?lua, ?race" },
    { "who()", "lists the buffers and their memory" },
    { "edit(k)", "opens a kernel in your editor, and recompiles it" },
    { "!ls", "runs a command of the system's shell" },
    { "_", "is the last result; a final ; prints none" },
    { "Tab, Ctrl-C, Ctrl-D", "complete, stop, and leave" },
  })
  for _, header in ipairs(headers) do out:group(header, groups[header]) end
  out:prose("* is also a method of buffers, as in b:copy().")
end

--- Describes the functions with this name, or else lists those whose comments mention it.
---@param out cush.Page
---@param word string
---@return any value of the variable with that name, if it is that which is to be described
local function describe_topic(out, word)
  local names, mentions, is_shown = {}, {}, {}
  for i, topic in ipairs(all_topics()) do
    names[i] = topic.name
    if (word == topic.name or word == topic.title) and not is_shown[topic.f] then
      describe_function(out, topic.f, topic.title)
      is_shown[topic.f] = true
    end
    local block = not topic.title:find("^b:") and docs.of(topic.f)
    if block and (topic.name .. " " .. table.concat(block.text, " ")):lower():find(word:lower(), 1, true) then
      mentions[#mentions + 1] = { topic.title, docs.summary(block) }
    end
  end
  if next(is_shown) then return end
  local list = tokens.split(word)
  local value = members.resolve(list, #list)
  if value ~= nil then return value end
  local subject = subjects.about(word)
  if subject then return out:text(subject) end
  if #mentions == 0 then
    local near = args.suggest(word:match("[^.:]*$"), names)
    args.fail("help: nothing is named %s%s; help() lists the library", args.describe(word), near)
  end
  out:heading(("Nothing is named %s, but these mention it:"):format(args.describe(word)))
  out:rows(mentions)
end

--- Prints what the comments in the source say about a function, yours too. Given a kernel, a launch,
--- a buffer or a word list, it prints what that is and what it can do. Given a word, it finds the
--- function with that name, or those that mention it. With no argument, it lists the library.
---
---     help("stencil")
---@param topic? any
local function help(topic)
  local out = page.new()
  if topic == nil or topic == "" then topic = gpu end
  if type(topic) == "string" then topic = describe_topic(out, topic) end
  if rawequal(topic, gpu) then
    describe_library(out)
  elseif type(topic) == "function" then
    describe_function(out, docs.unwrap(topic))
  elseif topic ~= nil then
    describe_object(out, topic)
  end
  out:print()
end

return help
