#include "convert/row_kernels.h"

namespace tilefill {

extern const Converters kPortableConverters = converters<OneLane<Type::F32>>();

}  // namespace tilefill
