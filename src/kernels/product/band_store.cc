#include "kernels/product/band_store.h"

namespace anygpu::product {
namespace {

constexpr int kStoreLanes = 4;

void store_band(const GroupWork& work, const Bands& bands, Value band) {
  const Tile& tile = work.tile;
  const int lanes = work.shape.columns % kStoreLanes == 0 ? kStoreLanes : 1;
  const int across = std::min(tile.columns / lanes, tile.threads());
  const ir::Division thread = ir::divide_by_constant(ir::local_id(), across);
  for (int first = 0; first < tile.columns; first += across * lanes) {
    const Value place = thread.remainder * lanes + first, column = work.columns.begin + place;
    ir::loop(0, bands.lines, tile.threads() / across, [&](Value first_line) {
      const Value line = convert(first_line, DType::kInt32) + thread.quotient;
      const Value row = work.rows.begin + bands.row(band, line);
      const ResultRow result = work.product.result_row(row);
      const Value in_band =
          bands.lines % (tile.threads() / across) == 0 ? Value() : line < bands.lines;
      when(in_band && row < work.rows.end && result.exists && column < work.columns.end, [&] {
        const Value sums = bands.shared.load(ramp(line * bands.pitch + place, lanes));
        work.store(result, ramp(column, lanes), bitcast(sums, work.sum_type()));
      });
    });
  }
}

}  // namespace

void store_in_bands(const GroupWork& work, const Bands& bands) {
  ir::loop(bands.count, [&](Value number) {
    const Value band = convert(number, DType::kInt32);
    for (int i = 0; i < bands.count; ++i) when(band == i, [&] { bands.write(i); });
    ir::barrier();
    store_band(work, bands, band);
    ir::barrier();
  });
}

}  // namespace anygpu::product
