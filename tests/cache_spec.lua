local process = require("tests.process")

-- Prints what a kernel computes, and whether this process had to run a compiler, which is a child.
local SCRIPT = [==[
local source = [=[
#include "outer.h"
#ifndef FLAG
#define FLAG 0
#endif
__global__ void k(int *out) { *out = HEADER + DEFINE + FLAG + SOURCE; }]=]
local given = load("return {" .. (... or "") .. "}")()
local options = { include = given.include, defines = { DEFINE = given.define or 0 }, flags = given.flags }
local out = gpu.array({ 0 })
gpu.kernel((source:gsub("SOURCE", given.source or "0")), options){ 1, 1 }(out)
print(out[0] .. (io.open("/proc/self/stat"):read("a"):match("%) " .. ("%S+ "):rep(8) .. "(%d+)") == "0" and " cached"
  or " compiled"))
]==]

describe("the disk cache", function()
  local box
  before_each(function()
    box = process.sandbox()
    box:write("k.lua", SCRIPT)
    box:write("outer.h", '#include "inner.h"\n')
    box:write("inner.h", "#define HEADER 1\n")
  end)
  after_each(function() box:remove() end)

  local function run(given, env) return (box:output({ "k.lua", given or "", env = env }):gsub("\n$", "")) end

  local function entries()
    local names = {}
    for name in box:shell("ls -A cache"):gmatch("[^\n]+") do names[#names + 1] = "cache/" .. name end
    return names
  end

  it("spares a second shell from running the compiler", function()
    assert.equal("1 compiled", run())
    assert.equal("1 cached", run())
  end)

  it("holds built-in operations too", function()
    local code = "print(gpu.arange(3), io.open('/proc/self/maps'):read('a'):find('libnvrtc') ~= nil)"
    assert.equal("i32[3] 0 1 2\ttrue\n", box:output({ "-e", code }))
    assert.equal("i32[3] 0 1 2\tfalse\n", box:output({ "-e", code }))
  end)

  it("misses when the source, a define or a flag changes, and keeps each version", function()
    local cases = { [""] = 1, ["source = 10"] = 11, ["define = 20"] = 21, ["flags = '-DFLAG=30'"] = 31 }
    for given, value in pairs(cases) do assert.equal(value .. " compiled", run(given)) end
    for given, value in pairs(cases) do assert.equal(value .. " cached", run(given)) end
  end)

  it("misses when a nested header changes, even with its size and time unchanged", function()
    run()
    box:shell("cp -p inner.h before")
    box:write("inner.h", "#define HEADER 2\n")
    box:shell("touch -r before inner.h")
    assert.equal("2 compiled", run())
  end)

  it("misses when a new header hides the one that was used", function()
    box:shell("mkdir first")
    assert.equal("1 compiled", run("include = 'first'"))
    box:write("first/outer.h", "#define HEADER 3\n")
    assert.equal("3 compiled", run("include = 'first'"))
  end)

  it("misses when a header changes that a macro or an odd directive names, or one appears beside its includer",
    function()
      box:shell("mkdir sub")
      box:write("outer.h", '#define NAME "sub/middle.h"\n#include NAME\n')
      box:write("sub/middle.h", '# /* settings */ include "inner.h"\n')
      assert.equal("1 compiled", run())
      box:write("inner.h", "#define HEADER 2\n")
      assert.equal("2 compiled", run())
      box:write("sub/inner.h", "#define HEADER 3\n")
      assert.equal("3 compiled", run())
    end)

  for name, damage in pairs({
    emptied = function() return "" end,
    ["cut short"] = function(bytes) return bytes:sub(1, -20) end,
    lengthened = function(bytes) return bytes .. "more" end,
    ["changed in one bit"] = function(bytes)
      return bytes:sub(1, -31) .. string.char(bytes:byte(-30) ~ 1) .. bytes:sub(-29)
    end,
    ["filled with ones"] = function(bytes) return ("\255"):rep(#bytes) end,
  }) do
    it("replaces an entry that was " .. name, function()
      run()
      for _, entry in ipairs(entries()) do box:write(entry, damage(box:read(entry))) end
      assert.equal("1 compiled", run())
      assert.equal("1 cached", run())
    end)
  end

  it("serves shells that start together, and is left with whole entries only", function()
    local output = box:shell('for i in 1 2 3 4 5 6; do "$CUSH" k.lua 2>&1 & done; wait')
    assert.equal(("1\n"):rep(6), (output:gsub(" compiled", ""):gsub(" cached", "")))
    for _, entry in ipairs(entries()) do assert.matches("^cache/%x+%.entry$", entry) end
    assert.equal("1 cached", run())
  end)

  it("is read, and not written, in a read-only folder", function()
    run()
    local before = entries()
    box:shell("chmod -R a-w cache")
    finally(function() box:shell("chmod -R u+w cache") end)
    -- Permissions bind the superuser only once it has given up its capabilities.
    local cush = '$([ "$(id -u)" = 0 ] && echo setpriv --bounding-set=-all --inh-caps=-all) "$CUSH"'
    assert.equal("1 cached\n", (box:shell(cush .. " k.lua 2>&1")))
    assert.equal("3 compiled\n", (box:shell(cush .. " k.lua 'define = 2' 2>&1")))
    assert.same(before, entries())
  end)

  it("is done without when its folder cannot be made", function()
    for _ = 1, 2 do assert.equal("1 compiled", run("", { CUSH_CACHE = "k.lua/cache" })) end
  end)

  it("lives under XDG_CACHE_HOME or else the home folder, when CUSH_CACHE is not set", function()
    assert.equal("1 compiled", run("", { CUSH_CACHE = "" }))
    assert.equal("1 cached", run("", { CUSH_CACHE = ".cache/cush" }))
    assert.equal("1 compiled", run("", { CUSH_CACHE = "", XDG_CACHE_HOME = box:path("xdg") }))
    assert.equal("1 cached", run("", { CUSH_CACHE = "xdg/cush" }))
  end)
end)
