#pragma once

#include "checkpoint/storage/fault.h"
#include "checkpoint/storage/file.h"

// Things that people find in place of the file that they meant to download.

namespace outrider {

// Throws a Fault if the file is a Git LFS pointer, a web page, GGUF or blank space on the disk.
void refuse_impostor(const FileReader& file);

// Throws a Fault that names the impostor if the file is one, and else says `problem`.
[[noreturn]] void refuse_unrecognised(const FileReader& file, std::string problem);

Fault gguf_fault(std::string_view what_it_is);

}  // namespace outrider
