"""What a pass over one block counts. Later kernels read these, so the host need not wait."""

import triton.language as tl

#: Rows that their bounds did not settle, that the screen left in doubt, and that changed cluster;
#: entries and slots handed to clusters; and whether some distance was not finite.
UNSETTLED, DOUBTFUL, MOVED, ENTRIES, SLOTS, FAULT = map(tl.constexpr, range(6))
SIZE = tl.constexpr(8)
