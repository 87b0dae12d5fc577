#pragma once

namespace outrider {

// Reading a mapped page of a file that has become shorter, or whose disk has failed, raises SIGBUS.
// From this call on, that names the file on standard error and ends the process with status 1.
void explain_lost_pages();

}  // namespace outrider
