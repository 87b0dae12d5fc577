#pragma once

#include "checkpoint/formats/tensor_list.h"
#include "checkpoint/storage/file.h"

namespace outrider {

// Lists the tensors in what torch.save writes for a dictionary of them (pytorch_model.bin),
// without reading a weight or running anything. Throws a Fault for any other content.
TensorList read_torch_archive(const FileReader& file);

}  // namespace outrider
