// Which threads take which sentences and hidden units through a recurrence, forward or backward.
//
// A sweep takes some sentences through their steps in one direction. A step has one task for each
// group of hidden units. Either each thread runs whole sweeps alone, or all threads share the tasks
// of every step and meet after it. Sharing lets each keep its part of wide weights in its cache.
#pragma once

#include "panel.h"
#include "sequences.h"
#include "threads.h"

namespace absa {

struct Sweep {
  int direction;
  Ranks ranks;
};

// The threads that run a sweep, as one of them sees it.
class Team {
 public:
  Team(int64_t tasks, Rounds* rounds, int thread)
      : tasks_(tasks), rounds_(rounds), thread_(thread) {}

  // Returns when task(group) has run for every group. A late thread may find that the others have
  // done that and much more, so only tasks may touch what the team shares.
  template <class Task>
  void for_groups(Task task) {
    const int64_t round = round_++;
    if (rounds_) return rounds_->run(thread_, round, task);
    // Turning back finds the last round's weights still in cache.
    for (int64_t i = 0; i < tasks_; ++i) task(round % 2 ? tasks_ - 1 - i : i);
  }

 private:
  const int64_t tasks_;
  Rounds* const rounds_;
  const int thread_;
  int64_t round_ = 0;
};

class Schedule {
 public:
  static constexpr int64_t kMostSentences = 64;  // in a sweep

  struct Work {
    int64_t directions, groups;
    int64_t recurrent_floats, other_floats;  // of weights: read at every step, and less often
    Ranks ranks;
    int64_t first_step, end_step;
  };

  Schedule(const Sequences& sequences, const Work& work, int64_t threads)
      : sequences_(sequences),
        work_(work),
        first_(work.ranks.first),
        end_(first_ + sequences.running(work.first_step, work.ranks)) {
    int64_t tokens = 0;
    for (int64_t rank = first_; rank < end_; ++rank) tokens += steps(rank);
    // Reading the weights takes as long as two tokens do. Threads that meet after every step
    // cost more to bring in than others, so they need more work.
    const double weights = 1.0 * work.directions * (work.recurrent_floats + work.other_floats);
    threads_ = threads_for(weights * (tokens + 2) * 4 / kLanes, threads);

    cut(tokens, threads_);
    const int64_t sharing = std::min<int64_t>(threads_, work.groups);
    if (sharing == 1 || tokens == 0) return;
    const double alone = cycles(1, threads_);
    std::vector<int64_t> bounds = std::move(bounds_);
    cut(tokens, 1);
    if ((shared_ = cycles(sharing, 1) < alone)) {
      threads_ = sharing;
    } else {
      bounds_ = std::move(bounds);
    }
  }

  bool shared() const { return shared_; }
  int64_t most_sentences() const { return std::min(end_ - first_, kMostSentences); }

  // Calls body(all, sweeps) on each thread. `all` is the team of all threads, and sweeps(run) calls
  // run(team, sweep) for the sweeps that this thread takes part in.
  template <class Body>
  void run(Body body) const {
    const int64_t count = work_.directions * (bounds_.size() - 1);
    Rounds rounds(threads_, work_.groups);
    Queue queue(count);
    parallel(threads_, [&](int thread) {
      Team alone(work_.groups, nullptr, 0), all(work_.groups, &rounds, thread);
      body(threads_ > 1 ? all : alone, [&](auto run) {
        if (!shared_) return queue.drain([&](int64_t i) { run(alone, sweep(i)); });
        for (int64_t i = 0; i < count; ++i) run(all, sweep(i));
      });
    });
  }

 private:
  int64_t steps(int64_t rank) const {
    return std::min(sequences_.length(rank), work_.end_step) - work_.first_step;
  }

  Sweep sweep(int64_t index) const {
    const int64_t part = index / work_.directions;
    return {static_cast<int>(index % work_.directions), {bounds_[part], bounds_[part + 1]}};
  }

  // Cuts the sentences into parts with about equal tokens, so that each team gets as many sweeps.
  void cut(int64_t tokens, int64_t teams) {
    const int64_t multiple = teams % work_.directions ? teams : teams / work_.directions;
    // Small weights are cheap to read again, and fewer sentences keep their gates in L1.
    const int64_t most = kMostSentences / (fits_cache(4 * work_.recurrent_floats) ? 2 : 1);
    int64_t parts = round_up(ceil_div(end_ - first_, most), multiple);
    bounds_.assign(1, first_);
    for (int64_t rank = first_; rank < end_; parts = std::max<int64_t>(parts - 1, 1)) {
      const int64_t end = std::min(rank + kMostSentences, end_), share = tokens / parts;
      int64_t taken = steps(rank++);
      const int64_t least = end_ - (parts - 1) * kMostSentences;  // so that the rest still fit
      while (rank < end && (rank < least || taken + steps(rank) / 2 < share))
        taken += steps(rank++);
      tokens -= taken, bounds_.push_back(rank);
    }
  }

  static bool fits_cache(int64_t floats) { return floats <= kCacheFloats * 3 / 4; }

  // A rough time for the current cut, with `teams` of `members` threads each.
  double cycles(int64_t members, int64_t teams) const {
    constexpr double kMeeting = 1200, kPerSentence = 60;  // for a team, at each step
    const double share = 1.0 * ceil_div(work_.groups, members) / work_.groups;
    const double recurrent = share * work_.recurrent_floats / kLanes;
    const double per_token = recurrent + share * work_.other_floats / kLanes;
    const double reading = recurrent * (fits_cache(share * work_.recurrent_floats) ? 1 : 3);
    double total = 0, slowest = 0;
    for (size_t part = 0; part + 1 < bounds_.size(); ++part) {
      double time = steps(bounds_[part]) * (reading + (members > 1) * kMeeting);
      for (int64_t rank = bounds_[part]; rank < bounds_[part + 1]; ++rank) {
        time += steps(rank) * (per_token + (members > 1) * kPerSentence * work_.groups);
      }
      total += work_.directions * time, slowest = std::max(slowest, time);
    }
    const int64_t sweeps = work_.directions * (bounds_.size() - 1);
    return std::max(slowest, total / sweeps * ceil_div(sweeps, teams));
  }

  const Sequences& sequences_;
  const Work work_;
  const int64_t first_, end_;  // the ranks that run in these steps
  int threads_;
  bool shared_ = false;
  std::vector<int64_t> bounds_;  // of the parts, in ranks
};

}  // namespace absa
