// The interpreter's cooperative matrices. The first thread of a subgroup does the work of all.
#pragma once

#include <cstddef>
#include <span>

#include "ir/program.h"

namespace anygpu::ir {

class MatrixInterpreter {
 public:
  explicit MatrixInterpreter(const Program& program);

  // Deals the threads out in turn, which no GPU does, so that no kernel can rely on their order.
  int subgroup_of(int thread) const { return thread % subgroups_; }
  // `memory` and `first` are the array and the word that the instruction names, if any.
  void execute(Id id, int thread, std::span<std::byte> memory = {}, int32_t first = 0);
  // Throws unless the threads of each subgroup have executed the same, with equal operands.
  void check_agreement() const;

 private:
  using Matrix = std::vector<double>;  // By rows.

  Matrix& matrix(int subgroup, Id id);
  void transfer(const Instruction& i, Matrix& matrix, std::span<std::byte> memory,
                int64_t first) const;

  const Program& program_;
  int size_;
  int subgroups_ = 1;
  std::vector<Matrix> matrices_;
  // For each thread, a digest of what it has executed.
  std::vector<Hash> traces_;
};

}  // namespace anygpu::ir
