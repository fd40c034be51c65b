#include "event.h"

#include "table.h"
#include "waiter.h"

namespace mps_opt {
namespace {

// Never destroyed, because the process may end without running Python's exit handlers.
Waiter& waiter = *new Waiter;
// jaxlib asks to hear of the end of every launch, and hardly ever waits for that. One wait for the
// newest of many keeps this thread away from the GIL.
Waiter& sweeper = *new Waiter(std::chrono::milliseconds(2));

}  // namespace

// What an event waits for. This one has happened already.
class Watch {
 public:
  explicit Watch(std::optional<Error> failure = std::nullopt) : failure_(std::move(failure)) {}
  virtual ~Watch() = default;

  virtual bool is_finished() const { return true; }
  // Whether waiting takes less than two changes of thread would.
  virtual bool is_due() const { return is_finished(); }
  virtual Waiter& its_waiter() const { return waiter; }
  virtual std::optional<Error> wait() { return failure_; }

  // True for the first caller alone.
  bool take_duty() { return !is_tended_.exchange(true); }

 protected:
  std::optional<Error> failure_;

 private:
  std::atomic<bool> is_tended_{false};
};

namespace {

// It lets go of the array before anyone hears that it is ready, and donates it: MLX reuses no memory
// that has a second owner.
class ArrayWatch : public Watch {
 public:
  explicit ArrayWatch(std::shared_ptr<Array> array) : array_(std::move(array)) {}

  bool is_finished() const override {
    std::lock_guard lock(mutex_);
    return !array_ || array_->finished();
  }

  bool is_due() const override {
    std::lock_guard lock(mutex_);
    return !array_ || array_->is_due();
  }

  std::optional<Error> wait() override {
    std::shared_ptr<Array> array;  // Outlives the lock, since freeing it may run Python.
    std::unique_lock lock(mutex_);
    if ((array = array_)) {
      lock.unlock();
      std::optional<Error> failure = array->wait();
      lock.lock();
      failure_ = std::move(failure);
      array_.reset();
    }
    return failure_;
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Array> array_;
};

// The launches of one thread, which share a stream and so end in order.
struct Progress {
  uint64_t started = 0;
  std::atomic<uint64_t> ended{0};
};

class LaunchWatch : public Watch {
 public:
  LaunchWatch(Reference marker, std::shared_ptr<Launch> launch)
      : marker_(std::move(marker)), launch_(std::move(launch)) {
    thread_local const auto progress = std::make_shared<Progress>();
    progress_ = progress;
    number_ = ++progress->started;
  }

  bool is_finished() const override { return progress_->ended >= number_; }
  Waiter& its_waiter() const override { return sweeper; }

  std::optional<Error> wait() override {
    OutsidePython outside;
    std::lock_guard lock(mutex_);  // MLX does not lock a pending array.
    if (!is_finished()) {
      try {
        backend::wait_alone(marker_);
      } catch (...) {
        launch_->end(current_error());
      }
      uint64_t ended = progress_->ended;
      while (ended < number_ && !progress_->ended.compare_exchange_weak(ended, number_)) {}
    }
    return launch_->failure();
  }

 private:
  const Reference marker_;
  const std::shared_ptr<Launch> launch_;
  std::shared_ptr<Progress> progress_;
  uint64_t number_;
  std::mutex mutex_;
};

// MLX can only be waited for, so the first question sets a waiter to it.
bool is_ready(Event& event) {
  const std::shared_ptr<Watch>& watch = event.watch;
  if (watch->is_finished()) return true;
  if (watch->take_duty()) watch->its_waiter().submit([watch] { watch->wait(); });
  return false;
}

void await(Event& event) {
  if (std::optional<Error> failure = event.watch->wait()) throw *failure;
}

struct OnReady {
  abi::Header header;
  Event* event;
  void (*callback)(Error* owned, void* context);
  void* context;
};

void on_ready(OnReady& call) {
  const std::shared_ptr<Watch> watch = call.event->watch;
  auto report = [watch, call] {
    const std::optional<Error> failure = watch->wait();
    call.callback(failure ? new Error(*failure) : nullptr, call.context);
  };
  // `is_ready`, which must not block at all, differs from `block_until_ready` only in that it keeps
  // the GIL.
  if (watch->is_finished() || (watch->is_due() && !has_the_gil())) return report();
  watch->its_waiter().submit(std::move(report));
}

}  // namespace

Event::Event(std::optional<Error> failure) : watch(std::make_shared<Watch>(std::move(failure))) {}

Event::Event(std::shared_ptr<Array> array) : watch(std::make_shared<ArrayWatch>(std::move(array))) {
  if (watch->is_finished()) watch->wait();
}

Event::Event(Reference marker, std::shared_ptr<Launch> launch)
    : watch(std::make_shared<LaunchWatch>(std::move(marker), std::move(launch))) {}

void stop_waiter() {
  waiter.stop();
  sweeper.stop();
}

void serve_events(Table& table) {
  table.command<destroy<Event>>(Slot::EventDestroy);
  table.query<is_ready>(Slot::EventIsReady);
  table.command<await>(Slot::EventError);
  table.command<await>(Slot::EventAwait);
  table.call<on_ready>(Slot::EventOnReady);
}

}  // namespace mps_opt
