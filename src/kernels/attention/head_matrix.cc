#include "kernels/attention/head_matrix.h"

#include "ir/elements.h"
#include "ir/matrix.h"

namespace anygpu::attention {

HeadMatrix::HeadMatrix(const Table& table, Value head) : table_(&table) {
  const Layout& layout = table.layout();
  const int rows = layout.rank() - 2;
  const Layout heads{layout.shape.sub(0, rows), layout.strides.sub(0, rows), layout.offset};
  origin_ = ir::address(heads, ir::Index{{head}, {heads.count()}});
  row_stride_ = ir::times_stride(ir::to_index(1), layout.strides[rows]);
  column_stride_ = ir::times_stride(ir::to_index(1), layout.strides.back());
  row_count_ = ir::size(layout.shape[rows]);
  column_count_ = ir::size(columns());
}

bool HeadMatrix::has_vectors_of(int lanes) const {
  return table_->layout().strides.back() == 1 && columns() % lanes == 0;
}

Value HeadMatrix::column_offset(Value column) const {
  const bool is_dense = table_->layout().strides.back() == 1;
  return is_dense ? column : ir::to_index(column) * column_stride_;
}

Value HeadMatrix::load(Value row, Value column, int lanes) const {
  const Value columns = ramp(column, lanes);
  const Value inside =
      row < row_count_ && (has_vectors_of(lanes) ? column : columns) < column_count_;
  return table_->load(address(row, columns), inside);
}

void HeadMatrix::store(Value row, Value column, Value vector) const {
  const int lanes = has_vectors_of(vector.lanes()) ? vector.lanes() : 1;
  for (int lane = 0; lane < vector.lanes(); lane += lanes) {
    when(row < row_count_ && column + lane < column_count_, [&] {
      table_->store(address(row, ramp(column + lane, lanes)), lanes == 1 ? vector[lane] : vector);
    });
  }
}

Stage::Stage(const HeadMatrix& matrix, StageShape shape)
    : matrix_(matrix),
      shape_(std::move(shape)),
      is_half_(size_of(matrix.table().stored_dtype()) == 2),
      checks_columns_(matrix.columns() % shape_.length != 0) {
  // Neighbouring threads load neighbouring addresses, a power of two of them in each line.
  const int vectors = shape_.length / shape_.lanes;
  const int across = vectors & -vectors, down = shape_.threads / across;
  const ir::Division thread = ir::divide_by_constant(ir::local_id(), across);
  line_ = across == 4 ? spread_over_banks(thread.quotient) : thread.quotient;
  column_ = thread.remainder * shape_.lanes;
  row_ = shape_.row_of_line(line_);
  address_ = matrix_.address(row_, column_);
  if (down > shape_.lines) active_ = line_ < shape_.lines;
  const Value zero = ir::constant(is_half_ ? DType::kUInt32 : DType::kFloat32, 0);
  for (int line = 0; line < shape_.lines; line += down) {
    for (int column = 0; column < shape_.length; column += across * shape_.lanes) {
      slots_.push_back({line, column, ir::Variable(splat(zero, shape_.lanes / (is_half_ ? 2 : 1))),
                        ir::Variable(true)});
    }
  }
}

void Stage::fetch(Value first_row, Value first_column) const {
  when(active_, [&] {
    for (const Slot& slot : slots_) {
      const Value row = shape_.row_of_line(ir::constant(DType::kInt32, slot.line));
      fetch(slot, ir::to_index(first_row) + row, ir::to_index(first_column) + slot.column);
    }
  });
}

// All threads have the same first row and column, so a scalar unit can work with those.
void Stage::fetch(const Slot& slot, Value first_row, Value first_column) const {
  const ir::Array array = matrix_.table().array();
  const int lanes = shape_.lanes;
  const Value columns_left = matrix_.column_count() - first_column;
  Value inside = shape_.checks_rows ? row_ < matrix_.row_count() - first_row : Value();
  if (!matrix_.has_vectors_of(lanes)) {
    const Value columns = ramp(column_, lanes);
    const Value elements = array.load(matrix_.address(first_row + row_, first_column + columns),
                                      inside && columns < columns_left);
    return slot.words.set(is_half_ ? ir::pair_up(elements) : elements);
  }
  if (checks_columns_) inside = inside && column_ < columns_left;
  const Value address =
      select(inside, address_ + (matrix_.row_offset(first_row) + first_column), 0);
  slot.words.set(is_half_ ? ir::load_pairs(array, address, lanes)
                          : array.load(ramp(address, lanes)));
  if (inside.defined()) slot.inside.set(inside);
}

Value Stage::words_of(const Slot& slot) const {
  const bool is_checked = shape_.checks_rows || checks_columns_;
  return select(is_checked ? slot.inside.get() : Value(), slot.words.get(), 0);
}

void Stage::publish_floats(ir::Array shared, int start, int pitch) const {
  when(active_, [&] {
    const Value first = line_ * pitch + column_;
    for (const Slot& slot : slots_) {
      Value elements = words_of(slot);
      if (is_half_) {
        Values halves;
        for (int word = 0; word < elements.lanes(); ++word)
          halves.append({elements[word] & 0xffff, elements[word] >> 16});
        elements = ir::decode(pack(halves), matrix_.table().stored_dtype());
      }
      shared.store(ramp(first + (start + slot.line * pitch + slot.column), shape_.lanes), elements);
    }
  });
}

void Stage::publish_pairs(ir::Array shared, int start, int pitch) const {
  when(active_, [&] {
    const Value first = line_ * pitch + ir::assume_multiple(column_ >> 1, shape_.lanes / 2);
    for (const Slot& slot : slots_) {
      const int distance = start + slot.line * pitch + slot.column / 2;
      shared.store(ramp(first + distance, shape_.lanes / 2), words_of(slot));
    }
  });
}

}  // namespace anygpu::attention
