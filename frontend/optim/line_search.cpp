#include "frontend/optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weft::optim {
namespace {

// The usual constants for a quasi-Newton method.
constexpr double kSufficientDecrease = 1e-4;
constexpr double kCurvature = 0.9;

// Where the cubic through two probes is least, within `low` and `high`.
double cubic_minimum(const Probe& a, const Probe& b, double low, double high) {
  if (a.distance > b.distance) return cubic_minimum(b, a, low, high);
  const double width = b.distance - a.distance;
  const double d1 = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double d2 = std::sqrt(d1 * d1 - a.slope * b.slope);
  const double least = b.distance - width * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2);
  return std::isnan(least) ? (low + high) / 2 : std::clamp(least, low, high);
}

class Search {
 public:
  Search(const std::function<Probe(double)>& probe, const Probe& start, SearchLimits limits)
      : probe_(probe), start_(start), limits_(limits) {}

  Probe bracket(double distance) {
    Probe previous = start_;
    Probe current = probe_(distance);
    for (std::int64_t round = 0; limits_.probes > 0; ++round, --limits_.probes) {
      if (!decreases(current) || (round > 1 && current.loss >= previous.loss))
        return zoom(previous, current);
      if (is_flat(current)) return current;
      if (current.slope >= 0) return zoom(previous, current);
      const double nearest = current.distance + 0.01 * (current.distance - previous.distance);
      distance = cubic_minimum(previous, current, nearest, current.distance * 10);
      previous = std::exchange(current, probe_(distance));
    }
    return zoom(start_, current);
  }

 private:
  // False for a NaN.
  bool decreases(const Probe& at) const {
    return at.loss <= start_.loss + kSufficientDecrease * at.distance * start_.slope;
  }
  bool is_flat(const Probe& at) const { return std::abs(at.slope) <= -kCurvature * start_.slope; }

  Probe zoom(Probe best, Probe other) {
    if (other.loss < best.loss) std::swap(best, other);
    bool was_near_an_end = false;
    for (; limits_.probes > 0; --limits_.probes) {
      const double low = std::min(best.distance, other.distance);
      const double high = std::max(best.distance, other.distance);
      if (high - low < limits_.least_distance) break;
      double distance = cubic_minimum(best, other, low, high);
      // Trying close to an end twice running would shrink the bracket too slowly.
      const double inner =
          std::clamp(distance, low + 0.1 * (high - low), high - 0.1 * (high - low));
      const bool may_stay = !was_near_an_end && distance > low && distance < high;
      was_near_an_end = inner != distance && may_stay;
      if (!may_stay) distance = inner;

      Probe found = probe_(distance);
      if (!decreases(found) || found.loss >= best.loss) {
        other = std::move(found);
        if (other.loss < best.loss) std::swap(best, other);
        continue;
      }
      if (is_flat(found)) return found;
      if (found.slope * (other.distance - best.distance) >= 0) other = best;
      best = std::move(found);
    }
    return best;
  }

  const std::function<Probe(double)>& probe_;
  const Probe& start_;
  SearchLimits limits_;
};

}  // namespace

Probe search_line(const std::function<Probe(double)>& probe, const Probe& start,
                  double first_distance, SearchLimits limits) {
  return Search(probe, start, limits).bracket(first_distance);
}

}  // namespace weft::optim
