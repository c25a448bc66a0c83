-- Times each computing form of tests/forms/ in the simulator, on one core, and prints the slowest.
-- Usage: cush scripts/bench/instructions.lua [PATTERN [LINES [awkward]]]
--
-- The pattern chooses forms by name. Floats lie between 1 and 4, or with `awkward` are those of the
-- specs, subnormals and NaNs among them. The yardstick is add.s32.
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. arg[0]:gsub("[^/]*$", "../../?.lua;") .. package.path
local gpu = require("cush")
local measure = require("measure")
measure.on_one_simulated_core()

local generate = require("tests.generate")
local operands = require("tests.forms.operands")

local pattern, lines, is_awkward = arg[1] or "", tonumber(arg[2] or "40", 10), arg[3] == "awkward"
local THREADS, ROWS, COPIES, FORMS_IN_MODULE, LEAST_S = 256, 1024, 16, 100, 1e-3

---@class bench.Form
---@field name string
---@field ptx string
---@field ns? number for each instruction of a warp

--- No integer is 0, which as a divisor would draw a finding.
---@param source {kind: string, column: integer, bits: integer}
---@param row integer
---@return integer
local function operand(source, row)
  local format = operands.FLOATS[source.kind:gsub("x2$", "")]
  if not format or is_awkward then
    local value = operands.value(source.kind, source.column, row + ROWS)
    return value == 0 and source.kind:find("^i") and 1 or value
  end
  local draw, bits, value = operands.stream(row, source.column), 1 + format[1] + format[2], 0
  local one = (1 << format[1] - 1) - 1 << format[2]
  for shift = 0, source.bits - 1, bits do value = value | one + (draw() & (2 << format[2]) - 1) << shift end
  return value
end

---@type table<string, string>
local columns = {}

---@param form bench.Form
---@return cush.Buffer
local function input_of(form)
  local parts = { ("\0"):rep(8 * ROWS) }
  for i, source in ipairs(generate.sources(form)) do
    if not columns[source.id] then
      local words = {}
      for row = 1, ROWS do words[row] = ("<j"):pack(operand(source, row)) end
      columns[source.id] = table.concat(words)
    end
    parts[i] = columns[source.id]
  end
  return gpu.array(table.concat(parts)):view("u64")
end

-- Each round loads other operands and stores its results, with or without running the form between.
local KERNEL = [[
__global__ void form%d(unsigned long long *out, const unsigned long long *in, int rounds, int runs_form) {
#pragma unroll 1
  for (unsigned r = 0, row = threadIdx.x; r < rounds; r++, row = (row + 288) %% 1024)
    asm volatile("{ .reg .b64 from; .reg .b32 word, row, ramp; .reg .pred skips; mov.b64 from, %%1;"
                 "add.u32 row, %%2, 1; mad.lo.u32 ramp, row, 0x1100001, 9;"
                 "setp.eq.b32 skips, %%3, 0; %s @skips bra END; %s END: %s }"
                 :: "l"(out + threadIdx.x), "l"(in + row), "r"(row), "r"(runs_form) : "memory");
}]]

---@param number integer
---@param form bench.Form
---@return string
local function source_of(number, form)
  local before, after = {}, {}
  for i, source in ipairs(generate.sources(form)) do
    before[i] = generate.load(source, "a_", "from", 8 * ROWS * (i - 1))
  end
  for i, result in ipairs(generate.results(form)) do
    local name = "d_" .. result.id
    before[#before + 1] = generate.load(result, "d_", "from", 0)
    after[i] = result.bits == 1 and ("@%s st.b32 [%%0], row;"):format(name)
      or ("st.%s [%%0], %s;"):format(result.type, name)
  end
  return KERNEL:format(number, table.concat(before), generate.named(form.ptx, "a_"):rep(COPIES), table.concat(after))
end

local out = gpu.zeros(THREADS, "u64")

---@param kernel cush.Kernel
---@param form bench.Form
---@return number
local function nanoseconds(kernel, form)
  local launch, input = kernel({ 1, THREADS, check = "full" }), input_of(form)
  local function seconds(rounds, runs_form)
    local start = os.clock()
    launch(out, input, rounds, runs_form)
    return os.clock() - start
  end
  local rounds = 1
  seconds(rounds, 1)
  while seconds(rounds, 1) < LEAST_S do rounds = 2 * rounds end
  local spent = math.min(seconds(rounds, 1), seconds(rounds, 1)) - math.min(seconds(rounds, 0), seconds(rounds, 0))
  return 1e9 * spent / (rounds * THREADS // 32 * COPIES * select(2, form.ptx:gsub(";", "")))
end

---@param forms bench.Form[]
---@return bench.Form[] timed those that run, slowest first
local function time_all(forms)
  local timed = {}
  for first = 1, #forms, FORMS_IN_MODULE do
    local last, sources = math.min(first + FORMS_IN_MODULE - 1, #forms), {}
    for i = first, last do sources[#sources + 1] = source_of(i, forms[i]) end
    local module = gpu.module(table.concat(sources, "\n"))
    for i = first, last do
      local ok, result = pcall(nanoseconds, module["form" .. i], forms[i])
      if ok then
        forms[i].ns, timed[#timed + 1] = result, forms[i]
      else
        print(("%s: %s"):format(forms[i].name, tostring(result):match("[^\n]*")))
      end
    end
  end
  table.sort(timed, function(a, b) return a.ns > b.ns end)
  return timed
end

local chosen, yardstick = {}, {}
for _, form in ipairs(generate.GROUPS[1].forms) do
  if form.name:find(pattern) then chosen[#chosen + 1] = form end
  if form.name == "add.s32 i32, i32, i32" then yardstick = form end
end
local timed = time_all(chosen)
assert(#timed > 0, "no form that runs matches " .. pattern)
local unit_ns = time_all({ { name = yardstick.name, ptx = yardstick.ptx } })[1].ns
for i = 1, math.min(lines, #timed) do
  print(("%8.1f ns %7.1fx  %s"):format(timed[i].ns, timed[i].ns / unit_ns, timed[i].name))
end
print(("%d forms: the median takes %.1f ns for a warp, a tenth take over %.1f ns, and add.s32 takes %.1f ns")
  :format(#timed, timed[(#timed + 1) // 2].ns, timed[#timed // 10 + 1].ns, unit_ns))
os.exit(#timed == #chosen)
