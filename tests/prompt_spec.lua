local process = require("tests.process")
local start = require("tests.terminal")

describe("the prompt", function()
  local box, terminal
  before_each(function()
    box = process.sandbox()
    terminal = start(box)
  end)
  after_each(function()
    terminal:close()
    box:remove()
  end)

  local function assert_answer(expected, line) assert.same({ expected, ">" }, { terminal:ask(line) }) end

  local function assert_continues(line) assert.same({ "", ">>" }, { terminal:ask(line) }) end

  local function restart(command)
    terminal:close()
    terminal = start(box, command)
  end

  it("names its device and how to get help, in two lines", function()
    local device = gpu.device()
    assert.matches("^cush [^\n]+\n[^\n]*help%(%)[^\n]*\n>$", terminal.banner)
    assert.matches(" on " .. (device.kind == "sim" and "the simulator" or device.name), terminal.banner, 1, true)
  end)

  it("prints results, and keeps the last as _", function()
    assert.matches("^3%s+nil%s+ab$", (terminal:ask("1 + 2, nil, 'a' .. 'b'")))
    assert_answer("4", "_ + 1")
    assert_answer("", "x = gpu.array{1, 2, 3}")
    assert_answer("i32[3] 1 2 3", "x")
    assert_answer("{1, 2, 3}", "x:totable()")
    assert_answer("", "x:copy();")
  end)

  it("reads on until a statement or an expression is whole", function()
    assert_continues("function twice(n)")
    assert_continues("\treturn 2 * n")
    assert_answer("", "end")
    assert_continues("twice(20) +")
    assert_answer("42", "2")
  end)

  it("does not wait for the end of a quoted string", function()
    assert.matches("^error: unfinished string", (terminal:ask("print('abc")))
  end)

  it("keeps a local, and says how to leave", function()
    assert_answer("", "local x = 1")
    assert_answer("2", "x + 1")
    assert.matches("Ctrl%-D", (terminal:ask("exit")))
  end)

  it("takes a pasted kernel, whose wrong launch does not end it", function()
    terminal:paste("k = gpu.kernel[=[\n__global__ void k(int *out) {\n\tout[threadIdx.x] = 7;\n}]=]")
    terminal:enter()
    assert_answer("", "out = gpu.zeros(2, 'i32')")
    assert.matches("^error: out%-of%-bounds write in k, line 2\n", (terminal:ask("k{1, 3}(out)")))
    assert_answer("i32[2] 7 7", "out")
  end)

  it("starts at the margin after output that does not end its line", function()
    assert_answer("abc", "io.write('abc');")
    if gpu.device().kind ~= "sim" then return end -- the CUDA runtime writes a GPU's output itself
    assert_answer("7", [[gpu.kernel'__global__ void k() { printf("7"); }'{1, 1}()]])
  end)

  it("runs what was typed in a pasted transcript", function()
    terminal:paste("> 20 + 1\n21\n> s = [[a\n>>\n>> > b]]\n> #s * 11\nstale")
    terminal:press("Enter")
    terminal:expect("stale\n21\n66\n>$")
    assert_continues("> t = {")
    assert_answer("", ">> 7}")
    assert_answer("{7}", "t")
  end)

  it("runs a paste of several expressions as if it were typed", function()
    terminal:paste("x = 20\nx + 1\nx +\n2")
    assert.matches("\n21\n22$", (terminal:enter()))
  end)

  it("outlives every kind of error", function()
    assert_answer("", "kept = 5")
    assert_answer("error: unexpected symbol near '='", "x = = 1")
    assert_answer("error: mine", "error('mine')")
    assert_answer("error: an error whose value is a table", "error({})")
    assert_answer("error: an error whose value is a table: {code = 7}", "error({code = 7})")
    assert_answer("error: an error with no value", "error()")
    assert.matches("^error: empty: shape", (terminal:ask("gpu.empty(-1)")))
    assert_answer("error: unprintable", "setmetatable({}, {__tostring = function() error('unprintable') end})")
    assert.matches("^error: stack overflow", (terminal:ask("function f() return 1 + f() end f()")))
    assert.matches("quote it with %[=%[", (terminal:ask("gpu.kernel[[__global__ void k(int *a) { a[a[0]]++; }]]")))
    assert_answer("5", "kept")
  end)

  it("suggests the nearest method, also of a call's result", function()
    assert.matches("did you mean 'sum'", (terminal:ask("gpu.zeros(3):summ()")))
    assert.matches("did you mean 'copy'", (terminal:ask("b = gpu.zeros(3) b:copi()")))
    assert.matches("help%(x%) lists the methods of a buffer", (terminal:ask("b:nosuch()")))
  end)

  it("drops unfinished input at Ctrl-C", function()
    assert_continues("for i = 1, 3 do")
    terminal:type("half a line")
    terminal:expect("half a line")
    terminal:press("C-c")
    terminal:expect("\n>$")
    assert_answer("2", "1 + 1")
  end)

  it("stops Lua at Ctrl-C, each time", function()
    for _ = 1, 2 do
      terminal:type("n = 1 print('looping') while true do end\n")
      terminal:expect("\nlooping")
      terminal:press("C-c")
      assert.matches("\nerror: interrupted\n", terminal:expect("\n>$"))
    end
    assert_answer("1", "n")
  end)

  for what, code in pairs({
    ["a coroutine"] = "coroutine.wrap(function() LOOP end)()",
    ["a coroutine that another resumes again and again"] =
      "coroutine.wrap(function() while true do coroutine.resume(coroutine.create(function() LOOP end)) end end)()",
    ["a loop that catches errors"] = "while true do pcall(function() LOOP end) end",
    ["a loop that catches the errors of short coroutines"] =
      "print('looping') while true do pcall(coroutine.wrap(function() for _ = 1, 5000 do end end)) end",
    ["a loop that prints"] = "print('looping') while true do io.write(' \\r'):flush() end",
    ["one long print"] = "print('looping') print((' \\r'):rep(1 << 27))",
    ["the printing of a result"] = "setmetatable({}, {__tostring = function() LOOP end})",
    ["a wait for input"] = "print('looping') io.read()",
  }) do
    it("stops " .. what .. " at Ctrl-C", function()
      terminal:type(code:gsub("LOOP", "print('looping') while true do end") .. "\n")
      terminal:expect("\nlooping")
      terminal:press("C-c")
      assert.matches("\nerror: [^\n]*interrupted", terminal:expect("\n>$"))
      assert_answer("500000500000", "n = 0 for i = 1, 1e6 do n = n + i end; n")
    end)
  end

  it("outlives Ctrl-C in a compile", function()
    terminal:type([[print("compiling") gpu.kernel"#include <cooperative_groups.h>\n__global__ void k() {}" ]]
      .. "while true do end\n")
    terminal:expect("\ncompiling")
    os.execute("sleep 0.4") -- so that the key comes during the compile, and not just before it
    repeat terminal:press("C-c") os.execute("sleep 0.1") until terminal:screen():find("interrupted")
      or terminal:screen():find("status")
    terminal:type("6 * 7\n")
    terminal:expect("\n42")
  end)

  it("lets an entry clean up after Ctrl-C", function()
    terminal:type("pcall(function() print('looping') while true do end end) print('cleaned')\n")
    terminal:expect("\nlooping")
    terminal:press("C-c")
    assert.matches("\ncleaned\n>$", terminal:expect("\n>$"))
  end)

  it("stops a kernel at Ctrl-C, and keeps the buffers", function()
    assert_answer("", "x = gpu.array{0, 9}")
    assert_answer("", "spin = gpu.kernel'__global__ void spin(volatile int *x) { for (;;) *x = *x + 1; }'{1, 1}")
    terminal:type("print('spinning') spin(x)\n")
    terminal:expect("\nspinning")
    os.execute("sleep 0.2") -- so that the key comes during the launch, and not just before it
    terminal:press("C-c")
    assert.matches("\nerror: ", terminal:expect("\n>$"))
    assert_answer("9", "x[1]")
  end)

  it("ends with status 0 at Ctrl-D, even after an error", function()
    terminal:ask("error()")
    terminal:press("C-d")
    assert.matches("status 0$", terminal:expect("status %d+"))
  end)

  it("recalls a whole entry in a later run, from a file that only the user can read", function()
    assert_continues("#[[a\\n")
    assert_answer("5", "b]]")
    assert_answer("2", "1 + 1")
    restart()
    terminal:press("Up", "Up")
    terminal:expect("b%]%]")
    assert.equal("5", (terminal:enter()))
    assert.equal("600\n", (box:shell("stat -c %a .local/state/cush/history")))
  end)

  local HISTORY = ".local/state/cush/history"

  it("shares its history with another shell, and makes an open file private", function()
    box:write(HISTORY, "half a line")
    box:shell("chmod 644 " .. HISTORY)
    local other = start(box)
    finally(function() other:close() end)
    terminal:ask("a = 1")
    other:ask("b = '\\\\'")
    terminal:paste("c = {\n}")
    terminal:enter()
    assert.equal("half a line\na = 1\nb = '\\\\\\\\'\nc = {\\n}\n", box:read(HISTORY))
    assert.equal("600\n", (box:shell("stat -c %a " .. HISTORY)))
  end)

  it("cuts a long history to its newest entries, and keeps those of a shell that was open", function()
    local lines = {}
    for i = 1, 30000 do lines[i] = ("%d --%s\n"):format(i, ("."):rep(70)) end
    box:write(HISTORY, table.concat(lines))
    local other = start(box)
    finally(function() other:close() end)
    other:press("Up")
    other:expect("30000 ")
    assert.equal("30000", (other:enter()))
    terminal:ask("a = 1")
    other:ask("b = 2")
    local kept = box:read(HISTORY)
    assert.equal(table.concat(lines, "", tonumber(kept:match("^%d+"))) .. "a = 1\nb = 2\n", kept)
    assert.is_true(#kept > 1e6 and #kept < 1.1e6)
  end)

  it("works with no home folder", function()
    restart('env -u HOME "$CUSH"')
    assert_answer("2", "1 + 1")
    terminal:press("Up")
    assert.equal("2", (terminal:enter()))
  end)

  it("reads ~/.inputrc", function()
    box:write(".inputrc", '$if cush\n"\\C-o": "6 * 7"\n$endif\n')
    restart()
    terminal:press("C-o")
    assert.equal("42", (terminal:enter()))
  end)

  it("runs each line of a macro, and leaves its rest to be edited", function()
    box:write(".inputrc", '"\\C-o": "a = 6\\nb = 7\\na * "\n')
    restart()
    terminal:press("C-o")
    terminal:expect("> a %*$")
    terminal:type("b")
    assert.equal("42", (terminal:enter()))
  end)

  it("completes at Tab, and lists the choices", function()
    terminal:type("gpu.aran\t")
    terminal:expect("gpu%.arange$")
    terminal:type("(3):tot\t")
    terminal:expect(":totable$")
    assert_answer("{0, 1, 2}", "()")
    terminal:type("gpu.random\t")
    terminal:expect("\nrandom +random_words\n> gpu%.random$")
  end)

  it("completes an option's key with its =, unless that is there", function()
    terminal:type("gpu.arange(3):sum{keep\t")
    terminal:expect("keepdims =$")
    assert_answer("i64[1] 3", "true, axis = 0}")
    terminal:type("gpu.arange(3):scan{excl = true}" .. ("\2"):rep(8) .. "\t")
    terminal:expect("exclusive = true}$")
    assert.equal("i64[3] 0 0 1", (terminal:enter()))
  end)

  it("completes the name of a file in a string", function()
    box:shell("mkdir 'my data' && echo word > 'my data/list.txt'")
    terminal:type('io.open("my d\t')
    terminal:expect("my data/$")
    terminal:type("l\t")
    terminal:expect("list%.txt$")
    assert_answer("word", '"):read()')
  end)

  it("keeps a Tab that indents, or that is pasted with or without marks", function()
    assert_continues("s = [[")
    terminal:press("Tab")
    assert_answer("", "x]]")
    assert_answer("true", "s == '\\tx'")
    terminal:paste("s = 'gp\t'")
    terminal:enter()
    assert_answer("3", "#s")
    assert_answer("", "\tgp\t\t= 1")
    assert_answer("1", "gp")
  end)

  it("colours errors, unless NO_COLOR or TERM=dumb forbids it", function()
    for command, has_colour in pairs({ [""] = true, ["NO_COLOR=1"] = false, ["TERM=dumb"] = false }) do
      restart(command .. ' "$CUSH"')
      terminal:ask("error('mine')")
      terminal:ask("gpu.arange(2)")
      assert.equal(has_colour, terminal:coloured_screen():find("\27%[") ~= nil)
    end
  end)

  it("follows the width of the window", function()
    assert.is_nil(terminal:ask("gpu.arange(40)"):find("\n"))
    terminal:resize(40)
    repeat until terminal:ask("require('cush.base.style').width()") == "40"
    local _, lines = terminal:ask("gpu.arange(40)"):gsub("\n[^\n]*", function(line) assert.is_true(#line <= 41) end)
    assert.equal(4, lines)
  end)

  it("leaves the terminal as it found it when it is killed", function()
    restart('before=$(stty -g); "$CUSH"; test "$before" = "$(stty -g)"')
    os.execute("kill " .. terminal:ask("io.open('/proc/self/stat'):read('n')"))
    assert.matches("status 0$", terminal:expect("status %d+"))
  end)
end)
