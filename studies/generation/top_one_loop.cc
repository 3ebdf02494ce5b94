// Sherpa plug-in: the one-loop QCD factor of t-channel single top production.
#include "ATOOLS/Math/MathTools.H"
#include "PHASIC++/Process/Virtual_ME2_Base.H"
#include "top_one_loop.h"

using namespace ATOOLS;
using namespace PHASIC;

class TChan : public Virtual_ME2_Base {
  int top, jet, bottom, light;
  bool same_sign;

 public:
  TChan(const Process_Info& info, const Flavour_Vector& flavours)
      : Virtual_ME2_Base(info, flavours),
        top(flavours[2].Kfcode() == 6 ? 2 : 3),
        jet(5 - top),
        bottom(flavours[0].Kfcode() == 5 ? 0 : 1),
        light(1 - bottom),
        same_sign(flavours[bottom].IsAnti() == flavours[light].IsAnti()) {}

  double Eps_Scheme_Factor(const Vec4D_Vector&) { return 4 * M_PI; }

  void Calc(const Vec4D_Vector& p) {
    const Vec4D& partner = p[same_sign ? jet : light];
    const OneLoop factor = one_loop(sqr(Flavour(kf_t).Mass()), 2 * (p[light] * p[jet]), m_mur2,
                                    (partner * p[bottom]) / (partner * p[top]));
    m_res.IR2() = factor.double_pole;
    m_res.IR() = factor.single_pole;
    m_res.Finite() = factor.finite;
  }
};

DECLARE_VIRTUALME2_GETTER(TChan, "TChan")
Virtual_ME2_Base* ATOOLS::Getter<Virtual_ME2_Base, Process_Info, TChan>::operator()(
    const Process_Info& info) const {
  if (info.m_loopgenerator != "TChan") return NULL;
  const Flavour_Vector flavours = info.ExtractFlavours();
  const bool one_bottom = (flavours[0].Kfcode() == 5) != (flavours[1].Kfcode() == 5);
  return flavours.size() == 4 && one_bottom ? new TChan(info, flavours) : NULL;
}
