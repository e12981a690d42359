// The inner loop for half precision on cooperative matrices. The operands reach shared memory as
// their bits. Which thread holds which sum is the driver's secret, so the sums go back through
// shared memory to meet the epilogue.
#include "ir/matrix.h"
#include "kernels/product/band_store.h"
#include "kernels/product/cooperative_plan.h"
#include "kernels/product/prefetch.h"

namespace anygpu::product {
namespace {

constexpr int kWidestLoad = 8;  // Elements, which make 16 bytes.

// Moves one operand's part of each step into shared memory. Its lines there run the way that they
// do in the tensor, since a matrix can be loaded by rows or by columns.
class HalfStage {
 public:
  // It takes stage_words() of `shared`, from word `start`.
  HalfStage(const Operand& operand, const Range& outer, int width, const Tile& tile,
            ir::Array shared, int start);

  void fetch(Value first, Value end) const {
    for (const Piece& piece : pieces_) {
      for (const Prefetch& load : piece.loads) load.fetch(first, end);
    }
  }
  void publish(Value buffer) const {
    for (const Piece& piece : pieces_) {
      const Value words = words_of(piece);
      shared_.store(ramp(buffer + piece.target, words.lanes()), words);
    }
  }

  Value left_factor(Value buffer, Value row, Value depth) const {
    return ir::load_left({shared_, buffer + word_at(row, depth), pitch_, along_depth_}, dtype_);
  }
  Value right_factor(Value buffer, Value column, Value depth) const {
    return ir::load_right({shared_, buffer + word_at(column, depth), pitch_, !along_depth_},
                          dtype_);
  }

 private:
  // The whole words that a thread writes at once: from one vector, or from two single elements.
  struct Piece {
    std::vector<Prefetch> loads;
    Value target;
  };

  Value word_at(Value outer, Value depth) const {
    const Value line = along_depth_ ? outer : depth, along = along_depth_ ? depth : outer;
    return ir::assume_multiple(line * pitch_ + (along >> 1) + start_, ir::kMatrixAlignmentWords);
  }

  static Value words_of(const Piece& piece) {
    const Value first = piece.loads[0].bits();
    return piece.loads.size() == 1 ? first : ir::pair_up(ir::pack({first, piece.loads[1].bits()}));
  }

  DType dtype_;
  ir::Array shared_;
  int start_;
  bool along_depth_;
  int pitch_;
  std::vector<Piece> pieces_;
};

HalfStage::HalfStage(const Operand& operand, const Range& outer, int width, const Tile& tile,
                     ir::Array shared, int start)
    : dtype_(operand.table.stored_dtype()),
      shared_(shared),
      start_(start),
      along_depth_(operand.depth.is_denser_than(operand.outer)) {
  const int length = along_depth_ ? tile.depth : width;
  const int lines = along_depth_ ? width : tile.depth;
  int lanes = std::min(kWidestLoad, length * lines / tile.threads());
  while (lanes > 1 && !(along_depth_ ? operand.depth : operand.outer).has_vectors_of(lanes)) {
    lanes /= 2;
  }
  pitch_ = length / 2 + kLinePaddingWords;

  // Neighbouring threads load neighbouring addresses.
  const int piece_length = std::max(lanes, 2), across = length / piece_length;
  const ir::Division thread = ir::divide_by_constant(ir::local_id(), across);
  // Past the edge, threads repeat the last row or column. No sum that meets those is stored.
  const Value last = outer.end - (along_depth_ ? 1 : lanes);
  for (int first_line = 0; first_line < lines; first_line += tile.threads() / across) {
    const Value line = thread.quotient + first_line;
    Piece piece{.target = line * pitch_ + thread.remainder * (piece_length / 2) + start};
    for (int i = 0; i < piece_length; i += lanes) {
      Value place = thread.remainder * piece_length + i, depth = line;
      if (along_depth_) std::swap(place, depth);
      piece.loads.emplace_back(operand, tile, min(outer.begin + place, last), depth, lanes,
                               /*in_pairs=*/lanes > 1);
    }
    pieces_.push_back(std::move(piece));
  }
}

// One subgroup's matrices of sums.
class SubgroupSums {
 public:
  explicit SubgroupSums(const GroupWork& work)
      : work_(work),
        plan_(work.tile, work.device.matrices),
        size_(work.device.matrices.size),
        bands_(work.tile.rows / plan_.band_rows),
        per_band_(work.tile.columns / (plan_.across * size_)),
        subgroup_(ir::divide_by_constant(ir::subgroup_id(), plan_.across)),
        sums_(static_cast<size_t>(bands_) * per_band_) {}

  void accumulate(const HalfStage& left, const HalfStage& right, Value buffer, Value depth) const {
    Values b;
    for (int j = 0; j < per_band_; ++j) b.push_back(right.right_factor(buffer, column(j), depth));
    for (int band = 0; band < bands_; ++band) {
      const Value a = left.left_factor(buffer, row(band), depth);
      for (int j = 0; j < per_band_; ++j) sums_[band * per_band_ + j].add(a, b[j]);
    }
  }

  void store(ir::Array shared) const {
    const auto write = [&](int band) {
      for (int j = 0; j < per_band_; ++j) {
        const Value first = row(0) * plan_.band_pitch + column(j);
        sums_[band * per_band_ + j].store({shared, first, plan_.band_pitch});
      }
    };
    store_in_bands(work_,
                   {.shared = shared,
                    .count = bands_,
                    .lines = plan_.band_rows,
                    .pitch = plan_.band_pitch,
                    .row = [&](Value band, Value line) { return band * plan_.band_rows + line; },
                    .write = write});
  }

 private:
  // Where the subgroup's matrices start in the tile.
  Value row(int band) const { return subgroup_.quotient * size_ + band * plan_.band_rows; }
  Value column(int j) const { return subgroup_.remainder * size_ + j * plan_.across * size_; }

  const GroupWork& work_;
  CooperativePlan plan_;
  int size_;
  int bands_;
  int per_band_;
  ir::Division subgroup_;
  std::vector<ir::MatrixSums> sums_;
};

}  // namespace

void run_cooperative_loop(const GroupWork& work) {
  const Tile& tile = work.tile;
  ir::use_matrices(work.device.matrices);
  const ir::Array shared = ir::Array::shared(DType::kUInt32, tile.shared_elements());
  const HalfStage left(work.product.left, work.rows, tile.rows, tile, shared, 0);
  const HalfStage right(work.product.right, work.columns, tile.columns, tile, shared,
                        stage_words(tile.rows, tile.depth));
  const SubgroupSums sums(work);
  for_each_step(work, left, right, [&](Value buffer) {
    for (int depth = 0; depth < tile.depth; depth += work.device.matrices.size) {
      sums.accumulate(left, right, buffer, ir::constant(DType::kInt32, depth));
    }
  });
  sums.store(shared);
}

}  // namespace anygpu::product
