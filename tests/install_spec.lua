local gpu = require("cush")
local lfs = require("lfs")
local process = require("tests.process")

-- A sanitizer's module loads only into a Lua that has the sanitizer too.
if process.cached("CUSH_SANITIZE") ~= "" then return pending("installing needs a plain build's folder") end

local CATCH = [==[
local gpu = require("cush")
local k = gpu.kernel[=[
#include <cush/words.cuh>
__global__ void sizes(int *out, cush::Words words) { out[threadIdx.x] = words[threadIdx.x % 2].size(); }]=]
local out, words = gpu.zeros(2, "i32"), gpu.words("a bcd")
k{block = 2}(out, words)
print(out, select(2, pcall(k{block = 3}, out, words)).findings[1].kind)
]==]
local CAUGHT = "i32[2] 1 3\tout-of-bounds\n"

describe("an installed cush", function()
  local sandbox

  local function shell(line)
    local output, status = sandbox:shell(([[
      BUILD=%s
      export LUA_CPATH="$(echo "$PWD"/moved/lib*/lua/5.4)/?.so;$LUA_CPATH;"
      { %s; } 2>&1]]):format(process.quote(process.BUILD), line))
    assert.equal(0, status, output)
    return output
  end

  setup(function()
    sandbox = process.sandbox()
    shell('cmake --install "$BUILD" --prefix "$PWD/prefix" && mv prefix moved')
    sandbox:write("catch.lua", CATCH)
  end)
  teardown(function() sandbox:remove() end)

  it("runs wherever its folder is moved", function() assert.equal(CAUGHT, shell("moved/bin/cush catch.lua")) end)

  it("has the headers, the licence, and a man page that names every option", function()
    assert.matches("class Words", sandbox:read("moved/include/cush/words.cuh"))
    assert.matches("GNU GENERAL PUBLIC LICENSE", sandbox:read("moved/share/doc/cush/LICENSE"))
    local page = sandbox:read("moved/share/man/man1/cush.1"):gsub("\\%-", "-")
    assert.matches("cush " .. gpu.version, page, 1, true)
    for option in shell("moved/bin/cush --help"):gmatch(" (%-%-?%a+)") do
      assert.truthy(page:find(" " .. option, 1, true), option)
    end
  end)

  it("defines every function and method for editors, with its help", function()
    local text, defined = sandbox:read("moved/share/cush/types/cush.lua"), {}
    assert(load(text, "definitions", "t", defined))()
    for name, value in pairs(gpu) do
      local form = type(value) == "function" and "\n%%-%%-%%-[^\n]*\nfunction gpu%%.%s%%(" or "\ngpu%%.%s = "
      assert.truthy(text:find(form:format(name)), name)
    end
    for name in pairs(getmetatable(gpu.empty(0)).methods) do
      assert.truthy(text:find("function Buffer[.:]" .. name), name)
    end
    for _, name in ipairs({ "Launch:time", "Kernel:tune", "Words:totable", "Report:json", "Finding:oneline" }) do
      assert.truthy(text:find(name), name)
    end
    assert.is_function(defined.gpu.stencil)
  end)

  describe("gives lua5.4 a module", function()
    it("that runs and checks kernels", function() assert.equal(CAUGHT, shell("lua5.4 catch.lua")) end)

    it("that sets no global, and is the same when it is loaded again", function()
      sandbox:write("again.lua", [[
        setmetatable(_G, { __newindex = function(_, name) error("set " .. name) end })
        local gpu = require("cush")
        local b, searchers = gpu.arange(3), #package.searchers
        for name in pairs(package.loaded) do
          if name:find("^cush") then package.loaded[name] = nil end
        end
        require("cush.cuda.kernel")
        local launch = gpu.kernel "__global__ void nothing() {}" { block = 1 }
        collectgarbage()
        print(require("cush") == gpu, #package.searchers == searchers, launch:time().kernel, b)]])
      assert.equal("true\ttrue\tnothing\ti32[3] 0 1 2\n", shell("lua5.4 again.lua"))
    end)

    it("that raises an error where the shell would exit", function()
      local output = shell([[CUSH_DEVICE=abacus lua5.4 -e 'print(pcall(require("cush").zeros, 1)) print("alive")']])
      assert.matches("^false\t.*abacus.*\nalive\n$", output)
    end)

    it("that holds no Lua and no Readline", function()
      local symbols = shell("nm -D moved/lib*/lua/5.4/cush.so")
      assert.matches(" U lua_pushvalue", symbols)
      for name in symbols:gmatch("%x [A-Z] (%S+)") do assert.matches("^luaopen_cush", name) end
      assert.not_matches("readline", symbols)
      local libraries = shell("ldd moved/lib*/lua/5.4/cush.so")
      assert.is_nil(libraries:find("readline") or libraries:find("liblua"))
    end)

    it("whose assertions serve busted, file after file", function()
      local spec = [[
        require("cush.busted")
        local gpu = require("cush")
        it("finds", function()
          local k = gpu.kernel "__global__ void set(int *x) { x[threadIdx.x] = 1; }"
          assert.finds("out-of-bounds", k { block = 2 }:check(gpu.zeros(1, "i32")))
        end)]]
      lfs.mkdir(sandbox:path("spec"))
      sandbox:write("spec/first_spec.lua", spec)
      sandbox:write("spec/second_spec.lua", spec)
      assert.matches("2 successes / 0 failures / 0 errors", shell("busted --lua=lua5.4"))
    end)
  end)

  it("has no link when it is built as the rock, since LuaRocks cannot install one", function()
    local toolkit = "-DCUDAToolkit_ROOT=" .. process.cached("CUSH_LAST_TOOLKIT_ROOT")
    shell(process.join({ "cmake", "-S", lfs.currentdir(), "-B", "rock", "-DCUSH_SHELL=OFF", toolkit }))
    assert.equal("", shell("find rock -type l"))
  end)

  it("is what the tarball and the .deb hold", function()
    -- Told that the build is make's, cpack would first run make under the specs' feet.
    shell('cpack --config "$BUILD/CPackConfig.cmake" -B "$PWD/packages" -D CPACK_CMAKE_GENERATOR=Ninja')
    local function files_of(folder) return shell(("cd %s && find . -type f | sort"):format(folder)) end
    shell("mkdir untarred && tar -xf packages/cush-*.tar.gz -C untarred --strip-components=1")
    assert.equal(files_of("moved"), files_of("untarred"))
    if shell("command -v dpkg-shlibdeps || true") == "" then return end
    assert.equal(CAUGHT, shell("dpkg-deb -x packages/cush_*.deb deb && deb/usr/bin/cush catch.lua"))
    assert.equal(files_of("moved"), files_of("deb/usr"))
    local depends = shell("dpkg-deb -f packages/cush_*.deb Depends")
    for _, library in ipairs({ "libc6", "liblua5.4", "libreadline" }) do
      local is_packaged = shell(("dpkg-query -W '%s*' 2>/dev/null | grep '[0-9]$' || true"):format(library)) ~= ""
      if is_packaged then assert.matches(library, depends, 1, true) end
    end
  end)
end)
