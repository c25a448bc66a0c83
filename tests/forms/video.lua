-- The scalar video instructions, and the SIMD ones with selectors of their own.
local operands = require("tests.forms.operands")
local patterns = require("tests.forms.patterns")

local PARTS = { "", "", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1" }

local forms = {}

-- `shape(draw)` gives the operands, with some choice of selectors.
local function add(text, shape)
  for _, name in ipairs(patterns.expand(text)) do
    local ptx = ("%s %s;"):format(name, shape(operands.stream(#forms, 3)))
    forms[#forms + 1] = { name = ptx:gsub("[$#]i32_", "r"), ptx = ptx }
  end
end

local function sources(draw) return ("$i32_0%s, $i32_1%s"):format(draw(PARTS), draw(PARTS)) end

-- Where a step overflows 32 bits or mixes signs, an H100 does not saturate or compare as the ISA says.
local WRAPPING = [[
v{add,sub,absdiff,min,max}.{s,u}32.{s,u}32.{s,u}32@
v{shl,shr}.{s,u}32.{s,u}32.u32.{clamp,wrap}@
vset.{s,u}32.{s,u}32.{ORDER}@
v{add,sub,absdiff,min,max}.s32.s32.s32.sat@
v{sub,absdiff,min,max}.u32.u32.u32.sat@]]

local function with_third(draw) return ("#i32_0, %s, $i32_2"):format(sources(draw)) end

add(WRAPPING:gsub("@", ""), function(draw)
  if draw(2) == 0 then return "#i32_0, " .. sources(draw) end
  return ("#i32_0%s, %s, $i32_2"):format(PARTS[3 + draw(6)], sources(draw))
end)
add(WRAPPING:gsub("@", ".add"), with_third)
add("v{min,max}.s32.s32.s32{,.sat}.{min,max}\nv{add,sub}.s32.s32.s32.sat.{min,max}", with_third)
add("vset.{s32.s32,u32.u32}.{lt,ne}.{min,max}", with_third)
add("vmad.s32.s32.s32{,.sat}{,.shr7,.shr15}", function(draw)
  local signs = draw({ { "", "", "" }, { "-", "", "" }, { "", "-", "" }, { "", "", "-" }, { "-", "-", "-" } })
  return ("#i32_0, %s$i32_0%s, %s$i32_1%s, %s$i32_2"):format(signs[1], draw(PARTS), signs[2], draw(PARTS), signs[3])
end)
add("vmad.s32.s32.s32.po{,.sat}{,.shr7}\nvmad.u32.u32.u32{,.po}", with_third)

for half, masks in ipairs({ { ".h0", ".h1", ".h10" }, { ".b0", ".b21", ".b320", ".b3210", ".b3" } }) do
  local count = 2 * half
  add(("v{add,sub,avrg,absdiff,min,max}%d.{s32.s32.u32,u32.u32.u32,s32.s32.s32}{,.sat,.add}\n"
    .. "vset%d.{s,u}32.s32.{lt,ne}{,.add}")
    :format(count, count), function(draw)
    local selectors = {}
    for i = 1, 2 do
      selectors[i] = masks[1]:sub(1, 2) .. ("x"):rep(count):gsub("x", function() return draw(2 * count) end)
    end
    return ("#i32_0%s, $i32_0%s, $i32_1%s, $i32_2"):format(draw(masks), selectors[1], selectors[2])
  end)
end

return { name = "video", rows = 192, forms = forms }
