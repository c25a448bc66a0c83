local helpers = require("tests.helpers")

local NPY = { format = "npy" }

local function npy(header, data, version)
  return "\147NUMPY" .. string.char(version or 1, 0) .. string.pack(version and "<s4" or "<s2", header .. "\n") .. data
end

local function array(descr, shape, data, is_fortran)
  local order = is_fortran and "True" or "False"
  return npy(("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }"):format(descr, order, shape), data)
end

local function load(bytes, dtype)
  local file <close> = helpers.file(bytes)
  return gpu.load(file.path, dtype, NPY)
end

local function saved(b)
  local file <close> = helpers.file("")
  gpu.save(b, file.path, NPY)
  return gpu.load(file.path):bytes()
end

local function refuses(bytes, cause)
  local file <close> = helpers.file(bytes)
  helpers.raises(function() gpu.load(file.path, NPY) end, "load: " .. file.path, cause)
end

describe("loading .npy", function()
  it("gives the right answers for the public files", function()
    local folder = "../shared/data/"
    local answers <close> = io.open(folder .. "npy.tsv")
    if not answers then return pending("the public files are absent") end
    local SPECIAL = { nan = 0 / 0, inf = math.huge, ["-inf"] = -math.huge }
    for name, dtype, shape, values in answers:read("a"):gmatch("\n([^\t]+)\t([^\t]+)\t([^\t]+)\t([^\n]+)") do
      local path = folder .. "npy/" .. name
      if dtype == "refused" then
        helpers.raises(function() gpu.load(path) end, name:find("c64") and "complex" or "pickled")
      else
        local b, expected = gpu.load(path), {}
        for value in values:gmatch("%S+") do expected[#expected + 1] = SPECIAL[value] or tonumber(value) end
        assert.same({ dtype, shape }, { b.dtype, table.concat(b.shape, "x") }, name)
        helpers.holds(expected, b, name)
      end
    end
  end)

  it("reads either byte order, at any size", function()
    local PACKS = { i2 = "i2", u2 = "I2", i4 = "i4", u4 = "I4", i8 = "i8", u8 = "I8", f4 = "f", f8 = "d" }
    for code, pack in pairs(PACKS) do
      for _, order in ipairs({ "<", ">" }) do
        local b = load(array(order .. code, "60000,", (order .. pack:rep(3)):pack(1, 258, 32767):rep(20000)))
        assert.equal(code:sub(1, 1) .. 8 * code:sub(2), b.dtype)
        assert.is_true(b:bytes() == pack:rep(3):pack(1, 258, 32767):rep(20000), order .. code)
      end
    end
    assert.same({ 1, -2 }, load(array(">f2", "2,", "\x3C\0\xC0\0")):totable())
  end)

  it("reads bool as u8, and byte strings as rows of char", function()
    local flags, names = load(array("|b1", "3,", "\1\0\1")), load(array("|S3", "2,", "ab\0cde"))
    assert.same({ "u8", { 1, 0, 1 } }, { flags.dtype, flags:totable() })
    assert.same({ "char", { 2, 3 }, "ab\0cde" }, { names.dtype, names.shape, names:bytes() })
  end)

  it("puts Fortran's order right, and keeps each string together", function()
    assert.same({ { 0, 2, 4 }, { 1, 3, 5 } }, load(array("|u1", "2, 3", "\0\1\2\3\4\5", true)):totable())
    local cube = load(array("|u1", "2, 1, 3, 2", "abcdefghijkl", true))
    assert.same({ { 2, 1, 3, 2 }, "agciekbhdjfl" }, { cube.shape, cube:bytes() })
    local names = load(array("|S2", "2, 3", "a1b2c3d4e5f6", true))
    assert.same({ { 2, 3, 2 }, "a1c3e5b2d4f6" }, { names.shape, names:bytes() })
  end)

  it("gives one element for no axes, keeps an empty shape, and ignores what follows the data", function()
    assert.same({ 7 }, load(array("|i1", "", "\7 and another array")):totable())
    assert.same({ 3, 0, 2 }, load(array("<f8", "3, 0, 2", "", true)).shape)
  end)

  it("reads versions 2 and 3, and headers as other writers spell them", function()
    local header = [[ {"shape":(1L ,2L),u'fortran_order' :False, "descr":"u1"}]]
    for version = 2, 3 do assert.same({ { 1, 2 } }, load(npy(header, "\1\2", version)):totable()) end
  end)

  it("converts to a dtype that is given, and takes opaque pairs of bytes as bf16", function()
    assert.same({ 1, 2 }, load(array("<i2", "2,", "\1\0\2\0"), "int64"):totable())
    assert.equal("i64", load(array("<i2", "0,", ""), "int64").dtype)
    assert.same({ 1 }, load(array("<V2", "1,", "\x80\x3F"), "bf16"):totable())
  end)

  it("names what it cannot load", function()
    for descr, cause in pairs({
      ["<c8"] = "complex", ["|O"] = "pickled", ["<U5"] = "Unicode", ["<M8[ns]"] = "datetimes", ["<m8"] = "timedeltas",
      ["<f16"] = "long double", ["|V8"] = "structured", ["<i3"] = "dtype '<i3'", [""] = "dtype ''",
    }) do
      refuses(array(descr, "1,", ("\0"):rep(32)), cause)
    end
    refuses(npy("{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': (1,)}", "1234"), "structured")
    refuses(array("|u1", ("1,"):rep(33), "x"), "33 axes; the limit is 32")
    refuses(npy("{}", "", 4), "version 4.0")
    refuses("PK\3\4 and so on", ".npz archive")
    refuses("\128\4 and so on", "pickle")
    refuses("\31\139\8 and so on", "gzip")
    refuses("1, 2, 3\n", "not a .npy file")
  end)

  it("says that a file is truncated, wherever it ends and whatever it claims", function()
    local whole = array("<i4", "2,", "12345678")
    for length = 0, #whole - 1 do refuses(whole:sub(1, length), "truncated") end
    refuses(array("<f8", "1000000, 1000000", "x"), "promises 8000000000000 bytes of data, and 1 follow")
    refuses(array("<f8", "4294967296, 4294967296", ""), "too large")
    refuses(array("<f8", "99999999999999999999,", ""), "overflows")
  end)

  it("never runs a header", function()
    refuses(array("|u1", "os.exit(3),", "x"), 'expected a length, 0 or more, found "os.exit(3)')
    refuses(array("|u1", "-1,", "x"), "damaged header")
    refuses(npy("{'descr': '|u1', 'shape': (1,)}", "x"), "lacks a valid 'fortran_order'")
  end)
end)

describe("saving .npy", function()
  it("writes what NumPy's format states, with the data aligned", function()
    local header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }"
    assert.equal(npy(header .. (" "):rep(117 - #header), "\1\0\2\0"), saved(gpu.array({ 1, 2 }, "i16")))
    assert.matches("'|S3', 'fortran_order': False, 'shape': (2,)", saved(gpu.array("abcdef"):reshape(2, 3)), 1, true)
  end)

  it("gives back each dtype in its shape, and bf16 as f32", function()
    for _, dtype in ipairs(helpers.DTYPES) do
      for _, shape in ipairs({ { 6 }, { 6, 1 }, { 1, 2, 3 } }) do
        local b = helpers.view(helpers.values(6), dtype):reshape(shape)
        local back = load(saved(b))
        assert.same({ dtype == "bf16" and "f32" or dtype, b:totable() }, { back.dtype, back:totable() })
      end
      for _, shape in ipairs({ { 0 }, { 3, 0 }, { 0, 3 } }) do
        assert.same(shape, load(saved(gpu.empty(shape, dtype))).shape)
      end
    end
  end)
end)

describe("an .npz archive", function()
  local process = require("tests.process")
  if not package.loadlib("libarchive.so.13", "*") then return pending("needs libarchive") end
  local box
  setup(function()
    box = process.sandbox()
    box:write("a.npy", array("<i2", "3,", ("<i2i2i2"):pack(1, 2, 3)))
    box:write("\u{E9}.npy", array("<f8", "200000,", ("<d"):pack(0.5):rep(200000)))
    box:write("odd.npy", array("<c8", "0,", ""))
    box:shell("export LC_ALL=C.UTF-8; cmake -E tar cf two.npz --format=zip a.npy \u{E9}.npy;"
      .. "cmake -E tar cf odd.npz --format=zip odd.npy a.npy")
  end)
  teardown(function() box:remove() end)

  it("gives its arrays by name, converted to any dtype", function()
    local arrays = gpu.load(box:path("two.npz"))
    assert.same({ "i16", { 1, 2, 3 }, 100000 }, { arrays.a.dtype, arrays.a:totable(), arrays["\u{E9}"]:sum() })
    assert.equal("f32[3] 1.0 2.0 3.0", tostring(gpu.load(box:path("two.npz"), "f32").a))
    box:write("none.npz", "PK\5\6" .. ("\0"):rep(18))
    assert.same({}, gpu.load(box:path("none.npz")))
  end)

  it("gives one array, and names one that it lacks or cannot load", function()
    assert.same({ 1, 2, 3 }, gpu.load(box:path("odd.npz"), { name = "a" }):totable())
    helpers.raises(function() gpu.load(box:path("odd.npz"), { name = "b" }) end, "no array named 'b'; it has odd, a")
    helpers.raises(function() gpu.load(box:path("odd.npz")) end, "odd.npy in ", "complex numbers")
  end)

  it("is refused when it is cut short or damaged", function()
    local whole = box:read("two.npz")
    for _, bytes in ipairs({ whole:sub(1, #whole // 2), whole:sub(1, 999) .. "\1\2\3" .. whole:sub(1003) }) do
      box:write("bad.npz", bytes)
      helpers.raises(function() gpu.load(box:path("bad.npz")) end, "bad.npz", "damaged zip archive")
    end
  end)
end)
