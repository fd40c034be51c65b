#pragma once

#include <memory>
#include <optional>

#include "array.h"

namespace mps_opt {

class Watch;

struct Event {
  // One that has happened already.
  explicit Event(std::optional<Error> failure = std::nullopt);
  // Happens when the array has been computed, whatever becomes of its buffer meanwhile.
  explicit Event(std::shared_ptr<Array> array);
  // Happens when all of a launch has run. `marker` was queued with its results, and holds none.
  Event(Reference marker, std::shared_ptr<Launch> launch);

  const std::shared_ptr<Watch> watch;
};

// Ends the threads that wait for events. Later callers wait for themselves.
void stop_waiter();

}  // namespace mps_opt
