local process = require("tests.process")

local box
setup(function() box = process.sandbox() end)
teardown(function() box:remove() end)

local function run(code, env) return box:output({ "-e", code, env = env }) end

local KERNEL = [[k = gpu.kernel("__global__ void put(int *out) { *out = N + 1; }", {defines = {N = 10}})]]

describe("help", function()
  it("lists every function of the library, within the width", function()
    local listing = run("help()", { COLUMNS = "60" })
    for name, value in pairs(gpu) do
      if type(value) == "function" then assert.matches("gpu%." .. name .. "%f[^%w_]", listing) end
    end
    assert.matches("Sliding windows along one axis.\n    gpu.stencil*", listing, 1, true)
    assert.matches("launch:check", listing)
    for line in listing:gmatch("[^\n]+") do assert.is_true(#line <= 60, line) end
  end)

  it("has a comment for every function and method", function()
    for name in run("help()"):match("Ctrl%-D(.*)"):gmatch("%f[%w]%l+[.:][%w_]+") do
      local owner, method = name:match("(%l+).(.*)")
      local class = ({ w = "cush.Words", k = "cush.Kernel", launch = "cush.Launch", d = "cush.Debugger" })[owner]
      local f = (class and require("cush.prompt.members").specimen(class) or gpu)[method]
      assert.matches("%a", require("cush.prompt.docs").summary(require("cush.prompt.docs").of(f)), 1, false, name)
    end
  end)

  it("describes a function and its options, however it is asked", function()
    local text = run("help(gpu.stencil)")
    assert.matches("^gpu%.stencil%(b, options%)\nb:stencil%(options%)\n\nCombines the window", text)
    assert.matches('\n    radius +integer.*\n    edge +"valid" | "zero"', text)
    assert.is_nil(text:find("[@\27]"))
    for _, entry in ipairs({ "?stencil", "stencil?", "help'gpu.stencil'", "b = gpu.zeros(1)\n?b:stencil" }) do
      assert.equal(text, box:session({ entry }) .. "\n")
    end
    assert.equal(text, run("require 'cush.help'(gpu.stencil)"))
    assert.matches("\n    seed +integer", run("help(gpu.random)"))
    assert.matches("\nb:map%(text, values", run("help(gpu.map)"))
    assert.matches("\n    runs +integer.*\n    median_ms +number", run("help(gpu.time)"))
    assert.matches("^help%(%[topic%]%)", run("help(help)"))
  end)

  it("gives a kernel's signature and resources", function()
    local text = run("help(gpu.kernel'__global__ void k(int *x) { __shared__ int s[8]; s[*x] = 1; *x = s[x[1]]; }')")
    assert.matches("^kernel k%(int %*x%).*registers.*shared memory +32 bytes.*k{options}%(x%).*k:ptx", text)
  end)

  it("gives the fields and methods of a buffer, also of a freed one", function()
    assert.matches("^f32%[2%].*%.nbytes +8\n.*totable", run("help(gpu.zeros(2))"))
    assert.matches("^f32%[2%] %(freed%)", run("b = gpu.zeros(2) b:free() help(b)"))
  end)

  it("describes the user's function, from a file or from the prompt", function()
    local lines = { "--- Doubles it.", "---@param n integer any will do", "local function sum(n) return 2 * n end" }
    local expected = "sum(n)\n\nDoubles it.\n\n  n  integer: any will do\n\nDefined at %s:3."
    box:write("own.lua", table.concat(lines, "\r\n") .. "\r\nhelp(sum)")
    assert.equal(expected:format("own.lua") .. "\n", box:output({ "own.lua" }))
    box:write("marked.lua", "\239\187\191" .. box:read("own.lua"))
    assert.equal(expected:format("marked.lua") .. "\n", box:output({ "marked.lua" }))
    assert.equal(expected:format("stdin") .. "\n", box:output({ stdin = box:read("own.lua") }))
    table.move({ "--- Triples it.", "---", "function other(n) return 3 * n end", "?sum" }, 1, 4, 4, lines)
    assert.equal(expected:format("prompt"), box:session(lines))
  end)

  it("searches for a word that names nothing, or suggests a name", function()
    assert.matches("mention it:.*gpu%.stencil", run("help'window'"))
    assert.matches("did you mean 'stencil'", box:session({ "?stencli" }))
  end)
end)

describe("who", function()
  it("lists the buffers of globals, locals and tables, and counts shared memory once", function()
    assert.equal(table.concat({
      "big        f32[32][32]    4.0 KiB",
      "t.rows[1]  f32[32]          128 B  shares big",
      "small      u8[3]              3 B",
      "gone       f32[1]             0 B  freed",
      "4.0 KiB in use",
    }, "\n"), box:session({
      "big = gpu.zeros{32, 32}", "local small = gpu.zeros(3, 'u8')", "t = {rows = {big[1]}} t.t = t",
      "gone = gpu.zeros(1) gone:free()", "gpu.zeros(1e6);", "who()",
    }))
  end)

  it("sees a script's locals, and word lists", function()
    assert.matches("^w +words%[2%] +28 B\n", run("local w = gpu.words'a b' who()"))
    assert.equal("no buffers; 0 B in use\n", run("who()"))
  end)
end)

describe("edit", function()
  local SHOW = "out = gpu.zeros(1, 'i32') k{1, 1}(out) print(out[0])"

  it("returns the kernel recompiled with its options, and leaves no file", function()
    box:shell([[mkdir "it's tmp"]])
    local env = { VISUAL = "sed -i 's/+ 1/+ 2/'", EDITOR = "false", TMPDIR = box:path("it's tmp") }
    assert.equal("11\n12\n", run(KERNEL .. "new = edit(k)" .. SHOW .. "k = new " .. SHOW, env))
    assert.equal("", (box:shell([[ls "it's tmp"]])))
  end)

  it("takes a text that the editor saved with a byte-order mark and CRLF", function()
    box:write("saved.cu", "\239\187\191__global__ void put(int *out) {\r\n  *out = N;\r\n}\r\n")
    assert.equal("10\n", run(KERNEL .. "k = edit(k{1, 1})" .. SHOW, { EDITOR = "cp saved.cu" }))
  end)

  it("keeps a text that does not compile, and opens it again", function()
    box:write("editor", [[sed -i 's/+ oops/+ 5/; s/+ 1/+ oops/' "$1"]])
    local output = box:session({ KERNEL, "k = edit(k)", "k = edit(k)", SHOW }, 'TMPDIR="$PWD" EDITOR="sh editor"')
    assert.matches("^error: .*oops.*Your text is kept in [^\n]*kernel%.cu.*\n15$", output)
  end)

  it("says what is wrong with the editor or the argument", function()
    assert.matches("cannot run 'absent'; set EDITOR", box:session({ KERNEL, "edit(k)" }, "EDITOR=absent"))
    assert.matches("'false' ended with status 1$", box:session({ KERNEL, "edit(k)" }, "EDITOR=false"))
    assert.matches("edit: expected a kernel", box:session({ "edit(1)" }))
  end)
end)

describe("the globals help, who and edit", function()
  it("load nothing until they are called", function()
    local script = "print(type(who), package.loaded['cush.who'], package.loaded['cush.init'])"
    assert.equal("function\tnil\tnil\n", run(script))
  end)

  it("can be replaced by a script's own variables", function()
    assert.equal("world\n", run("who = 'world' print(who)"))
  end)
end)
