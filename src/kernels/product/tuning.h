// What has been found out on one device, and corrects the estimates of the tile tables.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

namespace anygpu {

struct ProductShape;
struct Tiling;

// It adjusts the cost model instead of listing shapes, so it serves shapes that were never timed.
struct Tuning {
  // By tile: a factor on Tile::speed. One that is missing has 1.
  std::map<std::string, double, std::less<>> speeds;
  // Factors on the cost of adding partial results up, and on the threads that fill a compute unit.
  double split_cost = 1;
  double fill = 1;
  // What gave wrong numbers: tiles, and the features "half" and "shuffles".
  std::set<std::string, std::less<>> switched_off;
  // If set, it chooses in place of the model: for checking and timing candidates. Never stored.
  std::function<Tiling(const ProductShape&)> forced;

  double speed_of(std::string_view tile) const {
    const auto found = speeds.find(tile);
    return found == speeds.end() ? 1 : found->second;
  }
};

}  // namespace anygpu
