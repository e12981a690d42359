#include "device/opencl/emitter.h"

#include <set>

#include "base/error.h"
#include "device/device.h"
#include "device/generations.h"

namespace anygpu::opencl {
namespace {

using ir::ArrayInfo;
using ir::Id;
using ir::Instruction;
using ir::Op;
using ir::Space;

// A vector of bools is a mask: an int with all bits set in each true lane.
std::string type_name(DType type, int lanes = 1) {
  constexpr const char* kIntegers[] = {"int", "char", "uchar", "short", "ushort",
                                       "int", "uint", "long",  "ulong"};
  if (type == DType::kBool && lanes == 1) return "bool";
  const char* scalar = !is_float(type)           ? kIntegers[static_cast<int>(type)]
                       : type == DType::kFloat64 ? "double"
                                                 : "float";
  return lanes == 1 ? scalar : text("{}{}", scalar, lanes);
}

std::string type_name(const Instruction& i) { return type_name(i.type, i.lanes); }

const char* space_name(Space space) {
  constexpr const char* kNames[] = {"global", "local", "private"};
  return kNames[static_cast<int>(space)];
}

std::string name(Id id) { return text("v{}", id); }

std::string as_lane(DType type, Id scalar) {
  return type == DType::kBool ? text("-(int)v{}", scalar) : name(scalar);
}

// Floats go by their bits, since a literal would depend on the driver's parser.
std::string constant(const Instruction& i) {
  if (i.type == DType::kBool) return text("({})({})", type_name(i), i.immediate != 0 ? -1 : 0);
  return text("({})(as_{}({:#x}{}))", type_name(i), type_name(i.type), i.immediate,
              size_of(i.type) == 8 ? "ul" : "u");
}

std::string lane_numbers(int lanes) {
  std::string list = "0";
  for (int lane = 1; lane < lanes; ++lane) list += text(", {}", lane);
  return list;
}

bool is_access(const Instruction& i) { return i.op == Op::kLoad || i.op == Op::kStore; }

// A global fence waits for the loads in flight, which would undo a prefetch. It is needed only if
// a global store can run before a barrier: earlier in the code, or in the same loop.
bool needs_global_fence(const ir::Program& program) {
  int open_loops = 0;
  bool stored = false, barrier_in_loop = false;
  for (const Instruction& i : program.code) {
    if (i.op == Op::kLoop) ++open_loops;
    if (i.op == Op::kEndLoop && --open_loops == 0) barrier_in_loop = false;
    if (i.op == Op::kBarrier) barrier_in_loop = open_loops > 0;
    if (i.op == Op::kStore && program.arrays[i.immediate].space == Space::kGlobal) stored = true;
    if (stored && (i.op == Op::kBarrier || barrier_in_loop)) return true;
  }
  // A load before the barrier must also not see another thread's store after it.
  return std::any_of(program.arrays.begin(), program.arrays.end(), [&](const ArrayInfo& array) {
    return array.space == Space::kGlobal && array.read &&
           program.writes_binding(array.binding_or_length);
  });
}

class Emitter {
 public:
  Emitter(const ir::Program& program, Dialect dialect)
      : program_(program),
        for_cpu_(dialect == Dialect::kClangCpu),
        refines_(dialect == Dialect::kRefined),
        global_fence_(needs_global_fence(program)) {}

  std::string emit() {
    for (size_t array = 0; array < program_.arrays.size(); ++array) declare_array(array);
    for (Id id = 0; id < program_.code.size(); ++id) statement(id);

    std::string source = "#pragma OPENCL FP_CONTRACT OFF\n";
    if (program_.uses(DType::kFloat64)) source += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    for (const std::string& definition : definitions_) source += definition;
    return text("{}{} {{\n{}}}\n", source, signature(), body_);
  }

 private:
  template <class... Args>
  void line(std::string_view pattern, const Args&... arguments) {
    body_.append(size_t{2} * depth_, ' ').append(text(pattern, arguments...)).push_back('\n');
  }

  std::string signature() const {
    std::string words = "first_group", buffers;
    const bool has_barrier = std::any_of(program_.code.begin(), program_.code.end(),
                                         [](const auto& i) { return i.op == Op::kBarrier; });
    for (int binding = 0; binding < program_.binding_count; ++binding) {
      const bool written = program_.writes_binding(binding);
      // With `restrict`, a compiler may assume that other threads store nothing across a barrier.
      buffers += text("global {}uchar* {}buffer{}, ", written ? "" : "const ",
                      written && has_barrier ? "" : "restrict ", binding);
      words += text(", offset{}", binding);
    }
    for (int word = 0; word < program_.argument_count; ++word) words += text(", word{}", word);
    return text(
        "typedef struct {{ uint {}; }} Arguments;\n"
        "kernel\n#ifndef ANY_GROUP_SIZE\n__attribute__((reqd_work_group_size({}, 1, 1)))\n#endif\n"
        "void anygpu_{}({}const Arguments arguments)",
        words, program_.group_size, program_.name, buffers);
  }

  void declare_array(size_t id) {
    const ArrayInfo& array = program_.arrays[id];
    if (!array.read && !array.written) return;
    const std::string element = type_name(array.element);
    if (array.space == Space::kGlobal) {
      return line("{0} a{1} = ({0})(buffer{2} + (size_t)arguments.offset{2} * {3});",
                  pointer_to(element, array), id, array.binding_or_length, kRegionAlignment);
    }
    int alignment = 1;
    for (const Instruction& i : program_.code) {
      if (is_access(i) && i.immediate == id) alignment = std::max<int>(alignment, i.alignment);
    }
    line("{} {} a{}[{}] __attribute__((aligned({})));", space_name(array.space), element, id,
         array.binding_or_length, alignment * size_of(array.element));
  }

  void statement(Id id) {
    const Instruction& i = program_.code[id];
    switch (i.op) {
      case Op::kStore:
        return store(i);
      case Op::kWrite:
        return line("v{} = v{};", i.a, i.b);
      case Op::kInsert:
        return line("{0} v{1} = v{2}; v{1}.s{3:x} = {4};", type_name(i), id, i.a, i.immediate,
                    as_lane(i.type, i.b));
      case Op::kLoop:
        // A kernel for one thread has its own vectors and unrolling. Clang's only take time.
        if (for_cpu_ && program_.group_size == 1) {
          line("#pragma clang loop vectorize(disable) unroll(disable)");
        }
        line("for ({4} v{0} = v{1}; v{0} < v{2}; v{0} += v{3}) {{", id, i.a, i.b, i.c,
             type_name(i));
        ++depth_;
        return;
      case Op::kBreakIf:
        return line("if (v{}) break;", i.a);
      case Op::kIf:
        line("if (v{}) {{", i.a);
        ++depth_;
        return;
      case Op::kElse:
        --depth_;
        line("}} else {{");
        ++depth_;
        return;
      case Op::kEndLoop:
      case Op::kEndIf:
        --depth_;
        return line("}}");
      case Op::kBarrier:
        return line("barrier(CLK_LOCAL_MEM_FENCE{});",
                    global_fence_ ? " | CLK_GLOBAL_MEM_FENCE" : "");
      default:
        return line("{} v{} = {};", type_name(i), id, expression(i));
    }
  }

  std::string expression(const Instruction& i) {
    const std::string a = name(i.a), b = name(i.b);
    switch (i.op) {
      case Op::kConstant:
        return constant(i);
      case Op::kArgument:
        return text("as_{}(arguments.word{})", type_name(i), i.immediate);
      case Op::kGroupId:
        return "(int)(arguments.first_group + (uint)get_group_id(1))";
      case Op::kLocalId:
        return program_.group_size == 1 ? "0" : "(int)get_local_id(0)";
      case Op::kAdd:
        return wrapping(i, "+");
      case Op::kSub:
        return wrapping(i, "-");
      case Op::kMul:
        return wrapping(i, "*");
      case Op::kShiftLeft:
        return wrapping(i, "<<");
      case Op::kShiftRight:
        return a + " >> " + b;
      case Op::kDiv:
        return is_refined(i) ? text("{}({}, {})", refined("quotient", i), a, b) : a + " / " + b;
      case Op::kAnd:
        return a + " & " + b;
      case Op::kOr:
        return a + " | " + b;
      case Op::kXor:
        return a + " ^ " + b;
      case Op::kMin:
        return extremum(i, "min", "<");
      case Op::kMax:
        return extremum(i, "max", ">");
      case Op::kNeg:
        return "-" + a;
      case Op::kAbs:
        return unary(i, "fabs", "abs");
      case Op::kFloor:
        return unary(i, "floor", "floor");
      case Op::kCeil:
        return unary(i, "ceil", "ceil");
      case Op::kTrunc:
        return unary(i, "trunc", "trunc");
      case Op::kRoundEven:
        return unary(i, "rint", "roundeven");
      case Op::kExp2:
        return text("exp2({})", a);
      case Op::kHalfToFloat:
      case Op::kFloatToHalf:
        return text("{}({})", half_conversion(i), a);
      case Op::kSqrt:
        return text("{}({})", is_refined(i) ? refined("root", i) : "sqrt", a);
      case Op::kFma:
        return text("{}({}, {}, v{})", multiply_add(i), a, b, i.c);
      case Op::kMulHigh:
        return multiply_high(i);
      case Op::kEqual:
        return comparison(i, "==");
      case Op::kNotEqual:
        return comparison(i, "!=");
      case Op::kLess:
        return comparison(i, "<");
      case Op::kLessEqual:
        return comparison(i, "<=");
      case Op::kSelect:
        return text("{} ? {} : v{}", is_wide_vector(i) ? convert(a, DType::kInt64, i.lanes) : a, b,
                    i.c);
      case Op::kConvert:
        return convert(a, i.type, i.lanes);
      case Op::kBitcast:
        return text("as_{}({})", type_name(i), a);
      case Op::kSplat:
        return text("({})({})", type_name(i), as_lane(i.type, i.a));
      case Op::kRamp:
        return text("as_{0}((u{0})(as_u{1}({2})) + (u{0})({3}))", type_name(i), type_name(i.type),
                    a, lane_numbers(i.lanes));
      case Op::kExtract:
        return text("{}.s{:x}", a, i.immediate);
      case Op::kLoad:
        return load(i);
      case Op::kVariable:
      case Op::kRead:
        return a;
      default:
        fail(Code::kInternal, "operation {} has no OpenCL form", static_cast<int>(i.op));
    }
  }

  // Masks for these have 64-bit lanes.
  static bool is_wide_vector(const Instruction& i) { return i.lanes > 1 && size_of(i.type) == 8; }

  // Signed overflow is undefined in OpenCL C, so the arithmetic is done unsigned.
  static std::string wrapping(const Instruction& i, const char* symbol) {
    if (!is_signed_integer(i.type)) return text("v{} {} v{}", i.a, symbol, i.b);
    return text("as_{0}(as_u{0}(v{1}) {2} as_u{0}(v{3}))", type_name(i), i.a, symbol, i.b);
  }

  std::string convert(const std::string& value, DType type, int lanes) const {
    const std::string target = type_name(type, lanes);
    if (lanes == 1) return text("({})({})", target, value);
    if (for_cpu_) return text("__builtin_convertvector({}, {})", value, target);
    return text("convert_{}({})", target, value);
  }

  std::string comparison(const Instruction& i, const char* symbol) const {
    const std::string result = text("v{} {} v{}", i.a, symbol, i.b);
    return is_wide_vector(program_.code[i.a]) ? convert(result, DType::kInt32, i.lanes) : result;
  }

  std::string extremum(const Instruction& i, const char* function, const char* symbol) const {
    if (for_cpu_) return text("v{0} {1} v{2} ? v{0} : v{2}", i.a, symbol, i.b);
    return text("{}{}(v{}, v{})", is_float(i.type) ? "f" : "", function, i.a, i.b);
  }

  std::string unary(const Instruction& i, const char* function, const char* clang_name) {
    if (!for_cpu_) return text("{}(v{})", function, i.a);
    definitions_.insert(
        text("#if __has_builtin(__builtin_elementwise_{1})\n"
             "#define vector_{0} __builtin_elementwise_{1}\n"
             "#else\n#define vector_{0} {0}\n#endif\n",
             function, clang_name));
    return text("vector_{}(v{})", function, i.a);
  }

  bool is_refined(const Instruction& i) const { return refines_ && i.type == DType::kFloat32; }

  // The name of the function to call. The comparisons fail with zeros, infinities and NaN, and
  // where the residual would underflow. That is a - x * y, from products of halves, which are
  // exact. fma() would be shorter, but Rusticl imitates it in software on Radeons before RDNA 2.
  std::string refined(const char* function, const Instruction& i) {
    definitions_.insert("#ifndef ESTIMATE\n#define ESTIMATE(lanes, x) (x)\n#endif\n");
    definitions_.insert(
        text("static inline {0} residual_{0}({0} a, {0} x, {0} y) {{\n"
             "  {0} x1 = as_{0}(as_uint{1}(x) & ~0xfffu), x0 = x - x1;\n"
             "  {0} y1 = as_{0}(as_uint{1}(y) & ~0xfffu), y0 = y - y1;\n"
             "  return mad(-x0, y0, mad(-x0, y1, mad(-x1, y0, mad(-x1, y1, a))));\n}}\n"
             "static inline {0} quotient_{0}({0} a, {0} b) {{\n"
             "  {0} rough = ESTIMATE({1}, a / b), rest = residual_{0}(a, rough, b);\n"
             "  return fabs(rest) < fabs(a) && fabs(a) > {2} && fabs(b) > {2}\n"
             "      ? rough + rest / b : rough;\n}}\n"
             "static inline {0} root_{0}({0} x) {{\n"
             "  {0} rough = ESTIMATE({1}, sqrt(x)), rest = residual_{0}(x, rough, rough);\n"
             "  return fabs(rest) < x && x > {2} ? rough + rest / (2 * rough) : rough;\n}}\n",
             type_name(i), i.lanes == 1 ? "" : text("{}", int{i.lanes}), "0x1p-100f"));
    return text("{}_{}", function, type_name(i));
  }

  // The name of the function to call. OpenCL has exact conversions even without cl_khr_fp16, but
  // only as loads and stores. Compilers keep the private variable in a register.
  // get_group_id(0) is always 0, but keeps Rusticl from merging a conversion with its neighbours.
  std::string half_conversion(const Instruction& i) {
    const std::string lanes = i.lanes == 1 ? "" : text("{}", int{i.lanes});
    definitions_.insert(
        text("static inline float{0} half_to_float{0}(uint{0} x) {{\n"
             "  ushort{0} bits = convert_ushort{0}(x);\n"
             "  return vload_half{0}(0, (const private half*)&bits);\n}}\n"
             "static inline uint{0} float_to_half{0}(float{0} x) {{\n"
             "  x = as_float{0}(as_uint{0}(x) | (uint)get_group_id(0));\n"
             "  ushort{0} bits;\n  vstore_half{0}_rte(x, 0, (private half*)&bits);\n"
             "  return convert_uint{0}(bits) | (uint)get_group_id(0);\n}}\n",
             lanes));
    return (i.op == Op::kHalfToFloat ? "half_to_float" : "float_to_half") + lanes;
  }

  // The name of the function to call.
  std::string multiply_add(const Instruction& i) {
    if (for_cpu_) {
      // Clang makes this one instruction where the processor has it, and two where not.
      definitions_.insert(
          text("static inline {0} multiply_add_{0}({0} a, {0} b, {0} c) {{\n"
               "#pragma OPENCL FP_CONTRACT ON\n  return a * b + c;\n}}\n",
               type_name(i)));
      return "multiply_add_" + type_name(i);
    }
    if (i.type == DType::kFloat64) return "fma";
    // Most Radeons before Vega run fma() at a sixteenth of the rate of mad().
    definitions_.insert(
        "#ifdef FP_FAST_FMAF\n#define multiply_add fma\n#else\n#define multiply_add mad\n#endif\n");
    return "multiply_add";
  }

  std::string multiply_high(const Instruction& i) const {
    if (!for_cpu_) return text("mul_hi(v{}, v{})", i.a, i.b);
    const auto wide = [&](Id id) { return convert(name(id), DType::kUInt64, i.lanes); };
    return convert(text("({} * {}) >> 32", wide(i.a), wide(i.b)), DType::kUInt32, i.lanes);
  }

  std::string pointer_to(const std::string& type, const ArrayInfo& array) const {
    const bool is_read_only =
        array.space == Space::kGlobal && !program_.writes_binding(array.binding_or_length);
    return text("{} {}{}*", space_name(array.space), is_read_only ? "const " : "", type);
  }

  // A compiler cannot move a constant out of a sum that may wrap, and into the instruction's
  // offset field. We can: had adding it wrapped, the index would be negative.
  std::string address(const Instruction& access) const {
    const auto is_offset = [&](Id id) {
      return program_.code[id].op == Op::kConstant && program_.code[id].immediate <= INT32_MAX;
    };
    Id index = access.a;
    uint64_t offset = 0;
    while (program_.code[index].op == Op::kAdd) {
      const Instruction& sum = program_.code[index];
      const auto [term, rest] =
          is_offset(sum.a) ? std::pair(sum.a, sum.b) : std::pair(sum.b, sum.a);
      if (!is_offset(term) || offset + program_.code[term].immediate > INT32_MAX) break;
      offset += program_.code[term].immediate;
      index = rest;
    }
    return text("a{} + v{} + {}", access.immediate, index, offset);
  }

  // Whether the kernel writes this array's memory and also sees it as another type.
  bool is_punned(const ArrayInfo& array) const {
    const auto is_other_view = [&](const ArrayInfo& other) {
      return other.space == Space::kGlobal && other.binding_or_length == array.binding_or_length &&
             other.element != array.element;
    };
    return array.space == Space::kGlobal && program_.writes_binding(array.binding_or_length) &&
           std::any_of(program_.arrays.begin(), program_.arrays.end(), is_other_view);
  }

  // What to read or assign. Empty if the access needs vload or vstore.
  std::string place(const Instruction& access) {
    const ArrayInfo& array = program_.arrays[access.immediate];
    std::string type = type_name(array.element, access.lanes);
    const bool is_aligned = access.alignment == access.lanes;
    if (is_punned(array) || (for_cpu_ && !is_aligned)) {
      const int bytes = access.alignment * size_of(array.element);
      definitions_.insert(
          text("typedef {0} __attribute__((may_alias, aligned({1}))) {0}_at{1};\n", type, bytes));
      type += text("_at{}", bytes);
    } else if (!is_aligned) {
      return {};
    }
    return text("*({})({})", pointer_to(type, array), address(access));
  }

  bool is_narrow(const Instruction& access) const {
    return program_.arrays[access.immediate].element != access.type;
  }

  std::string load(const Instruction& i) {
    std::string value = place(i);
    if (value.empty()) value = text("vload{}(0, {})", int{i.lanes}, address(i));
    return is_narrow(i) ? convert(value, i.type, i.lanes) : value;
  }

  void store(const Instruction& i) {
    const DType element = program_.arrays[i.immediate].element;
    const std::string value = is_narrow(i) ? convert(name(i.b), element, i.lanes) : name(i.b);
    const std::string target = place(i);
    if (target.empty()) return line("vstore{}({}, 0, {});", int{i.lanes}, value, address(i));
    line("{} = {};", target, value);
  }

  const ir::Program& program_;
  const bool for_cpu_;
  const bool refines_;
  const bool global_fence_;
  std::set<std::string> definitions_;  // What the body needs at file scope.
  std::string body_;
  int depth_ = 1;
};

}  // namespace

std::string emit_source(const ir::Program& program, Dialect dialect) {
  return Emitter(program, dialect).emit();
}

std::vector<int> register_limits(const ir::Program& program, const DeviceInfo& device) {
  if (device.architecture != Architecture::kNvidia) return {};
  const GpuGeneration& generation = generation_of(device);
  // While one workgroup waits at a barrier, the other computes. Smaller ones fit twice anyway.
  const bool needs_two = program.shared_bytes() > 0 && !program.uses(DType::kFloat64);
  const bool is_half = 2 * program.group_size == generation.threads_to_fill;
  if (!needs_two || !is_half) return {};
  return {generation.registers, generation.registers - 2, generation.registers - 4};
}

}  // namespace anygpu::opencl
