local helpers = require("tests.helpers")
local pictures = require("tests.pictures")

local NAN, INF = 0 / 0, math.huge

describe("plot", function()
  it("draws a line between labelled axes", function()
    local output = helpers.cush("-e", "print(gpu.plot({0, 4, 2}, {width = 30, height = 5, title = 'peak'}))")
    assert.equal(table.concat({
      "peak",
      "i32[3], min 0, mean 2, max 4",
      "4 |            *****",
      "  |         ***     ******",
      "2 |     ****              ****",
      "  |  ***",
      "0 |**",
      "  +---------------------------",
      "   0            1            2\n",
    }, "\n"), output)
  end)

  it("draws a matrix as a heat map", function()
    local output = helpers.cush("-e", "print(gpu.plot({{0, 4}, {8, 0 / 0}}, {height = 2}))")
    assert.matches("0 |....++++|\n1 |@@@@NNNN|\n   0 .:-=+*#%@ 8\n", output, 1, true)
  end)

  it("measures every dtype", function()
    for _, dtype in ipairs(helpers.DTYPES) do
      local p = gpu.array({ 3, 120, 0, 5 }, dtype):plot()
      assert.same({ 0, 120, "line" }, { p.min, p.max, p.kind }, dtype)
      assert.near(32, p.mean, 1e-9)
    end
    assert.equal(2 ^ 64, gpu.full(1, -1, "i64"):view("u64"):plot().max)
    assert.equal(255, gpu.plot("\255").max)
  end)

  it("gives each cell exactly its own values", function()
    for _, shape in ipairs({ { 1, 2500 }, { 300, 7 }, { 3, 70000 } }) do
      local rows, columns = table.unpack(shape)
      local grid = gpu.arange(rows * columns):reshape(shape):plot().cells
      for r, row in ipairs(grid) do
        for c, cell in ipairs(row) do
          local top, bottom = (r - 1) * rows // #grid, r * rows // #grid - 1
          local left, right = (c - 1) * columns // #row, c * columns // #row - 1
          assert.same({ top * columns + left, bottom * columns + right, (bottom - top + 1) * (right - left + 1) },
            { cell.min, cell.max, cell.count })
        end
      end
    end
  end)

  it("keeps a spike and a NaN among a million values", function()
    local b = gpu.zeros(1200000)
    b[777777], b[5] = 9, NAN
    local line, map = b:plot(), b:reshape({ 3, 400000 }):plot()
    assert.same({ 9, 1, 9, 1 }, { line.max, line.not_finite, map.max, map.not_finite })
    assert.equal(9, line.cells[1][777777 * 1024 // 1200000 + 1].max)
    assert.matches("\n *9 | +%S", pictures.text(line))
    assert.matches("|%.+@%.+|", (helpers.cush("-e", "b = gpu.zeros{500, 600} b[250][300] = 1 print(b:plot())")))
  end)

  it("keeps a spike among a billion values #gpu #vast", function()
    if gpu.device().kind ~= "cuda" then return pending("needs a GPU") end
    local b <close> = gpu.zeros(5e9, "u8")
    b[4999999999] = 200
    assert.equal(200, b:plot().cells[1][1024].max)
    assert.equal(200, b:reshape({ 50000, 100000 }):plot().cells[256][256].max)
  end)

  it("marks values that are not finite, and scales by the others", function()
    local p = gpu.plot({ 1, NAN, INF, 3, -INF })
    assert.same({ 1, 3, 2, 3 }, { p.min, p.max, p.mean, p.not_finite })
    pictures.shows(p, "N marks NaN, ^ marks +inf, v marks -inf", "^", "N", "v")
  end)

  it("draws odd data as text and as SVG", function()
    for _, b in ipairs({
      gpu.zeros(0), gpu.zeros({ 3, 0 }), gpu.array({ 7 }), gpu.full(500, 2.5), gpu.zeros({ 9, 9 }), gpu.full(3, NAN),
      gpu.full({ 2, 2 }, INF), gpu.array({ -1.7e308, 1.7e308 }, "f64"), gpu.array({ { -1.7e308 }, { 1e-320 } }, "f64"),
      gpu.array({ 0, 5e-324 }, "f64"), gpu.array({ { 1, 1 }, { 1, 1 + 2 ^ -52 } }, "f64"), gpu.random({ 900, 2 }),
      gpu.random({ 2, 3, 4, 5 }),
    }) do
      assert.matches(b.dtype, pictures.text(b:plot()))
      assert.matches(b.dtype, pictures.svg_texts(b:plot():svg()))
      assert.matches(b.dtype, tostring(b:plot({ width = 30, height = 2 })))
    end
  end)

  it("takes a short third axis as channels, and stacks matrices otherwise", function()
    local image, stack = gpu.arange(12):reshape({ 2, 2, 3 }):plot(), gpu.zeros({ 2, 3, 5 }):plot()
    assert.same({ 2, 2, 3 }, { image.rows, image.columns, image.depth })
    assert.near(10, image.cells[2][2].mean, 1e-9)
    assert.same({ 6, 5, 1 }, { stack.rows, stack.columns, stack.depth })
    assert.equal("line", gpu.zeros({ 5, 1 }):plot().kind)
  end)

  it("keeps any title as text", function()
    local bytes = string.char(table.unpack(helpers.list(256, function(i) return i end)))
    local p = gpu.plot({ 1, 2 }, { title = "</text><script>&é\u{FFFF}\u{D800}]]>" .. bytes })
    assert.matches("&lt;/text&gt;&lt;script&gt;&amp;é\\xEF", pictures.svg_texts(p:svg()), 1, true)
    assert.is_nil(tostring(p):match("^[^|]*"):gsub("\27%[2m", ""):find("[\0-\9\11-\31]"))
  end)

  it("writes SVG to a file, and refuses what it cannot do", function()
    local file <close> = helpers.file("old")
    local p = gpu.plot({ 1, 2 }, { svg = file.path })
    local saved <close> = assert(io.open(file.path))
    assert.equal(p:svg(), saved:read("a"))
    helpers.raises(function() p:save(file.path .. "/none.svg") end, "none.svg")
    helpers.raises(function() p:save("picture.png") end, "name it .svg")
    helpers.raises(function() gpu.plot({ 1 }, { hieght = 3 }) end, "did you mean 'height'")
    helpers.raises(function() gpu.plot({ 1 }, { width = 3 }) end, "width must be 30 to 1000")
  end)
end)
