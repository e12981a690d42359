#include "ir/matrix_interpreter.h"

#include "base/error.h"

namespace anygpu::ir {
namespace {

constexpr int64_t kWordBytes = 4;

}  // namespace

MatrixInterpreter::MatrixInterpreter(const Program& program)
    : program_(program), size_(program.matrices.size) {
  if (!program.matrices.exists()) return;
  invariant(program.group_size % program.matrices.subgroup_size == 0,
            "the group of kernel {} is not whole subgroups", program.name);
  subgroups_ = program.group_size / program.matrices.subgroup_size;
  matrices_.resize(subgroups_ * program.code.size());
  traces_.resize(program.group_size);
}

MatrixInterpreter::Matrix& MatrixInterpreter::matrix(int subgroup, Id id) {
  Matrix& matrix = matrices_[subgroup * program_.code.size() + id];
  matrix.resize(static_cast<size_t>(size_) * size_ *
                (program_.code[id].type == DType::kInt8 ? 2 : 1));
  return matrix;
}

void MatrixInterpreter::execute(Id id, int thread, std::span<std::byte> memory, int32_t first) {
  traces_[thread] = hash_of(traces_[thread], id, first);
  const int subgroup = subgroup_of(thread);
  if (thread != subgroup) return;
  const Instruction& i = program_.code[id];
  if (i.op == Op::kMatrixSums) return matrix(subgroup, id).clear();
  if (i.op != Op::kMatrixAdd) {
    return transfer(i, matrix(subgroup, i.op == Op::kMatrixStore ? i.c : id), memory, first);
  }
  Matrix& sums = matrix(subgroup, i.a);
  const Matrix &left = matrix(subgroup, i.b), &right = matrix(subgroup, i.c);
  const int depth = static_cast<int>(left.size()) / size_;
  for (int row = 0; row < size_; ++row) {
    for (int k = 0; k < depth; ++k) {
      for (int column = 0; column < size_; ++column) {
        double& sum = sums[row * size_ + column];
        sum += left[row * depth + k] * right[k * size_ + column];
        sum = is_float(i.type)
                  ? double{static_cast<float>(sum)}
                  : static_cast<double>(static_cast<int32_t>(static_cast<int64_t>(sum)));
      }
    }
  }
}

void MatrixInterpreter::transfer(const Instruction& i, Matrix& matrix, std::span<std::byte> memory,
                                 int64_t first) const {
  const bool stores = i.op == Op::kMatrixStore;
  const bool lines_are_rows = stores || program_.code[i.c].immediate != 0;
  const int count = static_cast<int>(matrix.size());
  const int columns = i.op == Op::kMatrixLeft ? count / size_ : size_;
  const int length = lines_are_rows ? columns : count / columns, lines = count / length;
  const int64_t bytes = size_of(i.type);
  const int64_t pitch = static_cast<int64_t>(program_.code[i.b].immediate) * kWordBytes;
  const int64_t end = first * kWordBytes + (lines - 1) * pitch + length * bytes;
  invariant(first >= 0 && first % i.alignment == 0 && end <= std::ssize(memory),
            "kernel {} has a matrix at word {} of array {}, which is outside it or not aligned",
            program_.name, first, i.immediate);
  for (int line = 0; line < lines; ++line) {
    std::byte* place = memory.data() + first * kWordBytes + line * pitch;
    for (int along = 0; along < length; ++along, place += bytes) {
      double& element = matrix[lines_are_rows ? line * columns + along : along * columns + line];
      if (stores) {
        write_number(i.type, element, place);
      } else {
        element = read_number(i.type, place);
      }
    }
  }
}

void MatrixInterpreter::check_agreement() const {
  for (int thread = 0; thread < traces_.size(); ++thread) {
    invariant(traces_[thread] == traces_[subgroup_of(thread)],
              "the threads of a subgroup of kernel {} disagree about its matrices", program_.name);
  }
}

}  // namespace anygpu::ir
