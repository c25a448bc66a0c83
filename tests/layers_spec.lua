-- Dependencies point one way, as docs/architecture.md lays them out.
local process = require("tests.process")

-- Calls `f` with each file under a folder that has a line matching a pattern, and the pattern's capture.
local function each_match(folder, pattern, f)
  for path in process.shell("find " .. folder .. " -type f"):gmatch("[^\n]+") do
    for line in io.lines(path) do
      for found in line:gmatch(pattern) do f(path, found) end
    end
  end
end

local function ranks_of(names)
  local ranks = {}
  for rank, name in ipairs(names) do ranks[name] = rank end
  return ranks
end

describe("the C code", function()
  local rank = ranks_of({
    "base", "ptx", "model", "source", "compile", "sim", "check", "device", "guard", "runtime", "launch", "debug",
    "bind", "module", "shell",
  })
  local function rank_of(path) return assert(rank[path:match("^src/(%a+)")], path) end

  it("includes only lower layers", function()
    each_match("src", '^#include "(%a+)/', function(path, used)
      assert(rank[used] <= rank_of(path), path .. " includes " .. used)
    end)
  end)

  it("keeps the compiler out of the simulator, its checkers and the runtime", function()
    each_match("src/sim src/check src/runtime", '^#include "(%a+)/', function(path, used)
      assert(used ~= "compile", path)
    end)
  end)

  it("keeps the runtime out of the shell, which is another process", function()
    each_match("src", '^#include "(runtime)/', function(path) assert(rank_of(path) == rank.runtime, path) end)
  end)

  it("keeps Lua out of the core, and Readline in the shell", function()
    each_match("src", "^#include <(l[au][au]%a*)%.h>", function(path) assert(rank_of(path) >= rank.bind, path) end)
    each_match("src", "^#include <(readline)/", function(path) assert(rank_of(path) == rank.shell, path) end)
  end)
end)

describe("the Lua library", function()
  local uses = {}
  each_match("lua/cush", 'require%("cush%.([%w.]+)"%)', function(path, used)
    local name = path:match("^lua/cush/(.*)%.lua$"):gsub("/", ".")
    uses[name] = uses[name] or {}
    table.insert(uses[name], used)
  end)

  it("requires only lower layers", function()
    local LAYERS = {
      core = 0, base = 1, nvcc = 1.5, cuda = 2, prompt = 4, help = 4, who = 4, edit = 4, doctor = 4, terminal = 4,
    }
    local function layer_of(name) return LAYERS[name:match("^%w+")] or 3 end
    for name, list in pairs(uses) do
      for _, used in ipairs(list) do assert(layer_of(used) <= layer_of(name), name .. " requires " .. used) end
    end
  end)

  it("has no cycle", function()
    local is_done = {}
    local function visit(name, trail)
      assert(not trail:find(" " .. name .. " ", 1, true), "a cycle:" .. trail .. name)
      for _, used in ipairs(not is_done[name] and uses[name] or {}) do visit(used, trail .. name .. " ") end
      is_done[name] = true
    end
    for name in pairs(uses) do visit(name, " ") end
  end)
end)
