// Who reads what in a graph, and which nodes must keep their order.
#pragma once

#include "engine/graph/graph.h"

namespace anygpu {

using NodeList = SmallVector<int, 6>;

struct ResultFacts {
  NodeList readers;
  // Someone may still read it after the graph has run.
  bool escapes = false;
};

struct NodeFacts {
  NodeList predecessors;
  NodeList successors;
  // The predecessors that can never share its kernel.
  NodeList apart;
  std::vector<ResultFacts> results;
};

class Dataflow {
 public:
  explicit Dataflow(Graph& graph);

  // Removes the nodes that nobody needs, and works out the facts and every operand's source. Call
  // it again after changing operands.
  void update();

  Nodes& nodes() const { return nodes_; }
  const NodeFacts& facts(int node) const { return facts_[node]; }
  const ResultFacts& facts(Source source) const {
    return facts_[source.index].results[source.result];
  }
  const std::vector<ValueInfo>& values() const { return values_; }
  // In the order of the graph.
  const NodeList& writers(int value) const { return histories_[value].writers; }
  // Whether a node after `first`, up to and with `last`, writes the value.
  bool is_written(int value, int first, int last) const;

  // The planner's passes count their elementary steps here.
  void count_steps(int64_t steps) const { steps_ += steps; }
  int64_t steps() const { return steps_; }

 private:
  struct Access {
    const View* view;
    Footprint footprint;
    int node;
    int result;  // Negative for a read.
    bool elementwise;
  };
  // The accesses to one value that a later one may have to follow.
  struct History {
    SmallVector<Access, 4> accesses;
    // Holds them all, so that each piece of a long concatenation needs no search.
    Footprint hull;
    NodeList writers;

    void add(const Access& access) {
      accesses.push_back(access);
      hull.include(access.footprint);
    }
  };

  void remove_dead_nodes();
  void order(int before, int after, bool can_fuse);
  Source add_read(int node, const View& view, bool elementwise);
  void add_write(int node, int result);

  Nodes& nodes_;
  const std::vector<ValueInfo>& values_;
  std::vector<NodeFacts> facts_;
  // By value.
  std::vector<History> histories_;
  mutable int64_t steps_ = 0;
};

}  // namespace anygpu
