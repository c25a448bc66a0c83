local helpers = require("tests.helpers")
local lfs = require("lfs")
local process = require("tests.process")
local textfile = require("cush.base.textfile")

local raises = helpers.raises

describe("files", function()
  local box

  before_each(function() box = process.sandbox() end)
  after_each(function() box:remove() end)

  local function listing() return (box:shell("ls -A | grep -vx -e cache -e .nv | tr '\\n' ' '")) end

  describe("gpu.load", function()
    it("gives raw bytes for any other name, as char or as the dtype", function()
      box:write("data.bin", "\1\0\2\0\239\187")
      assert.equal("char", gpu.load(box:path("data.bin")).dtype)
      assert.same({ 1, 2, 48111 }, gpu.load(box:path("data.bin"), "uint16"):totable())
      raises(function() gpu.load(box:path("data.bin"), "f32") end, "6 bytes, which is no multiple of the 4 of f32")
      box:write("empty", "")
      assert.same({ 0 }, gpu.load(box:path("empty"), "f64").shape)
    end)

    it("goes by the extension in either case, or by the option", function()
      gpu.save({ { 1, 2 } }, box:path("A.NPY"))
      assert.same({ { 1, 2 } }, gpu.load(box:path("A.NPY")):totable())
      assert.equal(136, #gpu.load(box:path("A.NPY"), { format = "raw" }))
      gpu.save({ 1, 2 }, box:path("a.npz"))
      assert.same({ 1, 2 }, gpu.load(box:path("a.npz"), "i32"):totable())
    end)

    it("reads a file that does not know its size", function()
      assert.equal("Linux\n", gpu.load("/proc/sys/kernel/ostype"):bytes())
    end)

    it("reads what is left of standard input, from a pipe or from a file", function()
      box:write("long", "title\n" .. ("x"):rep(200000))
      local script = [["$CUSH" -e 'io.read() print(#gpu.load("-"), #gpu.load("-"))']]
      assert.equal("200000\t0\n", box:shell("cat long | " .. script))
      assert.equal("200000\t0\n", box:shell(script .. " < long"))
    end)

    it("names a bad argument, and a file that it cannot read", function()
      raises(function() gpu.load(box:path("absent.npy")) end, "cannot open", "absent.npy", "No such file")
      raises(function() gpu.load(box.folder) end, "Is a directory")
      raises(function() gpu.load(3) end, "the path must be a string")
      raises(function() gpu.load("a\0b") end, "zero byte")
      raises(function() gpu.load("a", "f33") end, "did you mean 'f32'")
      raises(function() gpu.load("a", nil, { format = "png" }) end, "raw, npy, npz, pgm, ppm")
    end)
  end)

  describe("b:save", function()
    it("writes raw bytes in several pieces, over the file that they came from", function()
      local bytes = ("0123456789a"):rep(900000)
      box:write("long", bytes)
      gpu.load(box:path("long")):slice(1):save(box:path("long"))
      assert.is_true(box:read("long") == bytes:sub(2))
      assert.equal("long ", listing())
    end)

    it("writes through a symbolic link, even to a new file, and keeps a file's permissions", function()
      box:shell("mkdir in && echo old > in/old && chmod 640 in/old && ln -s old in/link && ln -s in/new dangling")
      gpu.save("one", box:path("in/link"))
      gpu.save("two", box:path("dangling"))
      assert.same({ "one", "two" }, { box:read("in/old"), box:read("in/new") })
      assert.equal("rw-r-----", lfs.attributes(box:path("in/old"), "permissions"))
    end)

    it("writes to standard output in order, and a pipe carries an array", function()
      box:shell([["$CUSH" -e 'io.write(1) gpu.save("2", "-") io.write(3) gpu.save("4", "/dev/stdout")' > out]])
      assert.equal("1234", box:read("out"))
      assert.equal("i32[2] 5 6\n", box:shell([["$CUSH" -e 'gpu.save({5, 6}, "-", {format = "npy"})' |
        "$CUSH" -e 'print(gpu.load("-", {format = "npy"}))']]))
    end)

    it("writes in place to an open file that has no name", function()
      box:write("gone", "longer")
      assert.equal("new", box:shell([[exec 3<>gone; rm gone; "$CUSH" -e 'gpu.save("new", "/dev/fd/3")'; cat <&3]]))
      assert.equal("", listing())
    end)

    it("leaves the old file whole, and nothing else, when there is no room", function()
      box:write("kept.npy", "old")
      local output, status = box:shell([[ulimit -f 8; "$CUSH" -e 'gpu.zeros(1e5):save("kept.npy")' 2>&1]])
      assert.matches("save: cannot write kept.npy: File too large", output, 1, true)
      assert.same({ 1, "old", "kept.npy " }, { status, box:read("kept.npy"), listing() })
      raises(function() gpu.save("x", "/dev/full") end, "No space left on device")
    end)

    it("survives a pipe that closes", function()
      local output = box:shell([[{ "$CUSH" -e 'gpu.zeros(1e6):save("-")' | true; } 2>&1]])
      assert.matches("cannot write standard output: Broken pipe", output, 1, true)
    end)

    it("names a bad argument, and a place that it cannot write", function()
      raises(function() gpu.save("x", box:path("absent/x")) end, "cannot write", "No such file")
      raises(function() gpu.save("x", box.folder) end, "Is a directory")
      raises(function() gpu.array({ 1 }):save() end, "the path must be a string")
      raises(function() gpu.save("a.npy", gpu.array({ 1 })) end, "the buffer comes first")
    end)
  end)

  describe("a long read or write", function()
    it("leaves no draft behind when a signal ends it", function()
      for _, signal in ipairs({ "TERM", "HUP" }) do
        -- Under nohup, cush would inherit an ignored SIGHUP and never end.
        local output = box:shell(([[
          env --default-signal=TERM,HUP \
            "$CUSH" --device sim -e 'b = gpu.empty(2^26, "u8") while true do b:save("big") end' & shell=$!
          until kill -STOP $shell; ls -A | grep -q '^.cush-'; do kill -CONT $shell; sleep 0.01; done
          kill -%s $shell; kill -CONT $shell; wait $shell 2>/dev/null; kill -l $?; rm -f big]]):format(signal))
        assert.same({ signal .. "\n", "" }, { output, listing() })
      end
    end)

    it("shows its progress on a terminal, and Ctrl-C stops it", function()
      local terminal = require("tests.terminal")(box)
      local _ <close> = setmetatable({}, { __close = function() terminal:close() end })
      box:shell("mkfifo source sink")
      for _, job in ipairs({
        { 'gpu.load("source")', "MB read", "while head -c 100000 /dev/zero; do sleep 0.1; done > source" },
        { 'gpu.zeros(2^25):save("sink")', "%% written",
          "while [ $(head -c 400000 | wc -c) != 0 ]; do sleep 0.05; done < sink" },
      }) do
        box:shell(("{ %s; } > /dev/null 2>&1 &"):format(job[3]))
        terminal:type(job[1])
        terminal:press("Enter")
        terminal:expect(job[2])
        terminal:press("C-c")
        terminal:expect("interrupted.*\n>$")
      end
      assert.equal("2", (terminal:ask("1 + 1")))
    end)
  end)

  describe("text", function()
    local function text_of(bytes)
      box:write("text", bytes)
      return textfile.load(box:path("text"), "read"):bytes()
    end

    it("comes from long UTF-16 whole", function()
      for mark, unit in pairs({ ["\255\254"] = "<I2I2I2", ["\254\255"] = ">I2I2I2" }) do
        local three = unit:pack(0x4E2D, 0xD83D, 0xDE00)
        assert.is_true(text_of(mark .. three:rep(600000)) == ("中😀"):rep(600000))
      end
    end)

    it("is refused when it has the zeros of UTF-16 or UTF-32, but not for a stray one or saved words'", function()
      for _, text in ipairs({ "one\ntwo\n", "один\nдва\nтри\n", "中文字典 词语列表\r\n" }) do
        for _, unit in ipairs({ "<I2", ">I2", "<I4", ">I4" }) do
          local bytes = text:gsub(utf8.charpattern, function(c) return unit:pack(utf8.codepoint(c)) end)
          assert.error_matches(function() text_of(bytes) end, "holds zero bytes")
        end
      end
      for _, text in ipairs({ "a\0b c", "a\0b\nc\0\0d\n", "caf\233\0 au lait", "\0" }) do
        assert.equal(text, text_of(text))
      end
    end)

    it("is refused when it is compressed, but not for its first letters", function()
      for start, name in pairs({ ["BZh91AY&SY"] = "bzip2", ["7z\188\175'\28"] = "7z", ['\4"M\24'] = "lz4" }) do
        assert.error_matches(function() text_of(start .. "...") end, "is compressed (" .. name, 1, true)
      end
      for _, text in ipairs({ "BZh9 is text", "PK", "Rar!", "LZIP", "7z" }) do assert.equal(text, text_of(text)) end
    end)
  end)
end)
