// The ops of one cluster, over numbered values. The graph pass writes it into the cluster's node.
// It never reaches a user's file, so its format may change with any build.
#pragma once

#include <string>
#include <vector>

#include "base/dtype.h"

namespace anygpu::tf {

// A variable is a value that some members write in place.
struct ClusterProgram {
  static constexpr int kNone = -1;

  struct Member {
    // With its name, op and attributes.
    std::string node_def;
    // Which of the op table's rows for that op, or kNone for a built-in op.
    int row = kNone;
    std::string type_attribute;
    std::vector<int> inputs;
    // Its outputs are consecutive values.
    int first_output = 0;
    std::vector<DType> output_dtypes;
    // Call::share_input() gives a view, and not a copy.
    bool is_view = false;
    // The value in which Call::update_input() works, or kNone for a new one.
    int target = kNone;
  };

  // An output that TensorFlow may give the memory of an input. Members get it as `target`.
  struct Donation {
    int input;
    int output;
    int target;
  };

  int value_count = 0;
  // The values that are the node's inputs, and its outputs.
  std::vector<int> inputs;
  std::vector<int> outputs;
  // Positions among the inputs.
  std::vector<int> variables;
  // The inputs that hold a variable or a constant, as values.
  std::vector<int> weights;
  std::vector<Donation> donations;
  std::vector<Member> members;
};

std::string serialize(const ClusterProgram& program);
// Throws if it is damaged, or comes from another version.
ClusterProgram parse_program(std::string_view bytes);

}  // namespace anygpu::tf
