// The cost model that chooses between the direct convolution and the two forms of Winograd's.
#pragma once

#include "base/settings.h"
#include "kernels/conv.h"

namespace anygpu {

enum class WinogradForm { kNone, kFused, kThreePass };

// The fastest by estimate. It depends on neither strides nor tuning, nor on whether the filter is
// constant. The switches `winograd` and `fused_winograd` override it.
WinogradForm choose_winograd(ConvPass pass, const ConvShape& conv, DType dtype,
                             const DeviceInfo& device, const TestSwitches& switches);

}  // namespace anygpu
