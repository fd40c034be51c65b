#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "interpreter.h"

namespace mps_opt {

// JAX waits by asking for a callback, and MLX has only a blocking wait. A thread bridges the two,
// which keeps `is_ready` from blocking and lets Ctrl-C break `block_until_ready`.
class Waiter {
 public:
  using Job = std::function<void()>;

  // With a pause, it lets jobs gather for that long, and then takes the newest first.
  explicit Waiter(std::chrono::milliseconds pause = {}) : pause_(pause) {}

  void submit(Job job) {
    std::unique_lock lock(mutex_);
    if (stopped_) {
      lock.unlock();
      return job();
    }
    if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
    jobs_.push_back(std::move(job));
    lock.unlock();
    changed_.notify_one();
  }

  void stop() {
    {
      std::lock_guard lock(mutex_);
      stopped_ = true;
    }
    changed_.notify_one();
    OutsidePython outside;
    if (thread_.joinable()) thread_.join();
  }

 private:
  void work() {
    for (std::deque<Job> batch = next(); !batch.empty(); batch = next()) {
      if (pause_.count()) std::reverse(batch.begin(), batch.end());
      for (; !batch.empty(); batch.pop_front()) batch.front()();
    }
  }

  std::deque<Job> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopped_ || !jobs_.empty(); });
    if (pause_.count() && !stopped_) {
      lock.unlock();
      std::this_thread::sleep_for(pause_);
      lock.lock();
    }
    return std::exchange(jobs_, {});
  }

  const std::chrono::milliseconds pause_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  std::thread thread_;
  bool stopped_ = false;
};

}  // namespace mps_opt
