// One-loop QCD factor of q b -> q' t: five flavours, stable top, conventional dimensional
// regularisation, in units of Born * alpha_s / (2 pi). The light vertex is the spacelike quark form
// factor; the heavy vertex is that of Campbell, Ellis and Tramontano (hep-ph/0408158).
#pragma once
#include <cmath>

struct OneLoop {
  double double_pole, single_pole, finite;
};

// Li2(x) for x <= 0, by its Bernoulli series.
inline double dilogarithm(double x) {
  if (x < -1) return -M_PI * M_PI / 6 - std::pow(std::log(-x), 2) / 2 - dilogarithm(1 / x);
  const double u = -std::log(1 - x);
  return u - u * u / 4 + std::pow(u, 3) / 36 - std::pow(u, 5) / 3600 + std::pow(u, 7) / 211680 -
         std::pow(u, 9) / 10886400;
}

// `helicity_flip` is (k . p_b) / (k . p_t), with k the light parton that the Born pairs with the top.
inline OneLoop one_loop(double mass2, double transfer2, double scale2, double helicity_flip) {
  const double colour = 4. / 3, r = -transfer2 / mass2, l = std::log(1 - r);
  const double heavy_log = std::log(scale2 / mass2), light_log = std::log(scale2 / transfer2);
  const double heavy_pole = -2.5 + 2 * l;
  const double heavy = -6 - M_PI * M_PI / 6 - 2 * dilogarithm(r) + 3 * l - 2 * l * l +
                       (helicity_flip - 1) * l / r + heavy_log * (heavy_pole - heavy_log / 2);
  const double light = -8 - light_log * (3 + light_log);
  return {-3 * colour, colour * (heavy_pole - heavy_log - 3 - 2 * light_log),
          colour * (heavy + light)};
}
