// A node of a Graph: expressions or a generator, over views of numbered values.
#pragma once

#include <memory>
#include <vector>

#include "base/footprint.h"
#include "ir/function.h"
#include "kernels/reduce.h"

namespace anygpu {

constexpr int kNoValue = -1;
// Distinct values, such as those that a kernel binds.
using ValueList = SmallVector<int, 12>;

struct View {
  int value = kNoValue;
  DType dtype = DType::kInt32;
  Layout layout;

  int64_t first_byte() const { return layout.lowest() * size_of(dtype); }
  int64_t end_byte() const { return layout.limit() * size_of(dtype); }
  Footprint footprint() const { return {layout, size_of(dtype)}; }
  bool is_all_of(uint64_t bytes) const;
};

// Whether both visit the same bytes of a value in the same order. Their layouts are collapsed.
bool same_elements(const View& a, const View& b);
// False only if they certainly share no byte.
bool may_overlap(const View& a, const View& b);

// One result of a node, or of a step in a node.
struct Source {
  int index = -1;
  int result = 0;

  explicit operator bool() const { return index >= 0; }
};

struct Operand {
  enum class Kind : uint8_t {
    kLoad,        // The view's element at the node's position. Its layout is collapsed.
    kCoordinate,  // That element's address itself. The view has no value.
    kScalar,      // A launch argument, as the view's dtype.
    kStep,        // A result of an earlier step of this node, as the view's dtype.
    kTable,       // Read at any address.
  };

  Kind kind;
  View view;
  // For kScalar, the first of its two words among the graph's scalars.
  int word = 0;
  // For kStep, the step. For a read of memory, the node whose one dense result covers the view,
  // while a plan is being made.
  Source source;
  // For a generator's table: the dtype that it asked for, where a cast has been folded in.
  DType wanted = view.dtype;

  bool reads_memory() const { return kind == Kind::kLoad || kind == Kind::kTable; }
};

struct Step {
  // Null in a generator's node.
  std::shared_ptr<const ir::Function> function;
  // Tables and the other operands are numbered apart, each in order.
  std::vector<Operand> operands;
  SmallVector<DType, 4> results;
  // Where the function's arguments start among the graph's scalars.
  int first_word = 0;
};

// Gives its operand unchanged, whose dtype is an unsigned integer.
Step copy_step(Operand source);

struct Node {
  enum class Kind : uint8_t {
    kMap,      // The last step's results go to the outputs.
    kReduce,   // The last step's results are reduced to the outputs.
    kCompute,  // A generator with one dense output, which may take an epilogue.
    kRun,      // A generator that may read its outputs and write any part of them.
  };

  Kind kind = Kind::kMap;
  // How many positions the steps are evaluated at.
  int64_t count = 0;
  std::vector<Step> steps;
  std::vector<View> outputs;
  ReducePlan plan;
  Reducer reducer;
  Generator generator;
  // How far its kernel may reach with int32 indices.
  int64_t narrow_reach = ir::kNarrowReach;
  // Names it in Plan::held.
  int id = 0;
  // The op, for traces and errors. May be null.
  const char* name = nullptr;
  // The ops that were inlined into it, for traces.
  SmallVector<const char*, 2> inlined;
  // What a copy's elements really are. Its views see only unsigned integers.
  std::optional<DType> moved;
  // Consumers must read its result from memory.
  bool pinned = false;
  // A flush has left it on the tape once already.
  bool held_back = false;
  // The planner sets these. A reduction whose pieces may be any rows, as a generator's are.
  bool suits_epilogue = false;
  // A copy of an earlier node, which spares its readers a load.
  bool is_recomputed = false;

  bool is_generator() const { return kind == Kind::kCompute || kind == Kind::kRun; }
  // Of a kernel that is built on it.
  const char* kernel_name() const {
    return is_generator() ? generator.name : kind == Kind::kReduce ? "reduce" : "map";
  }
  // The operand that a map copies unchanged, or null.
  const Operand* copied() const;
  // All that it reads or writes.
  ValueList values() const;
  // Whether this output, of a value of so many bytes, leaves nothing of the old content.
  bool replaces(const View& output, uint64_t bytes) const {
    return kind != Kind::kRun && output.is_all_of(bytes);
  }
  // Gives value `i` the number `values[i]`, and moves the scalars on by `first_word`.
  void renumber(const ValueList& values, int first_word);
  // Covers all that a plan of it depends on, but for the sizes of the values.
  void hash(Hasher& hasher) const;
  // Instructions at one position, with loops guessed at.
  int cost() const;
  bool has_loops() const;
  bool writes(int value) const;
  // In multiply-adds, or the time of as many. It counts memory traffic, and only guesses at loops.
  int64_t work() const;

  template <class F>
  void for_each_read(const F& visit) {
    for (Step& step : steps) {
      for (Operand& operand : step.operands) {
        if (operand.reads_memory()) visit(operand);
      }
    }
  }
  template <class F>
  void for_each_read(const F& visit) const {
    const_cast<Node*>(this)->for_each_read([&](const Operand& operand) { visit(operand); });
  }
};

using Nodes = std::vector<Node>;

}  // namespace anygpu
