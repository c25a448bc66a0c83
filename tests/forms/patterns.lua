-- Writes many forms as one line: each {a,b} multiplies it, and a word in capitals may name a list.
local patterns = {}

local LISTS = {
  SIGNED = "s16,s32,s64", UNSIGNED = "u16,u32,u64", BITS = "b16,b32,b64",
  INTEGER = "s16,u16,s32,u32,s64,u64", WHOLE = "s8,u8,s16,u16,s32,u32,s64,u64",
  HALF = "f16,f16x2", BFLOAT = "bf16,bf16x2",
  ROUND = "rn,rz,rm,rp", ROUNDI = "rni,rzi,rmi,rpi",
  ORDER = "eq,ne,lt,le,gt,ge", COMPARE = "eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan",
  BOOL = "and,or,xor",
}

local function expand(pattern, into)
  local before, choices, after = pattern:match("^(.-){(.-)}(.*)$")
  if not before then return table.insert(into, pattern) end
  for choice in (choices:gsub("%u+", LISTS) .. ","):gmatch("(.-),") do expand(before .. choice .. after, into) end
end

-- All that the lines of `text` stand for. Blank lines and those that start with -- stand for nothing.
function patterns.expand(text)
  local lines = {}
  for line in text:gmatch("[^\n]+") do
    if not line:find("^%-%-") then expand(line, lines) end
  end
  return lines
end

-- Goes through the same, split into words.
function patterns.each(text)
  local lines, at = patterns.expand(text), 0
  return function()
    at = at + 1
    local words = {}
    for word in (lines[at] or ""):gmatch("%S+") do words[#words + 1] = word end
    return table.unpack(words)
  end
end

-- The kind of operand that suits a PTX type. Bytes travel in 16-bit registers.
function patterns.kind(type)
  if type:find("^e%dm%dx2$") then return "bytes" end
  return type == "tf32" and "f32" or type:gsub("^[bus]8$", "i16"):gsub("^[bus](%d)", "i%1")
end

-- "{$f32_0, $f32_1}" for ("$f32", 2)
function patterns.vector(prefix, count, first)
  local items = {}
  for i = 1, count do items[i] = prefix .. "_" .. (first or 0) + i - 1 end
  return "{" .. table.concat(items, ", ") .. "}"
end

return patterns
