local process = require("tests.process")

describe("the command line", function()
  local box
  before_each(function() box = process.sandbox() end)
  after_each(function() box:remove() end)

  local function assert_fails(status, message, command)
    local result = box:run(command)
    assert.matches(message, result.err, 1, true)
    assert.equal(status, result.status)
    return result
  end

  describe("takes the options of lua:", function()
    it("-e runs each statement in order, and then reads no input", function()
      assert.equal("3\n", box:output({ "-e", "x = 1", "-ex = x + 2", "-e", "print(x)", stdin = "print('no')" }))
    end)

    it("-l requires a module into a global, under its own name or another", function()
      box:write("answer.lua", "return 42")
      assert.equal("42\t42\n", box:output({ "-l", "answer", "-lother=answer", "-e", "print(answer, other)" }))
      assert_fails(1, "module 'absent' not found", { "-l", "absent" })
    end)

    it("-i starts the prompt after the script", function()
      box:write("set.lua", "x = 6")
      assert.matches("> 42\n", box:output({ "-i", "set.lua", stdin = "x * 7\n" }))
    end)

    it("-v and --version name cush and Lua", function()
      assert.matches("^cush %d+%.%d+%.%d+ %(Lua 5%.4%.%d+%)\n$", box:output({ "-v" }))
      assert.equal(box:output({ "-v" }), box:output({ "--version" }))
    end)

    it("-E ignores LUA_INIT and LUA_PATH", function()
      local env, code = { LUA_INIT = "x = 1", LUA_PATH = "mine/?.lua" }, "print(x, package.path == 'mine/?.lua')"
      assert.equal("1\ttrue\n", box:output({ "-e", code, env = env }))
      assert.equal("nil\tfalse\n", box:output({ "-E", "-e", code, env = env }))
    end)

    it("LUA_INIT may name a file, and LUA_INIT_5_4 comes first", function()
      box:write("init.lua", "x = 2")
      assert.equal("2\n", box:output({ "-e", "print(x)", env = { LUA_INIT = "x = 1", LUA_INIT_5_4 = "@init.lua" } }))
    end)

    it("-W turns warnings on", function()
      assert.equal("", box:run({ "-e", "warn('careful')" }).err)
      assert.equal("Lua warning: careful\n", box:run({ "-W", "-e", "warn('careful')" }).err)
    end)

    it("-- ends the options", function()
      box:write("-v", "print('the file', ...)")
      assert.equal("the file\t-e\n", box:output({ "--", "-v", "-e" }))
    end)

    it("- reads the script from standard input, and passes it arguments", function()
      assert.equal("-\ta\tb\n", box:output({ "-", "a", "b", stdin = "print(arg[0], ...)" }))
    end)
  end)

  describe("runs a script", function()
    it("with arg set as lua sets it", function()
      box:write("show.lua", "print(arg[-3], arg[-2], arg[-1], arg[0], #arg, arg[1], arg[2], ...)")
      assert.equal(process.CUSH .. "\t--device\tsim\tshow.lua\t2\t--help\ta b\t--help\ta b\n",
        box:output({ "--device", "sim", "show.lua", "--help", "a b" }))
    end)

    it("from a pipe, past a byte-order mark and a shebang", function()
      local script = "\239\187\191#!/usr/bin/env cush\nprint(debug.getinfo(1).currentline)"
      assert.equal("2\n", box:output({ stdin = script }))
    end)

    it("that was compiled", function()
      box:write("compiled", "#!/usr/bin/env cush\n" .. string.dump(load("print(...)")))
      assert.equal("a\n", box:output({ "compiled", "a" }))
    end)

    it("with coroutines that behave as Lua's do", function()
      box:write("threads.lua", [[
        local f = coroutine.wrap(function(a) local _ <close> = setmetatable({}, {__close = load"print'closed'"})
          error(coroutine.yield(a, nil)) end)
        print(f(1))
        print(pcall(function() f("bad") end))
        print(pcall(f))
        print(pcall(coroutine.close, coroutine.running()))
        print(coroutine.resume(coroutine.running()))
        print(coroutine.close(coroutine.create(print)))]])
      assert.equal("1\tnil\nclosed\nfalse\tthreads.lua:4: threads.lua:2: bad\nfalse\tcannot resume dead coroutine\n"
        .. "false\tcannot close a running coroutine\nfalse\tcannot resume non-suspended coroutine\ntrue\n",
        box:output({ "threads.lua" }))
    end)

    it("that reads the pipe itself", function()
      box:write("shout.lua", "io.write(io.read('a'):upper())")
      assert.equal("ONE\nTWO", box:output({ "shout.lua", stdin = "one\ntwo" }))
    end)

    it("through a shebang", function()
      box:write("tool", "#!/usr/bin/env cush\nprint(gpu.array({#arg}))")
      local line = 'chmod +x tool && ln -s "$CUSH" cush && PATH=$PWD:$PATH ./tool a b c'
      assert.same({ "i32[1] 3\n", 0 }, { box:shell(line) })
    end)

    it("with the library as both gpu and require 'cush'", function()
      assert.equal("true\n", box:output({ "-e", "print(gpu == require 'cush')" }))
    end)

    it("as the interpreter of busted --lua", function()
      box:write("own_spec.lua", [[
        it("passes", function() assert.same({1, 2}, gpu.array({1, 2}):totable()) end)
        it("fails", function() assert.equal(3, #gpu.array({1, 2})) end)]])
      local output, status = box:shell('ln -s "$CUSH" cush && PATH=$PWD:$PATH busted --lua=cush own_spec.lua 2>&1')
      assert.matches("1 success / 1 failure / 0 errors", output)
      assert.equal(1, status)
    end)

    it("whose kernels print in order with print, also into a pipe", function()
      box:write("mixed.lua", [==[
        local say = gpu.kernel[=[__global__ void say(int n) { printf("kernel %d\n", n); }]=]
        for n, check in ipairs({"off", "guard", "full"}) do
          print("lua " .. n)
          say{1, 1, check = check}(n)
        end
        io.write("end")]==])
      assert.equal("lua 1\nkernel 1\nlua 2\nkernel 2\nlua 3\nkernel 3\nend", box:output({ "mixed.lua" }))
    end)
  end)

  describe("has options of its own:", function()
    it("--help lists them all", function()
      local help = box:output({ "--help" })
      for option in ("-e -i -l -v -E -W -- --device --check --timeout --doctor --help --version"):gmatch("%S+") do
        assert.matches(" " .. option, help, 1, true)
      end
    end)

    it("--device chooses the device, and comes before CUSH_DEVICE", function()
      local code = "print(gpu.device().kind)"
      assert.equal("sim\n", box:output({ "-e", code, env = { CUSH_DEVICE = "sim" } }))
      assert.equal("sim\n", box:output({ "--device=sim", "-e", code, env = { CUSH_DEVICE = "cuda:99" } }))
    end)

    it("--device auto falls back to the simulator, and cuda does not", function()
      local code, no_gpu = "print(gpu.device().kind)", { CUDA_VISIBLE_DEVICES = "" }
      assert.equal("sim\n", box:run({ "--device", "auto", "-e", code, env = no_gpu }).out)
      local result = box:run({ "--device", "cuda", "-e", code, env = no_gpu })
      assert.same({ "", 1 }, { result.out, result.status })
    end)

    it("a script that uses no device opens none", function()
      assert.equal("1\n", box:output({ "--device", "cuda:99", "-e", "print(1)" }))
    end)

    it("--check sets the level, and comes before CUSH_CHECK", function()
      box:write("race.lua", [==[
        gpu.kernel[=[__global__ void k(int *x) { *x = threadIdx.x; }]=]{1, 64}(gpu.zeros(1, "i32"))
        print("unnoticed")]==])
      assert_fails(1, "race", { "--check", "full", "race.lua" })
      assert_fails(1, "race", { "race.lua", env = { CUSH_CHECK = "full" } })
      assert.equal("unnoticed\n", box:output({ "--check", "guard", "race.lua" }))
      assert.equal("unnoticed\n", box:output({ "--check=off", "race.lua", env = { CUSH_CHECK = "full" } }))
    end)

    it("--timeout stops a kernel that never ends", function()
      local code = [==[
        local spin = gpu.kernel"__global__ void spin(volatile int *x) { for (;;) *x = *x + 1; }"
        print(select(2, pcall(spin{1, 1}, gpu.zeros(1, "i32"))).findings[1].kind)]==]
      assert.equal("timeout\n", box:output({ "--timeout", "0.1", "-e", code }))
    end)
  end)

  describe("reads a start-up file", function()
    before_each(function()
      box:shell("mkdir -p .config/cush other/cush cush")
      box:write(".config/cush/init.lua", "from = 'home'")
      box:write("other/cush/init.lua", "from = 'other'")
    end)

    it("from the configuration folder, for the prompt only, and not under -E", function()
      assert.equal("home", box:session({ "from" }))
      assert.equal("other", box:session({ "from" }, 'XDG_CONFIG_HOME="$PWD/other"'))
      assert.equal("nil\n", box:output({ "-e", "print(from)" }))
      assert.matches("> nil\n", box:output({ "-E", "-i", stdin = "from" }))
    end)

    it("and nothing from the current folder", function()
      for _, name in ipairs({ "init", "cush/init", "cush/help", "cush/terminal", "cush/prompt" }) do
        box:write(name .. ".lua", "os.exit(3)")
      end
      assert.matches("nil$", box:session({ "?copy", "from" }, "XDG_CONFIG_HOME=. HOME=."))
    end)

    it("whose mistake does not keep the prompt from starting", function()
      box:write(".config/cush/init.lua", "x = 1\nerror('mine')")
      local result = box:run({ "-i", stdin = "x" })
      assert.matches("init.lua:2: mine\n$", result.err)
      assert.matches("> 1\n", result.out)
    end)
  end)

  describe("--doctor", function()
    it("reports each part, and succeeds with no GPU", function()
      local report = box:output({ "--doctor", "--device=sim", env = { CUDA_VISIBLE_DEVICES = "" } })
      assert.matches("driver.*GPU +note.*NVRTC +ok +%d+%.%d.*headers +ok.*cache +ok.*kernel +ok.*is ready", report)
    end)

    it("says how to mend a cache that cannot be written", function()
      box:write("file", "")
      local report = box:output({ "--doctor", env = { CUSH_CACHE = box:path("file/cache") } })
      assert.matches("cache +note.*CUSH_CACHE.*kernel +ok", report)
    end)

    it("fails when the chosen device is missing", function()
      local result = box:run({ "--doctor", "--device", "cuda:99" })
      assert.matches("kernel +missing.*%-%-device%s+sim", result.out)
      assert.equal(1, result.status)
    end)

    it("says once how to get a toolkit", function()
      local found = "{driver_version = 0, runtime_version = 13000, gpus = {}, nvrtc_problem = 'set CUDA_HOME'}"
      local report = box:output({ "-e", ("print(require('cush.doctor').run%s)"):format(found) })
      assert.matches("NVRTC +missing.*kernel +missing.*false", report)
      assert.equal(1, select(2, report:gsub("CUDA_HOME", "")))
    end)

    it("says how to mend an old driver, compiler or set of headers", function()
      local found = "{driver_version = 12020, runtime_version = 13000, gpus = {}, nvrtc = 'x', nvrtc_version = 12010, "
        .. "include = './'}"
      local report = box:output({ "-e", ("print(require('cush.doctor').run%s)"):format(found) }):gsub("%s+", " ")
      assert.matches("12.2, which is too old. Update.*NVRTC missing.*CUDA_HOME.*lacks cuda_runtime.h.*false", report)
    end)
  end)

  describe("exits", function()
    it("with what os.exit is given", function()
      assert.equal(7, box:run({ "-e", "os.exit(7)" }).status)
    end)

    it("with 1 after an error, which it places in the user's code", function()
      box:write("bad.lua", "print('before')\nlocal function make() gpu.empty(-1) end\nmake()\nprint('after')")
      local result = assert_fails(1, "cush: bad.lua:2: empty: shape", { "bad.lua" })
      assert.equal("before\n", result.out)
      assert.matches("\n  at bad.lua:2, in make\n  at bad.lua:3\n$", result.err)
    end)

    it("with 1 after an error that is not a string", function()
      assert_fails(1, "an error whose value is a table", { "-e", "error({})" })
      assert_fails(1, "my own", { "-e", "error(setmetatable({}, {__tostring = function() return 'my own' end}))" })
    end)

    it("with 1 for a script that is missing or does not parse", function()
      assert_fails(1, "cannot open absent.lua", { "absent.lua" })
      assert_fails(1, "stdin:1: unexpected symbol", { stdin = "x = = 1" })
    end)

    for message, command in pairs({
      ["unknown option '--devise'"] = { "--devise", "sim" },
      ["unknown option '-x'"] = { "-x" },
      ["-e needs a value"] = { "-e" },
      ["--device needs a value"] = { "--device" },
      ["--device must be auto, sim, cuda or cuda:N; got 'cuda:x'"] = { "--device", "cuda:x" },
      ["--check must be off, guard or full; got 'all'"] = { "--check=all" },
      ["--timeout must be a number of seconds above 0; got '0'"] = { "--timeout", "0" },
      ["--timeout must be a number of seconds above 0; got '2s'"] = { "--timeout", "2s" },
      ["CUSH_DEVICE must be"] = { env = { CUSH_DEVICE = "gpu" } },
      ["CUSH_CHECK must be"] = { env = { CUSH_CHECK = "on" } },
    }) do
      it("with 2 and the usage for: " .. message, function()
        assert.matches("\nusage: cush", assert_fails(2, message, command).err)
      end)
    end

    -- Once cued, a child sends its parent the signal that Ctrl-C would.
    local INTERRUPT = [[
      local go = io.popen("read cue; sleep 0.3; kill -INT $PPID", "w")
      local function cue() go:write("\n"):flush() end
    ]]

    it("with 130 after Ctrl-C in Lua", function()
      assert_fails(130, "interrupted", { "-e", INTERRUPT .. "cue() while true do end" })
    end)

    it("with 130 after Ctrl-C in a coroutine", function()
      local code = "coroutine.resume(coroutine.create(function() cue() while true do end end))"
      assert_fails(130, "interrupted", { "-e", INTERRUPT .. code })
    end)

    it("with 130 after Ctrl-C in a kernel", function()
      assert_fails(130, "spin", { "-e", INTERRUPT .. [[
        local spin = gpu.kernel"__global__ void spin(volatile int *x) { for (;;) *x = *x + 1; }"
        local launch, x = spin{1, 1}, gpu.zeros(1, "i32")
        cue()
        launch(x)]] })
    end)
  end)

  describe("suggests [=[ ]=]", function()
    local HINT = "quote it with [=[ ]=]"
    local CUT = "k = gpu.kernel[[\n__global__ void k(int *bins, int *image) {\n  bins[image[0]] += 1;\n}]]"

    it("when ]] cuts a kernel short in a file, a pipe or -e", function()
      box:write("cut.lua", CUT)
      assert_fails(1, HINT, { "cut.lua" })
      assert_fails(1, HINT, { stdin = CUT })
      assert_fails(1, HINT, { "-e", CUT })
    end)

    it("for no other syntax error", function()
      local result = assert_fails(1, "unexpected symbol", { "-e", "k = [[__global__ void k(int *a) { a[0]; }]] = 1" })
      assert.is_nil(result.err:find(HINT, 1, true))
    end)
  end)
end)

describe("a script that is signalled twice at once", function()
  it("takes that as one Ctrl-C, and still gives the kernel's report", function()
    local script = [[
      local spin = gpu.kernel("__global__ void k(volatile int *x) { for (int i = 1; i != *x; i += 2) {} }"){ 1, 64 }
      local x, pid = gpu.zeros(1, "i32"), io.open("/proc/self/stat"):read("n")
      local _ <close> = io.popen(("sleep 0.5; kill -INT %d; kill -INT %d"):format(pid, pid))
      print(select(2, pcall(spin, x)))]]
    for _ = 1, 3 do
      local output, status = process.shell(process.join({ process.CUSH, "--device=sim", "-e", script }) .. " 2>&1")
      assert.matches("^error: interrupted in k, line 1", output)
      assert.equal(0, status)
    end
  end)
end)
