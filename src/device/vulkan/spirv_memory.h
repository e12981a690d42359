// The part of the SPIR-V emitter that reaches memory: parameters, arrays and barriers.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "base/function_ref.h"
#include "device/vulkan/spirv.h"
#include "device/vulkan/spirv_halves.h"
#include "device/vulkan/spirv_module.h"

namespace anygpu::vulkan {

// One scalar for each lane of a value.
using Lanes = Words;

// The piece of the module's body that holds an instruction's code. The prologue is that of kNone.
constexpr int piece_of(ir::Id instruction) { return instruction + 1; }

class SpirvMemory {
 public:
  // `values` holds the emitter's results so far, by instruction.
  SpirvMemory(SpirvModule& module, const ir::Program& program, const SpirvTarget& target,
              const Addressing& addressing, const std::vector<Lanes>& values, SpirvHalves& halves);

  // A uint32 word that the launch passes.
  SpirvId parameter(int word);
  Lanes load(const ir::Instruction& load);
  void store(const ir::Instruction& store);
  // The vector of words that lies so many words after the start of a matrix.
  SpirvId matrix_pointer(const ir::Instruction& access, int offset);
  void barrier();
  // Stores 1 at the address that starts at this parameter.
  void raise_flag(int word);

 private:
  // What one memory instruction moves.
  struct Unit {
    DType element;
    int width;

    int bytes() const { return size_of(element) * width; }
  };

  struct Binding {
    bool written = false;
    // Whether a barrier must order its accesses among the threads of a group.
    bool coherent = false;
    int first_descriptor = 0;
    SpirvId address = 0;
  };

  // A shared or private array.
  struct Local {
    SpirvId variable = 0;
    int width = 1;
  };

  // An int32, and the instruction from which on it is known.
  struct Term {
    SpirvId id = 0;
    ir::Id home = ir::kNone;
  };

  // An index as `base + offset`.
  struct Sum {
    Term base;
    int64_t offset = 0;
  };

  // An index divided by a power of two.
  struct Place {
    SpirvId quotient;
    SpirvId remainder;
    DType type = DType::kInt32;  // Of the quotient.
  };

  // Accesses a pointer with these memory operands, and returns what it loaded, if anything.
  using Use = FunctionRef<SpirvId(SpirvId pointer, const Words& operands)>;

  void declare_parameters();
  void declare_locals();
  void find_coherent_bindings();
  void decorate_aliasing(SpirvId variable, int binding);

  const ir::ArrayInfo& array_of(const ir::Instruction& access) const;
  Unit unit_of(const ir::Instruction& access) const;
  // How many lanes of the access one unit holds.
  int lanes_per_unit(const ir::Instruction& access, Unit unit) const;
  // Whether the unit is a word that other threads' elements share.
  bool is_partial(const ir::Instruction& access, Unit unit) const;

  Term constant(int64_t value);
  Term hoisted(spv::Op op, Term a, Term b);
  Sum split_constant(ir::Id index, int depth);
  // The index of one lane of an access, in units of `divisor` elements.
  Place place(const ir::Instruction& access, int lane, int divisor);
  Place wide_place(const ir::Instruction& access, int lane, int divisor);

  SpirvId local_pointer(const ir::Instruction& access, Unit unit, int lane);
  SpirvId address_parameter(int word);
  SpirvId physical_pointer_type(SpirvId pointee);
  SpirvId view(int binding, int window, Unit unit);
  SpirvId use_global(int binding, Unit unit, const Place& place, bool loads, Use use);
  SpirvId use_windows(int binding, Unit unit, const Place& place, bool loads, Use use);
  SpirvId use_unit(const ir::Instruction& access, Unit unit, int lane, Use use);
  // Where the lane's element starts within its word, in bits.
  SpirvId bit_position(const ir::Instruction& access, int lane);
  // The word that holds these elements of so many bits, the first in its lowest.
  SpirvId packed(const Lanes& parts, int bits);
  SpirvId load_partial(const ir::Instruction& load, int lane);
  void store_partial(const ir::Instruction& store, int lane);

  SpirvModule& module_;
  const ir::Program& program_;
  const SpirvTarget& target_;
  const Addressing& addressing_;
  const std::vector<Lanes>& values_;
  SpirvHalves& halves_;

  SpirvId pushed_ = 0;
  SpirvId overflow_ = 0;
  std::vector<Binding> bindings_;
  std::vector<Local> locals_;  // By array.
  // A variable, or with addresses a pointer type, by binding, window, element and width.
  std::map<std::tuple<int, int, DType, int>, SpirvId> views_;
  std::map<std::tuple<spv::Op, SpirvId, SpirvId, ir::Id>, SpirvId> hoisted_;
};

}  // namespace anygpu::vulkan
