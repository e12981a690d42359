// One group of nodes, described without ids or order of arrival, so that equal work has equal keys.
#pragma once

#include "engine/plan/dataflow.h"

namespace anygpu {

// Points into the nodes, which must outlive it.
class Fusion {
 public:
  struct Input {
    // kStep stands for any result computed in this kernel.
    Operand::Kind kind;
    DType dtype;
    const Operand* operand = nullptr;
    // The binding of a load or table, or the first argument word of a scalar.
    int place = 0;
    Source term;
  };

  // A step of a node, or the reduction or generator that ends one.
  struct Term {
    const Node* node = nullptr;
    const ir::Function* function = nullptr;
    SmallVector<Input, 3> inputs;
    SmallVector<DType, 4> results;
    // Of the function's arguments: among the graph's scalars, and among the kernel's.
    int graph_word = 0;
    int first_word = 0;
    // It has one value for each result of the reductions, not for each of their elements.
    bool per_row = false;
    // How many passes of reductions must be complete before its value exists.
    int passes = 0;

    bool is_reduction() const { return !function && node->kind == Node::Kind::kReduce; }
  };

  struct Store {
    Source term;
    const View* view;
    int binding = 0;
  };

  Fusion(const Dataflow& flow, const NodeList& members);
  // A node on its own, with every result stored.
  explicit Fusion(const Node& node);

  // The generator if there is one, or else a reduction, or else any member.
  const Node& anchor() const { return *anchor_; }
  // Each comes after those that it uses.
  const std::vector<Term>& terms() const { return terms_; }
  const SmallVector<Store, 4>& stores() const { return stores_; }
  const ValueList& bindings() const { return bindings_; }
  // Which of the graph's scalars its first arguments are. The key leaves out these and the
  // bindings.
  const SmallVector<int, 12>& words() const { return words_; }
  const Hash& key() const { return key_; }

 private:
  // Adds the node's terms, and returns the last.
  int add_terms(const Node& node, FunctionRef<Source(const Operand&)> find_source);
  void normalize();
  int place_term(int term, const std::vector<Term>& arrived, std::vector<int>& placed);
  int bind(int value);
  void compute_key();

  const Node* anchor_ = nullptr;
  std::vector<Term> terms_;
  SmallVector<Store, 4> stores_;
  ValueList bindings_;
  SmallVector<int, 12> words_;
  Hash key_;
};

}  // namespace anygpu
