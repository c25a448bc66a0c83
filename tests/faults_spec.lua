local process = require("tests.process")
local start_terminal = require("tests.terminal")

local FAULTS = require("lfs").currentdir() .. "/tests/faults/"
local HISTORY = ".local/state/cush/history"

describe("a failed allocation #unsanitized", function()
  local box
  setup(function()
    box = process.sandbox()
    local sources = process.join({ "-I" .. process.cached("LUA_INCLUDE_DIR"), FAULTS .. "allocator.c" })
    assert.same({ "", 0 }, { box:shell(("cc -shared -fPIC -O1 %s -o allocator.so 2>&1"):format(sources)) })
  end)
  teardown(function() box:remove() end)

  local function sweep(mode)
    local result = box:run({ "--device", "sim", FAULTS .. "sweep.lua", mode, env = { LD_PRELOAD = "./allocator.so" } })
    assert.matches("^%d%d%d+ failures\n$", result.out)
    assert.equal(0, result.status)
    assert.equal("", (box:shell("find . -name '.cush-*'")))
    return result.err
  end

  for mode, place in pairs({ device = "on the device", core = "in C", lua = "in Lua" }) do
    it(place .. " gives a clear error or the right result, leaks no buffer, and spoils no later call", function()
      assert.equal("", sweep(mode))
    end)
  end

  it("that the reserve cannot mend ends the shell with a message and status 1", function()
    assert.equal("", (sweep("exhausted"):gsub("cush: the system has no memory left\n", "")))
  end)

  it("leaves stock Lua running, or else ends it as cleanly, with its files flushed", function()
    box:write("host.lua", [[
      local allocator, gpu = require("allocator"), require("cush")
      local function work() return gpu.zeros(4)[0] end
      io.open("log", "w"):write("kept ", tostring(work()))
      print(allocator.call("core", 1, 1, work))
      work()
      allocator.call("core", 1, 1 << 40, work)]])
    local line = "CUSH_DEVICE=sim LUA_CPATH='./?.so;'%s'/module/?.so' LD_PRELOAD=./allocator.so lua5.4 host.lua 2>&1"
    assert.same({ "true\ttrue\t0.0\ncush: the system has no memory left\n", 1 },
      { box:shell(line:format(process.quote(process.BUILD))) })
    assert.equal("kept 0.0", box:read("log"))
  end)
end)

describe("the shell", function()
  local box
  before_each(function() box = process.sandbox() end)
  after_each(function() box:remove() end)

  local function cush(code) return '"$CUSH" -e ' .. process.quote(code) end

  describe("whose output has no room", function()
    for _, code in ipairs({
      "print(1)", "io.write(1)", "io.write(1) os.exit(0)", "pcall(print, 1)", "while true do print(1) end",
      "gpu.save('x', '-')", [[gpu.kernel'__global__ void k() { printf("x"); }'{1, 1}()]],
    }) do
      it("fails, and says so: " .. code, function()
        local output, status = box:shell(cush(code) .. " 2>&1 >/dev/full")
        assert.matches("^cush: .*cannot write standard output", output)
        assert.equal(1, status)
      end)
    end

    it("fails for --help and at the prompt too, and keeps a script's own status", function()
      assert.equal("1\n", (box:shell('"$CUSH" --help >/dev/full 2>&1; echo $?')))
      assert.equal("1\n", (box:shell('echo 1 | "$CUSH" -i >/dev/full 2>&1; echo $?')))
      assert.equal("7\n", (box:shell(cush("io.write(1) os.exit(7)") .. " >/dev/full; echo $?")))
    end)
  end)

  describe("whose reader has gone", function()
    local ENDLESS = cush("while true do print('y') end")

    it("ends in silence, as other commands do", function()
      box:shell(("{ env --default-signal=PIPE %s 2>errors; echo $? >status; } | head -1"):format(ENDLESS))
      assert.same({ "", "141\n" }, { box:read("errors"), box:read("status") })
    end)

    it("ends with an error where that signal is ignored", function()
      box:shell(("{ env --ignore-signal=PIPE %s 2>errors; echo $? >status; } | head -1"):format(ENDLESS))
      assert.matches("cannot write standard output: Broken pipe", box:read("errors"))
      assert.equal("1\n", box:read("status"))
    end)
  end)

  it("compiles with its standard streams closed, and with no home folder", function()
    local work = cush("gpu.arange(3):save('a.npy')")
    assert.equal("0\n", (box:shell(work .. " <&- >&- 2>&-; echo $?")))
    for _, home in ipairs({ "-u HOME", "HOME=/dev/null/home" }) do
      local line = "env -u CUSH_CACHE %s %s 2>&1"
      assert.equal("i32[3] 0 1 2\n", (box:shell(line:format(home, cush("print(gpu.arange(3))")))))
    end
  end)

  for cause, spoil in pairs({
    ["No space left"] = "cat /dev/zero >filler 2>/dev/null",
    ["Read-only file system"] = 'mount -o remount,ro "$PWD"',
  }) do
    it("keeps the history, the cache and saved files when the disk says: " .. cause, function()
      if not process.can_mount() then return pending("needs a mount namespace") end
      box:write("first", "b = gpu.arange(3000) b:save('a.npy') b:plot{svg = 'a.svg'} gpu.words'a':write'a.txt'\n")
      box:write("second", table.concat({
        "b = gpu.arange(5000)", "b:save('a.npy')", "b:plot{svg = 'a.svg'}", "gpu.words'b':write'a.txt'",
        "b:astype('i64')[4321]", "-- " .. ("long "):rep(800), "-- " .. ("more "):rep(800), "'still' .. ' here'", "",
      }, "\n"))
      local output = box:shell_with_mounts(([[
        mkdir disk && mount -t tmpfs -o size=4m none disk && cd disk || exit
        export HOME="$PWD" CUSH_CACHE="$PWD/cache" TERM=dumb
        prompt() { { cat "../$1"; echo 'os.exit()'; } | script -qec '"$CUSH"' /dev/null; }
        stored() { find . -type f ! -name filler ! -name history -exec cksum {} + | sort; head -1 %s; }
        prompt first >/dev/null; stored >../before
        %s
        prompt second; echo "status $?"; stored >../after]]):format(HISTORY, spoil))
      for _, name in ipairs({ "a.npy", "a.svg", "a.txt" }) do
        assert.matches(("cannot write %s: %s"):format(name, cause), output, 1, true)
      end
      assert.matches("4321%s.*still here.*status 0\n$", output)
      assert.matches("%.entry\n.*gpu.arange%(3000%)", box:read("before"))
      assert.equal(box:read("before"), box:read("after"))
    end)
  end

  describe("at Ctrl-C", function()
    local function interrupt(terminal, line)
      terminal:type("print('working') " .. line .. "\n")
      terminal:expect("\nworking")
      os.execute("sleep 0.3") -- so that the key comes during the work, and not just before it
      terminal:press("C-c")
      terminal:expect("interrupted.*\n>$")
    end

    it("stops a compile that would never end, a copy and a save, and loses nothing", function()
      local terminal = start_terminal(box)
      finally(function() terminal:close() end)
      box:write("bomb.h", require("tests.faults.bombs").templates)
      terminal:ask("a = gpu.zeros(2^24, 'u8') a[-1] = 7 b = a:copy() a:save('a.npy')")
      interrupt(terminal, [[gpu.kernel'#include "bomb.h"']])
      interrupt(terminal, "while true do b:copy_from(a:bytes()) b:copy_from(a) end")
      interrupt(terminal, "while true do a:save('a.npy') end")
      assert.equal("7 7", (terminal:ask("b[-1] .. ' ' .. gpu.load('a.npy')[-1]")))
      assert.equal("i32[2] 0 1", (terminal:ask("gpu.arange(2)")))
      assert.equal("", (box:shell("find . -name '.cush-*'")))
    end)
  end)
end)
