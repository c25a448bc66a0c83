-- Makes kernels of the forms in tests/forms/, and runs them.
--
-- A form has a `name`, and `ptx` or `cuda` in which $f32_1 is column 1 of the operands of kind f32,
-- and #f32_0 is a result. A group is a list of forms, each run by one thread for each of its `rows`.
-- A form's answer is a string: all the rows of its first result, then of the next, and so on.
local gpu = require("cush")
local operands = require("tests.forms.operands")

local generate = {}

-- Patterns may overlap, and a name counts once.
local function distinct(forms)
  local list, is_listed = {}, {}
  for _, form in ipairs(forms) do
    if not is_listed[form.name] then is_listed[form.name], list[#list + 1] = true, form end
  end
  return list
end

generate.GROUPS = {}
for i, name in ipairs({ "computing", "warp", "memory", "matrix", "warpgroup", "video", "programs" }) do
  local group = require("tests.forms." .. name)
  generate.GROUPS[i], group.forms = group, distinct(group.forms)
end

local FORMS_IN_KERNEL, BLOCK_THREADS, SCRATCH_WORDS = 200, 256, 2048

-- The registers that have this mark in a form, in order of first mention.
local function registers(form, mark)
  if form[mark] then return form[mark] end
  local list, seen = {}, {}
  for id, kind, column in (form.ptx or form.cuda):gmatch("%" .. mark .. "((%w+)_(%d+))") do
    if not seen[id] then
      local bits = operands.bits(kind)
      seen[id], list[#list + 1] = true, { id = id, kind = kind, column = tonumber(column), bits = bits,
        bytes = (bits + 7) // 8, type = bits == 1 and "pred" or "b" .. bits }
    end
  end
  form[mark] = list
  return list
end

function generate.sources(form) return registers(form, "$") end

function generate.results(form) return registers(form, "#") end

-- Turns the marks into the prefixes of registers: d_ for results.
local function named(ptx, source_prefix) return (ptx:gsub("%$", source_prefix):gsub("#", "d_")) end
generate.named = named

-- Ways to run a form that only computes, all of which must give the same answer. In the masked ones,
-- a_ registers hold the operands in the lanes where `half` is true and b_ registers in the rest, so
-- an instruction that ignores its mask gives a wrong answer.
local STYLES = {}

function STYLES.plain(form) return named(form.ptx, "a_") end

STYLES.uniform = STYLES.plain

function STYLES.predicated(form)
  return named(form.ptx, "a_"):gsub("[^;]+;", "@half %0") .. named(form.ptx, "b_"):gsub("[^;]+;", "@!half %0")
end

function STYLES.divergent(form)
  return ("@half bra FIRST; %s bra JOIN; FIRST: %s JOIN:"):format(named(form.ptx, "b_"), named(form.ptx, "a_"))
end

STYLES["in place"] = function(form)
  local result = generate.results(form)[1]
  for _, source in ipairs(generate.sources(form)) do
    if source.bits == result.bits and source.bits ~= 8 and form.ptx:find("^[^;]*%$" .. source.id) then
      local ptx = form.ptx:gsub("%$" .. source.id, "#" .. result.id, 1)
      return named(("mov.%s #%s, $%s; %s"):format(result.type, result.id, source.id, ptx), "a_")
    end
  end
  return STYLES.plain(form)
end

generate.STYLES = { "plain", "in place", "predicated", "divergent", "uniform" }

-- In the uniform style, all the lanes of a warp take the same row, and only one row in this many is run.
generate.UNIFORM_STEP = 27

-- Statements that declare a source and load it from the address in the register `from`.
function generate.load(source, prefix, from, offset_bytes)
  local name, address = prefix .. source.id, ("[%s+%d]"):format(from, offset_bytes)
  local load = source.bits == 1 and ("ld.b32 word, %s; setp.ne.b32 %s, word, 0;"):format(address, name)
    or ("ld.%s %s, %s;"):format(source.type, name, address)
  return (".reg .%s %s; %s"):format(source.type, name, load)
end

local function asm(ptx, inputs) return ('asm volatile("%s" :: %s : "memory");'):format(ptx, inputs or "") end

-- `offsets` gives each source's place in the input, in bytes, and `at` that of the answer in the output.
local function statement(form, style, offsets, at, count)
  local declarations, stores, places = {}, {}, {}
  for i, result in ipairs(generate.results(form)) do
    local address = ("[out%d+%d]"):format(result.bytes, at)
    declarations[i] = (".reg .%s d_%s;"):format(result.type, result.id)
    stores[i] = result.bits == 1 and ("selp.b32 word, 1, 0, d_%s; @stores st.b8 %s, word;"):format(result.id, address)
      or ("@stores st.%s %s, d_%s;"):format(result.type, address, result.id)
    places[result.id] = ("((unsigned long long *)(out + %d))[slot]"):format(at)
    at = at + result.bytes * count
  end
  if form.ptx then
    return asm(("{ %s %s %s }"):format(table.concat(declarations), STYLES[style](form), table.concat(stores))), at
  end
  return "{" .. form.cuda:gsub("#(%w+_%d+)", places):gsub("%$((%w+)_%d+)", function(id, kind)
    return ("(unsigned %s)in[%d + row]"):format(operands.bits(kind) == 32 and "" or "long long", offsets[id] // 8)
  end) .. "}", at
end

-- `ramp` rises with the row, and passes both the signed and the unsigned limit within some warp.
local KERNEL = [[
%s
__global__ void forms(char *out, const unsigned long long *in, unsigned *scratch) {
  const unsigned slot = %s, row = slot * %d, other = row ^ 21;
  const bool half = %s;
  asm volatile(".reg .b64 from_a, from_b, out1, out2, out4, out8; .reg .b32 row, ramp, word; .reg .pred half, stores;"
               "mov.b64 from_a, %%0; mov.b64 from_b, %%1; mov.b32 row, %%2; mad.lo.u32 ramp, row, 0x1100001, 9;"
               "setp.ne.b32 half, %%3, 0; setp.ne.b32 stores, %%4, 0;"
               "mov.b64 out1, %%5; mov.b64 out2, %%6; mov.b64 out4, %%7; mov.b64 out8, %%8;"
               :: "l"(in + (half ? row : other)), "l"(in + (half ? other : row)), "r"(row), "r"(+half), "r"(+(%s)),
                  "l"(out + slot), "l"(out + 2 * slot), "l"(out + 4 * slot), "l"(out + 8 * slot));
%s
%s
}]]

local columns = {}

-- A source's value in each row, eight bytes apiece.
function generate.column(source, rows)
  local key = source.id .. " " .. rows
  if not columns[key] then
    local words = {}
    for row = 0, rows - 1 do words[row + 1] = ("<j"):pack(operands.value(source.kind, source.column, row)) end
    columns[key] = table.concat(words)
  end
  return columns[key]
end

-- Returns a kernel's source, its input, and where each answer ends in its output.
function generate.kernel(group, forms, style, rows, count)
  local is_masked, is_uniform = style == "predicated" or style == "divergent", style == "uniform"
  local input, offsets, loads, statements, ends = {}, {}, {}, {}, { [0] = 0 }
  for i, form in ipairs(forms) do
    for _, source in ipairs(generate.sources(form)) do
      if not offsets[source.id] then
        offsets[source.id], input[#input + 1] = 8 * rows * #input, generate.column(source, rows)
        loads[#loads + 1] = asm(generate.load(source, "a_", "from_a", offsets[source.id])
          .. (is_masked and generate.load(source, "b_", "from_b", offsets[source.id]) or ""))
      end
    end
    statements[i], ends[i] = statement(form, style, offsets, ends[i - 1], count)
  end
  local source = KERNEL:format(group.declarations or "",
    is_uniform and "blockIdx.x" or "blockIdx.x * blockDim.x + threadIdx.x", is_uniform and generate.UNIFORM_STEP or 1,
    is_masked and "row * 0x9e3779b1 >> 29 < row / 32 % 9" or "true", is_uniform and "threadIdx.x == slot % 32" or "true",
    group.prologue or "", table.concat(loads, "\n") .. "\n" .. table.concat(statements, "\n"))
  return source, table.concat(input) .. ("\0"):rep(8), ends
end

-- The first lines of what was wrong with a launch, if anything. Dividing by zero is a finding, and
-- has a result all the same.
local function complaint(ok, report)
  if ok then return nil end
  if not report.findings then return report:match("the simulator .-:") or report end
  for _, finding in ipairs(report.findings) do
    if finding.severity == "error" and finding.kind ~= "division-by-zero" then
      return (tostring(finding):gsub("\n *%d+ | [^\n]*", ""):gsub("\n *", "; "))
    end
  end
end

-- Runs a group, and calls `each(form, answer)`, or `each(form, nil, reason)` for a form that is refused
-- or draws a finding. Options: `check`, `style`, and `rows` for more than the group's.
function generate.run(group, options, each)
  local style, rows = options.style or "plain", options.rows or group.rows
  local blocks = (rows + BLOCK_THREADS - 1) // BLOCK_THREADS
  local count, shape = rows, { blocks, rows // blocks, check = options.check }
  if style == "uniform" then
    count = rows // generate.UNIFORM_STEP // 8 * 8
    shape[1], shape[2] = count, 32
  end

  local function run(first, last)
    local forms = table.move(group.forms, first, last, 1, {})
    local source, input, ends = generate.kernel(group, forms, style, rows, count)
    local out <close> = gpu.array(("\xA5"):rep(ends[#forms]))
    local launch = gpu.kernel(source, { flags = "--fmad=false " .. (group.flags or "") })(shape)
    local reason = complaint(pcall(launch, out, gpu.array(input):view("u64"), gpu.zeros(SCRATCH_WORDS, "u32")))
    if reason and first == last then return each(forms[1], nil, reason) end
    if reason then
      run(first, (first + last) // 2)
      return run((first + last) // 2 + 1, last)
    end
    local bytes = out:bytes()
    for i, form in ipairs(forms) do each(form, bytes:sub(ends[i - 1] + 1, ends[i])) end
  end

  for first = 1, #group.forms, FORMS_IN_KERNEL do run(first, math.min(first + FORMS_IN_KERNEL - 1, #group.forms)) end
end

return generate
