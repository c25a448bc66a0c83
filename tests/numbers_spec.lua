-- NaNs and overflows: where they arise, and when they matter.
local gpu = require("cush")
local verdicts = require("tests.verdicts")

local function floats(body, head)
  return { head = head, body = body, params = "float *y, float *x",
    args = function() return { gpu.zeros(64), gpu.arange(64):astype("f32") } end }
end

describe("a NaN", function()
  it("is named where it first arose, with its operands and its thread", function()
    local finding = verdicts.is("warning nan", floats([[
      float a = x[t] - 5;
      float b = a / a; // HERE
      y[t] = 2 * b + 1;]]))
    assert.same({ 5, { 0, 0 }, 1 }, { finding.thread.x, finding.operands, finding.count })
    assert.matches("computed 0 / 0", finding.message, 1, true)
  end)

  for name, case in pairs({
    ["from a root"] = "y[t] = sqrtf(x[t] - 1); // HERE",
    ["from a logarithm"] = "float v = logf(x[t] - 3); // HERE\ny[t] = v;",
    ["from infinities"] =
      "float m = -INFINITY, v = t ? x[t] : m;\nfloat d = v - m * (t == 0 ? 1 : -1); // HERE\ny[t] = d;",
    ["that decides a branch"] = "float v = acosf(x[t]); // HERE\nif (v > 1) y[t] = 1;",
    ["that goes through a shuffle"] =
      "float v = 0 / x[t]; // HERE\nv = __shfl_xor_sync(~0u, v, 1);\nif (t == 1) y[t] = v;",
    ["that goes through a local array"] = "float a[4];\nfor (int i = 0; i < 4; i++) a[i] = i / x[t]; // HERE\n"
      .. "y[t] = a[t % 4];",
    ["in doubles"] = "double v = fmod(1.0, (double)x[t]); // HERE\ny[t] = v;",
  }) do
    it("is found " .. name, function() verdicts.is("warning nan", floats(case)) end)
  end

  for name, case in pairs({
    ["that is thrown away"] = "float v = x[t] / x[t]; y[t] = t ? v : 0;",
    ["that is tested for"] = "float v = x[t] / x[t]; if (isnan(v)) v = 0; y[t] = v;",
    ["that fmaxf drops"] = "y[t] = fmaxf(x[t] / x[t], 0);",
    ["that is asked for"] = "y[t] = t ? nanf(\"\") : NAN;",
    ["inside a library's function"] =
      "y[t] = powf(-x[t], 2) + erfinvf(1) * (x[t] + 1) + tanhf(x[t] * 100) + normcdff(-x[t]);",
  }) do
    it("is left alone " .. name, function() verdicts.is("nothing", floats(case)) end)
  end

  it("is not blamed on a kernel that was given it", function()
    local case = floats("y[t] = x[t] * 2 + 1;")
    case.args = function() return { gpu.zeros(64), gpu.full(64, 0 / 0) } end
    verdicts.is("nothing", case)
  end)
end)

describe("an overflow", function()
  local HALVES = "#include <cuda_fp16.h>"

  it("of a half is named with its operands", function()
    local finding = verdicts.is("warning overflow", floats([[
      half v = 5 * x[t];
      half square = v * v; // HERE
      y[t] = 1 / (float)square;]], HALVES))
    assert.same({ 52, { 260, 260 }, 12 }, { finding.thread.x, finding.operands, finding.count })
  end)

  it("is found in a conversion, and in pairs", function()
    verdicts.is("warning overflow", floats("((half *)y)[t] = x[t] * 2000; // HERE", HALVES))
    verdicts.is("warning overflow", floats([[
      half2 v = __floats2half2_rn(1, 1000 * x[t]);
      ((half2 *)y)[t] = __hadd2(v, v); // HERE]], HALVES))
  end)

  it("leaves alone an infinity that was asked for, or that a float holds", function()
    verdicts.is("nothing", floats("((half *)y)[t] = t % 2 ? x[t] : -INFINITY;", HALVES))
    verdicts.is("nothing", floats("y[t] = expf(x[t] * 10);"))
  end)

  for name, body in pairs({
    signed = "int stride = x[1] << 26;\nlong long at = t * stride; // HERE\ny[t] = at >> 32;",
    unsigned =
      "unsigned stride = x[1] << 27;\nsize_t at = threadIdx.x * stride; // HERE\nif (t == 63) *(size_t *)y = at;",
    added = "int base = 0x7fffffe0 + x[0];\nlong long at = base + t; // HERE\ny[t] = at >> 32;",
  }) do
    it("of an index is found before it is widened: " .. name, function()
      verdicts.is("warning overflow", { body = body })
    end)
  end

  for name, body in pairs({
    ["a hash"] = "unsigned h = x[t] * 2654435761u; h ^= h >> 15; y[t] = x[h % 64];",
    ["a generator"] = "unsigned s = x[t]; for (int i = 0; i < 4; i++) s = s * 1664525 + 1013904223; y[t] = x[s >> 26];",
    ["a difference that comes back"] = "unsigned i = threadIdx.x - 1; if (i < 63) y[i] = x[i + 1];",
    ["a hash that is widened"] = "unsigned h = x[t] * 0x9e3779b1u; y[t] = x[(unsigned long long)h * 64 >> 32];",
  }) do
    it("is not seen in " .. name, function() verdicts.is("nothing", { body = body }) end)
  end
end)
