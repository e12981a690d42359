// Walks one thread through a compute shader, and counts what it executes.
//
// Integers are evaluated, so loops take their real number of passes. Floats are not, and memory
// reads as zero, so a loop whose length comes from a tensor is counted wrongly.
#pragma once

#define SPV_ENABLE_UTILITY_CODE
#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <spirv/unified1/spirv.hpp>
#include <string>
#include <utility>
#include <vector>

struct Work {
  double fma = 0;         // Float multiply-adds. A dot2 counts as one.
  double alu = 0;         // Vector instructions, those included.
  double matrix_fma = 0;  // Cooperative multiply-adds of the thread's whole subgroup.
  double shared_bytes = 0;
  double barriers = 0;
  double cycles = 0;  // How long the thread takes alone, if it waits only where it must.
  double accesses = 0;
  double unfinished = 0;
  std::map<uint32_t, double> read, written;  // Bytes, by binding.
  std::map<uint32_t, int64_t> first_read;    // Its address.
};

class Shader {
 public:
  std::string name;
  uint32_t group_size = 1;
  bool uses_subgroups = false, uses_float16 = false, uses_matrices = false;
  std::map<uint32_t, bool> is_uniform_buffer;  // For each binding.

  explicit Shader(std::vector<uint32_t> words) : code_(std::move(words)), start_(code_[3]) {
    facts_.resize(code_[3]);
    for (size_t at = 5; at < code_.size(); at += code_[at] >> 16) declare(at);
  }
  const std::vector<uint32_t>& code() const { return code_; }

  // `spill` is the content of the uniform buffer, if there is one.
  void walk(const std::vector<uint32_t>& pushed, const std::vector<uint32_t>& spill,
            std::array<uint32_t, 3> group, uint32_t thread, Work& work) const {
    std::vector<Value> v = start_;
    int64_t now = 0, block_began = 0;
    uint32_t block = 0, previous_block = 0;
    size_t at = entry_;
    for (int64_t steps = 0; steps < kMostSteps; ++steps) {
      const uint32_t* w = &code_[at];
      const uint32_t op = w[0] & 0xffff, count = w[0] >> 16;
      at += count;
      const auto wait = [&](uint32_t id) { now = std::max(now, v[id].ready); };
      switch (op) {
        case spv::OpReturn:
          work.cycles += static_cast<double>(now);
          return;
        case spv::OpLabel:
          previous_block = std::exchange(block, w[1]);
          block_began = now;
          continue;
        case spv::OpBranch:
          at = facts_[w[1]].place;
          continue;
        case spv::OpBranchConditional:
          wait(w[1]);
          at = facts_[v[w[1]].x[0] ? w[2] : w[3]].place;
          continue;
        case spv::OpSwitch:
          at = facts_[w[2]].place;
          continue;
        case spv::OpPhi:
          for (uint32_t i = 3; i < count; i += 2) {
            if (w[i + 1] == previous_block) v[w[2]] = v[w[i]];
          }
          continue;
        case spv::OpControlBarrier:
          work.barriers += 1;
          block_began = now += kBarrierCycles;
          continue;
        case spv::OpAccessChain:
          v[w[2]] = {.x = {0}, .root = v[w[3]].root};
          for (uint32_t i = 4; i < count; ++i) {
            v[w[2]].x[0] =
                v[w[2]].x[0] * 4 + v[w[i]].x[0];  // Right for arguments, which is enough.
            v[w[2]].varies |= v[w[i]].varies;
            v[w[2]].ready = std::max(v[w[2]].ready, v[w[i]].ready);
          }
          continue;
        case spv::OpLoad: {
          const Value& pointer = v[w[3]];
          const Fact& root = facts_[pointer.root];
          // Compilers move a load to the top of its block.
          const int64_t issued = std::max(block_began, pointer.ready);
          Value result{.varies = pointer.varies};
          if (root.storage == spv::StorageClassFunction) {
            result = v[pointer.root];
          } else if (root.storage == spv::StorageClassPushConstant) {
            if (pointer.x[0] < pushed.size()) result.x[0] = pushed[pointer.x[0]];
          } else if (root.storage == spv::StorageClassUniform) {
            if (pointer.x[0] < spill.size()) result.x[0] = spill[pointer.x[0]];
          } else if (root.storage == spv::StorageClassInput) {
            result = built_in(root.built_in, group, thread);
          } else if (root.storage == spv::StorageClassWorkgroup) {
            work.shared_bytes += facts_[w[1]].bytes;
            result = {.ready = issued + kSharedCycles, .varies = true};
          } else {
            work.read[root.binding] += facts_[w[1]].bytes;
            work.first_read.try_emplace(root.binding, pointer.x[0] * facts_[w[1]].bytes);
            work.accesses += 1;
            result.ready = issued + kMemoryCycles;
          }
          v[w[2]] = result;
          continue;
        }
        case spv::OpStore: {
          const uint32_t target = v[w[1]].root;
          const Fact& root = facts_[target];
          const uint32_t bytes = facts_[facts_[w[2]].type].bytes;
          if (root.storage == spv::StorageClassFunction) {
            (v[target] = v[w[2]]).root = target;
            continue;
          }
          wait(w[2]);
          const bool shared = root.storage == spv::StorageClassWorkgroup;
          (shared ? work.shared_bytes : work.written[root.binding]) += bytes;
          work.accesses += !shared;
          continue;
        }
        case spv::OpBitcast:
        case spv::OpFNegate:
          v[w[2]] = v[w[3]];
          continue;
        case spv::OpCompositeExtract:
          (v[w[2]] = v[w[3]]).x[0] = v[w[3]].x[w[4] % 4];
          continue;
        case kDot2:
          work.alu += 1;
          work.fma += 1;
          now = std::max({now, v[w[3]].ready, v[w[4]].ready, v[w[5]].ready}) + kIssueCycles;
          v[w[2]] = {.ready = now, .varies = true};
          continue;
        case kMatrixLoad:
          work.shared_bytes += kMatrixSide * 2;  // A line of halves.
          continue;
        case kMatrixMulAdd:
          work.matrix_fma += kMatrixSide * kMatrixSide * kMatrixSide;
          now += kMatrixCycles;
          continue;
        default:
          break;
      }
      bool has_result = false, has_type = false;
      spv::HasResultAndType(static_cast<spv::Op>(op), &has_result, &has_type);
      if (!has_type || op == spv::OpVariable) continue;

      const uint32_t first = op == spv::OpExtInst ? 5 : 3;
      Value result;
      for (uint32_t i = first; i < count && w[i] < v.size(); ++i) {
        result.varies |= v[w[i]].varies;
        result.ready = std::max(result.ready, v[w[i]].ready);
        if (op == spv::OpCompositeConstruct && i < 7) result.x[i - 3] = v[w[i]].x[0];
      }
      if (op != spv::OpCompositeConstruct && first < count) {
        const Fact& type = facts_[w[1]];
        const Fact& from = facts_[facts_[w[first]].type];
        if (!type.is_float && !from.is_float) evaluate(op, w, first, from.bytes, v, result);
        if (type.bytes == 4) result.x[0] &= UINT32_MAX;
        // Uniform integers are left to the scalar unit.
        if (result.varies || type.is_float || from.is_float) {
          const int slots = is_slow(op, w) ? 4 : 1;
          work.alu += slots;
          if (op == spv::OpExtInst && w[4] == GLSLstd450Fma) work.fma += type.lanes;
          result.ready = now = std::max(now, result.ready) + slots * kIssueCycles;
        }
      }
      v[w[2]] = result;
    }
    work.unfinished += 1;
  }

 private:
  // Roughly an RDNA card's, with waves of 64 and loads that miss the first two caches.
  static constexpr int64_t kIssueCycles = 2, kSharedCycles = 64, kBarrierCycles = 40,
                           kMemoryCycles = 500, kMatrixCycles = 32;
  static constexpr int64_t kMostSteps = 20'000'000;
  // SPV_KHR_cooperative_matrix, which older headers lack.
  static constexpr uint32_t kMatrixCapability = 6022, kMatrixLoad = 4457, kMatrixMulAdd = 4459,
                            kMatrixSide = 16;

  static constexpr uint32_t kDot2 = 6916;  // Of SPV_VALVE_mixed_float_dot_product.

  struct Value {
    std::array<uint64_t, 4> x{};
    uint32_t root = 0;  // The variable that a pointer leads into.
    int64_t ready = 0;
    bool varies = false;
  };
  struct Fact {
    uint32_t type = 0, bytes = 0, lanes = 1, binding = UINT32_MAX, built_in = 0;
    uint32_t storage = spv::StorageClassStorageBuffer;
    bool is_float = false;
    size_t place = 0;
  };

  void declare(size_t at) {
    const uint32_t* w = &code_[at];
    const uint32_t op = w[0] & 0xffff;
    bool has_result = false, has_type = false;
    spv::HasResultAndType(static_cast<spv::Op>(op), &has_result, &has_type);
    if (has_type) facts_[w[2]].type = w[1];
    uses_subgroups |= op >= spv::OpGroupNonUniformElect && op <= spv::OpGroupNonUniformQuadSwap;
    if (op == spv::OpCapability) uses_matrices |= w[1] == kMatrixCapability;
    if (op == spv::OpName && name.empty()) name = reinterpret_cast<const char*>(w + 2);
    if (op == spv::OpExecutionMode && w[2] == spv::ExecutionModeLocalSize) {
      group_size = w[3] * w[4] * w[5];
    }
    if (op == spv::OpDecorate && w[2] == spv::DecorationBinding) facts_[w[1]].binding = w[3];
    if (op == spv::OpDecorate && w[2] == spv::DecorationBuiltIn) facts_[w[1]].built_in = w[3];
    if (op == spv::OpTypeInt || op == spv::OpTypeFloat) {
      facts_[w[1]].bytes = w[2] / 8;
      facts_[w[1]].is_float = op == spv::OpTypeFloat;
      uses_float16 |= op == spv::OpTypeFloat && w[2] == 16;
    }
    if (op == spv::OpTypeVector) {
      facts_[w[1]] = facts_[w[2]];
      facts_[w[1]].bytes *= facts_[w[1]].lanes = w[3];
    }
    if (op == spv::OpConstantTrue) start_[w[2]].x[0] = 1;
    if (op == spv::OpConstant)
      start_[w[2]].x[0] = w[3] | (w[0] >> 16 > 4 ? uint64_t{w[4]} << 32 : 0);
    if (op == spv::OpVariable) {
      Fact& variable = facts_[start_[w[2]].root = w[2]];
      variable.storage = w[3];
      if (variable.binding != UINT32_MAX) {
        is_uniform_buffer[variable.binding] = w[3] == spv::StorageClassUniform;
      }
    }
    if (op == spv::OpLabel) {
      facts_[w[1]].place = at;
      if (entry_ == 0) entry_ = at;
    }
  }

  Value built_in(uint32_t which, std::array<uint32_t, 3> group, uint32_t thread) const {
    if (which == spv::BuiltInWorkgroupId) return {.x = {group[0], group[1], group[2]}};
    if (which == spv::BuiltInSubgroupId) return {.x = {thread / 32}};
    if (which == spv::BuiltInSubgroupSize) return {.x = {32}};
    if (which == spv::BuiltInSubgroupLocalInvocationId) thread %= 32;
    if (which == spv::BuiltInGlobalInvocationId) thread += group[0] * group_size;
    return {.x = {thread}, .varies = true};
  }

  // These run at a quarter of the rate.
  static bool is_slow(uint32_t op, const uint32_t* w) {
    if (op == spv::OpExtInst) return w[4] >= GLSLstd450Sin && w[4] <= GLSLstd450InverseSqrt;
    return op == spv::OpFDiv || op == spv::OpUMulExtended;
  }

  static void evaluate(uint32_t op, const uint32_t* w, uint32_t first, uint32_t bytes,
                       const std::vector<Value>& v, Value& result) {
    const auto operand = [&](uint32_t i) {
      return first + i < w[0] >> 16 && w[first + i] < v.size() ? v[w[first + i]].x[0] : 0;
    };
    const uint64_t a = operand(0), b = operand(1);
    const int64_t sa = bytes == 4 ? int32_t(a) : int64_t(a),
                  sb = bytes == 4 ? int32_t(b) : int64_t(b);
    uint64_t& r = result.x[0];
    // clang-format off
    switch (op) {
      case spv::OpIAdd: r = a + b; break;
      case spv::OpISub: r = a - b; break;
      case spv::OpIMul: r = a * b; break;
      case spv::OpSNegate: r = -a; break;
      case spv::OpUDiv: r = b ? a / b : 0; break;
      case spv::OpUMod: r = b ? a % b : 0; break;
      case spv::OpSDiv: r = sb > 0 ? sa / sb : 0; break;
      case spv::OpUMulExtended: r = a * b & UINT32_MAX; result.x[1] = a * b >> 32; break;
      case spv::OpShiftLeftLogical: r = a << (b & 63); break;
      case spv::OpShiftRightLogical: r = a >> (b & 63); break;
      case spv::OpShiftRightArithmetic: r = sa >> (b & 63); break;
      case spv::OpBitwiseAnd: case spv::OpLogicalAnd: r = a & b; break;
      case spv::OpBitwiseOr: case spv::OpLogicalOr: r = a | b; break;
      case spv::OpBitwiseXor: case spv::OpLogicalNotEqual: r = a ^ b; break;
      case spv::OpLogicalNot: r = !a; break;
      case spv::OpIEqual: r = a == b; break;
      case spv::OpINotEqual: r = a != b; break;
      case spv::OpSLessThan: r = sa < sb; break;
      case spv::OpULessThan: r = a < b; break;
      case spv::OpSLessThanEqual: r = sa <= sb; break;
      case spv::OpULessThanEqual: r = a <= b; break;
      case spv::OpSelect: r = a ? b : operand(2); break;
      case spv::OpSConvert: r = sa; break;
      case spv::OpUConvert: r = a; break;
      case spv::OpExtInst:
        if (w[4] == GLSLstd450SMin) r = std::min(sa, sb);
        if (w[4] == GLSLstd450SMax) r = std::max(sa, sb);
        if (w[4] == GLSLstd450UMin) r = std::min(a, b);
        if (w[4] == GLSLstd450UMax) r = std::max(a, b);
        break;
      default: break;
    }
    // clang-format on
  }

  std::vector<uint32_t> code_;
  std::vector<Value> start_;
  std::vector<Fact> facts_;
  size_t entry_ = 0;
};
