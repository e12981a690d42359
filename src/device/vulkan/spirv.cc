#include "device/vulkan/spirv.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <numeric>
#include <utility>

#include "base/error.h"
#include "device/vulkan/spirv_floats.h"
#include "device/vulkan/spirv_matrix.h"
#include "device/vulkan/spirv_memory.h"

namespace anygpu::vulkan {
namespace {

using spv::Op;

// The form of an instruction that suits operands of this type.
template <class T>
T by_type(DType type, T for_float, T for_signed, T for_unsigned) {
  if (is_float(type)) return for_float;
  return is_signed_integer(type) ? for_signed : for_unsigned;
}

// GPUs are scalar, so every lane gets its own instructions. Only memory accesses use vectors.
class Emitter {
 public:
  Emitter(const ir::Program& program, const SpirvTarget& target, const Addressing& addressing)
      : program_(program),
        target_(target),
        addressing_(addressing),
        memory_(module_, program, target, addressing, values_, halves_) {}

  std::vector<uint32_t> emit() {
    module_.add_execution_mode(words(spv::ExecutionMode::LocalSize, program_.group_size, 1, 1));
    add_float_controls();
    values_.reserve(program_.code.size());
    for (ir::Id id = 0; id < program_.code.size(); ++id) {
      module_.select_piece(piece_of(id));
      values_.push_back(emit(program_.code[id]));
    }
    if (checks_loops(program_, target_)) check_loops();
    return module_.finish(program_.name);
  }

 private:
  struct Loop {
    SpirvId header, next, merge, counter, step;
    DType type;
  };
  struct Branch {
    SpirvId otherwise;  // Zero once that block has begun.
    SpirvId merge;
  };

  SpirvFloats floats(DType type) { return {module_, type, target_.spoils_estimates}; }

  bool preserves(DType type) const {
    return type == DType::kFloat32 ? target_.preserves_float32 : target_.preserves_float64;
  }

  // Whether it adds the product of two values from shared memory to a running sum. Only those may
  // lose NoContraction: a driver would also reorder the steps that exp() and division depend on.
  bool is_matmul_step(const ir::Instruction& fma) const {
    const auto is_shared = [&](ir::Id id) {
      while (program_.code[id].op == ir::Op::kSplat || program_.code[id].op == ir::Op::kExtract) {
        id = program_.code[id].a;
      }
      const ir::Instruction& source = program_.code[id];
      return source.op == ir::Op::kLoad &&
             program_.arrays[source.immediate].space == ir::Space::kShared;
    };
    ir::Id sum = fma.c;
    while (program_.code[sum].op == ir::Op::kFma) sum = program_.code[sum].c;
    return program_.code[sum].op == ir::Op::kRead && is_shared(fma.a) && is_shared(fma.b);
  }

  void add_float_controls() {
    using spv::Capability;
    using Mode = spv::ExecutionMode;
    const auto ask = [&](Capability capability, Mode mode, DType type) {
      module_.require(capability, "SPV_KHR_float_controls");
      module_.add_execution_mode(words(mode, 8 * size_of(type)));
    };
    const bool has_halves = target_.controls_float16 &&
                            (program_.uses(ir::Op::kHalfToFloat) ||
                             program_.uses(ir::Op::kFloatToHalf) || program_.uses(ir::Op::kDot2));
    for (const DType type : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
      const bool is_half = type == DType::kFloat16;
      const bool is_used = is_half ? has_halves : program_.uses(type);
      if (is_used && (is_half || preserves(type)))
        ask(Capability::SignedZeroInfNanPreserve, Mode::SignedZeroInfNanPreserve, type);
      // Some devices need one rounding mode for all widths.
      if (has_halves || (is_used && target_.rounds_to_even))
        ask(Capability::RoundingModeRTE, Mode::RoundingModeRTE, type);
      if (has_halves && (is_half || (type == DType::kFloat64 && target_.couples_subnormals)))
        ask(Capability::DenormPreserve, Mode::DenormPreserve, type);
    }
  }

  // Vulkan does not say which threads form a subgroup, so a kernel that shuffles numbers its own.
  SpirvId local_id() {
    if (program_.subgroup_size == 0) return built_in(spv::BuiltIn::LocalInvocationId);
    module_.require(spv::Capability::GroupNonUniform);
    const SpirvId first = module_.value(
        Op::OpIMul, DType::kUInt32,
        {built_in(spv::BuiltIn::SubgroupId, 1), module_.uint32(program_.subgroup_size)});
    return module_.value(Op::OpIAdd, DType::kUInt32,
                         {first, built_in(spv::BuiltIn::SubgroupLocalInvocationId, 1)});
  }

  SpirvId shuffle(const ir::Instruction& i) {
    module_.require(spv::Capability::GroupNonUniformShuffle);
    const SpirvId scope = module_.uint32(static_cast<uint32_t>(spv::Scope::Subgroup));
    // A fixed pattern is cheaper on a Radeon.
    if (const ir::Instruction& source = program_.code[i.b];
        source.op == ir::Op::kXor && program_.code[source.a].op == ir::Op::kLocalId &&
        program_.code[source.b].op == ir::Op::kConstant) {
      const SpirvId mask = module_.uint32(program_.code[source.b].immediate);
      return module_.value(Op::OpGroupNonUniformShuffleXor, i.type, {scope, values_[i.a][0], mask});
    }
    const SpirvId lane =
        module_.value(Op::OpBitwiseAnd, DType::kUInt32,
                      {values_[i.b][0], module_.uint32(program_.subgroup_size - 1)});
    return module_.value(Op::OpGroupNonUniformShuffle, i.type, {scope, values_[i.a][0], lane});
  }

  // The float16 results of a sum or product of float16 vectors. Empty for any other instruction.
  Lanes packed_arithmetic(const ir::Instruction& i) {
    const bool is_exact = i.op == ir::Op::kAdd || i.op == ir::Op::kSub || i.op == ir::Op::kMul;
    const auto is_half = [&](ir::Id id) { return program_.code[id].op == ir::Op::kHalfToFloat; };
    if (!is_exact || i.lanes < 2 || !is_half(i.a) || !is_half(i.b)) return {};
    const Op op = i.op == ir::Op::kAdd   ? Op::OpFAdd
                  : i.op == ir::Op::kSub ? Op::OpFSub
                                         : Op::OpFMul;
    const Lanes &a = values_[program_.code[i.a].a], &b = values_[program_.code[i.b].a];
    Lanes results;
    for (int lane = 0; lane < i.lanes; lane += 2)
      results.append(halves_.in_pairs(op, a.sub(lane, lane + 2), b.sub(lane, lane + 2)));
    return results;
  }

  Lanes emit(const ir::Instruction& i) {
    if (ir::is_matrix(i.op)) return emit_matrix(module_, memory_, program_, target_, values_, i);
    switch (i.op) {
      case ir::Op::kConstant:
        return Lanes(i.lanes, module_.constant(i.type, i.immediate));
      case ir::Op::kArgument: {
        const int word = addressing_.argument_word(static_cast<int>(i.immediate));
        return Lanes(i.lanes, convert(memory_.parameter(word), DType::kUInt32, i.type));
      }
      case ir::Op::kGroupId:
        return {module_.value(
            Op::OpIAdd, i.type,
            {built_in(spv::BuiltIn::WorkgroupId), memory_.parameter(Addressing::kFirstGroupWord)})};
      case ir::Op::kSubgroupId:
        module_.require(spv::Capability::GroupNonUniform);
        return {convert(built_in(spv::BuiltIn::SubgroupId, 1), DType::kUInt32, i.type)};
      case ir::Op::kLocalId:
        return {convert(local_id(), DType::kUInt32, i.type)};
      case ir::Op::kShuffle:
        return {shuffle(i)};
      case ir::Op::kSplat:
        return Lanes(i.lanes, values_[i.a][0]);
      case ir::Op::kExtract:
        return {values_[i.a][static_cast<int>(i.immediate)]};
      case ir::Op::kInsert: {
        Lanes lanes = values_[i.a];
        lanes[static_cast<int>(i.immediate)] = values_[i.b][0];
        return lanes;
      }
      case ir::Op::kFloatToHalf:
        if (Lanes packed = packed_arithmetic(program_.code[i.a]); !packed.empty()) return packed;
        break;
      case ir::Op::kLoad:
        return memory_.load(i);
      case ir::Op::kLoop:
        return {begin_loop(i.type, values_[i.a][0], values_[i.b][0], values_[i.c][0])};
      default:
        break;
    }
    if (emit_statement(i)) return {};
    Lanes lanes;
    for (int lane = 0; lane < i.lanes; ++lane) lanes.push_back(emit_lane(i, lane));
    return lanes;
  }

  // Returns false if the instruction has a result.
  bool emit_statement(const ir::Instruction& i) {
    switch (i.op) {
      case ir::Op::kStore:
        memory_.store(i);
        return true;
      case ir::Op::kWrite:
        for (int lane = 0; lane < i.lanes; ++lane) {
          module_.statement(Op::OpStore, {values_[i.a][lane], values_[i.b][lane]});
        }
        return true;
      case ir::Op::kBreakIf:
        begin_branch(values_[i.a][0]);
        begin_otherwise(loops_.back().merge);
        end_branch();
        return true;
      case ir::Op::kEndLoop:
        end_loop();
        return true;
      case ir::Op::kIf:
        begin_branch(values_[i.a][0]);
        return true;
      case ir::Op::kElse:
        begin_otherwise(branches_.back().merge);
        return true;
      case ir::Op::kEndIf:
        end_branch();
        return true;
      case ir::Op::kBarrier:
        memory_.barrier();
        return true;
      default:
        return false;
    }
  }

  SpirvId emit_lane(const ir::Instruction& i, int lane) {
    if (i.op == ir::Op::kRamp) {
      return module_.value(Op::OpIAdd, i.type, {values_[i.a][0], module_.constant(i.type, lane)});
    }
    Words operands;
    for (const ir::Id operand : {i.a, i.b, i.c}) {
      if (operand != ir::kNone) operands.push_back(values_[operand][lane]);
    }
    invariant(!operands.empty(), "the kernel {} is not finished", program_.name);
    const DType from = program_.code[i.a].type;
    const bool logical = from == DType::kBool;
    const auto plain = [&](Op op) { return module_.value(op, i.type, operands); };
    const auto arithmetic = [&](Op for_float, Op for_integer) {
      return is_float(i.type) ? module_.exact(plain(for_float)) : plain(for_integer);
    };
    const auto glsl = [&](GLSLstd450 function) {
      operands.insert(0, function);
      return module_.glsl(i.type, operands);
    };
    const auto rounded = [&](GLSLstd450 function) {
      const bool by_hand = target_.misrounds_float64 && i.type == DType::kFloat64;
      return by_hand ? floats(i.type).rounded(function, operands[0]) : glsl(function);
    };
    switch (i.op) {
      case ir::Op::kAdd:
        return arithmetic(Op::OpFAdd, Op::OpIAdd);
      case ir::Op::kSub:
        return arithmetic(Op::OpFSub, Op::OpISub);
      case ir::Op::kMul:
        return arithmetic(Op::OpFMul, Op::OpIMul);
      case ir::Op::kDiv:
        if (is_float(i.type) && target_.refines_floats) {
          return floats(i.type).divide(operands[0], operands[1]);
        }
        return arithmetic(Op::OpFDiv, is_unsigned(i.type) ? Op::OpUDiv : Op::OpSDiv);
      case ir::Op::kMin:
        return glsl(by_type(from, GLSLstd450FMin, GLSLstd450SMin, GLSLstd450UMin));
      case ir::Op::kMax:
        return glsl(by_type(from, GLSLstd450FMax, GLSLstd450SMax, GLSLstd450UMax));
      case ir::Op::kNeg:
        return arithmetic(Op::OpFNegate, Op::OpSNegate);
      case ir::Op::kAbs:
        return target_.refines_floats ? floats(i.type).abs(operands[0]) : glsl(GLSLstd450FAbs);
      case ir::Op::kFma:
        if (target_.splits_fma && is_matmul_step(i)) return glsl(GLSLstd450Fma);
        return module_.exact(glsl(GLSLstd450Fma));
      case ir::Op::kSqrt:
        if (target_.refines_floats) return floats(i.type).sqrt(operands[0]);
        return module_.exact(glsl(GLSLstd450Sqrt));
      case ir::Op::kFloor:
        return rounded(GLSLstd450Floor);
      case ir::Op::kCeil:
        return rounded(GLSLstd450Ceil);
      case ir::Op::kTrunc:
        return rounded(GLSLstd450Trunc);
      case ir::Op::kRoundEven:
        return rounded(GLSLstd450RoundEven);
      case ir::Op::kExp2:
        return module_.exact(glsl(GLSLstd450Exp2));
      case ir::Op::kHalfToFloat:
        return halves_.to_float(operands[0]);
      case ir::Op::kFloatToHalf:
        return halves_.from_float(operands[0]);
      case ir::Op::kDot2:
        return halves_.dot2(operands[0], operands[1], operands[2]);
      case ir::Op::kMulHigh:
        return module_.value(
            Op::OpCompositeExtract, i.type,
            {module_.value(Op::OpUMulExtended, module_.pair_type(i.type), operands), 1});
      case ir::Op::kShiftLeft:
        return plain(Op::OpShiftLeftLogical);
      case ir::Op::kShiftRight:
        return plain(is_unsigned(i.type) ? Op::OpShiftRightLogical : Op::OpShiftRightArithmetic);
      case ir::Op::kAnd:
        return plain(logical ? Op::OpLogicalAnd : Op::OpBitwiseAnd);
      case ir::Op::kOr:
        return plain(logical ? Op::OpLogicalOr : Op::OpBitwiseOr);
      case ir::Op::kXor:
        return plain(logical ? Op::OpLogicalNotEqual : Op::OpBitwiseXor);
      case ir::Op::kEqual:
        return plain(is_float(from) ? Op::OpFOrdEqual : Op::OpIEqual);
      case ir::Op::kNotEqual:
        if (is_float(from) && i.a == i.b && !preserves(from))
          return floats(from).is_nan(operands[0]);
        return plain(is_float(from) ? Op::OpFUnordNotEqual : Op::OpINotEqual);
      case ir::Op::kLess:
        return plain(by_type(from, Op::OpFOrdLessThan, Op::OpSLessThan, Op::OpULessThan));
      case ir::Op::kLessEqual:
        return plain(
            by_type(from, Op::OpFOrdLessThanEqual, Op::OpSLessThanEqual, Op::OpULessThanEqual));
      case ir::Op::kSelect:
        return plain(Op::OpSelect);
      case ir::Op::kConvert:
        return convert(operands[0], from, i.type);
      case ir::Op::kBitcast:
        return from == i.type ? operands[0] : plain(Op::OpBitcast);
      case ir::Op::kVariable:
        return new_variable(i.type, operands[0]);
      case ir::Op::kRead:
        return plain(Op::OpLoad);
      default:
        fail(Code::kInternal, "SPIR-V has no form of instruction {}", static_cast<int>(i.op));
    }
  }

  SpirvId convert(SpirvId x, DType from, DType to) {
    if (from == to) return x;
    if (is_float(from)) {
      // Exact, or Mesa drops a conversion that is undone at once.
      if (is_float(to)) return module_.exact(module_.value(Op::OpFConvert, to, {x}));
      return module_.value(is_unsigned(to) ? Op::OpConvertFToU : Op::OpConvertFToS, to, {x});
    }
    if (is_float(to)) {
      return module_.value(is_unsigned(from) ? Op::OpConvertUToF : Op::OpConvertSToF, to, {x});
    }
    if (size_of(from) == size_of(to)) return module_.value(Op::OpBitcast, to, {x});
    if (!is_unsigned(from)) return module_.value(Op::OpSConvert, to, {x});
    const DType resized = unsigned_of_size(size_of(to));
    return convert(module_.value(Op::OpUConvert, resized, {x}), resized, to);
  }

  // Its x component.
  SpirvId built_in(spv::BuiltIn which, int width = 3) {
    const SpirvId type = module_.type(DType::kUInt32, width);
    SpirvId& variable = built_ins_[which];
    if (variable == 0) {
      variable = module_.variable(spv::StorageClass::Input, type);
      module_.decorate(variable, words(spv::Decoration::BuiltIn, which));
    }
    const SpirvId whole = module_.value(Op::OpLoad, type, {variable});
    return width == 1 ? whole : module_.value(Op::OpCompositeExtract, DType::kUInt32, {whole, 0});
  }

  SpirvId new_variable(DType type, SpirvId initial) {
    const SpirvId variable = module_.variable(spv::StorageClass::Function, module_.type(type));
    module_.statement(Op::OpStore, {variable, initial});
    return variable;
  }

  // The shape that GLSL compilers give a for loop, which every driver can count and unroll.
  SpirvId begin_loop(DType type, SpirvId begin, SpirvId end, SpirvId step) {
    const Loop loop{.header = module_.new_id(),
                    .next = module_.new_id(),
                    .merge = module_.new_id(),
                    .counter = new_variable(type, begin),
                    .step = step,
                    .type = type};
    const SpirvId test = module_.new_id(), body = module_.new_id();
    module_.branch(loop.header);
    module_.label(loop.header);
    module_.statement(Op::OpLoopMerge,
                      words(loop.merge, loop.next, spv::LoopControlMask::MaskNone));
    module_.branch(test);
    module_.label(test);
    const SpirvId count = module_.value(Op::OpLoad, type, {loop.counter});
    const SpirvId more = module_.value(Op::OpSLessThan, DType::kBool, {count, end});
    module_.statement(Op::OpBranchConditional, {more, body, loop.merge});
    module_.label(body);
    loops_.push_back(loop);
    return count;
  }

  void end_loop() {
    const Loop loop = loops_.back();
    loops_.pop_back();
    module_.branch(loop.next);
    module_.label(loop.next);
    const SpirvId count = module_.value(Op::OpLoad, loop.type, {loop.counter});
    module_.statement(Op::OpStore,
                      {loop.counter, module_.value(Op::OpIAdd, loop.type, {count, loop.step})});
    module_.branch(loop.header);
    module_.label(loop.merge);
  }

  // Once the driver has begun to cut loops short, it cuts this one too. Its length is a parameter,
  // so that it cannot be unrolled.
  void check_loops() {
    const int word = addressing_.argument_word(program_.argument_count);
    const SpirvId end = convert(memory_.parameter(word + 2), DType::kUInt32, DType::kInt32);
    begin_loop(DType::kInt32, module_.int32(0), end, module_.int32(1));
    const SpirvId counter = loops_.back().counter;
    end_loop();
    const SpirvId count = module_.value(Op::OpLoad, DType::kInt32, {counter});
    begin_branch(module_.value(Op::OpSLessThan, DType::kBool, {count, end}));
    memory_.raise_flag(word);
    end_branch();
  }

  void begin_branch(SpirvId condition) {
    const SpirvId then = module_.new_id();
    const Branch branch{.otherwise = module_.new_id(), .merge = module_.new_id()};
    module_.statement(Op::OpSelectionMerge,
                      words(branch.merge, spv::SelectionControlMask::MaskNone));
    module_.statement(Op::OpBranchConditional, {condition, then, branch.otherwise});
    module_.label(then);
    branches_.push_back(branch);
  }

  // Ends the first arm with a jump to `exit`.
  void begin_otherwise(SpirvId exit) {
    module_.branch(exit);
    module_.label(std::exchange(branches_.back().otherwise, 0));
  }

  void end_branch() {
    const SpirvId merge = branches_.back().merge;
    if (branches_.back().otherwise != 0) begin_otherwise(merge);
    branches_.pop_back();
    module_.branch(merge);
    module_.label(merge);
  }

  const ir::Program& program_;
  const SpirvTarget& target_;
  const Addressing& addressing_;
  SpirvModule module_;
  std::vector<Lanes> values_;
  SpirvHalves halves_{module_};
  SpirvMemory memory_;
  std::map<spv::BuiltIn, SpirvId> built_ins_;
  std::vector<Loop> loops_;
  std::vector<Branch> branches_;
};

}  // namespace

Addressing Addressing::plain(const ir::Program& program) {
  Addressing addressing;
  addressing.descriptors.resize(program.binding_count, 0);
  for (const ir::ArrayInfo& array : program.arrays) {
    if (array.space != ir::Space::kGlobal || !(array.read || array.written)) continue;
    addressing.descriptors[array.binding_or_length] = 1;
  }
  return addressing;
}

int Addressing::descriptor_count() const {
  return std::accumulate(descriptors.begin(), descriptors.end(), 0);
}

bool checks_loops(const ir::Program& program, const SpirvTarget& target) {
  return target.cuts_loops_short &&
         std::any_of(program.code.begin(), program.code.end(),
                     [](const ir::Instruction& i) { return i.op == ir::Op::kLoop; });
}

int parameter_count(const ir::Program& program, const SpirvTarget& target,
                    const Addressing& addressing) {
  return addressing.argument_word(program.argument_count) +
         (checks_loops(program, target) ? kLoopCheckWords : 0);
}

std::vector<uint32_t> emit_spirv(const ir::Program& program, const SpirvTarget& target,
                                 const Addressing& addressing) {
  return Emitter(program, target, addressing).emit();
}

}  // namespace anygpu::vulkan
