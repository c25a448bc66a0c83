-- Reads and writes the answers that an H100 gave: for each group, a gzip file of answers and names.
local generate = require("tests.generate")

local answers = {}

local ENTRY = "<s4z"

local function path_of(group) return ("tests/forms/h100/%s.gz"):format(group.name) end

-- A table from each form's name to its answer.
function answers.read(group)
  local pipe = assert(io.popen("gzip -dc " .. path_of(group)))
  local bytes, by_name, at = pipe:read("a"), {}, 1
  assert(pipe:close())
  while at <= #bytes do
    local name, answer
    answer, name, at = ENTRY:unpack(bytes, at)
    by_name[name] = answer
  end
  return by_name
end

-- Replaces a group's file with what the current device gives.
function answers.record(group)
  local entries = {}
  generate.run(group, { check = "off" }, function(form, answer, reason)
    entries[#entries + 1] = ENTRY:pack(answer or error(form.name .. ": " .. reason, 0), form.name)
  end)
  table.sort(entries) -- Like answers compress well side by side.
  local pipe = assert(io.popen("gzip -9n >" .. path_of(group), "w"))
  assert(pipe:write(table.concat(entries)))
  assert(pipe:close())
end

return answers
